//! Loads with a key that is not a constant string, and the tests that stores share with them.
//!
//! Where an array has held values of one type only, a guard on its kinds replaces the check of
//! every element's tag, and its elements are an alias class of their own.

use moontide_heap::profile::IndexUse;
use moontide_heap::table::TableObject;
use moontide_heap::{Event, Tag, TagSet};
use moontide_ir::NodeId;

use super::emit::layout::{
    CAPACITY, ELEMENTS, END, EXTRA, Field, Group, HAS_INT_KEYS, KINDS, METATABLE, OVERFLOW,
};
use super::emit::{Address, BARE, Place, Proofs, Val, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

const NOT_ARRAY: IndexUse = IndexUse::STRING_KEY.and(IndexUse::TABLE_KEY).and(IndexUse::OTHER_KEY);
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
        let (elements, capacity) = (self.emit.load(table, ELEMENTS), self.emit.load(table, CAPACITY));
        let payloads_size = self.emit.shl(capacity, 3);
        let tags = self.emit.add(elements, payloads_size);
        let address = |field, base| Address { field, base, index: Some(index) };
        Place {
            tag: address(Field::first::<Tag>(Group::ElementTag.class(0)), tags),
            payload: address(Field::first::<u64>(Group::Element.class(class)), elements),
            proofs,
        }
    }

    /// Loads an element that `proof` has shown to be below the array's end.
    pub(super) fn load_any_element(&mut self, table: Val, index: NodeId, proof: Option<NodeId>) -> Val {
        let place = self.element_place(table, index, None, true, proof.into_iter().collect());
        self.emit.load_value(&place, TagSet::ANY)
    }

    /// The value for an integer key that is not in the array. Unless `is_sparse`, it is taken to be nil.
    pub(super) fn load_outside_array(&mut self, table: Val, index: NodeId, is_sparse: bool) -> Flow<Val> {
        if is_sparse {
            return Ok(self.emit.call_leaf(helpers::RAW_GET_INT, (table, index)));
        }
        self.require_no_sparse_keys(table)?;
        Ok(self.emit.nil())
    }

    fn require_no_sparse_keys(&mut self, table: Val) -> Flow {
        let overflow = self.emit.load(table, OVERFLOW);
        let is_dictionary = self.emit.eq(overflow, usize::from(TableObject::DICTIONARY));
        if self.guess().may_assume(Reason::Shape) {
            return self.guard_not(is_dictionary, Reason::Shape).map(drop);
        }
        self.when(is_dictionary, 0.5, |lifter| {
            let (dict, proof) = (lifter.emit.load(table, EXTRA), lifter.emit.arm());
            let flag = Address { field: HAS_INT_KEYS, base: dict, index: None };
            let has_int_keys = lifter.emit.load_at(flag, &[proof]);
            let has_none = lifter.emit.eq(has_int_keys, 0);
            lifter.guard(has_none, Reason::Bounds).map(drop)
        })
    }

    pub(super) fn require_no_metatable(&mut self, table: Val) -> Flow {
        let metatable = self.emit.load(table, METATABLE);
        let has_none = self.emit.eq(metatable, 0);
        self.guard(has_none, Reason::Metatable).map(drop)
    }

    /// The receiver as a table, and the key as an integer if the site is about those.
    pub(super) fn index_operands(&mut self, object: Val, key: Val) -> Flow<Option<(Val, Option<NodeId>)>> {
        let (uses, seen) = (self.feedback().indexing().uses(), self.feedback().seen());
        self.require_reached(!seen.is_empty() || uses != IndexUse::NONE)?;
        let may_be_other = uses.has(IndexUse::METAMETHOD) && !uses.has(IndexUse::METATABLE);
        if !self.guess().trusts_profile()
            || !object.may_be(Tag::Table)
            || may_be_other && !object.is(Tag::Table)
        {
            return Ok(None);
        }
        let table = self.expect_tag(object, Tag::Table)?;
        let tags = if uses.has(IndexUse::FLOAT_KEY) && self.guess().may_assume(Reason::Range) {
            TagSet::NUMBER
        } else {
            TagSet::INT
        };
        let is_integer = key.is(Tag::Int)
            || key.tags.overlaps(tags)
                && !uses.has(NOT_ARRAY)
                && (tags == TagSet::NUMBER || !uses.has(IndexUse::FLOAT_KEY));
        if !is_integer {
            if self.feedback().indexing().array_kinds().is_empty() {
                for (only, tag) in [(IndexUse::STRING_KEY, Tag::Str), (IndexUse::TABLE_KEY, Tag::Table)] {
                    if uses.has(only) && !uses.has(NOT_ARRAY.and(PAST_END).without(only)) {
                        self.assume_tag(key, tag)?;
                    }
                }
            }
            return Ok(Some((table, None)));
        }
        let number = self.expect(key, tags, Reason::Type)?;
        Ok(Some((table, Some(self.exact_int(number)?.word()))))
    }

    /// Guards that the element at `index` exists and has `kind`, and returns its place.
    pub(super) fn uniform_element(&mut self, table: Val, index: NodeId, kind: Tag) -> Flow<Place> {
        let is_uniform = self.has_only(table, kind);
        let proof = self.guard(is_uniform, Reason::ArrayKind)?;
        self.element_of_kind(table, index, kind, proof)
    }

    fn has_only(&mut self, table: Val, kind: Tag) -> NodeId {
        let kinds = self.emit.load(table, KINDS);
        self.emit.eq(kinds, usize::from(TagSet::of(kind).0))
    }

    /// [`Self::uniform_element`], once `proof` has shown that the array has only `kind`.
    fn element_of_kind(
        &mut self,
        table: Val,
        index: NodeId,
        kind: Tag,
        proof: Option<NodeId>,
    ) -> Flow<Place> {
        let mut proofs: Proofs = proof.into_iter().collect();
        if self.feedback().indexing().uses().has(IndexUse::ZERO) {
            let zero = self.emit.word(0);
            let first = self.element_place(table, zero, None, false, proofs.clone());
            let tag = self.emit.load_at(first.tag, &first.proofs);
            let is_alike = self.emit.eq(tag, kind);
            proofs.extend(self.guard(is_alike, Reason::ArrayKind)?);
            let end = self.emit.load(table, END);
            let is_inside = self.emit.lt_u(index, end);
            proofs.extend(self.guard(is_inside, Reason::Bounds)?);
        } else {
            proofs.extend(self.require_item(table, index)?);
        }
        Ok(self.element_place(table, index, Some(kind), kind.has_payload(), proofs))
    }

    pub(super) fn get_index(&mut self, object: Val, key: Val) -> Flow<Val> {
        let (uses, seen) = (self.feedback().indexing().uses(), self.feedback().seen());
        let general = |lifter: &mut Self| lifter.operate(helpers::GET_INDEX, (Vm, [object, key]), seen);
        let Some((table, index)) = self.index_operands(object, key)? else { return general(self) };
        if let (Some(index), Some(kind), false) =
            (index, self.guess().uniform_kind(), uses.has(PAST_END.and(ASKS_METATABLE)))
        {
            let place = self.uniform_element(table, index, kind)?;
            return Ok(self.emit.load_payload(&place, kind));
        }
        if let Some(index) = index
            && self.expects_booleans()
        {
            return self.load_boolean(table, index);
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
        // The profile notes a metatable only where the key was absent, but the guard below refuses any.
        let has_met_metatable = seen.contains(Tag::Nil) && !self.guess().may_assume(Reason::Metatable);
        if uses.has(ASKS_METATABLE) || has_met_metatable {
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

    /// Whether the current instruction has met only arrays of booleans, and only within their bounds.
    pub(super) fn expects_booleans(&self) -> bool {
        let indexing = self.feedback().indexing();
        indexing.array_kinds() == TagSet::BOOLEAN
            && indexing.uses() == IndexUse::NONE
            && self.guess().may_assume(Reason::ArrayKind)
    }

    pub(super) fn require_booleans(&mut self, table: Val) -> Flow<Option<NodeId>> {
        let kinds = self.emit.load(table, KINDS);
        let has_booleans = self.emit.eq(kinds, usize::from(TagSet::BOOLEAN.0));
        self.guard(has_booleans, Reason::ArrayKind)
    }

    /// An element of an array of booleans. A loop can check the kinds once, and need not check each tag.
    fn load_boolean(&mut self, table: Val, index: NodeId) -> Flow<Val> {
        let is_boolean = self.require_booleans(table)?;
        let proofs = is_boolean.into_iter().chain(self.require_item(table, index)?).collect();
        let place = self.element_place(table, index, None, false, proofs);
        let tag = self.emit.load_at(place.tag, &place.proofs);
        Ok(self.emit.tagged(TagSet::BOOLEAN, tag, tag))
    }

    /// Guards that `index` is from 1 up to the end of an array that has kinds, and so an end of at least 1.
    fn require_item(&mut self, table: Val, index: NodeId) -> Flow<Option<NodeId>> {
        let end = self.emit.load(table, END);
        let (position, length) = (self.emit.sub(index, 1), self.emit.sub(end, 1));
        let is_inside = self.emit.lt_u(position, length);
        self.guard(is_inside, Reason::Bounds)
    }

    /// An element of arrays that have held both kinds of number. Many of them hold only floats, and a
    /// test for that lets a loop be versioned.
    fn load_number(&mut self, table: Val, index: NodeId) -> Flow<Val> {
        let has_floats = self.has_only(table, Tag::Float);
        let float = |lifter: &mut Self| {
            let proof = lifter.emit.arm();
            let place = lifter.element_of_kind(table, index, Tag::Float, Some(proof))?;
            Ok(lifter.emit.load_payload(&place, Tag::Float))
        };
        self.choose(has_floats, 0.7, float, |lifter| {
            let element = lifter.load_element(table, index, IndexUse::NONE, false)?;
            lifter.expect(element, TagSet::NUMBER, Reason::Type)
        })
    }

    pub(super) fn raw_get(&mut self, table: Val, key: Val) -> Flow<Val> {
        let key = self.refined(key);
        if key.is(Tag::Str) || key.is(Tag::Table) {
            return self.look_up(table, key);
        }

        Ok(self.emit.call_leaf(helpers::RAW_GET, (Vm, table, key)))
    }

    /// The table's own value for an integer key. If `is_bare`, it is taken to be nil or a boolean.
    pub(super) fn load_element(
        &mut self,
        table: Val,
        index: NodeId,
        uses: IndexUse,
        is_bare: bool,
    ) -> Flow<Val> {
        let end = self.emit.load(table, END);
        let is_inside = self.emit.lt_u(index, end);
        let inside = |lifter: &mut Self, proof: Option<NodeId>| {
            if !is_bare {
                return Ok(lifter.load_any_element(table, index, proof));
            }
            let place = lifter.element_place(table, index, None, false, proof.into_iter().collect());
            let tag = lifter.emit.load_at(place.tag, &place.proofs);
            let val = lifter.emit.tagged(TagSet::ANY, tag, tag);
            let seen = lifter.feedback().seen();
            lifter.expect(val, if seen.contains(Tag::Nil) { BARE } else { TagSet::BOOLEAN }, Reason::Type)
        };
        if !uses.has(PAST_END) {
            let proof = self.guard(is_inside, Reason::Bounds)?;
            return inside(self, proof);
        }
        let is_sparse = uses.has(IndexUse::SPARSE);
        let within = |lifter: &mut Self| {
            let proof = lifter.emit.arm();
            inside(lifter, Some(proof))
        };
        self.choose(is_inside, if is_sparse { 0.5 } else { 0.9 }, within, |lifter| {
            lifter.load_outside_array(table, index, is_sparse)
        })
    }
}
