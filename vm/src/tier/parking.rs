//! How the compiled code of a running coroutine stops for a yield, and how it is entered again.
//!
//! Code that is the only native frame of its segment *parks*: it stores its calls as interpreter
//! frames, and returns. The VM then makes the call that yields, or that leads to a yield. When that
//! call has ended, code that starts just after it takes the frame over, as a loop's code does.

use moontide_heap::object::{Frame, FrameKind, Intrinsic, Op, Role};
use moontide_heap::{Proto, Value};

use super::{Resume, Suspension};
use crate::error::Result;
use crate::frames::FrameView;
use crate::interpreter::Step;
use crate::machine::Machine;

/// The size of the direct-mapped cache of [`Reentry`]s. A prime spreads addresses evenly.
const REENTRIES: usize = 127;

/// The tier's latest answer about going on at some instruction.
#[derive(Clone, Copy)]
pub(super) struct Reentry {
    pc: *const Op,
    /// The answer holds in this epoch of the heap, and for so many more uses.
    code_epoch: u64,
    uses_left: u32,
    code: Option<usize>,
}

impl Reentry {
    const NONE: Reentry = Reentry { pc: std::ptr::null(), code_epoch: 0, uses_left: 0, code: None };
}

/// What the tier is shown of a coroutine that is being resumed.
pub struct Resumption<'a> {
    vm: &'a Machine,
}

impl<'a> Resumption<'a> {
    /// The Lua calls that wait in the coroutine, newest first.
    pub fn waiting_calls(&self) -> impl Iterator<Item = (Proto, usize)> {
        let positions = self.vm.stack.frames.iter().rev().filter_map(|frame| self.vm.stack.position(frame));
        positions.filter_map(|(proto, next)| Some((proto, next.checked_sub(1)?)))
    }

    /// The instruction that resumes it, and whether that calls a function from `coroutine.wrap`.
    pub fn resumer(&self) -> Option<((Proto, usize), bool)> {
        let thread = self.vm.resumers.last()?.thread;
        let &Frame { kind: FrameKind::Resuming { is_wrapped }, role: Role::Call, .. } =
            self.vm.stack_of(thread).frames.last()?
        else {
            return None;
        };
        let first = |frame: FrameView| std::ops::ControlFlow::Break(frame.position);
        Some((self.vm.walk_frames_after(thread, 1, first).break_value()??, is_wrapped))
    }

    pub fn is_in(&self, suspension: &Suspension) -> bool {
        suspension.describes(&self.vm.stack)
    }

    pub fn suspension(&self) -> Option<Suspension> {
        Suspension::of(&self.vm.stack)
    }

    /// The coroutine's slots.
    pub fn values(&self) -> &'a [Value] {
        &self.vm.stack.values[..self.vm.stack.top]
    }
}

