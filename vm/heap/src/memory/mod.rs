//! Memory for objects: allocation, the collector's two bits for each, and freeing.
//!
//! Allocation never collects. When the budget is spent it raises a signal, and the collector runs
//! at the next safepoint. Small allocations therefore cannot fail; large ones can.

mod barrier;
mod block;
mod budget;
mod fuel;
mod handle;
mod large;
mod pool;
mod roster;
mod sanitizer;
mod segmented;
mod small;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use barrier::Recorded;
use block::{Block, CellSet};
use budget::Budget;
pub use budget::{Lender, OutOfMemory, Reservation};
pub(crate) use fuel::Fuel;
pub use handle::{Gc, Header};
use large::LargeSpace;
pub(crate) use roster::Roster;
pub(crate) use segmented::Segmented;
pub(crate) use small::MAX_SIZE as MAX_SMALL_SIZE;
use small::SmallSpace;
pub use small::cell_size;

use crate::signals::Signals;
use crate::value::Value;

/// A string that is too large for a cell starts so far into its memory, which is aligned to twice
/// that. The collector can then tell from the address where its bits are, and saves a cache miss.
pub(crate) const LARGE_STRING_OFFSET: usize = block::GRANULE / 2;
/// The fuel for dropping an [`Owner`], which mostly means calling `free` a few times.
const DROP_COST: usize = 64;

/// Enough for the VM's names and the standard library, which a host may open any number of times.
const MAX_PERMANENT: usize = 1024;

/// How many more heaps have been dropped than made lately. The C library keeps what their VMs have
/// freed until it is asked, which is worth a few megabytes once there are so many.
static UNREPLACED_HEAPS: AtomicUsize = AtomicUsize::new(0);
const MAX_UNREPLACED_HEAPS: usize = 100;

/// An object that owns memory outside the heap.
#[derive(Clone, Copy)]
struct Owner {
    address: usize,
    external_bytes: usize,
    drop: unsafe fn(usize),
}

impl Owner {
    /// # Safety
    ///
    /// The object is unreachable, its cell has not been reused yet, and this is called once.
    unsafe fn release(&self, budget: &mut Budget) {
        budget.external_bytes -= self.external_bytes;
        // SAFETY: the caller's contract.
        unsafe { (self.drop)(self.address) };
    }
}

/// The cells and buffers of one heap, and the count of their bytes.
pub struct Memory {
    small: SmallSpace,
    large: LargeSpace,
    owners: Roster<Owner>,
    /// The objects that are never freed, and how many more there may be.
    permanent: Vec<(Block, CellSet)>,
    permanent_allowance: usize,
    pub(crate) budget: Budget,
    pub(crate) recorded: Recorded,
    signals: Arc<Signals>,
}

impl Memory {
    pub fn new(signals: Arc<Signals>, threshold: usize) -> Memory {
        let mut memory = Memory {
            small: SmallSpace::new(),
            large: LargeSpace::default(),
            owners: Roster::default(),
            permanent: Vec::new(),
            permanent_allowance: MAX_PERMANENT,
            budget: Budget::new(threshold),
            recorded: Recorded::new(),
            signals,
        };
        memory.fit_runs_to(threshold);
        let _ = UNREPLACED_HEAPS.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        memory
    }

    /// Has allocation claim cells in portions that suit a nursery of `bytes`.
    pub(crate) fn fit_runs_to(&mut self, bytes: usize) {
        self.small.longest_run = bytes / 16;
    }

    /// From now on overwrites freed cells, so that any later use of them goes wrong at once.
    pub(crate) fn poison_freed_cells(&mut self) {
        self.small.poisons = true;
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

    /// Uninitialised memory of any size. Whoever marks it must pass a size that is small only if this is.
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
        if size <= MAX_SMALL_SIZE { block::mark(address) } else { large::mark(address) }
    }

    #[inline(always)]
    pub fn is_marked(address: usize, size: usize) -> bool {
        if size <= MAX_SMALL_SIZE { block::is_marked(address) } else { large::is_marked(address) }
    }

    /// Notes that the major collection has found an allocation, and returns whether that is news.
    #[inline(always)]
    pub(crate) fn trace(address: usize, size: usize) -> bool {
        if size <= MAX_SMALL_SIZE { block::trace(address) } else { large::trace(address) }
    }

    #[inline(always)]
    pub(crate) fn is_traced(address: usize, size: usize) -> bool {
        if size <= MAX_SMALL_SIZE { block::is_traced(address) } else { large::is_traced(address) }
    }

    /// The true size of an allocation, where `size` only says whether it is small.
    #[cold]
    fn size_at(address: usize, size: usize) -> usize {
        if size <= MAX_SMALL_SIZE { Block::containing(address).cell_size() } else { large::size_at(address) }
    }

