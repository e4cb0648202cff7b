//! What only the embedding program asks of a VM.

use std::rc::Rc;

use crate::error::{Result, Throw};
use crate::gc::Roots;
use crate::signals::Signal;
use crate::value::Value;
use crate::vm::Vm;

/// An error that [`Vm::catch`] has stopped.
pub struct Caught {
    pub value: Value,
    /// The calls that were active where it was raised.
    pub traceback: Vec<u8>,
}

impl Vm {
    pub fn host_roots(&self) -> &Rc<Roots> {
        &self.gc.host_roots
    }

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
        let mut error = Some(self.take_error(throw));
        self.expand_segments(floor);
        let traceback = self.traceback(self.thread, 0);
        let closables = if self.is_interrupted() { Vec::new() } else { self.pending_closables(floor) };
        self.stack.frames.truncate(floor);
        self.leave_hook_if_unwound();
        self.stack.reserve(top);
        self.stack.top = top;
        self.close_values(&closables, &mut error);
        Caught { value: error.into(), traceback }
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
