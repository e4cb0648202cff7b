//! The host interface: all that the standard library, the Rust API and the C API see of the VM.
//!
//! # Rooting
//!
//! A [`Value`] borrows the [`Vm`] that it came from. Whatever may run Lua code or collect garbage
//! takes the VM by `&mut`, and everything else, allocation included, by `&`. So the compiler refuses
//! a value that is held across a collection:
//!
//! ```compile_fail,E0502
//! # fn example(vm: &mut moontide_vm::Vm) -> moontide_vm::Result<()> {
//! let table = vm.new_table();
//! vm.collect_garbage(true)?;
//! vm.set_int(table, 1, true)
//! # }
//! ```
//!
//! What has to survive is rooted: in a slot of the stack, in a [`Root`], or by being an argument of
//! the running [`Call`].
//!
//! ```
//! # fn example(vm: &mut moontide_vm::Vm) -> moontide_vm::Result<()> {
//! let slot = vm.push(vm.new_table());
//! vm.collect_garbage(true)?;
//! vm.set_int(vm.slot(slot).as_table().unwrap(), 1, true)
//! # }
//! ```
//!
//! What is read out of a rooted table is not itself rooted, since Lua code may overwrite it:
//!
//! ```compile_fail,E0502
//! # use moontide_vm::{Call, Result, Return};
//! fn first(call: &mut Call<'_>) -> Result<Return> {
//!     let element = call.get_int(call.table(1)?, 1);
//!     call.prepare_call(call.arg(2), &[]).run(call)?;
//!     call.ret(element)
//! }
//! ```
//!
//! Nor can a string's bytes outlive their VM:
//!
//! ```compile_fail,E0505
//! # fn example(vm: Box<moontide_vm::Vm>) {
//! let bytes = vm.new_string(vec![b'x'; 1 << 20]).unwrap().as_bytes();
//! drop(vm);
//! println!("{}", bytes[500_000]);
//! # }
//! ```
//!
//! # How it is sound
//!
//! Each method borrows the raw [`Machine`] only for its own length, and a `&self` method never lets
//! it collect. The stack has a *floor*, below which this interface neither drops nor overwrites a
//! slot. The running call's arguments and all older frames lie below it.

mod buffer;
mod call;
mod chunk_cache;
mod class;
mod closing;
mod debug;
mod description;
mod errors;
mod function;
mod loading;
mod memory;
mod objects;
mod operations;
mod parked;
mod root;
mod stack;
mod strands;
mod tasks;
mod threads;
mod value;

use std::any::{Any, TypeId};
use std::cell::UnsafeCell;
use std::convert::Infallible;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use moontide_heap::Signals;

pub use buffer::Buffer;
pub use call::{Call, HostFn, Return};
pub(crate) use chunk_cache::ChunkCache;
pub use class::{Class, Direction};
pub use debug::{Activation, CallId, Definition, Hook};
pub use description::{Origin, Signature, Subject};
pub use errors::Caught;
pub(crate) use function::{erased_entry, plain_code};
pub use loading::{Loaded, Refusal};
pub use operations::{Pending, Raised};
pub use parked::Parked;
pub use root::Root;
pub use strands::{Nesting, NewStrand};
pub use tasks::{Pause, Task};
pub use threads::Visit;
pub use value::{Closure, HostFunction, Str, Table, Thread, Unpacked, Userdata, Value};

use crate::machine::Machine;
use crate::warnings::WarningHandler;

/// A Lua state.
#[repr(transparent)]
pub struct Vm(UnsafeCell<Machine>);

impl Vm {
    /// A VM with empty globals. `seed` fixes hashing, `math.random` and the moments of automatic
    /// collections; without one they differ by run.
    ///
    /// # Safety
    ///
    /// Types do not tell VMs apart. Code that can reach two of them must not give one a [`Value`] of
    /// the other, nor swap the two. A [`Root`] knows its VM, and may be offered to any.
    pub unsafe fn new(seed: Option<u64>) -> Box<Vm> {
        let mut machine = Machine::new(seed.unwrap_or_else(|| std::hash::RandomState::new().hash_one(0)));
        if seed.is_some() {
            machine.heap.make_pacing_repeatable();
        }
        Box::new(Vm(UnsafeCell::new(machine)))
    }

