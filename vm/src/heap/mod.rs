//! Memory for objects: allocation, mark bits, accounting and the write barrier.
//!
//! Allocation never collects. When the budget is spent it raises a signal, and the collector runs
//! at the next safepoint. Small allocations therefore cannot fail; large ones can.

mod handle;
mod large;
mod small;

use std::sync::Arc;

pub use handle::{Gc, Header};
use large::LargeSpace;
pub(crate) use small::MAX_SIZE as MAX_SMALL_SIZE;
use small::SmallSpace;
pub use small::cell_size;

use crate::object::Proto;
use crate::signals::{Signal, Signals};
use crate::value::Value;

/// The system or the memory limit refused a large allocation.
#[derive(Clone, Copy, Debug)]
pub struct OutOfMemory;

/// Requests beyond this are refused without asking a system that may overcommit.
const MAX_ALLOCATION: usize = 1 << 38;

/// A table of so many values is rescanned after any store.
const CHEAP_SCAN: usize = 128;
/// How much of a longer scan one store pays for.
const SCANNED_PER_STORE: usize = 32;
const BUSY_TABLES: usize = 61;

/// An object that owns memory outside the heap.
struct Owner {
    address: usize,
    external_bytes: usize,
    drop: unsafe fn(usize),
}

pub struct Heap {
    small: SmallSpace,
    large: LargeSpace,
    /// Those before `old_owners` are marked.
    owners: Vec<Owner>,
    old_owners: usize,
    /// Marked cells, plus every run started since the last collection.
    small_bytes: usize,
    external_bytes: usize,
    code_bytes: usize,
    /// A collection is due when the heap is this big.
    pub(crate) threshold: usize,
    pub(crate) limit: usize,
    /// The size after the last full collection.
    pub(crate) live_bytes: usize,
    /// Scanned objects that have since been given a pointer to a young one.
    pub(crate) remembered: Vec<Value>,
    /// Young objects that the next minor collection must keep.
    pub(crate) promoted: Vec<Value>,
    /// The addresses of big tables that were given young objects, each with how many.
    busy_tables: [(u64, usize); BUSY_TABLES],
    signals: Arc<Signals>,
}

impl Heap {
    pub(crate) fn new(signals: Arc<Signals>, threshold: usize) -> Heap {
        Heap {
            small: SmallSpace::new(),
            large: LargeSpace::default(),
            owners: Vec::new(),
            old_owners: 0,
            small_bytes: 0,
            external_bytes: 0,
            code_bytes: 0,
            threshold,
            limit: usize::MAX,
            live_bytes: 0,
            remembered: Vec::new(),
            promoted: Vec::new(),
            busy_tables: [(0, 0); BUSY_TABLES],
            signals,
        }
    }

    /// Bytes in use, including garbage that has not been collected.
    pub fn bytes(&self) -> usize {
        self.reserved_bytes() - self.small.unused_bytes()
    }

    pub(crate) fn reserved_bytes(&self) -> usize {
        self.small_bytes + self.large.bytes + self.external_bytes
    }

    fn check_budget(&self) {
        if self.reserved_bytes() >= self.threshold {
            self.signals.raise(Signal::Collect);
        }
    }

    /// Whether `size` more bytes may be used. Garbage cannot be collected here, so the limit may be
    /// passed by half until the next safepoint enforces it.
    pub fn check_room(&self, size: usize) -> Result<(), OutOfMemory> {
        let fits = size <= MAX_ALLOCATION.min(self.limit)
            && self.reserved_bytes() + size <= self.limit.saturating_add(self.limit / 2);
        if !fits {
            self.signals.raise(Signal::CollectAll);
        }
        fits.then_some(()).ok_or(OutOfMemory)
    }

    /// Counts memory that an object holds outside the heap, when it changes from `old` to `new` bytes.
    pub fn account(&mut self, old: usize, new: usize) {
        self.external_bytes = self.external_bytes + new - old;
        self.check_budget();
    }

    /// Counts machine code, which takes from the memory limit but is not part of the script's heap.
    pub fn account_code(&mut self, old: usize, new: usize) {
        self.code_bytes = self.code_bytes + new - old;
    }

    /// What the memory limit leaves for the heap.
    pub(crate) fn room(&self) -> usize {
        self.limit.saturating_sub(self.code_bytes)
    }

    /// The address of the `{cursor, limit}` pair that cells for `size` bytes come from.
    pub fn run_address(&mut self, size: usize) -> usize {
        self.small.run_address(size)
    }

    /// An uninitialised cell of at least `size` bytes, which is at most 8 KiB.
    #[inline(always)]
    pub fn allocate_small(&mut self, size: usize) -> *mut u8 {
        self.small.bump(size).unwrap_or_else(|| self.refill(size))
    }

    #[cold]
    fn refill(&mut self, size: usize) -> *mut u8 {
        self.small_bytes += self.small.refill(size);
        self.check_budget();
        self.small.bump(size).expect("a new run is not empty")
    }

    /// Uninitialised memory of any size. Whoever marks it must pass the same size.
    #[inline(always)]
    pub(crate) fn allocate(&mut self, size: usize) -> Result<*mut u8, OutOfMemory> {
        if size <= MAX_SMALL_SIZE { Ok(self.allocate_small(size)) } else { self.allocate_large(size) }
    }

