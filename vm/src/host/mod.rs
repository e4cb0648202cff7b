//! The interface of functions written in Rust.
//!
//! A host function's arguments stay on the stack, so they are safe from the collector for the whole
//! call. A value that it makes or reads is safe until it runs Lua code; to keep one across that,
//! [`Vm::push`] it.

mod display;
#[expect(unsafe_code)]
mod function;
mod stack;

use std::ops::{Deref, DerefMut};

use moontide_bytecode::number::Number;
use moontide_heap::object::{FrameKind, Str, Thread};
use moontide_heap::table::Table;
use moontide_heap::value::{Tag, Value};

pub(crate) use display::write_number;
pub(crate) use function::{erased_entry, plain_code};

use crate::error::{Result, Throw};
use crate::vm::Vm;

pub type HostFn = fn(&mut Call<'_>) -> Result<Return>;

/// How a host function ends. [`Call::ret`] and its siblings make one.
#[derive(Clone, Copy)]
pub struct Return {
    /// The first of the values up to the stack's top.
    pub(crate) first: u32,
    /// Those values are a function and its arguments, and the frame's continuation gets the results.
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

/// One call of a host function. Arguments are numbered from 1.
pub struct Call<'vm> {
    vm: &'vm mut Vm,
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

impl<'vm> Call<'vm> {
    #[inline(always)]
    pub(crate) fn new(vm: &'vm mut Vm, base: usize) -> Call<'vm> {
        Call { count: vm.stack.top - base, vm, base }
    }

    #[inline(always)]
    pub(crate) fn continued(vm: &'vm mut Vm, base: usize, count: usize) -> Call<'vm> {
        Call { vm, base, count }
    }

    pub(crate) fn machine(&mut self) -> &mut Vm {
        self.vm
    }

    #[inline(always)]
    pub(crate) fn arg_count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn args(&self) -> &[Value] {
        &self.vm.stack.values[self.base..self.base + self.count]
    }

    /// The stack slot of argument `n`.
    #[inline(always)]
    pub fn arg_slot(&self, n: usize) -> usize {
        self.base + n - 1
    }

    /// Argument `n`, or nil if there is none.
    #[inline(always)]
    pub fn arg(&self, n: usize) -> Value {
        if n <= self.count { self.vm.stack.values[self.arg_slot(n)] } else { Value::NIL }
    }

    /// Argument `n`, which may be nil but must be there.
    #[inline(always)]
    pub fn any(&mut self, n: usize) -> Result<Value> {
        if n <= self.count { Ok(self.arg(n)) } else { Err(self.bad_arg(n, "value expected")) }
    }

    /// Argument `n`, or `default` if that is nil or missing.
    #[inline(always)]
    pub fn optional<T>(
        &mut self,
        n: usize,
        default: T,
        read: impl FnOnce(&mut Self, usize) -> Result<T>,
    ) -> Result<T> {
        if self.arg(n).is_nil() { Ok(default) } else { read(self, n) }
    }

    #[inline(always)]
    pub fn number(&mut self, n: usize) -> Result<Number> {
        self.arg(n).to_number().ok_or_else(|| self.bad_type(n, "number"))
    }

    #[inline(always)]
    pub fn float(&mut self, n: usize) -> Result<f64> {
        Ok(self.number(n)?.to_float())
    }

    #[inline(always)]
    pub fn int(&mut self, n: usize) -> Result<i64> {
        self.arg(n).as_int().map_or_else(|| self.convert_to_int(n), Ok)
    }

    fn convert_to_int(&mut self, n: usize) -> Result<i64> {
        self.number(n)?.to_int().ok_or_else(|| self.bad_arg(n, "number has no integer representation"))
    }

    /// Argument `n` as a string. A number is converted, and replaced on the stack.
    #[inline(always)]
    pub fn string(&mut self, n: usize) -> Result<Str> {
        self.arg(n).as_str().map_or_else(|| self.convert_to_string(n), Ok)
    }

    fn convert_to_string(&mut self, n: usize) -> Result<Str> {
        let number = self.arg(n).as_number().ok_or_else(|| self.bad_type(n, "string"))?;
        let (string, slot) = (self.vm.number_to_string(number), self.arg_slot(n));
        self.vm.set_slot(slot, string);
        Ok(string)
    }

    /// The bytes of [`Call::string`], which stay valid for the whole call.
    #[inline(always)]
    pub fn bytes(&mut self, n: usize) -> Result<&'vm [u8]> {
        Ok(self.string(n)?.as_bytes())
    }

    #[inline(always)]
    pub fn table(&mut self, n: usize) -> Result<Table> {
        self.arg(n).as_table().ok_or_else(|| self.bad_type(n, "table"))
    }

    pub fn function(&mut self, n: usize) -> Result<Value> {
        Some(self.arg(n)).filter(|value| value.is_function()).ok_or_else(|| self.bad_type(n, "function"))
    }

    #[inline]
    pub fn thread(&mut self, n: usize) -> Result<Thread> {
        self.arg(n).as_thread().ok_or_else(|| self.bad_type(n, "thread"))
    }

    /// What `options` pairs with the string in argument `n`, or with `default` if there is none.
    pub fn option<T: Copy>(&mut self, n: usize, default: Option<&str>, options: &[(&str, T)]) -> Result<T> {
        let name = match default {
            Some(default) if self.arg(n).is_nil() => default.as_bytes(),
            _ => self.bytes(n)?,
        };
        let found = options.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, option)| option);
        found.ok_or_else(|| self.bad_arg(n, [b"invalid option '", name, b"'"].concat()))
    }

    pub(crate) fn upvalue_count(&self) -> usize {
        self.vm.stack.values[self.base - 1].as_host().map_or(0, |host| host.upvalues().len())
    }

    /// The value that [`Vm::new_function_with`] was given at `index`, counting from 0.
    #[inline]
    pub fn upvalue(&self, index: usize) -> Value {
        self.vm.stack.values[self.base - 1].as_host().map_or(Value::NIL, |host| host.upvalues()[index].get())
    }

    #[inline]
    pub(crate) fn set_upvalue(&mut self, index: usize, value: impl Into<Value>) {
        if let Some(host) = self.vm.stack.values[self.base - 1].as_host() {
            let value = value.into();
            host.upvalues()[index].set(value);
            self.vm.heap.memory.barrier(host, value);
        }
    }

    /// Raises `message`, after the caller's position.
    #[cold]
    pub fn error(&mut self, message: impl AsRef<[u8]>) -> Throw {
        self.vm.error_at(1, message)
    }

    /// Raises "bad argument #n to 'name' (problem)".
    #[cold]
    pub fn bad_arg(&mut self, n: usize, problem: impl AsRef<[u8]>) -> Throw {
        let (name, is_method) = self.vm.running_function_name();
        let subject = match n - usize::from(is_method) {
            0 => [b"calling '", &name[..], b"' on bad self"].concat(),
            n => [format!("bad argument #{n} to '").as_bytes(), &name, b"'"].concat(),
        };
        self.error([&subject[..], b" (", problem.as_ref(), b")"].concat())
    }

    /// Raises the error for argument `n` not being an `expected`.
    #[cold]
    pub(crate) fn bad_type(&mut self, n: usize, expected: &str) -> Throw {
        let found: &[u8] = match self.arg(n) {
            _ if n > self.count => b"no value",
            value if value.tag == Tag::LightUserdata => b"light userdata",
            value => self.vm.shown_type(value),
        };
        let problem = [expected.as_bytes(), b" expected, got ", found].concat();
        self.bad_arg(n, problem)
    }

    /// Returns one value.
    #[inline(always)]
    pub fn ret(&mut self, value: impl Into<Value>) -> Result<Return> {
        let first = self.vm.push(value);
        self.ret_from(first)
    }

    /// Returns these values.
    #[inline(always)]
    pub(crate) fn ret_all(&mut self, values: &[Value]) -> Result<Return> {
        let first = self.vm.push_all(values);
        self.ret_from(first)
    }

    /// Returns a new string.
    #[inline]
    pub fn ret_bytes(&mut self, bytes: impl AsRef<[u8]>) -> Result<Return> {
        let string = self.vm.heap.new_string(bytes)?;
        self.ret(string)
    }

    /// Returns no value.
    #[inline(always)]
    pub(crate) fn ret_none(&mut self) -> Result<Return> {
        self.ret_all(&[])
    }

    /// Returns the values from `slot` to the top of the stack.
    #[inline(always)]
    pub fn ret_from(&mut self, slot: usize) -> Result<Return> {
        assert!((self.base..=self.vm.stack.top).contains(&slot));
        Ok(Return { first: slot as u32, is_call: false })
    }

    /// Returns what the function at `slot` does for the arguments above it. That call may yield.
    #[inline]
    pub(crate) fn ret_call(&mut self, slot: usize) -> Result<Return> {
        self.continue_after(slot, FrameKind::Host)
    }

    /// Calls the function at `slot`, which may yield, and then goes on in `continuation`. That has
    /// the values below `slot` as its arguments, and finds the results after them.
    #[inline]
    pub(crate) fn call_then(&mut self, slot: usize, continuation: HostFn) -> Result<Return> {
        let kept = (slot - self.base) as u32;
        self.continue_after(slot, FrameKind::Continuing { continuation: continuation as *const (), kept })
    }

    #[inline]
    pub(crate) fn continue_after(&mut self, slot: usize, kind: FrameKind) -> Result<Return> {
        assert!((self.base..self.vm.stack.top).contains(&slot));
        self.vm.stack.frame().kind = kind;
        Ok(Return { first: slot as u32, is_call: true })
    }
}
