//! The array part: the values of the integer keys from zero up to its capacity.
//!
//! It grows only while at least a quarter of it would be used, so sparse keys end up in the
//! dictionary, and move back once enough of their neighbours have arrived. Small keys always go in the
//! array, except for a *lone* one: the only key of its table, for which an array would be mostly empty.

use std::ops::Range;

use super::{Place, Table};
use crate::Heap;
use crate::memory::{Header, MAX_SMALL_SIZE, OutOfMemory, cell_size};
use crate::value::{Tag, TagSet, Value};

const ELEMENT_SIZE: usize = size_of::<u64>() + size_of::<Tag>();
const MAX_CAPACITY: usize = 1 << 31;
/// Keys below this go in the array, unless they are lone.
const SMALL_KEYS: usize = 32;
/// No key below this is lone. A constructor without items allocates no more than this ahead, so what
/// it has learned does not decide where a key goes.
pub(super) const MIN_LONE_KEY: usize = 10;
/// Arrays of up to this capacity are not worth shrinking. It is also more than any constructor
/// learns to allocate ahead, so larger ones grow at the same keys in every tier.
const SMALL_CAPACITY: usize = 64;

#[inline(always)]
pub(super) fn size_for(capacity: usize) -> usize {
    capacity * ELEMENT_SIZE
}

pub(super) fn capacity_of(size: usize) -> usize {
    size / ELEMENT_SIZE
}

impl Table {
    #[inline(always)]
    fn tags(self) -> *mut Tag {
        self.elements.get().wrapping_add(self.capacity.get() as usize).cast()
    }

    /// `index` must be below the capacity.
    #[inline(always)]
    pub fn element_place(self, index: usize) -> Place {
        Place { tag: self.tags().wrapping_add(index), bits: self.elements.get().wrapping_add(index) }
    }

    /// One more than the highest key that the array may have a value for.
    #[inline(always)]
    pub fn array_end(self) -> usize {
        self.end.get() as usize
    }

    /// A set that includes the tags of the elements from 1 up to [`Table::array_end`].
    #[inline(always)]
    pub fn kinds(self) -> TagSet {
        self.get_ref().kinds.get()
    }

    /// The element, which may be nil, if `key` is below the array's end.
    #[inline(always)]
    pub fn element(self, key: i64) -> Option<Value> {
        ((key as u64) < self.end.get().into()).then(|| self.element_place(key as usize).get())
    }

    /// The place of an element from 1 up to the array's end.
    #[inline(always)]
    pub fn item(self, key: i64) -> Option<Place> {
        (key > 0 && key < self.end.get().into()).then(|| self.element_place(key as usize))
    }

    /// Notes that an element from 1 on has `tag`, and returns the kinds.
    #[inline(always)]
    pub fn add_kind(self, tag: Tag) -> TagSet {
        self.kinds.set(self.kinds().union(TagSet::kind_of(tag)));
        self.kinds()
    }

    /// Drops the kinds that the array no longer holds, and returns whether there were any. Compiled code
    /// relies on kinds only growing between its calls, so this must not happen at a safepoint.
    pub fn narrow_kinds(self) -> bool {
        let items = self.used_tags().get(1..).unwrap_or_default();
        // Without an early exit, each search takes a few vector instructions for many tags.
        let is_held = |&kind: &Tag| {
            items.chunks(64).any(|block| block.iter().fold(false, |any, &tag| any | (tag == kind)))
        };
        let held =
            self.kinds().iter().filter(is_held).map(TagSet::kind_of).fold(TagSet::EMPTY, TagSet::union);
        self.kinds.replace(held) != held
    }

    pub(super) fn used_tags<'a>(self) -> &'a [Tag] {
        if self.end.get() == 0 {
            return &[];
        }
        // SAFETY: the tags below `end` are initialised.
        unsafe { std::slice::from_raw_parts(self.tags(), self.array_end()) }
    }

