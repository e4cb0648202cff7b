//! Catching errors, and closing variables on the way.
//!
//! An error first unwinds only the native stack. Its frames stay until it reaches the level that
//! catches it, so a message handler, or a dead coroutine's traceback, sees all of them.

use moontide_bytecode::{Function, Instr, Reg};
use moontide_heap::names::Event;
use moontide_heap::object::{Frame, FrameKind, MAX_FRAME_SLOTS, Role};
use moontide_heap::value::{Tag, Value};

use super::Step;
use crate::error::{Result, Throw};
use crate::host::Raised;
use crate::machine::Machine;

/// A message handler may use this many slots more, even after a stack overflow.
const HANDLER_SLOTS: usize = 5000;
/// An error in a message handler goes to that handler again, this often.
const HANDLER_ATTEMPTS: usize = 200;

impl Machine {
    /// Catches the error in a frame at or above `floor`, or else passes it on.
    #[cold]
    pub(super) fn recover(&mut self, throw: Throw, floor: usize) -> Result<Step> {
        let is_interrupted = self.is_interrupted();
        let catches = |frame: &Frame| frame.catches_errors() && (!is_interrupted || frame.role != Role::Call);
        let unsearched = floor..self.stack.frames.len().min(self.limits.searched_frames).max(floor);
        let may_catch = |frame: &Frame| match frame.segment() {
            Some(segment) => self.saved_frames(segment).is_some_and(|saved| saved.frames.iter().any(catches)),
            None => catches(frame),
        };
        let Some(index) = self.stack.frames[unsearched].iter().rposition(may_catch) else {
            self.limits.searched_frames = floor;
            return Err(throw);
        };
        self.limits.searched_frames = usize::MAX;
        self.expand_segments(floor + index);
        let index = self.stack.frames.iter().rposition(catches).expect("it was just found");
        let frame = self.stack.frames[index];
        let (has_handler, kept) = match frame.kind {
            FrameKind::Closing { has_handler, kept } => (has_handler, Some(kept)),
            kind => (kind == FrameKind::Protected { has_handler: true }, None),
        };
        let error = match throw {
            Throw::Error if has_handler && !is_interrupted => {
                self.call_message_handler(self.stack.values[frame.base as usize])
            }
            _ => self.take_error(throw),
        };
        self.expand_segments(index);
        let closables = self.pending_closables(index + 1);
        self.stack.frames.truncate(index + 1);
        self.leave_hook_if_unwound();
        let error_slot = frame.base as usize + usize::from(has_handler);
        self.stack.top = kept.map_or(error_slot + 1, |kept| (frame.base + kept) as usize);
        self.stack.reserve(self.stack.top);
        self.stack.values[error_slot] = error;
        self.push_all(&closables);
        if self.is_interrupted() {
            self.stack.top = error_slot + 1;
        }
        self.collect_after_refusal();
        self.close_next(has_handler).or_else(|throw| self.recover(throw, floor))
    }

    /// The value of the error, which is no longer being raised.
    pub(crate) fn take_error(&mut self, throw: Throw) -> Value {
        self.limits.searched_frames = usize::MAX;
        if throw == Throw::OutOfMemory {
            self.heap.names.out_of_memory.into()
        } else {
            std::mem::take(&mut self.error)
        }
    }

    pub(crate) fn call_message_handler(&mut self, handler: Value) -> Value {
        self.raise_top_past_frame();
        let usual_limit = self.limits.stack_slots;
        self.limits.stack_slots = usual_limit.max(self.stack.top + HANDLER_SLOTS);
        let (mut handled, overflows) = (None, self.limits.overflows);
        for _ in 0..HANDLER_ATTEMPTS {
            let (error, floor) = (self.take_error(Throw::Error), self.stack.frames.len());
            match self.call_one(handler, &[error]) {
                Ok(value) => handled = Some(value),
                Err(throw) if throw == Throw::OutOfMemory || self.is_interrupted() => {
                    handled = Some(self.take_error(throw))
                }
                Err(_) => {
                    self.expand_segments(floor);
                    self.raise_top_past_frame();
                }
            }
            // A handler that overflowed the stack and failed would only do so again, at great cost.
            if handled.is_some()
                || self.limits.overflows != overflows
                || !self.has_stack_room(MAX_FRAME_SLOTS)
            {
                break;
            }
        }
        self.limits.stack_slots = usual_limit;
        self.take_error(Throw::Error);
        handled.unwrap_or_else(|| self.heap.intern("error in error handling").into())
    }

    /// Makes sure that nothing pushed overwrites a register of the newest frame.
    pub(crate) fn raise_top_past_frame(&mut self) {
        if let Some(frame) = self.stack.frames.last().filter(|frame| frame.is_lua()) {
            let end = frame.base as usize + usize::from(self.stack.closure(frame).proto.registers);
            self.stack.top = self.stack.top.max(end);
        }
    }

