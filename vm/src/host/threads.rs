//! Coroutines. A coroutine's [`Thread`] is its identity, and never moves.

use super::{Raised, Thread, Value, Vm};
use crate::error::Result;

impl Vm {
    /// A coroutine that will run `function`.
    pub fn new_thread(&self, function: Value<'_>) -> Thread<'_> {
        Thread::assume_alive(self.raw().heap.new_thread(function.raw))
    }

    pub fn running_thread(&self) -> Thread<'_> {
        Thread::assume_alive(self.raw().thread)
    }

    pub fn main_thread(&self) -> Thread<'_> {
        Thread::assume_alive(self.raw().main_thread)
    }

    /// Whether `thread` could yield now.
    pub fn is_yieldable(&self, thread: Thread<'_>) -> bool {
        self.raw().is_yieldable(thread.raw)
    }

    /// Resumes the coroutine in `slot` with the values above it, and leaves from `slot` on what it
    /// yields or returns. An error that ends it is raised again, with the calls that it had active.
    pub fn resume(&mut self, slot: usize) -> Result<()> {
        self.assert_operands_from(slot);
        self.try_running_code(|machine| machine.resume_or_throw(slot))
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
