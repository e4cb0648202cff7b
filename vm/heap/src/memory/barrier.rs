//! The write barrier, which tells the collector about stores into objects that it has already scanned.
//!
//! The next minor collection has to know where old objects point to young ones. While a major
//! collection is marking, that one has to know of old values too: the program could otherwise move
//! the only reference to an object from a place that is yet to be scanned to one that has been.

use super::{Header, Memory, Segmented};
use crate::object::Proto;
use crate::signals::Signal;
use crate::table::Table;
use crate::value::{Tag, Value};

/// A table of so many values is rescanned after any store.
const CHEAP_SCAN: usize = 128;
/// How much of a longer scan one store pays for.
const SCANNED_PER_STORE: usize = 32;
/// A table that is longer than this is never rescanned, for that alone would be a long pause.
const LONGEST_RESCAN: usize = 256 << 10;
/// Likewise while a cycle is marking, when the rescan also has to shade each old value.
const LONGEST_RESCAN_WHILE_MARKING: usize = 64 << 10;
/// A table of so many values is not rescanned just because it has grown.
const LONG_TABLE: usize = 1024;
/// The size of a direct-mapped cache. A prime spreads addresses evenly.
const BUSY_TABLES: usize = 61;
/// The fuel that a recorded store costs the collector, which has to fetch the object again.
const STORE_COST: usize = 16;

/// What the barrier has recorded for the collector.
pub(crate) struct Recorded {
    /// Storing an object with this flag needs no barrier. It is [`Header::OLD`], or no flag at all
    /// while a major collection is marking.
    exempt: u8,
    /// Whether objects are traced as they become old, so that the coming sweep spares them.
    pub traces_survivors: bool,
    /// Scanned objects that have since been given a pointer to a young one.
    pub remembered: Vec<Value>,
    /// Young objects that the next minor collection must keep.
    pub promoted: Vec<Value>,
    /// Traced objects that the major collection has yet to scan.
    pub gray: Segmented<Value>,
    /// While it is present, the size of all that is traced is added to it.
    pub tally: Option<usize>,
    /// The fuel that the program has run up since the last collection, other than by allocating.
    work: usize,
    /// A collection is due once that is so much, however little has been allocated.
    pub work_limit: usize,
    /// The addresses of big tables that were given young objects, each with how many.
    busy_tables: [(u64, usize); BUSY_TABLES],
}

impl Recorded {
    pub(super) fn new() -> Recorded {
        Recorded {
            exempt: Header::OLD,
            traces_survivors: false,
            remembered: Vec::new(),
            promoted: Vec::new(),
            gray: Segmented::default(),
            tally: None,
            work: 0,
            work_limit: usize::MAX,
            busy_tables: [(0, 0); BUSY_TABLES],
        }
    }

    /// Starts the counts afresh, and returns the work that had been run up.
    pub(crate) fn take_work(&mut self) -> usize {
        if self.work != 0 {
            self.busy_tables.fill((0, 0));
        }
        std::mem::take(&mut self.work)
    }
}

impl Memory {
    /// Whether a major collection is marking.
    #[inline(always)]
    pub(crate) fn is_marking(&self) -> bool {
        self.recorded.exempt == 0
    }

    pub(crate) fn set_marking(&mut self, is_marking: bool) {
        self.recorded.exempt = if is_marking { 0 } else { Header::OLD };
    }

    /// The address of the byte that says which flag of a stored object makes the barrier needless.
    pub fn exempt_flag_address(&self) -> usize {
        &raw const self.recorded.exempt as usize
    }

    /// The write barrier: call it when `value` is stored in `object`.
    #[inline(always)]
    pub fn barrier(&mut self, object: impl Into<Value>, value: Value) {
        let object = object.into();
        if let (Some(holder), Some(held)) = (object.header(), value.header())
            && holder.has(Header::SCANNED)
            && !held.has(self.recorded.exempt)
        {
            self.record_store(object, value);
        }
    }

