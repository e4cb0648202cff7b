//! Keeps two things that the process inherits, and that Rust's runtime changes before `main`.
//!
//! The runtime ignores SIGPIPE, so `moontide script.lua | head` would not end. It also opens
//! `/dev/null` in place of a closed standard descriptor, so writes to that would seem to succeed.

use std::sync::atomic::{AtomicUsize, Ordering};

static SIGPIPE_ACTION: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

/// The loader calls the functions in this section before the runtime starts.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_RUNTIME: extern "C" fn() = before_runtime;

extern "C" fn before_runtime() {
    // SAFETY: ignoring a signal installs no handler.
    SIGPIPE_ACTION.store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Ordering::Relaxed);

    // A descriptor that is open in the wrong direction fails as a closed one does, and yet keeps
    // the next file that is opened from getting its number.
    for (descriptor, direction) in [(0, libc::O_WRONLY), (1, libc::O_RDONLY), (2, libc::O_RDONLY)] {
        // SAFETY: the path ends in a zero. `open` takes the lowest free number, which is `descriptor`.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == -1 {
                libc::open(c"/dev/null".as_ptr(), direction | libc::O_CLOEXEC);
            }
        }
    }
}

/// Has a closed pipe do what the parent process chose: by default, end this one quietly.
pub(crate) fn restore_sigpipe() {
    // SAFETY: this is the action that the process had before.
    unsafe { libc::signal(libc::SIGPIPE, SIGPIPE_ACTION.load(Ordering::Relaxed)) };
}
