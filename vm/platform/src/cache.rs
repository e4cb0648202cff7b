//! Hints for the processor's caches.

/// Has the function that this is inlined into start on a cache line. Where a large function's blocks fall
/// otherwise depends on all the code before it, which changes an interpreter's speed by a tenth.
#[inline(always)]
pub fn align_function() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: this emits at most one byte that does nothing. It still aligns the function's section.
    unsafe {
        std::arch::asm!(".p2align 6, , 1", options(nomem, nostack, preserves_flags));
    }
}

/// Asks the processor to start loading the memory at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
