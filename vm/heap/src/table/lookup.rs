//! Cached access to fields with a constant key.
//!
//! Each instruction has an inline cache, which holds its last [`Lookup`]. Behind those is one table
//! for the whole VM, which keeps polymorphic sites quick. Whatever goes beyond the shape itself holds
//! only until a watchpoint fires, which ends the current *epoch*.

use std::hint::cold_path;

use super::{Entry, Fields, Inherited, Meta, Place, ShapeId, Slot, Table};
use crate::Heap;
use crate::names::Event;
use crate::object::Str;
use crate::profile::FieldSite;
use crate::value::{Tag, Value};

/// What the place of a [`Lookup`] is.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    /// A slot of the table. A store may be about to add it.
    Slot,
    /// The table's own entry, as it is a singleton.
    OwnEntry,
    /// The entry of a singleton that `__index` leads to.
    InheritedEntry,
    /// A constant nil, which stands in for the search of the table's dictionary.
    Dictionary,
    /// A constant nil: the table lacks the key, or no cache can serve the access.
    Nothing,
}

/// Where tables of some shape have the value for a key.
///
/// The place is found in the same way whatever holds it, since a branch on that would be mispredicted
/// all the time: the interpreter's one handler serves every site of the program.
#[derive(Clone, Copy)]
pub struct Lookup {
    shape: ShapeId,
    /// Masks, all ones or zero, which choose whether `offset` is from the table, from its overflow
    /// buffer, or an address.
    from_table: i8,
    from_overflow: i8,
    /// How far the tag is from the payload.
    tag_distance: i8,
    /// Whether the metatable has no say if the value there is nil.
    is_final: bool,
    offset: usize,
    last_epoch: u64,
    /// For a store: the shape that the table has afterwards, and the overflow slots that it needs.
    next_shape: ShapeId,
    overflow: u8,
    holder: Holder,
}

static NIL: Value = Value::NIL;

impl Lookup {
    pub fn empty() -> Lookup {
        Lookup::of_nil(ShapeId::NONE, Holder::Nothing)
    }

    fn of_nil(shape: ShapeId, holder: Holder) -> Lookup {
        Lookup::at_address(shape, holder, &NIL.bits, &NIL.tag)
    }

    fn at_address(shape: ShapeId, holder: Holder, bits: *const u64, tag: *const Tag) -> Lookup {
        Lookup {
            shape,
            from_table: 0,
            from_overflow: 0,
            tag_distance: tag.addr().wrapping_sub(bits.addr()) as i8,
            is_final: false,
            offset: bits.expose_provenance(),
            last_epoch: u64::MAX,
            next_shape: shape,
            overflow: 0,
            holder,
        }
    }

    /// A singleton's entries move or die only at the end of an epoch.
    fn of_entry(shape: ShapeId, holder: Holder, entry: &Entry, epoch: u64) -> Lookup {
        let place = entry.place();
        Lookup { last_epoch: epoch, ..Lookup::at_address(shape, holder, place.bits, place.tag) }
    }

    fn of_slot(shape: ShapeId, slot: Slot) -> Lookup {
        Lookup {
            from_table: -i8::from(slot.is_inline),
            from_overflow: -i8::from(!slot.is_inline),
            tag_distance: slot.tag.wrapping_sub(slot.bits) as i8,
            offset: slot.bits.into(),
            overflow: if slot.is_inline { 0 } else { slot.index + 1 },
            ..Lookup::of_nil(shape, Holder::Slot)
        }
    }

    /// This lookup, with the knowledge that for this epoch the metatable has no say.
    fn settled(self, epoch: u64) -> Lookup {
        Lookup { is_final: true, last_epoch: epoch, ..self }
    }

    #[inline(always)]
    fn applies(&self, table: Table, epoch: u64) -> bool {
        table.shape() == self.shape && epoch <= self.last_epoch
    }

    /// The place in a table that it [applies](Lookup::applies) to.
    #[inline(always)]
    fn place(&self, table: Table) -> Place {
        let base = table.address() & self.from_table as usize
            | table.extra.get().expose_provenance() & self.from_overflow as usize;
        let bits = std::ptr::with_exposed_provenance_mut::<u64>(base + self.offset);
        Place { bits, tag: bits.cast::<Tag>().wrapping_offset(self.tag_distance.into()) }
    }

