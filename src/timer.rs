//! The one thread that raises the timeouts of all VMs.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use moontide_vm::{Signal, Signals};

/// When an alarm is due, and the address of its signals, which keeps equal times apart.
type Key = (Instant, usize);

/// A timeout to come. Dropping it cancels it.
pub(crate) struct Alarm(Key);

struct Timer {
    alarms: BTreeMap<Key, Arc<Signals>>,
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
    pub(crate) fn set(time: Instant, signals: Arc<Signals>) -> std::io::Result<Alarm> {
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
