//! The dictionary: a chained hash table whose entries stay in the order of insertion.
//!
//! ```text
//! | header | a bucket per entry | entries ... |
//! ```
//!
//! Buckets and chains hold an entry's distance from the header in words, or zero. An entry whose
//! value becomes nil stays until the dictionary is full, and is dropped when it is rebuilt.
//! Queues and caches remove their oldest keys, so the header counts the removed entries at the front,
//! and a traversal starts after them.

use std::cell::Cell;

use super::{Fields, Place, ShapeId, Table, TableObject};
use crate::memory::OutOfMemory;
use crate::object::Str;
use crate::value::{Tag, Value};
use crate::watch::{Stability, Watch};
use crate::{Field, Heap, field};

const WORD: usize = size_of::<u64>();
const MAX_CAPACITY: usize = 1 << 30;
/// A singleton table keeps entries for absent names, so that they can be cached and watched. It may
/// have this many more of them than it has fields.
const MAX_ABSENT_NAMES: usize = 512;

#[repr(C)]
pub struct Entry {
    key_bits: u64,
    bits: Cell<u64>,
    key_tag: Cell<Tag>,
    tag: Cell<Tag>,
    /// Always mutable unless the table is a singleton.
    pub(super) stability: Cell<Stability>,
    /// Compiled code has its address, and may give it a value without telling the dictionary.
    is_written_directly: Cell<bool>,
    next: u32,
}

impl Entry {
    pub const KEY_BITS: Field<u64> = field!(Entry, key_bits);
    pub const KEY_TAG: Field<Tag> = field!(Entry, key_tag);
    pub const BITS: Field<u64> = field!(Entry, bits);
    pub const TAG: Field<Tag> = field!(Entry, tag);
    pub const STABILITY: Field<Stability> = field!(Entry, stability);
    pub const NEXT: Field<u32> = field!(Entry, next);

    #[inline(always)]
    pub fn key(&self) -> Value {
        Value { bits: self.key_bits, tag: self.key_tag.get() }
    }

    #[inline(always)]
    pub fn value(&self) -> Value {
        Value { bits: self.bits.get(), tag: self.tag.get() }
    }

    pub(super) fn place(&self) -> Place {
        Place { tag: self.tag.as_ptr(), bits: self.bits.as_ptr() }
    }

    /// The caller runs the barrier and deals with watchers.
    #[inline(always)]
    pub(crate) fn set_value(&self, value: Value) {
        self.bits.set(value.bits);
        self.tag.set(value.tag);
    }

    /// Removes the entry, and lets the collector free its key.
    #[inline]
    pub(crate) fn kill(&self) {
        self.tag.set(Tag::Nil);
        self.key_tag.set(Tag::DeadKey);
    }

    fn is_needed(&self) -> bool {
        !self.value().is_nil() || self.stability.get().is_watched()
    }
}

#[repr(C)]
struct DictHeader {
    len: Cell<u32>,
    /// The capacity, a power of two, less one.
    mask: u32,
    seed: u32,
    has_int_keys: Cell<bool>,
    usage: Cell<Usage>,
    /// At least so many of the first entries are nil, in units of [`Dict::prefix_unit`].
    removed_prefix: Cell<u16>,
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Plain,
    Singleton,
    /// A singleton that is full, and may not grow for the sake of an absent name.
    SaturatedSingleton,
}

/// A table's dictionary, valid until the next key is added to that table.
#[derive(Clone, Copy)]
pub struct Dict(*mut DictHeader);

impl Dict {
    pub const MASK: Field<u32> = field!(DictHeader, mask);
    pub const HAS_INT_KEYS: Field<bool> = field!(DictHeader, has_int_keys);
    pub const BUCKETS: Field<u32> = Field::at(size_of::<DictHeader>());
    /// The hash of an object is the upper half of its address times this: Fibonacci hashing.
    pub const ADDRESS_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

