//! Loads and stores, of words and of Lua values.

use moontide_heap::object::HostObject;
use moontide_heap::table::Entry;
use moontide_heap::{self as heap, Str, Tag, TagSet};
use moontide_ir::{Alias, NodeId, Width};
use moontide_vm::tier::Transfer;
use smallvec::SmallVec;

use super::layout::{Field, Group};
use super::value::{Payload, Val};
use super::{Emitter, Word};

/// The tests that make an access safe.
pub(crate) type Proofs = SmallVec<[NodeId; 3]>;

/// Where a tag or a payload is.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub field: Field,
    pub base: NodeId,
    pub index: Option<NodeId>,
}

/// Where a Lua value is.
#[derive(Clone)]
pub(crate) struct Place {
    pub tag: Address,
    pub payload: Address,
    pub proofs: Proofs,
}

impl Place {
    /// The value whose tag and payload are these fields of the object at `base`.
    pub(crate) fn at(
        base: NodeId,
        (tag, payload): (heap::Field<Tag>, heap::Field<u64>),
        classes: (Alias, Alias),
        proofs: Proofs,
    ) -> Place {
        let address = |field| Address { field, base, index: None };
        Place {
            tag: address(Field::in_class(classes.0, tag)),
            payload: address(Field::in_class(classes.1, payload)),
            proofs,
        }
    }
}

impl Emitter {
    /// A small number for anything that names alias classes, such as a key's address.
    pub(crate) fn alias_id(&mut self, name: u64) -> u32 {
        let next = self.alias_ids.len() as u32;
        *self.alias_ids.entry(name).or_insert(next)
    }

    pub(crate) fn load_at(&mut self, Address { field, base, index }: Address, proofs: &[NodeId]) -> NodeId {
        self.b.load(field.alias, field.width, field.offset as i32, base, index, proofs)
    }

    pub(crate) fn store_at(&mut self, Address { field, base, index }: Address, value: impl Word) {
        let value = self.word(value);
        self.b.store(field.alias, field.width, field.offset as i32, base, index, value);
    }

    /// Loads a field of an object whose type is known.
    pub(crate) fn load(&mut self, object: Val, field: Field) -> NodeId {
        self.load_at(Address { field, base: object.word(), index: None }, object.proof.as_slice())
    }

    pub(crate) fn store(&mut self, object: Val, field: Field, value: impl Word) {
        self.store_at(Address { field, base: object.word(), index: None }, value);
    }

    /// A word at a fixed address outside the heap.
    pub(crate) fn global(&mut self, group: Group, address: usize) -> Address {
        let field = Field::first::<usize>(group.class(self.alias_id(address as u64)));
        Address { field, base: self.word(address), index: None }
    }

    /// Loads a value that may have any of `tags`.
    pub(crate) fn load_value(&mut self, place: &Place, tags: TagSet) -> Val {
        let (tag, word) =
            (self.load_at(place.tag, &place.proofs), self.load_at(place.payload, &place.proofs));
        self.tagged(tags, tag, word)
    }

    /// Loads the payload of a value that is known to have `tag`.
    pub(crate) fn load_payload(&mut self, place: &Place, tag: Tag) -> Val {
        if tag == Tag::Float {
            let field = Field { width: Width::F64, ..place.payload.field };
            let float = self.load_at(Address { field, ..place.payload }, &place.proofs);
            return self.float_val(float);
        }
        let word = self.load_at(place.payload, &place.proofs);
        // The payload is an object only because of the tests that the place depends on, and it is loaded after them.
        self.with_tag(tag, word)
    }

    pub(crate) fn store_payload(&mut self, place: &Place, val: Val) {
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

    pub(crate) fn store_value(&mut self, place: &Place, val: Val) {
        self.store_at(place.tag, val.tag);
        self.store_payload(place, val);
    }

    /// Subtracts from a counter of the JIT's, and returns what is left.
    pub(crate) fn count_down(&mut self, address: usize, amount: i64) -> NodeId {
        let counter = self.global(Group::Counter, address);
        let count = self.load_at(counter, &[]);
        let left = self.sub(count, amount);
        self.store_at(counter, left);
        left
    }

    /// The first upvalue of a host function, which `proof` has shown to be an intrinsic that has one. Changing
    /// it drops all code.
    pub(crate) fn load_upvalue_of_intrinsic(&mut self, host: Val, proof: Option<NodeId>) -> Val {
        let (tag, payload) = Transfer::value_fields(0);
        let (tag, payload) = (tag.shifted(HostObject::UPVALUES), payload.shifted(HostObject::UPVALUES));
        let classes =
            (Group::Immutable.class(tag.offset as u32), Group::Immutable.class(payload.offset as u32));
        let proofs = host.proof.into_iter().chain(proof).collect();
        self.load_value(&Place::at(host.word(), (tag, payload), classes, proofs), TagSet::ANY)
    }

    /// An entry of one of the VM's tables of strings.
    pub(crate) fn name_at(&mut self, table: usize, index: NodeId, proof: Option<NodeId>) -> Val {
        let field = Field::first::<Str>(Group::Immutable.class(u32::MAX));
        let address = Address { field, base: self.word(table), index: Some(index) };
        let string = self.load_at(address, proof.as_slice());
        self.with_tag(Tag::Str, string)
    }

    /// The value of the entry at `entry`.
    pub(crate) fn entry_place(&mut self, entry: NodeId, proofs: Proofs) -> Place {
        let classes = (Group::FieldTag.class(u32::MAX), Group::Field.class(u32::MAX));
        let mut place = Place::at(entry, (Entry::TAG, Entry::BITS), classes, proofs);
        // With an index, the optimizer does not conclude from offsets alone that entries differ.
        place.tag.index = Some(self.word(0));
        place.payload.index = place.tag.index;
        place
    }
}
