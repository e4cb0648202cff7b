//! Resuming, yielding and closing coroutines.
//!
//! A coroutine owns no native stack, even while it runs: resuming it swaps the VM's stack, and the
//! same trampoline goes on. The resumer's newest frame is the host frame that waits for the outcome.

use std::ops::Range;

use moontide_heap::object::{Frame, FrameKind, HostFunction, Intrinsic, Role, Stack, Status, Thread};
use moontide_heap::value::Value;

use super::cursor::Cursor;
use super::limits::MAX_NATIVE_CALLS;
use super::{Step, to_close};
use crate::error::{Result, Throw};
use crate::machine::Machine;

/// A coroutine that waits for one that it resumed, and the state that it gets back then.
#[derive(Clone, Copy)]
pub(crate) struct Resumer {
    pub thread: Thread,
    pub(super) unyieldable: u32,
    hook_frame: Option<usize>,
    /// How many segments of compiled frames are older than the resumed coroutine's.
    segments: usize,
    /// The count of native calls, this resume included.
    nesting: usize,
}

impl Machine {
    /// Whether `thread` could yield now.
    pub(crate) fn is_yieldable(&self, thread: Thread) -> bool {
        if thread == self.thread { self.limits.unyieldable == 0 } else { thread != self.main_thread }
    }

    /// Makes `thread` the running coroutine, and returns the stack of the one that was.
    #[inline(always)]
    pub(super) fn switch_to<'a>(&mut self, thread: Thread) -> &'a mut Stack {
        let previous = std::mem::replace(&mut self.thread, thread);
        self.stack.rotate(previous.parked_stack(), thread.parked_stack());
        self.heap.memory.remember(previous.into());
        if previous.hook.get().is_some() || thread.hook.get().is_some() {
            self.update_hook_signal();
        }
        previous.parked_stack()
    }

    #[inline(always)]
    pub(crate) fn enter_thread<'a>(&mut self, thread: Thread) -> &'a mut Stack {
        self.resumers.push(Resumer {
            thread: self.thread,
            unyieldable: std::mem::take(&mut self.limits.unyieldable),
            hook_frame: self.hooks.running.take(),
            segments: self.tiering.segments.len(),
            nesting: self.limits.native_calls + 1,
        });
        self.limits.native_calls += 1;
        thread.status.set(Status::Active);
        self.switch_to(thread)
    }

    #[inline(always)]
    pub(super) fn leave_thread<'a>(&mut self, status: Status) -> &'a mut Stack {
        let resumer = self.resumers.pop().expect("a coroutine is running");
        (self.limits.unyieldable, self.hooks.running) = (resumer.unyieldable, resumer.hook_frame);
        self.limits.native_calls -= 1;
        self.thread.status.set(status);
        self.switch_to(resumer.thread)
    }

    /// Makes `thread` the running coroutine without resuming it, so that the host can use its stack.
    /// Returns the status that it had.
    pub(crate) fn begin_visit(&mut self, thread: Thread) -> Status {
        let status = thread.status();
        self.enter_thread(thread);
        self.limits.unyieldable = 1;
        status
    }

    pub(crate) fn end_visit(&mut self, status: Status) {
        self.count_stack(self.thread);
        self.leave_thread(status.with_values(self.stack.top));
    }

    /// Returns `status`, if any, and the `values` of another stack from the newest frame, a host one.
    #[inline(always)]
    fn receive(&mut self, status: Option<Value>, from: &Stack, values: Range<usize>) -> Step {
        let values = &from.values[values];
        let &mut Frame { func, base, wanted, .. } = self.stack.frame();
        if wanted == Frame::DELIVER || self.hooks_are_live() {
            let height = self.stack.top as u32 - base;
            if let FrameKind::Continuing { kept, .. } = &mut self.stack.frame().kind {
                // The host may have pushed or popped while the coroutine was suspended.
                *kept = height;
            }
            let first = self.push_all(status.as_slice());
            self.push_all(values);
            return Step::Deliver(first as u32);
        }
        self.stack.frames.pop();
        let mut slots = &mut self.stack.values[func as usize..][..wanted.into()];
        if let Some(status) = status
            && let Some(first) = slots.split_off_first_mut()
        {
            *first = status;
        }
        let first = Cursor::adjust(values.as_ptr(), values.len(), slots.as_mut_ptr(), slots.len());
        let tag = status.map_or(first, Value::tag);
        self.stack.frame().call_feedback().see(tag);
        Step::Execute
    }

