//! Runs one process, and takes its time and memory.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use crate::Result;

/// The unit of `ru_maxrss`.
const RSS_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub seconds: f64,
    /// User and system time, of all threads.
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
}

pub(crate) struct Finished {
    pub usage: Usage,
    pub status: ExitStatus,
    stdout: File,
    stderr: File,
}

pub(crate) fn open(path: &Path) -> Result<File> {
    Ok(File::open(path).map_err(|error| format!("cannot open {}: {error}", path.display()))?)
}

/// Output goes to files, so that nothing else needs to run meanwhile.
pub(crate) fn run(words: &[OsString], input: Option<&Path>) -> Result<Finished> {
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    command.stdin(input.map(open).transpose()?.map_or_else(Stdio::null, Stdio::from));
    // A hook forces a real fork. A child that shares our memory until `exec` would report our peak as its own.
    // SAFETY: the hook does nothing.
    unsafe { command.pre_exec(|| Ok(())) };
    let started = Instant::now();
    let id = command.spawn().map_err(|error| format!("cannot run {}: {error}", words[0].display()))?.id();
    let (status, used) = wait(id)?;
    let seconds = started.elapsed().as_secs_f64();
    let in_seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_seconds = in_seconds(used.ru_utime) + in_seconds(used.ru_stime);
    stdout.rewind()?;
    stderr.rewind()?;
    let usage = Usage { seconds, cpu_seconds, peak_bytes: used.ru_maxrss as u64 * RSS_UNIT };
    Ok(Finished { usage, status, stdout, stderr })
}

fn wait(id: u32) -> io::Result<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers are to locals.
    unsafe {
        let mut used = std::mem::zeroed();
        match libc::wait4(id as libc::pid_t, &mut status, 0, &mut used) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok((ExitStatus::from_raw(status), used)),
        }
    }
}

impl Finished {
    /// The first line of the error message, unless the process succeeded.
    pub(crate) fn problem(&self) -> Option<String> {
        (!self.status.success()).then(|| match BufReader::new(&self.stderr).split(b'\n').next() {
            Some(Ok(line)) => format!("{} ({})", String::from_utf8_lossy(&line), self.status),
            _ => self.status.to_string(),
        })
    }

    /// The output of a process that has to succeed.
    pub(crate) fn into_text(self) -> Result<String> {
        match self.problem() {
            Some(problem) => Err(problem.into()),
            None => Ok(io::read_to_string(&self.stdout)?),
        }
    }

    pub(crate) fn output_hash(&self) -> io::Result<u64> {
        let (mut hasher, mut block) = (DefaultHasher::new(), Vec::new());
        while (&self.stdout).take(1 << 16).read_to_end(&mut block)? > 0 {
            hasher.write(&block);
            block.clear();
        }
        Ok(hasher.finish())
    }
}
