//! Looking at calls, functions and hooks, and changing them.

use std::ffi::c_char;
use std::marker::PhantomData;

use moontide_bytecode::{Chunk, Function, VariableName, local_name};
use moontide_heap::object::{ChunkObject, HookMask};
use moontide_heap::watch::Watch;
use moontide_heap::{self as raw, Proto};

use super::{Call, Closure, Table, Thread, Unpacked, Value, Vm};
use crate::error::Result;
use crate::interpreter::HookEvent;

/// The code of a Lua function.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub chunk: &'a Chunk,
    /// Its index among the chunk's functions.
    pub index: u32,
    owner: &'a ChunkObject,
}

impl<'a> Definition<'a> {
    /// The caller chooses the lifetime, and must know that the prototype lives that long.
    fn assume_alive(proto: Proto) -> Definition<'a> {
        Definition { chunk: &proto.get_ref().chunk, index: proto.index, owner: proto.chunk_owner.get_ref() }
    }

    pub fn function(self) -> &'a Function {
        &self.chunk.functions[self.index as usize]
    }

    /// The name of its parameter `n`, counting from 1.
    pub fn parameter_name(self, n: i64) -> Option<&'a [u8]> {
        let n = usize::try_from(n).ok().filter(|&n| n <= self.function().params.into())?;
        Some(local_name(self.chunk, self.function(), n, 0)?.0)
    }

    /// The chunk's name, such as `@script.lua`.
    pub fn source(self) -> &'a [u8] {
        self.chunk.source.as_deref().unwrap_or(b"=?")
    }

    /// [`Definition::source`] with a zero after it. It stays in place for as long as the chunk lives.
    pub fn c_source(self) -> *const c_char {
        self.owner.c_source.get_or_init(|| [self.source(), b"\0"].concat()).as_ptr().cast()
    }

    /// Likewise for a name that occurs in the chunk.
    pub fn c_name(self, name: &[u8]) -> *const c_char {
        self.owner
            .c_names
            .borrow_mut()
            .entry(name.to_vec())
            .or_insert_with(|| [name, b"\0"].concat())
            .as_ptr()
            .cast()
    }
}

impl<'a> Closure<'a> {
    pub fn definition(self) -> Definition<'a> {
        Definition::assume_alive(self.raw.proto)
    }
}

/// An active call.
#[derive(Clone, Copy)]
pub struct Activation<'a> {
    raw: crate::debug::Activation,
    life: PhantomData<&'a Vm>,
}

/// Names a call among those of its coroutine, for as long as it is active.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CallId(usize);

impl<'a> Activation<'a> {
    pub fn id(&self) -> CallId {
        CallId(self.raw.place.id())
    }

    /// The code in which [`Activation::name`] occurs, if it does.
    pub fn namer(&self) -> Option<Definition<'a>> {
        self.raw.namer().map(Definition::assume_alive)
    }

    /// What the calling code calls the function.
    pub fn name(&self) -> Option<VariableName> {
        self.raw.name()
    }

    pub fn line(&self) -> Option<u32> {
        self.raw.line()
    }

    pub fn is_tail_call(&self) -> bool {
        self.raw.is_tail_call
    }

    /// The code that it runs, unless that is a host function.
    pub fn definition(&self) -> Option<Definition<'a>> {
        self.raw.position.map(|(proto, _)| Definition::assume_alive(proto))
    }
}

/// A function to call at the events in `mask`.
#[derive(Clone, Copy)]
pub struct Hook<'a> {
    pub function: Value<'a>,
    pub mask: HookMask,
}

impl Call<'_> {
    /// Why this function has been called, if it is a [`Hook`].
    pub fn hook_event(&self) -> Result<HookEvent> {
        self.option(1, None, &HookEvent::ALL.map(|event| (event.name(), event)))
    }
}

impl<'a> Value<'a> {
    /// How many upvalues it has, which is none unless it is a function.
    pub fn upvalue_count(self) -> usize {
        match self.unpack() {
            Unpacked::Closure(closure) => closure.raw.cells().len(),
            Unpacked::Host(host) => host.upvalue_count(),
            _ => 0,
        }
    }

    /// The name of a function's upvalue, counting from 0.
    pub fn upvalue_name(self, index: usize) -> &'a [u8] {
        let Some(definition) = self.as_closure().map(Closure::definition) else { return b"" };
        definition.function().upvalues[index]
            .name
            .map_or(b"(no name)", |name| &definition.chunk.strings[name as usize])
    }

    /// An address that is the same for all functions that share this upvalue.
    pub fn upvalue_id(self, index: usize) -> usize {
        self.as_closure()
            .map_or(self.bits() as usize + index, |closure| closure.raw.cells()[index].get().address())
    }
}