    /// Whether `pointer` points into the small object at `object`.
    #[inline(always)]
    pub fn is_inside(object: usize, pointer: usize) -> bool {
        pointer.wrapping_sub(object) < Block::containing(object).cell_size()
    }

    /// Starts to load the object at `address`, ahead of a scan.
    #[inline(always)]
    pub(crate) fn prefetch(address: usize) {
        [address, address + 64].into_iter().for_each(moontide_platform::cache::prefetch);
    }

    /// Spares all collections the work of finding a short string, or a host function without
    /// upvalues. It is then never freed. Any other value stays as it is.
    pub fn make_permanent(&mut self, value: Value) {
        let is_leaf = value.as_str().is_some_and(|string| string.is_short())
            || value.as_host().is_some_and(|host| host.upvalues().is_empty());
        let Some(header) = value.header().filter(|_| is_leaf && self.permanent_allowance != 0) else {
            return;
        };
        self.permanent_allowance -= 1;
        header.set(Header::OLD);
        block::mark(header.address());
        if self.recorded.traces_survivors {
            block::trace(header.address());
        }
        let block = Block::containing(header.address());
        let index = self.permanent.iter().position(|&(known, _)| known == block).unwrap_or_else(|| {
            self.permanent.push((block, CellSet::default()));
            self.permanent.len() - 1
        });
        block::add_to_set(&mut self.permanent[index].1, header.address());
    }

    pub(crate) fn trace_permanent(&mut self) {
        self.permanent.iter().for_each(|(block, cells)| block.trace_all(cells));
    }

    /// Whether all objects are old and traced, so that there is nothing to free.
    pub(crate) fn is_all_traced(&self) -> bool {
        self.small.is_all_traced() && self.large.is_all_traced()
    }

    /// Forgets what a major collection has found, in place of a sweep.
    pub(crate) fn clear_traces(&mut self) {
        self.small.clear_traces();
        self.large.clear_traces();
    }

    /// Starts a collection of either kind.
    pub(crate) fn renew_spares(&mut self) {
        self.large.renew_spares(if self.small.poisons { 0 } else { self.budget.limit() / 16 });
    }

    /// Ends a minor collection: the young objects that are unmarked become free memory.
    pub(crate) fn release_unmarked(&mut self) {
        self.owners.sweep_young(|owner| {
            let is_live = block::is_marked(owner.address);
            if !is_live {
                // SAFETY: it leaves the roster, and cells are freed only below.
                unsafe { owner.release(&mut self.budget) };
            }
            is_live
        });
        self.small.release_unmarked();
        self.large.release_unmarked();
        self.count_small_space();
    }

    fn count_small_space(&mut self) {
        self.budget.small_bytes = self.small.marked_bytes;
        self.budget.stranded_bytes = self.small.pool.taken_bytes() - self.small.marked_bytes;
    }

    pub(crate) fn begin_dropping_owners(&mut self) {
        self.owners.begin_sweep();
    }

    /// Drops untraced objects that own other memory, and returns whether none is left.
    pub(crate) fn drop_owners(&mut self, fuel: &mut Fuel) -> bool {
        self.owners.sweep(fuel, |owner, fuel| {
            let is_live = block::is_traced(owner.address);
            if !is_live {
                fuel.spend(DROP_COST + owner.external_bytes / 256);
                // SAFETY: it leaves the roster, and no cell is swept until this returns true.
                unsafe { owner.release(&mut self.budget) };
            }
            is_live
        })
    }

    /// Nothing may refer to an untraced object any more, not even weakly.
    pub(crate) fn begin_sweep(&mut self) {
        self.small.begin_sweep();
        self.large.begin_sweep();
    }

    /// Frees untraced objects, and returns whether none is left. There must be no young ones.
    pub(crate) fn sweep(&mut self, fuel: &mut Fuel) -> bool {
        let is_done = self.small.sweep(fuel) && self.large.sweep(fuel);
        self.count_small_space();
        is_done
    }

    /// Gives the system back all empty blocks but `kept_bytes` of them, and the free pages of partly
    /// used blocks that allocation is far from reaching. Returns whether the fuel was enough.
    pub(crate) fn shrink_to(&mut self, kept_bytes: usize, fuel: &mut Fuel) -> bool {
        self.small.pool.shrink_to(kept_bytes, fuel) && self.small.trim_sparse_blocks(kept_bytes / 8, fuel)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for owner in self.owners.iter() {
            // SAFETY: no object is used after its heap has been dropped.
            unsafe { owner.release(&mut self.budget) };
        }
        if UNREPLACED_HEAPS.fetch_add(1, Relaxed) >= MAX_UNREPLACED_HEAPS {
            UNREPLACED_HEAPS.store(0, Relaxed);
            moontide_platform::allocator::trim();
        }
    }
}
