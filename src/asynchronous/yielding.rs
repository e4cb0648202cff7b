//! A `coroutine.yield` from inside the future of an async function.
//!
//! Unlike a suspension, this gives control to whoever has resumed the coroutine, who may never resume it
//! again. So the future is left on the coroutine's stack, and is dropped when that is closed or collected.

use std::future::poll_fn;
use std::task::Poll;

use moontide_vm::{self as vm, Call, Event, Return};

use super::functions::poll_awaited;
use super::{Awaited, Scheduling};
use crate::convert::{FromLuaMulti, IntoLuaMulti, MultiValue};
use crate::error::{Error, Result};
use crate::failure::raise;
use crate::lua::Lua;
use crate::stack::Stack;
use crate::userdata::own_metatable;
use crate::value::Value;

/// What passes between the innermost async function that is being polled and [`Lua::yield_with`].
#[derive(Default)]
pub(super) enum Exchange {
    /// None is being polled.
    #[default]
    Closed,
    Open,
    Yielding(Box<MultiValue>),
    Resumed(Box<MultiValue>),
}

/// The contents of the userdata that holds a future while its coroutine has yielded.
struct Parked(Option<Awaited>);

impl Lua {
    /// Does a `coroutine.yield` from inside an [async function](Lua::create_async_function), and gives what
    /// the coroutine is resumed with. That works under a plain [`Thread::resume`](crate::Thread::resume) too.
    /// Needs the feature `async`.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// let ask = lua.create_async_function(|lua, question: String| async move {
    ///     Ok(lua.yield_with::<i64>(question).await? + 1)
    /// })?;
    /// let thread = lua.create_thread(ask)?;
    /// assert_eq!(thread.resume::<String>("how many?")?, "how many?");
    /// assert_eq!(thread.resume::<i64>(41)?, 42);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub async fn yield_with<R: FromLuaMulti>(&self, args: impl IntoLuaMulti) -> Result<R> {
        let mut unsent = Some(Box::new(self.pack_multi(args)?));
        let received = poll_fn(|context| {
            let received = self.with_vm(|vm| {
                let exchange = &vm.state::<Scheduling>().exchange;
                let (next, received) = match (exchange.take(), unsent.take()) {
                    (Exchange::Closed, _) => {
                        return Err(Error::runtime("attempt to yield outside an async function"));
                    }
                    (Exchange::Open, Some(values)) => (Exchange::Yielding(values), None),
                    (Exchange::Resumed(values), None) => (Exchange::Open, Some(*values)),
                    // Another part of the same future is yielding.
                    (busy, values) => {
                        unsent = values;
                        (busy, None)
                    }
                };
                exchange.set(next);
                Ok(received)
            });
            received.flatten().transpose().map_or_else(
                || {
                    // A combinator such as `FuturesUnordered` polls again only what has woken it.
                    context.waker().wake_by_ref();
                    Poll::Pending
                },
                Poll::Ready,
            )
        });
        self.unpack_multi(received.await?)
    }
}

/// Yields `values` from the running async function, whose future is `awaited`.
#[cold]
pub(super) fn yield_from_future(
    call: &mut Call<'_>,
    awaited: Awaited,
    values: MultiValue,
) -> vm::Result<Return> {
    let metatable = own_metatable(call, "future", &[(Event::Close, drop_parked)])?;
    let slot = call.push(call.new_userdata(Parked(Some(awaited)), Some(metatable)));
    call.mark_to_close(slot)?;
    let lua = call.state::<Scheduling>().lua();
    match lua.state().lend(call, || Stack(lua).push_all(values)) {
        Ok(()) => call.yield_then(slot + 1, after_yield),
        Err(error) => Err(raise(call, error)),
    }
}

fn take_parked(value: vm::Value<'_>) -> Option<Awaited> {
    value.as_userdata()?.data::<Parked>()?.borrow_mut().0.take()
}

fn drop_parked(call: &mut Call<'_>) -> vm::Result<Return> {
    let awaited = take_parked(call.arg(1));
    call.state::<Scheduling>().lua().state().lend(call, || drop(awaited));
    call.ret_none()
}

/// The last argument holds the future, and the values of the resume follow.
fn after_yield(call: &mut Call<'_>) -> vm::Result<Return> {
    let lua = call.state::<Scheduling>().lua();
    let values = call.slots_from(call.args_end()).map(|value| Value::rooted(lua, call, value)).collect();
    // This unmarks the slot. The call that would close it is not made.
    call.push_next_closing(0);
    call.truncate(call.args_end());
    // The `debug` library can reach the userdata, and close it.
    let awaited =
        take_parked(call.arg(call.arg_count())).ok_or_else(|| call.error("the future has been closed"))?;
    poll_awaited(call, Exchange::Resumed(Box::new(values)), || Ok(awaited))
}
