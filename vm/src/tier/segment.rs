//! Calls from a segment of compiled frames into the VM, and the way back: by returning, or by unwinding.

use moontide_heap::object::{Closure, HostFunction, Intrinsic, Stack};
use moontide_heap::signals::Signal;
use moontide_heap::value::Value;

use super::{Packed, SavedFrames, TAIL_CALLED};
use crate::error::{Result, Throw};
use crate::interpreter::{Outcome, Step};
use crate::machine::Machine;

pub(crate) struct Segment {
    /// The index of the frame that stands for it.
    pub(super) depth: usize,
    /// The first slot above that frame.
    top: usize,
    /// The frame record of its newest frame, as of its last call into the VM. Zero if it has none.
    pub(super) record: usize,
    /// The heap's, when it was entered.
    code_epoch: u64,
    pub(super) saved: Option<Box<SavedFrames>>,
}

impl Segment {
    pub(crate) fn saved_frames(&self) -> Option<&Stack> {
        self.saved.as_ref().map(|saved| &saved.stack)
    }

    /// Adds a segment to `segments`. `Vec::push` would first build it on the native stack, in parts, and
    /// then copy it whole, which stalls the processor for a quarter of the time that a short call takes.
    #[inline(always)]
    pub(super) fn begin(segments: &mut Vec<Segment>, depth: usize, top: usize, code_epoch: u64) {
        segments.reserve(1);
        let count = segments.len();
        // SAFETY: there is room for one more.
        unsafe {
            segments.as_mut_ptr().add(count).write(Segment {
                depth,
                top,
                record: 0,
                code_epoch,
                saved: None,
            });
            segments.set_len(count + 1);
        }
    }
}

/// How the interpreter goes on in frames that were compiled.
#[derive(Clone, Copy)]
pub enum Resume {
    Execute,
    /// The newest frame is at the start of a function or loop, and a signal is pending.
    Poll,
    /// The newest frame's call has returned so many values, which are on top of the stack.
    Deliver(usize),
    /// So many values on top of the stack are a function and its arguments.
    TailCall(usize),
    Throw(Throw),
    /// So many of the newest frames were those of code that was running a coroutine in place.
    InCoroutine(usize),
    /// The code has [parked](Machine::park), for the call in `slot`.
    Parked {
        slot: u32,
        wanted: u8,
    },
}

impl Machine {
    /// Whether a segment must unwind when control returns to it.
    #[inline(always)]
    pub(super) fn must_leave(&self, segment: usize) -> bool {
        let segment = &self.tiering.segments[segment];
        segment.code_epoch != self.heap.code_epoch() || segment.saved.is_some()
    }

    #[inline(always)]
    fn segment(&mut self) -> &mut Segment {
        self.tiering.segments.last_mut().expect("compiled code is running")
    }

    /// Begins a call from the compiled frame at `record` into the VM.
    #[inline(always)]
    pub fn enter_runtime(&mut self, record: usize) {
        let segment = self.segment();
        segment.record = record;
        self.stack.top = segment.top;
    }

    /// Lets a call from compiled code that runs no Lua code use the stack.
    #[inline(always)]
    pub fn use_scratch_stack<T>(&mut self, body: impl FnOnce(&mut Machine) -> T) -> T {
        self.stack.top = self.segment().top;
        body(self)
    }

    /// Ends such a call with the outcome of an operation.
    #[inline(always)]
    pub fn finish_runtime(&mut self, operation: impl FnOnce(&mut Machine) -> Result<Outcome>) -> Packed {
        match operation(self) {
            Ok(Outcome::Done(value)) if !self.must_leave(self.tiering.segments.len() - 1) => {
                Packed::one(value)
            }
            Ok(Outcome::Done(value)) => {
                self.push(value);
                self.unwind(self.tiering.segments.len() - 1, Resume::Deliver(1))
            }
            Ok(Outcome::Call(slot)) => self.call_from_compiled(slot, false),
            Err(throw) => self.throw_into(self.tiering.segments.len() - 1, throw),
        }
    }

    /// Ends such a call by calling the function in `slot`, which may yield.
    #[inline(always)]
    pub fn call_from_compiled(&mut self, slot: usize, is_tail_call: bool) -> Packed {
        let (segment, floor) = (self.tiering.segments.len() - 1, self.stack.frames.len());
        let first = if let Some(host) = self.stack.values[slot].as_host() {
            if matches!(host.intrinsic(), Some(Intrinsic::Resume | Intrinsic::ResumeWrapped))
                && let Some(first) = self.resume_for_compiled_code(host, slot)
            {
                return self.return_to_compiled(segment, first);
            }
            self.run_host(host, slot, floor)
        } else if let Some(closure) =
            self.stack.values[slot].as_closure().filter(|&closure| self.can_call_compiled(closure))
            && !self.must_leave(self.tiering.segments.len() - 1)
        {
            // The callee joins the caller's segment.
            let caller = self.segment().record | if is_tail_call { TAIL_CALLED } else { 0 };
            let arguments = self.pass_arguments(closure, slot, caller as u64);
            return self.jump_to_code(closure.proto.entry(), arguments);
        } else if is_tail_call && self.segment().record == 0 {
            // No compiled frame is left, so the interpreter that entered them can take over.
            return self.unwind(segment, Resume::TailCall(self.stack.top - slot));
        } else {
            self.run(if is_tail_call { Step::TailCall(slot as u32) } else { Step::Call(slot as u32) }, floor)
        };
        self.return_to_compiled(segment, first)
    }

