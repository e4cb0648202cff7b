//! The heap as the IR sees it: an alias class, a width and an offset for everything that code touches.
//!
//! Offsets and widths come from the heap's own descriptors. Only the alias classes are chosen here.

use moontide_heap as heap;
use moontide_heap::memory::Header;
use moontide_heap::object::{
    Access, CellObject, ClosureObject, HostObject, NumberType, PlainField, ProtoObject, StrObject,
    ThreadObject, UserdataObject,
};
use moontide_heap::table::{Dict, Entry, KeyList, TableObject};
use moontide_ir::{Alias, Groups, Width};

/// The alias groups.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Group {
    Immutable = Alias::IMMUTABLE,
    /// A table's shape, metatable and overflow buffer.
    Form,
    FieldTag,
    Field,
    /// Where a table's array is, how long, and of what kinds.
    Array,
    ElementTag,
    Element,
    CellTag,
    Cell,
    CellStability,
    Transfer,
    /// The VM's own state, and the registers of the frame that a loop is entered from.
    Machine,
    /// The counters that compiled code keeps.
    Counter,
    /// The host's values in userdata, and their borrows. Only a call that may run any code changes those.
    HostValue,
    /// Where a coroutine is suspended, and the slots of its stack.
    Coroutine,
}

impl Group {
    pub(crate) const fn class(self, id: u32) -> Alias {
        Alias { group: self as u8, id }
    }

    pub(crate) const fn set(groups: &[Group]) -> Groups {
        match groups {
            [] => Groups::NONE,
            [first, rest @ ..] => Groups::of(*first as u8).union(Group::set(rest)),
        }
    }
}

pub(crate) const ARRAYS: Groups = Group::set(&[Group::Array, Group::ElementTag, Group::Element]);
pub(crate) const FIELDS: Groups = Group::set(&[Group::Form, Group::FieldTag, Group::Field]);
/// All that a table holds.
pub(crate) const TABLES: Groups = ARRAYS.union(FIELDS);
pub(crate) const TRANSFER: Groups = Group::set(&[Group::Transfer]);
pub(crate) const MACHINE: Groups = Group::set(&[Group::Machine]);
pub(crate) const COROUTINES: Groups = Group::set(&[Group::Coroutine]);

/// A part of an object.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub alias: Alias,
    pub width: Width,
    pub offset: usize,
}

impl Field {
    /// A field that is an alias class of its own.
    pub(crate) const fn new<T>(group: Group, field: heap::Field<T>) -> Field {
        Field::in_class(group.class(field.offset as u32), field)
    }

    pub(crate) const fn in_class<T>(alias: Alias, field: heap::Field<T>) -> Field {
        let width = const {
            match size_of::<T>() {
                1 => Width::U8,
                2 => Width::U16,
                4 => Width::U32,
                8 => Width::I64,
                _ => panic!("no single load reads this type"),
            }
        };
        Field { alias, width, offset: field.offset }
    }

    /// A `T` right at an address, or the elements of an array of them there.
    pub(crate) const fn first<T>(alias: Alias) -> Field {
        Field::in_class(alias, heap::Field::<T>::at(0))
    }
}

/// The collector changes these flags, but only the back end's barrier reads them.
pub(crate) const HEADER: Field = Field::new(Group::Immutable, heap::Field::<Header>::at(0));

pub(crate) const SHAPE: Field = Field::new(Group::Form, TableObject::SHAPE);
pub(crate) const METATABLE: Field = Field::new(Group::Form, TableObject::METATABLE);
pub(crate) const OVERFLOW: Field = Field::new(Group::Form, TableObject::OVERFLOW);
pub(crate) const EXTRA: Field = Field::new(Group::Form, TableObject::EXTRA);
pub(crate) const KINDS: Field = Field::new(Group::Array, TableObject::KINDS);
pub(crate) const ELEMENTS: Field = Field::new(Group::Array, TableObject::ELEMENTS);
pub(crate) const END: Field = Field::new(Group::Array, TableObject::END);
pub(crate) const CAPACITY: Field = Field::new(Group::Array, TableObject::CAPACITY);
pub(crate) const PROTO: Field = Field::new(Group::Immutable, ClosureObject::PROTO);
pub(crate) const STRING_LENGTH: Field = Field::new(Group::Immutable, StrObject::LEN);
pub(crate) const STRING_BYTES: Field = Field::new(Group::Immutable, StrObject::FIRST_BYTE);

