//! Driving a coroutine from a future: one resume for each poll, and cancellation.

use std::mem::take;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use moontide_platform::timer::WakeUp;
use moontide_vm::{Raised, Status, Suspension};

use super::{Awaited, Polling, Scheduling};
use crate::convert::{FromLuaMulti, IfAny, IntoLuaMulti, MultiValue};
use crate::error::{ErrorKind, Result};
use crate::handles::{Function, Root, Thread, ThreadStatus};
use crate::lua::Lua;
use crate::threading::DropsLocked;

/// What a `coroutine.yield` at the task's top level means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Yields {
    AreItems,
    /// It only gives other tasks a turn.
    AreSkipped,
}

pub(super) struct Task {
    thread: Thread,
    /// For the first resume.
    arguments: MultiValue,
    /// Whether the host has no handle to the coroutine, with which to close it after an error.
    is_private: bool,
    has_started: bool,
    pub has_ended: bool,
    suspension: DropsLocked<Option<Suspension>>,
    awaited: Option<Awaited>,
    pub deadline: Option<Instant>,
    /// Has the task polled at its deadline, and the waker with which it does.
    wake_up: Option<(WakeUp, Waker)>,
}

/// Makes a task's poll the current one, until this is dropped.
struct CurrentPoll<'a> {
    lua: &'a Lua,
    outer: Option<Polling>,
    awaited: &'a mut Option<Awaited>,
}

impl<'a> CurrentPoll<'a> {
    fn begin(lua: &'a Lua, waker: &Waker, awaited: &'a mut Option<Awaited>) -> Result<Self> {
        let waker = waker.clone();
        let outer = lua.with_vm(|vm| {
            let polling = Polling { lua: lua.view(), waker, awaited: awaited.take() };
            vm.state::<Scheduling>().polling.replace(Some(polling))
        })?;
        Ok(CurrentPoll { lua, outer, awaited })
    }
}

impl Drop for CurrentPoll<'_> {
    fn drop(&mut self) {
        let own = self.lua.with_vm(|vm| vm.state::<Scheduling>().polling.replace(self.outer.take()));
        *self.awaited = own.ok().flatten().and_then(|polling| polling.awaited);
    }
}

impl Task {
    /// A call of `function` in a coroutine of its own.
    #[inline]
    pub(super) fn for_call(function: &Function, arguments: impl IntoLuaMulti) -> Result<Task> {
        let (lua, mut task) = (&function.0.lua, None);
        lua.operate::<()>((function, arguments), |vm, slot| {
            let (thread, suspension) = vm.new_task(slot);
            let task = task.insert(Task::new(Thread(Root::new(lua, vm, thread)), MultiValue::new()));
            (*task.suspension, task.is_private) = (Some(suspension), true);
            Ok(slot)
        })?;
        Ok(task.expect("the operation has run"))
    }

    #[inline]
    pub(super) fn new(thread: Thread, arguments: MultiValue) -> Task {
        Task {
            suspension: DropsLocked::new(&thread.0.lua, None),
            thread,
            arguments,
            is_private: false,
            has_started: false,
            has_ended: false,
            awaited: None,
            deadline: None,
            wake_up: None,
        }
    }

    /// Runs the coroutine until it waits, yields or ends.
    pub(super) fn poll<R: FromLuaMulti>(&mut self, context: &Context<'_>, yields: Yields) -> Poll<Result<R>> {
        let lua = self.thread.0.lua.view();
        let polled = within(&lua, self.deadline, || match self.resume(context.waker(), yields) {
            Err(error)
                if self.is_private
                    && !matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Interrupted) =>
            {
                self.close_after_error().and(Err(error))
            }
            outcome => outcome,
        });
        let outcome = match polled {
            Ok(None) => self.schedule_poll(context.waker()).err().map(Err),
            outcome => outcome.transpose(),
        };
        if let Some(Err(_)) = outcome {
            self.cancel();
        }
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    fn resume<R: FromLuaMulti>(&mut self, waker: &Waker, yields: Yields) -> Result<Option<R>> {
        let (thread, suspension) = (&self.thread, &mut *self.suspension);
        let _current = CurrentPoll::begin(&thread.0.lua, waker, &mut self.awaited)?;
        self.has_started = true;
        // A marker goes before the results, which tells an empty list of them from none at all.
        let IfAny::<(bool, R)>(results) =
            thread.0.lua.operate((thread, take(&mut self.arguments)), |vm, slot| {
                vm.resume_task(slot, suspension, vm.state::<Scheduling>().time_slice.get())?;
                self.has_ended = thread.raw(vm).status() == Status::Finished;
                if self.has_ended || (suspension.is_none() && yields == Yields::AreItems) {
                    vm.insert(slot, true);
                } else {
                    vm.truncate(slot);
                }
                Ok(slot)
            })?;
        Ok(results.map(|(_, results)| results))
    }

    /// Sees to it that a task that is pending gets polled again.
    fn schedule_poll(&mut self, waker: &Waker) -> Result<()> {
        if self.awaited.is_none() {
            waker.wake_by_ref();
        } else if let Some(deadline) = self.deadline
            && !self
                .wake_up
                .as_ref()
                .is_some_and(|(set, known)| set.time() == deadline && known.will_wake(waker))
        {
            self.wake_up = Some((WakeUp::set(deadline, waker.clone())?, waker.clone()));
        }
        Ok(())
    }

    /// Closes the variables of a coroutine that has failed, as an ordinary call would have. Fails
    /// only if a `__close` replaces the error.
    fn close_after_error(&self) -> Result<()> {
        if self.thread.status() != ThreadStatus::Error {
            return Ok(());
        }
        self.thread.0.lua.operate(&self.thread, |vm, slot| {
            let original = vm.push(self.thread.raw(vm).failure(vm));
            match vm.close_thread(slot) {
                Err(Raised) if !vm.slot(original + 1).is_identical(vm.slot(original)) => {
                    Err(vm.throw(vm.slot(original + 1)))
                }
                _ => Ok(vm.top()),
            }
        })
    }

    /// Drops the future that the task is waiting for, and closes its coroutines.
    fn cancel(&mut self) {
        (self.has_ended, self.awaited, self.wake_up) = (true, None, None);
        let (thread, lua) = (&self.thread, &self.thread.0.lua);
        if !take(&mut self.has_started) {
            return;
        }
        // Nobody is left to be told of an error.
        let _ = within(lua, self.deadline, || match self.suspension.take() {
            Some(suspension) => lua.operate((), |vm, slot| {
                vm.close_task(suspension);
                Ok(slot)
            }),
            None if thread.status() == ThreadStatus::Resumable => thread.close(),
            None => Ok(()),
        });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if !self.has_ended {
            self.cancel();
        }
    }
}

/// Runs `body` with the VM locked and kept, and under the deadline if there is one.
fn within<T>(lua: &Lua, deadline: Option<Instant>, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let _lease = lua.lease()?;
    match deadline {
        Some(deadline) => lua.with_deadline(deadline, body),
        None => body(),
    }
}
