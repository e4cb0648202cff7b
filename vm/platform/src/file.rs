//! The C library's `FILE*`.
//!
//! Buffering is the C library's, so it is shared with any C code in the process, and `exit` flushes
//! it. Other threads may use the same `FILE`, so every unlocked function runs under a [`Lock`].

use std::ffi::{CStr, CString, OsString, c_int, c_void};
use std::io::{self, SeekFrom};
use std::marker::PhantomData;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::{ptr, slice};

use libc::FILE;

pub const USUAL_BUFFER_SIZE: usize = libc::BUFSIZ as usize;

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
    fn fwrite_unlocked(bytes: *const c_void, size: usize, count: usize, file: *mut FILE) -> usize;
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

/// When a file writes what it has been given.
#[derive(Clone, Copy)]
pub enum Buffering {
    None = libc::_IONBF as isize,
    Line = libc::_IOLBF as isize,
    Full = libc::_IOFBF as isize,
}

/// The `errno` of a call that has failed.
fn check(has_succeeded: bool) -> io::Result<()> {
    if has_succeeded { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The letter of a mode that keeps a descriptor from the programs that this process starts.
const CLOSE_ON_EXEC: u8 = if cfg!(target_os = "linux") { b'e' } else { 0 };

/// A `FILE*`, which may have been closed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct FilePointer(*mut FILE);

impl FilePointer {
    fn opened(file: *mut FILE) -> io::Result<Self> {
        check(!file.is_null()).map(|()| Self(file))
    }

    /// `access` is `r`, `w` or `a`, and `update` stands for a `+` after it.
    pub fn open(path: &CStr, access: u8, update: bool) -> io::Result<Self> {
        let mode = [access, if update { b'+' } else { b'b' }, CLOSE_ON_EXEC, 0];
        // SAFETY: both strings end in a zero.
        Self::opened(unsafe { libc::fopen(path.as_ptr(), mode.as_ptr().cast()) })
    }

    /// The output (`r`) or the input (`w`) of a shell command.
    pub fn process(command: &CStr, access: u8) -> io::Result<Self> {
        let mode = [access, CLOSE_ON_EXEC, 0];
        // SAFETY: both strings end in a zero.
        Self::opened(unsafe { libc::popen(command.as_ptr(), mode.as_ptr().cast()) })
    }

    /// A file without a name, which is removed when it is closed.
    pub fn temporary() -> io::Result<Self> {
        // SAFETY: the call has no requirements.
        Self::opened(unsafe { libc::tmpfile() })
    }

    #[inline]
    pub fn stdin() -> Self {
        // SAFETY: the C library sets the three standard files before any Rust code runs.
        Self(unsafe { stdin })
    }

    #[inline]
    pub fn stdout() -> Self {
        // SAFETY: as for `stdin`.
        Self(unsafe { stdout })
    }

    #[inline]
    pub fn stderr() -> Self {
        // SAFETY: as for `stdin`.
        Self(unsafe { stderr })
    }

    /// # Safety
    ///
    /// It stays open for `'a`.
    #[inline]
    pub unsafe fn assume_open<'a>(self) -> File<'a> {
        File(self.0, PhantomData)
    }

    /// Closes the file, even if flushing fails.
    ///
    /// # Safety
    ///
    /// It is open, is not that of a process, and is not used again.
    pub unsafe fn close(self) -> io::Result<()> {
        // SAFETY: the caller's contract.
        check(unsafe { libc::fclose(self.0) } == 0)
    }

    /// Closes the file, and waits for its process to end.
    ///
    /// # Safety
    ///
    /// It is open, is that of a process, and is not used again.
    pub unsafe fn close_process(self) -> io::Result<ExitStatus> {
        // SAFETY: the caller's contract.
        let status = unsafe { libc::pclose(self.0) };
        check(status != -1).map(|()| ExitStatus::from_raw(status))
    }
}

/// An open file.
#[derive(Clone, Copy)]
pub struct File<'a>(*mut FILE, PhantomData<&'a FILE>);

impl<'a> File<'a> {
    pub fn flush(self) -> io::Result<()> {
        // SAFETY: the file is open.
        check(unsafe { libc::fflush(self.0) } == 0)
    }

    pub fn seek(self, target: SeekFrom) -> io::Result<i64> {
        let (offset, origin) = match target {
            SeekFrom::Start(offset) => (offset as i64, libc::SEEK_SET),
            SeekFrom::Current(offset) => (offset, libc::SEEK_CUR),
            SeekFrom::End(offset) => (offset, libc::SEEK_END),
        };
        // SAFETY: the file is open.
        unsafe { check(libc::fseeko(self.0, offset, origin) == 0).map(|()| libc::ftello(self.0)) }
    }

    pub fn set_buffering(self, buffering: Buffering, size: usize) -> io::Result<()> {
        // SAFETY: the file is open, and the C library provides the buffer.
        check(unsafe { libc::setvbuf(self.0, ptr::null_mut(), buffering as c_int, size) } == 0)
    }

    #[inline]
    pub fn lock(self) -> Lock<'a> {
        // SAFETY: the file is open.
        unsafe { flockfile(self.0) };
        Lock(self)
    }

    /// Starts to read. An end or an error that an earlier read met is forgotten.
    #[inline]
    pub fn reader(self) -> Reader<'a> {
        let lock = self.lock();
        // SAFETY: the file is open and locked.
        unsafe { clearerr_unlocked(self.0) };
        Reader { lock, taken: None }
    }
}

