//! The C library's `FILE*`, behind a safe interface.
//!
//! Buffering is the C library's, so it is shared with any C code in the process, and `exit` flushes
//! it. Other threads may use the same `FILE`, so every unlocked function runs under a [`Lock`].

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::io::{self, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr::{self, NonNull};
use std::slice;

use libc::FILE;
use moontide_vm::{Userdata, Vm};

use super::file::{TYPE_NAME, push_closed};
use crate::native::{CFunction, native_code_of_process};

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

/// An open or closed file, laid out as the C API's `luaL_Stream`. C code may change it, or make its own.
#[repr(C)]
pub(crate) struct Stream {
    /// Valid for as long as there is a `close`.
    file: Cell<*mut FILE>,
    close: Cell<Option<CFunction>>,
}

/// How a file that this library has opened is closed.
#[derive(Clone, Copy)]
pub enum FileKind {
    Ordinary,
    Process,
    Standard,
}

impl FileKind {
    /// What a [`Stream`] of this kind has as its `close`. Only C code calls these.
    fn close_function(self) -> CFunction {
        static FUNCTIONS: [CFunction; 3] = [
            close_for_c::<{ FileKind::Ordinary as usize }>,
            close_for_c::<{ FileKind::Process as usize }>,
            close_for_c::<{ FileKind::Standard as usize }>,
        ];
        FUNCTIONS[self as usize]
    }

    const ALL: [FileKind; 3] = [FileKind::Ordinary, FileKind::Process, FileKind::Standard];
}

unsafe extern "C" fn close_for_c<const KIND: usize>(state: *mut c_void) -> c_int {
    // SAFETY: the caller passes a `lua_State`.
    unsafe { (native_code_of_process().close_file)(state, FileKind::ALL[KIND]) }
}

pub(super) enum Closed {
    File,
    Process(ExitStatus),
    /// A standard file stays open.
    Refused,
    /// The file is C code's, and counts as closed. This function has yet to be called with it.
    Foreign(CFunction),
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

/// The letter of a mode that keeps a descriptor from the programs that this process starts.
const CLOSE_ON_EXEC: u8 = if cfg!(target_os = "linux") { b'e' } else { 0 };

impl Stream {
    fn new(file: *mut FILE, kind: FileKind) -> Self {
        Self { file: file.into(), close: Some(kind.close_function()).into() }
    }

    fn opened(file: *mut FILE, kind: FileKind) -> io::Result<Self> {
        check(!file.is_null()).map(|()| Self::new(file, kind))
    }

    /// The stream in a file of this library, or in a block of C code's that has the files' metatable.
    #[inline]
    pub(super) fn of<'a>(vm: &Vm, userdata: Userdata<'a>) -> Option<&'a Stream> {
        if let Some(stream) = userdata.data::<Stream>() {
            // SAFETY: a stream is never borrowed mutably.
            return Some(unsafe { &*stream.as_ptr() });
        }
        let block = userdata.block().filter(|block| block.len() >= size_of::<Stream>())?;
        let is_file = vm.metatable(userdata)? == vm.get_named(vm.registry(), TYPE_NAME).as_table()?;
        // SAFETY: only C code makes blocks, and by the manual one with that metatable is a `luaL_Stream`.
        is_file.then(|| unsafe { block.cast().as_ref() })
    }

    /// `access` is `r`, `w` or `a`, and `update` stands for a `+` after it.
    pub(super) fn open(path: &CStr, access: u8, update: bool) -> io::Result<Self> {
        let mode = [access, if update { b'+' } else { b'b' }, CLOSE_ON_EXEC, 0];
        // SAFETY: both strings end in a zero.
        Self::opened(unsafe { libc::fopen(path.as_ptr(), mode.as_ptr().cast()) }, FileKind::Ordinary)
    }

    /// The output (`r`) or the input (`w`) of a shell command.
    pub(super) fn process(command: &CStr, access: u8) -> io::Result<Self> {
        let mode = [access, CLOSE_ON_EXEC, 0];
        // SAFETY: both strings end in a zero.
        Self::opened(unsafe { libc::popen(command.as_ptr(), mode.as_ptr().cast()) }, FileKind::Process)
    }

    pub(super) fn temporary() -> io::Result<Self> {
        // SAFETY: the call has no requirements.
        Self::opened(unsafe { libc::tmpfile() }, FileKind::Ordinary)
    }

    pub(super) fn stdin() -> Self {
        // SAFETY: the C library sets the three standard files before any Rust code runs.
        Self::new(unsafe { stdin }, FileKind::Standard)
    }

    pub(crate) fn stdout() -> Self {
        // SAFETY: as for `stdin`.
        Self::new(unsafe { stdout }, FileKind::Standard)
    }

    pub(crate) fn stderr() -> Self {
        // SAFETY: as for `stdin`.
        Self::new(unsafe { stderr }, FileKind::Standard)
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.close.get().is_some()
    }

    #[inline]
    pub(super) fn is_stdout(&self) -> bool {
        self.file == Self::stdout().file
    }

    #[inline]
    fn file(&self) -> *mut FILE {
        assert!(self.is_open());
        self.file.get()
    }

    /// Closes the stream even if flushing fails. Waits for a process to end. No [`Lock`] may be held.
    pub(super) fn close(&self) -> io::Result<Closed> {
        let Some(close) = self.close.take() else { return Ok(Closed::File) };
        let kind = FileKind::ALL.into_iter().find(|kind| ptr::fn_addr_eq(kind.close_function(), close));
        // SAFETY: the file was open, and has just lost its `close`.
        kind.map_or(Ok(Closed::Foreign(close)), |kind| unsafe { self.close_as(kind) })
    }

    /// # Safety
    ///
    /// The file is open and of that kind.
    pub(super) unsafe fn close_as(&self, kind: FileKind) -> io::Result<Closed> {
        self.close.set(None);
        match kind {
            // SAFETY: the caller's contract.
            FileKind::Ordinary => check(unsafe { libc::fclose(self.file.get()) } == 0).map(|()| Closed::File),
            FileKind::Process => {
                // SAFETY: likewise.
                let status = unsafe { libc::pclose(self.file.get()) };
                check(status != -1).map(|()| Closed::Process(ExitStatus::from_raw(status)))
            }
            FileKind::Standard => {
                self.close.set(Some(kind.close_function()));
                Ok(Closed::Refused)
            }
        }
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
        unsafe { clearerr_unlocked(self.file.get()) };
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
            let file = self.0.file.get().cast::<GlibcFile>();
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
        check(
            unsafe { fwrite_unlocked(bytes.as_ptr().cast(), 1, bytes.len(), self.0.file.get()) }
                == bytes.len(),
        )
    }
}

impl Drop for Lock<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the file is open, and this thread has locked it.
        unsafe { funlockfile(self.0.file.get()) };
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
        self.lock.0.file.get()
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

/// Where C code finds the `luaL_Stream` of a file that this library has opened.
pub fn stream_address(userdata: Userdata<'_>) -> Option<NonNull<[u8]>> {
    let stream = userdata.data::<Stream>()?.as_ptr();
    NonNull::new(ptr::slice_from_raw_parts_mut(stream.cast(), size_of::<Stream>()))
}

/// What the `closef` of such a file does. Pushes its results, and gives the first one's slot.
///
/// # Safety
///
/// `file` is an open file of that kind, although its `closef` may have been cleared.
pub unsafe fn close_own_file(vm: &Vm, file: Userdata<'_>, kind: FileKind) -> moontide_vm::Result<usize> {
    let stream = Stream::of(vm, file).expect("the argument is a file");
    // SAFETY: the caller's contract.
    push_closed(vm, unsafe { stream.close_as(kind) })
}
