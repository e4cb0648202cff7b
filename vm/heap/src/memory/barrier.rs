//! The write barrier: tells the next minor collection where old objects point to young ones.

use super::{Header, Memory};
use crate::object::Proto;
use crate::value::Value;

/// A table of so many values is rescanned after any store.
const CHEAP_SCAN: usize = 128;
/// How much of a longer scan one store pays for.
const SCANNED_PER_STORE: usize = 32;
/// The size of a direct-mapped cache. A prime spreads addresses evenly.
const BUSY_TABLES: usize = 61;

/// What the barrier has recorded since the last collection.
pub(crate) struct Recorded {
    /// Scanned objects that have since been given a pointer to a young one.
    pub(crate) remembered: Vec<Value>,
    /// Young objects that the next minor collection must keep.
    pub promoted: Vec<Value>,
    /// The addresses of big tables that were given young objects, each with how many.
    busy_tables: [(u64, usize); BUSY_TABLES],
}

impl Recorded {
    pub(super) fn new() -> Recorded {
        Recorded { remembered: Vec::new(), promoted: Vec::new(), busy_tables: [(0, 0); BUSY_TABLES] }
    }

    pub(super) fn clear(&mut self) {
        self.remembered.clear();
        self.promoted.clear();
        self.forget_store_counts();
    }

    pub(super) fn forget_store_counts(&mut self) {
        self.busy_tables.fill((0, 0));
    }
}

impl Memory {
    /// The write barrier: call it when `value` is stored in `object`.
    #[inline(always)]
    pub fn barrier(&mut self, object: impl Into<Value>, value: Value) {
        let object = object.into();
        if let (Some(holder), Some(held)) = (object.header(), value.header())
            && holder.has(Header::SCANNED)
            && !held.has(Header::OLD)
        {
            self.record_store(object, value);
        }
    }

    /// Rescanning an object lets overwritten values die young. Rescanning a big table for a few
    /// stores would make minor collections cost as much as the table, so there the values are kept
    /// until the stores have paid for a scan. A queue or a cache soon gets that far.
    #[cold]
    pub fn record_store(&mut self, object: Value, value: Value) {
        let length = object.as_table().map_or(0, |table| table.scan_length());
        if length > CHEAP_SCAN && length > self.count_store(object) * SCANNED_PER_STORE {
            self.promote(value);
        } else {
            self.remember(object);
        }
    }

    /// How many stores into `table` there have been since the last collection, at least.
    fn count_store(&mut self, table: Value) -> usize {
        let (address, stores) =
            &mut self.recorded.busy_tables[(table.bits / 16 % BUSY_TABLES as u64) as usize];
        *stores = if std::mem::replace(address, table.bits) == table.bits { *stores + 1 } else { 1 };
        *stores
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

    /// Keeps `value` alive until the next full collection. Caches call this for what they hold
    /// weakly, so that only full collections have to visit them.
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
