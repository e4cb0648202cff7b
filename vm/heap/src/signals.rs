//! Requests that running code notices at its next safepoint. Any thread may raise one.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use moontide_platform::{Listener, Notice};

/// Why the running code should stop at a safepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Signal {
    /// The allocation budget is spent.
    Collect = 1,
    /// An allocation was refused, so a full collection is due.
    CollectAll = 2,
    /// Finalizers are waiting to be called.
    Finalize = 4,
    /// The running coroutine has a hook that compiled code cannot serve. Raised for as long as that is so.
    Hook = 8,
    /// Stop the script with an error that it cannot catch.
    Interrupt = 16,
    /// [`Signal::Interrupt`], because time ran out.
    Timeout = 32,
    /// The higher tier wants to run: it has code to install, or code has been invalidated.
    Tier = 64,
    /// Raise "interrupted!" once, as an ordinary error. This is what Ctrl-C does.
    Break = 128,
    /// Write out what has been printed, so that a reader does not wait for a full buffer.
    Flush = 256,
    /// Show the stack to the sampling profiler.
    Sample = 512,
    /// The process is the child of a `fork`, and lacks a helper thread that this VM is waiting for.
    Forked = 1024,
    /// The host has left a request, perhaps from a signal handler, for its own code to take up.
    Host = 2048,
    /// The running task's time slice has run out.
    Preempt = 4096,
}

/// The pending signals of one VM.
#[derive(Default)]
pub struct Signals {
    pending: AtomicU32,
    /// Compiled functions compare their frame's address with this on entry. It is the end of their
    /// native stack, or the highest address while a signal is pending, so one test serves both.
    stack_limit: AtomicUsize,
}

impl Signals {
    /// Safe to call from a signal handler.
    pub fn raise(&self, signal: Signal) {
        if !self.is_raised(signal) {
            self.pending.fetch_or(signal as u32, SeqCst);
            self.stack_limit.store(usize::MAX, SeqCst);
        }
    }

    #[inline(always)]
    pub fn any(&self) -> bool {
        self.pending.load(Relaxed) != 0
    }

    /// Whether a safepoint has anything to do. [`Signal::Hook`] only keeps code in the interpreter.
    #[inline(always)]
    pub fn any_but_hook(&self) -> bool {
        self.pending.load(Relaxed) & !(Signal::Hook as u32) != 0
    }

    #[inline]
    pub fn is_raised(&self, signal: Signal) -> bool {
        self.pending.load(Relaxed) & signal as u32 != 0
    }

    /// Lowers `signal`, and returns whether it was raised.
    #[inline]
    pub fn take(&self, signal: Signal) -> bool {
        self.is_raised(signal) && self.pending.fetch_and(!(signal as u32), SeqCst) & signal as u32 != 0
    }

    /// Puts the real stack limit back, unless a signal is pending.
    pub fn rearm(&self, stack_limit: usize) {
        self.stack_limit.store(stack_limit, SeqCst);
        if self.pending.load(SeqCst) != 0 {
            self.stack_limit.store(usize::MAX, SeqCst);
        }
    }

    /// The `u32` that is not zero while a signal is pending.
    pub fn pending_address(&self) -> usize {
        self.pending.as_ptr() as usize
    }

    pub fn stack_limit_address(&self) -> usize {
        self.stack_limit.as_ptr() as usize
    }
}

impl Listener for Signals {
    fn notify(&self, notice: Notice) {
        self.raise(match notice {
            Notice::Alarm => Signal::Timeout,
            Notice::Tick => Signal::Sample,
            Notice::Forked => Signal::Forked,
        });
    }
}