    /// The value in its place, if that is the answer.
    #[inline(always)]
    fn load(&self, table: Table) -> Option<Value> {
        let value = self.place(table).get();
        if value.is_nil() && !self.is_final {
            cold_path();
            return None;
        }
        Some(value)
    }

    /// The value in the table's dictionary, if that is where to look and it is the answer.
    #[inline(always)]
    fn load_from_dictionary(&self, table: Table, key: Str) -> Option<Value> {
        let own = table.dict().filter(|_| self.holder == Holder::Dictionary)?.get_short(key);
        (!own.is_nil() || !table.has_metatable()).then_some(own)
    }
}

/// The questions that are cached about a shape and a key.
#[derive(Clone, Copy)]
enum Access {
    Load,
    /// What the metatable gives if the table's own value is nil.
    Inherit,
    Store,
}

const FIRST_CAPACITY: usize = 32;
const MAX_CAPACITY: usize = 4096;

/// The VM's table of lookups, by shape and key. It is direct-mapped.
pub(crate) struct Lookups {
    /// An old value must never come back, or a cache would use entries that have been freed. At a
    /// billion a second, 64 bits last for centuries.
    epoch: u64,
    /// Beside each lookup is its key's address, plus its [`Access`].
    entries: Vec<(usize, Lookup)>,
    misses: usize,
}

impl Lookups {
    pub(crate) fn new() -> Lookups {
        Lookups { epoch: 1, entries: vec![(0, Lookup::empty()); FIRST_CAPACITY], misses: 0 }
    }

    pub(crate) fn expire(&mut self) {
        self.epoch += 1;
    }

    /// Forgets everything, for shape ids are about to be reused. A table that has had little use
    /// since the last time shrinks, so that clearing it costs no more than filling it did.
    pub(crate) fn clear(&mut self) {
        self.expire();
        let misses = std::mem::take(&mut self.misses);
        if misses < self.entries.len() / 16 && self.entries.len() > FIRST_CAPACITY {
            self.entries.truncate(self.entries.len() / 2);
            self.entries.shrink_to_fit();
        }
        self.entries.fill((0, Lookup::empty()));
    }

    #[inline(always)]
    fn index(&self, shape: ShapeId, key: Str, access: Access) -> usize {
        (key.short_hash() as usize + shape.0 as usize * 3 + access as usize) & (self.entries.len() - 1)
    }

    #[inline(always)]
    fn get(&self, table: Table, key: Str, access: Access) -> Option<&Lookup> {
        let (id, lookup) = self.entries.get(self.index(table.shape(), key, access))?;
        (*id == key.address() + access as usize && lookup.applies(table, self.epoch)).then_some(lookup)
    }

    fn insert(&mut self, key: Str, access: Access, lookup: Lookup) -> Lookup {
        self.misses += 1;
        if self.misses > self.entries.len() && self.entries.len() < MAX_CAPACITY {
            self.entries = vec![(0, Lookup::empty()); self.entries.len() * 2];
        }
        let index = self.index(lookup.shape, key, access);
        self.entries[index] = (key.address() + access as usize, lookup);
        lookup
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
        let old = self.cache.replace(*lookup);
        let is_elsewhere = (old.offset != lookup.offset) | (old.from_table != lookup.from_table);
        let has_moved = (old.shape != ShapeId::NONE) & is_elsewhere | (lookup.next_shape != lookup.shape);
        self.has_moved.set(self.has_moved.get() | has_moved);
        self.see_shape(lookup.shape);
        if lookup.holder == Holder::InheritedEntry {
            self.inherited.set(true);
        }
    }
}

impl Heap {
    /// `table[site.key]`, if the site's own cache has the answer.
    #[inline(always)]
    pub fn load_cached(&self, site: &FieldSite, table: Table) -> Option<Value> {
        let lookup = Some(site.cached()).filter(|lookup| lookup.applies(table, self.lookups.epoch))?;
        match lookup.load(table) {
            None => lookup.load_from_dictionary(table, site.key),
            found => found,
        }
    }

