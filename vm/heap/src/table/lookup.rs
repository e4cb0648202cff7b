//! Cached access to fields with a constant key.
//!
//! Each instruction caches its last [`Lookup`]; behind those is one table for the whole VM, which
//! keeps polymorphic sites quick. Whatever goes beyond the shape itself holds only until a
//! watchpoint fires, which ends the current epoch.

use super::{Entry, Fields, Inherited, ShapeId, Slot, Table};
use crate::Heap;
use crate::names::Event;
use crate::object::Str;
use crate::profile::FieldSite;
use crate::value::Value;

/// Where tables of some shape keep a key.
#[derive(Clone, Copy)]
enum Own {
    Slot(Slot),
    Absent,
    Dictionary,
    /// Valid for the epoch.
    Entry(*const Entry),
    /// For a store: the key is added.
    NewSlot(Slot, ShapeId),
    Unknown,
}

/// What happens when the table's own value is nil. Valid for the epoch.
#[derive(Clone, Copy)]
enum Fallback {
    /// Not looked for yet, for that makes singletons.
    Unresolved,
    /// Nothing: a load gives nil, and a store goes ahead.
    None,
    Entry(*const Entry),
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Lookup {
    shape: ShapeId,
    epoch: u64,
    own: Own,
    fallback: Fallback,
}

impl Lookup {
    pub const EMPTY: Lookup =
        Lookup { shape: ShapeId::NONE, epoch: 0, own: Own::Unknown, fallback: Fallback::Unknown };

    #[inline(always)]
    fn entry<'a>(entry: *const Entry) -> &'a Entry {
        // SAFETY: called within the epoch, which ends when a singleton table's entries move or die.
        unsafe { &*entry }
    }

    #[inline(always)]
    fn load(&self, table: Table, key: Str, epoch: u64) -> Option<Value> {
        if table.shape() != self.shape {
            return None;
        }
        let own = match self.own {
            Own::Slot(slot) => table.place(slot).get(),
            Own::Absent => Value::NIL,
            Own::Entry(entry) if self.epoch == epoch => Lookup::entry(entry).value(),
            Own::Dictionary => table.dict()?.get_short(key),
            _ => return None,
        };
        if !own.is_nil() || !table.has_metatable() {
            return Some(own);
        }
        match self.fallback {
            Fallback::Entry(entry) if self.epoch == epoch => {
                Some(Lookup::entry(entry).value()).filter(|value| !value.is_nil())
            }
            Fallback::None if self.epoch == epoch => Some(own),
            _ => None,
        }
    }
}

const FIRST_CAPACITY: usize = 32;
const MAX_CAPACITY: usize = 4096;

/// The VM's table of lookups, by shape and key.
pub(crate) struct Lookups {
    /// An old value must never come back, or a cache would use entries that have been freed. At a
    /// billion a second, 64 bits last for centuries.
    epoch: u64,
    /// Beside each lookup is its key's address, plus one for a store.
    entries: Vec<(usize, Lookup)>,
    misses: usize,
}

impl Lookups {
    pub(crate) fn new() -> Lookups {
        Lookups { epoch: 1, entries: vec![(0, Lookup::EMPTY); FIRST_CAPACITY], misses: 0 }
    }

    pub(crate) fn expire(&mut self) {
        self.epoch += 1;
    }

    /// Forgets everything, for shape ids are about to be reused.
    pub(crate) fn clear(&mut self) {
        self.expire();
        self.entries.fill((0, Lookup::EMPTY));
    }

    #[inline(always)]
    fn index(&self, shape: ShapeId, key: Str, is_store: bool) -> usize {
        (key.short_hash() as usize + shape.0 as usize * 2 + usize::from(is_store)) & (self.entries.len() - 1)
    }

    #[inline(always)]
    fn get(&self, shape: ShapeId, key: Str, is_store: bool) -> Option<&Lookup> {
        let (id, lookup) = &self.entries[self.index(shape, key, is_store)];
        (*id == key.address() + usize::from(is_store) && lookup.shape == shape && lookup.epoch == self.epoch)
            .then_some(lookup)
    }

    fn insert(&mut self, key: Str, is_store: bool, lookup: Lookup) {
        self.misses += 1;
        if self.misses > 2 * self.entries.len() && self.entries.len() < MAX_CAPACITY {
            self.entries = vec![(0, Lookup::EMPTY); self.entries.len() * 2];
        }
        let index = self.index(lookup.shape, key, is_store);
        self.entries[index] = (key.address() + usize::from(is_store), lookup);
    }
}

impl FieldSite {
    #[inline(always)]
    fn cached(&self) -> &Lookup {
        // SAFETY: the borrow ends before anything can write the cache. Copying it would cost more.
        unsafe { &*self.cache.as_ptr() }
    }

    #[inline(always)]
    fn adopt(&self, lookup: &Lookup) {
        self.cache.set(*lookup);
        self.see_shape(lookup.shape);
        if matches!(lookup.fallback, Fallback::Entry(_)) {
            self.inherited.set(true);
        }
    }
}

impl Heap {
    /// `table[site.key]`, if the site's own cache has the answer.
    #[inline(always)]
    pub fn load_cached(&self, site: &FieldSite, table: Table) -> Option<Value> {
        site.cached().load(table, site.key, self.lookups.epoch)
    }

