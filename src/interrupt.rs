//! Stopping a script from outside: on request, or at a deadline.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use moontide_platform::timer::Alarm;
use moontide_vm::{Signal, Signals};

use crate::error::Result;
use crate::lua::Lua;

/// Stops a VM's script from any thread. It may outlive the VM.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let handle = lua.interrupt_handle();
/// std::thread::spawn(move || handle.interrupt());
/// assert_eq!(lua.load("while true do end").exec().unwrap_err().kind(), moontide::ErrorKind::Interrupted);
/// # Ok::<(), moontide::Error>(())
/// ```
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
        self.with_vm(|vm| {
            let (deadlines, signals) = (vm.state::<Deadlines>(), vm.signals());
            deadlines.alarm.set(None);
            deadlines.of_vm.set(deadline);
            deadlines.reconsider(signals);
            deadlines
                .alarm
                .set(deadline.map(|deadline| time_out_at(deadline, signals)).transpose()?.flatten());
            Ok(())
        })?
    }

    /// Runs `body` with a deadline that holds only for the Lua code that it calls or resumes. An
    /// earlier deadline, of the VM or of an enclosing call, still holds too.
    ///
    /// ```
    /// use std::time::{Duration, Instant};
    ///
    /// # let lua = moontide::Lua::new();
    /// let soon = Instant::now() + Duration::from_millis(5);
    /// let error = lua.with_deadline(soon, || lua.load("while true do end").exec()).unwrap_err();
    /// assert_eq!(error.kind(), moontide::ErrorKind::Timeout);
    /// assert_eq!(lua.load("1 + 1").eval::<i64>()?, 2);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn with_deadline<R>(&self, deadline: Instant, body: impl FnOnce() -> Result<R>) -> Result<R> {
        let _lease = self.lease()?;
        let _limited = self.with_vm(|vm| -> Result<_> {
            let (deadlines, signals) = (vm.state::<Deadlines>(), vm.signals());
            let (outer, had_timed_out) = (deadlines.of_call.get(), signals.is_raised(Signal::Timeout));
            let alarm = time_out_at(deadline, signals)?;
            deadlines.of_call.set(Some(outer.map_or(deadline, |outer| outer.min(deadline))));
            Ok(LimitedCall { lua: self, deadline, outer, had_timed_out, alarm })
        })??;
        body()
    }
}

/// Raises the timeout now if `deadline` has passed, and else gives the alarm that will.
fn time_out_at(deadline: Instant, signals: &Arc<Signals>) -> Result<Option<Alarm>> {
    if deadline <= Instant::now() {
        signals.raise(Signal::Timeout);
        return Ok(None);
    }
    Ok(Some(Alarm::set(deadline, Arc::<Signals>::clone(signals))?))
}

/// All deadlines raise the same signal, so ending one has to look at the others.
#[derive(Default)]
struct Deadlines {
    of_vm: Cell<Option<Instant>>,
    /// The alarm for `of_vm`.
    alarm: Cell<Option<Alarm>>,
    /// The earliest of the calls of [`Lua::with_deadline`] that are in progress.
    of_call: Cell<Option<Instant>>,
}

impl Deadlines {
    /// Lowers the signal, unless a deadline has passed. The clock is read last, so no alarm is lost.
    fn reconsider(&self, signals: &Signals) {
        signals.take(Signal::Timeout);
        if [self.of_vm.get(), self.of_call.get()].into_iter().flatten().any(|time| time <= Instant::now()) {
            signals.raise(Signal::Timeout);
        }
    }
}

/// Ends the deadline of one call, also when that panics.
struct LimitedCall<'a> {
    lua: &'a Lua,
    deadline: Instant,
    outer: Option<Instant>,
    had_timed_out: bool,
    alarm: Option<Alarm>,
}

impl Drop for LimitedCall<'_> {
    fn drop(&mut self) {
        self.alarm = None;
        let _ = self.lua.with_vm(|vm| {
            let deadlines = vm.state::<Deadlines>();
            deadlines.of_call.set(self.outer);
            // A timeout that is not this call's own may come from `InterruptHandle::time_out`.
            if vm.signals().is_raised(Signal::Timeout)
                && !self.had_timed_out
                && self.deadline <= Instant::now()
            {
                deadlines.reconsider(vm.signals());
            }
        });
    }
}
