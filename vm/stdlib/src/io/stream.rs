//! The C library's `FILE*`, behind a safe interface.
//!
//! Buffering is the C library's, so it is shared with any C code in the process, and `exit` flushes
//! it. Other threads may use the same `FILE`, so every unlocked function runs under a [`Lock`].

use std::ffi::{CStr, c_int};
use std::io::{self, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{ptr, slice};

use libc::FILE;

// The `libc` crate does not declare these.
unsafe extern "C" {
    #[cfg_attr(target_vendor = "apple", link_name = "__stdinp")]
    static mut stdin: *mut FILE;
    #[cfg_attr(target_vendor = "apple", link_name = "__stdoutp")]
    static mut stdout: *mut FILE;
    #[cfg_attr(target_vendor = "apple", link_name = "__stderrp")]
    static mut stderr: *mut FILE;

    fn flockfile(file: *mut FILE);
    fn funlockfile(file: *mut FILE);
    fn getc_unlocked(file: *mut FILE) -> c_int;
    fn clearerr_unlocked(file: *mut FILE);
    #[cfg_attr(not(target_os = "linux"), link_name = "fwrite")]
    fn fwrite_unlocked(bytes: *const libc::c_void, size: usize, count: usize, file: *mut FILE) -> usize;
}

/// The start of glibc's `FILE`. Its `getc_unlocked` and `putc_unlocked` macros compile these fields
/// into C programs, so they cannot move. We use them as those macros do, for many bytes at a time.
#[repr(C)]
struct GlibcFile {
    flags: c_int,
    read_position: *const u8,
    read_end: *const u8,
    bases: [*const u8; 2],
    write_position: *mut u8,
    /// Not beyond the position while the file is being read, or is unbuffered.
    write_end: *mut u8,
}

impl GlibcFile {
    /// One of the `flags`. `setvbuf` sets it without taking the room for writing away.
    const LINE_BUFFERED: c_int = 0x200;
}

/// With other C libraries every read and write is a call.
const IS_GLIBC: bool = cfg!(all(target_os = "linux", target_env = "gnu"));

/// An open or closed file. The fields are those of the C API's `luaL_Stream`.
#[repr(C)]
pub(crate) struct Stream {
    /// Valid for as long as there is a `close`.
    file: *mut FILE,
    close: Option<Close>,
}

/// Takes an open `FILE` of the kind that it is meant for. Only [`Closed::Refused`] leaves it valid.
type Close = unsafe fn(*mut FILE) -> io::Result<Closed>;

pub(super) enum Closed {
    File,
    Process(ExitStatus),
    /// A standard file stays open.
    Refused,
}

#[derive(Clone, Copy)]
pub(super) enum Buffering {
    None = libc::_IONBF as isize,
    Line = libc::_IOLBF as isize,
    Full = libc::_IOFBF as isize,
}

/// The `errno` of a call that has failed.
fn check(has_succeeded: bool) -> io::Result<()> {
    if has_succeeded { Ok(()) } else { Err(io::Error::last_os_error()) }
}

unsafe fn close_file(file: *mut FILE) -> io::Result<Closed> {
    // SAFETY: by the contract of `Close`.
    check(unsafe { libc::fclose(file) } == 0).map(|()| Closed::File)
}

unsafe fn close_process(file: *mut FILE) -> io::Result<Closed> {
    // SAFETY: by the contract of `Close`.
    let status = unsafe { libc::pclose(file) };
    check(status != -1).map(|()| Closed::Process(ExitStatus::from_raw(status)))
}

/// The letter of a mode that keeps a descriptor from the programs that this process starts.
const CLOSE_ON_EXEC: u8 = if cfg!(target_os = "linux") { b'e' } else { 0 };

impl Stream {
    fn opened(file: *mut FILE, close: Close) -> io::Result<Self> {
        check(!file.is_null()).map(|()| Self { file, close: Some(close) })
    }

    /// `access` is `r`, `w` or `a`, and `update` stands for a `+` after it.
    pub(super) fn open(path: &CStr, access: u8, update: bool) -> io::Result<Self> {
        let mode = [access, if update { b'+' } else { b'b' }, CLOSE_ON_EXEC, 0];
        // SAFETY: both strings end in a zero.
        Self::opened(unsafe { libc::fopen(path.as_ptr(), mode.as_ptr().cast()) }, close_file)
    }

    /// The output (`r`) or the input (`w`) of a shell command.
    pub(super) fn process(command: &CStr, access: u8) -> io::Result<Self> {
        let mode = [access, CLOSE_ON_EXEC, 0];
        // SAFETY: both strings end in a zero.
        Self::opened(unsafe { libc::popen(command.as_ptr(), mode.as_ptr().cast()) }, close_process)
    }

    pub(super) fn temporary() -> io::Result<Self> {
        // SAFETY: the call has no requirements.
        Self::opened(unsafe { libc::tmpfile() }, close_file)
    }

    fn standard(file: *mut FILE) -> Self {
        Self { file, close: Some(|_| Ok(Closed::Refused)) }
    }

    pub(super) fn stdin() -> Self {
        // SAFETY: the C library sets the three standard files before any Rust code runs.
        Self::standard(unsafe { stdin })
    }

    pub(crate) fn stdout() -> Self {
        // SAFETY: as for `stdin`.
        Self::standard(unsafe { stdout })
    }

    pub(crate) fn stderr() -> Self {
        // SAFETY: as for `stdin`.
        Self::standard(unsafe { stderr })
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.close.is_some()
    }

    #[inline]
    pub(super) fn is_stdout(&self) -> bool {
        self.file == Self::stdout().file
    }

    #[inline]
    fn file(&self) -> *mut FILE {
        assert!(self.is_open());
        self.file
    }

    /// Closes the stream even if flushing fails. Waits for a process to end.
    pub(super) fn close(&mut self) -> io::Result<Closed> {
        let Some(close) = self.close else { return Ok(Closed::File) };
        // SAFETY: the file is open, and was paired with this function. Unless the function refuses,
        // it is forgotten below.
        let outcome = unsafe { close(self.file) };
        if !matches!(outcome, Ok(Closed::Refused)) {
            self.close = None;
        }
        outcome
    }

    pub(crate) fn flush(&self) -> io::Result<()> {
        // SAFETY: the file is open.
        check(unsafe { libc::fflush(self.file()) } == 0)
    }

    pub(super) fn seek(&self, target: SeekFrom) -> io::Result<i64> {
        let (offset, origin) = match target {
            SeekFrom::Start(offset) => (offset as i64, libc::SEEK_SET),
            SeekFrom::Current(offset) => (offset, libc::SEEK_CUR),
            SeekFrom::End(offset) => (offset, libc::SEEK_END),
        };
        // SAFETY: the file is open.
        unsafe { check(libc::fseeko(self.file(), offset, origin) == 0).map(|()| libc::ftello(self.file())) }
    }

    pub(super) fn set_buffering(&self, buffering: Buffering, size: usize) -> io::Result<()> {
        // SAFETY: the file is open, and the C library provides the buffer.
        check(unsafe { libc::setvbuf(self.file(), ptr::null_mut(), buffering as c_int, size) } == 0)
    }

    #[inline]
    pub(crate) fn lock(&self) -> Lock<'_> {
        // SAFETY: the file is open.
        unsafe { flockfile(self.file()) };
        Lock(self)
    }

    /// Starts to read. An end or an error that an earlier read met is forgotten.
    #[inline]
    pub(super) fn reader(&self) -> Reader<'_> {
        let lock = self.lock();
        // SAFETY: the file is open and locked.
        unsafe { clearerr_unlocked(self.file) };
        Reader { lock, taken: None }
    }
}