    #[inline(always)]
    pub(super) fn at(buffer: *mut u8) -> Dict {
        Dict(buffer.cast())
    }

    #[inline(always)]
    fn header<'a>(self) -> &'a DictHeader {
        // SAFETY: the type's invariant.
        unsafe { &*self.0 }
    }

    #[inline(always)]
    fn capacity(self) -> usize {
        self.header().mask as usize + 1
    }

    #[inline(always)]
    fn entries_offset(capacity: usize) -> usize {
        Dict::BUCKETS.offset + capacity * size_of::<u32>()
    }

    #[inline(always)]
    fn size_for(capacity: usize) -> usize {
        Dict::entries_offset(capacity) + capacity * size_of::<Entry>()
    }

    #[inline(always)]
    pub(super) fn size(self) -> usize {
        Dict::size_for(self.capacity())
    }

    #[inline(always)]
    pub fn has_int_keys(self) -> bool {
        self.header().has_int_keys.get()
    }

    #[inline(always)]
    pub fn is_singleton(self) -> bool {
        self.header().usage.get() != Usage::Plain
    }

    pub(super) fn make_singleton(self) {
        self.header().usage.set(Usage::Singleton);
        self.entries().iter().for_each(|entry| entry.stability.set(Stability::initial(entry.value())));
    }

    #[inline(always)]
    pub fn entries<'a>(self) -> &'a [Entry] {
        // SAFETY: the first `len` entries are initialised.
        unsafe {
            let first = self.0.byte_add(Dict::entries_offset(self.capacity()));
            std::slice::from_raw_parts(first.cast(), self.header().len.get() as usize)
        }
    }

    #[inline(always)]
    fn hash(self, key: Value) -> u32 {
        if let Some(string) = key.as_str() {
            return string.key_hash();
        }
        // No script chooses an address, so its hash needs no seed.
        if key.is_reference() {
            return (key.bits.wrapping_mul(Dict::ADDRESS_MULTIPLIER) >> u32::BITS) as u32;
        }
        // Keys that differ only in the bits of the mask keep their distance, and so never collide,
        // and a big table that is visited in order seldom misses the cache. The other bits choose
        // a seeded rotation.
        let bits = match key.as_float() {
            Some(float) => (float - float as i64 as f64).to_bits().wrapping_add(float as i64 as u64),
            None if key.tag.has_payload() => key.bits,
            None => 0,
        };
        let (high, seed) = (bits & !u64::from(self.header().mask), u64::from(self.header().seed));
        let product = u128::from(high ^ seed << 29) * u128::from(0x9e37_79b9_7f4a_7c15 ^ seed << 1);
        let rotation = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32;
        rotation.wrapping_add(bits) as u32
    }

    #[inline(always)]
    fn bucket(self, hash: u32) -> *mut u32 {
        self.0
            .wrapping_byte_add(Dict::BUCKETS.offset)
            .cast::<u32>()
            .wrapping_add((hash & self.header().mask) as usize)
    }

    #[inline(always)]
    fn search<'a>(self, hash: u32, matches: impl Fn(&Entry) -> bool) -> Option<&'a Entry> {
        // SAFETY: every bucket is initialised, and links lead only to initialised entries.
        unsafe {
            let mut link = *self.bucket(hash);
            while link != 0 {
                let entry = &*self.0.byte_add(link as usize * WORD).cast::<Entry>();
                if matches(entry) {
                    return Some(entry);
                }
                link = entry.next;
            }
        }
        None
    }

    #[inline(always)]
    pub(crate) fn find_short<'a>(self, key: Str) -> Option<&'a Entry> {
        self.search(key.short_hash(), |entry| {
            entry.key_bits == key.address() as u64 && entry.key_tag.get() == Tag::Str
        })
    }

    /// `key` is normalized.
    #[inline(always)]
    pub(super) fn find<'a>(self, key: Value) -> Option<&'a Entry> {
        match key.as_str() {
            Some(string) if string.is_short() => self.find_short(string),
            Some(string) => self.find_long(string),
            None => self.search(self.hash(key), |entry| entry.key().is_identical(key)),
        }
    }

