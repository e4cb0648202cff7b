//! Memory for objects: allocation and mark bits.
//!
//! Allocation never collects. When the budget is spent it raises a signal, and the collector runs
//! at the next safepoint. Small allocations therefore cannot fail; large ones can.

mod barrier;
mod budget;
mod handle;
mod large;
mod pool;
mod sanitizer;
mod small;

use std::sync::Arc;

use barrier::Recorded;
use budget::Budget;
pub use budget::{Lender, OutOfMemory, Reservation};
pub use handle::{Gc, Header};
use large::LargeSpace;
pub(crate) use small::MAX_SIZE as MAX_SMALL_SIZE;
use small::SmallSpace;
pub use small::cell_size;

use crate::signals::Signals;

/// An object that owns memory outside the heap.
struct Owner {
    address: usize,
    external_bytes: usize,
    drop: unsafe fn(usize),
}

/// The cells and buffers of one heap, and the count of their bytes.
pub struct Memory {
    small: SmallSpace,
    large: LargeSpace,
    /// Those before `old_owners` are marked.
    owners: Vec<Owner>,
    old_owners: usize,
    pub(crate) budget: Budget,
    pub(crate) recorded: Recorded,
    signals: Arc<Signals>,
}

impl Memory {
    pub fn new(signals: Arc<Signals>, threshold: usize) -> Memory {
        Memory {
            small: SmallSpace::new(),
            large: LargeSpace::default(),
            owners: Vec::new(),
            old_owners: 0,
            budget: Budget::new(threshold),
            recorded: Recorded::new(),
            signals,
        }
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
        self.budget.small_bytes += self.small.refill(size);
        self.check_budget();
        self.small.bump(size).expect("a new run is not empty")
    }

    /// Uninitialised memory of any size. Whoever marks it must pass the same size.
    #[inline(always)]
    pub fn allocate(&mut self, size: usize) -> Result<*mut u8, OutOfMemory> {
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
    /// `buffer` came from [`Memory::allocate`] with `old_size`, which is not small. After a success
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
    /// `buffer` came from [`Memory::allocate`] with `size`, and is not used again.
    pub(crate) unsafe fn discard(&mut self, buffer: *mut u8, size: usize) {
        if size > MAX_SMALL_SIZE {
            // SAFETY: the caller's contract.
            unsafe { self.large.free(buffer as usize) };
        }
    }

    /// Moves `object` into a cell with `trailer` uninitialised bytes after it.
    #[inline(always)]
    pub fn place<T>(&mut self, object: T, trailer: usize) -> Gc<T> {
        let cell = self.allocate_small(size_of::<T>() + trailer).cast::<T>();
        // SAFETY: the cell is big enough, and aligned to 16 bytes.
        unsafe {
            cell.write(object);
            Gc::from_address(cell as usize)
        }
    }

    /// [`Memory::place`] for an object that must be dropped, and holds `external_bytes` until then.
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
    pub fn mark(address: usize, size: usize) -> bool {
        if size <= MAX_SMALL_SIZE { small::mark(address) } else { large::mark(address) }
    }

    #[inline(always)]
    pub fn is_marked(address: usize, size: usize) -> bool {
        if size <= MAX_SMALL_SIZE { small::is_marked(address) } else { large::is_marked(address) }
    }

    /// Whether `pointer` points into the small object at `object`.
    #[inline(always)]
    pub fn is_inside(object: usize, pointer: usize) -> bool {
        pointer.wrapping_sub(object) < small::size_at(object)
    }

    pub(crate) fn unmark_all(&mut self) {
        self.small.unmark_all();
        self.large.unmark_all();
        self.old_owners = 0;
        self.recorded.clear();
    }

    /// Ends a collection: all that is unmarked becomes free memory. With `poison`, free cells are
    /// overwritten, so that any later use of them goes wrong at once.
    pub(crate) fn release_unmarked(&mut self, poison: bool) {
        for owner in self.owners.extract_if(self.old_owners.., |owner| !small::is_marked(owner.address)) {
            self.budget.external_bytes -= owner.external_bytes;
            // SAFETY: the object is unreachable, and its cell has not been reused yet.
            unsafe { (owner.drop)(owner.address) };
        }
        self.old_owners = self.owners.len();
        if poison || sanitizer::IS_ON {
            self.small.poison_unmarked(Header::POISON);
        }
        self.recorded.forget_store_counts();
        self.budget.small_bytes = self.small.release_unmarked();
        self.budget.stranded_bytes = self.small.pool.taken_bytes() - self.budget.small_bytes;
        let may_keep_spares = !poison && !sanitizer::IS_ON;
        self.large.release_unmarked(if may_keep_spares { self.budget.limit() / 16 } else { 0 });
    }

    /// Gives the system back all empty blocks but `kept_bytes` of them.
    pub fn shrink_to(&mut self, kept_bytes: usize) {
        self.small.pool.shrink_to(kept_bytes);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.unmark_all();
        self.release_unmarked(false);
    }
}