    /// Resumes `thread` with the values from `first` on, for the newest frame.
    #[inline(always)]
    pub(super) fn begin_resume(&mut self, thread: Thread, first: usize) -> Result<Step> {
        let (status, args) = (thread.status(), first..self.stack.top);
        let refusal = match status {
            Status::Active => "cannot resume non-suspended coroutine",
            Status::Finished | Status::Failed => "cannot resume dead coroutine",
            _ if self.limits.native_calls >= MAX_NATIVE_CALLS => "C stack overflow",
            _ if thread.parked_stack().top + args.len() > self.limits.stack_slots => {
                "too many arguments to resume"
            }
            _ => {
                self.stack.top = first;
                let resumer = self.enter_thread(thread);
                if status == Status::Yielded {
                    self.count_resume();
                    return match self.receive(None, resumer, args) {
                        Step::Execute if self.tiering.tier.is_some() => self.reenter_frame(),
                        step => Ok(step),
                    };
                }
                return Ok(Step::Call(self.push_all(&resumer.values[args]) as u32 - 1));
            }
        };
        let error = self.heap.intern(refusal).into();
        self.fail_resume(error)
    }

    /// The running coroutine has finished or yielded with the values from `first` on.
    #[inline(always)]
    pub(super) fn end_resume(&mut self, status: Status, first: usize) -> Result<Step> {
        let results = first..std::mem::replace(&mut self.stack.top, first);
        let stopped = self.leave_thread(status);
        if !self.has_stack_room(results.len() + 1) {
            let error = self.heap.intern("too many results to resume").into();
            return self.fail_resume(error);
        }
        let is_wrapped = self.stack.frame().kind == FrameKind::Resuming { is_wrapped: true };
        Ok(self.receive((!is_wrapped).then(|| true.into()), stopped, results))
    }

    /// The running coroutine has yielded, or has raised an error that it does not catch.
    #[inline(never)]
    pub(super) fn stop_coroutine(&mut self, throw: Throw) -> Result<Step> {
        let older = self.resumers.last().expect("a coroutine is running").segments;
        if self.tiering.segments.len() != older {
            self.expand_segments_from(older);
        }
        if throw == Throw::Yield {
            if self.tasks.is_suspending {
                return self.pass_suspension_on();
            }
            let &mut Frame { kind, base, .. } = self.stack.frame();
            let first =
                (base + if let FrameKind::Continuing { kept, .. } = kind { kept } else { 0 }) as usize;
            return self.end_resume(Status::Yielded, first);
        }
        let (thread, mut error) = (self.thread, self.take_error(throw));
        self.raise_top_past_frame();
        self.push(error);
        self.leave_thread(Status::Failed);
        if self.is_interrupted() {
            return Err(self.throw(error));
        }
        if self.stack.frame().kind == (FrameKind::Resuming { is_wrapped: true }) {
            error = self.close_thread(thread).err().unwrap_or(error);
        }
        let slot = self.push(error);
        self.collect_after_refusal();
        self.stack.top = slot;
        self.fail_resume(error)
    }

    #[cold]
    fn fail_resume(&mut self, error: Value) -> Result<Step> {
        if self.stack.frame().kind != (FrameKind::Resuming { is_wrapped: true }) {
            return Ok(Step::Deliver(self.push_all(&[false.into(), error]) as u32));
        }
        Err(match error.as_str() {
            Some(message) if message != self.heap.names.out_of_memory => self.error_at(1, message.as_bytes()),
            _ => self.throw(error),
        })
    }

    /// Does the work of the host function in `slot` if it switches coroutines, for a call by the
    /// dispatch loop that wants so many results. The peer then gets its values without the trampoline.
    #[inline(always)]
    pub(crate) fn try_switch(&mut self, host: HostFunction, slot: usize, wanted: u8) -> Option<Result<Step>> {
        let frame = Frame { wanted, ..Frame::new(FrameKind::Host, slot) };
        let (thread, is_wrapped) = match host.intrinsic()? {
            Intrinsic::Yield => {
                // Native frames between here and the trampoline that resumed it would have to be unwound.
                let &Resumer { segments, nesting, .. } = self.resumers.last()?;
                if self.limits.unyieldable != 0
                    || segments != self.tiering.segments.len()
                    || nesting != self.limits.native_calls
                {
                    return None;
                }
                self.stack.frames.push(frame);
                return Some(self.end_resume(Status::Yielded, slot + 1));
            }
            Intrinsic::Resume => (self.slot(slot + 1), false),
            _ => (host.upvalues().first()?.get(), true),
        };
        let thread = thread.as_thread()?;
        self.stack.frames.push(Frame { kind: FrameKind::Resuming { is_wrapped }, ..frame });
        Some(self.begin_resume(thread, slot + 2 - usize::from(is_wrapped)))
    }

    /// Calls the host function in `slot`, which resumes a coroutine, for compiled code. Gives the
    /// first slot of the results. A plain yield from the coroutine's own code needs no trampoline.
    #[inline]
    pub(crate) fn resume_for_compiled_code(
        &mut self,
        host: HostFunction,
        slot: usize,
    ) -> Option<Result<usize>> {
        let (floor, resumers) = (self.stack.frames.len(), self.resumers.len());
        let mut next = self.try_switch(host, slot, Frame::DELIVER)?;
        if matches!(next, Ok(Step::Execute)) && !self.hooks_are_live() && self.sampler.is_none() {
            next = self.dispatch::<false, false>();
        }
        Some(match next {
            Ok(Step::Deliver(first)) if self.resumers.len() == resumers && !self.hooks_are_live() => {
                self.stack.frames.pop();
                Ok(first as usize)
            }
            next => self.run_from(next, floor, resumers),
        })
    }

