//! Runs work in a child process, so that a crash or an endless loop is only a result.

use std::io::{Read, Write, pipe};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;

/// The limit is on processor time, so that a busy machine causes no failures. A child that sleeps
/// is stopped after this many times as long.
const PATIENCE_WITH_SLEEP: u32 = 200;

/// What `work` returned, or how it died, with what it wrote to standard error. The process must have one thread.
pub(crate) fn isolated(seconds: u32, work: impl FnOnce() -> String) -> Result<String, String> {
    let (mut reader, mut writer) = pipe().expect("the system gives a pipe");
    // SAFETY: with no other threads, the child finds no lock held.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork: {}", std::io::Error::last_os_error());
    if child == 0 {
        let limit = |amount: u32| libc::rlimit { rlim_cur: amount.into(), rlim_max: (amount + 1).into() };
        // SAFETY: these calls only read their arguments.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CPU, &limit(seconds));
            libc::setrlimit(libc::RLIMIT_CORE, &limit(0));
            libc::alarm(seconds * PATIENCE_WITH_SLEEP);
            libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO);
        }
        let is_done =
            catch_unwind(AssertUnwindSafe(work)).is_ok_and(|text| writer.write_all(text.as_bytes()).is_ok());
        // SAFETY: the child must not return into the parent's work, nor flush its buffers.
        unsafe { libc::_exit((!is_done).into()) }
    }
    drop(writer);
    let (mut bytes, mut status) = (Vec::new(), 0);
    reader.read_to_end(&mut bytes).expect("a pipe can be read");
    // SAFETY: `status` is valid for writing.
    unsafe { libc::waitpid(child, &mut status, 0) };
    let (status, text) = (ExitStatus::from_raw(status), String::from_utf8_lossy(&bytes).into_owned());
    match status.signal() {
        _ if status.success() => Ok(text),
        Some(libc::SIGXCPU | libc::SIGALRM) => Err("does not end".into()),
        _ => Err(text.trim().lines().take(2).chain([&*status.to_string()]).collect::<Vec<_>>().join("\n  ")),
    }
}
