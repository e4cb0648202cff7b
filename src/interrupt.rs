//! Stopping a script from outside: on request, or at a deadline.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use moontide_platform::timer::Alarm;
use moontide_vm::{Signal, Signals};

use crate::error::Result;
use crate::lua::Lua;

/// Stops a VM's script from any thread. It may outlive the VM.
#[derive(Clone)]
pub struct InterruptHandle(Arc<Signals>);

impl InterruptHandle {
    /// Makes the running call, or else the next, fail with
    /// [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted). The script cannot catch that, and
    /// the call after it runs normally.
    ///
    /// This only writes to atomics, so a signal handler may call it.
    pub fn interrupt(&self) {
        self.0.raise(Signal::Interrupt);
    }

    /// Has the deadline pass now, for a host that keeps time itself. A signal handler may call it.
    pub fn time_out(&self) {
        self.0.raise(Signal::Timeout);
    }

    /// Raises `interrupted!` in the script as an ordinary error, which it may catch. This is what
    /// Ctrl-C does in `lua`, and a signal handler may call it.
    pub fn raise_error(&self) {
        self.0.raise(Signal::Break);
    }

    /// Has the running script write out its [buffered](crate::Builder::buffer_output) output. A
    /// signal handler may call it.
    pub fn request_flush(&self) {
        self.0.raise(Signal::Flush);
    }

    /// Withdraws an interrupt that has not stopped a call yet, and returns whether there was one.
    pub fn cancel(&self) -> bool {
        self.0.take(Signal::Interrupt) | self.0.take(Signal::Break)
    }
}

impl std::fmt::Debug for InterruptHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("InterruptHandle").finish_non_exhaustive()
    }
}

impl Lua {
    /// A handle with which another thread, or a signal handler, can stop this VM's script.
    pub fn interrupt_handle(&self) -> InterruptHandle {
        InterruptHandle(self.expect_vm(|vm| Arc::clone(vm.signals())))
    }

    /// Fails if a script would now be stopped. A callback that takes long calls this now and then,
    /// and returns the error.
    pub fn check_interrupt(&self) -> Result<()> {
        self.operate((), |vm, slot| vm.check_interrupt().map(|()| slot))
    }

    /// From `deadline` on, all Lua code fails with [`ErrorKind::Timeout`](crate::ErrorKind::Timeout),
    /// which scripts cannot catch, until this is called again.
    ///
    /// A Rust callback is cut short only where it [checks](Lua::check_interrupt), and a blocking
    /// read not at all. One timer thread serves all VMs; the error is for when it cannot be started.
    pub fn set_deadline(&self, deadline: Option<Instant>) -> Result<()> {
        let (current, signals) =
            self.with_vm(|vm| (Rc::clone(vm.state::<Rc<Deadline>>()), Arc::clone(vm.signals())))?;
        drop(current.0.take());
        signals.take(Signal::Timeout);
        match deadline {
            Some(deadline) if deadline <= Instant::now() => signals.raise(Signal::Timeout),
            Some(deadline) => current.0.set(Some(Alarm::set(deadline, signals)?)),
            None => {}
        }
        Ok(())
    }
}

#[derive(Default)]
struct Deadline(Cell<Option<Alarm>>);
