//! Passes the waker of a poll through Lua code without cloning it, which would cost two atomic operations.

use std::cell::Cell;
use std::ptr::NonNull;
use std::task::Waker;

use moontide_vm::Vm;

use super::Scheduling;

/// The waker of the innermost poll of a task that is in progress.
#[derive(Default)]
pub(super) struct CurrentWaker(Cell<Option<NonNull<Waker>>>);

/// Puts the outer poll's waker back.
struct Restore<'a>(&'a CurrentWaker, Option<NonNull<Waker>>);

impl Drop for Restore<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.0.set(self.1);
    }
}

impl CurrentWaker {
    /// Shows `body` the waker, or outside any task one that does nothing.
    #[inline(always)]
    pub(super) fn with<T>(&self, body: impl FnOnce(&Waker) -> T) -> T {
        // SAFETY: it is borrowed by a call of `with_waker`, which cannot end first, since calls of a VM nest.
        body(self.0.get().map_or(Waker::noop(), |waker| unsafe { waker.as_ref() }))
    }
}

/// Runs `body` with `waker` as the current one.
#[inline(always)]
pub(super) fn with_waker<T>(vm: &mut Vm, waker: &Waker, body: impl FnOnce(&mut Vm, &Scheduling) -> T) -> T {
    // SAFETY: a state stays in place for as long as its VM, and no borrow of the VM covers it.
    let scheduling = unsafe { &*std::ptr::from_ref(vm.state::<Scheduling>()) };
    let _restore = Restore(&scheduling.waker, scheduling.waker.0.replace(Some(waker.into())));
    body(vm, scheduling)
}
