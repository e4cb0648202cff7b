//! The frames of calls that wait for a yield, in the form in which compiled code reads and writes them.
//!
//! A suspended coroutine always has interpreter frames, so the collector, `debug` and
//! `coroutine.close` need not know who suspended it. Compiled code *parks* its calls there: the VM
//! lays out the frames of a [`Suspension`], and the code stores the registers.

use std::sync::atomic::{AtomicU64, Ordering};

use moontide_bytecode::Instr;
use moontide_heap::object::{Frame, FrameKind, Role, Stack, Status, Thread};
use moontide_heap::{Proto, Value};

use crate::machine::Machine;

/// A call that waits for the next one.
#[derive(Clone, Copy, PartialEq)]
pub enum WaitingCall {
    /// `pc` is the instruction that has made the call.
    Lua {
        proto: Proto,
        pc: usize,
        varargs: u32,
        is_tail_call: bool,
    },
    Protected {
        has_handler: bool,
    },
}

/// Calls that wait one for the other, oldest first, and where the interpreter would have their frames.
#[derive(Clone)]
pub struct Suspension {
    /// Shared only with its clones, and never zero.
    id: u64,
    calls: Vec<WaitingCall>,
    /// The first starts at slot zero.
    frames: Vec<Frame>,
    /// The frame of the host function that the last call has called, such as `coroutine.yield`.
    callee: Frame,
    /// The end of the slots that the frames may use.
    reach: usize,
}

impl Suspension {
    /// Deeper stacks are seldom suspended twice in the same way.
    const MAX_CALLS: usize = 8;

    /// `None` if there are too many calls, or if one is in a metamethod.
    pub fn new(calls: Vec<WaitingCall>) -> Option<Suspension> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (mut frames, mut callee, mut reach) = (Vec::new(), Frame::new(FrameKind::Host, 0), 0);
        for &call in &calls {
            let mut frame = Frame::new(FrameKind::Host, callee.func as usize);
            let (offset, wanted) = match call {
                WaitingCall::Lua { proto, pc, varargs, is_tail_call } => {
                    frame.kind = FrameKind::Lua { pc: proto.code.get(pc + 1)?, varargs };
                    frame.base += if varargs == 0 { 0 } else { u32::from(proto.params) + varargs };
                    (frame.is_tail_call, frame.is_parked) = (is_tail_call, true);
                    reach = reach.max(frame.base as usize + usize::from(proto.registers));
                    match proto.code[pc].instr {
                        Instr::Call { func, results, .. } => (func, results),
                        Instr::TailCall { func, .. } => (func, Frame::DELIVER),
                        Instr::ForInCall { base, results } => (base + 4, results),
                        _ => return None,
                    }
                }
                WaitingCall::Protected { has_handler } => {
                    frame.kind = FrameKind::Protected { has_handler };
                    (has_handler.into(), Frame::DELIVER)
                }
            };
            callee =
                Frame { wanted, ..Frame::new(FrameKind::Host, frame.base as usize + usize::from(offset)) };
            frames.push(frame);
        }
        let (id, reach) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), reach.max(callee.base as usize));
        let is_short = (1..=Suspension::MAX_CALLS).contains(&calls.len());
        is_short.then_some(Suspension { id, calls, frames, callee, reach })
    }

    /// The calls of a coroutine that has yielded, if compiled code could go on with them.
    pub(super) fn of(stack: &Stack) -> Option<Suspension> {
        let (_, waiting) =
            stack.frames.split_last().filter(|(_, rest)| rest.len() <= Suspension::MAX_CALLS)?;
        let describe = |frame: &Frame| match frame.kind {
            FrameKind::Lua { varargs, .. } => {
                let (proto, next) = stack.position(frame)?;
                let is_tail_call = frame.is_tail_call;
                Some(WaitingCall::Lua { proto, pc: next.checked_sub(1)?, varargs, is_tail_call })
            }
            FrameKind::Protected { has_handler } => Some(WaitingCall::Protected { has_handler }),
            _ => None,
        };
        Suspension::new(waiting.iter().map(describe).collect::<Option<_>>()?).filter(|it| it.describes(stack))
    }

    /// Whether these are all the calls on `stack`, and the last has called a function that has yielded.
    #[inline]
    pub(super) fn describes(&self, stack: &Stack) -> bool {
        let essence = |it: &Frame| (it.kind, it.func, it.base, it.is_tail_call);
        let is_plain = |it: &Frame| it.role == Role::Call && it.closables == 0;
        let expected = self.frames.iter().chain([&self.callee]);
        stack.frames.len() == self.frames.len() + 1
            && stack.top == self.callee.base as usize
            && stack
                .frames
                .iter()
                .zip(expected)
                .all(|(it, expected)| essence(it) == essence(expected) && is_plain(it))
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn calls(&self) -> &[WaitingCall] {
        &self.calls
    }

    /// The frame of each call.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// The slot of the function that the last call has called.
    pub fn callee_slot(&self) -> usize {
        self.callee.func as usize
    }

    /// The functions that it refers to, without keeping them alive.
    pub fn protos(&self) -> impl Iterator<Item = Proto> {
        self.calls.iter().filter_map(|call| match *call {
            WaitingCall::Lua { proto, .. } => Some(proto),
            WaitingCall::Protected { .. } => None,
        })
    }

    /// Puts the frames on `stack` from the slot `start` on, for a call with so many arguments. Returns
    /// whether the stack has had to grow.
    #[inline(always)]
    pub(super) fn lay_out(&self, stack: &mut Stack, start: usize, arguments: usize) -> bool {
        let top = start + self.callee.base as usize + arguments;
        let end = top.max(start + self.reach);
        let grows = end > stack.values.len();
        stack.reserve(end);
        stack.top = top;
        self.frames.iter().for_each(|frame| stack.frames.push(frame.moved(0, start)));
        grows
    }

    /// How many results the last call wants, or [`Frame::DELIVER`].
    pub(super) fn wanted(&self) -> u8 {
        self.callee.wanted
    }
}

/// Coroutines that compiled code runs in place, without switching to them.
impl Machine {
    /// Which of the `known` suspensions a coroutine is in. Gives its id, or else zero.
    pub fn recognize(&mut self, thread: Thread, known: &[Suspension]) -> u64 {
        if thread.status() != Status::Yielded || thread.hook.get().is_some() {
            return 0;
        }
        let stack = thread.parked_stack();
        let Some(found) = known.iter().find(|suspension| suspension.describes(stack)) else { return 0 };
        self.heap.open_stack(thread, found.id);
        found.id
    }

    /// Gives a coroutine that has been recognized the frames of another suspension. Returns its first slot.
    pub fn suspend_elsewhere(&mut self, thread: Thread, suspension: &Suspension) -> *mut Value {
        let stack = thread.parked_stack();
        stack.frames.clear();
        let has_grown = suspension.lay_out(stack, 0, 0);
        stack.frames.push(suspension.callee);
        if has_grown {
            self.count_stack(thread);
        }
        self.heap.open_stack(thread, suspension.id)
    }

    /// The function of a coroutine that has been recognized has returned.
    pub fn finish_in_place(&mut self, thread: Thread) {
        let stack = thread.parked_stack();
        stack.frames.clear();
        stack.top = 0;
        thread.status.set(Status::Finished);
    }
}