impl Drop for Stream {
    #[inline]
    fn drop(&mut self) {
        // Nobody is left to hear of a failure.
        let _ = self.close();
    }
}

/// An open stream that no other thread can use. No Lua code may run while it is held.
pub(crate) struct Lock<'a>(&'a Stream);

impl Lock<'_> {
    #[inline]
    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<()> {
        if IS_GLIBC {
            let file = self.0.file.cast::<GlibcFile>();
            // SAFETY: the file is glibc's, open and locked. The room between the two pointers is free.
            unsafe {
                let GlibcFile { flags, write_position, write_end, .. } = *file;
                let room = write_end.addr().saturating_sub(write_position.addr());
                if bytes.len() < room && flags & GlibcFile::LINE_BUFFERED == 0 {
                    write_position.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                    (*file).write_position = write_position.add(bytes.len());
                    return Ok(());
                }
            }
        }
        // SAFETY: the file is open and locked, and the length is that of `bytes`.
        check(unsafe { fwrite_unlocked(bytes.as_ptr().cast(), 1, bytes.len(), self.0.file) } == bytes.len())
    }
}

impl Drop for Lock<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the file is open, and this thread has locked it.
        unsafe { funlockfile(self.0.file) };
    }
}

/// Reads a stream in the manner of [`io::BufRead`]. Nothing else may use the stream meanwhile.
pub(super) struct Reader<'a> {
    lock: Lock<'a>,
    /// A byte that has left the `FILE` but is not consumed. Dropping the reader puts it back.
    taken: Option<u8>,
}