impl Machine {
    /// The running coroutine, which is being resumed.
    pub fn resumption(&self) -> Resumption<'_> {
        Resumption { vm: self }
    }

    /// Counts the resume of the coroutine that has just been entered, and now and then shows it to the tier.
    #[inline(always)]
    pub(crate) fn count_resume(&mut self) {
        match self.tiering.resumes_left.checked_sub(1) {
            Some(left) => self.tiering.resumes_left = left,
            None => self.report_resume(),
        }
    }

    #[cold]
    fn report_resume(&mut self) {
        let tier = self.tiering.tier.clone();
        self.tiering.resumes_left = tier.map_or(u32::MAX, |tier| tier.coroutine_is_resumed(self));
    }

    /// Tells the tier that a yield has to save a segment's native frames.
    pub(super) fn report_unwinding_yield(&mut self, segment: usize) {
        let record = self.tiering.segments[segment].record;
        if record != 0 && !self.must_leave(segment) {
            self.shared_tier().could_not_park(self, record);
        }
    }

    /// Replaces the newest segment, which has one native frame, by the frames of `suspension`. The code
    /// must then store their values and a call with so many `arguments`, from the slot returned on,
    /// and return [`Packed::UNWIND`](super::Packed::UNWIND).
    #[inline(always)]
    pub fn park(&mut self, suspension: &Suspension, arguments: usize, is_tail_call: bool) -> *mut Value {
        // The segment has not been saved, or its code would not be running. So there is nothing to drop.
        std::mem::forget(self.tiering.segments.pop());
        let Frame { func, wanted, .. } = self.stack.frames.pop().expect("a frame stands for the segment");
        let (start, depth) = (func as usize, self.stack.frames.len());
        if suspension.lay_out(&mut self.stack, start, arguments) {
            self.count_stack(self.thread);
        }
        let oldest = &mut self.stack.frames[depth];
        (oldest.wanted, oldest.is_tail_call) = (wanted, oldest.is_tail_call | is_tail_call);
        let slot = (start + suspension.callee_slot()) as u32;
        self.tiering.resume = Resume::Parked { slot, wanted: suspension.wanted() };
        self.stack.values[start..].as_mut_ptr()
    }

    /// Starts the call that compiled code has parked for.
    #[inline(always)]
    pub(super) fn call_after_parking(&mut self, slot: u32, wanted: u8) -> Result<Step> {
        let host = self.stack.values[slot as usize].as_host();
        host.filter(|host| host.intrinsic() == Some(Intrinsic::Yield))
            .and_then(|host| self.try_switch(host, slot as usize, wanted))
            .unwrap_or(Ok(Step::Call(slot)))
    }

    /// Goes on in the newest frame, whose call has yielded and has now ended: in compiled code if there is any.
    #[inline(never)]
    pub(crate) fn reenter_frame(&mut self) -> Result<Step> {
        let frame = self.stack.frame();
        frame.is_parked = false;
        let pc = frame.pc().expect("only a Lua frame is entered again");
        let index = pc as usize / size_of::<Op>() % REENTRIES;
        let code = match self.tiering.reentries.get_mut(index) {
            Some(known)
                if known.pc == pc && known.code_epoch == self.heap.code_epoch() && known.uses_left != 0 =>
            {
                known.uses_left -= 1;
                known.code
            }
            _ => self.ask_for_reentry(index),
        };
        match code {
            Some(entry) if self.can_take_over_frame() => self.take_over_frame(entry),
            _ => Ok(Step::Execute),
        }
    }

    #[cold]
    fn ask_for_reentry(&mut self, index: usize) -> Option<usize> {
        let (tier, frame) = (self.tiering.tier.clone()?, *self.stack.frame());
        let (pc, (proto, next)) = (frame.pc()?, self.stack.position(&frame)?);
        self.tiering.reentries.resize(REENTRIES, Reentry::NONE);
        let is_due = self.tiering.reentries[index].pc == pc && self.tiering.reentries[index].uses_left == 0;
        let (code, uses_left) = self.with_registers(|vm, closure, registers| {
            debug_assert!(closure.proto == proto);
            tier.call_has_ended(vm, closure, next - 1, registers, is_due)
        });
        self.tiering.reentries[index] = Reentry { pc, code_epoch: self.heap.code_epoch(), uses_left, code };
        code
    }

    /// Has the tier asked again before any frame is entered after a call, as its code for that has changed.
    pub fn forget_reentries(&mut self) {
        self.tiering.reentries.fill(Reentry::NONE);
    }

    /// Compiled code was running coroutines in place when it was left, and its frames are the newest `count`.
    /// Moves those of each coroutine to its own stack, and switches to it.
    #[cold]
    pub(crate) fn enter_inlined_coroutines(&mut self, mut count: usize) {
        let is_resuming = |frame: &Frame| matches!(frame.kind, FrameKind::Resuming { .. });
        while let Some(offset) =
            self.stack.frames[self.stack.frames.len() - count..].iter().position(is_resuming)
        {
            let (first, reach) = (self.stack.frames.len() - count + offset + 1, self.stack.reach());
            let resuming = self.stack.frames[first - 1];
            let thread =
                self.stack.values[resuming.base as usize].as_thread().expect("it resumes a coroutine");
            let (stack, start) = (thread.parked_stack(), resuming.base as usize + 1);
            stack.values.clear();
            stack.values.extend_from_slice(&self.stack.values[start..reach]);
            stack.frames.clear();
            stack.frames.extend(self.stack.frames.drain(first..).map(|frame| frame.moved(start, 0)));
            (stack.top, count) = (self.stack.top - start, stack.frames.len());
            self.stack.top = start - usize::from(resuming.kind == FrameKind::Resuming { is_wrapped: true });
            self.enter_thread(thread);
            self.count_stack(thread);
        }
    }
}
