//! Strings and buffers too big for a size class. Each is one allocation from the system.
//!
//! A collection finds several dead at once. The C library would return their pages to the kernel, and the
//! next objects would fault them in again, so the allocations are kept as *spares* until the next collection.

use std::alloc::{self, Layout};

use moontide_platform::pages;

use super::Fuel;
use super::pool::{BLOCK_SIZE, DISCARD_COST};

const MAX_SPARES: usize = 256;
const MAX_SPARE_BYTES: usize = 32 << 20;
/// Sizes are rounded up to one of so many between two powers of two, so that similar objects can share a spare.
const SIZES_PER_DOUBLING: usize = 16;
/// From this size on, an object has a mapping to itself, and the unused part of a huge page is negligible.
const MIN_SIZE_FOR_HUGE_PAGES: usize = 32 << 20;
/// A sweep gives back the pages of a huge object in pieces of this size, since all at once would take long.
const DISCARDED_AT_ONCE: usize = 2 << 20;

/// Precedes the object.
#[repr(C, align(16))]
struct Prefix {
    size: usize,
    /// The object's place in [`LargeSpace::objects`].
    index: u32,
    /// These mean what they do for [a cell](super::block).
    marked: bool,
    traced: bool,
}

fn prefix<'a>(address: usize) -> &'a mut Prefix {
    // SAFETY: callers pass the address of a live large object, and keep no borrow across a call.
    unsafe { &mut *(address as *mut Prefix).sub(1) }
}

fn layout(size: usize) -> Option<Layout> {
    let mut size = size.checked_add(size_of::<Prefix>())?;
    if size <= MAX_SPARE_BYTES {
        size = size.next_multiple_of(((1 << size.ilog2()) / SIZES_PER_DOUBLING).max(1));
    }
    Layout::from_size_align(size, align_of::<Prefix>()).ok()
}

/// Memory from the system that holds no object. Dropping it gives it back.
struct Allocation {
    start: usize,
    layout: Layout,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and this is its only owner.
        unsafe { alloc::dealloc(self.start as *mut u8, self.layout) };
    }
}

/// Marks the object at `address`, and returns whether it was unmarked.
pub(super) fn mark(address: usize) -> bool {
    !std::mem::replace(&mut prefix(address).marked, true)
}

pub(super) fn is_marked(address: usize) -> bool {
    prefix(address).marked
}

/// Traces the object at `address`, and returns whether it was untraced.
pub(super) fn trace(address: usize) -> bool {
    !std::mem::replace(&mut prefix(address).traced, true)
}

pub(super) fn is_traced(address: usize) -> bool {
    prefix(address).traced
}

pub(super) fn size_at(address: usize) -> usize {
    prefix(address).size
}

/// How far a sweep has got in [`LargeSpace::objects`], which it compacts as it goes.
#[derive(Default)]
struct Sweep {
    /// The places from `kept` up to `next` are empty.
    kept: usize,
    next: usize,
    /// Objects from here on were made after marking ended, and so live without a trace.
    end: usize,
    /// How many bytes of the dead object at `next` have been given back.
    discarded: usize,
}

#[derive(Default)]
pub(super) struct LargeSpace {
    /// Addresses, or zero for an object that is gone. Those before `old` are marked.
    objects: Vec<usize>,
    old: usize,
    sweep: Sweep,
    pub bytes: usize,
    spares: Vec<Allocation>,
    /// How many more bytes of spares may be kept until the next collection.
    spare_room: usize,
}

impl LargeSpace {
    pub(super) fn allocate(&mut self, size: usize) -> Option<*mut u8> {
        let layout = layout(size)?;
        // SAFETY: the layout is not empty.
        let start = self.take_spare(layout).unwrap_or_else(|| unsafe { alloc::alloc(layout) });
        let index = u32::try_from(self.objects.len()).ok()?;
        self.objects.push(0);
        self.adopt(start, Prefix { size, index, marked: false, traced: false })
    }

    /// If no spare fits, frees as much as is about to be allocated, so that spares do not add to the peak.
    fn take_spare(&mut self, layout: Layout) -> Option<*mut u8> {
        if let Some(index) = self.spares.iter().rposition(|spare| spare.layout == layout) {
            return Some(std::mem::ManuallyDrop::new(self.spares.remove(index)).start as *mut u8);
        }
        let mut freed = 0;
        while freed < layout.size() {
            freed += self.spares.pop()?.layout.size();
        }
        None
    }

