//! Handles to coroutines.

use moontide_vm::{self as vm, Raised, Status, Vm};

use super::{Function, Root};
use crate::convert::{FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::{Error, Result};

/// A coroutine, made by [`Lua::create_thread`](crate::Lua::create_thread) or by a script.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let thread = lua.create_thread(lua.load("coroutine.yield(1)").into_function()?)?;
/// assert_eq!(thread.resume::<i64>(())?, 1);
/// assert_eq!(thread.status(), moontide::ThreadStatus::Resumable);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread(pub(crate) Root);

/// How far a coroutine has come.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let thread = lua.create_thread(lua.load("error('no')").into_function()?)?;
/// assert!(thread.resume::<()>(()).is_err());
/// assert_eq!(thread.status(), moontide::ThreadStatus::Error);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadStatus {
    /// It has not started, or has yielded.
    Resumable,
    /// It is running, or waiting for a coroutine that it resumed.
    Running,
    /// It has returned or been closed, or its VM has been dropped.
    Finished,
    /// An error ended it.
    Error,
}

impl Thread {
    pub(crate) fn raw<'a>(&self, vm: &'a Vm) -> vm::Thread<'a> {
        self.0.raw(vm).as_thread().expect("a coroutine's handle")
    }

    /// Starts or continues the coroutine, and gives what it yields or returns.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// let sums = lua.load("function(n) while true do n = n + coroutine.yield(n) end end").eval()?;
    /// let sums = lua.create_thread(sums)?;
    /// assert_eq!(sums.resume::<i64>(1)?, 1);
    /// assert_eq!(sums.resume::<i64>(2)?, 3);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn resume<R: FromLuaMulti>(&self, args: impl IntoLuaMulti) -> Result<R> {
        self.0.lua.operate((self, args), |vm, slot| vm.resume(slot).map(|()| slot))
    }

    /// [`Thread::resume`] that raises `error` where the coroutine has yielded.
    pub fn resume_error<R: FromLuaMulti>(&self, error: impl IntoLua) -> Result<R> {
        self.0.lua.operate((self, error), |vm, slot| vm.resume_with_error(slot).map(|()| slot))
    }

    /// How far the coroutine has come.
    pub fn status(&self) -> ThreadStatus {
        match self.0.peek(|thread| thread.as_thread().map_or(Status::Finished, vm::Thread::status)) {
            Ok(Status::Fresh | Status::Yielded) => ThreadStatus::Resumable,
            Ok(Status::Active) => ThreadStatus::Running,
            Ok(Status::Finished) | Err(_) => ThreadStatus::Finished,
            Ok(Status::Failed) => ThreadStatus::Error,
        }
    }

    /// Whether its status is [`ThreadStatus::Resumable`].
    pub fn is_resumable(&self) -> bool {
        self.status() == ThreadStatus::Resumable
    }

    /// Whether its status is [`ThreadStatus::Running`].
    pub fn is_running(&self) -> bool {
        self.status() == ThreadStatus::Running
    }

    /// Whether its status is [`ThreadStatus::Finished`].
    pub fn is_finished(&self) -> bool {
        self.status() == ThreadStatus::Finished
    }

    /// Whether its status is [`ThreadStatus::Error`].
    pub fn is_error(&self) -> bool {
        self.status() == ThreadStatus::Error
    }

    /// [Closes](Thread::close) the coroutine and, unless that fails, has it start again with `function`.
    pub fn reset(&self, function: Function) -> Result<()> {
        let _locked = self.0.lua.state();
        self.close()?;
        self.0.lua.operate(function, |vm, slot| vm.restart_thread(self.raw(vm), vm.slot(slot)).map(|()| slot))
    }

    /// Closes the coroutine's pending variables and finishes it, as `coroutine.close` does.
    pub fn close(&self) -> Result<()> {
        let _locked = self.0.lua.state();
        if self.status() == ThreadStatus::Running {
            return Err(Error::runtime("cannot close a running coroutine"));
        }
        self.0.lua.operate(self, |vm, slot| {
            vm.close_thread(slot).map(|()| slot).map_err(|Raised| vm.throw(vm.slot(slot + 1)))
        })
    }
}
