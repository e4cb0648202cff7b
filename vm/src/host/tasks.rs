//! Tasks: coroutines that can be suspended from any depth, unseen by the scripts in them.

use std::time::Duration;

use moontide_heap::Status;

use super::{Root, Thread, Vm};
use crate::error::Result;
use crate::interpreter::Step;
use crate::machine::Machine;

/// A coroutine that the host runs with [`Vm::resume_task`].
///
/// While the task is suspended, this is the one right to go on with it or to close it. If it is dropped
/// then, the task's coroutines stay active until they are collected.
pub struct Task {
    thread: Root,
    /// Why it has last stopped. `None` before its first resume, while it runs, and after an error.
    pause: Option<Pause>,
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
    /// Its coroutine, unless the task has finished.
    ///
    /// # Panics
    ///
    /// If the task is another VM's, as do all methods that take one.
    pub fn thread<'a>(&self, vm: &'a Vm) -> Option<Thread<'a>> {
        // A later task may have the coroutine of one that has finished.
        let thread = Some(self.thread_unseen(vm)).filter(|_| self.pause != Some(Pause::Finished))?;
        thread.raw.is_anonymous.set(false);
        Some(thread)
    }

    #[inline]
    fn thread_unseen<'a>(&self, vm: &'a Vm) -> Thread<'a> {
        self.thread.get(vm).and_then(|value| value.as_thread()).expect("the task is this VM's")
    }

    /// Enters its coroutines, outermost first, and goes on in the last. The machine is the task's own.
    #[inline(always)]
    fn reenter(&mut self, machine: &mut Machine) -> Step {
        // SAFETY: a root's VM is the one that is running.
        let thread_of =
            |root: &Root| unsafe { root.get_unchecked() }.raw.as_thread().expect("it is a coroutine's");
        self.pause = None;
        machine.enter_thread(thread_of(&self.thread));
        while let Some(inner) = self.inner_threads.pop() {
            machine.enter_thread(thread_of(&inner));
        }
        machine.continue_task()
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
    #[inline(always)]
    pub fn new_task(&self, slot: usize) -> Task {
        self.assert_operands_from(slot);
        let thread = Thread::assume_alive(self.raw().new_task(slot));
        self.inherit_hook(thread);
        Task { pause: Some(Pause::Suspended), ..self.task_for(thread) }
    }

    /// A task for a coroutine that exists already.
    #[inline(always)]
    pub fn task_for(&self, thread: Thread<'_>) -> Task {
        Task { thread: self.root(thread), pause: None, inner_threads: Vec::new() }
    }

    /// Goes on with a task that is suspended, or else [resumes](Vm::resume) its coroutine with the values
    /// from `slot` on. It leaves its results from there on. It is suspended at the first safepoint after `slice`.
    #[inline(never)]
    pub fn resume_task(&mut self, task: &mut Task, slot: usize, slice: Option<Duration>) -> Result<Pause> {
        assert!(task.pause != Some(Pause::Finished), "the task has finished");
        let (thread, is_suspended) = (task.thread_unseen(self), task.pause == Some(Pause::Suspended));
        if is_suspended {
            self.truncate(slot);
            self.push(thread);
        } else {
            self.insert(slot, thread);
        }
        self.assert_operands_from(slot);
        let thread = thread.raw;
        let suspended = is_suspended.then_some(&mut *task);
        self.try_running_code(
            #[inline(always)]
            |machine| {
                machine.run_task(
                    slot,
                    slice,
                    #[inline(always)]
                    move |machine| Ok(suspended.map_or(Step::Call(slot as u32), |task| task.reenter(machine))),
                )
            },
        )?;
        let pause = match thread.status() {
            Status::Finished => {
                self.raw().recycle_thread(thread);
                Pause::Finished
            }
            Status::Active => {
                if !self.raw().tasks.inner_threads.is_empty() {
                    self.root_inner_threads(task);
                }
                Pause::Suspended
            }
            _ => Pause::Yielded,
        };
        task.pause = Some(pause);
        Ok(pause)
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
        let has_yielded = task.thread(self).is_some_and(|thread| thread.status() == Status::Yielded);
        if task.pause.take_if(|pause| *pause == Pause::Suspended).is_none() && !has_yielded {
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
