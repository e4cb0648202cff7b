//! Strings and buffers too big for a size class. Each is one allocation from the system.

use std::alloc::{self, Layout};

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
    Layout::from_size_align(size.checked_add(size_of::<Prefix>())?, align_of::<Prefix>()).ok()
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
}

impl LargeSpace {
    pub(super) fn allocate(&mut self, size: usize) -> Option<*mut u8> {
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc::alloc(layout(size)?) };
        let index = u32::try_from(self.objects.len()).ok()?;
        self.objects.push(0);
        self.adopt(start, Prefix { size, index, marked: false })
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
        let prefix = prefix(address);
        self.objects[prefix.index as usize] = 0;
        self.bytes -= prefix.size;
        let layout = layout(prefix.size).expect("it was allocated with this layout");
        // SAFETY: the allocation starts at the prefix.
        unsafe { alloc::dealloc((&raw mut *prefix).cast(), layout) };
    }

    pub(super) fn unmark_all(&mut self) {
        self.objects
            .iter()
            .filter(|&&address| address != 0)
            .for_each(|&address| prefix(address).marked = false);
        self.old = 0;
    }

    pub(super) fn release_unmarked(&mut self) {
        for index in self.old..self.objects.len() {
            match self.objects[index] {
                0 => {}
                address if is_marked(address) => {
                    prefix(address).index = self.old as u32;
                    self.objects[self.old] = address;
                    self.old += 1;
                }
                // SAFETY: nothing reaches an object that a finished collection left unmarked.
                address => unsafe { self.free(address) },
            }
        }
        self.objects.truncate(self.old);
    }
}

impl Drop for LargeSpace {
    fn drop(&mut self) {
        self.unmark_all();
        self.release_unmarked();
    }
}
