//! One call of a host function: its arguments, and the ways in which it can end.

use std::any::Any;
use std::ops::{Deref, DerefMut};

use moontide_bytecode::number::Number;
use moontide_heap::object::FrameKind;

use super::{HostFunction, Str, Table, Thread, Value, Vm};
use crate::error::{Result, Throw};
use crate::machine::Machine;

/// The body of a host function, or a continuation of one.
pub type HostFn = fn(&mut Call<'_>) -> Result<Return>;

/// How a host function ends. [`Call::ret`] and its siblings make one.
pub struct Return {
    /// The first of the values up to the stack's top.
    pub(crate) first: u32,
    /// Those values are a function and its arguments, and the frame's kind says what gets the results.
    pub(crate) is_call: bool,
}

impl Return {
    #[inline(always)]
    pub(crate) fn values(first: usize) -> Return {
        Return { first: first as u32, is_call: false }
    }

    #[inline(always)]
    pub(crate) fn call(function: usize) -> Return {
        Return { first: function as u32, is_call: true }
    }
}

/// One call of a host function. Arguments are numbered from 1. They are rooted until the function
/// returns, and so have its lifetime `'a` and can be held while Lua code runs.
pub struct Call<'a> {
    vm: &'a mut Vm,
    callee: HostFunction<'a>,
    base: usize,
    count: usize,
}

impl Deref for Call<'_> {
    type Target = Vm;

    #[inline(always)]
    fn deref(&self) -> &Vm {
        self.vm
    }
}

impl DerefMut for Call<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vm {
        self.vm
    }
}

impl<'a> Call<'a> {
    /// Runs `entry` for the newest frame, which is a call of `callee` and has `count` arguments from `base` on.
    #[inline(always)]
    pub(crate) fn run(
        machine: &mut Machine,
        callee: moontide_heap::HostFunction,
        entry: HostFn,
        base: usize,
        count: usize,
    ) -> Result<Return> {
        machine.floor = base + count;
        let ended = entry(&mut Call {
            vm: Vm::of(machine),
            callee: HostFunction::assume_alive(callee),
            base,
            count,
        })?;
        let end = machine.floor.max(ended.first as usize + usize::from(ended.is_call));
        assert!(end <= machine.stack.top, "a host function has ignored an error, or dropped its results");
        Ok(ended)
    }

    /// The raw VM, for the interpreter's own host functions, which may consume their arguments.
    #[inline(always)]
    pub(crate) fn machine(&mut self) -> &mut Machine {
        let machine = self.vm.0.get_mut();
        machine.floor = self.base;
        machine
    }

    /// Lowers the floor to the first argument, for a function that treats them as ordinary slots.
    ///
    /// # Safety
    ///
    /// No value with the call's lifetime is used from here on, nor any method that gives one.
    #[inline(always)]
    pub unsafe fn release_arguments(&mut self) -> &mut Vm {
        Vm::of(self.machine())
    }

