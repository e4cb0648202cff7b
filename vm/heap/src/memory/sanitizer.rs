//! Shows AddressSanitizer which cells are free. To it, a block would otherwise be one valid allocation.
//!
//! All of this does nothing unless the build has `--cfg address_sanitizer`.

use std::ops::Range;

pub(super) const IS_ON: bool = cfg!(address_sanitizer);

unsafe extern "C" {
    fn __asan_poison_memory_region(start: usize, length: usize);
    fn __asan_unpoison_memory_region(start: usize, length: usize);
}

/// Makes any access to these addresses an error.
#[inline(always)]
pub(super) fn forbid(addresses: Range<usize>) {
    if IS_ON {
        // SAFETY: the call changes only the sanitizer's own tables.
        unsafe { __asan_poison_memory_region(addresses.start, addresses.len()) };
    }
}

#[inline(always)]
pub(super) fn allow(addresses: Range<usize>) {
    if IS_ON {
        // SAFETY: as in `forbid`.
        unsafe { __asan_unpoison_memory_region(addresses.start, addresses.len()) };
    }
}
