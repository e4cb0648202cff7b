//! Files as scripts and C code share them: a `FILE*`, and the function that closes it.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::io::{self, SeekFrom};
use std::process::ExitStatus;
use std::ptr::{self, NonNull};

pub(super) use moontide_platform::file::{Buffering, Reader};
use moontide_platform::file::{File, FilePointer, Lock};
use moontide_vm::{Userdata, Vm};

use super::file::{TYPE_NAME, push_closed};
use crate::native::{CFunction, native_code_of_process};

/// An open or closed file, laid out as the C API's `luaL_Stream`. C code may change it, or make its own.
#[repr(C)]
pub(crate) struct Stream {
    /// Valid for as long as there is a `close`.
    file: Cell<FilePointer>,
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

impl Stream {
    fn new(file: FilePointer, kind: FileKind) -> Self {
        Self { file: file.into(), close: Some(kind.close_function()).into() }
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
        FilePointer::open(path, access, update).map(|file| Self::new(file, FileKind::Ordinary))
    }

    /// The output (`r`) or the input (`w`) of a shell command.
    pub(super) fn process(command: &CStr, access: u8) -> io::Result<Self> {
        FilePointer::process(command, access).map(|file| Self::new(file, FileKind::Process))
    }

    pub(super) fn temporary() -> io::Result<Self> {
        FilePointer::temporary().map(|file| Self::new(file, FileKind::Ordinary))
    }

    pub(super) fn stdin() -> Self {
        Self::new(FilePointer::stdin(), FileKind::Standard)
    }

    pub(crate) fn stdout() -> Self {
        Self::new(FilePointer::stdout(), FileKind::Standard)
    }

    pub(crate) fn stderr() -> Self {
        Self::new(FilePointer::stderr(), FileKind::Standard)
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.close.get().is_some()
    }

    #[inline]
    pub(super) fn is_stdout(&self) -> bool {
        self.file.get() == FilePointer::stdout()
    }

    /// No Lua code may run while the result, or a lock on it, is held.
    #[inline]
    fn file(&self) -> File<'_> {
        assert!(self.is_open());
        // SAFETY: it is open, and only Lua code or the end of this borrow leads to closing it.
        unsafe { self.file.get().assume_open() }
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
            FileKind::Ordinary => unsafe { self.file.get().close() }.map(|()| Closed::File),
            // SAFETY: likewise.
            FileKind::Process => unsafe { self.file.get().close_process() }.map(Closed::Process),
            FileKind::Standard => {
                self.close.set(Some(kind.close_function()));
                Ok(Closed::Refused)
            }
        }
    }

    pub(crate) fn flush(&self) -> io::Result<()> {
        self.file().flush()
    }

    pub(super) fn seek(&self, target: SeekFrom) -> io::Result<i64> {
        self.file().seek(target)
    }

    pub(super) fn set_buffering(&self, buffering: Buffering, size: usize) -> io::Result<()> {
        self.file().set_buffering(buffering, size)
    }

    #[inline]
    pub(crate) fn lock(&self) -> Lock<'_> {
        self.file().lock()
    }

    #[inline]
    pub(super) fn reader(&self) -> Reader<'_> {
        self.file().reader()
    }
}

impl Drop for Stream {
    #[inline]
    fn drop(&mut self) {
        // Nobody is left to hear of a failure.
        let _ = self.close();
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
