//! Futures inside Lua code, and Lua code as a future.
//!
//! A *task* is a coroutine that a Rust future drives: each poll resumes it. When it calls an async
//! function whose future is pending, the VM suspends the task, along with the script's own coroutines
//! that lead to that call, and the poll returns `Pending`. The next poll goes on in the same place.
//!
//! The task's driver owns the pending future, not the VM. So dropping the driver cancels that future
//! at once, and the `Lua` that the future holds forms no cycle.

mod functions;
mod futures;
mod task;

use std::cell::Cell;
use std::pin::Pin;
use std::task::Waker;
use std::time::Duration;

pub use futures::{AsyncCallFuture, AsyncThread};

use crate::error::Result;
use crate::lua::Lua;
use crate::panics::Contained;

/// The future of an async function. It ends by pushing its results, so only that function polls it.
#[cfg(not(feature = "send"))]
type Awaited = Contained<Pin<Box<dyn Future<Output = Result<()>>>>>;
#[cfg(feature = "send")]
type Awaited = Contained<Pin<Box<dyn Future<Output = Result<()>> + Send>>>;

/// What a task's driver shares with the async functions that the task calls, during one poll.
struct Polling {
    lua: Lua,
    waker: Waker,
    awaited: Option<Awaited>,
}

/// A VM's state for its tasks.
#[derive(Default)]
struct Scheduling {
    /// The innermost poll in progress.
    polling: Cell<Option<Polling>>,
    time_slice: Cell<Option<Duration>>,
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