    #[inline(never)]
    fn find_long<'a>(self, key: Str) -> Option<&'a Entry> {
        self.search(key.key_hash(), |entry| entry.key().raw_equals(key.into()))
    }

    #[inline(always)]
    pub(super) fn get(self, key: Value) -> Value {
        self.find(key).map_or(Value::NIL, Entry::value)
    }

    #[inline(always)]
    pub(crate) fn get_short(self, key: Str) -> Value {
        self.find_short(key).map_or(Value::NIL, Entry::value)
    }

    /// The place of `key` in the order of entries, even if the collector has removed it since.
    pub(super) fn index_of(self, key: Value) -> Option<usize> {
        let was_key = |entry: &Entry| entry.key_tag.get() == Tag::DeadKey && entry.key_bits == key.bits;
        let entry = self.find(key).or_else(|| self.search(self.hash(key), was_key))?;
        Some(self.index_of_entry(entry))
    }

    fn index_of_entry(self, entry: &Entry) -> usize {
        (&raw const *entry as usize - self.entries().as_ptr() as usize) / size_of::<Entry>()
    }

    /// The power of two by which a number of entries is divided to fit in the header.
    #[inline(always)]
    fn prefix_unit(self) -> u32 {
        self.capacity().ilog2().saturating_sub(u16::BITS - 1)
    }

    /// How many entries at the front are known to be nil.
    #[inline(always)]
    pub(super) fn removed_prefix(self) -> usize {
        usize::from(self.header().removed_prefix.get()) << self.prefix_unit()
    }

    /// Where a traversal starts: no entry before this one has a value.
    #[inline]
    pub(super) fn skip_removed_prefix(self) -> usize {
        let (entries, known) = (self.entries(), self.removed_prefix());
        let stays_nil = |entry: &&Entry| entry.value().is_nil() && !entry.is_written_directly.get();
        let first = known + entries[known..].iter().take_while(stays_nil).count();
        self.header().removed_prefix.set((first >> self.prefix_unit()) as u16);
        first
    }

    /// Has traversals look at `entry` again, since it may get a value.
    #[inline]
    fn revive(self, entry: &Entry) {
        let prefix = &self.header().removed_prefix;
        prefix.set(prefix.get().min((self.index_of_entry(entry) >> self.prefix_unit()) as u16));
    }

    /// Prepares for compiled code to store in `entry` by its address.
    pub(super) fn allow_direct_writes(self, entry: &Entry) {
        entry.is_written_directly.set(true);
        self.revive(entry);
    }

    #[inline(always)]
    fn is_full(self) -> bool {
        self.entries().len() == self.capacity()
    }

    fn has_too_many_absent_names(self) -> bool {
        let absent = self.entries().iter().filter(|entry| entry.value().is_nil()).count();
        absent > self.entries().len() - absent + MAX_ABSENT_NAMES
    }

    /// Adds a key that is absent.
    #[inline(always)]
    fn append<'a>(self, key: Value, value: Value, stability: Stability) -> &'a Entry {
        assert!(!self.is_full());
        let header = self.header();
        let offset = Dict::entries_offset(self.capacity()) + size_of_val(self.entries());
        header.len.set(header.len.get() + 1);
        if key.tag == Tag::Int {
            header.has_int_keys.set(true);
        }
        // SAFETY: the dictionary was not full, so the entry at `offset` is within the buffer.
        unsafe {
            let next = self.bucket(self.hash(key)).replace((offset / WORD) as u32);
            let entry = self.0.byte_add(offset).cast::<Entry>();
            let (key_tag, stability) = (key.tag.into(), stability.into());
            entry.write(Entry {
                key_bits: key.bits,
                bits: value.bits.into(),
                key_tag,
                tag: value.tag.into(),
                stability,
                is_written_directly: false.into(),
                next,
            });
            &*entry
        }
    }

