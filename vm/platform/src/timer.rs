//! The one thread that keeps time for the whole process: it rings [`Alarm`]s, wakes futures, and drives the
//! [tickers](crate::ticker).

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use crate::monitor::{Locked, Monitor};
use crate::thread::Helper;
use crate::ticker::{self, Target};
use crate::{Listener, Notice};

/// When an alarm is due, and a serial number that keeps equal times apart.
type Key = (Instant, u64);

pub(crate) struct Timer {
    alarms: BTreeMap<Key, Arc<dyn Listener>>,
    wakers: BTreeMap<Key, Waker>,
    alarms_set: u64,
    /// The threads that are interrupted at every tick.
    targets: Vec<Target>,
    next_tick: Option<Instant>,
    has_thread: bool,
    /// When the thread will next look by itself.
    wakes_at: Option<Instant>,
}

static TIMER: Monitor<Timer> = Monitor::new(Timer {
    alarms: BTreeMap::new(),
    wakers: BTreeMap::new(),
    alarms_set: 0,
    targets: Vec::new(),
    next_tick: None,
    has_thread: false,
    wakes_at: None,
});
static TIMEKEEPER: Helper = Helper { name: c"moontide-timer", stack_size: 2 << 20, body: keep_time };

/// A [`Notice::Alarm`] to come. Dropping it cancels it.
pub struct Alarm(Key);

impl Alarm {
    /// Fails if the timer's thread cannot be started.
    pub fn set(time: Instant, listener: Arc<dyn Listener>) -> io::Result<Alarm> {
        let mut timer = TIMER.lock();
        let key = timer.schedule(time)?;
        timer.alarms.insert(key, listener);
        Ok(Alarm(key))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        TIMER.lock().alarms.remove(&self.0);
    }
}

/// Wakes a future at a given time. Dropping it cancels that, unless the waking has begun.
///
/// A waker may run any code, even when it is dropped, so neither happens under the timer's lock.
pub struct WakeUp(Key);

impl WakeUp {
    /// Fails if the timer's thread cannot be started.
    pub fn set(time: Instant, waker: Waker) -> io::Result<WakeUp> {
        let mut timer = TIMER.lock();
        let key = timer.schedule(time)?;
        timer.wakers.insert(key, waker);
        Ok(WakeUp(key))
    }

    pub fn time(&self) -> Instant {
        self.0.0
    }
}

impl Drop for WakeUp {
    fn drop(&mut self) {
        let _waker = TIMER.lock().wakers.remove(&self.0);
    }
}

pub(crate) fn start_ticking(target: Target) -> io::Result<()> {
    let mut timer = TIMER.lock();
    let next_tick = timer.next_tick.unwrap_or_else(|| Instant::now() + ticker::INTERVAL);
    timer.wake_by(next_tick)?;
    timer.next_tick = Some(next_tick);
    timer.targets.push(target);
    Ok(())
}

/// Ticks are sent under the lock, so the calling thread is sent none after this returns.
pub(crate) fn stop_ticking_this_thread() {
    TIMER.lock().targets.retain(|target| !target.is_this_thread());
}

/// Ends the ticks for `listener`, whichever thread gets them.
pub(crate) fn stop_ticking_for(listener: &Arc<dyn Listener>) {
    TIMER.lock().targets.retain(|target| !Arc::ptr_eq(&target.listener, listener));
}

impl Timer {
    fn start_thread(&mut self) -> io::Result<()> {
        if !self.has_thread {
            TIMEKEEPER.spawn()?;
            self.has_thread = true;
        }
        Ok(())
    }

    fn schedule(&mut self, time: Instant) -> io::Result<Key> {
        self.wake_by(time)?;
        self.alarms_set += 1;
        Ok((time, self.alarms_set))
    }

    /// Makes sure that the thread looks at `time` or before.
    fn wake_by(&mut self, time: Instant) -> io::Result<()> {
        self.start_thread()?;
        // A host that renews a deadline before each call should not pay for a wake-up each time.
        if self.wakes_at.is_none_or(|wakes_at| time < wakes_at) {
            self.wakes_at = Some(time);
            TIMER.notify_all();
        }
        Ok(())
    }

    /// Sends the alarms and ticks that are due, and returns when the next is.
    fn send_due(&mut self, now: Instant) -> Option<Instant> {
        while let Some(due) = self.alarms.first_entry().filter(|alarm| alarm.key().0 <= now) {
            due.remove().notify(Notice::Alarm);
        }
        if self.next_tick.is_some_and(|tick| tick <= now) {
            self.targets.iter().for_each(Target::interrupt);
            self.next_tick = (!self.targets.is_empty()).then(|| now + ticker::INTERVAL);
        }
        let firsts = [self.alarms.keys().next(), self.wakers.keys().next()];
        firsts.into_iter().flatten().map(|&(time, _)| time).chain(self.next_tick).min()
    }
}

fn keep_time() -> ! {
    let mut timer = TIMER.lock();
    loop {
        let now = Instant::now();
        let next = timer.send_due(now);
        timer.wakes_at = next;
        if let Some(due) = timer.wakers.first_entry().filter(|waker| waker.key().0 <= now) {
            let waker = due.remove();
            drop(timer);
            // The panic hook has reported it, and all other alarms depend on this thread.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
            timer = TIMER.lock();
            continue;
        }
        timer = TIMER.wait(timer, next.map(|time| time - now));
    }
}

/// Keeps the thread from doing anything during a fork.
pub(crate) fn pause() -> Locked<Timer> {
    TIMER.lock()
}

/// # Safety
///
/// The process has no other thread.
pub(crate) unsafe fn resume_in_child(mut timer: Locked<Timer>) {
    // SAFETY: the caller's contract.
    unsafe { TIMER.forget_waiters() };
    (timer.has_thread, timer.wakes_at) = (false, None);
    timer.targets.retain(Target::is_this_thread);
    for listener in timer.alarms.values().chain(timer.targets.iter().map(|target| &target.listener)) {
        listener.notify(Notice::Forked);
    }
}

/// Returns whether the thread is running or has nothing to do.
pub(crate) fn restart() -> bool {
    let mut timer = TIMER.lock();
    timer.send_due(Instant::now()).is_none() || timer.start_thread().is_ok()
}