    /// The function that is being called.
    #[inline(always)]
    pub fn callee(&self) -> HostFunction<'a> {
        self.callee
    }

    /// [`Vm::state`], which can be held while Lua code runs.
    #[inline(always)]
    pub fn state<T: Any + Default>(&self) -> &'a T {
        // SAFETY: a state lasts as long as its VM, which outlasts the call.
        unsafe { &*std::ptr::from_ref(self.vm.state()) }
    }

    /// Roots the value in `slot`, and all below it, until the function returns.
    #[inline]
    pub fn keep(&self, slot: usize) -> Value<'a> {
        let machine = self.raw();
        machine.floor = machine.floor.max(machine.stack.top.min(slot.saturating_add(1)));
        Value::assume_alive(machine.slot(slot))
    }

    #[inline(always)]
    pub fn arg_count(&self) -> usize {
        self.count
    }

    /// The stack slot of argument `n`.
    #[inline(always)]
    pub fn arg_slot(&self, n: usize) -> usize {
        self.base + n - 1
    }

    /// The first slot after the arguments. A continuation finds its results from there on.
    #[inline(always)]
    pub fn args_end(&self) -> usize {
        self.base + self.count
    }

    /// Argument `n`, or nil if there is none.
    #[inline(always)]
    pub fn arg(&self, n: usize) -> Value<'a> {
        if n <= self.count {
            Value::assume_alive(self.raw().stack.values[self.arg_slot(n)])
        } else {
            Value::NIL
        }
    }

    /// Argument `n`, which may be nil but must be there.
    #[inline(always)]
    pub fn any(&self, n: usize) -> Result<Value<'a>> {
        if n <= self.count { Ok(self.arg(n)) } else { Err(self.bad_arg(n, "value expected")) }
    }

    /// Argument `n`, or `default` if that is nil or missing.
    #[inline(always)]
    pub fn optional<T>(
        &self,
        n: usize,
        default: T,
        read: impl FnOnce(&Self, usize) -> Result<T>,
    ) -> Result<T> {
        if self.arg(n).is_nil() { Ok(default) } else { read(self, n) }
    }

    #[inline(always)]
    pub fn number(&self, n: usize) -> Result<Number> {
        self.arg(n).to_number().ok_or_else(|| self.bad_type(n, "number"))
    }

    #[inline(always)]
    pub fn float(&self, n: usize) -> Result<f64> {
        Ok(self.number(n)?.to_float())
    }

    #[inline(always)]
    pub fn int(&self, n: usize) -> Result<i64> {
        self.arg(n).as_int().map_or_else(|| self.convert_to_int(n), Ok)
    }

    fn convert_to_int(&self, n: usize) -> Result<i64> {
        self.number(n)?.to_int().ok_or_else(|| self.bad_arg(n, "number has no integer representation"))
    }

    /// Argument `n` as a string. A number is converted, and replaced on the stack.
    #[inline(always)]
    pub fn string(&self, n: usize) -> Result<Str<'a>> {
        self.arg(n).as_str().map_or_else(|| self.convert_to_string(n), Ok)
    }

    fn convert_to_string(&self, n: usize) -> Result<Str<'a>> {
        let number = self.arg(n).as_number().ok_or_else(|| self.bad_type(n, "string"))?;
        let string = self.number_to_string(number).raw;
        self.raw().set_slot(self.arg_slot(n), string);
        Ok(Str::assume_alive(string))
    }

    /// The bytes of [`Call::string`].
    #[inline(always)]
    pub fn bytes(&self, n: usize) -> Result<&'a [u8]> {
        Ok(self.string(n)?.as_bytes())
    }

    #[inline(always)]
    pub fn table(&self, n: usize) -> Result<Table<'a>> {
        self.arg(n).as_table().ok_or_else(|| self.bad_type(n, "table"))
    }

    pub fn function(&self, n: usize) -> Result<Value<'a>> {
        Some(self.arg(n)).filter(|value| value.is_function()).ok_or_else(|| self.bad_type(n, "function"))
    }

    #[inline]
    pub fn thread(&self, n: usize) -> Result<Thread<'a>> {
        self.arg(n).as_thread().ok_or_else(|| self.bad_type(n, "thread"))
    }

    /// What `options` pairs with the string in argument `n`, or with `default` if there is none.
    pub fn option<T: Copy>(&self, n: usize, default: Option<&str>, options: &[(&str, T)]) -> Result<T> {
        let name = match default {
            Some(default) if self.arg(n).is_nil() => default.as_bytes(),
            _ => self.bytes(n)?,
        };
        let found = options.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, option)| option);
        found.ok_or_else(|| self.bad_arg(n, [b"invalid option '", name, b"'"].concat()))
    }

    /// The value that [`Vm::new_function_with`] was given at `index`, counting from 0.
    #[inline]
    pub fn upvalue(&self, index: usize) -> Value<'_> {
        Value::assume_alive(self.callee().raw.upvalues()[index].get())
    }

    /// Changes an upvalue of a function that is no intrinsic.
    #[inline]
    pub fn set_upvalue<'v>(&self, index: usize, value: impl Into<Value<'v>>) {
        let (callee, value) = (self.callee().raw, value.into().raw);
        self.raw().heap.set_host_upvalue(callee, index, value);
    }

    /// Raises `message`, after the caller's position.
    #[cold]
    pub fn error(&self, message: impl AsRef<[u8]>) -> Throw {
        self.error_at(1, message)
    }

    /// [`Vm::bad_arg`] for one of this call's arguments.
    #[cold]
    pub fn bad_arg(&self, n: usize, problem: impl AsRef<[u8]>) -> Throw {
        self.vm.bad_arg(n as i64, problem)
    }

    /// Raises the error for argument `n` not being an `expected`.
    #[cold]
    pub fn bad_type(&self, n: usize, expected: &str) -> Throw {
        self.type_mismatch(n as i64, expected.as_bytes(), (n <= self.count).then(|| self.arg(n)))
    }

    /// Returns one value.
    #[inline(always)]
    pub fn ret<'v>(&self, value: impl Into<Value<'v>>) -> Result<Return> {
        Ok(Return::values(self.push(value)))
    }

    /// Returns these values.
    #[inline(always)]
    pub fn ret_all(&self, values: &[Value<'_>]) -> Result<Return> {
        Ok(Return::values(self.push_all(values)))
    }

    /// Returns a new string.
    #[inline]
    pub fn ret_bytes(&self, bytes: impl AsRef<[u8]>) -> Result<Return> {
        self.ret(self.new_string(bytes)?)
    }

    /// Returns no value.
    #[inline(always)]
    pub fn ret_none(&self) -> Result<Return> {
        Ok(Return::values(self.top()))
    }

    /// Returns the values from `slot` to the top of the stack.
    #[inline(always)]
    pub fn ret_from(&self, slot: usize) -> Result<Return> {
        assert!(slot >= self.base);
        Ok(Return::values(slot))
    }

    #[inline(always)]
    fn end_in_call(&self, slot: usize, kind: FrameKind) -> Result<Return> {
        assert!(slot >= self.base);
        self.raw().stack.frame().kind = kind;
        Ok(Return::call(slot))
    }

    /// Returns what the function in `slot` does for the arguments above it. That call may yield.
    #[inline]
    pub fn ret_call(&self, slot: usize) -> Result<Return> {
        self.end_in_call(slot, FrameKind::Host)
    }

    #[inline]
    fn continuing(&self, slot: usize, continuation: HostFn) -> FrameKind {
        let kept = slot.checked_sub(self.base).expect("the slot is one of this call's") as u32;
        FrameKind::Continuing { continuation: continuation as *const (), kept }
    }

    /// Calls the function in `slot`, which may yield, and then goes on in `continuation`. That has
    /// the values below `slot` as its arguments, and finds the results after them.
    #[inline]
    pub fn call_then(&self, slot: usize, continuation: HostFn) -> Result<Return> {
        self.end_in_call(slot, self.continuing(slot, continuation))
    }

    /// Returns what `pcall` does for these arguments.
    #[inline]
    pub fn ret_protected_call(&self) -> Result<Return> {
        self.end_in_call(self.base, FrameKind::Protected { has_handler: false })
    }

    /// Returns what `xpcall` does for these arguments, of which there are at least two.
    pub fn ret_handled_call(&self) -> Result<Return> {
        self.raw().stack.values[self.base..self.args_end()].swap(0, 1);
        self.end_in_call(self.base + 1, FrameKind::Protected { has_handler: true })
    }

    /// Returns what `coroutine.resume` does for these arguments, of which the first is a coroutine.
    #[inline]
    pub fn ret_resume(&self) -> Result<Return> {
        self.thread(1)?;
        self.end_in_call(self.base, FrameKind::Resuming { is_wrapped: false })
    }

    /// Resumes `thread` with these arguments, as a function from `coroutine.wrap` does.
    #[inline]
    pub fn ret_resume_wrapped(&self, thread: Thread<'_>) -> Result<Return> {
        self.raw().stack.insert(self.base, thread.raw.into());
        self.end_in_call(self.base, FrameKind::Resuming { is_wrapped: true })
    }

    /// Suspends the running coroutine. The arguments go to the resumer, and the function returns
    /// what the coroutine is next resumed with.
    #[inline]
    pub fn yield_arguments(&self) -> Result<Return> {
        Err(self.raw().begin_yield())
    }

    /// Suspends the running coroutine, and gives the resumer the values from `slot` on. When it is
    /// resumed, the function goes on as after [`Call::call_then`].
    #[inline]
    pub fn yield_then(&self, slot: usize, continuation: HostFn) -> Result<Return> {
        assert!(slot <= self.top());
        let kind = self.continuing(slot, continuation);
        self.raw().stack.frame().kind = kind;
        self.yield_arguments()
    }

    /// Suspends the running [task](Vm::resume_task). When that is resumed, the function goes on in
    /// `continuation`, which has all its slots as arguments.
    ///
    /// # Panics
    ///
    /// Unless it [can](Vm::can_suspend).
    #[inline]
    pub fn suspend_then(&self, continuation: HostFn) -> Result<Return> {
        let kind = self.continuing(self.top(), continuation);
        self.raw().stack.frame().kind = kind;
        Err(self.raw().begin_suspension())
    }
}
