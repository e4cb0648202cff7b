//! Segments of compiled frames: calling out of them, saving them, and putting interpreter frames
//! in their place.

use super::Packed;
use crate::bytecode::Instr;
use crate::error::{Result, Throw};
use crate::interpreter::{Continuation, Outcome, Step};
use crate::object::{Closure, Frame, FrameKind, HostFunction, Intrinsic, Stack};
use crate::signals::Signal;
use crate::value::Value;
use crate::vm::Vm;

pub(crate) struct Segment {
    /// The index of the frame that stands for it.
    depth: usize,
    /// The first slot above that frame.
    top: usize,
    /// The frame record of its newest frame, as of its last call into the VM. Zero if it has none.
    record: usize,
    saved: Option<Box<SavedFrames>>,
}

impl Segment {
    #[inline(always)]
    pub(super) fn new(depth: usize, top: usize) -> Segment {
        Segment { depth, top, record: 0, saved: None }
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
}

/// Interpreter frames that are not on a stack yet, and the objects that only their compiled form needs.
#[derive(Default)]
pub struct SavedFrames {
    stack: Stack,
    kept: Vec<Value>,
}

impl SavedFrames {
    /// Adds a frame, which goes on at `pc`, and returns its registers to fill in. They start as nil.
    /// `open_top` is the end of the open values, if it has any.
    pub fn push_lua(
        &mut self,
        closure: Closure,
        pc: usize,
        is_tail_call: bool,
        varargs: &[Value],
        open_top: Option<usize>,
    ) -> &mut [Value] {
        self.overlap_caller();
        let (stack, proto) = (&mut self.stack, closure.proto);
        let func = stack.values.len();
        stack.values.push(closure.into());
        stack.values.extend_from_slice(varargs);
        let base = stack.values.len();
        stack.values.resize(base + usize::from(proto.registers).max(open_top.unwrap_or(0)), Value::NIL);
        stack.top = open_top.map_or(stack.values.len(), |top| base + top);
        let (pc, extra) = (&raw const proto.code[pc], varargs.len() as u32);
        stack.frames.push(Frame { pc, extra, is_tail_call, ..Frame::new(FrameKind::Lua, func, base) });
        &mut stack.values[base..]
    }

    /// Adds a frame of `pcall` that waits for its function.
    pub fn push_pcall(&mut self, pcall: Value) {
        self.overlap_caller();
        let continuation = Continuation::Protected { has_handler: false };
        self.stack.frames.push(Frame { continuation, ..Frame::host(self.stack.values.len()) });
        self.stack.values.push(pcall);
        self.stack.top = self.stack.values.len();
    }

    /// Has the next frame start where the interpreter would have put it, now that the newest one
    /// is known to be in a call.
    fn overlap_caller(&mut self) {
        let stack = &mut self.stack;
        if let Some(frame) = stack.frames.last().filter(|frame| frame.kind == FrameKind::Lua) {
            let proto = stack.closure(frame).proto;
            if let Instr::Call { func, .. } | Instr::TailCall { func, .. } =
                proto.code[proto.pc_of(frame.pc) - 1].instr
            {
                stack.top = frame.base as usize + usize::from(func);
            }
        }
        stack.values.truncate(stack.top);
    }

    /// Keeps an object alive for as long as the compiled frames run.
    pub fn keep(&mut self, object: Value) {
        self.kept.push(object);
    }

    pub fn frame_count(&self) -> usize {
        self.stack.frames.len()
    }
}

impl Vm {
    /// Has every segment unwind when control returns to it.
    pub fn leave_compiled_code(&mut self) {
        self.tiering.leaving = self.tiering.segments.len();
    }

    /// Whether there are native frames that a collection does not show to the tier, as they are saved.
    pub fn has_saved_segments(&self) -> bool {
        self.tiering.segments.iter().any(|segment| segment.saved.is_some())
    }

