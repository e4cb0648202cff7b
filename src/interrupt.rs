//! Stopping a script from outside: on request, or at a deadline.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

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
    /// read not at all. One timer thread serves all VMs; the
    /// error is for when it cannot be started.
    pub fn set_deadline(&self, deadline: Option<Instant>) -> Result<()> {
        let (current, signals) = self.with_vm(|vm| (vm.state::<Deadline>(), Arc::clone(vm.signals())))?;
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

/// When, and the address of whose signals. Dropping it cancels it.
struct Alarm((Instant, usize));

struct Timer {
    alarms: BTreeMap<(Instant, usize), Arc<Signals>>,
    has_thread: bool,
    /// When the thread will next look by itself.
    wakes_at: Option<Instant>,
}

static TIMER: Mutex<Timer> = Mutex::new(Timer { alarms: BTreeMap::new(), has_thread: false, wakes_at: None });
static EARLIER_ALARM: Condvar = Condvar::new();

fn timer() -> MutexGuard<'static, Timer> {
    TIMER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Alarm {
    fn set(time: Instant, signals: Arc<Signals>) -> std::io::Result<Alarm> {
        let (mut timer, key) = (timer(), (time, Arc::as_ptr(&signals) as usize));
        if !timer.has_thread {
            std::thread::Builder::new().name("moontide-timer".into()).spawn(ring_alarms)?;
            timer.has_thread = true;
        }
        timer.alarms.insert(key, signals);
        // A host that renews a deadline before each call should not pay for a wake-up each time.
        if timer.wakes_at.is_none_or(|wakes_at| time < wakes_at) {
            timer.wakes_at = Some(time);
            EARLIER_ALARM.notify_one();
        }
        Ok(Alarm(key))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        timer().alarms.remove(&self.0);
    }
}

fn ring_alarms() {
    let mut timer = timer();
    loop {
        let now = Instant::now();
        while let Some(due) = timer.alarms.first_entry().filter(|alarm| alarm.key().0 <= now) {
            due.remove().raise(Signal::Timeout);
        }
        timer.wakes_at = timer.alarms.first_key_value().map(|(&(time, _), _)| time);
        timer = match timer.wakes_at {
            Some(time) => {
                EARLIER_ALARM.wait_timeout(timer, time - now).unwrap_or_else(PoisonError::into_inner).0
            }
            None => EARLIER_ALARM.wait(timer).unwrap_or_else(PoisonError::into_inner),
        };
    }
}
