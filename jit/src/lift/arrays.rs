//! Indexing with a key that is not a constant string, and the length operator.
//!
//! Where an array has held values of one type only, a guard on its kinds replaces the check of
//! every element's tag, and its elements are an alias class of their own.

use moontide_ir::{CallKind, NodeId, Width};
use moontide_vm::profile::IndexUse;
use moontide_vm::table::{Dict, TableObject};
use moontide_vm::{Event, Tag, TagSet};

use super::layout::{
    ARRAYS, Address, CAPACITY, ELEMENTS, END, EXTRA, Field, Group, KINDS, METATABLE, OVERFLOW, Place, Proofs,
    STRING_LENGTH, TABLES,
};
use super::paths::{LIKELY, RARE};
use super::value::{BARE, Val};
use super::{Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;

const NIL: TagSet = TagSet::of(Tag::Nil);
const NOT_ARRAY: IndexUse = IndexUse::STRING_KEY.and(IndexUse::OTHER_KEY);
const PAST_END: IndexUse = IndexUse::OUTSIDE.and(IndexUse::SPARSE);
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
    fn index_operands(&mut self, object: Val, key: Val) -> Flow<Option<(Val, Option<NodeId>)>> {
        let (uses, seen) = (self.feedback().index_uses(), self.feedback().seen());
        self.require_reached(!seen.is_empty() || uses != IndexUse::NONE)?;
        let may_be_other = uses.has(IndexUse::METAMETHOD) && !uses.has(IndexUse::METATABLE);
        if !self.trusts_profile() || !object.may_be(Tag::Table) || may_be_other && !object.is(Tag::Table) {
            return Ok(None);
        }
        let table = self.expect_tag(object, Tag::Table)?;
        let tags = if uses.has(IndexUse::FLOAT_KEY) && self.may_assume(Reason::Range) {
            TagSet::NUMBER
        } else {
            TagSet::of(Tag::Int)
        };
        let is_integer = key.is(Tag::Int)
            || key.tags.overlaps(tags)
                && !uses.has(NOT_ARRAY)
                && (tags == TagSet::NUMBER || !uses.has(IndexUse::FLOAT_KEY));
        if !is_integer {
            if uses.has(IndexUse::STRING_KEY)
                && !uses.has(IndexUse::OTHER_KEY.and(PAST_END))
                && self.feedback().array_kinds().is_empty()
            {
                self.assume_tag(key, Tag::Str)?;
            }
            return Ok(Some((table, None)));
        }
        let number = self.expect(key, tags, Reason::Type)?;
        Ok(Some((table, Some(self.exact_int(number)?.word()))))
    }

    /// The one tag that the elements of every array at this site had, if a guard on kinds may rely on it.
    fn uniform_kind(&self) -> Option<Tag> {
        let (kinds, uses) = (self.feedback().array_kinds(), self.feedback().index_uses());
        let kind = kinds.single().filter(|&kind| kind != Tag::Nil && self.may_assume(Reason::ArrayKind))?;
        (!uses.has(IndexUse::ZERO) || self.feedback().seen() == kinds).then_some(kind)
    }

    /// Guards that the element at `index` exists and has `kind`, and returns its place.
    fn uniform_element(&mut self, table: Val, index: NodeId, kind: Tag) -> Flow<Place> {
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
        let is_inside = if self.feedback().index_uses().has(IndexUse::ZERO) {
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
        let (uses, seen) = (self.feedback().index_uses(), self.feedback().seen());
        let general = |lifter: &mut Self| lifter.operate(helper!(get_index), &[object, key], None, seen);
        let Some((table, index)) = self.index_operands(object, key)? else { return general(self) };
        if let (Some(index), Some(kind), false) =
            (index, self.uniform_kind(), uses.has(PAST_END.and(ASKS_METATABLE)))
        {
            let place = self.uniform_element(table, index, kind)?;
            return Ok(self.load_payload(&place, kind));
        }
        if let Some(index) = index
            && self.feedback().array_kinds() == TagSet::NUMBER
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
            return self.either_tag((own, NIL), 0.5, inherit, |lifter, own| lifter.as_profiled(own));
        }
        let own = if seen.contains(Tag::Nil) {
            self.require_no_metatable(table).map(|()| own)?
        } else {
            self.as_profiled(own)?
        };
        if seen.contains(Tag::Nil) {
            self.as_profiled(own)
        } else {
            self.expect(own, TagSet::ANY.without(NIL), Reason::Type)
        }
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
        let within = |lifter: &mut Self| Ok(lifter.b.arm()).and_then(|proof| inside(lifter, Some(proof)));
        self.choose(is_inside, if is_sparse { 0.5 } else { 0.9 }, within, |lifter| {
            lifter.load_outside_array(table, index, is_sparse)
        })
    }

    pub(super) fn set_index(&mut self, object: Val, key: Val, val: Val) -> Flow {
        let uses = self.feedback().index_uses();
        let general =
            |lifter: &mut Self| lifter.operate(helper!(set_index), &[object, key, val], None, TagSet::EMPTY);
        let (table, index) = match self.index_operands(object, key)? {
            Some((table, Some(index)))
                if !uses.has(IndexUse::SPARSE.and(IndexUse::METAMETHOD))
                    && self.may_assume(Reason::Range) =>
            {
                (table, index)
            }
            Some((table, _)) if uses.has(IndexUse::METAMETHOD) => {
                let own = self.raw_get(table, key)?;
                let absent = |lifter: &mut Self, _| {
                    lifter.index_metamethod(Event::NewIndex, &[table, key, val], general)
                };
                return self.either_tag((own, NIL), 0.5, absent, |lifter, _| general(lifter)).map(drop);
            }
            Some((table, _)) if self.refined(key).is(Tag::Str) => {
                return self.overwrite(table, self.refined(key), val, general);
            }
            _ => return general(self).map(drop),
        };
        let val = self.as_profiled(val)?;
        let kind = self.uniform_kind().filter(|&kind| val.is(kind));
        if let (Some(kind), false) = (kind, uses.has(PAST_END)) {
            let place = self.uniform_element(table, index, kind)?;
            self.store_payload(&place, val);
            self.barrier(table, val);
            return Ok(());
        }
        if uses.has(IndexUse::METATABLE) {
            self.require_no_metamethod(table, Event::NewIndex)
        } else {
            self.require_no_new_index(table)
        }?;
        self.store_element(table, index, val, kind, uses.has(PAST_END))
    }

    fn require_no_new_index(&mut self, table: Val) -> Flow {
        if self.vm.assume_unused(&self.assumptions, Event::NewIndex) {
            Ok(())
        } else {
            self.require_no_metatable(table)
        }
    }

    /// Stores without metamethods. `kind` is the value's tag, if the array is expected to hold no
    /// other; `may_grow` says whether the index may be past the end.
    pub(super) fn store_element(
        &mut self,
        table: Val,
        index: NodeId,
        val: Val,
        kind: Option<Tag>,
        may_grow: bool,
    ) -> Flow {
        let nothing = |lifter: &mut Self, flow: Flow| flow.map(|()| lifter.nil());
        let remove = |lifter: &mut Self, _| {
            let flow = lifter.remove_element(table, index, may_grow);
            nothing(lifter, flow)
        };
        let insert = |lifter: &mut Self, val| {
            let flow = lifter.store_present(table, index, val, kind, may_grow);
            nothing(lifter, flow)
        };
        self.either_tag(
            (val, NIL),
            if self.feedback().seen().contains(Tag::Nil) { 0.3 } else { RARE },
            remove,
            insert,
        )
        .map(drop)
    }

    fn store_present(
        &mut self,
        table: Val,
        index: NodeId,
        val: Val,
        kind: Option<Tag>,
        may_grow: bool,
    ) -> Flow {
        let (end, kinds, bit) = (self.load(table, END), self.load(table, KINDS), self.shl(1, val.tag));
        let new_kinds = self.or(kinds, bit);
        if kind.is_some() {
            let stays_uniform = self.eq(new_kinds, bit);
            self.guard(stays_uniform, Reason::ArrayKind)?;
        }
        let store = |lifter: &mut Self, sets_kinds: bool| {
            let place = lifter.element_place(table, index, kind, !val.tags.is_within(BARE), Proofs::new());
            lifter.store_value(&place, val);
            if sets_kinds {
                lifter.store(table, KINDS, if kind.is_some() { bit } else { new_kinds });
            }
            lifter.barrier(table, val);
        };
        if !may_grow {
            let is_inside = self.lt_u(index, end);
            self.guard(is_inside, Reason::Bounds)?;
            // Checking the kinds, unlike updating them, can be done once for a whole loop.
            let is_known_kind = val.tags.single().is_some()
                && !self.feedback().index_uses().has(IndexUse::ZERO)
                && self.may_assume(Reason::ArrayKind);
            if is_known_kind {
                let has_kind = self.has_bits(kinds, bit);
                self.guard(has_kind, Reason::ArrayKind)?;
            }
            store(self, !is_known_kind);
            return Ok(());
        }
        let capacity = self.load(table, CAPACITY);
        let (is_adjacent, has_room) = (self.le_u(index, end), self.lt_u(index, capacity));
        let fits = self.b.bool_and(is_adjacent, has_room);
        let append = |lifter: &mut Self| {
            let (is_new, next) = (lifter.eq(index, end), lifter.add(index, 1));
            let new_end = lifter.select(is_new, next, end);
            lifter.store(table, END, new_end);
            store(lifter, true);
            Ok(())
        };
        self.branch(fits, LIKELY, append, |lifter| lifter.store_by_helper(table, index, val))
    }

    fn store_by_helper(&mut self, table: Val, index: NodeId, val: Val) -> Flow {
        // The helper changes nothing if it fails, so the state from before it still holds then.
        let (state, [tag, bits]) = (self.checkpoint(), self.halves(val));
        let (target, vm) = (self.word(helper!(set_in_array)), self.vm_address());
        let is_stored = self.b.call(
            CallKind::Cold,
            (TABLES, ARRAYS),
            target,
            &[vm, table.word(), index, tag, bits],
            1,
            None,
        )[0];
        let is_stored = self.ne(is_stored, 0);
        self.guard_with(is_stored, Reason::Range, state)?;
        self.note_store(table);
        Ok(())
    }

    /// Stores nil. Taking the last element shortens the array, and so leaves no hole.
    pub(super) fn remove_element(&mut self, table: Val, index: NodeId, may_be_outside: bool) -> Flow {
        let (end, nil) = (self.load(table, END), self.nil());
        let is_inside = self.lt_u(index, end);
        let remove = |lifter: &mut Self| {
            let (next, kinds) = (lifter.add(index, 1), lifter.load(table, KINDS));
            let (is_last, is_item) = (lifter.eq(next, end), lifter.ne(index, 0));
            let shortens = lifter.b.bool_and(is_last, is_item);
            let with_hole = lifter.or(kinds, usize::from(NIL.0));
            let (new_end, new_kinds) =
                (lifter.select(shortens, index, end), lifter.select(shortens, kinds, with_hole));
            let place = lifter.element_place(table, index, None, false, Proofs::new());
            lifter.store_value(&place, nil);
            lifter.store(table, END, new_end);
            lifter.store(table, KINDS, new_kinds);
            lifter.note_store(table);
            Ok(())
        };
        if may_be_outside {
            return self.branch(is_inside, 0.9, remove, |lifter| lifter.store_by_helper(table, index, nil));
        }
        self.guard(is_inside, Reason::Bounds)?;
        remove(self)
    }

    pub(super) fn length(&mut self, val: Val) -> Flow<Val> {
        let (operands, others) = self.feedback().operands();
        self.require_reached(!operands.is_empty())?;
        let val = match operands.single().filter(|_| self.trusts_profile()) {
            Some(tag) if val.tags.single().is_none() => self.expect_tag(val, tag)?,
            _ => val,
        };
        if val.is(Tag::Str) {
            return Ok(self.string_length(val));
        }
        let general =
            |lifter: &mut Self| lifter.operate(helper!(length), &[val], None, lifter.feedback().seen());
        let has_called = self
            .scope
            .proto
            .receiver_shapes(self.scope.pc)
            .all()
            .is_none_or(|mut shapes| shapes.next().is_some());
        if !val.is(Tag::Table) || has_called || !self.trusts_profile() {
            return self.binary_metamethod(Event::Len, val, val, general);
        }
        if others.contains(Tag::Table) || self.vm.assume_unused(&self.assumptions, Event::Len) {
            self.require_no_metamethod(val, Event::Len)?;
        } else {
            self.require_no_metatable(val)?;
        }
        self.raw_length(val)
    }

    pub(super) fn string_length(&mut self, string: Val) -> Val {
        let known = self.as_constant(string).and_then(|string| string.as_str());
        let length = match known {
            Some(string) => self.word(string.len()),
            None => self.load(string, STRING_LENGTH),
        };
        self.int_val(length)
    }

    /// `#table`, without metamethods. An array without holes ends where it says.
    pub(super) fn raw_length(&mut self, table: Val) -> Flow<Val> {
        let (end, kinds, overflow) =
            (self.load(table, END), self.load(table, KINDS), self.load(table, OVERFLOW));
        let (holes, has_storage) = (self.and(kinds, usize::from(NIL.0)), self.ne(end, 0));
        let (is_dense, has_slots) =
            (self.eq(holes, 0), self.ne(overflow, usize::from(TableObject::DICTIONARY)));
        let zero_slot = self.b.bool_to_int(has_storage);
        let length = self.sub(end, zero_slot);
        if self.may_assume(Reason::Bounds) {
            self.guard(is_dense, Reason::Bounds)?;
            self.guard(has_slots, Reason::Bounds)?;
            return Ok(self.int_val(length));
        }
        let is_plain = self.b.bool_and(is_dense, has_slots);
        self.choose(
            is_plain,
            0.5,
            |lifter| Ok(lifter.int_val(length)),
            |lifter| {
                let length = lifter.query(helper!(raw_length), TABLES, &[table.word()], 1)[0];
                Ok(lifter.int_val(length))
            },
        )
    }
}
