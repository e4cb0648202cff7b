//! Reading active calls, compiled or not, for tracebacks, `debug` and the profiler.
//!
//! Everything here takes the VM by shared reference. Compiled frames stay compiled, and the objects
//! that escape analysis has removed from them stay unallocated.

use std::ops::ControlFlow;

use moontide_bytecode::Reg;
use moontide_heap::object::{Role, Stack};
use moontide_heap::{Proto, Thread, Value};

use crate::machine::Machine;
use crate::tier::{CallAddress, SavedFrames};

/// One active call.
#[derive(Clone, Copy)]
pub struct FrameView {
    pub(crate) place: Place,
    pub role: Role,
    /// `None` for a closure that compiled code has not allocated.
    pub function: Option<Value>,
    /// The function and the running instruction, unless it is a host function.
    pub position: Option<(Proto, usize)>,
    pub is_tail_call: bool,
    pub catches_errors: bool,
    /// Where it is on the native stack, if it is compiled.
    pub address: Option<CallAddress>,
}

impl FrameView {
    /// The frame record of the native frame that runs it, if it is compiled.
    pub fn record(&self) -> Option<usize> {
        self.address.map(|address| address.record)
    }
}

/// Where a call is kept. It stays valid until a call starts or ends, even if a segment is saved meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub thread: Thread,
    /// The index of the call's frame, or of the frame that stands for its segment.
    frame: usize,
    /// How many calls of that segment are newer.
    depth: usize,
}

impl Place {
    /// One word that tells it from the other active calls of its coroutine.
    pub(crate) fn id(self) -> usize {
        self.frame << 32 | self.depth
    }
}

#[inline(always)]
fn interpreted(stack: &Stack, index: usize, place: Place) -> FrameView {
    let frame = &stack.frames[index];
    FrameView {
        place,
        role: frame.role,
        function: Some(stack.values[frame.func as usize]),
        position: stack.position(frame).map(|(proto, next)| (proto, next.saturating_sub(1))),
        is_tail_call: frame.is_tail_call,
        catches_errors: frame.catches_errors(),
        address: None,
    }
}

impl Machine {
    /// Visits the calls of `thread`, newest first, until `visit` breaks.
    pub(crate) fn walk_frames<B>(
        &self,
        thread: Thread,
        visit: impl FnMut(FrameView) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.walk_frames_after(thread, 0, visit)
    }

    /// [`Machine::walk_frames`] that starts after the newest `skipped` frames with [`Role::Call`].
    /// Passing a frame costs far less than visiting it.
    #[inline(always)]
    pub(crate) fn walk_frames_after<B>(
        &self,
        thread: Thread,
        mut skipped: usize,
        mut visit: impl FnMut(FrameView) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let stack = self.stack_of(thread);
        let passes = |skipped: &mut usize, role: Role| {
            let passes = *skipped != 0;
            *skipped -= usize::from(passes && role == Role::Call);
            passes
        };
        for (frame, entry) in stack.frames.iter().enumerate().rev() {
            let place = |depth| Place { thread, frame, depth };
            let Some(segment) = entry.segment() else {
                if !passes(&mut skipped, entry.role) {
                    visit(interpreted(stack, frame, place(0)))?;
                }
                continue;
            };
            if let Some(saved) = self.segments_of(thread)[segment].saved_frames() {
                for (depth, index) in (0..saved.frames.len()).rev().enumerate() {
                    if !passes(&mut skipped, saved.frames[index].role) {
                        visit(interpreted(saved, index, place(depth)))?;
                    }
                }
                continue;
            }
            let (mut depth, mut found) = (skipped, self.locate_call(segment, skipped));
            skipped -= found.err().unwrap_or(skipped);
            while let Ok(call) = found {
                visit(self.compiled(call, place(depth)))?;
                (depth, found) = (depth + 1, self.tier().locate_call(call.record, call.depth + 1));
            }
        }
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn compiled(&self, address: CallAddress, place: Place) -> FrameView {
        let call = self.tier().describe_call(address);
        FrameView {
            place,
            role: Role::Call,
            function: call.function,
            position: call.position.map(|(proto, next)| (proto, next.saturating_sub(1))),
            is_tail_call: call.is_tail_call,
            catches_errors: call.protection.is_some(),
            address: Some(address),
        }
    }

    /// A register of a Lua call, unless it holds an object that compiled code has not allocated.
    #[inline]
    pub(crate) fn read_register(&self, frame: &FrameView, reg: Reg) -> Option<Value> {
        match frame.address {
            Some(call) => self.tier().read_register(call, reg),
            None => self.read_frame(frame.place, |stack, index, _| {
                Some(stack.values[stack.frames[index].base as usize + usize::from(reg)])
            }),
        }
    }

    /// Where a call is on the native stack, unless it has an interpreter frame.
    pub(crate) fn native_call(&self, Place { thread, frame, depth }: Place) -> Option<CallAddress> {
        let segment = self.stack_of(thread).frames[frame].segment()?;
        let is_native = self.segments_of(thread)[segment].saved_frames().is_none();
        is_native.then(|| self.locate_call(segment, depth).expect("the call is in this segment"))
    }

    /// Shows `read` the slots of a call: a stack, and the index of the call's frame in it. For a
    /// compiled call that is a copy, and the last argument says which of its values are only images.
    pub(crate) fn read_frame<T>(
        &self,
        Place { thread, frame, depth }: Place,
        read: impl FnOnce(&Stack, usize, &dyn Fn(Value) -> bool) -> T,
    ) -> T {
        let stack = self.stack_of(thread);
        let Some(segment) = stack.frames[frame].segment() else { return read(stack, frame, &|_| false) };
        if let Some(saved) = self.segments_of(thread)[segment].saved_frames() {
            return read(saved, saved.frames.len() - 1 - depth, &|_| false);
        }
        let CallAddress { record, depth } =
            self.locate_call(segment, depth).expect("the call is in this segment");
        let mut copy = SavedFrames::default();
        self.tier().copy_frame(record, &mut copy);
        copy.overlap_caller();
        read(&copy.stack, copy.stack.frames.len() - 1 - depth, &|value| copy.image_index(value).is_some())
    }

    /// The stack that holds a call, and the index of its frame, for changing it or for taking an
    /// object out of it. A compiled call is deoptimized.
    pub(crate) fn open_frame(&mut self, Place { thread, frame, depth }: Place) -> (&mut Stack, usize) {
        let Some(segment) = self.stack_of(thread).frames[frame].segment() else {
            return (self.stack_of_mut(thread), frame);
        };
        let saved = self.save_segment_of(thread, segment);
        let index = saved.frames.len() - 1 - depth;
        (saved, index)
    }
}
