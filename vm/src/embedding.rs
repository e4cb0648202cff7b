//! What only the embedding program asks of a VM.

use moontide_heap::object::Thread;
use moontide_heap::signals::Signal;
use moontide_heap::value::Value;

use crate::error::{Result, Throw};
use crate::vm::Vm;

/// An error that [`Vm::catch`] has stopped.
pub struct Caught {
    /// What was raised, or what a `__close` has replaced that by.
    pub value: Value,
    /// The calls that were active where it was first raised. It may be empty.
    pub traceback: Vec<u8>,
}

impl Vm {
    /// Whether a call is in progress.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.thread != self.main_thread || !self.stack.frames.is_empty()
    }

    /// Runs `body`, and after an error unwinds all that it began, down to the stack's present top.
    /// An error's frames stay until it is caught, so success needs no frame and no preparation.
    #[inline(always)]
    pub fn catch<T>(&mut self, body: impl FnOnce(&mut Vm) -> Result<T>) -> std::result::Result<T, Caught> {
        let (floor, top) = (self.stack.frames.len(), self.stack.top);
        body(self).map_err(|throw| self.unwind_to(floor, top, throw))
    }

    #[cold]
    fn unwind_to(&mut self, floor: usize, top: usize, throw: Throw) -> Caught {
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
        Caught { value: error.into(), traceback }
    }

    /// Raises an error again. Unless a script catches it, [`Vm::catch`] gives it `traceback`.
    #[cold]
    pub fn rethrow(&mut self, error: Value, traceback: Vec<u8>) -> Throw {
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

    /// [`Vm::resume`] that raises the coroutine's error, with the calls that it had active.
    pub fn resume_or_throw(&mut self, thread: Thread, slot: usize) -> Result<()> {
        let status = thread.status();
        let Err(error) = self.resume(thread, slot)? else { return Ok(()) };
        let has_run = thread.status() != status;
        let traceback = if has_run { self.traceback_of(error, thread) } else { Vec::new() };
        Err(self.rethrow(error, traceback))
    }

    /// A safepoint for a host that allocates without running any script. The memory limit is for
    /// scripts, so it fails only during a call.
    #[inline]
    pub fn collect_if_due(&mut self) -> Result<()> {
        if self.signals.any() { self.collect_for_host() } else { Ok(()) }
    }

    #[cold]
    fn collect_for_host(&mut self) -> Result<()> {
        let collected = self.poll_quietly();
        if self.is_running() {
            collected?;
        }
        if self.signals.is_raised(Signal::Finalize) && !self.is_interrupted() {
            self.call_finalizers()?;
        }
        Ok(())
    }
}