/// A shape's keys stay the same for as long as any table has it.
pub(crate) const SHAPE_KEYS: Field = Field::new(Group::Immutable, KeyList::KEYS);
pub(crate) const INLINE_KEYS: Field = Field::new(Group::Immutable, KeyList::INLINE);
pub(crate) const OVERFLOW_KEYS: Field = Field::new(Group::Immutable, KeyList::OVERFLOW);
pub(crate) const SHAPE_KEY: Field = Field::first::<heap::Str>(Group::Immutable.class(u32::MAX - 1));

pub(crate) const INTRINSIC: Field = Field::new(Group::Immutable, HostObject::INTRINSIC);
pub(crate) const SUSPENSION: Field = Field::new(Group::Coroutine, ThreadObject::SUSPENSION);
pub(crate) const SLOTS: Field = Field::new(Group::Coroutine, ThreadObject::SLOTS);

/// Where compiled code finds a function's code.
pub(crate) const ENTRY: Field = Field::new(Group::Machine, ProtoObject::ENTRY);

pub(crate) const CELL_STABILITY: Field = Field::new(Group::CellStability, CellObject::STABILITY);

pub(crate) const HAS_INT_KEYS: Field = Field::new(Group::Form, Dict::HAS_INT_KEYS);

/// A long string's hash is filled in late. A stale one only makes the search miss, and a miss for
/// a long string is never believed.
pub(crate) const HASH: Field = Field::new(Group::Immutable, StrObject::HASH);
pub(crate) const MASK: Field = dictionary_field(0, Dict::MASK);
pub(crate) const BUCKETS: Field = dictionary_field(1, Dict::BUCKETS);
pub(crate) const KEY: Field = dictionary_field(2, Entry::KEY_BITS);
pub(crate) const KEY_TAG: Field = dictionary_field(3, Entry::KEY_TAG);
pub(crate) const NEXT: Field = dictionary_field(4, Entry::NEXT);
pub(crate) const ENTRY_STABILITY: Field = dictionary_field(5, Entry::STABILITY);

const fn dictionary_field<T>(id: u32, field: heap::Field<T>) -> Field {
    Field::in_class(Group::Form.class(u32::MAX - id), field)
}

/// A closure's cell for one upvalue.
pub(crate) const fn cell_field(index: usize) -> Field {
    Field::new(Group::Immutable, ClosureObject::cell(index))
}

pub(crate) const CLASS: Field = Field::new(Group::Immutable, UserdataObject::CLASS);
pub(crate) const ACCESS: Field = Field::new(Group::Immutable, UserdataObject::ACCESS);
pub(crate) const HOST_VALUE: Field = Field::new(Group::Immutable, Access::ADDRESS);
pub(crate) const BORROWS: Field = Field::in_class(Group::HostValue.class(u32::MAX), Access::BORROWS);

/// A number in a host's value. Two values that overlap are both shared and so never written, which
/// means that fields at different offsets do not alias. The IR reads a single-precision float as its bits.
pub(crate) const fn plain_field(PlainField { offset, number_type, .. }: PlainField) -> Field {
    let width = match number_type {
        NumberType::I8 | NumberType::U8 => Width::U8,
        NumberType::I16 | NumberType::U16 => Width::U16,
        NumberType::I32 | NumberType::U32 | NumberType::F32 => Width::U32,
        NumberType::I64 => Width::I64,
        NumberType::F64 => Width::F64,
    };
    Field { alias: Group::HostValue.class(width as u32), width, offset: offset as usize }
}