    fn allocate_large(&mut self, size: usize) -> Result<*mut u8, OutOfMemory> {
        self.check_room(size)?;
        let object = self.large.allocate(size).ok_or(OutOfMemory)?;
        self.check_budget();
        Ok(object)
    }

    /// Grows a large buffer, in place where the system can.
    ///
    /// # Safety
    ///
    /// `buffer` came from [`Heap::allocate`] with `old_size`, which is not small. After a success
    /// it is not used again.
    pub(crate) unsafe fn grow_large(
        &mut self,
        buffer: *mut u8,
        old_size: usize,
        size: usize,
    ) -> Result<*mut u8, OutOfMemory> {
        self.check_room(size - old_size)?;
        // SAFETY: the caller's contract.
        let buffer = unsafe { self.large.resize(buffer, size) }.ok_or(OutOfMemory)?;
        self.check_budget();
        Ok(buffer)
    }

    /// Gives up a buffer. A large one is freed now, a small one by the collector.
    ///
    /// # Safety
    ///
    /// `buffer` came from [`Heap::allocate`] with `size`, and is not used again.
    pub(crate) unsafe fn discard(&mut self, buffer: *mut u8, size: usize) {
        if size > MAX_SMALL_SIZE {
            // SAFETY: the caller's contract.
            unsafe { self.large.free(buffer as usize) };
        }
    }

    /// Moves `object` into a cell with `trailer` uninitialised bytes after it.
    #[inline(always)]
    pub(crate) fn place<T>(&mut self, object: T, trailer: usize) -> Gc<T> {
        let cell = self.allocate_small(size_of::<T>() + trailer).cast::<T>();
        // SAFETY: the cell is big enough, and aligned to 16 bytes.
        unsafe {
            cell.write(object);
            Gc::from_address(cell as usize)
        }
    }

    /// [`Heap::place`] for an object that must be dropped, and holds `external_bytes` until then.
    pub(crate) fn place_owner<T>(&mut self, object: T, external_bytes: usize) -> Gc<T> {
        let object = self.place(object, 0);
        // SAFETY: called once, with the address below, when the object is dead.
        let drop = |address: usize| unsafe { (address as *mut T).drop_in_place() };
        self.owners.push(Owner { address: object.address(), external_bytes, drop });
        self.account(0, external_bytes);
        object
    }

    /// Marks an allocation of `size` bytes, and returns whether it was unmarked.
    #[inline(always)]
    pub(crate) fn mark(address: usize, size: usize) -> bool {
        if size <= MAX_SMALL_SIZE { small::mark(address) } else { large::mark(address) }
    }

    #[inline(always)]
    pub(crate) fn is_marked(address: usize, size: usize) -> bool {
        if size <= MAX_SMALL_SIZE { small::is_marked(address) } else { large::is_marked(address) }
    }

    /// Whether `pointer` points into the small object at `object`.
    #[inline(always)]
    pub(crate) fn is_inside(object: usize, pointer: usize) -> bool {
        pointer.wrapping_sub(object) < small::size_at(object)
    }

    pub(crate) fn unmark_all(&mut self) {
        self.small.unmark_all();
        self.large.unmark_all();
        self.old_owners = 0;
        self.remembered.clear();
        self.promoted.clear();
    }

    /// Ends a collection: all that is unmarked becomes free memory. With `poison`, free cells are
    /// overwritten, so that any later use of them goes wrong at once.
    pub(crate) fn release_unmarked(&mut self, poison: bool) {
        for owner in self.owners.extract_if(self.old_owners.., |owner| !small::is_marked(owner.address)) {
            self.external_bytes -= owner.external_bytes;
            // SAFETY: the object is unreachable, and its cell has not been reused yet.
            unsafe { (owner.drop)(owner.address) };
        }
        self.old_owners = self.owners.len();
        if poison {
            self.small.fill_unmarked(Header::POISON);
        }
        self.busy_tables.fill((0, 0));
        self.small_bytes = self.small.release_unmarked();
        self.large.release_unmarked();
    }

    /// The write barrier: call it when `value` is stored in `object`.
    #[inline(always)]
    pub(crate) fn barrier(&mut self, object: impl Into<Value>, value: Value) {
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
        let (address, stores) = &mut self.busy_tables[(table.bits / 16 % BUSY_TABLES as u64) as usize];
        *stores = if std::mem::replace(address, table.bits) == table.bits { *stores + 1 } else { 1 };
        *stores
    }

    /// Has the next collection scan `object` again.
    #[inline]
    pub(crate) fn remember(&mut self, object: Value) {
        if let Some(header) = object.header()
            && header.has(Header::SCANNED)
        {
            header.clear(Header::SCANNED);
            self.remembered.push(object);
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
            self.promoted.push(value);
        }
    }

    /// [`Heap::promote`] for what the profile of `proto` refers to. A new prototype marks those
    /// itself if it survives, so that code that is loaded and run once can die young.
    pub(crate) fn promote_for(&mut self, proto: Proto, value: Value) {
        if Value::from(proto).header().is_some_and(|header| header.has(Header::SCANNED)) {
            self.promote(value);
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.unmark_all();
        self.release_unmarked(false);
    }
}
