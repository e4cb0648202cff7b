//! Starting helper threads.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::{io, ptr};

/// A kind of thread that runs until the process ends.
pub(crate) struct Helper {
    pub name: &'static CStr,
    pub stack_size: usize,
    pub body: fn() -> !,
}

impl Helper {
    /// Starts one, with all signals blocked so that those meant for the host reach the host's threads.
    ///
    /// `std::thread` will not do. Its threads take a process-wide lock as they start, which a
    /// `fork` at that moment would leave locked in the child.
    pub(crate) fn spawn(&'static self) -> io::Result<()> {
        crate::allocator::share_arena_if_addresses_are_short();
        let (mut thread, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let (mut all_signals, mut usual_mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each local is initialised by the first call that is given it, and `run` gets the
        // pointer that it expects.
        let status = unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), self.stack_size);
            libc::pthread_attr_setdetachstate(attributes.as_mut_ptr(), libc::PTHREAD_CREATE_DETACHED);
            libc::sigfillset(all_signals.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all_signals.as_ptr(), usual_mask.as_mut_ptr());
            let helper = ptr::from_ref(self).cast_mut().cast();
            let status = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), run, helper);
            libc::pthread_sigmask(libc::SIG_SETMASK, usual_mask.as_ptr(), ptr::null_mut());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            status
        };
        if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status)) }
    }
}

extern "C" fn run(helper: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` passes a static.
    let helper = unsafe { &*helper.cast::<Helper>() };
    // SAFETY: the name is a C string, and the thread is this one.
    unsafe {
        #[cfg(target_os = "linux")]
        libc::pthread_setname_np(libc::pthread_self(), helper.name.as_ptr());
        #[cfg(target_os = "macos")]
        libc::pthread_setname_np(helper.name.as_ptr());
    }
    (helper.body)()
}