    /// `table[key]`, if the VM's cache has the answer.
    #[inline(always)]
    pub fn load_known(&self, table: Table, key: Str) -> Option<Value> {
        self.lookups.get(table.shape(), key, false)?.load(table, key, self.lookups.epoch)
    }

    /// `table[site.key]`, unless that takes a call or cannot be cached. Fills the caches.
    #[inline]
    pub fn load_and_cache(&mut self, site: &FieldSite, table: Table) -> Option<Value> {
        if let Some(lookup) = self.lookups.get(table.shape(), site.key, false) {
            let value = lookup.load(table, site.key, self.lookups.epoch);
            if value.is_some() || matches!(lookup.fallback, Fallback::Unknown) {
                site.adopt(lookup);
                return value;
            }
        }
        site.adopt(&self.resolve_load(table, site.key));
        self.load_cached(site, table)
    }

    #[inline(never)]
    fn resolve_load(&mut self, table: Table, key: Str) -> Lookup {
        let mut fallback = Fallback::Unresolved;
        if table.has_metatable() && self.raw_get_str(table, key).is_nil() {
            self.clarify_metatable(table);
            // The table's own entry comes first: adding it may move the one that is inherited.
            self.singleton_entry(table, key);
            fallback = match self.inherited(self.shapes[table.shape()].meta, key, None) {
                Inherited::Nil => Fallback::None,
                Inherited::From(holder) => self
                    .singleton_entry(holder, key)
                    .map_or(Fallback::Unknown, |entry| Fallback::Entry(entry)),
                Inherited::Handler { .. } | Inherited::Unknown => Fallback::Unknown,
            };
        }
        self.remember_lookup(table, key, false, fallback)
    }

    fn remember_lookup(&mut self, table: Table, key: Str, is_store: bool, fallback: Fallback) -> Lookup {
        let shape = &self.shapes[table.shape()];
        let own = match (&shape.fields, shape.find(key)) {
            _ if is_store && shape.is_sealed() => Own::Unknown,
            (_, Some(slot)) => Own::Slot(slot),
            (Fields::Dictionary, _) => Own::Dictionary,
            (Fields::Singleton(_), _) => {
                self.singleton_entry(table, key).map_or(Own::Dictionary, |entry| Own::Entry(entry))
            }
            (Fields::Slots { .. }, None) if is_store => self
                .shape_with_key(table.shape(), key)
                .map_or(Own::Unknown, |(shape, slot)| Own::NewSlot(slot, shape)),
            (Fields::Slots { .. }, None) => Own::Absent,
        };
        let lookup = Lookup { shape: table.shape(), epoch: self.lookups.epoch, own, fallback };
        self.lookups.insert(key, is_store, lookup);
        lookup
    }

    /// Stores `table[site.key]` if the site's own cache says how. Returns whether it did.
    #[inline(always)]
    pub fn store_cached(&mut self, site: &FieldSite, table: Table, value: Value) -> bool {
        let lookup = site.cached();
        if table.shape() != lookup.shape {
            return false;
        }
        let is_current = lookup.epoch == self.lookups.epoch;
        let is_plain = || !table.has_metatable() || is_current && matches!(lookup.fallback, Fallback::None);
        let entry = match lookup.own {
            Own::Slot(slot) if is_plain() || !table.place(slot).get().is_nil() => {
                table.place(slot).set(value);
                self.memory.barrier(table, value);
                return true;
            }
            Own::NewSlot(slot, shape) if is_plain() => {
                self.add_slot(table, shape, slot, value);
                return true;
            }
            Own::Entry(entry) if is_current => Some(Lookup::entry(entry)),
            Own::Dictionary => table.dict().and_then(|dict| dict.find_short(site.key)),
            _ => None,
        };
        let Some(entry) = entry.filter(|entry| !entry.value().is_nil() || is_plain()) else { return false };
        self.set_entry(table, entry, value);
        true
    }

    /// [`Heap::store_cached`], after filling the caches.
    #[inline]
    pub fn store_and_cache(&mut self, site: &FieldSite, table: Table, value: Value) -> bool {
        match self.lookups.get(table.shape(), site.key, true) {
            Some(lookup) => site.adopt(lookup),
            None => {
                self.clarify_metatable(table);
                let handler =
                    self.constant_metamethod(self.shapes[table.shape()].meta, Event::NewIndex, None);
                let fallback =
                    if handler.is_some_and(Value::is_nil) { Fallback::None } else { Fallback::Unknown };
                site.adopt(&self.remember_lookup(table, site.key, true, fallback));
            }
        }
        self.store_cached(site, table, value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_stays_expired_after_four_billion_epochs() {
        let mut heap = Heap::for_test();
        let (table, site) = (heap.new_table(), FieldSite::new(heap.intern("name")));
        heap.make_singleton(table);
        assert!(heap.load_and_cache(&site, table).is_some());
        heap.lookups.epoch += u64::from(u32::MAX);
        heap.lookups.expire();
        assert!(heap.load_cached(&site, table).is_none());
    }
}
