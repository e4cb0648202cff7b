//! Weak tables: scanning them, and removing the entries whose objects have died.
//!
//! Dead entries must all go in the same step, or the program could fetch an object from one table
//! after it has left another. To keep that step short, the scan notes the *doubtful* entries, whose
//! objects had not been found by then, and the last step looks only at those. An entry that the
//! program stores later is never doubtful, since the barrier traces its objects.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::mark::{Marker, OBJECT_COST, Scan, drop_if_empty};
use super::waiting::Waiting;
use crate::Heap;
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

/// Where a table may refer to dead objects. Its slots are few, and always count as doubtful.
struct Doubts {
    /// All that the table has been while it was scanned.
    weakness: Weakness,
    /// `None` stands for the whole table.
    positions: Option<Positions>,
}

#[derive(Default)]
struct Positions {
    elements: Vec<u32>,
    entries: Vec<u32>,
}

#[derive(Default)]
pub(super) struct WeakTables {
    /// Those that are still to be scanned, as a stack and as a set.
    postponed: Vec<Table>,
    is_postponed: HashSet<Table>,
    doubtful: HashMap<Table, Doubts>,
    waiting: Waiting,
}

impl WeakTables {
    pub(super) fn reset(&mut self) {
        if self.postponed.capacity() != 0 {
            *self = WeakTables::default();
        }
    }

    pub(super) fn next_postponed(&mut self) -> Option<Table> {
        self.postponed.pop().inspect(|table| _ = self.is_postponed.remove(table))
    }

    pub(super) fn is_postponed(&self, table: Table) -> bool {
        self.is_postponed.contains(&table)
    }

    pub(super) fn is_doubtful(&self, table: Table) -> bool {
        self.doubtful.contains_key(&table)
    }

    /// Whether any entry is still to be looked at.
    pub(super) fn has_doubts(&self) -> bool {
        !self.doubtful.is_empty()
    }

    /// The values of `table` have moved, so positions no longer say which are doubtful.
    pub(super) fn forget_positions(&mut self, table: Table) {
        if let Some(doubts) = self.doubtful.get_mut(&table) {
            doubts.positions = None;
        }
    }

    fn doubt(&mut self, table: Table, weakness: Weakness, found: Option<Positions>) {
        let doubts =
            self.doubtful.entry(table).or_insert(Doubts { weakness, positions: Some(Positions::default()) });
        doubts.weakness.keys |= weakness.keys;
        doubts.weakness.values |= weakness.values;
        match (&mut doubts.positions, found) {
            // A table that is scanned again and again must not pile up more positions than it has.
            (Some(known), Some(found))
                if known.elements.len() + known.entries.len() < table.scan_length() =>
            {
                known.elements.extend(found.elements);
                known.entries.extend(found.entries);
            }
            (known, _) => *known = None,
        }
    }
}

impl Doubts {
    /// The indexes in the array, highest first so that clearing them lets its end move back.
    fn elements(&self, table: Table) -> impl Iterator<Item = usize> {
        Doubts::among(self.positions.as_ref().map(|known| &known.elements[..]), table.reference_end()).rev()
    }

    fn entries<'a>(&self, table: Table) -> impl Iterator<Item = &'a Entry> {
        let entries = table.entries();
        Doubts::among(self.positions.as_ref().map(|known| &known.entries[..]), entries.len())
            .map(|index| &entries[index])
    }

    fn among(known: Option<&[u32]>, count: usize) -> impl DoubleEndedIterator<Item = usize> {
        let listed =
            known.unwrap_or(&[]).iter().map(|&index| index as usize).filter(move |&index| index < count);
        listed.chain(0..if known.is_none() { count } else { 0 })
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
        if self.list().weak.is_postponed.insert(table) {
            self.list().weak.postponed.push(table);
        }
        if self.is_shading {
            // Shading would make the table strong, so the cycle has to scan it again. It gets the
            // fuel for that, or a table that changes all the time could keep it from ever ending.
            self.heap.memory.recorded.gray.push(table.into());
            self.heap.gc.cycle.credit += ENTRY_COST * (table.scan_length() + 2 * OBJECT_COST);
        }
    }

    pub(super) fn begin_weak_scan(&mut self, table: Table) {
        self.is_shading = false;
        self.fuel.spend(ENTRY_COST * OBJECT_COST);
        let weakness = self.heap.weakness(table);
        let (inline, overflow) = self.heap.shapes[table.shape()].slot_counts();
        let places = table.places(inline, overflow);
        if places.filter(|place| self.scan_half(place.get(), weakness.values)).count() != 0 {
            self.list().weak.doubt(table, weakness, Some(Positions::default()));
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
        let (mut found, mut has_doubts) = (Positions::default(), false);
        let is_long = table.scan_length() > self.piece_length;
        let mut note = |positions: &mut Vec<u32>, index: usize| {
            has_doubts = true;
            positions.extend(is_long.then_some(index as u32));
        };
        for index in elements {
            if self.scan_half(table.element_place(index).get(), weakness.values) {
                note(&mut found.elements, index);
            }
        }
        for index in entries {
            let entry = &table.entries()[index];
            if !drop_if_empty(table, entry) && self.scan_weak_entry(entry, weakness) {
                note(&mut found.entries, index);
            }
        }
        if has_doubts {
            self.list().weak.doubt(table, weakness, is_long.then_some(found));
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

    /// Returns whether the entry is doubtful.
    #[inline(always)]
    fn scan_weak_entry(&mut self, entry: &Entry, weakness: Weakness) -> bool {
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
            return true;
        }
        let is_key_doubtful = self.scan_half(key, weakness.keys);
        if weakness.values || !is_key_doubtful {
            return self.scan_half(value, weakness.values) || is_key_doubtful;
        }
        if !Self::is_live(value) {
            self.list().weak.waiting.add(key, value);
        }
        true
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
        let mut doubtful = std::mem::take(&mut self.list().weak.doubtful);
        doubtful.retain(|&table, doubts| {
            if std::mem::take(&mut doubts.weakness.values) {
                let (elements, entries) = (doubts.elements(table), doubts.entries(table));
                self.heap.gc.has_cleared_entries |=
                    self.heap.clear_values(table, elements, entries, |value| !Self::is_live(value));
            }
            doubts.weakness.keys
        });
        self.list().weak.doubtful = doubtful;
    }

    /// Likewise for weak keys, once the objects that await their finalizers have been marked.
    pub(super) fn clear_weak_keys(&mut self) {
        for (table, doubts) in std::mem::take(&mut self.list().weak.doubtful) {
            for entry in doubts.entries(table).filter(|entry| !Self::is_live(entry.key())) {
                entry.kill();
                self.heap.gc.has_cleared_entries = true;
            }
        }
    }
}
