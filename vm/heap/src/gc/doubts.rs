//! Removing the entries of weak tables whose objects have died.
//!
//! Dead entries must all seem to go at once, or the program could fetch an object from one table after
//! it has left another. So the scan notes the *doubtful* entries, whose objects had not been found by
//! then, and the end of marking is concerned only with those. An entry that the program stores later is
//! never doubtful, since the barrier traces its objects.
//!
//! Any lookup can come upon a dead value, so those do go in one step. Only a traversal can come upon a
//! dead key. It passes over them, and they are removed a few at a time.

use std::iter::once;
use std::ops::Range;

use hashbrown::HashMap;

use super::mark::OBJECT_COST;
use crate::Heap;
use crate::memory::{Fuel, Memory, Segmented};
use crate::table::Table;
use crate::value::Value;

/// How many tables are being loaded ahead of their turn.
const PREFETCHED: usize = 8;

/// Indexes in a table, as runs. A run may cover a few more than were added.
#[derive(Default)]
pub(super) struct Runs(Segmented<Range<u32>>);

impl Runs {
    /// Looking at this many values in between costs less than starting another run.
    const BRIDGED: u32 = 8;

    #[inline]
    pub(super) fn add(&mut self, index: usize) {
        let index = index as u32;
        match self.0.last_mut() {
            Some(last) if index.wrapping_sub(last.end) <= Runs::BRIDGED => last.end = index + 1,
            _ => self.0.push(index..index + 1),
        }
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.0.iter().map(|run| run.start as usize..run.end as usize)
    }
}

/// Where a table has doubtful values. Its slots are few, and always count as doubtful.
#[derive(Default)]
pub(super) struct Positions {
    pub elements: Runs,
    pub entries: Runs,
}

impl Positions {
    fn count(&self) -> usize {
        self.elements.0.len() + self.entries.0.len()
    }
}

/// The tables that may have dead values.
#[derive(Default)]
pub(super) struct DoubtfulValues {
    /// These are looked through whole, so it does little harm if one is listed twice.
    short: Segmented<Table>,
    /// `None` stands for the whole table.
    long: HashMap<Table, Option<Positions>>,
}

impl DoubtfulValues {
    pub(super) fn add_short(&mut self, table: Table) {
        push_unless_last(&mut self.short, table);
    }

    pub(super) fn add_long(&mut self, table: Table, found: Positions) {
        match self.long.entry(table).or_insert_with(|| Some(Positions::default())) {
            // A table that is scanned again and again must not pile up more runs than it has room for.
            Some(known) if known.count() < table.scan_length() / Runs::BRIDGED as usize => {
                known.elements.0.extend(found.elements.0.iter().cloned());
                known.entries.0.extend(found.entries.0.iter().cloned());
            }
            known => *known = None,
        }
    }

    /// The values of `table` have moved, so positions no longer say which are doubtful.
    pub(super) fn forget_positions(&mut self, table: Table) {
        if let Some(positions) = self.long.get_mut(&table) {
            *positions = None;
        }
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Table> {
        self.short.iter().chain(self.long.keys()).copied()
    }

    /// Removes the values that are not live, and returns whether there were any.
    pub(super) fn clear(self, heap: &mut Heap, is_live: impl Fn(Value) -> bool) -> bool {
        let (mut has_cleared, is_dead) = (false, |value| !is_live(value));
        let mut whole = self.short;
        for (table, positions) in self.long {
            match positions {
                Some(Positions { elements, entries }) => {
                    has_cleared |= heap.clear_values(table, elements.iter(), entries.iter(), is_dead);
                }
                None => whole.push(table),
            }
        }
        while let Some(table) = whole.pop() {
            if let Some(later) = whole.len().checked_sub(PREFETCHED) {
                Memory::prefetch(whole[later].address());
            }
            has_cleared |= heap.clear_values(table, once(0..usize::MAX), once(0..usize::MAX), is_dead);
        }
        has_cleared
    }
}

fn push_unless_last(tables: &mut Segmented<Table>, table: Table) {
    if tables.last() != Some(&table) {
        tables.push(table);
    }
}

/// The tables that may have dead keys.
#[derive(Default)]
pub(super) struct DoubtfulKeys {
    tables: Segmented<Table>,
    /// Once the last table is being cleared: the index from which its entries are done. This counts down,
    /// because a rebuilt dictionary only moves entries towards its front.
    cleared_from: Option<usize>,
}

impl DoubtfulKeys {
    pub(super) fn add(&mut self, table: Table) {
        push_unless_last(&mut self.tables, table);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Table> {
        self.tables.iter().copied()
    }

    /// Removes the entries whose keys are not live, until the fuel is spent. Returns whether there were any.
    pub(super) fn clear(
        &mut self,
        fuel: &mut Fuel,
        piece_length: usize,
        is_live: impl Fn(Value) -> bool,
    ) -> bool {
        let mut has_cleared = false;
        while let Some(table) = self.tables.last()
            && !fuel.is_spent()
        {
            let end = table.entries().len().min(self.cleared_from.unwrap_or(usize::MAX));
            let start = end.saturating_sub(piece_length);
            fuel.spend(OBJECT_COST + end - start);
            for entry in table.entries()[start..end].iter().filter(|entry| !is_live(entry.key())) {
                entry.kill();
                has_cleared = true;
            }
            self.cleared_from = Some(start).filter(|&start| start != 0);
            if start == 0 {
                self.tables.pop();
            }
        }
        has_cleared
    }
}
