//! What moontide needs from Unix and the C library, behind an interface that is safe wherever it can be.
//!
//! This crate knows nothing of Lua. It holds all the threads that moontide starts and all the locks
//! that those share, so that one module, [`fork`], can carry them into a child process.

pub mod allocator;
pub mod cache;
pub mod calendar;
pub mod clock;
pub mod file;
pub mod float;
pub mod fork;
mod monitor;
pub mod pages;
pub mod pool;
pub mod process;
pub mod stack;
mod thread;
pub mod ticker;
pub mod timer;

/// Something that has happened outside a [`Listener`]'s own thread of control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The time of its [`timer::Alarm`] has come.
    Alarm,
    /// Its [`ticker::Ticker`] has interrupted the thread.
    Tick,
    /// This process is the child of a `fork`, and lacks a thread that the listener is waiting for.
    /// The listener should soon call [`fork::restart_threads`].
    Forked,
}

/// Receives notices, on any thread and also inside a signal handler. It should only set atomics.
pub trait Listener: Send + Sync {
    fn notify(&self, notice: Notice);
}
