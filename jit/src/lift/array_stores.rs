//! Stores with a key that is not a constant string. They keep the array's end and kinds true.

use moontide_heap::profile::IndexUse;
use moontide_heap::{Event, Tag, TagSet};
use moontide_ir::NodeId;

use super::arrays::PAST_END;
use super::emit::layout::{CAPACITY, END, KINDS, METATABLE};
use super::emit::{BARE, Proofs, Val, Vm, helpers};
use super::paths::{LIKELY, RARE};
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    pub(super) fn set_index(&mut self, object: Val, key: Val, val: Val) -> Flow {
        let uses = self.feedback().indexing().uses();
        let general =
            |lifter: &mut Self| lifter.operate(helpers::SET_INDEX, (Vm, [object, key, val]), TagSet::EMPTY);
        let (table, index) = match self.index_operands(object, key)? {
            Some((table, Some(index)))
                if !uses.has(IndexUse::SPARSE.and(IndexUse::METAMETHOD))
                    && self.guess().may_assume(Reason::Range) =>
            {
                (table, index)
            }
            Some((table, _)) if uses.has(IndexUse::METAMETHOD) => {
                let own = self.raw_get(table, key)?;
                let absent = |lifter: &mut Self, _| {
                    lifter.index_metamethod(Event::NewIndex, &[table, key, val], general)
                };
                return self
                    .either_tag((own, TagSet::NIL), 0.5, absent, |lifter, _| general(lifter))
                    .map(drop);
            }
            Some((table, Some(index))) if uses.has(IndexUse::SPARSE) => {
                return self.store_in_array_or(table, index, val, general);
            }
            Some((table, _)) if matches!(self.refined(key).tags.single(), Some(Tag::Str | Tag::Table)) => {
                return self.overwrite(table, self.refined(key), val, general);
            }
            _ => return general(self).map(drop),
        };
        let val = self.as_profiled(val)?;
        let kind = self.guess().uniform_kind().filter(|&kind| val.is(kind));
        if let (Some(kind), false) = (kind, uses.has(PAST_END)) {
            let place = self.uniform_element(table, index, kind)?;
            self.emit.store_payload(&place, val);
            self.barrier(table, val);
            return Ok(());
        }
        // The profile does not note the metatable of an array whose element is only overwritten.
        if uses.has(IndexUse::METATABLE) || !self.guess().may_assume(Reason::Metatable) {
            self.require_no_metamethod(table, Event::NewIndex)
        } else {
            self.require_no_new_index(table)
        }?;
        self.store_element(table, index, val, kind, uses.has(PAST_END))
    }

    /// For a site whose keys go to the dictionary at times: stores those that fit the array without a call.
    fn store_in_array_or(
        &mut self,
        table: Val,
        index: NodeId,
        val: Val,
        general: impl Fn(&mut Self) -> Flow<Val>,
    ) -> Flow {
        let insert = |lifter: &mut Self, val: Val| {
            let (fits, metatable) = (lifter.fits_array(table, index), lifter.emit.load(table, METATABLE));
            let is_plain = lifter.emit.eq(metatable, 0);
            let is_simple = lifter.emit.bool_and(fits, is_plain);
            let store = |lifter: &mut Self| {
                lifter.store_fitting(table, index, val, None);
                Ok(lifter.emit.nil())
            };
            lifter.choose(is_simple, 0.5, store, &general)
        };
        self.either_tag((val, TagSet::NIL), 0.3, |lifter, _| general(lifter), insert).map(drop)
    }

    fn require_no_new_index(&mut self, table: Val) -> Flow {
        if self.heap.is_unused(Event::NewIndex) { Ok(()) } else { self.require_no_metatable(table) }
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
        if may_grow && self.is_cold() {
            return self.store_by_helper(table, index, val);
        }
        let remove = |lifter: &mut Self, _| {
            lifter.remove_element(table, index, may_grow)?;
            Ok(lifter.emit.nil())
        };
        let insert = |lifter: &mut Self, val| {
            lifter.store_present(table, index, val, kind, may_grow)?;
            Ok(lifter.emit.nil())
        };
        self.either_tag(
            (val, TagSet::NIL),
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
        let (end, kinds, bit) =
            (self.emit.load(table, END), self.emit.load(table, KINDS), self.emit.shl(1, val.tag));
        if kind.is_some() {
            let new_kinds = self.emit.or(kinds, bit);
            let stays_uniform = self.emit.eq(new_kinds, bit);
            self.guard(stays_uniform, Reason::ArrayKind)?;
        }
        if !may_grow {
            let is_inside = self.emit.lt_u(index, end);
            self.guard(is_inside, Reason::Bounds)?;
            // Checking the kinds, unlike updating them, can be done once for a whole loop.
            let is_known_kind = val.tags.single().is_some()
                && !self.feedback().indexing().uses().has(IndexUse::ZERO)
                && self.guess().may_assume(Reason::ArrayKind);
            let is_known_boolean = val.tags.is_within(TagSet::BOOLEAN) && self.expects_booleans();
            if is_known_boolean {
                self.require_booleans(table)?;
            } else if is_known_kind {
                let has_kind = self.emit.has_bits(kinds, bit);
                self.guard(has_kind, Reason::ArrayKind)?;
            }
            self.write_element(table, index, val, kind, !is_known_kind && !is_known_boolean);
            return Ok(());
        }
        let fits = self.fits_array(table, index);
        let append = |lifter: &mut Self| {
            lifter.store_fitting(table, index, val, kind);
            Ok(())
        };
        self.branch(fits, LIKELY, append, |lifter| lifter.store_by_helper(table, index, val))
    }

    /// Whether `index` is below the array's capacity, and no further than its end.
    fn fits_array(&mut self, table: Val, index: NodeId) -> NodeId {
        let (end, capacity) = (self.emit.load(table, END), self.emit.load(table, CAPACITY));
        let (is_adjacent, has_room) = (self.emit.le_u(index, end), self.emit.lt_u(index, capacity));
        self.emit.bool_and(is_adjacent, has_room)
    }

    /// Overwrites or appends at an index for which [`Self::fits_array`] holds.
    fn store_fitting(&mut self, table: Val, index: NodeId, val: Val, kind: Option<Tag>) {
        let end = self.emit.load(table, END);
        let (is_new, next) = (self.emit.eq(index, end), self.emit.add(index, 1));
        let new_end = self.emit.select(is_new, next, end);
        self.emit.store(table, END, new_end);
        self.write_element(table, index, val, kind, true);
    }

    /// What storing `val` adds to an array's kinds. A value that may be a boolean or something else adds only its tag.
    pub(super) fn kind_of(&mut self, val: Val) -> NodeId {
        if val.tags.is_within(TagSet::BOOLEAN) {
            self.emit.word(usize::from(TagSet::BOOLEAN.0))
        } else {
            self.emit.shl(1, val.tag)
        }
    }

    fn write_element(&mut self, table: Val, index: NodeId, val: Val, kind: Option<Tag>, sets_kinds: bool) {
        let place = self.element_place(table, index, kind, !val.tags.is_within(BARE), Proofs::new());
        self.emit.store_value(&place, val);
        if sets_kinds {
            let mut kinds = self.kind_of(val);
            if kind.is_none() {
                let old = self.emit.load(table, KINDS);
                kinds = self.emit.or(old, kinds);
            }
            self.emit.store(table, KINDS, kinds);
        }
        self.barrier(table, val);
    }

    fn store_by_helper(&mut self, table: Val, index: NodeId, val: Val) -> Flow {
        // The helper changes nothing if it fails, so the state from before it still holds then.
        let state = self.checkpoint();
        let is_stored = self.emit.call_leaf(helpers::SET_IN_ARRAY, (Vm, table, index, val));
        self.guard_with(is_stored, Reason::Range, state)?;
        self.note_store(table);
        Ok(())
    }

    /// Stores nil. Taking the last element shortens the array, and so leaves no hole.
    pub(super) fn remove_element(&mut self, table: Val, index: NodeId, may_be_outside: bool) -> Flow {
        let (end, nil) = (self.emit.load(table, END), self.emit.nil());
        let is_inside = self.emit.lt_u(index, end);
        let remove = |lifter: &mut Self| {
            let (next, kinds) = (lifter.emit.add(index, 1), lifter.emit.load(table, KINDS));
            let (is_last, is_item) = (lifter.emit.eq(next, end), lifter.emit.ne(index, 0));
            let shortens = lifter.emit.bool_and(is_last, is_item);
            let with_hole = lifter.emit.or(kinds, usize::from(TagSet::NIL.0));
            let (new_end, new_kinds) =
                (lifter.emit.select(shortens, index, end), lifter.emit.select(shortens, kinds, with_hole));
            let place = lifter.element_place(table, index, None, false, Proofs::new());
            lifter.emit.store_value(&place, nil);
            lifter.emit.store(table, END, new_end);
            lifter.emit.store(table, KINDS, new_kinds);
            lifter.note_store(table);
            Ok(())
        };
        if may_be_outside {
            return self.branch(is_inside, 0.9, remove, |lifter| lifter.store_by_helper(table, index, nil));
        }
        self.guard(is_inside, Reason::Bounds)?;
        remove(self)
    }
}
