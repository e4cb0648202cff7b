//! Keeps the panics of the host's code from unwinding into the VM and generated code.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, ErrorKind, Result};

/// Runs host code, and turns its panic into an error.
#[inline(always)]
pub(crate) fn contain<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(panic_error(payload)))
}

#[cold]
fn panic_error(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
    let error = Error::new(ErrorKind::Panic, format!("Rust panic: {}", text.unwrap_or("(no message)")));
    // The payload's own destructor may panic too.
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    error
}

/// A host's value that the VM drops. A panic in its destructor ends there.
pub(crate) struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    pub(crate) fn new(value: T) -> Self {
        Contained(Some(value))
    }

    #[inline(always)]
    pub(crate) fn is_taken(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn take(&mut self) -> Option<T> {
        self.0.take()
    }
}

impl<T> From<T> for Contained<T> {
    fn from(value: T) -> Self {
        Contained::new(value)
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("whoever takes the value checks for that before each use")
    }
}

impl<T> DerefMut for Contained<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("whoever takes the value checks for that before each use")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        drop_contained(self.0.take());
    }
}

/// Drops a value of the host. The panic hook is all that reports a panic in its destructor.
#[inline]
pub(crate) fn drop_contained<T>(value: T) {
    let _ = contain(|| {
        drop(value);
        Ok(())
    });
}
