//! The stack of a coroutine: values, and the frames of its active calls.

use std::ops::Range;

use moontide_bytecode::OPEN;

use crate::object::{Closure, Op};
use crate::profile::Feedback;
use crate::value::Value;

/// A Lua frame's registers end within so many slots of its base.
pub const MAX_FRAME_SLOTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Lua,
    Host,
    /// Stands for a run of compiled frames on the native stack: the segment numbered `extra`.
    Compiled,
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

/// What a host frame does with the results of the call that it waits for. Being data, not a Rust
/// frame, this survives a yield.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuation {
    /// Returns them.
    Results,
    /// Returns the first three, as `pairs` does.
    FirstThree,
    /// Returns the opposite of the first.
    Not,
    /// Takes the first as the last operand of a concatenation, whose others are below it.
    Concat,
    /// Waits for a coroutine, which it has called in place of a function. Unless it is wrapped, a
    /// status comes before the results, and stands for any error.
    Resume { is_wrapped: bool },
    /// Returns `true` and the results, or catches an error. A message handler is at the frame's base.
    Protected { has_handler: bool },
    /// Has caught an error, which is next on the stack, and is closing the values above that.
    Closing { has_handler: bool },
}

impl Continuation {
    /// In place of a function: has the VM carry on an instruction in a frame of its own. Only `Not`
    /// and `Concat` are called so, as cursors, which no script can hold.
    pub fn as_callee(self) -> Value {
        Value::cursor(u64::from(self == Continuation::Concat))
    }

    pub fn from_callee(cursor: Value) -> Continuation {
        if cursor.bits == 0 { Continuation::Not } else { Continuation::Concat }
    }
}

/// One active call.
///
/// ```text
/// func          base - extra    base
/// | function |  | varargs ... | registers or a host function's arguments ...
/// ```
#[derive(Clone, Copy)]
pub struct Frame {
    /// The next instruction of a Lua frame. Out of date while the interpreter runs that frame.
    pub pc: *const Op,
    /// The slot of the function, where its results will go.
    pub func: u32,
    pub base: u32,
    /// Lua: the number of varargs. Host: how many values its continuation keeps. Compiled: the segment.
    pub extra: u32,
    pub kind: FrameKind,
    /// How many results to leave for a calling Lua frame, or [`Frame::DELIVER`].
    pub wanted: u8,
    pub is_tail_call: bool,
    pub continuation: Continuation,
    pub role: Role,
}

impl Frame {
    /// The results take the general way back, which works for any caller.
    pub const DELIVER: u8 = OPEN;

    #[inline(always)]
    pub fn host(func: usize) -> Frame {
        Frame::new(FrameKind::Host, func, func + 1)
    }

    #[inline(always)]
    pub fn new(kind: FrameKind, func: usize, base: usize) -> Frame {
        Frame {
            pc: std::ptr::null(),
            func: func as u32,
            base: base as u32,
            extra: 0,
            kind,
            wanted: Frame::DELIVER,
            is_tail_call: false,
            continuation: Continuation::Results,
            role: Role::Call,
        }
    }

    /// The profile of the call that this Lua frame waits in.
    #[inline(always)]
    pub fn call_feedback(&self) -> &Feedback {
        assert!(self.kind == FrameKind::Lua);
        // SAFETY: a Lua frame that has made a call is past that instruction, and keeps its code alive.
        unsafe { &(*self.pc.sub(1)).feedback }
    }

    pub fn catches_errors(&self) -> bool {
        matches!(self.continuation, Continuation::Protected { .. } | Continuation::Closing { .. })
    }

    /// This frame, after the slot `from` has moved to `to`.
    pub fn moved(&self, from: usize, to: usize) -> Frame {
        let shift = |slot: u32| (slot as usize - from + to) as u32;
        Frame { func: shift(self.func), base: shift(self.base), ..*self }
    }

    pub fn varargs(&self) -> Range<usize> {
        (self.base - self.extra) as usize..self.base as usize
    }
}

/// Values and the frames that divide them.
///
/// Invariant: every slot of `values` holds a valid value. The collector marks those in use and
/// clears the rest, so a dead register is at worst stale, never dangling.
#[derive(Default)]
pub struct Stack {
    pub values: Vec<Value>,
    pub frames: Vec<Frame>,
    /// The end of the values in use. A running Lua frame updates it only for open counts.
    pub top: usize,
}

impl Stack {
    #[inline(always)]
    pub fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("a call is active")
    }

    /// The closure that a Lua frame runs.
    #[inline]
    pub fn closure(&self, frame: &Frame) -> Closure {
        self.values[frame.func as usize].as_closure().expect("a Lua frame runs a closure")
    }

    #[inline(always)]
    pub fn reserve(&mut self, end: usize) {
        if end > self.values.len() {
            self.grow(end);
        }
    }

    /// The end of the slots that are in use, or are registers of a frame.
    pub fn reach(&self) -> usize {
        // Only the newest frames can reach past the top.
        (self.frames.iter().rev())
            .take_while(|frame| frame.base as usize + MAX_FRAME_SLOTS > self.top)
            .filter(|frame| frame.kind == FrameKind::Lua)
            .map(|frame| frame.base as usize + usize::from(self.closure(frame).proto.registers))
            .fold(self.top, usize::max)
    }

    /// Leaves no slot to spare, so that the next call has to ask for one, and meets the limits.
    #[cold]
    fn grow(&mut self, end: usize) {
        self.values.resize(end, Value::NIL);
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        let slot = self.top;
        self.reserve(slot + 1);
        self.values[slot] = value;
        self.top = slot + 1;
    }

    /// Makes room for one value at `slot`.
    pub fn insert(&mut self, slot: usize, value: Value) {
        let last = self.values[slot..self.top]
            .iter_mut()
            .fold(value, |carried, slot| std::mem::replace(slot, carried));
        self.push(last);
    }

    /// Moves the values from `first` to the top down to `slot`.
    #[inline(always)]
    pub fn move_down(&mut self, first: usize, slot: usize) {
        let count = self.top - first;
        for index in 0..count {
            self.values[slot + index] = self.values[first + index];
        }
        self.top = slot + count;
    }

    /// Parks this stack in `parked`, which is empty, and takes the contents of `next` instead.
    ///
    /// It moves a word at a time: the wide loads of `mem::swap` stall on lengths that were just stored.
    #[inline(always)]
    pub fn rotate(&mut self, parked: &mut Stack, next: &mut Stack) {
        let [this, parked, next] =
            [self, parked, next].map(|stack| std::ptr::from_mut(stack).cast::<*mut ()>());
        for word in 0..size_of::<Stack>() / size_of::<usize>() {
            // SAFETY: a stack is made of words without padding, and each of the three ends up whole in another's place.
            unsafe {
                let [running, empty, resumed] =
                    [this, parked, next].map(|stack| stack.add(word).read_volatile());
                parked.add(word).write(running);
                this.add(word).write(resumed);
                next.add(word).write(empty);
            }
        }
    }

    pub fn allocated_bytes(&self) -> usize {
        self.values.capacity() * size_of::<Value>() + self.frames.capacity() * size_of::<Frame>()
    }
}
