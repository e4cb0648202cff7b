//! Async Rust functions as Lua functions.

use std::task::{Context, Poll};

use moontide_vm::{self as vm, Call, Return};

use super::{Awaited, Scheduling};
use crate::callback::arguments;
use crate::convert::{FromLuaMulti, IntoLuaMulti};
use crate::error::Result;
use crate::failure::raise;
use crate::handles::Function;
use crate::lua::Lua;
use crate::panics::{Contained, contain};
use crate::stack::Stack;
use crate::threading::MaybeSend;

impl Lua {
    /// A Lua function that awaits the future that `function` gives. To a script it is an ordinary
    /// call, also under `pcall`, in a metamethod and in the script's own coroutines. Needs the feature
    /// `async`.
    ///
    /// The script must have been started as a future, as by [`Function::call_async`], and no Rust
    /// code may be waiting in between. Otherwise the call is an error, even if it would not have waited.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// let sleep = lua.create_async_function(|_, milliseconds: u64| async move {
    ///     tokio::time::sleep(std::time::Duration::from_millis(milliseconds)).await;
    ///     Ok("rested")
    /// })?;
    /// lua.globals().set("sleep", sleep)?;
    ///
    /// let runtime = tokio::runtime::Runtime::new()?;
    /// assert_eq!(runtime.block_on(lua.load("sleep(1):upper()").eval_async::<String>())?, "RESTED");
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn create_async_function<A, R, F>(
        &self,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) -> Result<Function>
    where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        let (lua, function) = (self.view(), Contained::from(function));
        let entry = move |call: &mut Call<'_>| {
            if !call.can_suspend() {
                return Err(refuse(call));
            }
            let (first, end) = (call.arg_slot(1), call.top());
            let start = || -> Result<Awaited> {
                let (future, lua) = (
                    function(lua.clone(), arguments(&lua, (first, end), crate::stack::Values::convert)?),
                    lua.view(),
                );
                Ok(Contained::new(Box::pin(async move {
                    let results = future.await?;
                    Stack(&lua).push_all(results)
                })))
            };
            let started = lua.state().lend(call, || contain(start));
            match started {
                Ok(awaited) => poll_awaited(call, Some(awaited)),
                Err(error) => Err(raise(call, error)),
            }
        };
        self.make(|vm| Ok(vm.new_boxed_function(entry).into()))
    }
}

#[cold]
fn refuse(call: &Call<'_>) -> vm::Throw {
    call.error(if call.is_in_task() {
        "attempt to await across a call that cannot yield"
    } else {
        "attempt to await outside an async call"
    })
}

/// Polls the future that has just been `started`, or else the one that the task was suspended for.
fn poll_awaited(call: &mut Call<'_>, started: Option<Awaited>) -> vm::Result<Return> {
    let (scheduling, results) = (call.state::<Scheduling>(), call.top());
    let mut polling = scheduling.polling.take().expect("only a poll runs a task");
    let has_waited = started.is_none();
    let mut awaited = started.or(polling.awaited.take()).expect("the driver gives the future back");
    let (lua, mut context) = (&polling.lua, Context::from_waker(&polling.waker));
    // The future is also dropped in here, where its destructors can use the VM.
    let poll = move || {
        if has_waited {
            lua.check_interrupt()?;
        }
        match awaited.as_mut().poll(&mut context) {
            Poll::Ready(outcome) => outcome.map(|()| None),
            Poll::Pending => Ok(Some(awaited)),
        }
    };
    let polled = lua.state().lend(call, || contain(poll));
    let ending = match polled {
        Ok(None) => call.ret_from(results),
        Ok(pending) => {
            polling.awaited = pending;
            call.suspend_then(|call| poll_awaited(call, None))
        }
        Err(error) => Err(raise(call, error)),
    };
    scheduling.polling.set(Some(polling));
    ending
}
