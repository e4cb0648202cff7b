//! Without the feature `send`: a VM stays on its thread.

use std::ops::{Deref, DerefMut};
pub(crate) use std::rc::Rc as Counted;

use crate::lua::Lua;

/// `Send` with the feature `send`, and no requirement without it.
pub trait MaybeSend {}
impl<T: ?Sized> MaybeSend for T {}

/// `Sync` with the feature `send`, and no requirement without it.
pub trait MaybeSync {}
impl<T: ?Sized> MaybeSync for T {}

pub(crate) struct Lock<T>(T);

pub(crate) type Locked<'a, T> = &'a T;

impl<T> Lock<T> {
    pub(crate) fn new(contents: T) -> Self {
        Lock(contents)
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Locked<'_, T> {
        &self.0
    }
}

pub(crate) struct DropsLocked<T>(T);

impl<T> DropsLocked<T> {
    #[inline(always)]
    pub(crate) fn new(_: &Lua, contents: T) -> Self {
        DropsLocked(contents)
    }
}

impl<T> Deref for DropsLocked<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for DropsLocked<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