    /// `table[key]`, if the VM's cache has the answer.
    #[inline(always)]
    pub fn load_known(&self, table: Table, key: Str) -> Option<Value> {
        let lookup = self.lookups.get(table, key, Access::Load)?;
        match lookup.load(table) {
            None => Some(self.load_indirectly(lookup, table, key)?.0),
            found => found,
        }
    }

    /// What `lookup` could not load in one step, and whether it is inherited.
    #[inline(always)]
    fn load_indirectly(&self, lookup: &Lookup, table: Table, key: Str) -> Option<(Value, bool)> {
        if let Some(own) = lookup.load_from_dictionary(table, key) {
            return Some((own, false));
        }
        let value = self.lookups.get(table, key, Access::Inherit)?.load(table)?;
        Some((value, !value.is_nil()))
    }

    /// Caches where tables of this one's shape have `key`, if the shape alone says so. Unlike the other
    /// ways to fill the cache, this changes no table and fires no watchpoint.
    pub fn cache_own_field(&mut self, table: Table, key: Str) {
        if !table.is_singleton() && self.lookups.get(table, key, Access::Load).is_none() {
            let own = self.own_lookup(table, key);
            self.lookups.insert(key, Access::Load, own);
        }
    }

    /// `table[site.key]`, unless that takes a call or cannot be cached. Fills the caches.
    #[inline]
    pub fn load_and_cache(&mut self, site: &FieldSite, table: Table) -> Option<Value> {
        if let Some(lookup) = self.lookups.get(table, site.key, Access::Load) {
            site.adopt(lookup);
            if let Some(value) = lookup.load(table) {
                return Some(value);
            }
            if let Some((value, is_inherited)) = self.load_indirectly(lookup, table, site.key) {
                site.inherited.set(site.inherited.get() | is_inherited);
                return Some(value);
            }
            let inherited = self.lookups.get(table, site.key, Access::Inherit);
            if inherited.is_some_and(|inherited| inherited.holder == Holder::Nothing) {
                return None;
            }
        }
        self.resolve_load(site, table)
    }

    #[inline(never)]
    fn resolve_load(&mut self, site: &FieldSite, table: Table) -> Option<Value> {
        let (key, own) = (site.key, self.raw_get_str(table, site.key));
        // The metatable is looked at only when it has a say, for that makes singletons.
        let inherited = (own.is_nil() && table.has_metatable()).then(|| self.resolve_inherited(table, key));
        let lookup = match (self.own_lookup(table, key), inherited) {
            (own, Some(inherited)) if own.holder == Holder::Nothing => inherited,
            (own, Some(inherited)) if inherited.is_final && own.holder != Holder::Dictionary => {
                own.settled(inherited.last_epoch)
            }
            (own, _) => own,
        };
        site.adopt(&self.lookups.insert(key, Access::Load, lookup));
        let value = inherited.map_or(Some(own), |inherited| inherited.load(table));
        site.inherited.set(site.inherited.get() | (own.is_nil() && value.is_some_and(|it| !it.is_nil())));
        value
    }

    fn resolve_inherited(&mut self, table: Table, key: Str) -> Lookup {
        self.clarify_metatable(table);
        // The table's own entry comes first: adding it may move the one that is inherited.
        self.singleton_entry(table, key);
        let found = self.inherited(self.shapes[table.shape()].meta, key, None);
        let entry =
            if let Inherited::From(holder) = found { self.singleton_entry(holder, key) } else { None };
        let (shape, epoch) = (table.shape(), self.lookups.epoch);
        let nothing = Lookup::of_nil(shape, Holder::Nothing);
        let lookup = match (entry, found) {
            (Some(entry), _) => Lookup::of_entry(shape, Holder::InheritedEntry, entry, epoch),
            (None, Inherited::Nil) => nothing.settled(epoch),
            (None, _) => Lookup { last_epoch: epoch, ..nothing },
        };
        self.lookups.insert(key, Access::Inherit, lookup)
    }