    /// [`Machine::call_from_compiled`] for a closure that has no code, where the caller waits for its results.
    #[inline(always)]
    pub fn interpret_for_compiled(&mut self, closure: Closure, slot: usize) -> Packed {
        let segment = self.tiering.segments.len() - 1;
        let first = self.interpret_call(closure, slot);
        self.return_to_compiled(segment, first)
    }

    /// A whole call from the compiled frame at `record`, if the first of `operands` is a host
    /// function. It declines where a vector would have to grow: with no such call on the way, the
    /// VM's fields stay in registers until the function runs.
    #[inline(always)]
    pub fn try_call_host<const N: usize>(&mut self, record: usize, operands: [Value; N]) -> Option<Packed> {
        let host = operands[0].as_host()?;
        let (segment, floor) = (self.tiering.segments.len().checked_sub(1)?, self.stack.frames.len());
        if host.intrinsic().is_some_and(Intrinsic::switches_coroutines)
            || floor == self.stack.frames.capacity()
        {
            return None;
        }
        let slot = self.tiering.segments[segment].top;
        let slots = self.stack.values.get_mut(slot..slot + N)?;
        for (slot, &operand) in slots.iter_mut().zip(&operands) {
            *slot = operand;
        }
        self.stack.top = slot + N;
        self.tiering.segments[segment].record = record;
        let first = self.run_host(host, slot, floor);
        Some(self.return_to_compiled(segment, first))
    }

    /// Calls a host function, and the function that it ends in if any. Gives the results' first slot.
    #[inline(always)]
    fn run_host(&mut self, host: HostFunction, slot: usize, floor: usize) -> Result<usize> {
        let ended = self.call_host(host, slot)?;
        if ended.is_call { self.run(Step::Call(ended.first), floor) } else { Ok(ended.first as usize) }
    }

    #[inline(always)]
    fn return_to_compiled(&mut self, segment: usize, first: Result<usize>) -> Packed {
        match first {
            Ok(first) if !self.must_leave(segment) => self.pop_results(first),
            Ok(first) => {
                self.stack.move_down(first, self.tiering.segments[segment].top);
                self.unwind(segment, Resume::Deliver(self.stack.top - self.tiering.segments[segment].top))
            }
            Err(throw) => self.throw_into(segment, throw),
        }
    }

    /// A safepoint in compiled code. Returns whether that may go on; if not, it must exit with
    /// [`Resume::Poll`].
    pub fn poll_from_compiled(&mut self, record: usize) -> bool {
        self.enter_runtime(record);
        if self.poll_quietly().is_err() {
            // The signal is still raised, so the interpreter's own poll raises the error.
            return false;
        }
        let needs_interpreter = self.should_stop()
            || self.signals.is_raised(Signal::Finalize)
            || !self.hooks_allow_compiling()
            || self.is_preemption_due();
        !needs_interpreter && !self.must_leave(self.tiering.segments.len() - 1)
    }

    /// Finishes one native frame, described by `saved`, in the interpreter, and returns its
    /// results. `caller` is the record of the frame that called it. Values that `resume` refers to
    /// have been pushed since [`Machine::enter_runtime`].
    pub fn exit_to_interpreter(
        &mut self,
        caller: usize,
        mut saved: Box<SavedFrames>,
        resume: Resume,
    ) -> Packed {
        let (segment, floor) = (self.tiering.segments.len() - 1, self.stack.frames.len());
        if matches!(resume, Resume::Deliver(_)) {
            saved.overlap_caller();
        }
        self.segment().record = caller;
        if caller == 0 {
            self.segment().saved = Some(saved);
            return self.unwind(segment, resume);
        }
        let start = self.segment().top;
        let above = self.slots_from(start).to_vec();
        self.stack.top = start;
        self.append_saved(saved);
        self.push_all(&above);
        self.fit_stack();
        let first = self.step_for(resume).and_then(|step| self.run(step, floor));
        self.return_to_compiled(segment, first)
    }

    #[cold]
    pub(super) fn unwind(&mut self, segment: usize, resume: Resume) -> Packed {
        self.save_segment(segment);
        self.tiering.resume = resume;
        Packed::UNWIND
    }

    fn step_for(&mut self, resume: Resume) -> Result<Step> {
        match resume {
            Resume::Execute => Ok(Step::Execute),
            Resume::Poll => Ok(Step::Poll),
            Resume::Deliver(count) => Ok(Step::Deliver((self.stack.top - count) as u32)),
            Resume::TailCall(count) => Ok(Step::TailCall((self.stack.top - count) as u32)),
            Resume::Throw(throw) => Err(throw),
            Resume::InCoroutine(frames) => Ok(Step::EnterInlined(frames as u32)),
            Resume::Parked { slot, wanted } => self.call_after_parking(slot, wanted),
        }
    }

    /// The native frames of the segment at `depth` are gone.
    pub(super) fn resume_after_unwinding(&mut self, depth: usize) -> Result<Step> {
        // Whoever catches an error or a yield expands all segments at once, in linear time.
        if !matches!(self.tiering.resume, Resume::Throw(_) | Resume::Parked { .. }) {
            self.expand_segments(depth);
        }
        self.step_for(self.tiering.resume)
    }
}
