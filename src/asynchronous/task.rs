//! Driving a coroutine from a future: one resume for each poll, and cancellation.

use std::task::{Poll, Waker};
use std::time::Instant;

use moontide_platform::timer::WakeUp;
use moontide_vm::{self as vm, Pause, Raised, Status};

use super::Awaited;
use super::waker::with_waker;
use crate::convert::{FromLuaMulti, IntoLuaMulti, MultiValue};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::Thread;
use crate::lua::Lua;
use crate::stack::Stack;
use crate::threading::DropsLocked;

/// What a `coroutine.yield` at the task's top level means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Yields {
    AreItems,
    /// It only gives other tasks a turn.
    AreSkipped,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    NotStarted,
    Started,
    Ended,
}

/// It is moved several times for each call, so what few tasks need is boxed.
pub(super) struct Task {
    /// A view until the task first waits for a future. That may use the VM, and so it then keeps the VM alive.
    lua: Lua,
    raw: DropsLocked<vm::Task>,
    progress: Progress,
    /// Whether the host has no handle to the coroutine, with which to close it after an error.
    is_private: bool,
    /// For the first resume of a coroutine that is not private.
    arguments: Option<Box<MultiValue>>,
    awaited: Option<Awaited>,
    limit: Option<Box<Limit>>,
}

struct Limit {
    deadline: Instant,
    /// Has the task polled at its deadline, and the waker with which it does.
    wake_up: Option<(WakeUp, Waker)>,
}

impl Task {
    #[inline(always)]
    fn new(lua: &Lua, raw: vm::Task, arguments: Option<Box<MultiValue>>) -> Task {
        Task {
            lua: lua.view(),
            raw: DropsLocked::new(lua, raw),
            progress: Progress::NotStarted,
            is_private: arguments.is_none(),
            arguments,
            awaited: None,
            limit: None,
        }
    }

    /// A call in a coroutine of its own.
    #[inline(always)]
    pub(super) fn for_call(lua: &Lua, callee_and_arguments: impl IntoLuaMulti) -> Result<Task> {
        lua.operate_then(
            callee_and_arguments,
            |vm, slot| Ok((slot, vm.new_task(slot))),
            |raw, _| Ok(Task::new(lua, raw, None)),
        )
    }

    pub(super) fn for_thread(thread: &Thread, arguments: MultiValue) -> Result<Task> {
        let lua = &thread.0.lua;
        lua.with_vm(|vm| Task::new(lua, vm.task_for(thread.raw(vm)), Some(Box::new(arguments))))
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.progress == Progress::Ended
    }

    pub(super) fn set_deadline(&mut self, deadline: Instant) {
        self.limit = Some(Box::new(Limit { deadline, wake_up: None }));
    }

    /// Runs `body` under the deadline, if there is one.
    #[inline(always)]
    fn within_limit<T>(&mut self, body: impl FnOnce(&mut Task) -> Result<T>) -> Result<T> {
        match &self.limit {
            None => body(self),
            Some(limit) => self.lua.view().with_deadline(limit.deadline, || body(self)),
        }
    }

    /// Runs the coroutine until it waits, yields or ends.
    #[inline]
    pub(super) fn poll<R: FromLuaMulti>(&mut self, waker: &Waker, yields: Yields) -> Poll<Result<R>> {
        match self.within_limit(|task| task.resume(waker, yields)) {
            Ok(Some(results)) => Poll::Ready(Ok(results)),
            Ok(None) => self
                .schedule_poll(waker)
                .map_or_else(|error| Poll::Ready(Err(self.fail(error))), |()| Poll::Pending),
            Err(error) => Poll::Ready(Err(self.fail(error))),
        }
    }

    #[inline]
    fn resume<R: FromLuaMulti>(&mut self, waker: &Waker, yields: Yields) -> Result<Option<R>> {
        let Task { lua, raw, progress, arguments, awaited, .. } = self;
        *progress = Progress::Started;
        let run = |vm: &mut vm::Vm, slot| {
            with_waker(vm, waker, |vm, scheduling| {
                scheduling.awaited.set(awaited.take());
                let pause = vm.resume_task(raw, slot, scheduling.time_slice.get());
                *awaited = scheduling.awaited.take();
                Ok((slot, pause?))
            })
        };
        lua.operate_then(FirstArguments(arguments.take()), run, |pause, results| {
            if pause == Pause::Finished {
                *progress = Progress::Ended;
            }
            let has_results =
                pause == Pause::Finished || pause == Pause::Yielded && yields == Yields::AreItems;
            has_results.then(|| results.convert()).transpose()
        })
    }

    /// Sees to it that a task that is pending gets polled again.
    #[inline]
    fn schedule_poll(&mut self, waker: &Waker) -> Result<()> {
        if self.awaited.is_none() {
            waker.wake_by_ref();
            return Ok(());
        }
        self.lua.become_owner();
        if let Some(Limit { deadline, wake_up }) = self.limit.as_deref_mut()
            && !wake_up.as_ref().is_some_and(|(_, known)| known.will_wake(waker))
        {
            *wake_up = Some((WakeUp::set(*deadline, waker.clone())?, waker.clone()));
        }
        Ok(())
    }

    /// Ends the task because of `error`, and gives that or what a `__close` has replaced it by.
    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        let may_close =
            self.is_private && !matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Interrupted);
        let replacement =
            may_close.then(|| self.within_limit(|task| task.close_after_error()).err()).flatten();
        self.cancel();
        replacement.unwrap_or(error)
    }

    /// Closes the variables of a coroutine that has failed, as an ordinary call would have. Fails
    /// only if a `__close` replaces the error.
    fn close_after_error(&self) -> Result<()> {
        self.lua.operate((), |vm, slot| {
            let Some(thread) = self.raw.thread(vm).filter(|thread| thread.status() == Status::Failed) else {
                return Ok(slot);
            };
            vm.push(thread);
            let original = vm.push(thread.failure(vm));
            match vm.close_thread(slot) {
                Err(Raised) if !vm.slot(original + 1).is_identical(vm.slot(original)) => {
                    Err(vm.throw(vm.slot(original + 1)))
                }
                _ => Ok(vm.top()),
            }
        })
    }

    /// Drops the future that the task is waiting for, and closes its coroutines.
    #[inline(never)]
    fn cancel(&mut self) {
        let has_started = std::mem::replace(&mut self.progress, Progress::Ended) != Progress::NotStarted;
        self.awaited = None;
        if has_started {
            // Nobody is left to be told of an error.
            let _ = self.within_limit(|Task { lua, raw, .. }| {
                lua.operate::<()>((), |vm, slot| {
                    vm.close_task(raw);
                    Ok(slot)
                })
            });
        }
        self.limit = None;
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        if !self.has_ended() {
            self.cancel();
        }
    }
}

/// Most resumes of a task have none.
struct FirstArguments(Option<Box<MultiValue>>);

impl IntoLuaMulti for FirstArguments {
    fn into_lua_multi(self, _: &Lua) -> Result<MultiValue> {
        Ok(self.0.map(|values| *values).unwrap_or_default())
    }

    #[inline(always)]
    fn __push_all_to_lua(arguments: Self, stack: Stack<'_>) -> Result<()> {
        arguments.0.map_or(Ok(()), |values| stack.push_all(*values))
    }
}