    /// Whether a segment must unwind when control returns to it.
    #[inline(always)]
    fn must_leave(&self, segment: usize) -> bool {
        segment < self.tiering.leaving || self.tiering.segments[segment].saved.is_some()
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
    pub fn use_scratch_stack<T>(&mut self, body: impl FnOnce(&mut Vm) -> T) -> T {
        self.stack.top = self.segment().top;
        body(self)
    }

    /// Ends such a call with the outcome of an operation.
    #[inline(always)]
    pub fn finish_runtime(&mut self, operation: impl FnOnce(&mut Vm) -> Result<Outcome>) -> Packed {
        match operation(self) {
            Ok(Outcome::Done(value)) if !self.must_leave(self.tiering.segments.len() - 1) => {
                Packed::one(value)
            }
            Ok(Outcome::Done(value)) => {
                self.push(value);
                self.unwind(self.tiering.segments.len() - 1, Resume::Deliver(1))
            }
            Ok(Outcome::Call(slot)) => self.call_from_compiled(slot, false),
            Err(throw) => self.unwind(self.tiering.segments.len() - 1, Resume::Throw(throw)),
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
            let caller = self.segment().record | usize::from(is_tail_call);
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
            Err(throw) => self.unwind(segment, Resume::Throw(throw)),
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
        let needs_interpreter =
            self.should_stop() || self.signals.is_raised(Signal::Finalize) || self.hooks_are_live();
        !needs_interpreter && !self.must_leave(self.tiering.segments.len() - 1)
    }

    /// An empty buffer for [`Vm::exit_to_interpreter`].
    pub fn new_saved_frames(&mut self) -> Box<SavedFrames> {
        self.tiering.spare.pop().unwrap_or_default()
    }

    /// Finishes one native frame, described by `saved`, in the interpreter, and returns its
    /// results. `caller` is the record of the frame that called it. Values that `resume` refers to
    /// have been pushed since [`Vm::enter_runtime`].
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
    fn unwind(&mut self, segment: usize, resume: Resume) -> Packed {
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
        }
    }

    /// The native frames of the segment at `depth` are gone.
    pub(super) fn resume_after_unwinding(&mut self, depth: usize) -> Result<Step> {
        // Whoever catches an error or a yield expands all segments at once, in linear time.
        if !matches!(self.tiering.resume, Resume::Throw(_)) {
            self.expand_segments(depth);
        }
        self.step_for(self.tiering.resume)
    }

    fn describe_segment(&mut self, segment: usize) -> Box<SavedFrames> {
        let (mut saved, record) = (self.new_saved_frames(), self.tiering.segments[segment].record);
        if let Some(tier) = self.tiering.tier.clone().filter(|_| record != 0) {
            tier.save_frames(self, record, &mut saved);
        }
        saved
    }

    /// The segment's frames, which it is now bound to leave for.
    pub(crate) fn save_segment(&mut self, segment: usize) -> &mut Stack {
        let saved = self.tiering.segments[segment].saved.take().unwrap_or_else(|| {
            let mut saved = self.describe_segment(segment);
            saved.overlap_caller();
            saved
        });
        &mut self.tiering.segments[segment].saved.insert(saved).stack
    }

    pub(crate) fn save_all_segments(&mut self) {
        for segment in 0..self.tiering.segments.len() {
            self.save_segment(segment);
        }
    }

    pub(crate) fn saved_frames(&self, marker: &Frame) -> Option<&Stack> {
        self.tiering.segments[marker.extra as usize].saved.as_ref().map(|saved| &saved.stack)
    }

    /// The frame record of the newest compiled frame that `marker` stands for.
    pub(crate) fn newest_record(&self, marker: &Frame) -> usize {
        self.tiering.segments[marker.extra as usize].record
    }

    /// Every value that a compiled frame holds.
    pub(crate) fn compiled_roots(&mut self) -> Vec<Value> {
        let mut roots = Vec::new();
        self.tiering.frames_scanned = 0;
        for segment in 0..self.tiering.segments.len() {
            if let Some(saved) = &self.tiering.segments[segment].saved {
                roots.extend(&saved.stack.values);
            } else {
                let described = self.describe_segment(segment);
                roots.extend(described.stack.values.iter().chain(&described.kept));
                self.tiering.frames_scanned += described.frame_count();
                self.recycle(described);
            }
        }
        roots
    }

    fn recycle(&mut self, mut saved: Box<SavedFrames>) {
        const MAX_SPARE: usize = 8;
        saved.stack.values.clear();
        saved.stack.frames.clear();
        saved.stack.top = 0;
        saved.kept.clear();
        if self.tiering.spare.len() < MAX_SPARE {
            self.tiering.spare.push(saved);
        }
    }

    fn append_saved(&mut self, saved: Box<SavedFrames>) {
        let start = self.push_all(&saved.stack.values);
        self.stack.top = start + saved.stack.top;
        self.stack.frames.extend(saved.stack.frames.iter().map(|frame| frame.moved(0, start)));
        self.recycle(saved);
    }

    /// Saved frames that overlap their callee still need all their registers. A stack gets no more
    /// than that, for there may be very many, and it counts against the memory limit.
    fn fit_stack(&mut self) {
        self.stack.reserve(self.stack.reach());
        self.count_stack(self.thread);
    }

    /// [`Vm::expand_segments`], for the segments from this one on.
    pub(crate) fn expand_segments_from(&mut self, segment: usize) {
        self.expand_segments(self.tiering.segments[segment].depth);
    }

    /// Puts their saved frames in the place of all segments from the frame at `depth` on, whose
    /// native frames must be gone.
    pub(crate) fn expand_segments(&mut self, depth: usize) {
        let Some(offset) =
            self.stack.frames[depth..].iter().position(|frame| frame.kind == FrameKind::Compiled)
        else {
            return;
        };
        let first = self.stack.frames[depth + offset];
        let start = first.func as usize;
        // The newest Lua frame's registers count too, whatever the top.
        let top = self.stack.top;
        self.raise_top_past_frame();
        let values = smallvec::SmallVec::<[Value; 16]>::from_slice(self.slots_from(start));
        let frames: smallvec::SmallVec<[Frame; 4]> = self.stack.frames.drain(depth + offset..).collect();
        self.stack.top = start;
        // `values[copied..]` are still to be pushed, at the top.
        let mut copied = 0;
        for frame in frames {
            if frame.kind == FrameKind::Compiled {
                let slot = frame.func as usize - start;
                self.push_all(&values[copied..slot]);
                copied = slot + 1;
                let saved = self.tiering.segments[frame.extra as usize].saved.take();
                self.append_saved(saved.expect("a segment is saved before it unwinds"));
            } else {
                self.stack.frames.push(frame.moved(start + copied, self.stack.top));
            }
        }
        let end = self.stack.top + top.saturating_sub(start + copied);
        if copied < values.len() {
            self.push_all(&values[copied..]);
        }
        self.stack.top = end;
        self.fit_stack();
        self.tiering.segments.truncate(first.extra as usize);
        self.tiering.leaving = self.tiering.leaving.min(first.extra as usize);
    }
}

impl Frame {
    /// This frame, after the slot `from` has moved to `to`.
    fn moved(&self, from: usize, to: usize) -> Frame {
        let shift = |slot: u32| (slot as usize - from + to) as u32;
        Frame { func: shift(self.func), base: shift(self.base), ..*self }
    }
}
