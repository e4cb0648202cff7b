//! How deep calls may go, on the Lua stack and on the native one.

use crate::error::Result;
use crate::os;
use crate::vm::Vm;

/// The size of one coroutine's stack.
pub(super) const MAX_STACK_SLOTS: usize = 1_000_000;
/// How deep Rust code and Lua code may call each other, resumes included.
pub(super) const MAX_NATIVE_CALLS: u32 = 200;
/// The native stack that one more such call may use, the compiler's recursion included.
const NATIVE_CALL_RESERVE: usize = 192 << 10;
/// Compiled frames leave this much of the native stack to those calls.
const COMPILED_RESERVE: usize = 768 << 10;
/// And they take no more than this, which keeps deep recursion within the Lua stack's limit.
const MAX_COMPILED_STACK: usize = 4 << 20;

pub(crate) struct Limits {
    pub stack_slots: usize,
    pub(super) native_calls: u32,
    /// Native calls since the running coroutine was resumed. It can yield only if there are none.
    pub(super) unyieldable: u32,
    native_stack_end: usize,
    /// The lowest native address that compiled frames may have.
    pub compiled_stack_end: usize,
    /// Below this native address, compiled code is taken to be in a deep recursion.
    pub shallow_stack_end: usize,
    /// While an error unwinds: no frame from here on catches it.
    pub(super) searched_frames: usize,
    /// How often a stack has overflowed.
    pub(super) overflows: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            stack_slots: MAX_STACK_SLOTS,
            native_calls: 0,
            unyieldable: 1,
            native_stack_end: 0,
            compiled_stack_end: 0,
            shallow_stack_end: 0,
            searched_frames: usize::MAX,
            overflows: 0,
        }
    }
}

impl Vm {
    /// Runs `body` as one more level of native recursion.
    #[inline(always)]
    pub(super) fn nested<T>(&mut self, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        let here = os::stack_pointer();
        if self.limits.native_calls == 0 {
            self.measure_native_stack(here);
        }
        if self.limits.native_calls >= MAX_NATIVE_CALLS
            || here < self.limits.native_stack_end + NATIVE_CALL_RESERVE
        {
            return Err(self.runtime_error("C stack overflow"));
        }
        self.limits.native_calls += 1;
        let outcome = body(self);
        self.limits.native_calls -= 1;
        outcome
    }

    #[inline]
    fn measure_native_stack(&mut self, here: usize) {
        const SHALLOW: usize = 32 << 10;
        self.limits.shallow_stack_end = here.saturating_sub(SHALLOW);
        let end = os::stack_end();
        let compiled_end = (end + COMPILED_RESERVE).max(here.saturating_sub(MAX_COMPILED_STACK) & !0xffff);
        if (end, compiled_end) != (self.limits.native_stack_end, self.limits.compiled_stack_end) {
            (self.limits.native_stack_end, self.limits.compiled_stack_end) = (end, compiled_end);
            self.signals.rearm(compiled_end);
        }
    }
}
