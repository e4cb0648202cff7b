//! A buffered file that can be read, written and repositioned in any order, like C's `FILE`.
//!
//! Invariant: at most one of the two buffers holds anything.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::mem::ManuallyDrop;
use std::os::fd::OwnedFd;
use std::process::{Child, ExitStatus};

use crate::stdlib::sys::{self, Standard};

/// Buffers start small, for the sake of small files, and double up to this size.
const MAX_BUFFER: usize = 64 << 10;
const FIRST_BUFFER: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Buffering {
    None,
    Line,
    Full,
    /// `Line` for a terminal and else `Full`. The system is asked at the first write.
    Usual,
}

enum Source {
    File(File),
    Standard(ManuallyDrop<File>, Standard),
    Process(File, Child),
}

impl Source {
    fn file(&self) -> &File {
        match self {
            Self::File(file) | Self::Process(file, _) => file,
            Self::Standard(file, _) => file,
        }
    }
}

pub(super) struct Stream {
    /// `None` once closed.
    source: Option<Source>,
    writable: bool,
    buffering: Buffering,
    input: Vec<u8>,
    /// The part of `input` that was read ahead.
    unread: std::ops::Range<usize>,
    output: Vec<u8>,
}

impl Stream {
    fn new(source: Source, writable: bool, buffering: Buffering) -> Self {
        Self {
            source: Some(source),
            writable,
            buffering,
            input: Vec::new(),
            unread: 0..0,
            output: Vec::new(),
        }
    }

    pub(super) fn file(file: File, writable: bool) -> Self {
        Self::new(Source::File(file), writable, Buffering::Usual)
    }

    pub(super) fn from_standard(which: Standard) -> Self {
        let file = sys::standard_file(which);
        let buffering = match which {
            Standard::Error => Buffering::None,
            _ => Buffering::Usual,
        };
        Self::new(Source::Standard(file, which), which != Standard::Input, buffering)
    }

    /// The piped input or output of `child`.
    pub(super) fn process(mut child: Child) -> Self {
        let writable = child.stdin.is_some();
        let pipe = child.stdin.take().map(OwnedFd::from).or(child.stdout.take().map(OwnedFd::from));
        let pipe = pipe.expect("one end is piped").into();
        Self::new(Source::Process(pipe, child), writable, Buffering::Full)
    }

    pub(super) fn is_open(&self) -> bool {
        self.source.is_some()
    }

    pub(super) fn standard(&self) -> Option<Standard> {
        if let Some(Source::Standard(_, which)) = self.source { Some(which) } else { None }
    }

    pub(super) fn is_process(&self) -> bool {
        matches!(self.source, Some(Source::Process(..)))
    }

    pub(super) fn set_buffering(&mut self, buffering: Buffering) -> io::Result<()> {
        self.buffering = buffering;
        self.flush()
    }

    /// Closes the stream even if flushing fails. Waits for a process, and returns how it ended.
    pub(super) fn close(&mut self) -> io::Result<Option<ExitStatus>> {
        let flushed = self.flush();
        (self.input, self.unread, self.output) = Default::default();
        match self.source.take() {
            Some(Source::Process(pipe, mut child)) => {
                drop(pipe);
                child.wait().map(Some)
            }
            _ => flushed.map(|()| None),
        }
    }

    /// Appends whatever `fill` writes, straight to the buffer.
    #[inline]
    pub(super) fn write_with(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        if self.output.is_empty() {
            self.start_writing()?;
        }
        let start = self.output.len();
        fill(&mut self.output);
        let due = match self.buffering {
            Buffering::None => true,
            Buffering::Line => self.output[start..].contains(&b'\n'),
            Buffering::Full | Buffering::Usual => false,
        };
        if due || self.output.len() >= MAX_BUFFER { self.flush() } else { Ok(()) }
    }

    #[inline]
    pub(super) fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() < MAX_BUFFER {
            return self.write_with(|output| output.extend_from_slice(bytes));
        }
        self.start_writing()?;
        self.flush()?;
        open_file(&self.source)?.write_all(bytes)
    }

    fn start_writing(&mut self) -> io::Result<()> {
        if !self.writable {
            return Err(bad_descriptor());
        }
        if self.buffering == Buffering::Usual {
            let is_terminal = self.source.as_ref().is_some_and(|source| source.file().is_terminal());
            self.buffering = if is_terminal { Buffering::Line } else { Buffering::Full };
        }
        if !self.unread.is_empty() {
            // A terminal cannot seek, and needs no repositioning.
            let _ = self.seek(SeekFrom::Current(0));
            self.unread = 0..0;
        }
        Ok(())
    }

    /// As in C, what could not be written is dropped.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let result = open_file(&self.source)?.write_all(&self.output);
        self.output.clear();
        result
    }

    pub(super) fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.flush()?;
        let target = match target {
            SeekFrom::Current(offset) => SeekFrom::Current(offset.saturating_sub(self.unread.len() as i64)),
            _ => target,
        };
        let position = open_file(&self.source)?.seek(target)?;
        self.unread = 0..0;
        Ok(position)
    }

    /// What has been read ahead.
    #[inline]
    pub(super) fn buffered(&self) -> &[u8] {
        &self.input[self.unread.clone()]
    }

    /// As [`Stream::buffered`], but empty only at the end of the file.
    #[inline]
    pub(super) fn fill(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            self.refill()?;
        }
        Ok(self.buffered())
    }

    #[inline]
    pub(super) fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }

    fn refill(&mut self) -> io::Result<()> {
        self.flush()?;
        if self.buffering == Buffering::None {
            // What the program does not ask for stays in the descriptor, for another process to read.
            self.input.resize(1, 0);
        } else if self.unread.end == self.input.len() {
            self.input.resize((2 * self.input.len()).clamp(FIRST_BUFFER, MAX_BUFFER), 0);
        }
        self.unread = 0..0;
        self.unread.end = open_file(&self.source)?.read(&mut self.input)?;
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Nobody is left to hear of a failure.
        let _ = self.close();
    }
}

fn open_file(source: &Option<Source>) -> io::Result<&File> {
    source.as_ref().map(Source::file).ok_or_else(bad_descriptor)
}

fn bad_descriptor() -> io::Error {
    io::Error::from_raw_os_error(libc::EBADF)
}
