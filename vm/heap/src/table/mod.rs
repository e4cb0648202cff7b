//! Tables: their layout, and access without metamethods.
//!
//! Small non-negative integer keys live in the [array part](array). The rest take one of three forms:
//!
//! - **Slots.** A [shape](shape) shared by similar tables lists the string keys, and the table holds
//!   only values: a constructor's fields inline, later ones in an overflow buffer.
//! - **Dictionary.** A [hash table](dict), once a key is not a constant string or there are too many.
//! - **Singleton.** A dictionary with a shape of its own, whose fields can be [watched](singleton).
//!
//! Storing nil keeps the key in every form, and a change of form keeps the order of the keys, so a
//! traversal survives both.

mod array;
mod border;
mod construct;
mod dict;
mod directory;
mod lookup;
mod meta;
mod shape;
mod singleton;
mod traverse;
mod verify;

use std::cell::Cell;
use std::ops::Range;

use moontide_bytecode::number::float_to_int;

pub use construct::TablePlan;
pub use dict::{Dict, Entry};
pub use directory::{Directory, KeyList};
pub use lookup::Lookup;
pub(crate) use lookup::Lookups;
pub use meta::{Inherited, Meta};
pub(crate) use shape::Shapes;
pub use shape::{Fields, Shape, ShapeId, Slot};

use crate::memory::{Gc, Header, Memory, OutOfMemory};
use crate::object::Str;
use crate::value::{Tag, TagSet, Unpacked, Value};
use crate::{Field, Heap, field};

/// The inline slots follow, and then perhaps the first overflow buffer and array part.
#[repr(C)]
pub struct TableObject {
    header: Header,
    /// How many slots the overflow buffer holds, or [`TableObject::DICTIONARY`].
    overflow: Cell<u8>,
    /// Includes the tag of every element from 1 up to `end`.
    kinds: Cell<TagSet>,
    shape: Cell<ShapeId>,
    /// Zero, a table, or `index | ELIDED` for a private `{__index = index}` that nobody has asked for yet.
    metatable: Cell<usize>,
    /// `capacity` payloads, then as many tags, for the keys from zero on.
    elements: Cell<*mut u64>,
    /// Elements from here on are nil, and uninitialised. Zero only if `capacity` is.
    end: Cell<u32>,
    /// No key below this is in the dictionary.
    capacity: Cell<u32>,
    /// The overflow buffer or the dictionary; null if `overflow` is zero.
    extra: Cell<*mut u8>,
}

impl TableObject {
    pub const OVERFLOW: Field<u8> = field!(TableObject, overflow);
    pub const KINDS: Field<TagSet> = field!(TableObject, kinds);
    pub const SHAPE: Field<ShapeId> = field!(TableObject, shape);
    pub const METATABLE: Field<usize> = field!(TableObject, metatable);
    pub const ELEMENTS: Field<*mut u64> = field!(TableObject, elements);
    pub const END: Field<u32> = field!(TableObject, end);
    pub const CAPACITY: Field<u32> = field!(TableObject, capacity);
    pub const EXTRA: Field<*mut u8> = field!(TableObject, extra);

    pub const DICTIONARY: u8 = u8::MAX;
    pub const ELIDED: usize = 1;
}

pub type Table = Gc<TableObject>;

/// Why a table refuses a store.
#[derive(Clone, Copy, Debug)]
pub enum StoreError {
    NilKey,
    NanKey,
    OutOfMemory,
}

impl From<OutOfMemory> for StoreError {
    fn from(_: OutOfMemory) -> StoreError {
        StoreError::OutOfMemory
    }
}

/// Where a value is stored.
#[derive(Clone, Copy)]
pub struct Place {
    tag: *mut Tag,
    bits: *mut u64,
}

impl Place {
    #[inline(always)]
    pub fn get(self) -> Value {
        // SAFETY: a place is made for a slot that exists, and used before its table changes form.
        unsafe { Value { bits: *self.bits, tag: *self.tag } }
    }

