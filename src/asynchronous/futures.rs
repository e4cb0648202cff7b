//! Calls and coroutines as futures and streams.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_core::Stream;

use super::task::{Task, Yields};
use crate::chunk::Chunk;
use crate::convert::{FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::{Error, Result};
use crate::handles::{Function, ObjectLike, Table, Thread, ThreadStatus};
use crate::lua::Lua;
use crate::userdata::AnyUserData;

/// A call that may await, made by [`Function::call_async`] and its like. It runs in a coroutine of its
/// own, under any executor.
///
/// Dropping it cancels the call: the future that the script is waiting for is dropped, and then its
/// pending `<close>` variables are closed.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// # let lua = moontide::Lua::new();
/// let call = lua.load("while true do end").exec_async().deadline(Instant::now() + Duration::from_millis(5));
/// let error = tokio::runtime::Runtime::new()?.block_on(call).unwrap_err();
/// assert_eq!(error.kind(), moontide::ErrorKind::Timeout);
/// assert_eq!(lua.load("'the VM goes on'").eval::<String>()?, "the VM goes on");
/// # Ok::<(), moontide::Error>(())
/// ```
#[must_use = "a future does nothing until it is awaited"]
pub struct AsyncCallFuture<R>(Result<AsyncThread<R>>);

/// A coroutine that may await, made by [`Thread::into_async`].
///
/// As a `Future` it gives what the coroutine returns, and a `coroutine.yield` only lets other tasks
/// run. As a `Stream` it gives what each yield passes, and lastly what is returned. Dropping it after
/// its first poll closes the coroutine, unless that has ended.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let thread = lua.create_thread(lua.load("function(n) coroutine.yield(n) return n + 1 end").eval()?)?;
/// assert_eq!(tokio::runtime::Runtime::new()?.block_on(thread.into_async::<i64>(1)?)?, 2);
/// # Ok::<(), moontide::Error>(())
/// ```
#[must_use = "a future does nothing until it is awaited"]
pub struct AsyncThread<R>(Task, PhantomData<fn() -> R>);

impl<R> AsyncThread<R> {
    /// Makes the coroutine fail with [`ErrorKind::Timeout`](crate::ErrorKind::Timeout) at `deadline`,
    /// whether it is then running or waiting. The VM's other tasks are not affected.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.0.set_deadline(deadline);
        self
    }
}

impl<R> AsyncCallFuture<R> {
    #[inline(always)]
    pub(crate) fn new(lua: &Lua, callee: Result<impl IntoLua>, args: impl IntoLuaMulti) -> Self {
        AsyncCallFuture(
            callee.and_then(|callee| Ok(AsyncThread(Task::for_call(lua, (callee, args))?, PhantomData))),
        )
    }

    /// [`AsyncThread::deadline`] for this call.
    pub fn deadline(self, deadline: Instant) -> Self {
        AsyncCallFuture(self.0.map(|thread| thread.deadline(deadline)))
    }
}

impl<R: FromLuaMulti> Future for AsyncThread<R> {
    type Output = Result<R>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        if self.0.has_ended() {
            return Poll::Ready(Err(Error::runtime("cannot resume dead coroutine")));
        }
        self.0.poll(context.waker(), Yields::AreSkipped)
    }
}

impl<R: FromLuaMulti> Stream for AsyncThread<R> {
    type Item = Result<R>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<R>>> {
        if self.0.has_ended() {
            Poll::Ready(None)
        } else {
            self.0.poll(context.waker(), Yields::AreItems).map(Some)
        }
    }
}

impl<R: FromLuaMulti> Future for AsyncCallFuture<R> {
    type Output = Result<R>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        match &mut self.0 {
            Ok(thread) => Pin::new(thread).poll(context),
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}

impl<R> fmt::Debug for AsyncThread<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncThread").finish_non_exhaustive()
    }
}

impl<R> fmt::Debug for AsyncCallFuture<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncCallFuture").finish_non_exhaustive()
    }
}

impl Thread {
    /// The coroutine as a future or a stream, which first resumes it with `args`. Needs the feature `async`.
    pub fn into_async<R: FromLuaMulti>(self, args: impl IntoLuaMulti) -> Result<AsyncThread<R>> {
        let args = args.into_lua_multi(&self.0.lua)?;
        match self.status() {
            ThreadStatus::Resumable => Ok(AsyncThread(Task::for_thread(&self, args)?, PhantomData)),
            ThreadStatus::Running => Err(Error::runtime("cannot resume non-suspended coroutine")),
            ThreadStatus::Finished | ThreadStatus::Error => {
                Err(Error::runtime("cannot resume dead coroutine"))
            }
        }
    }
}

impl Function {
    /// [`Function::call`] for a function that may await. Needs the feature `async`.
    #[inline]
    pub fn call_async<R: FromLuaMulti>(&self, args: impl IntoLuaMulti) -> AsyncCallFuture<R> {
        AsyncCallFuture::new(&self.0.lua, Ok(self), args)
    }
}

impl Chunk<'_> {
    /// [`Chunk::exec`] for a chunk that may await. Needs the feature `async`.
    pub fn exec_async(self) -> AsyncCallFuture<()> {
        self.call_async(())
    }

    /// [`Chunk::call`] for a chunk that may await. Needs the feature `async`.
    pub fn call_async<R: FromLuaMulti>(self, args: impl IntoLuaMulti) -> AsyncCallFuture<R> {
        AsyncCallFuture::new(self.lua, self.into_function(), args)
    }

    /// [`Chunk::eval`] for a chunk that may await. Needs the feature `async`.
    pub fn eval_async<R: FromLuaMulti>(self) -> AsyncCallFuture<R> {
        AsyncCallFuture::new(self.lua, self.into_expression(), ())
    }
}

impl Table {
    /// [`Table::call_method`] for a function that may await. Needs the feature `async`.
    pub fn call_async_method<R: FromLuaMulti>(
        &self,
        name: &str,
        args: impl IntoLuaMulti,
    ) -> AsyncCallFuture<R> {
        ObjectLike::call_async_method(self, name, args)
    }
}

impl AnyUserData {
    /// [`AnyUserData::call_method`] for a method that may await. Needs the feature `async`.
    pub fn call_async_method<R: FromLuaMulti>(
        &self,
        name: &str,
        args: impl IntoLuaMulti,
    ) -> AsyncCallFuture<R> {
        ObjectLike::call_async_method(self, name, args)
    }
}
