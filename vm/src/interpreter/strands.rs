//! Sharing a VM between threads or fibers of the host, whose calls need not end in any order.
//!
//! A *strand* is one chain of calls in progress: its coroutines, its segments of compiled frames and
//! its native stacks. A host function may wait, and let another thread call the VM meanwhile. That call
//! starts a strand of its own, and the first is *set aside* until its host function goes on. Only the
//! current strand is in the fields of the [`Machine`], so the rest of the VM sees calls that nest.
//!
//! Invariant: a coroutine is active in at most one strand.

use moontide_heap::object::{Status, Thread};
use moontide_heap::value::Value;

use super::{Limits, Resumer};
use crate::error::Result;
use crate::machine::Machine;
use crate::tier::Segment;

/// Each holds a native stack. The bound also ends a recursion that moves to a new fiber at every level.
const MAX_STRANDS: usize = 4096;

/// A strand that has been set aside. Its segments are all saved, so reading its frames needs no native stack.
pub(crate) struct Strand {
    thread: Thread,
    resumers: Vec<Resumer>,
    segments: Vec<Segment>,
    limits: Limits,
    floor: usize,
    hook_frame: Option<usize>,
    task_depth: Option<usize>,
}

impl Strand {
    fn threads(&self) -> impl Iterator<Item = Thread> {
        self.resumers.iter().map(|resumer| resumer.thread).chain([self.thread])
    }

    fn has(&self, thread: Thread) -> bool {
        self.threads().any(|own| own == thread)
    }
}

#[derive(Default)]
pub(crate) struct Strands {
    /// Oldest first.
    aside: Vec<Strand>,
    /// The first coroutine of a strand that has ended, for the next one.
    spare_base: Option<Thread>,
}

impl Strands {
    #[inline(always)]
    pub(crate) fn has_any_aside(&self) -> bool {
        !self.aside.is_empty()
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = Value> {
        let threads = self.aside.iter().flat_map(Strand::threads).chain(self.spare_base);
        let segments = self.aside.iter().flat_map(|strand| &strand.segments);
        let saved = segments.filter_map(Segment::saved_frames).flat_map(|stack| &stack.values);
        threads.map(Value::from).chain(saved.copied())
    }

    fn position_of(&self, thread: Thread) -> Option<usize> {
        self.aside.iter().rposition(|strand| strand.has(thread))
    }
}

impl Machine {
    /// The segments that the frames of `thread` refer to.
    #[inline]
    pub(crate) fn segments_of(&self, thread: Thread) -> &[Segment] {
        self.strands.position_of(thread).map_or(&self.tiering.segments, |at| &self.strands.aside[at].segments)
    }

    /// [`Machine::segments_of`] for changing them, if they are those of a strand that has been set aside.
    pub(crate) fn segments_aside(&mut self, thread: Thread) -> Option<&mut [Segment]> {
        self.strands.position_of(thread).map(|at| &mut self.strands.aside[at].segments[..])
    }

    /// Whether `thread` is running, or waits for one that is, in the current strand.
    pub(crate) fn is_in_current_strand(&self, thread: Thread) -> bool {
        self.thread == thread || self.resumers.iter().any(|resumer| resumer.thread == thread)
    }

    /// Makes the strand current in which `thread` is active, if that has been set aside. Returns whether it had.
    #[inline]
    pub(crate) fn take_up_strand_of(&mut self, thread: Thread) -> bool {
        self.strands.position_of(thread).map(|at| self.take_up(at)).is_some()
    }

    /// Makes the strand current on whose native stack the caller runs, if there is one. Returns whether there is.
    #[inline]
    pub(crate) fn take_up_callers_strand(&mut self) -> bool {
        self.limits.is_callers_stack()
            || (self.strands.aside.iter())
                .rposition(|strand| strand.limits.is_callers_stack())
                .map(|at| self.take_up(at))
                .is_some()
    }

    #[cold]
    fn take_up(&mut self, position: usize) {
        self.set_aside();
        self.restore(position);
    }

    /// Leaves the VM with the same running coroutine, but in no call. The caller switches to another.
    #[inline]
    fn set_aside(&mut self) {
        // The main coroutine needs no strand while no call is in progress.
        if self.limits.is_in_call() || !self.resumers.is_empty() || self.thread != self.main_thread {
            self.set_calls_aside();
        }
    }

    #[cold]
    fn set_calls_aside(&mut self) {
        self.save_all_segments();
        self.strands.aside.push(Strand {
            thread: self.thread,
            resumers: std::mem::take(&mut self.resumers),
            segments: std::mem::take(&mut self.tiering.segments),
            limits: std::mem::take(&mut self.limits),
            floor: self.floor,
            hook_frame: self.hooks.running.take(),
            task_depth: self.tasks.depth.take(),
        });
    }

    #[cold]
    fn restore(&mut self, position: usize) {
        let strand = self.strands.aside.remove(position);
        (self.resumers, self.tiering.segments) = (strand.resumers, strand.segments);
        (self.limits, self.floor) = (strand.limits, strand.floor);
        (self.hooks.running, self.tasks.depth) = (strand.hook_frame, strand.task_depth);
        self.switch_to(strand.thread);
        self.signals.rearm(self.limits.compiled_stack_end);
    }

    /// Starts a strand, in a coroutine without calls that has the hook of the running one.
    #[inline]
    pub(crate) fn begin_strand(&mut self) -> Result<()> {
        if self.strands.aside.len() >= MAX_STRANDS {
            return Err(self.runtime_error("C stack overflow"));
        }
        self.set_aside();
        let base = self.strands.spare_base.take().unwrap_or_else(|| self.heap.new_thread(Value::NIL));
        base.status.set(Status::Active);
        base.hook.set(self.thread.hook.get());
        self.switch_to(base);
        (self.stack.top, self.floor) = (0, 0);
        Ok(())
    }

    /// Ends the current strand, whose calls have all returned. Goes back to the one that has `previous`,
    /// or to any other if that has ended meanwhile.
    #[inline]
    pub(crate) fn end_strand(&mut self, previous: Thread) {
        (self.strands.spare_base, self.stack.top) = (Some(self.thread), 0);
        self.leave_strand(self.strands.position_of(previous));
    }

    /// Forgets the current strand, and goes on in the one at `position`, or else in the newest.
    #[inline]
    pub(super) fn leave_strand(&mut self, position: Option<usize>) {
        if let Some(position) = position.or(self.strands.aside.len().checked_sub(1)) {
            self.restore(position);
        } else if self.thread != self.main_thread {
            self.switch_to(self.main_thread);
            self.floor = self.stack.frames.last().map_or(0, |frame| frame.base as usize);
        }
    }
}