    #[inline(always)]
    pub fn set(self, value: Value) {
        // SAFETY: as in `get`.
        unsafe {
            *self.bits = value.bits;
            *self.tag = value.tag;
        }
    }
}

impl Table {
    #[inline(always)]
    pub fn shape(self) -> ShapeId {
        self.get_ref().shape.get()
    }

    #[inline(always)]
    pub fn has_metatable(self) -> bool {
        self.metatable.get() != 0
    }

    #[inline(always)]
    pub fn dict(self) -> Option<Dict> {
        (self.overflow.get() == TableObject::DICTIONARY).then(|| Dict::at(self.extra.get()))
    }

    /// `slot` must be one that the table's shape lists.
    #[inline(always)]
    fn place(self, slot: Slot) -> Place {
        let start = if slot.is_inline { self.as_ptr().cast() } else { self.extra.get() };
        Place {
            tag: start.wrapping_add(slot.tag.into()).cast(),
            bits: start.wrapping_add(slot.bits.into()).cast(),
        }
    }

    /// How many values in the array and the dictionary a scan of the table visits.
    pub(crate) fn scan_length(self) -> usize {
        self.array_end() + self.entries().len()
    }

    /// Those of its dictionary, if it has one. They are valid until the next key is added.
    #[inline(always)]
    pub(crate) fn entries<'a>(self) -> &'a [Entry] {
        self.dict().map_or(&[], Dict::entries)
    }

    /// `table[key]`, without metamethods.
    #[inline(always)]
    pub fn get_int(self, key: i64) -> Value {
        self.element(key).unwrap_or_else(|| self.get_sparse(key))
    }

    fn get_sparse(self, key: i64) -> Value {
        let Some(dict) = self.dict() else { return Value::NIL };
        dict.get(key.into())
    }

    fn get_non_string(self, key: Value) -> Value {
        let key = normalize(key);
        match (key.as_int(), self.dict()) {
            (Some(key), _) => self.get_int(key),
            (None, Some(dict)) => dict.get(key),
            (None, None) => Value::NIL,
        }
    }

    /// Visits the address and size of each allocation that the table owns.
    #[inline(always)]
    pub(crate) fn for_each_buffer(self, mut visit: impl FnMut(usize, usize)) {
        let mut visit = |buffer: usize, size| {
            if size != 0 && !Memory::is_inside(self.address(), buffer) {
                visit(buffer, size);
            }
        };
        visit(self.elements.get() as usize, array::size_for(self.capacity.get() as usize));
        let extra_size = self.dict().map_or(Slot::size_for(self.overflow.get().into()), Dict::size);
        visit(self.extra.get() as usize, extra_size);
    }

    /// The places of a table in slot form, in the order of its shape's keys.
    #[inline(always)]
    pub fn places(self, inline: usize, overflow: usize) -> impl Iterator<Item = Place> {
        let slots = (0..inline).map(|index| Slot::new(index, true));
        slots.chain((0..overflow).map(|index| Slot::new(index, false))).map(move |slot| self.place(slot))
    }
}

/// Floats with an integer value stand for that integer.
#[inline(always)]
fn normalize(key: Value) -> Value {
    key.as_float().and_then(float_to_int).map_or(key, Value::from)
}

impl Heap {
    /// `table[key]`, without metamethods.
    #[inline(always)]
    pub fn raw_get(&self, table: Table, key: impl Into<Value>) -> Value {
        let key = key.into();
        match key.as_str() {
            Some(key) => self.raw_get_str(table, key),
            None => table.get_non_string(key),
        }
    }

    #[inline(always)]
    pub fn raw_get_str(&self, table: Table, key: Str) -> Value {
        match table.dict() {
            Some(dict) if key.is_short() => dict.get_short(key),
            Some(dict) => dict.get(key.into()),
            None => self.shapes[table.shape()].find(key).map_or(Value::NIL, |slot| table.place(slot).get()),
        }
    }

