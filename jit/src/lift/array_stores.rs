//! Stores with a key that is not a constant string. They keep the array's end and kinds true.

use moontide_heap::profile::IndexUse;
use moontide_heap::{Event, Tag, TagSet};
use moontide_ir::{CallKind, NodeId};

use super::arrays::PAST_END;
use super::layout::{ARRAYS, CAPACITY, END, KINDS, Proofs, TABLES};
use super::paths::{LIKELY, RARE};
use super::value::{BARE, Val};
use super::{Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;

impl Lifter<'_> {
    pub(super) fn set_index(&mut self, object: Val, key: Val, val: Val) -> Flow {
        let uses = self.feedback().indexing().uses();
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
                return self
                    .either_tag((own, TagSet::NIL), 0.5, absent, |lifter, _| general(lifter))
                    .map(drop);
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
        if self.vm.heap.assume_unused(&self.assumptions, Event::NewIndex) {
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
        let remove = |lifter: &mut Self, _| {
            lifter.remove_element(table, index, may_grow)?;
            Ok(lifter.nil())
        };
        let insert = |lifter: &mut Self, val| {
            lifter.store_present(table, index, val, kind, may_grow)?;
            Ok(lifter.nil())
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
                && !self.feedback().indexing().uses().has(IndexUse::ZERO)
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
            let with_hole = lifter.or(kinds, usize::from(TagSet::NIL.0));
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
}
