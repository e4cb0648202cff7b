//! With the feature `send`: any thread may use a VM, one at a time.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
pub(crate) use std::sync::Arc as Counted;

pub(crate) use parking_lot::{ReentrantMutex as Lock, ReentrantMutexGuard as Locked};

use crate::lua::Lua;
use crate::sharing::{Shared, State};

/// `Send` with the feature `send`, and no requirement without it.
pub trait MaybeSend: Send {}
impl<T: Send + ?Sized> MaybeSend for T {}

/// `Sync` with the feature `send`, and no requirement without it.
pub trait MaybeSync: Sync {}
impl<T: Sync + ?Sized> MaybeSync for T {}

// SAFETY: see the parent module.
unsafe impl Send for State {}

// SAFETY: a root changes the VM's counts when it is cloned, which a handle does under the lock, and
// when it is dropped. Its other methods compare addresses, or need the VM and so the lock.
unsafe impl Send for DropsLocked<moontide_vm::Root> {}
// SAFETY: as above.
unsafe impl Sync for DropsLocked<moontide_vm::Root> {}

// SAFETY: a task is a list of roots, which changes only under the lock.
#[cfg(feature = "async")]
unsafe impl Send for DropsLocked<moontide_vm::Task> {}

/// Something that shares reference counts with a VM, and so is dropped under that VM's lock.
pub(crate) struct DropsLocked<T> {
    contents: ManuallyDrop<T>,
    shared: Counted<Shared>,
}

impl<T> DropsLocked<T> {
    #[inline]
    pub(crate) fn new(lua: &Lua, contents: T) -> Self {
        DropsLocked { contents: ManuallyDrop::new(contents), shared: Counted::clone(&lua.shared) }
    }
}

impl<T> Drop for DropsLocked<T> {
    #[inline]
    fn drop(&mut self) {
        let _locked = self.shared.lock();
        // SAFETY: this is the last use.
        unsafe { ManuallyDrop::drop(&mut self.contents) };
    }
}

impl<T> Deref for DropsLocked<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.contents
    }
}

impl<T> DerefMut for DropsLocked<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.contents
    }
}
