//! Loads with a key that is not a constant string, and the tests that stores share with them.
//!
//! Where an array has held values of one type only, a guard on its kinds replaces the check of
//! every element's tag, and its elements are an alias class of their own.

use moontide_heap::profile::IndexUse;
use moontide_heap::table::{Dict, TableObject};
use moontide_heap::{Event, Tag, TagSet};
use moontide_ir::{NodeId, Width};

use super::layout::{
    Address, CAPACITY, ELEMENTS, END, EXTRA, Field, Group, KINDS, METATABLE, OVERFLOW, Place, Proofs, TABLES,
};
use super::value::{BARE, Val};
use super::{Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;

const NOT_ARRAY: IndexUse = IndexUse::STRING_KEY.and(IndexUse::OTHER_KEY);
pub(super) const PAST_END: IndexUse = IndexUse::OUTSIDE.and(IndexUse::SPARSE);
const ASKS_METATABLE: IndexUse = IndexUse::METATABLE.and(IndexUse::METAMETHOD);
/// How often in each run of the code an access must happen to be worth a second form.
const HOT_FREQUENCY: f64 = 8.0;

impl Lifter<'_> {
    /// The place of an element. `kind` is the tag of all elements, if that is known; `has_payload`
    /// says whether the payload will be accessed.
    pub(super) fn element_place(
        &mut self,
        table: Val,
        index: NodeId,
        kind: Option<Tag>,
        has_payload: bool,
        proofs: Proofs,
    ) -> Place {
        if has_payload && kind.is_none() && !std::mem::replace(&mut self.findings.has_mixed_elements, true) {
            self.needs_another_round |= self.has_uniform_elements;
        }
        let class = kind.filter(|_| !self.findings.has_mixed_elements).map_or(0, |kind| kind as u32);
        self.has_uniform_elements |= class != 0 && has_payload;
        let (elements, capacity) = (self.load(table, ELEMENTS), self.load(table, CAPACITY));
        let payloads_size = self.shl(capacity, 3);
        let tags = self.add(elements, payloads_size);
        let address = |alias, width, base| Address {
            field: Field { alias, width, offset: 0 },
            base,
            index: Some(index),
        };
        Place {
            tag: address(Group::ElementTag.class(0), Width::U8, tags),
            payload: address(Group::Element.class(class), Width::I64, elements),
            proofs,
        }
    }

    /// Loads an element that `proof` has shown to be below the array's end.
    pub(super) fn load_any_element(&mut self, table: Val, index: NodeId, proof: Option<NodeId>) -> Val {
        let place = self.element_place(table, index, None, true, proof.into_iter().collect());
        self.load_value(&place, TagSet::ANY)
    }

    /// The value for an integer key that is not in the array. Unless `is_sparse`, it is taken to be nil.
    pub(super) fn load_outside_array(&mut self, table: Val, index: NodeId, is_sparse: bool) -> Flow<Val> {
        if is_sparse {
            return Ok(self.query_value(helper!(raw_get_int), TABLES, &[table.word(), index]));
        }
        self.require_no_sparse_keys(table)?;
        Ok(self.nil())
    }

    fn require_no_sparse_keys(&mut self, table: Val) -> Flow {
        let overflow = self.load(table, OVERFLOW);
        let is_dictionary = self.eq(overflow, usize::from(TableObject::DICTIONARY));
        if self.may_assume(Reason::Shape) {
            return self.guard_not(is_dictionary, Reason::Shape).map(drop);
        }
        self.when(is_dictionary, 0.5, |lifter| {
            let (dict, proof) = (lifter.load(table, EXTRA), lifter.b.arm());
            let flag = Address {
                field: Field::new(Group::Form, Width::U8, Dict::HAS_INT_KEYS),
                base: dict,
                index: None,
            };
            let has_int_keys = lifter.load_at(flag, &[proof]);
            let has_none = lifter.eq(has_int_keys, 0);
            lifter.guard(has_none, Reason::Bounds).map(drop)
        })
    }

    pub(super) fn require_no_metatable(&mut self, table: Val) -> Flow {
        let metatable = self.load(table, METATABLE);
        let has_none = self.eq(metatable, 0);
        self.guard(has_none, Reason::Metatable).map(drop)
    }

    /// The receiver as a table, and the key as an integer if the site is about those.
    pub(super) fn index_operands(&mut self, object: Val, key: Val) -> Flow<Option<(Val, Option<NodeId>)>> {
        let (uses, seen) = (self.feedback().indexing().uses(), self.feedback().seen());
        self.require_reached(!seen.is_empty() || uses != IndexUse::NONE)?;
        let may_be_other = uses.has(IndexUse::METAMETHOD) && !uses.has(IndexUse::METATABLE);
        if !self.trusts_profile() || !object.may_be(Tag::Table) || may_be_other && !object.is(Tag::Table) {
            return Ok(None);
        }
        let table = self.expect_tag(object, Tag::Table)?;
        let tags = if uses.has(IndexUse::FLOAT_KEY) && self.may_assume(Reason::Range) {
            TagSet::NUMBER
        } else {
            TagSet::INT
        };
        let is_integer = key.is(Tag::Int)
            || key.tags.overlaps(tags)
                && !uses.has(NOT_ARRAY)
                && (tags == TagSet::NUMBER || !uses.has(IndexUse::FLOAT_KEY));
        if !is_integer {
            if uses.has(IndexUse::STRING_KEY)
                && !uses.has(IndexUse::OTHER_KEY.and(PAST_END))
                && self.feedback().indexing().array_kinds().is_empty()
            {
                self.assume_tag(key, Tag::Str)?;
            }
            return Ok(Some((table, None)));
        }
        let number = self.expect(key, tags, Reason::Type)?;
        Ok(Some((table, Some(self.exact_int(number)?.word()))))
    }

    /// The one tag that the elements of every array at this site had, if a guard on kinds may rely on it.
    pub(super) fn uniform_kind(&self) -> Option<Tag> {
        let (kinds, uses) = (self.feedback().indexing().array_kinds(), self.feedback().indexing().uses());
        let kind = kinds.single().filter(|&kind| kind != Tag::Nil && self.may_assume(Reason::ArrayKind))?;
        (!uses.has(IndexUse::ZERO) || self.feedback().seen() == kinds).then_some(kind)
    }

    /// Guards that the element at `index` exists and has `kind`, and returns its place.
    pub(super) fn uniform_element(&mut self, table: Val, index: NodeId, kind: Tag) -> Flow<Place> {
        let is_uniform = self.has_only(table, kind);
        let proof = self.guard(is_uniform, Reason::ArrayKind)?;
        self.element_of_kind(table, index, kind, proof)
    }

    fn has_only(&mut self, table: Val, kind: Tag) -> NodeId {
        let kinds = self.load(table, KINDS);
        self.eq(kinds, usize::from(TagSet::of(kind).0))
    }

    /// [`Self::uniform_element`], once `proof` has shown that the array has only `kind`.
    fn element_of_kind(
        &mut self,
        table: Val,
        index: NodeId,
        kind: Tag,
        proof: Option<NodeId>,
    ) -> Flow<Place> {
        let (end, mut proofs) = (self.load(table, END), proof.into_iter().collect::<Proofs>());
        let is_inside = if self.feedback().indexing().uses().has(IndexUse::ZERO) {
            let zero = self.word(0);
            let first = self.element_place(table, zero, None, false, proofs.clone());
            let tag = self.load_at(first.tag, &first.proofs);
            let is_alike = self.eq(tag, kind);
            proofs.extend(self.guard(is_alike, Reason::ArrayKind)?);
            self.lt_u(index, end)
        } else {
            // An array that has kinds has an end of at least 1.
            let (position, length) = (self.sub(index, 1), self.sub(end, 1));
            self.lt_u(position, length)
        };
        proofs.extend(self.guard(is_inside, Reason::Bounds)?);
        Ok(self.element_place(table, index, Some(kind), kind.has_payload(), proofs))
    }

    pub(super) fn get_index(&mut self, object: Val, key: Val) -> Flow<Val> {
        let (uses, seen) = (self.feedback().indexing().uses(), self.feedback().seen());
        let general = |lifter: &mut Self| lifter.operate(helper!(get_index), &[object, key], None, seen);
        let Some((table, index)) = self.index_operands(object, key)? else { return general(self) };
        if let (Some(index), Some(kind), false) =
            (index, self.uniform_kind(), uses.has(PAST_END.and(ASKS_METATABLE)))
        {
            let place = self.uniform_element(table, index, kind)?;
            return Ok(self.load_payload(&place, kind));
        }
        if let Some(index) = index
            && self.feedback().indexing().array_kinds() == TagSet::NUMBER
            && seen.contains(Tag::Float)
            && uses == IndexUse::NONE
            && self.state.frequency >= HOT_FREQUENCY
        {
            return self.load_number(table, index);
        }
        let own = match index {
            Some(index) => self.load_element(table, index, uses, seen.is_within(BARE) && !seen.is_empty())?,
            None => self.raw_get(table, key)?,
        };
        if uses.has(ASKS_METATABLE) {
            let inherit = |lifter: &mut Self, _| match uses.has(IndexUse::METAMETHOD) {
                true => lifter.index_metamethod(Event::Index, &[table, key], general),
                false => lifter.inherit_without_call(table, key),
            };
            return self.either_tag((own, TagSet::NIL), 0.5, inherit, |lifter, own| lifter.as_profiled(own));
        }
        // Only for nil would a metatable have a say.
        if seen.contains(Tag::Nil) {
            self.require_no_metatable(table)?;
            return self.as_profiled(own);
        }
        let own = self.as_profiled(own)?;
        self.expect(own, TagSet::NOT_NIL, Reason::Type)
    }

    /// An element of arrays that have held both kinds of number. Many of them hold only floats, and a
    /// test for that lets a loop be versioned.
    fn load_number(&mut self, table: Val, index: NodeId) -> Flow<Val> {
        let has_floats = self.has_only(table, Tag::Float);
        let float = |lifter: &mut Self| {
            let proof = lifter.b.arm();
            let place = lifter.element_of_kind(table, index, Tag::Float, Some(proof))?;
            Ok(lifter.load_payload(&place, Tag::Float))
        };
        self.choose(has_floats, 0.7, float, |lifter| {
            let element = lifter.load_element(table, index, IndexUse::NONE, false)?;
            lifter.expect(element, TagSet::NUMBER, Reason::Type)
        })
    }

    pub(super) fn raw_get(&mut self, table: Val, key: Val) -> Flow<Val> {
        let key = self.refined(key);
        if key.is(Tag::Str) {
            return self.look_up(table, key);
        }
        let (vm, [tag, bits]) = (self.vm_address(), self.halves(key));
        Ok(self.query_value(helper!(raw_get), TABLES, &[vm, table.word(), tag, bits]))
    }

    /// The table's own value for an integer key. If `is_bare`, it is taken to be nil or a boolean.
    pub(super) fn load_element(
        &mut self,
        table: Val,
        index: NodeId,
        uses: IndexUse,
        is_bare: bool,
    ) -> Flow<Val> {
        let end = self.load(table, END);
        let is_inside = self.lt_u(index, end);
        let inside = |lifter: &mut Self, proof: Option<NodeId>| {
            if !is_bare {
                return Ok(lifter.load_any_element(table, index, proof));
            }
            let place = lifter.element_place(table, index, None, false, proof.into_iter().collect());
            let tag = lifter.load_at(place.tag, &place.proofs);
            let val = lifter.tagged(TagSet::ANY, tag, tag);
            let seen = lifter.feedback().seen();
            lifter.expect(val, if seen.contains(Tag::Nil) { BARE } else { TagSet::BOOLEAN }, Reason::Type)
        };
        if !uses.has(PAST_END) {
            let proof = self.guard(is_inside, Reason::Bounds)?;
            return inside(self, proof);
        }
        let is_sparse = uses.has(IndexUse::SPARSE);
        let within = |lifter: &mut Self| {
            let proof = lifter.b.arm();
            inside(lifter, Some(proof))
        };
        self.choose(is_inside, if is_sparse { 0.5 } else { 0.9 }, within, |lifter| {
            lifter.load_outside_array(table, index, is_sparse)
        })
    }
}
