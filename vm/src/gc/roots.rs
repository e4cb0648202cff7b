//! Values that the embedding program holds.

use std::cell::{Cell, RefCell};

use crate::value::Value;

/// A slab of values that every collection marks. It is shared, so that a slot can be given up
/// without the VM: while the collector drops a closure, or after the VM is gone.
#[derive(Default)]
pub struct Roots {
    /// A free slot holds the next one's index as an integer. The list ends at the length.
    slots: RefCell<Vec<Value>>,
    first_free: Cell<usize>,
}

impl Roots {
    /// Keeps `value` alive until its slot is removed.
    #[inline]
    pub fn insert(&self, value: Value) -> usize {
        let (mut slots, slot) = (self.slots.borrow_mut(), self.first_free.get());
        self.first_free.set(match slots.get_mut(slot) {
            Some(free) => std::mem::replace(free, value).bits as usize,
            None => {
                slots.push(value);
                slots.len()
            }
        });
        slot
    }

    #[inline]
    pub fn get(&self, slot: usize) -> Value {
        self.slots.borrow()[slot]
    }

    #[inline]
    pub fn remove(&self, slot: usize) {
        self.slots.borrow_mut()[slot] = (self.first_free.replace(slot) as i64).into();
    }

    pub(crate) fn values(&self) -> impl ExactSizeIterator<Item = Value> {
        (0..self.slots.borrow().len()).map(|slot| self.get(slot))
    }
}
