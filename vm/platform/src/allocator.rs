//! The C library's allocator.

/// Has it return freed pages to the system. Only glibc's waits to be asked.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointer, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}
