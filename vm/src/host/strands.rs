//! Calls from several threads or fibers of the host, which take turns. See [`crate::interpreter::Strands`].

use super::{Thread, Vm};
use crate::error::Result;

/// The calls that were in progress at some moment.
#[derive(Clone, Copy)]
pub struct Nesting {
    thread: moontide_heap::Thread,
    /// How many calls between the host's code and Lua code, and how many resumes, there were.
    depth: usize,
}

/// What [`Vm::end_strand`] needs to undo [`Vm::begin_strand`].
#[derive(Clone, Copy)]
#[must_use]
pub struct NewStrand {
    /// Only its address is used, so it need not stay alive.
    previous: moontide_heap::Thread,
}

impl Vm {
    /// A host function notes this before it runs code that may let others use the VM, for [`Vm::return_to`].
    #[inline(always)]
    pub fn nesting(&self) -> Nesting {
        Nesting { thread: self.raw().thread, depth: self.raw().nesting() }
    }

    /// Goes on with the calls that were in progress at `nesting`, whoever has used the VM since.
    ///
    /// The process aborts if a later call on the same coroutine is still waiting on another fiber or
    /// thread. The frames are then in the wrong order for either to continue, or even to fail.
    #[inline(always)]
    pub fn return_to(&mut self, nesting: Nesting) {
        if self.raw().thread != nesting.thread || self.raw().nesting() != nesting.depth {
            self.return_from_other_strand(nesting);
        }
    }

    #[cold]
    #[inline(never)]
    fn return_from_other_strand(&mut self, nesting: Nesting) {
        let machine = self.0.get_mut();
        machine.take_up_strand_of(nesting.thread);
        if machine.thread != nesting.thread || machine.nesting() != nesting.depth {
            eprintln!(
                "moontide: a host function returned while a later call on its coroutine was still waiting"
            );
            std::process::abort();
        }
    }

    /// Whether a call is in progress, and the caller runs on another native stack than that does.
    #[inline(always)]
    pub fn is_called_from_elsewhere(&self) -> bool {
        self.raw().limits.is_in_call() && !self.raw().limits.is_callers_stack()
    }

    /// Goes back to the calls that the caller is part of, and returns whether there are any.
    #[inline]
    pub fn join_callers_strand(&mut self) -> bool {
        self.0.get_mut().take_up_callers_strand()
    }

    /// Goes back to the calls in which `thread` is active, and returns whether there are any.
    #[inline]
    pub fn join_strand_of(&mut self, thread: Thread<'_>) -> bool {
        let machine = self.0.get_mut();
        machine.take_up_strand_of(thread.raw) || machine.is_in_current_strand(thread.raw)
    }

    /// Sets the calls in progress aside, so that those from here on may end before or after them. The
    /// running coroutine is then one with an empty stack.
    ///
    /// # Safety
    ///
    /// The strand is ended once, when its calls have all returned and no error is unwinding.
    #[inline]
    pub unsafe fn begin_strand(&mut self) -> Result<NewStrand> {
        let (previous, machine) = (self.raw().thread, self.0.get_mut());
        machine.begin_strand().map(|()| NewStrand { previous })
    }

    /// # Safety
    ///
    /// See [`Vm::begin_strand`].
    #[inline]
    pub unsafe fn end_strand(&mut self, strand: NewStrand) {
        self.0.get_mut().end_strand(strand.previous);
    }
}
