//! The running coroutine's stack. Slots are absolute, and stay the same during a call.

use super::value::raw_values;
use super::{Value, Vm};

impl Vm {
    /// The first free slot.
    #[inline(always)]
    pub fn top(&self) -> usize {
        self.raw().top()
    }

    /// The lowest slot that may be dropped or overwritten.
    #[inline(always)]
    pub fn floor(&self) -> usize {
        self.raw().floor
    }

    /// Drops the values from `slot` on, but none below the floor.
    #[inline(always)]
    pub fn truncate(&self, slot: usize) {
        let machine = self.raw();
        machine.truncate(slot.max(machine.floor));
    }

    /// Pushes a value, and returns its slot. Before pushing very many, ask [`Vm::has_stack_room`].
    #[inline(always)]
    pub fn push<'a>(&self, value: impl Into<Value<'a>>) -> usize {
        let value = value.into();
        self.raw().push(value.raw)
    }

    /// Pushes values, and returns the first one's slot.
    #[inline(always)]
    pub fn push_all(&self, values: &[Value<'_>]) -> usize {
        self.raw().push_all(raw_values(values))
    }

    /// Whether `count` more values may be pushed.
    #[inline]
    pub fn has_stack_room(&self, count: usize) -> bool {
        self.raw().has_stack_room(count)
    }

    /// The value in `slot`, or nil if that is not below the top.
    #[inline(always)]
    pub fn slot(&self, slot: usize) -> Value<'_> {
        Value::assume_alive(self.raw().slot(slot))
    }

    /// [`Vm::slot`], after which the values from there on are dropped.
    #[inline(always)]
    pub fn take_slot(&self, slot: usize) -> Value<'_> {
        let value = self.slot(slot);
        self.truncate(slot);
        value
    }

    /// Overwrites a slot from the floor up to the top.
    #[inline(always)]
    pub fn set_slot<'a>(&self, slot: usize, value: impl Into<Value<'a>>) {
        let value = value.into();
        self.assert_operands_from(slot);
        self.raw().set_slot(slot, value.raw);
    }

    /// Rotates the values from `slot` to the top, so that the last `count` of them come first.
    #[inline]
    pub fn rotate(&self, slot: usize, count: usize) {
        self.assert_operands_from(slot);
        let stack = &mut self.raw().stack;
        let values = &mut stack.values[slot..stack.top];
        // Inserting or removing one of a few values is most common, and a block move would stall on
        // those that were just stored in parts.
        let (first, last) = (values[0], values[values.len() - 1]);
        let carry = |carried, place: &mut _| std::mem::replace(place, carried);
        match count {
            1 => _ = values.iter_mut().fold(last, carry),
            _ if count + 1 == values.len() => _ = values.iter_mut().rfold(first, carry),
            _ => values.rotate_right(count),
        }
    }

    /// The values from `slot` to the top.
    pub fn slots_from(&self, slot: usize) -> impl Iterator<Item = Value<'_>> {
        (slot..self.top()).map(|slot| self.slot(slot))
    }

    /// Moves the values from `slot` on up by one, and puts `value` in their place.
    #[inline]
    pub fn insert<'a>(&self, slot: usize, value: impl Into<Value<'a>>) {
        let (value, machine) = (value.into(), self.raw());
        assert!(slot >= machine.floor);
        machine.stack.insert(slot, value.raw);
    }
}
