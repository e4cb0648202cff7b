//! The stack of a coroutine that is not running, for passing values to it and from it.

use moontide_heap::object::{Stack, Status};

use super::{Thread, Value, Vm};
use crate::error::Result;

/// The values of a parked coroutine's newest frame. Using them takes no [visit](Vm::begin_visit).
#[derive(Clone, Copy)]
pub struct Parked<'a> {
    vm: &'a Vm,
    thread: moontide_heap::Thread,
    base: usize,
}

impl Vm {
    /// # Safety
    ///
    /// `thread` is not the running one, and no function of it relies on its arguments staying.
    #[inline]
    pub unsafe fn parked<'a>(&'a self, thread: Thread<'a>) -> Parked<'a> {
        let base = thread.raw.parked_stack().frames.last().map_or(0, |frame| frame.base as usize);
        Parked { vm: self, thread: thread.raw, base }
    }

    /// Has a coroutine that has finished start again, with `function`.
    pub fn restart_thread(&self, thread: Thread<'_>, function: Value<'_>) -> Result<()> {
        if thread.status() != Status::Finished || thread == self.running_thread() {
            return Err(self.runtime_error("cannot restart a coroutine that has not finished"));
        }
        // SAFETY: it is not running, and has no functions.
        unsafe { self.parked(thread) }.push(function);
        Ok(())
    }
}

impl<'a> Parked<'a> {
    #[inline]
    fn stack(self) -> &'a mut Stack {
        self.thread.parked_stack()
    }

    #[inline]
    pub fn height(self) -> usize {
        self.stack().top.saturating_sub(self.base)
    }

    /// The value at `offset` from the frame's base.
    #[inline]
    pub fn get(self, offset: usize) -> Option<Value<'a>> {
        (offset < self.height()).then(|| Value::assume_alive(self.stack().values[self.base + offset]))
    }

    #[inline]
    pub fn push(self, value: Value<'_>) {
        self.stack().push(value.raw);
        self.vm.raw().heap.memory.remember(self.thread.into());
        self.settle();
    }

    /// Drops the values from `offset` on, without closing any.
    #[inline]
    pub fn truncate(self, offset: usize) {
        self.stack().top = self.stack().top.min(self.base + offset);
        self.settle();
    }

    /// Whether any frame of the coroutine may have a slot that is marked to be closed.
    #[inline]
    pub fn may_have_slots_to_close(self) -> bool {
        !self.thread.closable_offsets.borrow().is_empty()
    }

    #[inline]
    fn settle(self) {
        self.vm.raw().heap.count_stack(self.thread, self.stack());
        self.thread.status.set(self.thread.status().with_values(self.stack().top));
    }
}
