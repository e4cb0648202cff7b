//! Interrupting a thread at regular times, for a sampling profiler.
//!
//! The system's own profiling timers tick only with the scheduler, which is too seldom for a short
//! run. The [timer](crate::timer)'s thread sends `SIGPROF` instead.
//!
//! Signalling a thread that has ended is undefined, and a [`Ticker`] may be leaked. So the ticks
//! belong to the thread: a thread-local value stops them when it is destroyed.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering, compiler_fence};
use std::time::Duration;
use std::{io, ptr};

use crate::{Listener, Notice, timer};

pub(crate) const INTERVAL: Duration = Duration::from_millis(1);

/// What the signal handler works with.
struct Receiver {
    listener: Arc<dyn Listener>,
    address: AtomicUsize,
}

/// Has the thread that made it interrupted for as long as it exists.
struct Subscription(Arc<Receiver>);

thread_local! {
    static SUBSCRIPTION: RefCell<Option<Subscription>> = const { RefCell::new(None) };
    /// The receiver of `SUBSCRIPTION`, in a form that a signal handler may read.
    static RECEIVER: Cell<*const Receiver> = const { Cell::new(ptr::null()) };
}

/// Sends [`Notice::Tick`] on the thread that started it, until it is dropped, that thread ends, or
/// that thread starts another.
pub struct Ticker(Arc<Receiver>);

impl Ticker {
    /// Takes over `SIGPROF`. Fails if the timer's thread cannot be started, or this one is ending.
    pub fn start(listener: Arc<dyn Listener>) -> io::Result<Ticker> {
        let receiver = Arc::new(Receiver { listener, address: AtomicUsize::new(0) });
        drop(SUBSCRIPTION.try_with(RefCell::take).map_err(io::Error::other)?);
        SUBSCRIPTION.set(Some(Subscription::new(Arc::clone(&receiver))?));
        Ok(Ticker(receiver))
    }

    /// The machine instruction that the last tick interrupted, or zero where the system does not say.
    /// Asking again before the next tick gives zero.
    pub fn take_interrupted_address(&self) -> usize {
        self.0.address.swap(0, Ordering::Relaxed)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // If the thread is ending, the subscription may be gone already.
        let ended = SUBSCRIPTION.try_with(|current| {
            current.borrow_mut().take_if(|subscription| Arc::ptr_eq(&subscription.0, &self.0))
        });
        if !matches!(ended, Ok(Some(_))) && Arc::strong_count(&self.0) > 1 {
            // This has moved to another thread, and only the first one can end its subscription.
            timer::stop_ticking_for(&self.0.listener);
        }
    }
}

impl Subscription {
    fn new(receiver: Arc<Receiver>) -> io::Result<Subscription> {
        // SAFETY: all zeros is a valid `sigaction`, and the handler uses only atomics.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_tick as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(libc::SIGPROF, &action, ptr::null_mut());
        }
        RECEIVER.set(Arc::as_ptr(&receiver));
        let subscription = Subscription(receiver);
        timer::start_ticking(Target {
            thread: this_thread(),
            listener: Arc::clone(&subscription.0.listener),
        })?;
        Ok(subscription)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        RECEIVER.set(ptr::null());
        // A tick that is already on its way must not find the receiver freed.
        compiler_fence(Ordering::SeqCst);
        timer::stop_ticking_this_thread();
    }
}

/// A subscribed thread, as the timer knows it.
pub(crate) struct Target {
    thread: usize,
    pub listener: Arc<dyn Listener>,
}

impl Target {
    pub(crate) fn is_this_thread(&self) -> bool {
        self.thread == this_thread()
    }

    pub(crate) fn interrupt(&self) {
        // SAFETY: the thread is alive. It removes its target before it ends, and the child of a
        // fork removes those of the threads that it lacks.
        unsafe { libc::pthread_kill(self.thread as libc::pthread_t, libc::SIGPROF) };
    }
}

fn this_thread() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

extern "C" fn on_tick(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: a subscription clears `RECEIVER` before it lets go of it. The system passes the
    // interrupted context.
    let (receiver, context) = unsafe { (RECEIVER.get().as_ref(), &*context.cast::<libc::ucontext_t>()) };
    if let Some(receiver) = receiver {
        receiver.address.store(program_counter(context), Ordering::Relaxed);
        receiver.listener.notify(Notice::Tick);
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

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn program_counter(_: &libc::ucontext_t) -> usize {
    0
}
