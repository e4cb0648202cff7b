//! What the VM needs from the system, where Linux and macOS differ.

/// An address in the current native frame.
#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let probe = std::mem::MaybeUninit::<u8>::uninit();
    probe.as_ptr() as usize
}

/// The lowest address of this thread's native stack.
#[inline]
pub(crate) fn stack_end() -> usize {
    thread_local!(static END: usize = query_stack_end());
    END.with(|end| *end)
}

/// What is assumed to be left where the system does not say.
#[cfg(target_os = "linux")]
const ASSUMED_STACK: usize = 1 << 20;

#[cfg(target_os = "linux")]
fn query_stack_end() -> usize {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut end, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after a call that initialised them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return stack_pointer() - ASSUMED_STACK;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut end, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    end as usize
}

#[cfg(not(target_os = "linux"))]
fn query_stack_end() -> usize {
    // SAFETY: queries about the calling thread.
    unsafe {
        let thread = libc::pthread_self();
        libc::pthread_get_stackaddr_np(thread) as usize - libc::pthread_get_stacksize_np(thread)
    }
}

/// Has the C library's allocator return freed pages to the system. Only glibc's waits to be asked.
pub(crate) fn trim_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointer, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}
