//! The profiler's timer: interrupts the VM's thread, notes where it was, and asks for a sample.
//!
//! The system's own profiling timers tick only with the scheduler, which is too seldom for a
//! short script. A thread of ours sends `SIGPROF` instead.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, ptr};

use moontide_vm::{Signal, Signals};

const INTERVAL: Duration = Duration::from_millis(1);

struct Tick {
    signals: Arc<Signals>,
    address: AtomicUsize,
}

thread_local! {
    /// That of the newest clock on this thread, which clears it before it is freed.
    static TICK: Cell<*const Tick> = const { Cell::new(ptr::null()) };
}

/// Ticks until it is dropped, on the thread that started it.
pub(super) struct Clock {
    tick: Rc<Tick>,
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Clock {
    pub(super) fn start(signals: Arc<Signals>) -> io::Result<Clock> {
        // SAFETY: all zeros is a valid `sigaction`, and the handler uses only atomics.
        let thread = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_tick as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(libc::SIGPROF, &action, ptr::null_mut());
            libc::pthread_self() as usize
        };
        let (stop, stopped) = channel();
        let ticker = std::thread::Builder::new().name("moontide-profiler".into()).spawn(move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: the clock cannot leave that thread, and joins this one when it is dropped.
                unsafe { libc::pthread_kill(thread as libc::pthread_t, libc::SIGPROF) };
            }
        })?;
        let tick = Rc::new(Tick { signals, address: AtomicUsize::new(0) });
        TICK.set(&raw const *tick);
        Ok(Clock { tick, ticker: Some((stop, ticker)) })
    }

    /// The machine instruction that the last tick interrupted.
    pub(super) fn interrupted_address(&self) -> usize {
        self.tick.address.load(Ordering::Relaxed)
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        if ptr::eq(TICK.get(), &*self.tick) {
            TICK.set(ptr::null());
        }
        if let Some((stop, ticker)) = self.ticker.take() {
            drop(stop);
            // It has nothing to report.
            let _ = ticker.join();
        }
    }
}

extern "C" fn on_tick(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: see `TICK`. The system passes the interrupted context.
    let (tick, context) = unsafe { (TICK.get().as_ref(), &*context.cast::<libc::ucontext_t>()) };
    if let Some(tick) = tick {
        tick.address.store(program_counter(context), Ordering::Relaxed);
        tick.signals.raise(Signal::Sample);
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn program_counter(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
}

#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
fn program_counter(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.pc as usize
}

/// Elsewhere, time in compiled code goes to the line of its next safepoint.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn program_counter(_: &libc::ucontext_t) -> usize {
    0
}

/// The processor time that the calling thread has used.
pub(super) fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