    /// Resizes an object, keeping its contents. On failure it is unchanged.
    ///
    /// # Safety
    ///
    /// `object` is a live object of this space, and is not used again after a success.
    pub(super) unsafe fn resize(&mut self, object: *mut u8, size: usize) -> Option<*mut u8> {
        let old = prefix(object as usize);
        let Prefix { size: old_size, index, marked, traced } = *old;
        // SAFETY: the allocation starts at the prefix and has this layout.
        let start =
            unsafe { alloc::realloc((&raw mut *old).cast(), layout(old_size)?, layout(size)?.size()) };
        let object = self.adopt(start, Prefix { size, index, marked, traced })?;
        self.bytes -= old_size;
        Some(object)
    }

    fn adopt(&mut self, start: *mut u8, prefix: Prefix) -> Option<*mut u8> {
        if start.is_null() {
            return None;
        }
        let object = start.wrapping_add(size_of::<Prefix>());
        if prefix.size >= MIN_SIZE_FOR_HUGE_PAGES {
            pages::prefer_huge(start as usize..object as usize + prefix.size);
        }
        self.bytes += prefix.size;
        self.objects[prefix.index as usize] = object as usize;
        // SAFETY: `start` was just allocated with room and alignment for a prefix.
        unsafe { start.cast::<Prefix>().write(prefix) };
        Some(object)
    }

    /// # Safety
    ///
    /// `address` is that of a live object of this space, which is not used again.
    pub(super) unsafe fn free(&mut self, address: usize) {
        // SAFETY: the caller's contract.
        drop(unsafe { self.remove(address) });
    }

    /// # Safety
    ///
    /// As for [`LargeSpace::free`].
    unsafe fn remove(&mut self, address: usize) -> Allocation {
        let prefix = prefix(address);
        self.objects[prefix.index as usize] = 0;
        self.bytes -= prefix.size;
        let layout = layout(prefix.size).expect("it was allocated with this layout");
        Allocation { start: address - size_of::<Prefix>(), layout }
    }

    fn addresses(&self) -> impl Iterator<Item = usize> {
        self.objects.iter().copied().filter(|&address| address != 0)
    }

    pub(super) fn is_all_traced(&self) -> bool {
        self.old == self.objects.len() && self.addresses().all(is_traced)
    }

    pub(super) fn clear_traces(&mut self) {
        self.addresses().for_each(|address| prefix(address).traced = false);
    }

    /// Frees the spares that have found no use, and lets this collection keep `bytes` of new ones.
    pub(super) fn renew_spares(&mut self, bytes: usize) {
        self.spares.clear();
        self.spare_room = bytes.min(MAX_SPARE_BYTES);
    }

    /// # Safety
    ///
    /// As for [`LargeSpace::free`].
    unsafe fn free_or_keep_as_spare(&mut self, address: usize) {
        // SAFETY: the caller's contract.
        let allocation = unsafe { self.remove(address) };
        if allocation.layout.size() <= self.spare_room && self.spares.len() < MAX_SPARES {
            self.spare_room -= allocation.layout.size();
            self.spares.push(allocation);
        }
    }

    /// Moves the object at `address` to an earlier place in the list, which is empty.
    fn relist(&mut self, address: usize, index: usize) {
        self.objects[std::mem::replace(&mut prefix(address).index, index as u32) as usize] = 0;
        self.objects[index] = address;
    }

    /// Ends a minor collection: frees the young objects that are unmarked.
    pub(super) fn release_unmarked(&mut self) {
        for index in self.old..self.objects.len() {
            match self.objects[index] {
                0 => {}
                address if is_marked(address) => {
                    self.relist(address, self.old);
                    self.old += 1;
                }
                // SAFETY: nothing reaches an object that a finished collection left unmarked.
                address => unsafe { self.free_or_keep_as_spare(address) },
            }
        }
        self.objects.truncate(self.old);
    }

    pub(super) fn begin_sweep(&mut self) {
        self.old = self.objects.len();
        self.sweep = Sweep { end: self.old, ..Sweep::default() };
    }

