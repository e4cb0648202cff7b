//! Tasks: coroutines that can be suspended from any depth, unseen by the scripts in them.

use std::time::Duration;

use moontide_heap::Status;

use super::{Root, Thread, Vm};
use crate::error::Result;
use crate::interpreter::Step;

/// A coroutine that the host runs with [`Vm::resume_task`].
///
/// While the task is suspended, this is the one right to go on with it or to close it. If it is dropped
/// then, the task's coroutines stay active until they are collected.
pub struct Task {
    thread: Root,
    is_suspended: bool,
    /// The coroutines that were running inside it when it was suspended, innermost first.
    inner_threads: Vec<Root>,
}

/// Why a task has stopped running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// A host function has asked for that, or the time slice has run out. There are no results.
    Suspended,
    Yielded,
    Finished,
}

impl Task {
    /// # Panics
    ///
    /// If the task is another VM's, as do all methods that take one.
    #[inline]
    pub fn thread<'a>(&self, vm: &'a Vm) -> Thread<'a> {
        self.thread.get(vm).and_then(|value| value.as_thread()).expect("the task is this VM's")
    }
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

    /// A task that is suspended before its start. It will call the function in `slot` with the values above
    /// it, and inherits a hook as a [new coroutine](Vm::new_thread) does.
    #[inline]
    pub fn new_task(&self, slot: usize) -> Task {
        self.assert_operands_from(slot);
        let thread = Thread::assume_alive(self.raw().new_task(slot));
        self.inherit_hook(thread);
        Task { is_suspended: true, ..self.task_for(thread) }
    }

    /// A task for a coroutine that exists already.
    #[inline]
    pub fn task_for(&self, thread: Thread<'_>) -> Task {
        Task { thread: self.root(thread), is_suspended: false, inner_threads: Vec::new() }
    }

    /// Goes on with a task that is suspended, or else [resumes](Vm::resume) its coroutine with the values
    /// from `slot` on. It leaves its results from there on. It is suspended at the first safepoint after `slice`.
    #[inline]
    pub fn resume_task(&mut self, task: &mut Task, slot: usize, slice: Option<Duration>) -> Result<Pause> {
        let thread = task.thread(self);
        if task.is_suspended {
            self.truncate(slot);
            self.push(thread);
        } else {
            self.insert(slot, thread);
        }
        self.assert_operands_from(slot);
        let thread = thread.raw;
        self.try_running_code(|machine| {
            machine.run_task(slot, slice, |machine| {
                if !std::mem::take(&mut task.is_suspended) {
                    return Ok(Step::Call(slot as u32));
                }
                machine.enter_thread(thread);
                while let Some(inner) = task.inner_threads.pop() {
                    // SAFETY: the root is this VM's, as the task is.
                    machine
                        .enter_thread(unsafe { inner.get_unchecked() }.raw.as_thread().expect("it is one"));
                }
                Ok(machine.continue_task())
            })
        })?;
        Ok(match thread.status() {
            Status::Finished => {
                self.raw().recycle_stack(thread);
                Pause::Finished
            }
            Status::Active => {
                task.is_suspended = true;
                if !self.raw().tasks.inner_threads.is_empty() {
                    self.root_inner_threads(task);
                }
                Pause::Suspended
            }
            _ => Pause::Yielded,
        })
    }

    /// Nothing has been collected since the task stopped.
    #[inline(never)]
    fn root_inner_threads(&self, task: &mut Task) {
        let mut threads = std::mem::take(&mut self.raw().tasks.inner_threads);
        task.inner_threads.extend(threads.drain(..).map(|thread| self.root(Thread::assume_alive(thread))));
        self.raw().tasks.inner_threads = threads;
    }

    /// Closes the coroutines of a task that is suspended or has yielded, innermost first. Errors from
    /// `__close` are dropped.
    pub fn close_task(&mut self, task: &mut Task) {
        if !std::mem::take(&mut task.is_suspended) && task.thread(self).status() != Status::Yielded {
            return;
        }
        for root in std::mem::take(&mut task.inner_threads).iter().chain([&task.thread]) {
            let thread =
                root.get(self).and_then(|value| value.as_thread()).expect("the task is this VM's").raw;
            thread.status.set(Status::Yielded);
            let _ = self.running_code(|machine| machine.close_thread(thread));
        }
    }
}
