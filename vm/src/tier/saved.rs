//! Saving a segment: describing its compiled frames as interpreter frames, which then take its place.

use std::cell::Cell;
use std::rc::Rc;

use moontide_bytecode::Instr;
use moontide_heap::object::{Closure, Frame, FrameKind, Stack, Thread};
use moontide_heap::value::Value;
use smallvec::SmallVec;

use super::{CallAddress, Tier};
use crate::machine::Machine;

/// Interpreter frames that are not on a stack yet, and the objects that only their compiled form needs.
#[derive(Default)]
pub struct SavedFrames {
    pub(crate) stack: Stack,
    pub(crate) kept: Vec<Value>,
    /// The memory of the [images](SavedFrames::new_image). The words align them as cells are.
    images: Vec<Box<[Cell<u128>]>>,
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
        if !varargs.is_empty() {
            stack.values.resize(func + 1 + usize::from(proto.params), Value::NIL);
            stack.values.extend_from_slice(varargs);
        }
        let base = stack.values.len();
        stack.values.resize(base + usize::from(proto.registers).max(open_top.unwrap_or(0)), Value::NIL);
        stack.top = open_top.map_or(stack.values.len(), |top| base + top);
        let kind = FrameKind::Lua { pc: &raw const proto.code[pc], varargs: varargs.len() as u32 };
        stack.frames.push(Frame { base: base as u32, is_tail_call, ..Frame::new(kind, func) });
        &mut stack.values[base..]
    }

    /// Adds a frame of `pcall`, or of `xpcall` with its handler, that waits for its function.
    pub fn push_pcall(&mut self, pcall: Value, handler: Option<Value>) {
        self.push_host(FrameKind::Protected { has_handler: handler.is_some() }, pcall, handler);
    }

    /// Adds the frame of a `function` that resumes `thread`. The frames after it are that coroutine's.
    pub fn push_resume(&mut self, function: Value, thread: Value, is_wrapped: bool) {
        self.push_host(FrameKind::Resuming { is_wrapped }, function, Some(thread));
    }

    fn push_host(&mut self, kind: FrameKind, function: Value, argument: Option<Value>) {
        self.overlap_caller();
        self.stack.frames.push(Frame::new(kind, self.stack.values.len()));
        self.stack.values.push(function);
        self.stack.values.extend(argument);
        self.stack.top = self.stack.values.len();
    }

    /// Has the next frame start where the interpreter would have put it, now that the newest one
    /// is known to be in a call.
    pub(crate) fn overlap_caller(&mut self) {
        let stack = &mut self.stack;
        if let Some(frame) = stack.frames.last()
            && let Some((proto, next)) = stack.position(frame)
            && let Some(op) = next.checked_sub(1).map(|pc| &proto.code[pc])
        {
            match op.instr {
                Instr::Call { func, .. } | Instr::TailCall { func, .. } => {
                    stack.top = frame.base as usize + usize::from(func);
                }
                Instr::ForInCall { base, .. } => stack.top = frame.base as usize + usize::from(base) + 4,
                _ => {}
            }
        }
        stack.values.truncate(stack.top);
    }

    /// Keeps an object alive for as long as the compiled frames run.
    pub fn keep(&mut self, object: Value) {
        self.kept.push(object);
    }

    /// Zeroed memory outside the heap, in which to lay out an object that compiled code has not
    /// allocated. Such an *image* can be read like the object, but has no identity and must not be stored.
    pub fn new_image(&mut self, size: usize) -> *mut u8 {
        self.images.push(vec![Cell::new(0); size.div_ceil(size_of::<u128>())].into());
        self.images[self.images.len() - 1].as_ptr().cast_mut().cast()
    }

    /// Which of the images `value` is, if any.
    pub(crate) fn image_index(&self, value: Value) -> Option<usize> {
        self.images.iter().position(|image| value.is_reference() && image.as_ptr() as u64 == value.bits())
    }

    pub(crate) fn image_count(&self) -> usize {
        self.images.len()
    }

    pub(crate) fn clear(&mut self) {
        self.stack.values.clear();
        self.stack.frames.clear();
        self.stack.top = 0;
        self.kept.clear();
        self.images.clear();
    }
}

