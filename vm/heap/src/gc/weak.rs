//! Scanning weak tables. Their dead entries are removed in [`super::doubts`].

use std::ops::Range;

use hashbrown::HashSet;

use super::doubts::{DoubtfulKeys, DoubtfulValues, Positions, Runs};
use super::mark::{Marker, OBJECT_COST, Scan, drop_if_empty};
use super::waiting::Waiting;
use crate::Heap;
use crate::memory::Segmented;
use crate::names::Event;
use crate::table::{Entry, Table};
use crate::value::{Tag, Value};

/// The fuel for an entry of a weak table, which may have to be noted in a hash table.
const ENTRY_COST: usize = 8;

/// Which halves of its entries a table holds weakly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Weakness {
    pub keys: bool,
    pub values: bool,
}

impl Weakness {
    pub(super) const NONE: Weakness = Weakness { keys: false, values: false };
}

#[derive(Default)]
pub(super) struct WeakTables {
    /// Those that are still to be scanned.
    postponed: Segmented<Table>,
    /// The long ones among them, which must not be listed twice. There can be millions of short ones,
    /// and a hash table of so many would take a long pause to grow.
    long_postponed: HashSet<Table>,
    pub doubtful_values: DoubtfulValues,
    pub doubtful_keys: DoubtfulKeys,
    waiting: Waiting,
    /// Whether there has been any since the last reset. Most collections meet none.
    is_used: bool,
}

impl WeakTables {
    pub(super) fn reset(&mut self) {
        if self.is_used {
            *self = WeakTables::default();
        }
    }

    pub(super) fn next_postponed(&mut self) -> Option<Table> {
        let table = self.postponed.pop()?;
        if !self.long_postponed.is_empty() {
            self.long_postponed.remove(&table);
        }
        Some(table)
    }

    /// The tables that are yet to be scanned, or may refer to objects that have not been found.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = Table> {
        self.postponed.iter().copied().chain(self.doubtful_values.tables()).chain(self.doubtful_keys.tables())
    }
}

impl Heap {
    #[inline]
    pub(super) fn weakness(&self, table: Table) -> Weakness {
        let Some(mode) = self.metamethod(table, Event::Mode).as_str() else { return Weakness::NONE };
        Weakness { keys: mode.as_bytes().contains(&b'k'), values: mode.as_bytes().contains(&b'v') }
    }
}

impl<const IS_MAJOR: bool> Marker<'_, IS_MAJOR> {
    /// Leaves the values of a weak table for later.
    #[inline(never)]
    pub(super) fn postpone(&mut self, table: Table) {
        self.list().weak.is_used = true;
        if !self.is_long(table) || self.list().weak.long_postponed.insert(table) {
            self.list().weak.postponed.push(table);
        }
        if self.is_shading {
            // Shading would make the table strong, so the cycle has to scan it again. It gets the
            // fuel for that, or a table that changes all the time could keep it from ever ending.
            self.heap.memory.recorded.gray.push(table.into());
            self.heap.gc.cycle.credit += ENTRY_COST * (table.scan_length() + 2 * OBJECT_COST);
        }
    }

    fn is_long(&self, table: Table) -> bool {
        table.scan_length() > self.piece_length
    }

    /// Notes that `table` has doubtful values. Where they are matters only if it is long.
    fn doubt_values(&mut self, table: Table, found: Positions) {
        if self.is_long(table) {
            self.list().weak.doubtful_values.add_long(table, found);
        } else {
            self.list().weak.doubtful_values.add_short(table);
        }
    }

    pub(super) fn begin_weak_scan(&mut self, table: Table) {
        self.is_shading = false;
        self.fuel.spend(ENTRY_COST * OBJECT_COST);
        let weakness = self.heap.weakness(table);
        let (inline, overflow) = self.heap.shapes[table.shape()].slot_counts();
        let places = table.places(inline, overflow);
        if places.filter(|place| self.scan_half(place.get(), weakness.values)).count() != 0 {
            self.doubt_values(table, Positions::default());
        }
        self.list().scan = Some(Scan { table, weakness, element: 0, entry: 0 });
    }

    pub(super) fn scan_weak_piece(
        &mut self,
        table: Table,
        weakness: Weakness,
        elements: Range<usize>,
        entries: Range<usize>,
    ) {
        self.is_shading = false;
        // A minor collection's work makes the nursery grow, which would only add to the dead entries.
        if IS_MAJOR {
            self.fuel.spend(2 * elements.len() + ENTRY_COST * entries.len());
        }
        // A short table is not worth noting positions in.
        let (mut found, mut has_doubts, is_long) = (Positions::default(), false, self.is_long(table));
        let mut note = |runs: &mut Runs, index: usize| {
            has_doubts = true;
            if is_long {
                runs.add(index);
            }
        };
        for index in elements {
            if self.scan_half(table.element_place(index).get(), weakness.values) {
                note(&mut found.elements, index);
            }
        }
        for index in entries {
            let entry = &table.entries()[index];
            if !drop_if_empty(table, entry) && self.scan_weak_entry(table, entry, weakness) {
                note(&mut found.entries, index);
            }
        }
        if has_doubts {
            self.doubt_values(table, found);
        }
    }

    /// Marks a key or a value unless it is held weakly, and returns whether it is doubtful. Strings
    /// are values: they are never removed from a weak table.
    #[inline(always)]
    fn scan_half(&mut self, half: Value, is_weak: bool) -> bool {
        if is_weak && half.tag != Tag::Str {
            return !Self::is_live(half);
        }
        self.mark(half);
        false
    }

    /// Returns whether the entry's value is doubtful.
    #[inline(always)]
    fn scan_weak_entry(&mut self, table: Table, entry: &Entry, weakness: Weakness) -> bool {
        let (key, value) = (entry.key(), entry.value());
        if weakness.keys
            && weakness.values
            && key.as_str().is_some_and(|key| !key.is_short())
            && value.tag != Tag::Str
            && !Self::is_live(value)
            && (!IS_MAJOR || self.heap.gc.cycle.is_full)
        {
            // The key goes with its entry, so that one collection frees both. Between the steps of
            // a cycle, the program could give the entry another value.
            self.list().weak.waiting.add(value, key);
            self.list().weak.doubtful_keys.add(table);
            return true;
        }
        let is_key_doubtful = self.scan_half(key, weakness.keys);
        if is_key_doubtful {
            self.list().weak.doubtful_keys.add(table);
        }
        if weakness.values || !is_key_doubtful {
            return self.scan_half(value, weakness.values);
        }
        if !Self::is_live(value) {
            self.list().weak.waiting.add(key, value);
        }
        false
    }

    /// Marks what has been waiting for `object` to be found.
    #[inline(always)]
    pub(super) fn release_waiting_for(&mut self, object: Value) {
        while !self.list().weak.waiting.is_empty()
            && let Some(waiter) = self.list().weak.waiting.take(object)
        {
            self.mark_all([waiter].into_iter());
        }
    }

    /// Removes the weak values that have not been found. Nothing may be left to scan.
    pub(super) fn clear_weak_values(&mut self) {
        let doubtful = std::mem::take(&mut self.list().weak.doubtful_values);
        self.heap.gc.has_cleared_entries |= doubtful.clear(self.heap, Self::is_live);
    }
}
