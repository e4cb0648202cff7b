//! Pages of virtual memory.

use std::ops::Range;

/// The size of a page in bytes.
pub fn size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Lets the system have the pages that lie wholly within `addresses`. They stay mapped, and their
/// contents become arbitrary.
///
/// # Safety
///
/// The addresses are the caller's own private memory, and nothing relies on their contents.
pub unsafe fn discard(addresses: Range<usize>) {
    let pages = addresses.start.next_multiple_of(size())..addresses.end / size() * size();
    if !pages.is_empty() {
        // SAFETY: the pages lie within the range. If the call fails, they merely stay resident.
        unsafe { libc::madvise(pages.start as *mut libc::c_void, pages.len(), libc::MADV_DONTNEED) };
    }
}

/// Asks for huge pages at `addresses`, where the system has them. They take far fewer faults to fill.
pub fn prefer_huge(addresses: Range<usize>) {
    // Advice for a part of a mapping would split it, and `realloc` could then no longer move it without
    // copying. So this covers the allocator's own words at both ends too.
    let pages =
        addresses.start / size() * size()..(addresses.end + 4 * size_of::<usize>()).next_multiple_of(size());
    #[cfg(target_os = "linux")]
    // SAFETY: this advice changes no contents.
    unsafe {
        libc::madvise(pages.start as *mut libc::c_void, pages.len(), libc::MADV_HUGEPAGE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = pages;
}

/// Private, zeroed memory. Dropping it unmaps it.
pub struct Mapping(Range<usize>);

impl Mapping {
    /// `alignment` is a power of two, and `size` a multiple of the size of a page.
    pub fn new(size: usize, alignment: usize) -> Option<Mapping> {
        let (length, access) =
            (size + alignment.saturating_sub(self::size()), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the system chooses unused addresses.
        let first = unsafe {
            libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0)
        };
        if first == libc::MAP_FAILED {
            return None;
        }
        // Mappings are mostly placed downwards, so the upper end is the one that meets the last
        // mapping, with which the system can then merge it.
        let (first, end) = (first as usize, first as usize + length);
        let start = (end - size) / alignment * alignment;
        drop([Mapping(first..start), Mapping(start + size..end)]);
        Some(Mapping(start..start + size))
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.clone()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: this owns the addresses, and lends out no reference to them.
            unsafe { libc::munmap(self.0.start as *mut libc::c_void, self.0.len()) };
        }
    }
}
