//! Async Rust functions as Lua functions.

use std::task::{Context, Poll};

use moontide_vm::{self as vm, Call, Return};

use super::yielding::{Exchange, yield_from_future};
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
    /// For the future to wait, the script must have been started as a future, as by [`Function::call_async`],
    /// and no Rust code may be waiting in between. Where the script could not even yield, the call is an
    /// error whether or not it would have waited.
    ///
    /// The `Lua` that `function` is given keeps the VM alive only for the length of the call. A clone of it
    /// does so for longer.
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
        self.with_vm(|vm| _ = vm.state::<Scheduling>().lua.get_or_init(|| self.view()))?;
        self.create_host_function(move |call| {
            if !call.can_yield() {
                return Err(refuse(call));
            }
            let slots = (call.arg_slot(1), call.top());
            let start = || -> Result<Awaited> {
                Ok(Contained::new(Box::pin(function(
                    lua.view(),
                    arguments(&lua, slots, |values| values.convert())?,
                ))))
            };
            poll_awaited(call, Exchange::Open, start)
        })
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

/// Polls the future that `obtain` gives, as the running host function.
#[inline(always)]
pub(super) fn poll_awaited(
    call: &mut Call<'_>,
    exchange: Exchange,
    obtain: impl FnOnce() -> Result<Awaited>,
) -> vm::Result<Return> {
    let (scheduling, results) = (call.state::<Scheduling>(), call.top());
    let lua = scheduling.lua();
    // The future is also dropped in here, where its destructors can use the VM.
    let poll = || {
        let mut awaited = obtain()?;
        match scheduling
            .waker
            .with(|waker| awaited.as_mut().poll_onto(Stack(lua), &mut Context::from_waker(waker)))
        {
            Poll::Ready(outcome) => outcome.map(|()| None),
            Poll::Pending => Ok(Some(awaited)),
        }
    };
    let outer = scheduling.exchange.replace(exchange);
    let polled = lua.state().lend(call, || contain(poll));
    match (polled, scheduling.exchange.replace(outer)) {
        (Ok(None), _) => call.ret_from(results),
        (Ok(Some(awaited)), Exchange::Yielding(values)) => yield_from_future(call, awaited, *values),
        (Ok(Some(awaited)), _) if call.can_suspend() => {
            scheduling.awaited.set(Some(awaited));
            call.suspend_then(after_suspension)
        }
        (Ok(Some(awaited)), _) => {
            lua.state().lend(call, || drop(awaited));
            Err(refuse(call))
        }
        (Err(error), _) => Err(raise(call, error)),
    }
}

fn after_suspension(call: &mut Call<'_>) -> vm::Result<Return> {
    let awaited = call.state::<Scheduling>().awaited.take().expect("the driver gives the future back");
    let (lua, should_stop) = (call.state::<Scheduling>().lua(), call.should_stop());
    poll_awaited(call, Exchange::Open, || {
        if should_stop { lua.check_interrupt().map(|()| awaited) } else { Ok(awaited) }
    })
}
