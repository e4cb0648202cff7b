//! Runs work in a child process, so that a crash or an endless loop is only a result.

use std::io::{Read, Write, pipe};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;

/// The limit is on processor time, so that a busy machine causes no failures. A child that sleeps
/// is stopped after this many times as long.
const PATIENCE_WITH_SLEEP: u32 = 200;

pub(crate) const ENDLESS: &str = "does not end";

/// The child's exit codes. They carry the verdict, because its text is mixed with whatever it wrote to standard error.
const PASSED: i32 = 0;
const DIED: i32 = 1;
const FAILED: i32 = 2;

/// What `work` returned, or how it died, with what it wrote to standard error. The process must have one thread.
pub(crate) fn isolated(
    seconds: u32,
    work: impl FnOnce() -> Result<String, String>,
) -> Result<String, String> {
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
        let (code, text) = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(text)) => (PASSED, text),
            Ok(Err(text)) => (FAILED, text),
            Err(_) => (DIED, String::new()),
        };
        let code = writer.write_all(text.as_bytes()).map_or(DIED, |()| code);
        // SAFETY: the child must not return into the parent's work, nor flush its buffers.
        unsafe { libc::_exit(code) }
    }
    drop(writer);
    let (mut bytes, mut status) = (Vec::new(), 0);
    reader.read_to_end(&mut bytes).expect("a pipe can be read");
    // SAFETY: `status` is valid for writing.
    unsafe { libc::waitpid(child, &mut status, 0) };
    let (status, text) = (ExitStatus::from_raw(status), String::from_utf8_lossy(&bytes).into_owned());
    match (status.code(), status.signal()) {
        (Some(PASSED), _) => Ok(text),
        (Some(FAILED), _) => Err(text.trim_start().into()),
        (_, Some(libc::SIGXCPU | libc::SIGALRM)) => Err(ENDLESS.into()),
        _ => Err(text.trim().lines().take(2).chain([&*status.to_string()]).collect::<Vec<_>>().join("\n  ")),
    }
}
