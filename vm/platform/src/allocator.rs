//! The C library's allocator.

/// Has it return freed pages to the system. Only glibc's waits to be asked.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointer, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Call this before starting a thread. glibc reserves 64 MiB of addresses for each thread's allocations, and
/// twice that for a moment. Under a tight limit on addresses, that would take the margin which the heap has
/// left for small allocations, whose failure aborts. Then new threads share the main thread's arena instead.
pub(crate) fn share_arena_if_addresses_are_short() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if crate::pages::Mapping::new(256 << 20, crate::pages::size()).is_none() {
        // SAFETY: the call takes no pointer.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}