impl Machine {
    /// An empty buffer for [`Machine::exit_to_interpreter`].
    pub fn new_saved_frames(&mut self) -> Box<SavedFrames> {
        self.tiering.spare.pop().unwrap_or_default()
    }

    /// Whether there are native frames that a collection does not show to the tier, as they are saved.
    pub fn has_saved_segments(&self) -> bool {
        self.tiering.segments.iter().any(|segment| segment.saved.is_some()) || self.strands.has_any_aside()
    }

    /// The segment's frames, which it is now bound to leave for.
    pub(crate) fn save_segment(&mut self, segment: usize) -> &mut Stack {
        let saved = self.tiering.segments[segment].saved.take().unwrap_or_else(|| {
            let mut saved = self.new_saved_frames();
            let records: SmallVec<[usize; 8]> = self.native_frames(segment).collect();
            if let Some(tier) = self.tiering.tier.clone() {
                records.into_iter().rev().for_each(|record| tier.save_frame(self, record, &mut saved));
            }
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

    pub(crate) fn saved_frames(&self, segment: usize) -> Option<&Stack> {
        self.tiering.segments[segment].saved_frames()
    }

    /// [`Machine::save_segment`] for a segment of `thread`, which may belong to another strand.
    pub(crate) fn save_segment_of(&mut self, thread: Thread, segment: usize) -> &mut Stack {
        if self.segments_aside(thread).is_none() {
            return self.save_segment(segment);
        }
        let saved = self.segments_aside(thread).and_then(|segments| segments[segment].saved.as_mut());
        &mut saved.expect("a strand is saved when it is set aside").stack
    }

    /// The native frame that runs a segment's call with `depth` newer ones, or else how many calls it has.
    #[inline]
    pub(crate) fn locate_call(&self, segment: usize, depth: usize) -> Result<CallAddress, usize> {
        match self.tiering.segments[segment].record {
            0 => Err(0),
            record => self.tier().locate_call(record, depth),
        }
    }

    /// The frame records of a segment's native frames, newest first.
    pub(crate) fn native_frames(&self, segment: usize) -> impl Iterator<Item = usize> {
        let newest = Some(self.tiering.segments[segment].record).filter(|&record| record != 0);
        std::iter::successors(newest, |&record| {
            Some(self.tier().caller_of(record)).filter(|&caller| caller != 0)
        })
    }

    pub(crate) fn tier(&self) -> &dyn Tier {
        self.tiering.tier.as_deref().expect("only a tier makes compiled frames")
    }

    /// The tier, for a call that takes the VM too.
    pub(crate) fn shared_tier(&self) -> Rc<dyn Tier> {
        self.tiering.tier.clone().expect("only a tier makes compiled frames")
    }

    fn recycle(&mut self, mut saved: Box<SavedFrames>) {
        const MAX_SPARE: usize = 8;
        saved.clear();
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

    /// [`Machine::expand_segments`], for the segments from this one on.
    pub(crate) fn expand_segments_from(&mut self, segment: usize) {
        self.expand_segments(self.tiering.segments[segment].depth);
    }

    /// Puts their saved frames in the place of all segments from the frame at `depth` on, whose
    /// native frames must be gone.
    pub(crate) fn expand_segments(&mut self, depth: usize) {
        let mut frames = self.stack.frames[depth..].iter().enumerate();
        let Some((offset, first_segment)) =
            frames.find_map(|(offset, frame)| Some((offset, frame.segment()?)))
        else {
            return;
        };
        let start = self.stack.frames[depth + offset].func as usize;
        // The newest Lua frame's registers count too, whatever the top.
        let top = self.stack.top;
        self.raise_top_past_frame();
        let values = SmallVec::<[Value; 16]>::from_slice(self.slots_from(start));
        let frames: SmallVec<[Frame; 4]> = self.stack.frames.drain(depth + offset..).collect();
        self.stack.top = start;
        // `values[copied..]` are still to be pushed, at the top.
        let mut copied = 0;
        for frame in frames {
            if let Some(segment) = frame.segment() {
                let slot = frame.func as usize - start;
                self.push_all(&values[copied..slot]);
                copied = slot + 1;
                let saved = self.tiering.segments[segment].saved.take();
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
        self.tiering.segments.truncate(first_segment);
    }
}
