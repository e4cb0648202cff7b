//! The record of one active call.

use std::ops::Range;

use moontide_bytecode::OPEN;

use crate::object::Op;
use crate::profile::Feedback;

/// A Lua frame's registers end within so many slots of its base.
pub const MAX_FRAME_SLOTS: usize = 256;

/// What a frame runs or, if it is a host function's, what it is waiting for. Because that is data
/// and not a Rust frame, a coroutine can yield across it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// `pc` is the next instruction. It is out of date while the interpreter runs this frame.
    Lua { pc: *const Op, varargs: u32 },
    /// It stands for a segment: a run of compiled frames on the native stack.
    Compiled { segment: u32 },
    /// A host function that is running, or that returns whatever it has called or yielded for.
    Host,
    /// A host function that goes on in `continuation`, with its first `kept` slots and the results.
    Continuing { continuation: *const (), kept: u32 },
    /// It has called a coroutine in place of a function. Unless that is wrapped, a status comes
    /// before the results, and stands for any error.
    Resuming { is_wrapped: bool },
    /// It returns `true` and the results, or catches an error. A message handler is at its base.
    Protected { has_handler: bool },
    /// It has caught an error, and is closing values. Its `kept` slots are the handler, if any, the
    /// error, and the values that are still to be closed.
    Closing { has_handler: bool, kept: u32 },
    /// The Lua frame below has been suspended before an instruction. Its top was so far above its base.
    Preempted { height: u32 },
}

/// Why a frame exists. All but `Call` are the VM's own, which `debug` does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Call,
    /// Carries on an instruction that takes several calls.
    Operation,
    /// Rust code is waiting for the result or the error.
    Host,
    Hook,
    Finalizer,
}

/// One active call.
///
/// ```text
/// func                        base
/// | function | .. | varargs.. | registers, or a host function's arguments ..
/// ```
#[derive(Clone, Copy)]
pub struct Frame {
    pub kind: FrameKind,
    /// The slot of the function, where its results will go.
    pub func: u32,
    pub base: u32,
    /// How many results to leave for a calling Lua frame, or [`Frame::DELIVER`].
    pub wanted: u8,
    pub is_tail_call: bool,
    /// Whether compiled code has left this Lua frame to wait for a call, and wants it back afterwards.
    pub is_parked: bool,
    pub role: Role,
    /// Whether it was there when the collector last scanned this stack. See [`Stack::unchanged_end`](super::Stack).
    pub is_scanned: bool,
    /// How many of its slots a host function has marked to be closed.
    pub closables: u16,
}

impl Frame {
    /// The results take the general way back, which works for any caller.
    pub const DELIVER: u8 = OPEN;

    /// A frame whose base follows its function.
    #[inline(always)]
    pub fn new(kind: FrameKind, func: usize) -> Frame {
        let (func, base) = (func as u32, func as u32 + 1);
        Frame {
            kind,
            func,
            base,
            wanted: Frame::DELIVER,
            is_tail_call: false,
            is_parked: false,
            role: Role::Call,
            is_scanned: false,
            closables: 0,
        }
    }

    #[inline(always)]
    pub fn is_lua(&self) -> bool {
        matches!(self.kind, FrameKind::Lua { .. })
    }

    /// The next instruction, if this is a Lua frame.
    #[inline(always)]
    pub fn pc(&self) -> Option<*const Op> {
        if let FrameKind::Lua { pc, .. } = self.kind { Some(pc) } else { None }
    }

    /// Moves a Lua frame on by `offset` instructions.
    #[inline(always)]
    pub fn jump(&mut self, offset: i32) {
        let FrameKind::Lua { pc, .. } = &mut self.kind else { unreachable!("only Lua frames jump") };
        *pc = pc.wrapping_offset(offset as isize);
    }

    #[inline(always)]
    pub fn segment(&self) -> Option<usize> {
        if let FrameKind::Compiled { segment } = self.kind { Some(segment as usize) } else { None }
    }

    /// The slots of its varargs.
    #[inline(always)]
    pub fn varargs(&self) -> Range<usize> {
        let count = if let FrameKind::Lua { varargs, .. } = self.kind { varargs } else { 0 };
        (self.base - count) as usize..self.base as usize
    }

    /// The profile of the call that this Lua frame waits in.
    #[inline(always)]
    pub fn call_feedback(&self) -> &Feedback {
        let pc = self.pc().expect("only a Lua frame wants a number of results");
        // SAFETY: a Lua frame that has made a call is past that instruction, and keeps its code alive.
        unsafe { &(*pc.sub(1)).feedback }
    }

    pub fn catches_errors(&self) -> bool {
        matches!(self.kind, FrameKind::Protected { .. } | FrameKind::Closing { .. })
    }

    /// This frame, after the slot `from` has moved to `to`.
    pub fn moved(&self, from: usize, to: usize) -> Frame {
        let shift = |slot: u32| (slot as usize - from + to) as u32;
        Frame { func: shift(self.func), base: shift(self.base), is_scanned: false, ..*self }
    }
}
