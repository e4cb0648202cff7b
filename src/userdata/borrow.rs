//! Checked borrows of the value in a userdata.

use std::cell::RefCell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::owned::{OwnedRef, OwnedRefMut};
use super::short_name;
use crate::convert::{FromLua, from_lua};
use crate::error::{Error, ErrorKind, Result};
use crate::lua::Lua;
use crate::panics::Contained;
use crate::stack::Raw;
use crate::value::Value;

/// What a userdata holds. It is empty once the value has been taken.
type Cell<T> = RefCell<Contained<T>>;

#[inline(always)]
fn cell_of<T, C>(raw: Raw<'_>, find: impl FnOnce(moontide_vm::Userdata<'_>) -> Option<C>) -> Result<C> {
    raw.inspect(|_, value| value.as_userdata().and_then(find))?.ok_or_else(|| raw.mismatch(short_name::<T>()))
}

/// Passes on a borrow if it was granted and the value is still there.
#[inline(always)]
fn checked<T, G: Deref<Target = Contained<T>>>(guard: Option<G>) -> Result<G> {
    match guard {
        Some(guard) if !guard.is_taken() => Ok(guard),
        Some(_) => Err(borrow_error::<T>("has been taken")),
        None => Err(borrow_error::<T>("is already borrowed")),
    }
}

#[cold]
fn borrow_error<T>(problem: &str) -> Error {
    Error::new(ErrorKind::Borrow, format!("this {} {problem}", short_name::<T>()))
}

/// A method's first argument.
pub(super) struct Receiver<T: 'static>(Rc<Cell<T>>);

from_lua!([T] Receiver<T> => |raw| cell_of::<T, _>(raw, |userdata| userdata.shared_data()).map(Receiver));

impl<T> Receiver<T> {
    #[inline(always)]
    pub(super) fn with<R>(self, method: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        checked(self.0.try_borrow().ok()).and_then(|guard| method(&guard))
    }

    #[inline(always)]
    pub(super) fn with_mut<R>(self, method: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        checked(self.0.try_borrow_mut().ok()).and_then(|mut guard| method(&mut guard))
    }
}

/// A shared borrow of a userdata's value. As a callback's parameter it accepts a userdata of type `T`.
pub struct UserDataRef<T: 'static>(OwnedRef<Contained<T>>);

/// An exclusive borrow of a userdata's value. As a callback's parameter it accepts a userdata of type `T`.
pub struct UserDataRefMut<T: 'static>(OwnedRefMut<Contained<T>>);

from_lua!([T] UserDataRef<T> => |raw| {
    checked(OwnedRef::new(cell_of::<T, _>(raw, |userdata| userdata.shared_data())?)).map(UserDataRef)
});
from_lua!([T] UserDataRefMut<T> => |raw| {
    checked(OwnedRefMut::new(cell_of::<T, _>(raw, |userdata| userdata.shared_data())?)).map(UserDataRefMut)
});

impl<T> UserDataRefMut<T> {
    pub(super) fn take(mut self) -> T {
        self.0.take().expect("it was there when the borrow began")
    }
}

impl<T> Deref for UserDataRef<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Deref for UserDataRefMut<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for UserDataRefMut<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: fmt::Debug> fmt::Debug for UserDataRef<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Debug> fmt::Debug for UserDataRefMut<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