    /// Where the table itself has `key`.
    fn own_lookup(&mut self, table: Table, key: Str) -> Lookup {
        let (entry, id) = (self.singleton_entry(table, key), table.shape());
        let shape = &self.shapes[id];
        let lookup = match (entry, shape.find(key)) {
            (Some(entry), _) => Lookup::of_entry(id, Holder::OwnEntry, entry, self.lookups.epoch),
            (_, Some(slot)) => Lookup::of_slot(id, slot),
            _ if table.dict().is_some() => return Lookup::of_nil(id, Holder::Dictionary),
            _ => Lookup::of_nil(id, Holder::Nothing),
        };
        Lookup { is_final: shape.meta == Meta::None, ..lookup }
    }

    /// Stores `table[site.key]` if the site's own cache has a slot for it. Returns whether it did.
    #[inline(always)]
    pub fn store_cached(&mut self, site: &FieldSite, table: Table, value: Value) -> bool {
        let lookup = site.cached();
        lookup.applies(table, self.lookups.epoch) && self.store_in_slot(lookup, table, value)
    }

    /// Stores `table[key]` if the VM's cache has a slot for it. Returns whether it did.
    #[inline(always)]
    pub fn store_known(&mut self, table: Table, key: Str, value: Value) -> bool {
        let lookup = self.lookups.get(table, key, Access::Store).copied();
        lookup.is_some_and(|lookup| self.store_in_slot(&lookup, table, value))
    }

    /// Overwrites a slot or adds one, unless that takes more room or the metatable has a say.
    #[inline(always)]
    fn store_in_slot(&mut self, lookup: &Lookup, table: Table, value: Value) -> bool {
        let place = lookup.place(table);
        // A slot that is about to be added is always final, and is not read.
        let may_store = lookup.holder == Holder::Slot
            && lookup.overflow <= table.overflow.get()
            && (lookup.is_final || !place.get().is_nil());
        if may_store {
            self.set_shape(table, lookup.next_shape);
            place.set(value);
            self.memory.barrier(table, value);
        }
        may_store
    }

    /// Stores `table[site.key]` and fills the caches, unless the store takes a call or changes the
    /// table's form. Returns whether it did.
    #[inline]
    pub fn store_and_cache(&mut self, site: &FieldSite, table: Table, value: Value) -> bool {
        match self.lookups.get(table, site.key, Access::Store) {
            Some(lookup) => site.adopt(lookup),
            None => site.adopt(&self.resolve_store(table, site.key)),
        }
        let lookup = site.cached();
        let entry = match lookup.holder {
            Holder::Slot => {
                if lookup.overflow > table.overflow.get() {
                    self.grow_overflow(table);
                }
                return self.store_in_slot(lookup, table, value);
            }
            Holder::OwnEntry | Holder::Dictionary => table.dict().and_then(|dict| dict.find_short(site.key)),
            Holder::InheritedEntry | Holder::Nothing => None,
        };
        let entry = entry.filter(|entry| lookup.is_final || !entry.value().is_nil());
        entry.map(|entry| self.set_entry(table, entry, value)).is_some()
    }

    #[inline(never)]
    fn resolve_store(&mut self, table: Table, key: Str) -> Lookup {
        self.clarify_metatable(table);
        let handler = self.constant_metamethod(self.shapes[table.shape()].meta, Event::NewIndex, None);
        let (is_plain, own) = (handler.is_some_and(Value::is_nil), self.own_lookup(table, key));
        let lookup = match (&self.shapes[own.shape].fields, own.holder) {
            (Fields::Slots { sealed: true, .. }, _) => Lookup::of_nil(own.shape, Holder::Nothing),
            (_, Holder::Nothing) if is_plain => match self.shape_with_key(own.shape, key) {
                Some((next_shape, slot)) => Lookup { next_shape, ..Lookup::of_slot(own.shape, slot) },
                None => own,
            },
            _ => own,
        };
        // Adding a key to a shape may fire a watchpoint, so the epoch is read last.
        let lookup = Lookup { is_final: is_plain, last_epoch: self.lookups.epoch, ..lookup };
        let is_lasting = lookup.holder == Holder::Slot && !table.has_metatable();
        let last_epoch = if is_lasting { u64::MAX } else { lookup.last_epoch };
        self.lookups.insert(key, Access::Store, Lookup { last_epoch, ..lookup })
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
