//! Raising errors, catching them, and noticing interrupts.

use moontide_heap::Tag;

use super::operations::UNWINDING;
use super::{Str, Value, Vm};
use crate::error::{Result, Throw};

/// An error that [`Vm::catch`] has stopped. Its value, or what a `__close` has replaced that by, is
/// on top of the stack.
pub struct Caught {
    /// The calls that were active where it was first raised. It may be empty.
    pub traceback: Vec<u8>,
}

impl Vm {
    /// Raises `value` as an error.
    #[cold]
    pub fn throw<'a>(&self, value: impl Into<Value<'a>>) -> Throw {
        let value = value.into();
        self.raw().throw(value.raw)
    }

    /// Raises `message`, after the position of the function at `level` of the stack.
    #[cold]
    pub fn error_at(&self, level: usize, message: impl AsRef<[u8]>) -> Throw {
        let message = message.as_ref();
        self.raw().error_at(level, message)
    }

    /// Raises `message`, after the position of the running function if that is written in Lua.
    #[cold]
    pub fn runtime_error(&self, message: impl AsRef<[u8]>) -> Throw {
        let message = message.as_ref();
        self.raw().runtime_error(message)
    }

    /// Raises "bad argument #n to 'name' (problem)" for the running host function.
    #[cold]
    pub fn bad_arg(&self, n: i64, problem: impl AsRef<[u8]>) -> Throw {
        let subject = match self.raw().running_function_name() {
            None => format!("bad argument #{n}").into_bytes(),
            Some((name, true)) if n == 1 => [b"calling '", &name[..], b"' on bad self"].concat(),
            Some((name, is_method)) => {
                [format!("bad argument #{} to '", n - i64::from(is_method)).as_bytes(), &name, b"'"].concat()
            }
        };
        self.error_at(1, [&subject[..], b" (", problem.as_ref(), b")"].concat())
    }

    /// Raises the error for argument `n`, which is `found` or else missing, not being an `expected`.
    #[cold]
    pub fn type_mismatch(&self, n: i64, expected: &[u8], found: Option<Value<'_>>) -> Throw {
        let found: &[u8] = match found {
            None => b"no value",
            Some(value) if value.tag() == Tag::LightUserdata => b"light userdata",
            Some(value) => self.shown_type(value),
        };
        self.bad_arg(n, [expected, b" expected, got ", found].concat())
    }

    /// Raises an error again. Unless a script catches it, [`Vm::catch`] gives it `traceback`.
    #[cold]
    pub fn rethrow(&self, error: Value<'_>, traceback: Vec<u8>) -> Throw {
        self.raw().rethrow(error.raw, traceback)
    }

    /// The value of the error that [`Throw::OutOfMemory`] stands for.
    pub fn out_of_memory_message(&self) -> Str<'_> {
        Str::assume_alive(self.raw().heap.names.out_of_memory)
    }

    /// The type's name for messages: the metatable's `__name`, if it has one.
    pub fn shown_type(&self, value: Value<'_>) -> &[u8] {
        self.raw().shown_type(value.raw)
    }

    /// "file:line: " for the call at `level`, or nothing if it has no line.
    pub fn position_prefix(&self, level: usize) -> Vec<u8> {
        self.raw().position_prefix(level)
    }

    /// The message handler that an error would go to now, if the innermost protected call has one.
    pub fn message_handler(&self) -> Option<Value<'_>> {
        self.raw().message_handler().map(Value::assume_alive)
    }

    /// Whether the running coroutine is inside more than `limit` protected calls.
    pub fn has_more_protected_calls_than(&self, limit: usize) -> bool {
        self.raw().has_more_protected_calls_than(limit)
    }

    /// Runs `body`, and after an error unwinds all that it began, down to the stack's present top.
    /// An error's frames stay until it is caught, so success needs no frame and no preparation.
    #[inline(always)]
    pub fn catch<T>(&mut self, body: impl FnOnce(&mut Vm) -> Result<T>) -> std::result::Result<T, Caught> {
        let machine = self.0.get_mut();
        let (frames, top, floor) = (machine.stack.frames.len(), machine.stack.top, machine.floor);
        body(self).map_err(|throw| {
            let machine = self.0.get_mut();
            let (error, traceback) = machine.unwind_to(frames, top, throw);
            machine.floor = floor;
            machine.push(error);
            Caught { traceback }
        })
    }

    /// Catches an error that no call protects against. It empties the running coroutine's stack,
    /// closes its pending variables, and pushes the error.
    ///
    /// # Safety
    ///
    /// No call that was in progress goes on.
    pub unsafe fn abandon_calls(&mut self, throw: Throw) {
        let machine = self.0.get_mut();
        let error = machine.abandon_calls(throw);
        machine.floor = 0;
        machine.push(error);
    }

    /// Whether an error has left its frames on the stack. It can then only be passed on, or caught
    /// by an enclosing [`Vm::catch`].
    pub fn is_unwinding(&self) -> bool {
        self.raw().floor == UNWINDING
    }

    /// Whether the script is being stopped. That lasts until the host lowers the signal.
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.raw().is_interrupted()
    }

    /// Whether [`Vm::check_interrupt`] would raise an error.
    #[inline]
    pub fn should_stop(&self) -> bool {
        self.raw().should_stop()
    }

    /// Raises the error for an interrupt, if there is one. Long-running host functions call this.
    #[inline]
    pub fn check_interrupt(&self) -> Result<()> {
        self.raw().check_interrupt()
    }
}