    /// The values that the frames from `first` on have yet to close, oldest first.
    pub(crate) fn pending_closables(&self, first: usize) -> Vec<Value> {
        let (mut values, offsets) = (Vec::new(), self.thread.closable_offsets.borrow());
        let mut marked =
            offsets.iter().skip(if offsets.is_empty() { 0 } else { self.closables_below(first) });
        for (index, frame) in self.stack.frames.iter().enumerate().skip(first) {
            let base = frame.base as usize;
            let slots = marked.by_ref().take(frame.closables.into()).map(|&offset| base + offset as usize);
            values.extend(slots.filter_map(|slot| to_close(self.slot(slot))));
            if let FrameKind::Closing { has_handler, kept } = frame.kind {
                values.extend(&self.stack.values[base + usize::from(has_handler) + 1..base + kept as usize]);
            } else if let Some((proto, next)) = self.stack.position(frame) {
                let pc = next.saturating_sub(1);
                // A hook runs before its instruction does.
                let has_begun = self.stack.frames.get(index + 1).is_none_or(|next| {
                    next.role != Role::Hook && !matches!(next.kind, FrameKind::Preempted { .. })
                });
                let registers = unclosed_registers(proto.function(), pc, has_begun);
                values
                    .extend(registers.filter_map(|reg| to_close(self.stack.values[base + usize::from(reg)])));
            }
        }
        values
    }

    /// How many slots host code has marked to be closed below the frame at `index`.
    pub(crate) fn closables_below(&self, index: usize) -> usize {
        let counts = self.stack.frames[..index].iter().map(|frame| frame.closables);
        counts.chain([self.thread.frameless_closables.get()]).map(usize::from).sum()
    }

    /// One step of a frame that is closing values: calls the next `__close`, or returns the error.
    pub(super) fn close_next(&mut self, has_handler: bool) -> Result<Step> {
        let base = self.stack.frame().base as usize;
        let error_slot = base + usize::from(has_handler);
        if self.stack.top == error_slot + 1 {
            self.stack.frame().kind = FrameKind::Host;
            self.stack.insert(error_slot, false.into());
            return self.return_from(error_slot);
        }
        let value = self.pop_result(self.stack.top - 1);
        let kept = (self.stack.top - base) as u32;
        self.stack.frame().kind = FrameKind::Closing { has_handler, kept };
        Ok(Step::Call(self.push_close_call(value, self.stack.values[error_slot]) as u32))
    }

    /// Lays out the call of a value's `__close`, and returns its slot.
    pub fn push_close_call(&mut self, value: Value, error: Value) -> usize {
        self.push_all(&[self.heap.metamethod(value, Event::Close), value, error])
    }

    /// Turns `true` and results, or `false` and an error, from `slot` on into a `Result`.
    #[inline(always)]
    pub(super) fn take_status(&mut self, slot: usize) -> std::result::Result<(), Value> {
        let is_success = self.slot(slot).is_truthy();
        self.stack.move_down(slot + 1, slot);
        if is_success { Ok(()) } else { Err(self.pop_result(slot)) }
    }

    /// After an error, that is in `slot`, on top of the stack.
    #[inline]
    pub(crate) fn protected_call_as(
        &mut self,
        role: Role,
        slot: usize,
        handler: Option<Value>,
    ) -> std::result::Result<(), Raised> {
        assert!(slot < self.stack.top);
        if let Some(handler) = handler {
            self.stack.insert(slot, handler);
        }
        let (floor, callee) = (self.stack.frames.len(), slot + usize::from(handler.is_some()));
        // The frame has no function, and so needs no slot of its own.
        let frame = Frame::new(FrameKind::Protected { has_handler: handler.is_some() }, slot);
        self.stack.frames.push(Frame { role, base: frame.func, ..frame });
        let ended = self.run_unyieldable(
            slot,
            #[inline(always)]
            move |vm| vm.run_call(callee, floor + 1).or_else(|throw| vm.catch_in_frame(throw, floor)),
        );
        // Only an error is delivered to that frame, which then returns.
        if ended.is_ok() && self.stack.frames.len() != floor {
            self.stack.frames.truncate(floor);
            return Ok(());
        }
        let error = match ended {
            Ok(()) => self.slot(slot + 1),
            // The call could not even start.
            Err(throw) => self.take_error(throw),
        };
        self.stack.frames.truncate(floor);
        self.stack.top = slot;
        self.push(error);
        Err(Raised)
    }

    /// Has the frame at `floor` catch an error, and gives the slot of the `false` and the error that it returns.
    #[inline(never)]
    fn catch_in_frame(&mut self, throw: Throw, floor: usize) -> Result<usize> {
        self.run_from(Err(throw), floor, self.resumers.len())
    }
}

/// The to-be-closed variables in scope at `pc` whose closing has not begun, oldest first.
///
/// A closed variable keeps its value, for `debug.getlocal`, until its scope ends. Only the rest of
/// a run of `Close`s, and the jump or return after them, can come in between, and nothing jumps there.
fn unclosed_registers(function: &Function, pc: usize, has_begun: bool) -> impl Iterator<Item = Reg> {
    let begun = pc + usize::from(has_begun && matches!(function.code[pc], Instr::Close { .. }));
    let closes = function.code[..begun].iter().rev().take_while(|instr| matches!(instr, Instr::Close { .. }));
    let in_scope = function
        .closables
        .iter()
        .filter(move |closable| (closable.start..closable.end).contains(&(pc as u32)));
    in_scope
        .map(|closable| closable.reg)
        .filter(move |&reg| !closes.clone().any(|&instr| instr == Instr::Close { reg }))
}

/// The value to close for the register of a to-be-closed variable, if there is one.
#[inline(always)]
pub fn to_close(register: Value) -> Option<Value> {
    let value = register.as_cell().map_or(register, |cell| cell.get());
    (value.is_truthy() && value.tag != Tag::Cursor).then_some(value)
}
