//! Strings and buffers too big for a size class. Each is one allocation from the system.
//!
//! A collection finds several dead at once. The C library would return their pages to the kernel, and the
//! next objects would fault them in again, so the allocations are kept as *spares* until the next collection.

use std::alloc::{self, Layout};

const MAX_SPARES: usize = 256;
const MAX_SPARE_BYTES: usize = 32 << 20;
/// Sizes are rounded up to one of so many between two powers of two, so that similar objects can share a spare.
const SIZES_PER_DOUBLING: usize = 16;

/// Precedes the object.
#[repr(C, align(16))]
struct Prefix {
    size: usize,
    /// The object's place in [`LargeSpace::objects`].
    index: u32,
    marked: bool,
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

#[derive(Default)]
pub(super) struct LargeSpace {
    /// Addresses, or zero for an object that was freed early. Those before `old` are marked.
    objects: Vec<usize>,
    old: usize,
    pub bytes: usize,
    spares: Vec<Allocation>,
}

impl LargeSpace {
    pub(super) fn allocate(&mut self, size: usize) -> Option<*mut u8> {
        let layout = layout(size)?;
        // SAFETY: the layout is not empty.
        let start = self.take_spare(layout).unwrap_or_else(|| unsafe { alloc::alloc(layout) });
        let index = u32::try_from(self.objects.len()).ok()?;
        self.objects.push(0);
        self.adopt(start, Prefix { size, index, marked: false })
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
        let Prefix { size: old_size, index, marked } = *old;
        // SAFETY: the allocation starts at the prefix and has this layout.
        let start =
            unsafe { alloc::realloc((&raw mut *old).cast(), layout(old_size)?, layout(size)?.size()) };
        let object = self.adopt(start, Prefix { size, index, marked })?;
        self.bytes -= old_size;
        Some(object)
    }

    fn adopt(&mut self, start: *mut u8, prefix: Prefix) -> Option<*mut u8> {
        if start.is_null() {
            return None;
        }
        let object = start.wrapping_add(size_of::<Prefix>());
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

    pub(super) fn unmark_all(&mut self) {
        self.objects
            .iter()
            .filter(|&&address| address != 0)
            .for_each(|&address| prefix(address).marked = false);
        self.old = 0;
    }

    /// Keeps at most `spare_bytes` of what it frees for reuse.
    pub(super) fn release_unmarked(&mut self, spare_bytes: usize) {
        self.spares.clear();
        let mut room = spare_bytes.min(MAX_SPARE_BYTES);
        for index in self.old..self.objects.len() {
            match self.objects[index] {
                0 => {}
                address if is_marked(address) => {
                    prefix(address).index = self.old as u32;
                    self.objects[self.old] = address;
                    self.old += 1;
                }
                address => {
                    // SAFETY: nothing reaches an object that a finished collection left unmarked.
                    let allocation = unsafe { self.remove(address) };
                    if allocation.layout.size() <= room && self.spares.len() < MAX_SPARES {
                        room -= allocation.layout.size();
                        self.spares.push(allocation);
                    }
                }
            }
        }
        self.objects.truncate(self.old);
    }
}

impl Drop for LargeSpace {
    fn drop(&mut self) {
        self.unmark_all();
        self.release_unmarked(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spare_bytes(space: &LargeSpace) -> usize {
        space.spares.iter().map(|spare| spare.layout.size()).sum()
    }

    #[test]
    fn a_dead_object_makes_room_for_one_of_about_its_size() {
        let mut space = LargeSpace::default();
        let first = space.allocate(1_000_000);
        space.release_unmarked(usize::MAX);
        assert_eq!((space.bytes, space.spares.len()), (0, 1));
        assert_eq!(space.allocate(1_000_100), first);
        assert_eq!((space.bytes, space.spares.len()), (1_000_100, 0));
    }

    #[test]
    fn spares_are_bounded_and_are_given_back() {
        let mut space = LargeSpace::default();
        (0..100).for_each(|_| _ = space.allocate(1_000_000));
        space.release_unmarked(usize::MAX);
        let kept = spare_bytes(&space);
        assert!((MAX_SPARE_BYTES / 2..=MAX_SPARE_BYTES).contains(&kept));
        space.allocate(5_000_000);
        assert!(spare_bytes(&space) <= kept - 5_000_000);
        space.release_unmarked(usize::MAX);
        space.release_unmarked(usize::MAX);
        assert!(space.spares.is_empty());
    }
}
