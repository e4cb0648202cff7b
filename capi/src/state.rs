//! `lua_State`, and how control passes between C code and the VM.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use moontide_vm::{Parked, Result, Root, Thread, Throw, Value, Vm};

use crate::abi::{CFunction, Status};
use crate::allocator::SharedAllocator;
use crate::api::warnings::Listener;
use crate::hook_requests::{HookRequest, HookRequests};
use crate::indices::{Index, height};
use crate::jump::{self, Landing};
use crate::libraries::Libraries;
use crate::names::Names;

/// What the C API keeps for one VM.
#[derive(Default)]
pub(crate) struct Global {
    /// It is renewed whenever C code is called, from the borrow that is then in use.
    vm: Cell<Option<NonNull<Vm>>>,
    /// Why the C function that is being left has not returned.
    exit: Cell<Option<Exit>>,
    /// Whether the VM is `lua_newstate`'s, for `lua_close` to free.
    pub is_owned: Cell<bool>,
    pub panic: Cell<Option<CFunction>>,
    pub allocator: SharedAllocator,
    pub listener: Cell<Option<Listener>>,
    pub hook_requests: HookRequests,
    pub names: Names,
    /// Functions without upvalues by their code's address. Like numbers, they are equal and never collected.
    pub light_functions: RefCell<HashMap<usize, Root, foldhash::fast::RandomState>>,
    pub libraries: Libraries,
}

/// A `lua_KFunction` and its context.
#[derive(Clone, Copy)]
pub(crate) struct Continuation {
    pub function: NonNull<c_void>,
    pub context: isize,
}

/// Why a C function has been left without returning.
#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Throw(Throw),
    /// It yields so many values.
    Yield(usize, Option<Continuation>),
    /// A protected call of its own has failed, and it goes on elsewhere.
    Continue(Continuation, Status),
}

/// A `lua_State`: the address that stands for one coroutine, for as long as that lives.
#[repr(C)]
pub(crate) struct State {
    global: NonNull<Global>,
    thread: Thread<'static>,
    /// Where this coroutine's newest C function ends if it does not return.
    landing: Cell<Option<Landing>>,
    /// Where the C function that has yielded goes on.
    pub continuation: Cell<Option<Continuation>>,
    pub hook_request: HookRequest,
}

/// `lua_getextraspace` is a macro that looks just before the state.
#[repr(C)]
struct Extension {
    extra_space: Cell<usize>,
    state: State,
}