    #[inline(always)]
    pub(crate) fn of(machine: &mut Machine) -> &mut Vm {
        // SAFETY: both wrappers are transparent.
        unsafe { &mut *std::ptr::from_mut(machine).cast() }
    }

    /// The raw VM, for attaching a higher tier.
    ///
    /// # Safety
    ///
    /// The caller follows the rules of [`Heap::new`](moontide_heap::Heap::new). If it keeps the
    /// address, the VM must stay in its box.
    pub unsafe fn machine(&mut self) -> &mut Machine {
        self.0.get_mut()
    }

    /// The raw VM, for one step that neither collects nor calls code outside this crate.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "each borrow ends before the next begins")]
    fn raw(&self) -> &mut Machine {
        // SAFETY: `Vm` is not `Sync`, and no caller holds the result across another call of this.
        unsafe { &mut *self.0.get() }
    }

    pub fn seed(&self) -> u64 {
        self.raw().heap.seed()
    }

    /// For interrupting the VM from another thread or a signal handler.
    #[inline]
    pub fn signals(&self) -> &Arc<Signals> {
        // SAFETY: this field never changes.
        unsafe { &(*self.0.get()).signals }
    }

    /// Whether a call is in progress.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.raw().is_running()
    }

    /// This VM's one value of type `T`, made on first use. It is dropped with the VM.
    #[inline(always)]
    pub fn state<T: Any + Default>(&self) -> &T {
        let (id, state) = self.raw().last_state;
        let state = if id == TypeId::of::<T>() { state.cast() } else { self.find_state::<T>() };
        // SAFETY: a state is filed under its own type, and is never moved or removed.
        unsafe { &*state }
    }

    #[inline(never)]
    fn find_state<T: Any + Default>(&self) -> *const T {
        let known = self.raw().states.iter().find(|(id, _)| *id == TypeId::of::<T>());
        let state = known.map_or_else(|| self.add_state::<T>(), |(_, state)| Rc::as_ptr(state).cast());
        self.raw().last_state = (TypeId::of::<T>(), state.cast());
        state
    }

    #[cold]
    fn add_state<T: Any + Default>(&self) -> *const T {
        let state = Rc::new(T::default());
        let address = Rc::as_ptr(&state);
        self.raw().states.push((TypeId::of::<T>(), state));
        address
    }

    /// Sets what answers [`Signal::Flush`](moontide_heap::Signal::Flush).
    pub fn set_flush_handler(&self, flush: fn()) {
        self.raw().flush_handler = Some(flush);
    }

    /// Sets what answers [`Signal::Host`](moontide_heap::Signal::Host), at a safepoint or before a collection.
    pub fn set_request_handler(&self, handler: fn(&Vm)) {
        self.raw().request_handler = Some(handler);
    }

    /// Replaces the warning handler. Without one, warnings go to standard error.
    pub fn set_warning_handler(&mut self, handler: Option<WarningHandler>) {
        self.0.get_mut().warnings.handler = handler;
    }

    /// What `warn("@on")` and `warn("@off")` switch.
    pub fn enable_warnings(&self, are_enabled: bool) {
        self.raw().warnings.are_enabled = are_enabled;
    }

    /// Emits one piece of a warning.
    pub fn warn(&mut self, piece: &[u8], continues: bool) {
        self.0.get_mut().warnings.emit(piece, continues);
    }

    /// Calls all finalizers, as dropping the VM does.
    ///
    /// # Panics
    ///
    /// If a call is in progress.
    pub fn close(&mut self) {
        assert!(!self.is_running(), "a running VM is closed by `close_and_exit`");
        self.running_code(Machine::close);
    }

    /// Abandons all calls in progress, closes the main coroutine's pending variables, and calls all finalizers.
    ///
    /// # Safety
    ///
    /// No call that was in progress goes on, and none of their arguments is used again.
    pub unsafe fn abandon_and_close(&mut self) {
        let machine = self.0.get_mut();
        machine.close();
        machine.floor = machine.stack.top;
    }

    /// [`Vm::abandon_and_close`], after which `exit` ends the process.
    pub fn close_and_exit(&mut self, exit: impl FnOnce(&mut Vm) -> Infallible + 'static) -> ! {
        // SAFETY: this never returns, and `exit` borrows nothing.
        unsafe { self.abandon_and_close() };
        match exit(self) {}
    }
}