    /// The first key from `start` on that has a value in the array, or else the array's end.
    #[inline]
    pub(super) fn next_item(self, start: usize) -> usize {
        const BLOCK: usize = 64;
        let tags = self.used_tags();
        let is_item = |&tag: &Tag| tag != Tag::Nil;
        if tags.get(start).is_none_or(is_item) {
            return start;
        }
        // Without an early exit, the test of a whole block takes a few vector instructions.
        let is_empty =
            |block: &&[Tag; BLOCK]| block.iter().fold(0, |any, &tag| any | tag as u8) == Tag::Nil as u8;
        let near = start + BLOCK.min(tags.len() - start) / 4;
        if let Some(offset) = tags[start..near].iter().position(is_item) {
            return start + offset;
        }
        let far = near + BLOCK * tags[near..].as_chunks().0.iter().take_while(is_empty).count();
        tags[far..].iter().position(is_item).map_or(tags.len(), |offset| far + offset)
    }

    /// Spares traversals an array whose items have all been removed, as a queue leaves it behind.
    pub(super) fn end_array_if_emptied(self) {
        let end = self.array_end();
        if end > SMALL_CAPACITY && self.used_tags()[end - 1] == Tag::Nil && self.next_item(1) == end {
            self.end.set(1);
            self.kinds.set(TagSet::EMPTY);
        }
    }

    /// Stores in the array if `key` is below its capacity. The caller runs the barrier.
    #[inline(always)]
    pub(crate) fn try_set_element(self, key: i64, value: Value) -> bool {
        if key as u64 >= self.capacity.get().into() {
            return false;
        }
        let (index, end) = (key as usize, self.array_end());
        if value.is_nil() && index + 1 >= end && index != 0 {
            self.end.set(end.min(index) as u32);
            return true;
        }
        if index >= end {
            if index > end {
                self.header.set(Header::SKIPPED);
                self.extend_to(index);
            }
            self.end.set(index as u32 + 1);
        }
        self.element_place(index).set(value);
        if index != 0 {
            self.add_kind(value.tag);
        }
        true
    }

    /// Fills the elements from the end up to `index`, which is below the capacity, with nil.
    #[inline(always)]
    fn extend_to(self, index: usize) {
        let end = self.array_end();
        if index > end {
            // SAFETY: the range is within the capacity.
            unsafe { self.tags().add(end).write_bytes(Tag::Nil as u8, index - end) };
            self.add_kind(Tag::Nil);
        }
    }

    /// The end of the elements that may refer to objects. The kinds say nothing of key zero.
    #[inline(always)]
    pub(crate) fn reference_end(self) -> usize {
        if self.kinds().overlaps(TagSet::REFERENCE) { self.array_end() } else { self.array_end().min(1) }
    }

    /// Whether the array is large, and at least three quarters of it lie past its end. For this the
    /// end moves back over removed elements, unless that could change what `#` gives.
    #[inline(always)]
    pub(crate) fn is_mostly_unused(self) -> bool {
        let capacity = self.capacity.get() as usize;
        if capacity <= SMALL_CAPACITY {
            return false;
        }
        if self.kinds().contains(Tag::Nil) && !self.header.has(Header::LISTED) {
            self.trim_removed_elements();
        }
        self.array_end() <= capacity / 4
    }

    fn trim_removed_elements(self) {
        let items = &self.used_tags()[1..];
        let count = items.iter().rposition(|&tag| tag != Tag::Nil).map_or(0, |last| last + 1);
        if count < self.capacity.get() as usize / 4 && !items[..count].contains(&Tag::Nil) {
            self.end.set(count as u32 + 1);
        }
    }

    /// Whether storing at `key`, which is past the capacity, should grow the array.
    fn should_grow_for(self, key: i64) -> bool {
        let (key, end) = (key as usize, self.array_end());
        let is_dense = || {
            !self.kinds().contains(Tag::Nil)
                || self.used_tags().iter().filter(|&&tag| tag != Tag::Nil).count() >= end / 4
        };
        key < SMALL_KEYS || key == end && key < MAX_CAPACITY && is_dense()
    }

