//! The `table` library, for tables whose metatable has no say.

use moontide_heap::profile::ValueCount;
use moontide_heap::{Event, Tag};
use moontide_ir::NodeId;

use super::or_call;
use crate::lift::calls::Want;
use crate::lift::emit::layout::{END, HEADER};
use crate::lift::emit::{Bounded, List, Val, Vals};
use crate::lift::fields::Shaped;
use crate::lift::{Flow, Lifter};
use crate::reason::Reason;

/// `table.unpack` is spelled out for up to this many values.
const MAX_UNPACKED: u8 = 8;
/// How many values to expect of it in a tail call, whose results have no profile.
const FORWARDED_BOUND: usize = 4;

impl Lifter<'_> {
    /// A table without handlers for its length or for `events`, and its length.
    fn plain_sequence(&mut self, table: Val, events: &[Event]) -> Flow<Option<(Val, Val)>> {
        let table =
            or_call!(self.assume_tag(table, Tag::Table)?.filter(
                |_| self.guess().may_assume(Reason::Metatable) && self.guess().may_assume(Reason::Range)
            ));
        events.iter().chain(&[Event::Len]).try_for_each(|&event| self.require_no_metamethod(table, event))?;
        Ok(Some((table, self.raw_length(table)?)))
    }

    pub(super) fn table_insert(&mut self, args: &[Val]) -> Flow<Option<List>> {
        let &[table, val] = args else { return Ok(None) };
        let (table, length) = or_call!(self.plain_sequence(table, &[Event::NewIndex])?);
        let index = self.emit.add(length.word(), 1);
        self.store_element(table, index, val, None, true)?;
        Ok(Some(List::default()))
    }

    pub(super) fn table_remove(&mut self, table: Val) -> Flow<Option<Val>> {
        // The element is there, so neither `__index` nor `__newindex` is asked.
        let (table, length) = or_call!(self.plain_sequence(table, &[])?);
        let (index, end) = (length.word(), self.emit.load(table, END));
        let (has_items, is_inside) = (self.emit.lt(0, index), self.emit.lt_u(index, end));
        self.guard(has_items, Reason::Range)?;
        let proof = self.guard(is_inside, Reason::Range)?;
        let val = self.load_any_element(table, index, proof);
        self.remove_element(table, index, false)?;
        Ok(Some(val))
    }

    pub(super) fn table_pack(&mut self, args: &List) -> Option<Val> {
        let items = self.emit.bounded(args)?;
        let plan = self.heap.counted_array_plan(items.padded.len());
        if plan.inline != 1 {
            return None;
        }
        let table = self.build_table(plan);
        if !items.padded.is_empty() {
            self.fill_bounded(table, &items);
            // A table that was made from no values is not a list, which matters to its length later.
            let has_items = self.emit.ne(items.count, 0);
            let flags = self.emit.select(has_items, usize::from(plan.flags), 0);
            self.emit.store(table, HEADER, flags);
        }
        let shape = self.heap.shape(plan.shape);
        let (slot, key) = (shape.slot(0), shape.keys()[0]);
        let place = self.slot_place(Shaped { table, shape: plan.shape, proof: None }, slot, key);
        let count = self.emit.int_val(items.count);
        self.emit.store_value(&place, count);
        Some(table)
    }

    pub(super) fn unpack(&mut self, args: &[Val], want: Want) -> Flow<Option<List>> {
        let bound = match (args, want) {
            (&[table], Want::Fixed { count, .. } | Want::Open { counts: ValueCount::Always(count), .. }) => {
                return self.unpack_exactly(table, count, want);
            }
            (_, Want::Fixed { count, .. } | Want::Open { counts: ValueCount::Always(count), .. }) => {
                self.guess().bound(ValueCount::AtMost(count))
            }
            (_, Want::Open { counts, .. }) => self.guess().bound(counts),
            (_, Want::Forward) => Some(FORWARDED_BOUND),
        };
        let bound = or_call!(bound.filter(|_| self.guess().may_assume(Reason::Range)));
        let (table, first, last) = match *args {
            [table] => {
                let (table, length) = or_call!(self.plain_sequence(table, &[Event::Index])?);
                (table, self.emit.int_val(1), length)
            }
            [table, first, last] if self.guess().may_assume(Reason::Metatable) => {
                let table = or_call!(self.assume_tag(table, Tag::Table)?);
                let (first, last) = (or_call!(self.int_argument(first)?), or_call!(self.int_argument(last)?));
                self.require_no_metamethod(table, Event::Index)?;
                (table, first, last)
            }
            _ => return Ok(None),
        };
        self.unpack_range(table, first.word(), last.word(), bound).map(Some)
    }

    /// The elements from `first` to `last`, behind guards that the array has them and that they are at most `bound`.
    fn unpack_range(&mut self, table: Val, first: NodeId, last: NodeId, bound: usize) -> Flow<List> {
        let (span, end) = (self.emit.sub(last, first), self.emit.load(table, END));
        let count = self.emit.add(span, 1);
        let (is_positive, is_short) = (self.emit.lt(0, first), self.emit.le_u(count, bound));
        self.guard(is_positive, Reason::Range)?;
        self.guard(is_short, Reason::Range)?;
        // This also shows that the array has a slot zero, which is loaded in place of the padding.
        let is_inside = self.emit.lt_u(last, end);
        let proof = self.guard(is_inside, Reason::Range)?;
        let element = |offset: usize| {
            let index = self.emit.add(first, offset);
            let is_wanted = self.emit.le_u(index, last);
            let index = self.emit.select(is_wanted, index, 0);
            let element = self.load_any_element(table, index, proof);
            self.or_nil(is_wanted, element)
        };
        let padded = (0..bound).map(element).collect();
        Ok(self.list_of(Bounded { padded, count }))
    }

    fn unpack_exactly(&mut self, table: Val, count: u8, want: Want) -> Flow<Option<List>> {
        if count > MAX_UNPACKED || !self.guess().may_assume(Reason::Bounds) {
            return Ok(None);
        }
        // Its length was taken on the assumption that the array has no holes.
        let (table, length) = or_call!(self.plain_sequence(table, &[])?);
        let count = usize::from(count);
        let suffices = if matches!(want, Want::Open { .. }) {
            self.emit.eq(length.word(), count)
        } else {
            self.emit.le(count, length.word())
        };
        let proof = self.guard(suffices, Reason::Range)?;
        let element = |index: usize| {
            let index = self.emit.word(index);
            self.load_any_element(table, index, proof)
        };
        Ok(Some(List { values: (1..=count).map(element).collect::<Vals>(), pack: None }))
    }
}