impl Reader<'_> {
    fn file(&self) -> *mut FILE {
        self.lock.0.file
    }

    /// The next bytes, as far as they can be had without a call.
    #[inline]
    pub(super) fn buffered(&self) -> &[u8] {
        if self.taken.is_some() || !IS_GLIBC {
            return self.taken.as_slice();
        }
        // SAFETY: the file is glibc's, open and locked. The bytes between the two pointers have been
        // read, and only methods that borrow the reader mutably change them.
        unsafe {
            let GlibcFile { read_position, read_end, .. } = *self.file().cast();
            if read_position < read_end {
                slice::from_raw_parts(read_position, read_end.offset_from_unsigned(read_position))
            } else {
                &[]
            }
        }
    }

    /// As [`Reader::buffered`], but empty only at the end of the file.
    #[inline]
    pub(super) fn fill(&mut self) -> io::Result<&[u8]> {
        if self.buffered().is_empty() {
            self.take_byte()?;
        }
        Ok(self.buffered())
    }

    #[cold]
    fn take_byte(&mut self) -> io::Result<()> {
        // SAFETY: the file is open and locked.
        self.taken = u8::try_from(unsafe { getc_unlocked(self.file()) }).ok();
        if self.taken.is_some() { Ok(()) } else { self.check_error() }
    }

    /// Tells a read that has failed from one that has met the end.
    fn check_error(&self) -> io::Result<()> {
        // SAFETY: the file is open.
        check(unsafe { libc::ferror(self.file()) } == 0)
    }

    /// Passes over so many of the [buffered](Reader::buffered) bytes.
    #[inline]
    pub(super) fn consume(&mut self, count: usize) {
        assert!(count <= self.buffered().len());
        if count != 0 && self.taken.take().is_none() {
            // SAFETY: there were bytes in the buffer, so the file is glibc's. The pointer stays within them.
            unsafe {
                let file = self.file().cast::<GlibcFile>();
                (*file).read_position = (*file).read_position.add(count);
            }
        }
    }

    /// Appends `count` bytes, for which `bytes` must have room, or fewer at the end of the file.
    /// Says whether all were there. A large block does not pass through the stream's buffer.
    pub(super) fn read_block(&mut self, bytes: &mut Vec<u8>, count: usize) -> io::Result<bool> {
        self.put_back();
        let room = &mut bytes.spare_capacity_mut()[..count];
        // SAFETY: the file is open, and `room` holds `count` bytes.
        let length = unsafe { libc::fread(room.as_mut_ptr().cast(), 1, count, self.file()) };
        // SAFETY: `fread` has written so many.
        unsafe { bytes.set_len(bytes.len() + length) };
        if length == count { Ok(true) } else { self.check_error().map(|()| false) }
    }

    #[inline]
    fn put_back(&mut self) {
        if let Some(byte) = self.taken.take() {
            // SAFETY: the file is open. C guarantees room for the byte that was read last.
            unsafe { libc::ungetc(byte.into(), self.file()) };
        }
    }
}

impl Drop for Reader<'_> {
    #[inline]
    fn drop(&mut self) {
        self.put_back();
    }
}
