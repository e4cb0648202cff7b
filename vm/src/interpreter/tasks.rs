//! Suspending a *task*: a coroutine that the host has resumed, with all that it has resumed in turn.
//!
//! A suspension unwinds like a yield, but no resumer receives it. Each stays in the frame where it
//! waits for its coroutine and is suspended too, up to the host. All of them remain
//! [`Active`](Status::Active) meanwhile, so no script can resume or close one. To go on, the host
//! enters them again from the outermost to the innermost.
//!
//! A task with a *time slice* is also suspended at the first safepoint after that has run out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moontide_heap::object::{FrameKind, Status, Thread};
use moontide_heap::signals::{Signal, Signals};
use moontide_heap::value::Value;
use moontide_platform::timer::Alarm;
use moontide_platform::{Listener, Notice};

use super::Step;
use crate::error::{Result, Throw};
use crate::machine::Machine;

/// How soon a task is asked again, if it could not be suspended when its slice ran out. Leaving the
/// signal raised instead would slow down every loop and call until then.
const RETRY_INTERVAL: Duration = Duration::from_micros(200);

/// How many coroutines are kept for later tasks, and the largest stack that one may have.
const MAX_SPARE_THREADS: usize = 8;
const MAX_SPARE_SLOTS: usize = 256;

#[derive(Default)]
pub(crate) struct Tasks {
    /// The place among the resumers of the one that is waiting for the innermost task.
    pub(super) depth: Option<usize>,
    /// Whether the yield that is unwinding is a suspension.
    pub(super) is_suspending: bool,
    /// The coroutines inside the task that the latest suspension has left, innermost first. The host roots them at once.
    pub inner_threads: Vec<Thread>,
    /// Ends the slice of the outermost task that has one. Tasks inside it share that.
    slice: Option<Alarm>,
    /// Anonymous coroutines that have finished. Making and collecting one is half the cost of a short task.
    pub spare_threads: Vec<Thread>,
}

struct SliceListener(Arc<Signals>);

impl Listener for SliceListener {
    fn notify(&self, notice: Notice) {
        if notice == Notice::Alarm { self.0.raise(Signal::Preempt) } else { self.0.notify(notice) }
    }
}

impl Machine {
    pub(crate) fn is_in_task(&self) -> bool {
        self.tasks.depth.is_some()
    }

    /// Whether a task is running, and no native call lies between it and the newest frame.
    #[inline]
    pub(crate) fn can_suspend(&self) -> bool {
        let inner_resumers = self.tasks.depth.and_then(|depth| self.resumers.get(depth + 1..));
        self.limits.unyieldable == 0
            && inner_resumers.is_some_and(|resumers| resumers.iter().all(|resumer| resumer.unyieldable == 0))
    }

    /// The newest frame says how to go on afterwards.
    pub(crate) fn begin_suspension(&mut self) -> Throw {
        assert!(self.can_suspend());
        self.tasks.is_suspending = true;
        Throw::Yield
    }

    /// Leaves the running coroutine. The suspension goes on in its resumer, unless that is the host.
    pub(super) fn pass_suspension_on(&mut self) -> Result<Step> {
        let thread = self.thread;
        self.leave_thread(Status::Active);
        if self.tasks.depth != Some(self.resumers.len()) {
            self.tasks.inner_threads.push(thread);
            return Err(Throw::Yield);
        }
        self.tasks.is_suspending = false;
        Ok(Step::Deliver(self.push(true) as u32))
    }

    /// Goes on in the innermost coroutine of a suspended task, once the host has entered them all again.
    #[inline]
    pub(crate) fn continue_task(&mut self) -> Step {
        match self.stack.frames.last().map(|frame| frame.kind) {
            None => Step::Call(0),
            Some(FrameKind::Preempted { height }) => self.end_preemption(height),
            Some(_) => {
                // To compiled code an await is a call that yields, so it learns to park for one.
                self.count_resume();
                Step::Deliver(self.stack.top as u32)
            }
        }
    }

    /// A task that is suspended just before it calls the function in `slot` with the values above it.
    #[inline]
    pub(crate) fn new_task(&mut self, slot: usize) -> Thread {
        let thread = self.tasks.spare_threads.pop().unwrap_or_else(|| self.new_anonymous_thread());
        self.slots_from(slot).iter().for_each(|&value| thread.parked_stack().push(value));
        self.heap.memory.remember(thread.into());
        self.count_stack(thread);
        thread.status.set(Status::Active);
        thread
    }

    #[inline(never)]
    fn new_anonymous_thread(&mut self) -> Thread {
        let thread = self.heap.new_thread(Value::NIL);
        thread.parked_stack().top = 0;
        thread.is_anonymous.set(true);
        thread
    }

    /// Keeps the coroutine of a task that has finished for a later one, if nothing can tell.
    #[inline]
    pub(crate) fn recycle_thread(&mut self, thread: Thread) {
        let stack = thread.parked_stack();
        if thread.is_anonymous.get()
            && thread.hook.get().is_none()
            && stack.values.capacity().max(stack.frames.capacity()) <= MAX_SPARE_SLOTS
            && self.tasks.spare_threads.len() < MAX_SPARE_THREADS
        {
            self.tasks.spare_threads.push(thread);
        }
    }

    /// [`Machine::resume_or_throw`] for a coroutine that may be suspended.
    #[inline(always)]
    pub(crate) fn run_task(
        &mut self,
        slot: usize,
        slice: Option<Duration>,
        start: impl FnOnce(&mut Machine) -> Result<Step>,
    ) -> Result<()> {
        let slice = slice.filter(|_| self.tasks.slice.is_none());
        if let Some(length) = slice {
            self.begin_slice(length)?;
        }
        let outer = self.tasks.depth.replace(self.resumers.len());
        let outcome = self.resume_or_throw(slot, start);
        self.tasks.depth = outer;
        if slice.is_some() {
            self.tasks.slice = None;
            self.signals.take(Signal::Preempt);
        }
        outcome
    }

    #[inline(never)]
    fn begin_slice(&mut self, length: Duration) -> Result<()> {
        self.set_slice(length).map_err(|error| self.runtime_error(format!("cannot start the timer: {error}")))
    }

    /// A `length` beyond the clock's range never runs out.
    fn set_slice(&mut self, length: Duration) -> std::io::Result<()> {
        if let Some(end) = Instant::now().checked_add(length) {
            self.tasks.slice = Some(Alarm::set(end, Arc::new(SliceListener(Arc::clone(&self.signals))))?);
        }
        Ok(())
    }

    /// Whether the time slice has run out, and the task can be suspended at this safepoint.
    pub(crate) fn is_preemption_due(&mut self) -> bool {
        if !self.signals.is_raised(Signal::Preempt) {
            return false;
        }
        if self.can_suspend() {
            return true;
        }
        self.postpone_preemption();
        false
    }

    fn postpone_preemption(&mut self) {
        self.signals.take(Signal::Preempt);
        if self.set_slice(RETRY_INTERVAL).is_err() {
            self.signals.raise(Signal::Preempt);
        }
    }

    /// Suspends the task before the instruction that the newest frame has just stepped past.
    pub(super) fn preempt_task(&mut self) -> Throw {
        // The slice may be that of an outer task, whose callback polls this one again at once.
        self.postpone_preemption();
        self.preempt();
        self.begin_suspension()
    }
}
