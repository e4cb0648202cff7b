//! Futures inside Lua code, and Lua code as a future.
//!
//! A *task* is a coroutine that a Rust future drives: each poll resumes it. When it calls an async
//! function whose future is pending, the VM suspends the task, along with the script's own coroutines
//! that lead to that call, and the poll returns `Pending`. The next poll goes on in the same place.
//!
//! The task's driver owns the pending future, not the VM. So dropping the driver cancels that future
//! at once.

mod functions;
mod futures;
mod task;
#[allow(unsafe_code)]
mod waker;
mod yielding;

use std::cell::{Cell, OnceCell};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

pub use futures::{AsyncCallFuture, AsyncThread};
use waker::CurrentWaker;
use yielding::Exchange;

use crate::convert::IntoLuaMulti;
use crate::error::Result;
use crate::lua::Lua;
use crate::panics::Contained;
use crate::stack::Stack;
use crate::threading::MaybeSend;

/// The future of an async function, whatever its results.
trait Awaitable: MaybeSend {
    /// It ends by pushing its results, so only that function polls it.
    fn poll_onto(self: Pin<&mut Self>, stack: Stack<'_>, context: &mut Context<'_>) -> Poll<Result<()>>;
}

impl<R: IntoLuaMulti, F: Future<Output = Result<R>> + MaybeSend> Awaitable for F {
    fn poll_onto(self: Pin<&mut Self>, stack: Stack<'_>, context: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(ready!(self.poll(context)).and_then(|results| stack.push_all(results)))
    }
}

type Awaited = Contained<Pin<Box<dyn Awaitable>>>;

/// What the drivers of a VM's tasks share with its async functions.
#[derive(Default)]
struct Scheduling {
    /// A view, from when the first async function was made.
    lua: OnceCell<Lua>,
    waker: CurrentWaker,
    /// A pending future, on its way from its function to the driver or back. No other code runs meanwhile.
    awaited: Cell<Option<Awaited>>,
    exchange: Cell<Exchange>,
    time_slice: Cell<Option<Duration>>,
}

impl Scheduling {
    #[inline]
    fn lua(&self) -> &Lua {
        self.lua.get().expect("an async function has been made")
    }
}

impl Lua {
    /// Makes a future of this VM yield to its executor once Lua code has run for so long in one poll.
    /// Scripts do not notice, except that other tasks of the VM may then run between any two of their
    /// statements. By default there is no time slice. Needs the feature `async`.
    ///
    /// A slice lasts longer while Rust code is waiting for a call, as `table.sort` does for its comparison.
    pub fn set_time_slice(&self, length: Option<Duration>) {
        self.expect_vm(|vm| vm.state::<Scheduling>().time_slice.set(length));
    }
}
