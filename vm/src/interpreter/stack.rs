//! The running coroutine's stack, by absolute slots.

use moontide_heap::value::Value;

use crate::error::Result;
use crate::machine::Machine;

impl Machine {
    /// The first free slot.
    #[inline(always)]
    pub fn top(&self) -> usize {
        self.stack.top
    }

    /// Drops the values from `slot` on.
    #[inline(always)]
    pub fn truncate(&mut self, slot: usize) {
        self.stack.top = self.stack.top.min(slot);
    }

    /// Pushes a value, and returns its slot. Before pushing very many, ask [`Machine::has_stack_room`].
    #[inline(always)]
    pub fn push(&mut self, value: impl Into<Value>) -> usize {
        self.stack.push(value.into());
        self.stack.top - 1
    }

    /// Pushes values, and returns the first one's slot.
    #[inline(always)]
    pub fn push_all(&mut self, values: &[Value]) -> usize {
        let (first, end) = (self.stack.top, self.stack.top + values.len());
        self.stack.reserve(end);
        self.stack.top = end;
        for (slot, &value) in self.stack.values[first..end].iter_mut().zip(values) {
            *slot = value;
        }
        first
    }

    /// Whether `count` more values may be pushed.
    #[inline]
    pub(crate) fn has_stack_room(&self, count: usize) -> bool {
        self.stack.top.saturating_add(count) <= self.limits.stack_slots
    }

    /// The value in `slot`, or nil if that is not below the top.
    #[inline(always)]
    pub fn slot(&self, slot: usize) -> Value {
        if slot < self.stack.top { self.stack.values[slot] } else { Value::NIL }
    }

    /// The values from `slot` to the top.
    #[inline(always)]
    pub fn slots_from(&self, slot: usize) -> &[Value] {
        &self.stack.values[slot..self.stack.top]
    }

    #[inline(always)]
    pub(crate) fn set_slot(&mut self, slot: usize, value: impl Into<Value>) {
        self.stack.values[slot] = value.into();
    }

    /// Calls `function` and gives its first result.
    #[inline]
    pub(crate) fn call_one(&mut self, function: Value, args: &[Value]) -> Result<Value> {
        let slot = self.push(function);
        self.push_all(args);
        self.call(slot)?;
        Ok(self.pop_result(slot))
    }

    #[inline(always)]
    pub(crate) fn pop_result(&mut self, slot: usize) -> Value {
        let result = self.slot(slot);
        self.stack.top = slot;
        result
    }
}
