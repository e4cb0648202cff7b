//! Passing values by the calling convention of [`moontide_vm::tier`].

use moontide_heap::{Tag, TagSet};
use moontide_ir::NodeId;
use moontide_vm::tier::{Packed, Transfer};
use smallvec::SmallVec;

use super::Emitter;
use super::layout::{Field, Group};
use super::memory::{Address, Place, Proofs};
use super::value::{List, Payload, Val};

/// Arguments or results as they arrive. What is expected of them is checked by one comparison.
pub(crate) struct Incoming {
    pub tags: NodeId,
    pub payloads: SmallVec<[NodeId; 3]>,
    pub mask: u64,
    pub expected: u64,
    pub proof: Option<NodeId>,
}

impl Incoming {
    pub(crate) fn new(tags: NodeId, payloads: &[NodeId]) -> Incoming {
        Incoming { tags, payloads: payloads.into(), mask: 0, expected: 0, proof: None }
    }

    fn expect_byte(&mut self, index: usize, value: u64) {
        self.mask |= 0xff << (8 * index);
        self.expected |= value << (8 * index);
    }

    fn expected_byte(&self, index: usize) -> Option<u64> {
        (self.mask >> (8 * index) & 1 != 0).then_some(self.expected >> (8 * index) & 0xff)
    }

    pub(crate) fn expect_tag(&mut self, index: usize, tag: Tag) {
        if index < Packed::TAGS {
            self.expect_byte(index, tag as u64);
        }
    }

    /// `count` is below [`Packed::MANY`].
    pub(crate) fn expect_count(&mut self, count: usize) {
        self.expect_byte(Packed::TAGS, count as u64);
    }

    pub(crate) fn has_expectations(&self) -> bool {
        self.mask != 0
    }
}

impl Emitter {
    /// The transfer buffer's place for the value at `index`.
    pub(crate) fn transfer_place(&mut self, index: usize) -> Place {
        let base = self.word(self.addresses.transfer + Transfer::VALUES.offset);
        Place::at(
            base,
            Transfer::value_fields(index),
            (Group::Transfer.class(0), Group::Transfer.class(1)),
            Proofs::new(),
        )
    }

    fn transfer_count(&mut self) -> Address {
        let field = Field::in_class(Group::Transfer.class(2), Transfer::COUNT);
        Address { field, base: self.word(self.addresses.transfer), index: None }
    }

    /// Stores the operands of a helper.
    pub(crate) fn pass_operands(&mut self, operands: &[Val]) {
        for (index, &operand) in operands.iter().enumerate() {
            let place = self.transfer_place(index);
            self.store_value(&place, operand);
        }
    }

    /// Passes a list, and returns its packed tags and the first `N` payloads. A list that ends in a pack
    /// and has no bound is left to the VM.
    pub(crate) fn pass_list<const N: usize>(&mut self, list: &List) -> Option<(NodeId, [NodeId; N])> {
        if list.pack.is_none() {
            return Some(self.pass(&list.values));
        }
        let bounded = self.bounded(list)?;
        let (tags, payloads) = self.pass(&bounded.padded);
        // The padding has the tags that the convention wants past the end, so only the count is wrong.
        let padding = self.sub(bounded.padded.len(), bounded.count);
        let excess = self.shl(padding, u64::from(Packed::COUNT_SHIFT));
        Some((self.sub(tags, excess), payloads))
    }

    fn pass<const N: usize>(&mut self, values: &[Val]) -> (NodeId, [NodeId; N]) {
        let mut known = (values.len().min(Packed::MANY) as u64) << Packed::COUNT_SHIFT;
        let mut unknown = self.word(0);
        for (index, &val) in values.iter().enumerate() {
            let place = self.transfer_place(index);
            match val.tags.single() {
                _ if index >= Packed::TAGS => self.store_at(place.tag, val.tag),
                Some(tag) => known |= (tag as u64) << (8 * index),
                None => {
                    let shifted = self.shl(val.tag, 8 * index);
                    unknown = self.or(unknown, shifted);
                }
            }
            if index >= N {
                self.store_payload(&place, val);
            }
        }
        if values.len() >= Packed::MANY {
            let count = self.transfer_count();
            self.store_at(count, values.len());
        }
        let absent = Val { payload: Payload::None, ..self.nil() };
        (
            self.or(unknown, known),
            std::array::from_fn(|index| self.bits(values.get(index).copied().unwrap_or(absent))),
        )
    }

    /// The count, if that is below [`Packed::MANY`]. Otherwise it is at least that.
    pub(crate) fn small_incoming_count(&mut self, incoming: &Incoming) -> NodeId {
        self.shr_u(incoming.tags, u64::from(Packed::COUNT_SHIFT))
    }

    pub(crate) fn incoming_count(&mut self, incoming: &Incoming) -> NodeId {
        let (count, stored) = (self.small_incoming_count(incoming), self.transfer_count());
        let (is_exact, stored) = (self.lt(count, Packed::MANY), self.load_at(stored, &[]));
        self.select(is_exact, count, stored)
    }

    /// The value at `index`, or nil if there are not that many.
    pub(crate) fn incoming_value(&mut self, incoming: &Incoming, index: usize) -> Val {
        let place = self.transfer_place(index);
        let word = incoming.payloads.get(index).copied().unwrap_or_else(|| self.load_at(place.payload, &[]));
        if index >= Packed::TAGS {
            let count = self.incoming_count(incoming);
            let (exists, tag) = (self.lt(index, count), self.load_at(place.tag, &[]));
            let tag = self.select(exists, tag, Tag::Nil);
            return self.tagged(TagSet::ANY, tag, word);
        }
        if let Some(tag) = incoming.expected_byte(index) {
            return Val { proof: incoming.proof, ..self.with_tag(Tag::from_bits(tag), word) };
        }
        let shifted = self.shr_u(incoming.tags, 8 * index);
        let tag = self.and(shifted, 0xff);
        self.tagged(TagSet::ANY, tag, word)
    }
}