    /// Resumes the coroutine in `slot` with the values above it, and replaces them all by what it yields or
    /// returns. The inner error is the one that ended it, or the reason why it cannot be resumed.
    pub(crate) fn resume(&mut self, slot: usize) -> Result<std::result::Result<(), Value>> {
        self.resume_by(slot, |_| Ok(Step::Call(slot as u32)))
    }

    /// Enters the coroutine in `slot`, and raises the value above it there. For [`Machine::resume_by`].
    pub(crate) fn enter_with_error(&mut self, slot: usize) -> Result<Step> {
        let (thread, error) =
            (self.slot(slot).as_thread().expect("the slot holds a coroutine"), self.slot(slot + 1));
        if !matches!(thread.status(), Status::Fresh | Status::Yielded) {
            // The usual way gives the reason for the refusal.
            return Ok(Step::Call(slot as u32));
        }
        self.stack.top = slot + 1;
        self.enter_thread(thread);
        Err(self.throw(error))
    }

    /// [`Machine::resume`], where `start` gives the first step and may itself enter the coroutine.
    #[inline(always)]
    pub(super) fn resume_by(
        &mut self,
        slot: usize,
        start: impl FnOnce(&mut Machine) -> Result<Step>,
    ) -> Result<std::result::Result<(), Value>> {
        let (floor, frame) =
            (self.stack.frames.len(), Frame::new(FrameKind::Resuming { is_wrapped: false }, slot));
        self.stack.frames.push(Frame { base: frame.func, role: Role::Host, ..frame });
        let resumers = self.resumers.len();
        self.run_unyieldable(
            slot,
            #[inline(always)]
            move |vm| match start(vm) {
                Ok(step) => vm.run_resumed(step, floor, resumers),
                Err(throw) => vm.run_from(Err(throw), floor, resumers),
            },
        )?;
        Ok(self.take_status(slot))
    }

    /// One copy of the trampoline for all resumes by the host. Its arguments fit in registers.
    #[inline(never)]
    fn run_resumed(&mut self, step: Step, floor: usize, resumers: usize) -> Result<usize> {
        self.run_from(Ok(step), floor, resumers)
    }

    /// Suspends the running coroutine, whose newest frame says what it yields, unless that is an error.
    #[inline]
    pub(crate) fn begin_yield(&mut self) -> Throw {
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
    pub(crate) fn close_thread(&mut self, thread: Thread) -> std::result::Result<(), Value> {
        assert!(thread.status() != Status::Active);
        let stack = thread.parked_stack();
        let error = (thread.status() == Status::Failed).then(|| stack.values[stack.top.saturating_sub(1)]);
        self.enter_thread(thread);
        let outcome = self.close_frames(error);
        *self.leave_thread(Status::Finished) = Stack::default();
        self.count_stack(thread);
        outcome
    }

    /// Closes what the running coroutine's frames have pending, newest first, and drops the frames.
    fn close_frames(&mut self, mut error: Option<Value>) -> std::result::Result<(), Value> {
        let closables = self.take_all_closables();
        self.stack.frames.clear();
        self.stack.top = 0;
        self.close_values(&closables, &mut error);
        error.map_or(Ok(()), Err)
    }

    /// Drops all of the running coroutine's frames and values because of an error, and gives that.
    pub(crate) fn abandon_calls(&mut self, throw: Throw) -> Value {
        let error = self.take_error(throw);
        self.expand_segments(0);
        let error = self.close_frames(Some(error)).err().unwrap_or(error);
        self.leave_hook_if_unwound();
        error
    }

    /// All that the running coroutine has yet to close, oldest first. The caller drops its frames.
    fn take_all_closables(&mut self) -> Vec<Value> {
        let in_frames = self.pending_closables(0);
        let offsets = self.thread.closable_offsets.take();
        let frameless = &offsets[..self.thread.frameless_closables.take().into()];
        frameless.iter().filter_map(|&slot| to_close(self.slot(slot as usize))).chain(in_frames).collect()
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
    /// That ends all calls in progress, so the caller must not return to them.
    pub(crate) fn close_main_thread(&mut self) {
        loop {
            self.save_all_segments();
            while !self.resumers.is_empty() {
                self.expand_segments(0);
                // It can be neither resumed nor closed now.
                self.leave_thread(Status::Active);
            }
            self.expand_segments(0);
            let is_last = !self.strands.has_any_aside();
            self.leave_strand(None);
            if is_last {
                break;
            }
        }
        let closables = self.take_all_closables();
        self.stack.frames.clear();
        self.close_values(&closables, &mut None);
    }
}