    /// The greatest capacity whose new part the dictionary's keys, with `key`, would fill to a quarter.
    pub(super) fn capacity_for_sparse_keys(self, keys: impl Iterator<Item = Value>) -> Option<usize> {
        let mut counts = [0usize; MAX_CAPACITY.ilog2() as usize];
        for key in keys.filter_map(Value::as_int).filter(|&key| key > 0 && (key as usize) < MAX_CAPACITY) {
            counts[key.ilog2() as usize] += 1;
        }
        let (mut below, mut best) = (0, None);
        for (magnitude, count) in counts.into_iter().enumerate().filter(|&(_, count)| count != 0) {
            below += count;
            let capacity = 2usize << magnitude;
            if below * 4 >= capacity.saturating_sub(self.capacity.get() as usize) {
                best = Some(capacity);
            }
        }
        best
    }
}

impl Heap {
    /// `table[key] = value`, without metamethods.
    #[inline(always)]
    pub fn set_int(&mut self, table: Table, key: i64, value: Value) -> Result<(), OutOfMemory> {
        if table.try_set_element(key, value) {
            self.memory.barrier(table, value);
            return Ok(());
        }
        self.set_past_capacity(table, key, value)
    }

    fn set_past_capacity(&mut self, table: Table, key: i64, value: Value) -> Result<(), OutOfMemory> {
        let is_new = || table.dict().is_none_or(|dict| dict.find(key.into()).is_none());
        let is_near = key as usize <= table.array_end().max(SMALL_KEYS);
        if !value.is_nil() && self.would_be_lone(table, key) {
            // Any room that the constructor left goes, so that the next key moves this one to an array.
            table.elements.set(std::ptr::null_mut());
            table.capacity.set(0);
            table.end.set(0);
            table.kinds.set(TagSet::EMPTY);
        } else if !value.is_nil() && is_near && is_new() && table.should_grow_for(key) {
            if key as usize > SMALL_CAPACITY {
                table.header.clear(Header::LISTED);
            }
            let lone_key = table.dict().and_then(|dict| dict.entries().first()?.key().as_int());
            let lone_key = lone_key.map(|key| key as usize).filter(|&key| key < SMALL_KEYS);
            let highest = lone_key.unwrap_or(0).max(key as usize);
            self.reserve_array(table, (highest.next_power_of_two().max(4) + 1).min(MAX_CAPACITY))?;
            if let (Some(_), Some(dict)) = (lone_key, table.dict()) {
                self.drop_dict_if_empty(table, dict);
            }
            return self.set_int(table, key, value);
        }
        self.set_in_dict(table, key.into(), value)
    }

    /// Whether `key`, which is past the capacity, is small and would be alone in the table.
    fn would_be_lone(&self, table: Table, key: i64) -> bool {
        (MIN_LONE_KEY..SMALL_KEYS).contains(&(key as usize))
            && table.capacity.get() as usize <= MIN_LONE_KEY
            && matches!(table.used_tags(), [] | [Tag::Nil])
            && !table.header.has(Header::LISTED)
            && table.dict().is_none()
            && self.shapes[table.shape()].keys().is_empty()
    }

    /// [`Heap::set_int`], if that changes nothing but the array part. Returns whether it stored.
    pub fn try_set_in_array(&mut self, table: Table, key: i64, value: Value) -> bool {
        let stays_in_array = (key as u64) < table.capacity.get().into()
            || table.dict().is_none_or(|dict| !dict.has_int_keys())
                && (value.is_nil() || table.should_grow_for(key) && !self.would_be_lone(table, key));
        stays_in_array && self.set_int(table, key, value).is_ok()
    }

