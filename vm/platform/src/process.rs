//! The process as a whole: its signals, what it has inherited, its children and its end.

use std::ffi::{CStr, c_int};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// A signal that a command may handle. The library never does.
#[derive(Clone, Copy)]
pub enum Signal {
    CtrlC = libc::SIGINT as isize,
    /// That of [`set_alarm`].
    Alarm = libc::SIGALRM as isize,
}

impl Signal {
    /// Has the signal call `handler`. A system call that it interrupts is not restarted.
    ///
    /// # Safety
    ///
    /// `handler` is async-signal-safe.
    pub unsafe fn handle(self, handler: extern "C" fn(c_int)) {
        // SAFETY: the caller's contract.
        unsafe { set_action(self as c_int, handler as usize) };
    }

    /// Gives the signal its default action. A signal handler may call this.
    pub fn reset(self) {
        // SAFETY: that installs no handler.
        unsafe { set_action(self as c_int, libc::SIG_DFL) };
    }
}

/// # Safety
///
/// `action` is `SIG_DFL`, `SIG_IGN` or a handler that is async-signal-safe.
unsafe fn set_action(signal: c_int, action: libc::sighandler_t) {
    // SAFETY: all zeros is a valid `sigaction`, and the old one is not asked for.
    unsafe {
        let mut setting: libc::sigaction = std::mem::zeroed();
        setting.sa_sigaction = action;
        libc::sigaction(signal, &setting, std::ptr::null_mut());
    }
}

/// Sends [`Signal::Alarm`] after `delay`, and then after each `interval`.
pub fn set_alarm(delay: Duration, interval: Duration) {
    /// Some systems refuse an alarm that is more than three years away.
    const LATEST: Duration = Duration::from_secs(99_000_000);
    // Zero would cancel the timer.
    set_timer(delay.clamp(Duration::from_micros(1), LATEST), interval);
}

pub fn cancel_alarm() {
    set_timer(Duration::ZERO, Duration::ZERO);
}

fn set_timer(delay: Duration, interval: Duration) {
    let timeval =
        |time: Duration| libc::timeval { tv_sec: time.as_secs() as _, tv_usec: time.subsec_micros() as _ };
    let timer = libc::itimerval { it_value: timeval(delay), it_interval: timeval(interval) };
    // SAFETY: the timer is initialised, and the old one is not asked for.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
}

/// Writes `message` to standard error, and ends the process without flushing. A signal handler may call this.
pub fn exit_at_once(message: &str, status: u8) -> ! {
    // SAFETY: both calls are async-signal-safe, and the buffer is the message's.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit(status.into())
    }
}

static INHERITED_SIGPIPE_ACTION: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

/// Keeps two things that Rust's runtime changes before `main`, if it is called before that: the action
/// of SIGPIPE, for [`restore_sigpipe`], and that a closed standard descriptor cannot be used.
pub extern "C" fn keep_inheritance() {
    // SAFETY: ignoring a signal installs no handler.
    INHERITED_SIGPIPE_ACTION.store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Ordering::Relaxed);

    // A descriptor that is open in the wrong direction fails as a closed one does, and yet keeps
    // the next file that is opened from getting its number.
    for (descriptor, direction) in [(0, libc::O_WRONLY), (1, libc::O_RDONLY), (2, libc::O_RDONLY)] {
        // SAFETY: the path ends in a zero. `open` takes the lowest free number, which is `descriptor`.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == -1 {
                libc::open(c"/dev/null".as_ptr(), direction | libc::O_CLOEXEC);
            }
        }
    }
}

/// Has a closed pipe do what the parent process chose: by default, end this one quietly.
pub fn restore_sigpipe() {
    // SAFETY: this is the action that the process had before.
    unsafe { set_action(libc::SIGPIPE, INHERITED_SIGPIPE_ACTION.load(Ordering::Relaxed)) };
}

/// Runs a shell command and waits for it. Meanwhile Ctrl-C goes to that command alone.
pub fn run_command(command: &CStr) -> io::Result<ExitStatus> {
    // SAFETY: the string ends in a zero.
    match unsafe { libc::system(command.as_ptr()) } {
        -1 => Err(io::Error::last_os_error()),
        status => Ok(ExitStatus::from_raw(status)),
    }
}