    /// Rescanning an object lets overwritten values die young. Rescanning a big table for a few
    /// stores would make minor collections cost as much as the table, so there the values are kept
    /// until the stores have paid for a scan. A queue or a cache soon gets that far.
    #[cold]
    pub fn record_store(&mut self, object: Value, value: Value) {
        self.add_work(STORE_COST);
        let length = object.as_table().map_or(0, Table::scan_length);
        let longest = if self.is_marking() { LONGEST_RESCAN_WHILE_MARKING } else { LONGEST_RESCAN };
        if value.is_old() {
            self.shade(value);
        } else if length > longest
            || length > CHEAP_SCAN && length > self.count_store(object) * SCANNED_PER_STORE
        {
            self.promote(value);
        } else {
            self.remember(object);
        }
    }

    /// Counts work for the next collection, and asks for that one before the work makes a long pause.
    /// This also ends a marking whose barrier would slow down a program that has ceased to allocate.
    #[inline]
    pub(crate) fn add_work(&mut self, units: usize) {
        let before = self.recorded.work;
        self.recorded.work += units;
        if before < self.recorded.work_limit && self.recorded.work >= self.recorded.work_limit {
            self.signals.raise(Signal::Collect);
        }
    }

    /// How many stores into `table` there have been since the last collection, at least.
    fn count_store(&mut self, table: Value) -> usize {
        let (address, stores) =
            &mut self.recorded.busy_tables[(table.bits / 16 % BUSY_TABLES as u64) as usize];
        *stores = if std::mem::replace(address, table.bits) == table.bits { *stores + 1 } else { 1 };
        *stores
    }

    /// Has the major collection keep `value`, and scan it if it has not yet. Except in a full
    /// collection, the value must be sure to survive the next minor one.
    #[inline(always)]
    pub(crate) fn shade(&mut self, value: Value) {
        let Some(header) = value.header() else { return };
        let (address, size) = value.allocation();
        if self.find(address, size) {
            if value.tag != Tag::Str {
                self.recorded.gray.push(value);
            } else if !Memory::is_marked(address, size) {
                // Only a full collection meets young strings. Old ones are not even fetched.
                header.set(Header::OLD);
            }
        }
    }

    /// Traces an allocation, and returns whether it was untraced.
    #[inline(always)]
    pub(crate) fn find(&mut self, address: usize, size: usize) -> bool {
        let is_new = Memory::trace(address, size);
        if is_new && let Some(tally) = &mut self.recorded.tally {
            *tally += Memory::size_at(address, size);
        }
        is_new
    }

    /// Makes a young allocation old, and returns whether it was young.
    #[inline(always)]
    pub(crate) fn keep(&self, address: usize, size: usize) -> bool {
        let was_young = Memory::mark(address, size);
        if was_young && self.recorded.traces_survivors {
            Memory::trace(address, size);
        }
        was_young
    }

    /// Has the next collection scan `object` again.
    #[inline]
    pub fn remember(&mut self, object: Value) {
        if let Some(header) = object.header()
            && header.has(Header::SCANNED)
        {
            header.clear(Header::SCANNED);
            self.recorded.remembered.push(object);
        }
    }

    /// The barrier for a table whose values have moved to a new buffer.
    #[inline]
    pub(crate) fn remember_buffers(&mut self, table: Table) {
        let object = Value::from(table);
        if object.header().is_some_and(|header| header.has(Header::SCANNED))
            && table.scan_length() > LONG_TABLE
        {
            table.for_each_buffer(|buffer, size| _ = self.keep(buffer, size));
        } else {
            self.remember(object);
        }
    }

    /// Keeps `value` alive until the next major collection. Caches call this for what they hold
    /// weakly, so that only major collections have to visit them.
    #[inline]
    pub fn promote(&mut self, value: Value) {
        if let Some(header) = value.header()
            && !header.has(Header::OLD)
        {
            header.set(Header::OLD);
            self.recorded.promoted.push(value);
        }
    }

    /// [`Memory::promote`] for what the profile of `proto` refers to. A new prototype marks those
    /// itself if it survives, so that code that is loaded and run once can die young.
    pub(crate) fn promote_for(&mut self, proto: Proto, value: Value) {
        if Value::from(proto).header().is_some_and(|header| header.has(Header::SCANNED)) {
            self.promote(value);
        }
    }
}