impl Vm {
    /// The call at `level` of a coroutine's stack, where 0 is the newest.
    pub fn activation<'a>(&'a self, thread: Thread<'a>, level: usize) -> Option<Activation<'a>> {
        self.raw().activation(thread.raw, level).map(|raw| Activation { raw, life: PhantomData })
    }

    pub fn find_activation<'a>(&'a self, thread: Thread<'a>, id: CallId) -> Option<Activation<'a>> {
        self.raw().find_activation(thread.raw, id.0).map(|raw| Activation { raw, life: PhantomData })
    }

    /// The function that a call runs. If compiled code has not allocated it, that code is left.
    pub fn function_of(&self, activation: &Activation<'_>) -> Value<'_> {
        Value::assume_alive(self.raw().function_of(&activation.raw))
    }

    /// The name and value of a call's local `n`, as `debug.getlocal` numbers them.
    pub fn local(&self, activation: &Activation<'_>, n: i64) -> Option<(&[u8], Value<'_>)> {
        self.raw().local(&activation.raw, n).map(|(name, value)| (name, Value::assume_alive(value)))
    }

    /// A quicker [`Vm::local`] for the call at `level`. It may give `None` where that finds a local.
    #[inline]
    pub fn declared_local(&self, thread: Thread<'_>, level: usize, n: i64) -> Option<(&[u8], Value<'_>)> {
        self.raw()
            .declared_local(thread.raw, level, n)
            .map(|(name, value)| (name, Value::assume_alive(value)))
    }

    /// Changes a call's local `n`, and returns its name. A host function's slots are refused.
    pub fn set_local(&self, activation: &Activation<'_>, n: i64, value: Value<'_>) -> Option<Vec<u8>> {
        self.raw().set_local(&activation.raw, n, value.raw)
    }

    /// The first value that a hook reports for this call, numbered like a local, and how many there are.
    pub fn transferred(&self, activation: &Activation<'_>) -> (usize, usize) {
        self.raw().transferred(&activation.raw)
    }

    /// The set of lines that have code.
    pub fn active_lines(&self, definition: Definition<'_>) -> Result<Table<'_>> {
        let lines = self.new_table();
        definition.function().lines.iter().try_for_each(|&line| self.set_int(lines, line.into(), true))?;
        Ok(lines)
    }

    /// The calls of `thread` from `level` on, under the heading "stack traceback:".
    pub fn traceback(&self, thread: Thread<'_>, level: usize) -> Vec<u8> {
        self.raw().traceback(thread.raw, level)
    }

    /// The value of a function's upvalue, counting from 0.
    #[inline]
    pub fn upvalue_of(&self, function: Value<'_>, index: usize) -> Value<'_> {
        Value::assume_alive(match function.unpack() {
            Unpacked::Closure(closure) => closure.raw.cells()[index].get().get(),
            Unpacked::Host(host) => host.raw.upvalues()[index].get(),
            _ => raw::Value::NIL,
        })
    }

    pub fn set_upvalue_of(&self, function: Value<'_>, index: usize, value: Value<'_>) {
        let heap = &mut self.raw().heap;
        if let Some(closure) = function.as_closure() {
            heap.set_cell(closure.raw.cells()[index].get(), value.raw);
        } else if let Some(host) = function.as_host() {
            heap.set_host_upvalue(host.raw, index, value.raw);
            // Compiled code takes the upvalues of intrinsics for constants.
            if host.raw.intrinsic().is_some() {
                heap.fire(Watch::Everything);
            }
        }
    }

    /// Makes an upvalue of one closure the same variable as that of `source`.
    pub fn join_upvalues(&self, (closure, index): (Closure<'_>, usize), source: (Closure<'_>, usize)) {
        self.raw().heap.join_upvalue(closure.raw, index, source.0.raw.cells()[source.1].get());
    }

    #[inline]
    pub fn hook(&self, thread: Thread<'_>) -> Option<Hook<'_>> {
        thread
            .raw
            .hook
            .get()
            .map(|hook| Hook { function: Value::assume_alive(hook.function), mask: hook.mask })
    }

    pub fn set_hook(&self, thread: Thread<'_>, hook: Option<Hook<'_>>) {
        let hook = hook.map(|hook| raw::object::Hook { function: hook.function.raw, mask: hook.mask });
        self.raw().set_hook(thread.raw, hook);
    }

    /// Whether the running host function is a hook, called from code that could yield.
    pub fn can_preempt_after_hook(&self) -> bool {
        self.raw().can_preempt_after_hook()
    }

    /// Has the coroutine yield nothing when the running line or count hook returns.
    pub fn preempt_after_hook(&self) {
        assert!(self.can_preempt_after_hook());
        self.raw().preempt_after_hook();
    }
}