    /// Removes the integer keys that `take` accepts.
    pub(super) fn move_int_keys(self, take: impl Fn(i64, Value) -> bool) {
        let mut remain = false;
        for entry in self.entries() {
            match entry.key().as_int() {
                Some(key) if take(key, entry.value()) => entry.kill(),
                Some(_) => remain = true,
                None => {}
            }
        }
        self.header().has_int_keys.set(remain);
    }
}

impl Heap {
    fn new_dict(&mut self, entries: usize) -> Result<Dict, OutOfMemory> {
        let capacity = entries.next_power_of_two().max(2);
        if capacity > MAX_CAPACITY {
            return Err(OutOfMemory);
        }
        let dict = Dict::at(self.memory.allocate(Dict::size_for(capacity))?);
        let header = DictHeader {
            len: 0.into(),
            mask: capacity as u32 - 1,
            seed: self.seed as u32,
            has_int_keys: false.into(),
            usage: Usage::Plain.into(),
            removed_prefix: 0.into(),
        };
        // SAFETY: the buffer was allocated for this capacity.
        unsafe {
            dict.0.write(header);
            dict.bucket(0).write_bytes(0, capacity);
        }
        Ok(dict)
    }

    fn attach(&mut self, table: Table, dict: Dict) {
        table.extra.set(dict.0.cast());
        table.overflow.set(TableObject::DICTIONARY);
        self.memory.remember_buffers(table);
        self.note_rearrangement(table);
    }

    /// The table's dictionary. A table in slot form gets one, with room for `spare` more keys.
    #[inline]
    pub fn to_dictionary(&mut self, table: Table, spare: usize) -> Result<Dict, OutOfMemory> {
        match table.dict() {
            Some(dict) => Ok(dict),
            None => self.convert_slots(table, spare),
        }
    }

    fn convert_slots(&mut self, table: Table, spare: usize) -> Result<Dict, OutOfMemory> {
        let dict = self.new_dict(self.shapes[table.shape()].keys().len() + spare)?;
        self.unseal(table);
        let shape = &self.shapes[table.shape()];
        for (index, &key) in shape.keys().iter().enumerate() {
            dict.append(key.into(), table.place(shape.slot(index)).get(), Stability::MUTABLE);
        }
        let shape = self.shapes.with_meta(ShapeId::DICTIONARY, shape.meta);
        self.set_shape(table, shape);
        self.attach(table, dict);
        Ok(dict)
    }

    /// Moves the entries that `keep` accepts to a new dictionary with room for more.
    fn rebuild(
        &mut self,
        table: Table,
        old: Dict,
        keep: impl Fn(&Entry) -> bool,
    ) -> Result<Dict, OutOfMemory> {
        let kept = || old.entries().iter().filter(|entry| keep(entry));
        let count = kept().count();
        let dict = self.new_dict((count + count / 2 + 1).max(4))?;
        for entry in kept() {
            dict.append(entry.key(), entry.value(), entry.stability.get());
        }
        self.attach(table, dict);
        if old.is_singleton() {
            dict.header().usage.set(Usage::Singleton);
            self.fire(Watch::Entries(table));
        }
        // SAFETY: the table no longer refers to it, and caches that did have just expired.
        unsafe { self.memory.discard(old.0.cast(), old.size()) };
        Ok(dict)
    }

