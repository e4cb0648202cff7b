//! What reaches the script from outside: Ctrl-C, and the alarm of `--timeout`.
//!
//! The handlers do not restart system calls, so a script that waits for input notices them too.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use moontide::InterruptHandle;

/// The exit status after `--timeout`, the same as that of the `timeout` command.
pub(crate) const TIMED_OUT: u8 = 124;

/// The alarm repeats, in case a wait began just after it rang.
const ALARM_INTERVAL: Duration = Duration::from_millis(100);
/// So long after its timeout, the script is taken to be stuck in a wait that ignores alarms.
const GRACE: Duration = Duration::from_secs(2);
/// By this alarm, flushing the files of a stuck script has got stuck too.
const LAST_ALARM: u32 = 30;
/// Some systems refuse an alarm that is more than three years away.
const LATEST_ALARM: Duration = Duration::from_secs(99_000_000);

static TARGET: OnceLock<InterruptHandle> = OnceLock::new();
static ALARMS: AtomicU32 = AtomicU32::new(0);
static IS_CANCELLED: AtomicBool = AtomicBool::new(false);

/// What a signal does.
#[derive(Clone, Copy)]
enum Action {
    Default,
    /// The function must be safe to run in a signal handler.
    Call(extern "C" fn(c_int)),
}

fn set_action(signal: c_int, action: Action) {
    // SAFETY: all zeros is a valid `sigaction`, and the handlers of this file only use atomics and
    // async-signal-safe calls.
    unsafe {
        let mut setting: libc::sigaction = std::mem::zeroed();
        setting.sa_sigaction = match action {
            Action::Default => libc::SIG_DFL,
            Action::Call(handler) => handler as usize,
        };
        libc::sigaction(signal, &setting, std::ptr::null_mut());
    }
}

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
    extern "C" fn on_ctrl_c(signal: c_int) {
        set_action(signal, Action::Default);
        with_target(InterruptHandle::raise_error);
    }

    set_action(libc::SIGINT, Action::Call(on_ctrl_c));
    let result = run();
    set_action(libc::SIGINT, Action::Default);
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
            // SAFETY: a null pointer stands for all files, each of which is locked for its turn.
            unsafe { libc::fflush(std::ptr::null_mut()) };
            abandon_script();
        }
    });
    set_action(libc::SIGALRM, Action::Call(on_alarm));
    // Zero would cancel the timer.
    set_alarm(limit.clamp(Duration::from_micros(1), LATEST_ALARM));
}

/// Ends the process at once. A signal handler may call this.
fn abandon_script() -> ! {
    let message = "moontide: timed out\n";
    // SAFETY: both calls are async-signal-safe, and the buffer is the message's.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit(TIMED_OUT.into())
    }
}

pub(crate) fn has_timed_out() -> bool {
    ALARMS.load(Ordering::Relaxed) != 0
}

/// The script is over, so the reports may take their time.
pub(crate) fn cancel_timeout() {
    IS_CANCELLED.store(true, Ordering::Relaxed);
    set_alarm(Duration::ZERO);
}

fn set_alarm(delay: Duration) {
    let timeval =
        |time: Duration| libc::timeval { tv_sec: time.as_secs() as _, tv_usec: time.subsec_micros() as _ };
    let timer = libc::itimerval { it_value: timeval(delay), it_interval: timeval(ALARM_INTERVAL) };
    // SAFETY: the timer is initialised, and the old one is not asked for.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
}
