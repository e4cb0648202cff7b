//! To-be-closed slots of host functions. An error that unwinds the function closes them; closing
//! them on the other ways out is the function's own job.

use moontide_heap::Event;

use super::{Value, Vm};
use crate::error::Result;
use crate::interpreter::to_close;

impl Vm {
    /// The base of the newest frame, and how many of its slots are marked.
    #[inline(always)]
    fn marked_in_frame(&self) -> (usize, u16) {
        let machine = self.raw();
        let frameless = || (0, machine.thread.frameless_closables.get());
        machine.stack.frames.last().map_or_else(frameless, |frame| (frame.base as usize, frame.closables))
    }

    /// Drops the offsets that are left over from frames that are gone, and sets the newest frame's count.
    fn set_marked_count(&self, count: u16) {
        let machine = self.raw();
        match machine.stack.frames.last_mut() {
            Some(frame) => frame.closables = count,
            None => machine.thread.frameless_closables.set(count),
        }
        machine
            .thread
            .closable_offsets
            .borrow_mut()
            .truncate(machine.closables_below(machine.stack.frames.len()));
    }

    /// Marks `slot`, which is above all that are marked already, to be closed.
    pub fn mark_to_close(&self, slot: usize) -> Result<()> {
        let ((base, count), value) = (self.marked_in_frame(), self.slot(slot));
        if to_close(value.raw).is_none() {
            return Ok(());
        }
        if self.metamethod(value, Event::Close).is_nil() {
            return Err(self.runtime_error("variable '(C temporary)' got a non-closable value"));
        }
        let more = count.checked_add(1).ok_or_else(|| self.runtime_error("too many to-be-closed slots"))?;
        self.set_marked_count(count);
        self.raw().thread.closable_offsets.borrow_mut().push((slot - base) as u32);
        self.set_marked_count(more);
        Ok(())
    }

    /// Whether the running function has any marked slot.
    #[inline(always)]
    pub fn has_slots_to_close(&self) -> bool {
        !self.raw().thread.closable_offsets.borrow().is_empty() && self.marked_in_frame().1 != 0
    }

    /// Unmarks the running function's newest marked slot, unless that is below `lowest`, and pushes
    /// the call that closes it. Returns the slot of that call.
    pub fn push_next_closing(&self, lowest: usize) -> Option<usize> {
        let (base, count) = self.marked_in_frame();
        let fewer = count.checked_sub(1)?;
        self.set_marked_count(count);
        let slot = base + *self.raw().thread.closable_offsets.borrow().last()? as usize;
        (slot >= lowest).then(|| {
            self.set_marked_count(fewer);
            self.push_all(&[self.metamethod(self.slot(slot), Event::Close), self.slot(slot), Value::NIL])
        })
    }
}
