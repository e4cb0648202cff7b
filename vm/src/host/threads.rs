//! Coroutines. A coroutine's [`Thread`] is its identity, and never moves.

use std::any::Any;

use moontide_heap::Status;

use super::{Raised, Thread, Value, Vm};
use crate::error::{Result, Throw};
use crate::interpreter::Step;

/// What [`Vm::end_visit`] needs to undo [`Vm::begin_visit`].
#[derive(Clone, Copy)]
#[must_use]
pub struct Visit {
    status: Status,
    floor: usize,
}

impl<'a> Thread<'a> {
    /// What the host keeps for this coroutine, made on first use. It stays in place, and is dropped
    /// with the coroutine.
    ///
    /// # Safety
    ///
    /// All callers for one VM name the same `T`.
    #[inline(always)]
    pub unsafe fn extension<T: Any>(self, make: impl FnOnce() -> T) -> &'a T {
        let extension = self.raw.get_ref().extension.get_or_init(|| Box::new(make()));
        // SAFETY: the caller's contract.
        unsafe { &*std::ptr::from_ref::<dyn Any>(&**extension).cast() }
    }

    /// The error that ended it, which is on top of its stack unless the host has popped it.
    pub fn failure(self, vm: &Vm) -> Option<Value<'_>> {
        let stack = vm.raw().stack_of(self.raw);
        stack.values[..stack.top]
            .last()
            .filter(|_| self.status() == Status::Failed)
            .map(|&error| Value::assume_alive(error))
    }
}

impl Vm {
    /// A coroutine that will run `function`. It inherits the running one's hook, if that is a
    /// [hidden](super::HostFunction::hidden) function and so the host's own.
    pub fn new_thread(&self, function: Value<'_>) -> Thread<'_> {
        let thread = Thread::assume_alive(self.raw().heap.new_thread(function.raw));
        self.inherit_hook(thread);
        thread
    }

    #[inline]
    pub(super) fn inherit_hook(&self, thread: Thread<'_>) {
        let is_the_hosts = |function: Value<'_>| function.as_host().is_some_and(|host| host.is_hidden());
        if let Some(hook) =
            self.hook(Thread::assume_alive(self.raw().thread)).filter(|hook| is_the_hosts(hook.function))
        {
            self.set_hook(thread, Some(hook));
        }
    }

    /// Makes `thread` the running coroutine without resuming it, so that this interface works on its
    /// stack. The floor is then the base of its newest frame. It cannot yield.
    ///
    /// # Safety
    ///
    /// `thread` is not the running one. Visits end in the reverse order of their beginnings, and
    /// not while an error is unwinding. No function of `thread` relies on its arguments staying.
    pub unsafe fn begin_visit(&mut self, thread: Thread<'_>) -> Visit {
        let machine = self.0.get_mut();
        let visit = Visit { floor: machine.floor, status: machine.begin_visit(thread.raw) };
        machine.floor = machine.stack.frames.last().map_or(0, |frame| frame.base as usize);
        visit
    }

    /// # Safety
    ///
    /// See [`Vm::begin_visit`].
    pub unsafe fn end_visit(&mut self, visit: Visit) {
        let machine = self.0.get_mut();
        machine.end_visit(visit.status);
        machine.floor = visit.floor;
    }

    #[inline(always)]
    pub fn running_thread(&self) -> Thread<'_> {
        self.raw().thread.is_anonymous.set(false);
        Thread::assume_alive(self.raw().thread)
    }

    #[inline(always)]
    pub fn is_running_thread(&self, thread: Thread<'_>) -> bool {
        self.raw().thread == thread.raw
    }

    /// Whether the running coroutine could yield now.
    #[inline]
    pub fn can_yield(&self) -> bool {
        self.raw().is_yieldable(self.raw().thread)
    }

    pub fn main_thread(&self) -> Thread<'_> {
        Thread::assume_alive(self.raw().main_thread)
    }

    /// Whether `thread` could yield now.
    #[inline]
    pub fn is_yieldable(&self, thread: Thread<'_>) -> bool {
        self.raw().is_yieldable(thread.raw)
    }

    /// Raises the error for a yield, unless the running coroutine could yield now.
    #[inline]
    pub fn check_yieldable(&self) -> Result<()> {
        Some(self.raw().begin_yield()).filter(|&throw| throw != Throw::Yield).map_or(Ok(()), Err)
    }

    /// Resumes the coroutine in `slot` with the values above it, and leaves from `slot` on what it
    /// yields or returns. An error that ends it is raised again, with the calls that it had active.
    pub fn resume(&mut self, slot: usize) -> Result<()> {
        self.assert_operands_from(slot);
        self.try_running_code(|machine| machine.resume_or_throw(slot, |_| Ok(Step::Call(slot as u32))))
    }

    /// [`Vm::resume`] that raises the value above `slot` where the coroutine has yielded.
    pub fn resume_with_error(&mut self, slot: usize) -> Result<()> {
        self.assert_operands_from(slot);
        self.try_running_code(|machine| {
            machine.resume_or_throw(slot, |machine| machine.enter_with_error(slot))
        })
    }

    /// [`Vm::resume`] that leaves an error in `slot`, or the reason why the coroutine cannot be resumed.
    pub fn protected_resume(&mut self, slot: usize) -> Result<std::result::Result<(), Raised>> {
        self.assert_operands_from(slot);
        Ok(self.try_running_code(|machine| machine.resume(slot))?.map_err(|error| self.push_raised(error)))
    }

    /// Runs `resume`, which may begin a strand and from there resume the main one like any other.
    ///
    /// # Safety
    ///
    /// The main coroutine is the running one, and no host function is waiting for this to return.
    pub unsafe fn with_resumable_main<T>(&mut self, resume: impl FnOnce(&mut Vm) -> T) -> T {
        let (main, top) = (self.raw().main_thread, self.top());
        if main.status() == Status::Active {
            main.status.set(if top == 0 { Status::Finished } else { Status::Fresh });
        }
        let outcome = resume(self);
        if matches!(main.status(), Status::Fresh | Status::Finished) {
            main.status.set(Status::Active);
        }
        let machine = self.0.get_mut();
        machine.floor = machine.stack.frames.last().map_or(0, |frame| frame.base as usize);
        outcome
    }

    /// Closes the pending variables of the coroutine in `slot`, and leaves it finished. The error
    /// is the one that ended it, or one from a `__close`.
    ///
    /// # Panics
    ///
    /// If that is not a coroutine, or is an active one.
    pub fn close_thread(&mut self, slot: usize) -> std::result::Result<(), Raised> {
        let thread = self.slot(slot).as_thread().expect("the slot holds a coroutine").raw;
        self.running_code(|machine| machine.close_thread(thread)).map_err(|error| self.push_raised(error))
    }
}