    /// `table[key] = value`, without metamethods.
    #[inline]
    pub fn store(
        &mut self,
        table: Table,
        key: impl Into<Value>,
        value: impl Into<Value>,
    ) -> Result<(), StoreError> {
        let (key, value) = (normalize(key.into()), value.into());
        match key.unpack() {
            Unpacked::Int(key) => Ok(self.set_int(table, key, value)?),
            Unpacked::Nil => Err(StoreError::NilKey),
            Unpacked::Float(key) if key.is_nan() => Err(StoreError::NanKey),
            Unpacked::Str(name) if self.try_set_slot(table, name, value) => Ok(()),
            _ => Ok(self.set_in_dict(table, key, value)?),
        }
    }

    /// [`Heap::store`] for a key that the program spells out, and that similar tables will have too.
    pub fn set_field(&mut self, table: Table, key: Str, value: impl Into<Value>) -> Result<(), OutOfMemory> {
        let value = value.into();
        if self.try_set_slot(table, key, value) {
            return Ok(());
        }
        match self.shape_with_key(table.shape(), key) {
            Some((shape, slot)) => {
                self.add_slot(table, shape, slot, value);
                Ok(())
            }
            None => self.set_in_dict(table, key.into(), value),
        }
    }

    /// Stores a value for which the table's shape has a slot already, and returns whether it has.
    #[inline(always)]
    pub fn try_set_slot(&mut self, table: Table, key: Str, value: Value) -> bool {
        if table.dict().is_some() {
            return false;
        }
        let shape = &self.shapes[table.shape()];
        let Some(slot) = shape.find(key).filter(|_| !shape.is_sealed()) else { return false };
        table.place(slot).set(value);
        self.memory.barrier(table, value);
        true
    }

    /// Gives `table` the next shape, whose last key is in `slot`.
    #[inline(always)]
    fn add_slot(&mut self, table: Table, shape: ShapeId, slot: Slot, value: Value) {
        if slot.index >= table.overflow.get() {
            self.grow_overflow(table);
        }
        self.set_shape(table, shape);
        table.place(slot).set(value);
        self.memory.barrier(table, value);
    }

    /// Makes room for one more field in a table in slot form whose overflow buffer is full.
    pub fn grow_overflow(&mut self, table: Table) {
        let old = usize::from(table.overflow.get());
        let new = (2 * old + 1).clamp(3, shape::MAX_SLOTS);
        let buffer = self.memory.allocate_small(Slot::size_for(new));
        if old != 0 {
            // SAFETY: both buffers hold at least `old` slots, at the same offsets.
            unsafe { buffer.copy_from_nonoverlapping(table.extra.get(), Slot::size_for(old)) };
        }
        table.extra.set(buffer);
        table.overflow.set(new as u8);
        self.memory.remember_buffers(table);
    }

    /// Removes the values of a weak table that `is_dead`, from its slots and from the given runs of
    /// elements and entries, as far as it has those. Returns whether there were any.
    #[inline]
    pub(crate) fn clear_values(
        &mut self,
        table: Table,
        elements: impl DoubleEndedIterator<Item = Range<usize>>,
        entries: impl Iterator<Item = Range<usize>>,
        is_dead: impl Fn(Value) -> bool,
    ) -> bool {
        let mut cleared = false;
        // The highest key comes first, so that the array's end can move back.
        for run in elements.rev() {
            for key in (run.start..run.end.min(table.reference_end())).rev() {
                if is_dead(table.element_place(key).get()) {
                    cleared = table.try_set_element(key as i64, Value::NIL);
                }
            }
        }
        let (inline, overflow) = self.shapes[table.shape()].slot_counts();
        for place in table.places(inline, overflow).filter(|place| is_dead(place.get())) {
            place.set(Value::NIL);
            cleared = true;
        }
        for run in entries {
            let run = table.entries().iter().take(run.end).skip(run.start);
            for entry in run.filter(|entry| is_dead(entry.value())) {
                self.set_entry(table, entry, Value::NIL);
                cleared = true;
            }
        }
        cleared
    }
}
