//! Checked borrows of the value in a userdata.

use std::cell::RefCell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::short_name;
use crate::convert::{FromLua, from_lua};
use crate::error::{Error, ErrorKind, Result};
use crate::lua::Lua;
use crate::owned::{OwnedRef, OwnedRefMut};
use crate::panics::Contained;
use crate::stack::Raw;
use crate::value::Value;

/// What a userdata holds. It is empty once the value has been taken.
pub(super) type Cell<T> = RefCell<Contained<T>>;

/// What the userdata of a [scope](crate::Scope) holds in place of a `T`. The lifetimes are not the
/// true ones, so the references are passed on only for the length of a call.
pub(crate) enum Loan<T: 'static> {
    Shared(&'static T),
    Exclusive(&'static mut T),
}

#[inline(always)]
fn cell_of<S: 'static>(raw: Raw<'_>) -> Result<Option<Rc<Cell<S>>>> {
    raw.inspect(|_, value| value.as_userdata()?.shared_data())
}

/// The cell of a value that the userdata owns, for a borrow that may last any time.
#[inline(always)]
fn owned_cell<T: 'static>(raw: Raw<'_>) -> Result<Rc<Cell<T>>> {
    cell_of(raw)?.ok_or_else(|| match loan_cell::<T>(raw) {
        Ok(_) => borrow_error::<T>("is only lent, so use `borrow_scoped`"),
        Err(error) => error,
    })
}

#[cold]
fn loan_cell<T>(raw: Raw<'_>) -> Result<Rc<Cell<Loan<T>>>> {
    cell_of(raw)?.ok_or_else(|| raw.mismatch(short_name::<T>()))
}

/// Passes on a borrow of a `T` or of its loan, if that was granted and the cell is not empty.
#[inline(always)]
fn check<T, S, G: Deref<Target = Contained<S>>>(guard: Option<G>, if_empty: &str) -> Result<G> {
    match guard {
        Some(guard) if !guard.is_taken() => Ok(guard),
        Some(_) => Err(borrow_error::<T>(if_empty)),
        None => Err(borrow_error::<T>("is already borrowed")),
    }
}

#[inline(always)]
fn checked<T, G: Deref<Target = Contained<T>>>(guard: Option<G>) -> Result<G> {
    check::<T, _, _>(guard, "has been taken")
}

fn checked_loan<T: 'static, G: Deref<Target = Contained<Loan<T>>>>(guard: Option<G>) -> Result<G> {
    check::<T, _, _>(guard, "has outlived its scope")
}

#[cold]
fn borrow_error<T>(problem: &str) -> Error {
    Error::new(ErrorKind::Borrow, format!("this {} {problem}", short_name::<T>()))
}

/// A method's first argument.
pub(super) enum Receiver<T: 'static> {
    Owned(Rc<Cell<T>>),
    Lent(Rc<Cell<Loan<T>>>),
}

from_lua!([T] Receiver<T> => |raw| match cell_of(raw)? {
    Some(cell) => Ok(Receiver::Owned(cell)),
    None => loan_cell(raw).map(Receiver::Lent),
});

impl<T> Receiver<T> {
    #[inline(always)]
    pub(super) fn with<R>(self, method: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        match self {
            Receiver::Owned(cell) => checked(cell.try_borrow().ok()).and_then(|guard| method(&guard)),
            Receiver::Lent(cell) => with_loan(&cell, method),
        }
    }

    #[inline(always)]
    pub(super) fn with_mut<R>(self, method: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        match self {
            Receiver::Owned(cell) => {
                checked(cell.try_borrow_mut().ok()).and_then(|mut guard| method(&mut guard))
            }
            Receiver::Lent(cell) => with_loan_mut(&cell, method),
        }
    }
}

#[inline(never)]
fn with_loan<T, R>(cell: &Cell<Loan<T>>, method: impl FnOnce(&T) -> Result<R>) -> Result<R> {
    match &**checked_loan(cell.try_borrow().ok())? {
        Loan::Shared(value) => method(value),
        Loan::Exclusive(value) => method(value),
    }
}

#[inline(never)]
fn with_loan_mut<T, R>(cell: &Cell<Loan<T>>, method: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
    match &mut **checked_loan(cell.try_borrow_mut().ok())? {
        Loan::Shared(_) => Err(borrow_error::<T>("is lent for reading only")),
        Loan::Exclusive(value) => method(value),
    }
}

/// A shared borrow of a userdata's value. As a callback's parameter it accepts a userdata of type `T`.
///
/// ```
/// # let lua = moontide::Lua::new();
/// struct Door(bool);
/// impl moontide::UserData for Door {}
///
/// let is_open = lua.create_function(|_, door: moontide::UserDataRef<Door>| Ok(door.0))?;
/// assert!(is_open.call::<bool>(Door(true))?);
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct UserDataRef<T: 'static>(OwnedRef<Contained<T>>);

/// An exclusive borrow of a userdata's value. As a callback's parameter it accepts a userdata of type `T`.
pub struct UserDataRefMut<T: 'static>(OwnedRefMut<Contained<T>>);

from_lua!([T] UserDataRef<T> => |raw| {
    checked(OwnedRef::new(raw.lua, owned_cell(raw)?)).map(UserDataRef)
});
from_lua!([T] UserDataRefMut<T> => |raw| {
    checked(OwnedRefMut::new(raw.lua, owned_cell(raw)?)).map(UserDataRefMut)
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