/// An open file that no other thread can use.
pub struct Lock<'a>(File<'a>);

impl Lock<'_> {
    #[inline]
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        if IS_GLIBC {
            let file = self.0.0.cast::<GlibcFile>();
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
        check(unsafe { fwrite_unlocked(bytes.as_ptr().cast(), 1, bytes.len(), self.0.0) } == bytes.len())
    }
}

impl Drop for Lock<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the file is open, and this thread has locked it.
        unsafe { funlockfile(self.0.0) };
    }
}

/// Reads a file in the manner of [`io::BufRead`]. Nothing else may use the file meanwhile.
pub struct Reader<'a> {
    lock: Lock<'a>,
    /// A byte that has left the `FILE` but is not consumed. Dropping the reader puts it back.
    taken: Option<u8>,
}

impl Reader<'_> {
    fn file(&self) -> *mut FILE {
        self.lock.0.0
    }

    /// The next bytes, as far as they can be had without a call.
    #[inline]
    pub fn buffered(&self) -> &[u8] {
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
    pub fn fill(&mut self) -> io::Result<&[u8]> {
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
    pub fn consume(&mut self, count: usize) {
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
    /// Says whether all were there. A large block does not pass through the file's buffer.
    pub fn read_block(&mut self, bytes: &mut Vec<u8>, count: usize) -> io::Result<bool> {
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

/// Writes out what all files of the process have buffered.
pub fn flush_all() {
    // SAFETY: a null pointer stands for all files, each of which is locked for its turn.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Whether opening a file has failed because too many are open.
pub fn lacks_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// The system's error for a path whose symbolic links do not end.
pub fn too_many_links() -> io::Error {
    io::Error::from_raw_os_error(libc::ELOOP)
}

/// Creates an empty file with a fresh name, which only its owner can open.
pub fn create_temporary() -> io::Result<PathBuf> {
    const TEMPLATE: &CStr = c"/tmp/lua_XXXXXX";
    let mut name = CString::from(TEMPLATE).into_bytes_with_nul();
    // SAFETY: `name` ends in a zero, and is writable.
    let descriptor = unsafe { libc::mkstemp(name.as_mut_ptr().cast()) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    name.pop();
    // SAFETY: the descriptor is open and has no other owner.
    drop(unsafe { OwnedFd::from_raw_fd(descriptor) });
    Ok(OsString::from_vec(name).into())
}
