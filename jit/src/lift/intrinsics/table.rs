//! The `table` library, for tables whose metatable has no say.

use moontide_heap::profile::ValueCount;
use moontide_heap::{Event, Tag};

use super::or_call;
use crate::lift::calls::Want;
use crate::lift::emit::layout::END;
use crate::lift::emit::{List, Val, Vals};
use crate::lift::{Flow, Lifter};
use crate::reason::Reason;

/// `table.unpack` is spelled out for up to this many values.
const MAX_UNPACKED: u8 = 8;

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

    pub(super) fn unpack(&mut self, args: &[Val], want: Want) -> Flow<Option<List>> {
        let (&[table], Want::Fixed { count, .. } | Want::Open { counts: ValueCount::Always(count), .. }) =
            (args, want)
        else {
            return Ok(None);
        };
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
