//! What reaches the script from outside: Ctrl-C, and the alarm of `--timeout`.
//!
//! The handlers do not restart system calls, so a script that waits for input notices them too.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use moontide::InterruptHandle;
use moontide_platform::file;
use moontide_platform::process::{self, Signal};

/// The exit status after `--timeout`, the same as that of the `timeout` command.
pub(crate) const TIMED_OUT: u8 = 124;

/// The alarm repeats, in case a wait began just after it rang.
const ALARM_INTERVAL: Duration = Duration::from_millis(100);
/// So long after its timeout, the script is taken to be stuck in a wait that ignores alarms.
const GRACE: Duration = Duration::from_secs(2);
/// By this alarm, flushing the files of a stuck script has got stuck too.
const LAST_ALARM: u32 = 30;

static TARGET: OnceLock<InterruptHandle> = OnceLock::new();
static ALARMS: AtomicU32 = AtomicU32::new(0);
static IS_CANCELLED: AtomicBool = AtomicBool::new(false);

/// Chooses the VM that Ctrl-C and the alarm go to. A process has only one.
pub(crate) fn direct_to(handle: InterruptHandle) {
    TARGET.get_or_init(|| handle);
}

fn with_target(act: impl FnOnce(&InterruptHandle)) {
    if let Some(target) = TARGET.get() {
        act(target);
    }
}

/// While `run` runs, the first Ctrl-C raises a Lua error, and a second one ends the process.
pub(crate) fn with_ctrl_c<T>(run: impl FnOnce() -> T) -> T {
    extern "C" fn on_ctrl_c(_: c_int) {
        Signal::CtrlC.reset();
        with_target(InterruptHandle::raise_error);
    }

    // SAFETY: the handler only resets the signal and writes to atomics.
    unsafe { Signal::CtrlC.handle(on_ctrl_c) };
    let result = run();
    Signal::CtrlC.reset();
    with_target(|target| _ = target.cancel());
    result
}

/// Stops the VM once `limit` has passed.
pub(crate) fn set_timeout(limit: Duration) {
    extern "C" fn on_alarm(_: c_int) {
        with_target(InterruptHandle::time_out);
        if ALARMS.fetch_add(1, Ordering::Relaxed) == LAST_ALARM {
            abandon_script();
        }
    }

    // A signal handler may not flush files, so a thread does. Without it the last alarm still ends the process.
    let _ = std::thread::Builder::new().name("moontide-watchdog".into()).spawn(move || {
        std::thread::sleep(limit.saturating_add(GRACE));
        if !IS_CANCELLED.load(Ordering::Relaxed) {
            file::flush_all();
            abandon_script();
        }
    });
    // SAFETY: the handler only uses atomics, and ends the process in a way that a handler may.
    unsafe { Signal::Alarm.handle(on_alarm) };
    process::set_alarm(limit, ALARM_INTERVAL);
}

/// Ends the process at once. A signal handler may call this.
fn abandon_script() -> ! {
    process::exit_at_once("moontide: timed out\n", TIMED_OUT)
}

pub(crate) fn has_timed_out() -> bool {
    ALARMS.load(Ordering::Relaxed) != 0
}

/// The script is over, so the reports may take their time.
pub(crate) fn cancel_timeout() {
    IS_CANCELLED.store(true, Ordering::Relaxed);
    process::cancel_alarm();
}