    /// Frees untraced objects until the fuel is spent, and returns whether the sweep is over. There
    /// must be no young objects.
    pub(super) fn sweep(&mut self, fuel: &mut Fuel) -> bool {
        debug_assert_eq!(self.old, self.objects.len());
        while let Some(&address) = self.objects.get(self.sweep.next) {
            if fuel.is_spent() {
                return false;
            }
            fuel.spend(16);
            let is_done = match address {
                0 => true,
                _ if is_traced(address) || self.sweep.next >= self.sweep.end => {
                    (prefix(address).marked, prefix(address).traced) = (true, false);
                    self.relist(address, self.sweep.kept);
                    self.sweep.kept += 1;
                    true
                }
                // SAFETY: nothing reaches an object that marking left untraced.
                _ => unsafe { self.free_gradually(address, fuel) },
            };
            self.sweep.next += usize::from(is_done);
        }
        self.objects.truncate(self.sweep.kept);
        self.old = self.sweep.kept;
        self.sweep = Sweep { kept: self.old, next: self.old, ..Sweep::default() };
        true
    }

    /// Gives back the next piece of an object, and returns whether that was the last.
    ///
    /// # Safety
    ///
    /// As for [`LargeSpace::free`].
    unsafe fn free_gradually(&mut self, address: usize, fuel: &mut Fuel) -> bool {
        let (size, done) = (prefix(address).size, self.sweep.discarded);
        fuel.spend((size - done).min(DISCARDED_AT_ONCE) * DISCARD_COST / BLOCK_SIZE);
        let is_last = size - done <= DISCARDED_AT_ONCE || size <= self.spare_room;
        self.sweep.discarded = if is_last { 0 } else { done + DISCARDED_AT_ONCE };
        // SAFETY: the caller's contract. The piece is within the object, and so after its prefix.
        unsafe {
            if is_last {
                self.free_or_keep_as_spare(address);
            } else {
                pages::discard(address + done..address + done + DISCARDED_AT_ONCE);
            }
        }
        is_last
    }
}

impl Drop for LargeSpace {
    fn drop(&mut self) {
        for address in self.addresses().collect::<Vec<usize>>() {
            // SAFETY: no object is used after its heap has been dropped.
            unsafe { self.free(address) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spare_bytes(space: &LargeSpace) -> usize {
        space.spares.iter().map(|spare| spare.layout.size()).sum()
    }

    fn collect(space: &mut LargeSpace) {
        space.renew_spares(usize::MAX);
        space.release_unmarked();
    }

    #[test]
    fn a_sweep_takes_a_huge_object_in_pieces_and_spares_newer_ones() {
        let mut space = LargeSpace::default();
        let [_, kept] = [100 << 20, 10_000].map(|size| space.allocate(size).unwrap() as usize);
        trace(kept);
        space.begin_sweep();
        let mut steps = 0;
        while !space.sweep(&mut Fuel::new(100)) {
            mark(space.allocate(10_000).unwrap() as usize);
            space.release_unmarked();
            steps += 1;
        }
        assert!(steps >= 50);
        assert_eq!((space.bytes, space.objects.len()), ((steps + 1) * 10_000, steps + 1));
        assert!(space.addresses().all(|address| is_marked(address) && !is_traced(address)));
    }

    #[test]
    fn a_dead_object_makes_room_for_one_of_about_its_size() {
        let mut space = LargeSpace::default();
        let first = space.allocate(1_000_000);
        collect(&mut space);
        assert_eq!((space.bytes, space.spares.len()), (0, 1));
        assert_eq!(space.allocate(1_000_100), first);
        assert_eq!((space.bytes, space.spares.len()), (1_000_100, 0));
    }

    #[test]
    fn spares_are_bounded_and_are_given_back() {
        let mut space = LargeSpace::default();
        (0..100).for_each(|_| _ = space.allocate(1_000_000));
        collect(&mut space);
        let kept = spare_bytes(&space);
        assert!((MAX_SPARE_BYTES / 2..=MAX_SPARE_BYTES).contains(&kept));
        space.allocate(5_000_000);
        assert!(spare_bytes(&space) <= kept - 5_000_000);
        collect(&mut space);
        collect(&mut space);
        assert!(space.spares.is_empty());
    }
}
