//! Singleton tables: globals, modules, classes and metatables.
//!
//! A *singleton* has a shape that no other table has, so a shape check identifies it, and each of
//! its fields has a watchpoint. An absent field is watched through an entry that holds nil.

use std::rc::Rc;

use super::{Entry, Fields, Table};
use crate::Heap;
use crate::object::Str;
use crate::value::Value;
use crate::watch::{Assumptions, Stability, Watch};

/// A singleton costs time and memory, which a program that makes ever new metatables must not pay.
pub(super) const MAX_ALLOWANCE: u32 = 4096;
/// The allowance grows by one for each so many bytes that the program allocates.
const BYTES_PER_SINGLETON: usize = 64 << 10;

impl Table {
    #[inline(always)]
    pub fn is_singleton(self) -> bool {
        self.dict().is_some_and(|dict| dict.is_singleton())
    }
}

impl Heap {
    /// Makes `table` a singleton if the allowance permits. Returns whether it is one.
    #[inline]
    pub fn make_singleton(&mut self, table: Table) -> bool {
        table.is_singleton() || self.make_singleton_leaving(table, 0)
    }

    /// [`Heap::make_singleton`] for a table that may well be one of very many, and must leave room for others.
    #[inline]
    pub fn offer_singleton(&mut self, table: Table) -> bool {
        table.is_singleton() || self.make_singleton_leaving(table, MAX_ALLOWANCE / 2)
    }

    fn make_singleton_leaving(&mut self, table: Table, reserve: u32) -> bool {
        if self.shapes.singleton_allowance <= reserve {
            return false;
        }
        let Ok(dict) = self.to_dictionary(table, 4) else { return false };
        self.shapes.singleton_allowance -= 1;
        dict.make_singleton();
        self.memory.promote(table.into());
        let shape = self.shapes.add(Fields::Singleton(table), self.shapes[table.shape()].meta);
        self.set_shape(table, shape);
        true
    }

    pub(crate) fn refill_singleton_allowance(&mut self, allocated: usize) {
        let earned = allocated.div_ceil(BYTES_PER_SINGLETON).min(MAX_ALLOWANCE as usize) as u32;
        self.shapes.singleton_allowance = (self.shapes.singleton_allowance + earned).min(MAX_ALLOWANCE);
    }

    /// The value of a singleton table's field, if it can be relied on. A change then expires the
    /// interpreter's caches, and breaks `assumptions`.
    pub fn constant_field(
        &mut self,
        table: Table,
        key: Str,
        assumptions: Option<&Rc<Assumptions>>,
    ) -> Option<Value> {
        let entry = self.singleton_entry(table, key)?;
        Stability::watch(&entry.stability).then(|| {
            self.rely(assumptions, Watch::Field(table, key));
            entry.value()
        })
    }

    /// The entry of a singleton table's field, which compiled code may then write without telling anyone.
    pub fn mutable_field<'a>(&mut self, table: Table, key: Str) -> Option<&'a Entry> {
        let entry = self.singleton_entry(table, key)?;
        table.dict()?.allow_direct_writes(entry);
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
