//! Keeping the helper threads' work going in the child of a `fork`.
//!
//! A child has only the thread that forked. Handlers therefore take our locks before the fork, so
//! that no other thread holds one, and release them in both processes afterwards.
//!
//! The child's handler starts no threads, because most children only call `exec`, and some must stay
//! single-threaded. It sends [`Notice::Forked`](crate::Notice::Forked) to whoever is waiting for a
//! helper, and the first of those to go on running calls [`restart_threads`].

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::monitor::Locked;
use crate::{pool, timer};

type Locks = (Locked<pool::Pool>, Locked<timer::Timer>);

thread_local! {
    /// The locks, while this thread forks. It has no destructor, so that an ending thread can fork too.
    static HELD: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

/// Starts again the helper threads that have work waiting, and returns whether it could.
///
/// If the system refuses, the caller should call again at every opportunity: each call then rings
/// the alarms that are due.
pub fn restart_threads() -> bool {
    pool::restart();
    timer::restart()
}

/// Must be called before any of the locks is taken.
pub(crate) fn install_handlers() {
    // A `Once` would itself be a lock that a fork can catch. Threads that race here install the
    // handlers twice, which these allow for.
    static ARE_INSTALLED: AtomicBool = AtomicBool::new(false);
    if !ARE_INSTALLED.load(Ordering::Acquire) {
        // SAFETY: the handlers are functions of the right type.
        let status = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        ARE_INSTALLED.fetch_or(status == 0, Ordering::Release);
    }
}

extern "C" fn before() {
    // The pool comes first, since alarms must go on ringing while this waits for it.
    let locks = HELD.take().unwrap_or_else(|| ManuallyDrop::new((pool::pause(), timer::pause())));
    HELD.set(Some(locks));
}

extern "C" fn in_parent() {
    if let Some((pool, _timer)) = HELD.take().map(ManuallyDrop::into_inner) {
        pool::resume_in_parent(pool);
    }
}

extern "C" fn in_child() {
    if let Some((pool, timer)) = HELD.take().map(ManuallyDrop::into_inner) {
        // SAFETY: the child has only this thread.
        unsafe {
            pool::resume_in_child(pool);
            timer::resume_in_child(timer);
        }
    }
}
