//! Borrows of a `RefCell` that keep the cell alive, so that they can outlast its userdata and its VM.

use std::cell::{Ref, RefCell, RefMut};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

/// The guard comes first, so that it is dropped before the cell.
pub(super) struct Owned<G, T> {
    guard: G,
    _cell: Rc<RefCell<T>>,
}

pub(super) type OwnedRef<T> = Owned<Ref<'static, T>, T>;
pub(super) type OwnedRefMut<T> = Owned<RefMut<'static, T>, T>;

impl<T> OwnedRef<T> {
    pub(super) fn new(cell: Rc<RefCell<T>>) -> Option<Self> {
        // SAFETY: the `Rc` outlives the guard, which only lends for as long as `self` is borrowed.
        Some(Owned { guard: unsafe { &*Rc::as_ptr(&cell) }.try_borrow().ok()?, _cell: cell })
    }
}

impl<T> OwnedRefMut<T> {
    pub(super) fn new(cell: Rc<RefCell<T>>) -> Option<Self> {
        // SAFETY: as for `OwnedRef`.
        Some(Owned { guard: unsafe { &*Rc::as_ptr(&cell) }.try_borrow_mut().ok()?, _cell: cell })
    }
}

impl<G: Deref<Target = T>, T> Deref for Owned<G, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<G: DerefMut<Target = T>, T> DerefMut for Owned<G, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