impl Extension {
    #[inline(always)]
    fn of<'a>(vm: &Vm, thread: Thread<'_>) -> &'a Extension {
        // SAFETY: the extension lasts as long as the coroutine, and C code uses a state no longer than that.
        let thread = unsafe { Value::from(thread).assume_rooted() }.as_thread().expect("it is one");
        // SAFETY: no other crate extends coroutines.
        unsafe { thread.extension(|| Extension::new(vm, thread)) }
    }

    #[cold]
    fn new(vm: &Vm, thread: Thread<'static>) -> Extension {
        let (global, main) = (vm.state::<Global>(), vm.main_thread());
        global.hook_requests.attach(vm);
        let extra_space = if thread == main { 0 } else { Extension::of(vm, main).extra_space.get() };
        let state = State {
            global: global.into(),
            thread,
            landing: None.into(),
            continuation: None.into(),
            hook_request: HookRequest::default(),
        };
        Extension { extra_space: extra_space.into(), state }
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn of<'a>(vm: &Vm, thread: Thread<'_>) -> &'a State {
        &Extension::of(vm, thread).state
    }

    #[inline(always)]
    pub(crate) fn running<'a>(vm: &Vm) -> &'a State {
        State::of(vm, vm.running_thread())
    }

    /// The main state of a VM that is C code's from now on.
    pub(crate) fn adopt<'a>(vm: Box<Vm>) -> &'a State {
        let state = State::running(&vm);
        state.global().vm.set(Some(Box::leak(vm).into()));
        state.global().is_owned.set(true);
        state
    }

    #[inline(always)]
    pub(crate) fn global(&self) -> &Global {
        // SAFETY: it is a state of the VM, which outlasts its coroutines.
        unsafe { self.global.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn thread(&self) -> Thread<'_> {
        self.thread
    }

    /// The address by which C code knows this state.
    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }

    /// The VM, whichever coroutine it is running.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "each function of the API borrows the VM once")]
    pub(crate) fn vm(&self) -> &mut Vm {
        // SAFETY: C code has a state only from `adopt` or `call_c`, which both lend it the VM.
        unsafe { self.global().vm.get().unwrap_unchecked().as_mut() }
    }

    #[inline(always)]
    pub(crate) fn is_running(&self) -> bool {
        self.vm().is_running_thread(self.thread)
    }

    pub(crate) fn is_in_c_function(&self) -> bool {
        self.landing.get().is_some()
    }

    /// This state's stack, unless it is the running one. For the simplest uses it saves a [visit](State::visit).
    #[inline(always)]
    pub(crate) fn parked(&self) -> Option<Parked<'_>> {
        // SAFETY: it is not running, and a C function has released its arguments.
        (!self.is_running()).then(|| unsafe { self.vm().parked(self.thread) })
    }

    #[inline(always)]
    pub(crate) fn height(&self) -> usize {
        self.parked().map_or_else(|| height(self.vm()), Parked::height)
    }

    #[inline(always)]
    pub(crate) fn push(&self, value: Value<'_>) {
        if self.is_running() { _ = self.vm().push(value) } else { self.push_parked(value) }
    }

    #[inline(never)]
    fn push_parked(&self, value: Value<'_>) {
        self.parked().expect("it is not running").push(value);
    }

    /// The value at `index`, unless that is beyond the top or the upvalues.
    #[inline(always)]
    pub(crate) fn find(&self, index: Index) -> Option<Value<'_>> {
        if self.is_running() { index.find(self.vm()) } else { self.find_parked(index) }
    }

    #[inline(never)]
    fn find_parked(&self, index: Index) -> Option<Value<'_>> {
        if index.is_pseudo() {
            // SAFETY: the registry or the coroutine's function has it.
            return self.look(|vm| index.find(vm).map(|value| unsafe { value.assume_rooted() }));
        }
        let stack = self.parked()?;
        stack.get(if index.0 > 0 { usize::MAX } else { stack.height() }.wrapping_add_signed(index.0 as isize))
    }

    /// Runs `body` on this state's stack. If it fails, the calling C function is left.
    #[inline(always)]
    pub(crate) fn with<T>(&self, body: impl FnOnce(&mut Vm) -> Result<T>) -> T {
        self.attempt(body).unwrap_or_else(|throw| self.leave(Exit::Throw(throw)))
    }

    #[inline(always)]
    fn attempt<T>(&self, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        if self.is_running() { body(self.vm()) } else { self.visit(self.vm(), body) }
    }

    /// What `shortcut` gives, if this is the running state and it gives anything. It makes no call, and
    /// changes nothing if it declines. The caller keeps the general case in a function of its own, so
    /// that the usual one has no registers to save.
    #[inline(always)]
    pub(crate) fn try_quickly<T>(&self, shortcut: impl FnOnce(&Vm) -> Option<T>) -> Option<T> {
        if self.is_running() { shortcut(self.vm()) } else { None }
    }

    /// [`State::with`] for a `body` that neither fails nor runs any code.
    #[inline(always)]
    pub(crate) fn look<T>(&self, body: impl FnOnce(&Vm) -> T) -> T {
        self.with(|vm| Ok(body(vm)))
    }

    /// [`State::with`] for a `body` that makes an object, after which the collector may run.
    #[inline(always)]
    pub(crate) fn allocating<T>(&self, body: impl FnOnce(&mut Vm) -> Result<T>) -> T {
        self.with(|vm| body(vm).and_then(|result| vm.collect_if_due().map(|()| result)))
    }

    /// [`State::with`] for a `body` that calls Lua code. That may wait while other threads use the VM.
    #[inline(always)]
    pub(crate) fn calling<T>(&self, body: impl FnOnce(&mut Vm) -> Result<T>) -> T {
        let outcome = if self.is_running() { body(self.vm()) } else { self.visit_to_call(body) };
        outcome.unwrap_or_else(|throw| self.leave(Exit::Throw(throw)))
    }

    #[cold]
    #[inline(never)]
    fn visit_to_call<T>(&self, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        let vm = self.vm();
        if vm.join_strand_of(self.thread) {
            self.visit(vm, body)
        } else {
            in_callers_strand(vm, |vm| self.visit(vm, body))
        }
    }

    /// Runs `body` on the stack of this state, which is not the running one. An error is raised in the one that is.
    #[cold]
    #[inline(never)]
    fn visit<T>(&self, vm: &mut Vm, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        if !vm.join_strand_of(self.thread) {
            vm.join_callers_strand();
        } else if self.is_running() {
            return body(vm);
        }
        // SAFETY: the visit ends below, after any error has been caught. A C function has released its arguments.
        let visit = unsafe { vm.begin_visit(self.thread) };
        // SAFETY: as above.
        raising_after(vm, body, |vm| unsafe { vm.end_visit(visit) })
    }

    /// Calls a C function with this state and three more words, and gives the word that it returns.
    ///
    /// # Safety
    ///
    /// `function` takes such arguments, or fewer. The caller holds no value, and has released its own arguments.
    #[inline(always)]
    pub(crate) unsafe fn call_c(
        &self,
        vm: &mut Vm,
        function: NonNull<c_void>,
        [second, third, fourth]: [usize; 3],
    ) -> std::result::Result<usize, Exit> {
        let global = self.global();
        global.vm.set(Some(vm.into()));
        let (outer, nesting) = (self.landing.get(), vm.nesting());
        // SAFETY: the caller's contract.
        let result = unsafe {
            jump::call(self.address(), second, third, fourth, function.as_ptr().cast(), self.landing.as_ptr())
        };
        self.vm().return_to(nesting);
        self.landing.set(outer);
        match global.exit.get() {
            None => Ok(result),
            Some(exit) => {
                global.exit.set(None);
                Err(exit)
            }
        }
    }

    /// [`State::call_c`] for a callback that may raise an error but has no frame to yield from.
    ///
    /// # Safety
    ///
    /// As for that.
    pub(crate) unsafe fn call_back(
        &self,
        vm: &mut Vm,
        function: NonNull<c_void>,
        words: [usize; 3],
    ) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe { self.call_c(vm, function, words) }.map_err(|exit| match exit {
            Exit::Throw(throw) if throw != Throw::Yield => throw,
            _ => vm.runtime_error("attempt to yield across a C-call boundary"),
        })
    }

    /// Ends the calling C function. No Rust frame since that may have anything to drop.
    #[cold]
    #[inline(never)]
    pub(crate) fn leave(&self, exit: Exit) -> ! {
        // SAFETY: see `prepare_exit`.
        unsafe { jump::jump(self.prepare_exit(exit)) };
        unreachable!("a jump does not return")
    }

    /// The first half of [`State::leave`], after which the caller must jump at once. The landing is valid,
    /// since `call_c` takes one back when its call ends.
    #[inline]
    pub(crate) fn prepare_exit(&self, exit: Exit) -> Landing {
        let running = if self.is_running() { self } else { State::running(self.vm()) };
        match (running.landing.get(), exit) {
            (Some(landing), _) => {
                self.global().exit.set(Some(exit));
                landing
            }
            (None, Exit::Throw(throw)) => self.panic(throw),
            (None, _) => unreachable!("only a function that Lua has called can yield"),
        }
    }

    /// [`State::prepare_exit`] for the error that `raise` makes on this state's stack.
    #[inline(never)]
    pub(crate) fn prepare_error(&self, raise: impl FnOnce(&mut Vm) -> Throw) -> Landing {
        let Err(throw) = self.attempt::<Infallible>(|vm| Err(raise(vm)));
        self.prepare_exit(Exit::Throw(throw))
    }

    /// Reports an error that nothing protects against. The panic function may jump back into the host.
    fn panic(&self, throw: Throw) -> ! {
        // SAFETY: the calls that were in progress have all returned this error.
        unsafe { self.vm().abandon_calls(throw) };
        if !self.is_running() {
            crate::api::threads::lua_xmove(State::running(self.vm()), self, 1);
        }
        if let Some(panic) = self.global().panic.get() {
            // SAFETY: it is a `lua_CFunction`.
            let _: c_int = unsafe { panic(ptr::from_ref(self).cast_mut().cast()) };
        }
        std::process::abort()
    }
}

