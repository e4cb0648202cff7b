//! Resuming, yielding and closing coroutines. A suspended one owns no native stack.

use super::Step;
use crate::error::{Result, Throw};
use crate::object::{Status, Thread};
use crate::value::Value;
use crate::vm::Vm;

impl Vm {
    pub fn running_thread(&self) -> Thread {
        self.thread
    }

    pub fn main_thread(&self) -> Thread {
        self.main_thread
    }

    /// Whether `thread` could yield now.
    pub fn is_yieldable(&self, thread: Thread) -> bool {
        thread != self.main_thread && (thread != self.thread || self.limits.unyieldable == 0)
    }

    #[inline(always)]
    fn switch_to(&mut self, thread: Thread) {
        self.stack.rotate(self.thread.parked_stack(), thread.parked_stack());
        self.heap.remember(self.thread.into());
        let had_hook = std::mem::replace(&mut self.thread, thread).hook.get().is_some();
        if had_hook || thread.hook.get().is_some() {
            self.update_hook_signal();
        }
    }

    /// Runs `body` with `thread` as the running coroutine.
    #[inline(always)]
    fn on_thread<T>(&mut self, thread: Thread, body: impl FnOnce(&mut Vm) -> T) -> T {
        let resumer = self.thread;
        let unyieldable = std::mem::take(&mut self.limits.unyieldable);
        let hook_frame = self.hooks.running.take();
        self.resumers.push(resumer);
        thread.status.set(Status::Active);
        self.switch_to(thread);
        let outcome = body(self);
        self.hooks.running = hook_frame;
        self.switch_to(resumer);
        self.resumers.pop();
        self.limits.unyieldable = unyieldable;
        outcome
    }

    /// Resumes `thread` with the values from `slot` on, and replaces them by what it yields or
    /// returns. The inner error is the one that ended it, or the reason why it cannot be resumed.
    #[inline]
    pub fn resume(&mut self, thread: Thread, slot: usize) -> Result<std::result::Result<(), Value>> {
        let stack = thread.parked_stack();
        let step = match thread.status() {
            Status::Active => return Ok(Err(self.intern("cannot resume non-suspended coroutine").into())),
            Status::Finished | Status::Failed => {
                return Ok(Err(self.intern("cannot resume dead coroutine").into()));
            }
            _ if stack.top + self.stack.top - slot > self.limits.stack_slots => {
                return Ok(Err(self.intern("too many arguments to resume").into()));
            }
            Status::Fresh => Step::Call(0),
            Status::Yielded => Step::Deliver(stack.top as u32),
        };
        let args = slot..std::mem::replace(&mut self.stack.top, slot);
        let ran = self.nested(|vm| {
            vm.stack.values[args].iter().for_each(|&value| stack.push(value));
            Ok(vm.on_thread(thread, |vm| vm.run_coroutine(step)))
        });
        let first = match ran {
            Ok(Ok(first)) => first,
            Ok(Err(error)) if self.is_interrupted() => return Err(self.throw(error)),
            Ok(Err(error)) => return Ok(Err(error)),
            Err(throw) => return Ok(Err(self.take_error(throw))),
        };
        let stack = thread.parked_stack();
        let results = first..std::mem::replace(&mut stack.top, first);
        if !self.has_stack_room(results.len() + 1) {
            return Ok(Err(self.intern("too many results to resume").into()));
        }
        self.push_all(&stack.values[results]);
        Ok(Ok(()))
    }

    /// Runs the running coroutine until it stops. Gives the first slot of the values to pass back.
    #[inline(always)]
    fn run_coroutine(&mut self, step: Step) -> std::result::Result<usize, Value> {
        let segments = self.tiering.segments.len();
        let ran = self.run(step, 0);
        if self.tiering.segments.len() != segments {
            self.expand_segments_from(segments);
        }
        let (status, outcome) = match ran {
            Ok(first) => (Status::Finished, Ok(first)),
            Err(Throw::Yield) => (Status::Yielded, Ok(self.stack.frame().base as usize)),
            Err(throw) => {
                let error = self.take_error(throw);
                self.raise_top_past_frame();
                self.push(error);
                (Status::Failed, Err(error))
            }
        };
        self.thread.status.set(status);
        outcome
    }

    /// Suspends the running coroutine. The running host function's arguments go to the resumer,
    /// and that function returns what the coroutine is next resumed with.
    #[inline]
    pub fn yield_arguments(&mut self) -> Throw {
        match self.limits.unyieldable {
            0 => Throw::Yield,
            _ if self.thread == self.main_thread => {
                self.runtime_error("attempt to yield from outside a coroutine")
            }
            _ => self.runtime_error("attempt to yield across a C-call boundary"),
        }
    }

    /// Closes the pending variables of a coroutine that is not active, and leaves it finished. The
    /// error is the one that ended it, or one from a `__close`.
    pub fn close_thread(&mut self, thread: Thread) -> std::result::Result<(), Value> {
        assert!(thread.status() != Status::Active);
        let stack = thread.parked_stack();
        let error = (thread.status() == Status::Failed).then(|| stack.values[stack.top - 1]);
        let outcome = self.on_thread(thread, |vm| {
            let outcome = vm.close_frames(error);
            vm.stack = Default::default();
            outcome
        });
        thread.status.set(Status::Finished);
        self.count_stack(thread);
        outcome
    }

    /// Closes what the running coroutine's frames have pending, newest first, and drops the frames.
    fn close_frames(&mut self, mut error: Option<Value>) -> std::result::Result<(), Value> {
        let closables = self.pending_closables(0);
        self.stack.frames.clear();
        self.stack.top = 0;
        self.close_values(&closables, &mut error);
        error.map_or(Ok(()), Err)
    }

    pub(crate) fn close_values(&mut self, closables: &[Value], error: &mut Option<Value>) {
        let error_slot = self.push(*error);
        self.push_all(closables);
        for &value in closables.iter().rev() {
            let slot = self.push_close_call(value, self.slot(error_slot));
            if let Err(raised) = self.protected_call(slot, None) {
                self.set_slot(error_slot, raised);
                *error = Some(raised);
            }
            self.stack.top = slot;
        }
        self.stack.top = error_slot;
    }

    /// Closes what is pending in the main coroutine, when the VM is closed from inside a script.
    pub(crate) fn close_main_thread(&mut self) {
        if self.thread == self.main_thread {
            self.save_all_segments();
            self.expand_segments(0);
            self.close_values(&self.pending_closables(0), &mut None);
        }
    }
}
