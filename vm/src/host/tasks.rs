//! Tasks: coroutines that can be suspended from any depth, unseen by the scripts in them.

use std::time::Duration;

use moontide_heap::Status;
use smallvec::{SmallVec, smallvec};

use super::{Root, Thread, Vm};
use crate::error::Result;
use crate::interpreter::Step;

/// The one right to go on with a suspended task, or to close it. If this is dropped, the task's
/// coroutines stay active until they are collected.
pub struct Suspension {
    /// Innermost first.
    threads: SmallVec<[Root; 1]>,
}

impl Vm {
    /// Whether [`Vm::resume_task`] is in progress.
    pub fn is_in_task(&self) -> bool {
        self.raw().is_in_task()
    }

    /// Whether the running host function may [suspend](super::Call::suspend_then) a task.
    #[inline]
    pub fn can_suspend(&self) -> bool {
        self.raw().can_suspend()
    }

    /// A task that is suspended before its start. It will call the function in `slot` with the values above it.
    #[inline]
    pub fn new_task(&self, slot: usize) -> (Thread<'_>, Suspension) {
        self.assert_operands_from(slot);
        let thread = Thread::assume_alive(self.raw().new_task(slot));
        (thread, Suspension { threads: smallvec![self.root(thread)] })
    }

    /// [`Vm::resume`] as a task, which is suspended when a host function asks for it, or after
    /// `slice` at the next safepoint. That leaves no results, and fills `suspension`. If that is
    /// filled already, the task goes on from there.
    ///
    /// # Panics
    ///
    /// If `suspension` is another coroutine's.
    pub fn resume_task(
        &mut self,
        slot: usize,
        suspension: &mut Option<Suspension>,
        slice: Option<Duration>,
    ) -> Result<()> {
        self.assert_operands_from(slot);
        let thread = self.slot(slot).as_thread().expect("the slot holds a coroutine").raw;
        if let Some(Suspension { threads }) = suspension {
            assert!(threads.last().is_some_and(|root| self.thread_of(root).raw == thread));
        }
        self.try_running_code(|machine| {
            machine.run_task(slot, slice, |machine| match suspension.take() {
                None => Ok(Step::Call(slot as u32)),
                Some(Suspension { threads }) => {
                    // SAFETY: the roots are this VM's, as was checked above.
                    let values = threads.iter().rev().map(|root| unsafe { root.get_unchecked() });
                    Ok(machine.reenter(values.filter_map(|value| value.raw.as_thread())))
                }
            })
        })?;
        // Nothing has been collected since the task stopped.
        if thread.status() == Status::Finished {
            self.raw().recycle_stack(thread);
        } else if !self.raw().tasks.suspended.is_empty() {
            let mut suspended = std::mem::take(&mut self.raw().tasks.suspended);
            let threads = suspended.drain(..).map(|thread| self.root(Thread::assume_alive(thread))).collect();
            self.raw().tasks.suspended = suspended;
            *suspension = Some(Suspension { threads });
        }
        Ok(())
    }

    /// Closes the coroutines of a suspended task, innermost first. Errors from `__close` are dropped.
    ///
    /// # Panics
    ///
    /// If the task is another VM's.
    pub fn close_task(&mut self, suspension: Suspension) {
        for root in &suspension.threads {
            let thread = self.thread_of(root).raw;
            thread.status.set(Status::Yielded);
            let _ = self.running_code(|machine| machine.close_thread(thread));
        }
    }

    fn thread_of(&self, root: &Root) -> Thread<'_> {
        root.get(self).and_then(|value| value.as_thread()).expect("the task is this VM's")
    }
}