/// Runs `body` among the calls that the calling C code is part of. If Lua has not called it, `body`
/// starts a strand, which leaves other threads free to use the VM whenever it waits.
#[inline(always)]
pub(crate) fn in_callers_strand<T>(vm: &mut Vm, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
    // SAFETY: the strand ends below, after any error has been caught.
    let strand = if vm.join_callers_strand() { None } else { Some(unsafe { vm.begin_strand() }?) };
    // SAFETY: as above.
    raising_after(vm, body, |vm| strand.into_iter().for_each(|strand| unsafe { vm.end_strand(strand) }))
}

/// Runs `body`, and then `leave`, which switches coroutines. An error of `body` is raised after that.
#[inline(always)]
fn raising_after<T>(
    vm: &mut Vm,
    body: impl FnOnce(&mut Vm) -> Result<T>,
    leave: impl FnOnce(&mut Vm),
) -> Result<T> {
    // SAFETY: nothing is collected until the error has been raised again.
    let outcome = vm.catch(body).map_err(|_| unsafe { vm.take_slot(vm.top() - 1).assume_rooted() });
    leave(vm);
    outcome.map_err(|error| throw_value(vm, error))
}

/// Raises `error`. The message for lack of memory is that error again, which no message handler sees.
pub(crate) fn throw_value(vm: &Vm, error: Value<'_>) -> Throw {
    if Status::of_error(vm, error) == Status::MemoryError { Throw::OutOfMemory } else { vm.throw(error) }
}
