//! Values that the embedding program holds.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crate::value::Value;

/// A minor collection looks at the first so many slots, and at each further group of so many that has changed.
const GROUP: usize = 256;

/// A slab of values that the collector keeps alive. It is shared, so that a slot can be given up
/// without the VM: while the collector drops a closure, or after the VM is gone.
#[derive(Default)]
pub struct Roots {
    /// A free slot holds the next one's index as an integer. The list ends at the length.
    slots: RefCell<Vec<Value>>,
    first_free: Cell<usize>,
    /// Whether a value has been put in each group since the last collection.
    is_changed: RefCell<Vec<bool>>,
    /// The slots that tickets stand for, by the tickets' addresses, which the `Weak`s keep unique.
    ticketed: RefCell<HashMap<*const (), (Weak<()>, usize)>>,
}

/// Keeps a value alive, and unlike a slot may be sent to another thread and dropped there.
#[derive(Clone)]
pub struct Ticket(Arc<()>);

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
        if slot >= GROUP {
            self.note_change(slot / GROUP);
        }
        slot
    }

    fn note_change(&self, group: usize) {
        let mut is_changed = self.is_changed.borrow_mut();
        let length = is_changed.len().max(group + 1);
        is_changed.resize(length, false);
        is_changed[group] = true;
    }

    pub(super) fn get(&self, slot: usize) -> Option<Value> {
        self.slots.borrow().get(slot).copied()
    }

    /// Adds the values that have been inserted since the last call, and some others.
    pub(super) fn list_new(&self, list: &mut Vec<Value>) {
        let (slots, mut is_changed) = (self.slots.borrow(), self.is_changed.borrow_mut());
        for (group, values) in slots.chunks(GROUP).enumerate() {
            if group == 0 || std::mem::take(&mut is_changed[group]) {
                list.extend(values);
            }
        }
    }

    #[inline]
    pub fn remove(&self, slot: usize) {
        self.slots.borrow_mut()[slot] = (self.first_free.replace(slot) as i64).into();
    }

    /// Keeps `value` alive for as long as the ticket or a clone of it exists.
    pub fn issue_ticket(&self, value: Value) -> Ticket {
        let is_full = self.ticketed.borrow().len() == self.ticketed.borrow().capacity();
        if is_full {
            self.remove_abandoned();
        }
        let (ticket, mut ticketed) = (Arc::new(()), self.ticketed.borrow_mut());
        // Room for as many again keeps those sweeps linear in all.
        let room = if is_full { ticketed.len() } else { 0 };
        ticketed.reserve(room);
        ticketed.insert(Arc::as_ptr(&ticket), (Arc::downgrade(&ticket), self.insert(value)));
        Ticket(ticket)
    }

    /// The value of a ticket, if it was issued here.
    pub fn redeem(&self, ticket: &Ticket) -> Option<Value> {
        self.ticketed.borrow().get(&Arc::as_ptr(&ticket.0)).and_then(|&(_, slot)| self.get(slot))
    }

    /// Looking through many tickets is left to major collections.
    pub(super) fn remove_abandoned_if_few(&self) {
        if self.ticketed.borrow().capacity() <= 16 * GROUP {
            self.remove_abandoned();
        }
    }

    /// Frees the slots whose tickets are gone.
    pub(crate) fn remove_abandoned(&self) {
        let mut ticketed = self.ticketed.borrow_mut();
        for (_, (_, slot)) in ticketed.extract_if(|_, (ticket, _)| ticket.strong_count() == 0) {
            self.remove(slot);
        }
    }
}
