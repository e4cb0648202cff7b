//! Saving a segment: describing its compiled frames as interpreter frames, which then take its place.

use moontide_bytecode::Instr;
use moontide_heap::object::{Closure, Frame, FrameKind, Stack};
use moontide_heap::value::Value;

use crate::interpreter::Continuation;
use crate::vm::Vm;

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
    pub(super) fn overlap_caller(&mut self) {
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
}

impl Vm {
    /// An empty buffer for [`Vm::exit_to_interpreter`].
    pub fn new_saved_frames(&mut self) -> Box<SavedFrames> {
        self.tiering.spare.pop().unwrap_or_default()
    }

    /// Whether there are native frames that a collection does not show to the tier, as they are saved.
    pub fn has_saved_segments(&self) -> bool {
        self.tiering.segments.iter().any(|segment| segment.saved.is_some())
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
                self.tiering.frames_scanned += described.stack.frames.len();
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

    /// Puts saved frames on top of the stack.
    pub(super) fn append_saved(&mut self, saved: Box<SavedFrames>) {
        let start = self.push_all(&saved.stack.values);
        self.stack.top = start + saved.stack.top;
        self.stack.frames.extend(saved.stack.frames.iter().map(|frame| frame.moved(0, start)));
        self.recycle(saved);
    }

    /// Saved frames that overlap their callee still need all their registers. A stack gets no more
    /// than that, for there may be very many, and it counts against the memory limit.
    pub(super) fn fit_stack(&mut self) {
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
    }
}
