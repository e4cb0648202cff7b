//! The heap as the IR sees it: an alias class, a width and an offset for everything that code touches.

use moontide_heap::memory::Header;
use moontide_heap::object::{ClosureObject, StrObject};
use moontide_heap::table::TableObject;
use moontide_heap::{Tag, TagSet};
use moontide_ir::{Alias, Groups, NodeId, Width};
use smallvec::SmallVec;

use super::Lifter;
use super::emit::Word;
use super::value::{Payload, Val};

/// The alias groups.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Group {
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
}

impl Group {
    pub(super) const fn class(self, id: u32) -> Alias {
        Alias { group: self as u8, id }
    }

    pub(super) const fn set(groups: &[Group]) -> Groups {
        match groups {
            [] => Groups::NONE,
            [first, rest @ ..] => Groups::of(*first as u8).union(Group::set(rest)),
        }
    }
}

pub(super) const ARRAYS: Groups = Group::set(&[Group::Array, Group::ElementTag, Group::Element]);
/// All that a table holds.
pub(super) const TABLES: Groups = ARRAYS.union(Group::set(&[Group::Form, Group::FieldTag, Group::Field]));
pub(super) const TRANSFER: Groups = Group::set(&[Group::Transfer]);

/// A part of an object.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub alias: Alias,
    pub width: Width,
    pub offset: usize,
}

impl Field {
    /// A field that is an alias class of its own.
    pub(super) const fn new(group: Group, width: Width, offset: usize) -> Field {
        Field { alias: group.class(offset as u32), width, offset }
    }
}

/// The collector changes these flags, but only the back end's barrier reads them.
pub(super) const HEADER: Field = Field::new(Group::Immutable, Width::U8, 0);
const _: () = assert!(size_of::<Header>() == 1);

pub(super) const SHAPE: Field = Field::new(Group::Form, Width::U32, TableObject::SHAPE);
pub(super) const METATABLE: Field = Field::new(Group::Form, Width::I64, TableObject::METATABLE);
pub(super) const OVERFLOW: Field = Field::new(Group::Form, Width::U8, TableObject::OVERFLOW);
pub(super) const EXTRA: Field = Field::new(Group::Form, Width::I64, TableObject::EXTRA);
pub(super) const KINDS: Field = Field::new(Group::Array, Width::U16, TableObject::KINDS);
pub(super) const ELEMENTS: Field = Field::new(Group::Array, Width::I64, TableObject::ELEMENTS);
pub(super) const END: Field = Field::new(Group::Array, Width::U32, TableObject::END);
pub(super) const CAPACITY: Field = Field::new(Group::Array, Width::U32, TableObject::CAPACITY);
pub(super) const PROTO: Field = Field::new(Group::Immutable, Width::I64, ClosureObject::PROTO);
pub(super) const STRING_LENGTH: Field = Field::new(Group::Immutable, Width::I64, StrObject::LEN);
pub(super) const STRING_BYTES: Field = Field::new(Group::Immutable, Width::U8, StrObject::BYTES);

/// The tests that make an access safe.
pub(super) type Proofs = SmallVec<[NodeId; 3]>;

/// Where a tag or a payload is.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub field: Field,
    pub base: NodeId,
    pub index: Option<NodeId>,
}

/// Where a Lua value is.
#[derive(Clone)]
pub(super) struct Place {
    pub tag: Address,
    pub payload: Address,
    pub proofs: Proofs,
}

impl Place {
    /// The value whose tag and payload are at these offsets from `base`.
    pub(super) fn at(
        base: NodeId,
        (tag, payload): (usize, usize),
        classes: (Alias, Alias),
        proofs: Proofs,
    ) -> Place {
        let address =
            |alias, width, offset| Address { field: Field { alias, width, offset }, base, index: None };
        Place {
            tag: address(classes.0, Width::U8, tag),
            payload: address(classes.1, Width::I64, payload),
            proofs,
        }
    }
}

impl Lifter<'_> {
    /// A small number for anything that names alias classes, such as a key's address.
    pub(super) fn alias_id(&mut self, name: u64) -> u32 {
        let next = self.alias_ids.len() as u32;
        *self.alias_ids.entry(name).or_insert(next)
    }

    pub(super) fn load_at(&mut self, Address { field, base, index }: Address, proofs: &[NodeId]) -> NodeId {
        self.b.load(field.alias, field.width, field.offset as i32, base, index, proofs)
    }

    pub(super) fn store_at(&mut self, Address { field, base, index }: Address, value: impl Word) {
        let value = self.word(value);
        self.b.store(field.alias, field.width, field.offset as i32, base, index, value);
    }

    /// Loads a field of an object whose type is known.
    pub(super) fn load(&mut self, object: Val, field: Field) -> NodeId {
        self.load_at(Address { field, base: object.word(), index: None }, object.proof.as_slice())
    }

    pub(super) fn store(&mut self, object: Val, field: Field, value: impl Word) {
        self.store_at(Address { field, base: object.word(), index: None }, value);
    }

    /// A word at a fixed address outside the heap.
    pub(super) fn global(&mut self, group: Group, address: usize) -> Address {
        let field = Field { alias: group.class(self.alias_id(address as u64)), width: Width::I64, offset: 0 };
        Address { field, base: self.word(address), index: None }
    }

    /// Loads a value that may have any of `tags`.
    pub(super) fn load_value(&mut self, place: &Place, tags: TagSet) -> Val {
        let (tag, word) =
            (self.load_at(place.tag, &place.proofs), self.load_at(place.payload, &place.proofs));
        self.tagged(tags, tag, word)
    }

    /// Loads the payload of a value that is known to have `tag`.
    pub(super) fn load_payload(&mut self, place: &Place, tag: Tag) -> Val {
        if tag == Tag::Float {
            let field = Field { width: Width::F64, ..place.payload.field };
            let float = self.load_at(Address { field, ..place.payload }, &place.proofs);
            return self.float_val(float);
        }
        let word = self.load_at(place.payload, &place.proofs);
        // The payload is an object only because of the tests that the place depends on, and it is loaded after them.
        self.with_tag(tag, word)
    }

    pub(super) fn store_payload(&mut self, place: &Place, val: Val) {
        match val.payload {
            Payload::None => {}
            Payload::Float(float) => {
                self.store_at(
                    Address { field: Field { width: Width::F64, ..place.payload.field }, ..place.payload },
                    float,
                );
            }
            _ => {
                let word = self.bits(val);
                self.store_at(place.payload, word);
            }
        }
    }

    pub(super) fn store_value(&mut self, place: &Place, val: Val) {
        self.store_at(place.tag, val.tag);
        self.store_payload(place, val);
    }

    /// Follows the store of `val` in `object`.
    pub(super) fn barrier(&mut self, object: Val, val: Val) {
        // The objects in the code are old already.
        if val.tags.overlaps(TagSet::REFERENCE) && self.as_constant(val).is_none() {
            let is_reference = self.has_tag_in(val, TagSet::REFERENCE);
            self.b.barrier(object.word(), val.tag, val.word(), is_reference);
        }
        self.note_store(object);
    }

    /// Allocates an object. The caller initialises all but its header.
    pub(super) fn allocate(&mut self, tag: Tag, size: usize, flags: u8) -> Val {
        let address = self.b.alloc(size as u32);
        let object = self.with_tag(tag, address);
        self.store(object, HEADER, usize::from(flags));
        self.allocations += 1;
        self.state.fresh.push(address);
        object
    }
}
