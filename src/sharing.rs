//! Shares one VM among its handles.
//!
//! The right to use the VM is a *baton*. An operation takes it and gives it back, and lends it for
//! the length of each call back into the host. Host code that runs at any other time, such as a
//! destructor during a collection, finds no baton and gets an error, so `&mut Vm` is never aliased.
//!
//! The VM is freed when its last *lease* ends. Each owning [`Lua`] holds one, as does
//! whatever lets host code run while it still needs the VM. Handles hold none, so a closure that
//! captures a handle does not keep its own VM alive.

use std::cell::Cell;
use std::ptr::NonNull;

use moontide_vm::{Nesting, NewStrand, Root, Value, Vm};

use crate::convert::Meters;
use crate::error::{Error, ErrorKind, Result};
use crate::handles::Root as Handle;
use crate::lua::Lua;
use crate::text::utf8;
use crate::threading::{Lock, Locked};

pub(crate) type Shared = Lock<State>;

pub(crate) struct State {
    baton: Cell<Option<NonNull<Vm>>>,
    /// From `Box::leak`. `None` once freeing has begun.
    allocation: Cell<Option<NonNull<Vm>>>,
    leases: Cell<usize>,
    /// Whether the last finalizers have been started.
    has_closed: Cell<bool>,
    pub meters: Meters,
}

/// Keeps the VM's memory in place, and other threads out.
pub(crate) struct Lease<'a>(Locked<'a, State>);

/// A lease that lets other threads use the VM.
struct UnlockedLease<'a>(&'a Shared);

impl Drop for UnlockedLease<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.lock().release();
    }
}

impl Lua {
    #[inline(always)]
    pub(crate) fn state(&self) -> Locked<'_, State> {
        self.shared.lock()
    }

    #[inline(always)]
    pub(crate) fn lease(&self) -> Result<Lease<'_>> {
        let state = self.state();
        state.retain()?;
        Ok(Lease(state))
    }
}

/// The bytes of a string, and the lease that keeps them in place.
pub(crate) struct LeasedBytes<'a> {
    bytes: &'a [u8],
    _lease: UnlockedLease<'a>,
}

impl LeasedBytes<'_> {
    #[inline(always)]
    pub(crate) fn get(&self) -> &[u8] {
        self.bytes
    }
}

/// [`LeasedBytes`] that are UTF-8.
pub(crate) struct LeasedStr<'a> {
    text: &'a str,
    _lease: UnlockedLease<'a>,
}

impl<'a> LeasedStr<'a> {
    pub(crate) fn new(LeasedBytes { bytes, _lease }: LeasedBytes<'a>) -> Result<LeasedStr<'a>> {
        Ok(LeasedStr { text: utf8(bytes)?, _lease })
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> &str {
        self.text
    }
}

impl Handle {
    /// Shows `read` the value without taking the baton, unless the VM has been dropped.
    #[inline(always)]
    pub(crate) fn peek<T>(&self, read: impl FnOnce(Value<'_>) -> T) -> Result<T> {
        let _lease = self.lua.lease()?;
        // SAFETY: the lease keeps the VM.
        Ok(read(unsafe { self.root.get_unchecked() }))
    }

    /// The bytes of a string's handle.
    pub(crate) fn leased_bytes(&self) -> Result<LeasedBytes<'_>> {
        let state = self.lua.state();
        state.retain()?;
        let _lease = UnlockedLease(&self.lua.shared);
        // SAFETY: the lease keeps the VM, and is dropped with the bytes, which never change.
        let string = unsafe { self.root.get_unchecked() }.as_str().expect("a string's handle");
        Ok(LeasedBytes { bytes: string.as_bytes(), _lease })
    }
}

impl Drop for Lease<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.release();
    }
}

impl State {
    /// An empty VM. It starts with the owner's lease, which [`State::release`] ends.
    pub(crate) fn new(seed: Option<u64>) -> State {
        // SAFETY: a value passes from one operation to another only in a `Root` or in a slot of its stack.
        let vm = Some(NonNull::from(Box::leak(unsafe { Vm::new(seed) })));
        State {
            baton: vm.into(),
            allocation: vm.into(),
            leases: 1.into(),
            has_closed: false.into(),
            meters: Meters::default(),
        }
    }

    /// Gives the VM to `body`, which must run no host code unless the caller holds a lease.
    #[inline(always)]
    pub(crate) fn with_vm<T>(&self, body: impl FnOnce(&mut Vm) -> T) -> Result<T> {
        let mut vm = self.baton.take().ok_or_else(|| self.unavailable())?;
        // SAFETY: the baton is the one pointer that may be used, and nobody else has it until it is
        // put back. The VM is freed only by host code that ends the last lease.
        let outcome = body(unsafe { vm.as_mut() });
        self.baton.set(Some(vm));
        Ok(outcome)
    }

