//! Errors that reach the host, with their tracebacks.

use moontide_heap::object::{Status, Thread};
use moontide_heap::value::Value;

use super::Step;
use crate::error::{Result, Throw};
use crate::machine::Machine;

impl Machine {
    /// Ends the error in progress, and drops the frames from `floor` on and the slots from `top` on.
    /// Gives its value, or what a `__close` has replaced that by, and its traceback.
    #[cold]
    pub(crate) fn unwind_to(&mut self, floor: usize, top: usize, throw: Throw) -> (Value, Vec<u8>) {
        let raised = self.take_error(throw);
        self.expand_segments(floor);
        let traceback = self.traceback_of(raised, self.thread);
        let closables = if self.is_interrupted() { Vec::new() } else { self.pending_closables(floor) };
        self.stack.frames.truncate(floor);
        self.leave_hook_if_unwound();
        self.stack.reserve(top);
        self.stack.top = top;
        let mut error = Some(raised);
        self.close_values(&closables, &mut error);
        (error.into(), traceback)
    }

    /// Raises an error again. Unless a script catches it, [`Machine::unwind_to`] gives it `traceback`.
    #[cold]
    pub(crate) fn rethrow(&mut self, error: Value, traceback: Vec<u8>) -> Throw {
        let throw = self.throw(error);
        self.rethrown = Some((error, traceback));
        throw
    }

    /// The traceback of an error that has just stopped `thread`.
    fn traceback_of(&mut self, error: Value, thread: Thread) -> Vec<u8> {
        match self.rethrown.take() {
            // Running out of memory is no `throw`, so it leaves an older error here.
            Some((rethrown, traceback)) if rethrown.is_identical(error) => traceback,
            _ => self.traceback(thread, 0),
        }
    }

    /// [`Machine::resume_by`] that raises the coroutine's error, with the calls that it had active.
    #[inline(always)]
    pub(crate) fn resume_or_throw(
        &mut self,
        slot: usize,
        start: impl FnOnce(&mut Machine) -> Result<Step>,
    ) -> Result<()> {
        let thread = self.slot(slot).as_thread().expect("the slot holds a coroutine");
        let status = thread.status();
        self.resume_by(slot, start)?.map_err(|error| self.rethrow_from(thread, status, error))
    }

    /// Raises the error that a resume of `thread` has ended in, which had `status` before.
    #[cold]
    fn rethrow_from(&mut self, thread: Thread, status: Status, error: Value) -> Throw {
        let traceback = if thread.status() != status { self.traceback_of(error, thread) } else { Vec::new() };
        self.rethrow(error, traceback)
    }
}