    /// Stores under a normalized key that belongs neither in the array nor in a slot.
    #[inline(always)]
    pub(super) fn set_in_dict(&mut self, table: Table, key: Value, value: Value) -> Result<(), OutOfMemory> {
        let dict = match table.dict() {
            Some(dict) => dict,
            None if value.is_nil() && !(key.tag == Tag::Str && self.shapes[table.shape()].is_sealed()) => {
                return Ok(());
            }
            // Other integer keys may well go in the array.
            None => self.convert_slots(table, if key.tag == Tag::Int { 2 } else { 4 })?,
        };
        match dict.find(key) {
            Some(entry) => self.set_entry(table, entry, value),
            None if value.is_nil() => {}
            None if dict.is_full() => return self.make_room_and_set(table, dict, key, value),
            None => {
                dict.append(
                    key,
                    value,
                    if dict.is_singleton() { Stability::initial(value) } else { Stability::MUTABLE },
                );
                self.note_key(key);
                self.memory.barrier(table, key);
                self.memory.barrier(table, value);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn set_entry(&mut self, table: Table, entry: &Entry, value: Value) {
        if !entry.stability.get().is_mutable()
            && !entry.value().is_identical(value)
            && let Some(key) = entry.key().as_str()
        {
            self.note_key(key.into());
            self.note_change(&entry.stability, Watch::Field(table, key));
        }
        if entry.value().is_nil()
            && let Some(dict) = table.dict()
        {
            dict.revive(entry);
        }
        entry.set_value(value);
        self.memory.barrier(table, value);
    }

    #[inline(never)]
    fn make_room_and_set(
        &mut self,
        table: Table,
        dict: Dict,
        key: Value,
        value: Value,
    ) -> Result<(), OutOfMemory> {
        if dict.has_int_keys() {
            let keys = dict.entries().iter().filter(|entry| entry.is_needed()).map(Entry::key).chain([key]);
            if let Some(capacity) = table.capacity_for_sparse_keys(keys) {
                self.reserve_array(table, capacity)?;
            }
        }
        if table.try_set_key_in_array(key, value) {
            self.memory.barrier(table, value);
            self.drop_dict_if_empty(table, dict);
            return Ok(());
        }
        if dict.is_singleton() && dict.has_too_many_absent_names() {
            self.stop_watching_absent_names(table, dict);
        }
        table.end_array_if_emptied();
        self.rebuild(table, dict, Entry::is_needed)?;
        self.set_in_dict(table, key, value)
    }

    fn stop_watching_absent_names(&mut self, table: Table, dict: Dict) {
        for entry in dict.entries().iter().filter(|entry| entry.value().is_nil()) {
            if let Some(name) = entry.key().as_str() {
                self.make_mutable(&entry.stability, Watch::Field(table, name));
            }
        }
    }

    /// An array that was filled out of order ends up like any other.
    pub(super) fn drop_dict_if_empty(&mut self, table: Table, dict: Dict) {
        let shape = &self.shapes[table.shape()];
        if matches!(shape.fields, Fields::Dictionary) && !dict.entries().iter().any(Entry::is_needed) {
            let shape = self.shapes.with_meta(ShapeId::EMPTY, shape.meta);
            self.set_shape(table, shape);
            table.overflow.set(0);
            table.extra.set(std::ptr::null_mut());
        }
    }

    /// The entry for `key` in a singleton table, added as nil if need be and if there is room.
    /// Nothing is dropped to make room, for a traversal may be under way.
    pub fn singleton_entry<'a>(&mut self, table: Table, key: Str) -> Option<&'a Entry> {
        let mut dict = table.dict().filter(|dict| dict.is_singleton())?;
        if let Some(entry) = dict.find_short(key) {
            return Some(entry);
        }
        if dict.is_full() {
            // A dead key has lost its hash, so it could not be found again.
            let has_dead_keys = || dict.entries().iter().any(|entry| entry.key_tag.get() == Tag::DeadKey);
            let usage = &dict.header().usage;
            if usage.get() == Usage::SaturatedSingleton || has_dead_keys() || dict.has_too_many_absent_names()
            {
                usage.set(Usage::SaturatedSingleton);
                return None;
            }
            dict = self.rebuild(table, dict, |_| true).ok()?;
        }
        self.memory.barrier(table, key.into());
        Some(dict.append(key.into(), Value::NIL, Stability::default()))
    }
}

impl Table {
    fn try_set_key_in_array(self, key: Value, value: Value) -> bool {
        key.as_int().is_some_and(|key| self.try_set_element(key, value))
    }
}
