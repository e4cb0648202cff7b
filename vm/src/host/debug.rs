//! Looking at calls, functions and hooks, and changing them.

use std::marker::PhantomData;

use moontide_bytecode::{Chunk, Function, VariableName};
use moontide_heap::object::HookMask;
use moontide_heap::watch::Watch;
use moontide_heap::{self as raw, Proto};

use super::{Closure, Thread, Unpacked, Value, Vm};

/// The code of a Lua function.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub chunk: &'a Chunk,
    /// Its index among the chunk's functions.
    pub index: u32,
}

impl<'a> Definition<'a> {
    /// The caller chooses the lifetime, and must know that the prototype lives that long.
    fn assume_alive(proto: Proto) -> Definition<'a> {
        Definition { chunk: &proto.get_ref().chunk, index: proto.index }
    }

    pub fn function(self) -> &'a Function {
        &self.chunk.functions[self.index as usize]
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

impl<'a> Activation<'a> {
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

    /// The function that a call runs. If compiled code has not allocated it, that code is left.
    pub fn function_of(&self, activation: &Activation<'_>) -> Value<'_> {
        Value::assume_alive(self.raw().function_of(&activation.raw))
    }

    /// The name and value of a call's local `n`, as `debug.getlocal` numbers them.
    pub fn local(&self, activation: &Activation<'_>, n: i64) -> Option<(Vec<u8>, Value<'_>)> {
        self.raw().local(&activation.raw, n).map(|(name, value)| (name, Value::assume_alive(value)))
    }

    /// Changes a call's local `n`, and returns its name. A host function's slots are refused.
    pub fn set_local(&self, activation: &Activation<'_>, n: i64, value: Value<'_>) -> Option<Vec<u8>> {
        self.raw().set_local(&activation.raw, n, value.raw)
    }

    /// The first value that a hook reports for this call, numbered like a local, and how many there are.
    pub fn transferred(&self, activation: &Activation<'_>) -> (usize, usize) {
        self.raw().transferred(&activation.raw)
    }

    /// The calls of `thread` from `level` on, under the heading "stack traceback:".
    pub fn traceback(&self, thread: Thread<'_>, level: usize) -> Vec<u8> {
        self.raw().traceback(thread.raw, level)
    }

    /// The value of a function's upvalue, counting from 0.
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
}
