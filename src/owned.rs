//! Borrows of a `RefCell` that keep the cell alive, so that they can outlast its place in a VM.

use std::cell::{Ref, RefCell, RefMut};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::lua::Lua;
use crate::threading::DropsLocked;

/// The guard comes first, so that it is dropped before the cell. The VM shares the counts of both.
pub(crate) struct Owned<G, T>(DropsLocked<(G, Rc<RefCell<T>>)>);

pub(crate) type OwnedRef<T> = Owned<Ref<'static, T>, T>;
pub(crate) type OwnedRefMut<T> = Owned<RefMut<'static, T>, T>;

// SAFETY: the counts change only in `new`, whose caller has just got the cell from its locked VM, and
// under the same lock when this is dropped. In between, this acts as an `Arc<T>` or a `&mut T`.
#[cfg(feature = "send")]
unsafe impl<G, T: Send + Sync> Send for Owned<G, T> {}
// SAFETY: as above.
#[cfg(feature = "send")]
unsafe impl<G, T: Send + Sync> Sync for Owned<G, T> {}

impl<T> OwnedRef<T> {
    /// `cell` belongs to `lua`.
    pub(crate) fn new(lua: &Lua, cell: Rc<RefCell<T>>) -> Option<Self> {
        // SAFETY: the `Rc` outlives the guard, which only lends for as long as `self` is borrowed.
        let guard = unsafe { &*Rc::as_ptr(&cell) }.try_borrow().ok()?;
        Some(Owned(DropsLocked::new(lua, (guard, cell))))
    }
}

impl<T> OwnedRefMut<T> {
    /// `cell` belongs to `lua`.
    pub(crate) fn new(lua: &Lua, cell: Rc<RefCell<T>>) -> Option<Self> {
        // SAFETY: as for `OwnedRef`.
        let guard = unsafe { &*Rc::as_ptr(&cell) }.try_borrow_mut().ok()?;
        Some(Owned(DropsLocked::new(lua, (guard, cell))))
    }
}

impl<G: Deref<Target = T>, T> Deref for Owned<G, T> {
    type Target = T;

    fn deref(&self) -> &T {
        let (guard, _) = &*self.0;
        guard
    }
}

impl<G: DerefMut<Target = T>, T> DerefMut for Owned<G, T> {
    fn deref_mut(&mut self) -> &mut T {
        let (guard, _) = &mut *self.0;
        guard
    }
}
