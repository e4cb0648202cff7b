//! Pinned tables: globals, modules, classes and metatables.
//!
//! A pinned table has a shape that no other has, so a shape check identifies it, and each of its
//! fields has a watchpoint. An absent field is watched through an entry that holds nil.

use std::rc::Rc;

use super::{Entry, Fields, Table};
use crate::Heap;
use crate::object::Str;
use crate::value::Value;
use crate::watch::{Assumptions, Stability, Watch};

/// Pinning costs time and memory, which a program that makes ever new metatables must not pay.
pub(super) const MAX_ALLOWANCE: u32 = 4096;
const ALLOWANCE_PER_COLLECTION: u32 = 32;

impl Table {
    #[inline(always)]
    pub fn is_pinned(self) -> bool {
        self.dict().is_some_and(|dict| dict.is_pinned())
    }
}

impl Heap {
    /// Pins `table` if the allowance permits. Returns whether it is pinned.
    #[inline]
    pub fn pin(&mut self, table: Table) -> bool {
        table.is_pinned() || self.pin_leaving(table, 0)
    }

    /// [`Heap::pin`] for a table that may well be one of very many, and must leave room for others.
    #[inline]
    pub fn pin_tentatively(&mut self, table: Table) -> bool {
        table.is_pinned() || self.pin_leaving(table, MAX_ALLOWANCE / 2)
    }

    fn pin_leaving(&mut self, table: Table, reserve: u32) -> bool {
        if self.shapes.pin_allowance <= reserve {
            return false;
        }
        let Ok(dict) = self.to_dictionary(table, 4) else { return false };
        self.shapes.pin_allowance -= 1;
        dict.pin();
        table.shape.set(self.shapes.add(Fields::Pinned(table), self.shapes[table.shape()].meta));
        self.memory.promote(table.into());
        true
    }

    pub fn refill_pin_allowance(&mut self) {
        self.shapes.pin_allowance = (self.shapes.pin_allowance + ALLOWANCE_PER_COLLECTION).min(MAX_ALLOWANCE);
    }

    /// The value of a pinned table's field, if it can be relied on. A change then expires the
    /// interpreter's caches, and breaks `assumptions`.
    pub fn constant_field(
        &mut self,
        table: Table,
        key: Str,
        assumptions: Option<&Rc<Assumptions>>,
    ) -> Option<Value> {
        let entry = self.pinned_entry(table, key)?;
        Stability::watch(&entry.stability).then(|| {
            self.rely(assumptions, Watch::Field(table, key));
            entry.value()
        })
    }

    /// The entry of a pinned table's field, which compiled code may then write without telling anyone.
    pub fn mutable_field<'a>(&mut self, table: Table, key: Str) -> Option<&'a Entry> {
        let entry = self.pinned_entry(table, key)?;
        self.note_key(key.into());
        self.make_mutable(&entry.stability, Watch::Field(table, key));
        Some(entry)
    }

    /// [`Heap::assume`], unless it is only the interpreter's caches that ask.
    pub(super) fn rely(&mut self, assumptions: Option<&Rc<Assumptions>>, watch: Watch) {
        if let Some(assumptions) = assumptions {
            self.assume(assumptions, watch);
        }
    }
}
