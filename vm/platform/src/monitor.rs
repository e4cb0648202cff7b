//! A mutex with a condition variable, for state that is shared with a helper thread.

use std::cell::UnsafeCell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::fork;

pub(crate) struct Monitor<T> {
    state: Mutex<T>,
    changed: UnsafeCell<Condvar>,
}

// SAFETY: the condition variable is replaced only while the process has a single thread.
unsafe impl<T: Send> Sync for Monitor<T> {}

pub(crate) type Locked<T> = MutexGuard<'static, T>;

impl<T> Monitor<T> {
    pub(crate) const fn new(state: T) -> Monitor<T> {
        Monitor { state: Mutex::new(state), changed: UnsafeCell::new(Condvar::new()) }
    }

    pub(crate) fn lock(&'static self) -> Locked<T> {
        fork::install_handlers();
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn changed(&self) -> &Condvar {
        // SAFETY: see `forget_waiters`, the only writer.
        unsafe { &*self.changed.get() }
    }

    pub(crate) fn notify_all(&self) {
        self.changed().notify_all();
    }

    /// Releases the lock until [`Monitor::notify_all`] is called or `timeout` passes. It may return sooner.
    pub(crate) fn wait(&self, state: Locked<T>, timeout: Option<Duration>) -> Locked<T> {
        match timeout {
            Some(time) => self.changed().wait_timeout(state, time).unwrap_or_else(PoisonError::into_inner).0,
            None => self.changed().wait(state).unwrap_or_else(PoisonError::into_inner),
        }
    }

    pub(crate) fn wait_until(&self, state: Locked<T>, condition: impl Fn(&T) -> bool) -> Locked<T> {
        self.changed().wait_while(state, |state| !condition(state)).unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the condition variable, which may list threads that a `fork` has left behind.
    ///
    /// # Safety
    ///
    /// The process has no other thread.
    pub(crate) unsafe fn forget_waiters(&self) {
        // SAFETY: no other thread exists, and this one is not waiting.
        unsafe { self.changed.get().write(Condvar::new()) }
    }
}