    /// [`State::with_vm`] for the steps below, which every call makes several times. They
    /// reach no other code, so the baton can stay where it is.
    #[inline(always)]
    fn step<T>(&self, body: impl FnOnce(&mut Vm) -> T) -> Option<T> {
        // SAFETY: nobody has the baton, and `body` runs nothing that could take it or free the VM.
        self.baton.get().map(|mut vm| body(unsafe { vm.as_mut() }))
    }

    /// Gives the top of the stack for an operation to work above. If the operation comes from another
    /// fiber than the calls in progress do, it gets a strand, which the caller passes to [`State::end_strand`].
    #[inline(always)]
    pub(crate) fn begin_operation(&self) -> Result<(usize, Option<NewStrand>)> {
        match self.step(|vm| (!vm.is_called_from_elsewhere()).then(|| vm.top())).flatten() {
            Some(top) => Ok((top, None)),
            None => self.begin_elsewhere(),
        }
    }

    #[cold]
    #[inline(never)]
    fn begin_elsewhere(&self) -> Result<(usize, Option<NewStrand>)> {
        // SAFETY: `end_strand` is called once the operation has caught any error.
        let begin =
            |vm: &mut Vm| (!vm.join_callers_strand()).then(|| unsafe { vm.begin_strand() }).transpose();
        self.with_vm(|vm| match vm.catch(begin) {
            Ok(strand) => Ok((vm.top(), strand)),
            Err(caught) => Err(crate::failure::receive(vm, caught)),
        })?
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn end_strand(&self, strand: NewStrand) {
        // SAFETY: see `begin_elsewhere`.
        self.step(|vm| unsafe { vm.end_strand(strand) });
    }

    /// Goes on with the calls that were in progress at `nesting`, after host code that may have switched fibers.
    #[inline(always)]
    pub(crate) fn return_to(&self, nesting: Nesting) {
        self.step(|vm| vm.return_to(nesting));
    }

    /// What `read` makes of the value in `slot`. As a plain function it has captured nothing to run code with.
    #[inline(always)]
    pub(crate) fn read_slot<T>(&self, slot: usize, read: fn(Value<'_>) -> T) -> Result<T> {
        self.step(|vm| read(vm.slot(slot))).ok_or_else(|| self.unavailable())
    }

    /// Pushes a value that is no object.
    #[inline(always)]
    pub(crate) fn push(&self, value: Value<'static>) -> Result<()> {
        self.step(|vm| _ = vm.push(value)).ok_or_else(|| self.unavailable())
    }

    /// Pushes the value of `root`, and says whether that belongs to this VM.
    #[inline(always)]
    pub(crate) fn push_root(&self, root: &Root) -> Result<bool> {
        self.step(|vm| root.get(vm).map(|value| vm.push(value)).is_some()).ok_or_else(|| self.unavailable())
    }

    /// Does nothing if the VM is not available.
    #[inline(always)]
    pub(crate) fn truncate(&self, slot: usize) {
        self.step(|vm| vm.truncate(slot));
    }

    /// Lets the host code in `body`, which must not unwind, use the VM that is calling it.
    #[inline(always)]
    pub(crate) fn lend<T>(&self, vm: &mut Vm, body: impl FnOnce() -> T) -> T {
        debug_assert!(self.allocation.get().is_none_or(|own| own == vm.into()) && self.baton.get().is_none());
        let nesting = vm.nesting();
        self.baton.set(Some(vm.into()));
        let outcome = body();
        self.return_to(nesting);
        self.baton.set(None);
        outcome
    }

    /// Begins a lease.
    #[inline(always)]
    pub(crate) fn retain(&self) -> Result<()> {
        if self.leases.get() == 0 {
            return Err(self.unavailable());
        }
        self.leases.set(self.leases.get() + 1);
        Ok(())
    }

    /// Ends a lease.
    #[inline(always)]
    pub(crate) fn release(&self) {
        self.leases.set(self.leases.get() - 1);
        if self.leases.get() == 0 {
            self.destroy();
        }
    }

    /// Whether all owners have been dropped, although finalizers may still be running.
    pub(crate) fn has_closed(&self) -> bool {
        self.has_closed.get()
    }

    #[cold]
    fn destroy(&self) {
        if !self.has_closed.replace(true) && !std::thread::panicking() {
            // Finalizers may use handles, so they run under a lease, whose end comes back here.
            self.leases.set(1);
            let _ = self.with_vm(Vm::close);
            self.release();
        } else if let Some(vm) = self.allocation.take() {
            self.baton.set(None);
            // SAFETY: it came from a box. No lease is left, and none can be had from now on.
            drop(unsafe { Box::from_raw(vm.as_ptr()) });
        }
    }

    #[cold]
    fn unavailable(&self) -> Error {
        match self.allocation.get() {
            None => Error::new(ErrorKind::Closed, "the Lua VM has been dropped"),
            Some(_) => Error::new(ErrorKind::Busy, "the Lua VM cannot be used from here"),
        }
    }
}