    /// Copies the elements at `source` to start at `destination`, if both are within the array's
    /// end and neither includes key zero. Returns whether it did.
    pub fn copy_elements_within(&mut self, table: Table, source: Range<usize>, destination: usize) -> bool {
        let fits = source.start.min(destination) >= 1
            && source.start <= source.end
            && source.end.max(destination.saturating_add(source.len())) <= table.array_end();
        if fits {
            self.note_shift(table, source.clone(), destination);
            // SAFETY: both ranges are initialised.
            unsafe {
                let elements = table.elements.get();
                elements.add(destination).copy_from(elements.add(source.start), source.len());
                table.tags().add(destination).copy_from(table.tags().add(source.start), source.len());
            }
        }
        fits
    }

    /// Stores `values` at the keys from `first` on, and keeps trailing nils within the array's end,
    /// which is how `{1, nil, 3}` comes to have length 3.
    pub fn store_list(&mut self, table: Table, first: usize, values: &[Value]) -> Result<(), OutOfMemory> {
        let end = first + values.len();
        if values.is_empty() {
            return Ok(());
        }
        // A collection in the middle of a long constructor may have taken back the room that it asked for.
        let has_lost_room = table.header.has(Header::SHRUNK) && end > table.capacity.get() as usize;
        self.reserve_array(table, if has_lost_room { 2 * end } else { end })?;
        table.extend_to(first);
        let mut kinds = table.kinds();
        for (index, &value) in (first..).zip(values) {
            table.element_place(index).set(value);
            kinds = kinds.union(TagSet::kind_of(value.tag));
        }
        table.kinds.set(kinds);
        table.end.set(table.end.get().max(end as u32));
        if table.header.has(Header::SCANNED) {
            values.iter().for_each(|&value| self.memory.barrier(table, value));
        }
        Ok(())
    }

    /// Makes room in the array for the keys below `capacity`.
    #[inline(always)]
    pub(crate) fn reserve_array(&mut self, table: Table, capacity: usize) -> Result<(), OutOfMemory> {
        if capacity > table.capacity.get() as usize { self.resize_array(table, capacity) } else { Ok(()) }
    }

    /// Gives back the memory of an array for which [`Table::is_mostly_unused`] holds.
    pub(crate) fn shrink_array(&mut self, table: Table) {
        table.header.set(Header::SHRUNK);
        // Without room for the smaller buffer, the larger one stays.
        let _ = self.resize_array(table, 2 * table.array_end());
    }

    /// `capacity` is at least the array's end.
    fn resize_array(&mut self, table: Table, capacity: usize) -> Result<(), OutOfMemory> {
        if capacity > MAX_CAPACITY {
            return Err(OutOfMemory);
        }
        let size = size_for(capacity);
        let capacity = if size <= MAX_SMALL_SIZE { capacity_of(cell_size(size)) } else { capacity };
        let (old, old_capacity, end) =
            (table.elements.get(), table.capacity.get() as usize, table.array_end());
        // SAFETY: each buffer has `end` payloads at its start, and room for `end` tags after its capacity.
        let elements = unsafe {
            if size_for(old_capacity) > MAX_SMALL_SIZE && capacity > old_capacity {
                let new = self
                    .memory
                    .grow_large(old.cast(), size_for(old_capacity), size_for(capacity))?
                    .cast::<u64>();
                new.add(capacity).cast::<Tag>().copy_from(new.add(old_capacity).cast(), end);
                new
            } else {
                let new = self.memory.allocate(size_for(capacity))?.cast::<u64>();
                if end == 0 {
                    new.add(capacity).cast::<Tag>().write(Tag::Nil);
                } else {
                    new.copy_from_nonoverlapping(old, end);
                    new.add(capacity).cast::<Tag>().copy_from_nonoverlapping(table.tags(), end);
                }
                self.memory.discard(old.cast(), size_for(old_capacity));
                new
            }
        };
        table.elements.set(elements);
        table.capacity.set(capacity as u32);
        table.end.set(end.max(1) as u32);
        self.memory.remember_buffers(table);
        if let Some(dict) = table.dict().filter(|dict| dict.has_int_keys()) {
            dict.move_int_keys(|key, value| table.try_set_element(key, value));
            self.note_rearrangement(table);
        }
        Ok(())
    }
}
