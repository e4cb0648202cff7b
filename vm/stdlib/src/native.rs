//! What the library needs of the C API, which lies above it and is absent unless the host asks for it.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use moontide_vm::{Result, Vm};

use crate::io::FileKind;

/// A `lua_CFunction`.
pub type CFunction = unsafe extern "C" fn(*mut c_void) -> c_int;

/// What has come of looking for a function in a shared library. A failure has the system's message.
pub enum Linking {
    /// The function, or `true` for the symbol `*`, is on top of the stack.
    Done,
    NoLibrary(Vec<u8>),
    NoFunction(Vec<u8>),
}

#[derive(Clone, Copy)]
pub struct NativeCode {
    /// Loads the library at a path and finds a symbol in it. `*` makes all its symbols global instead.
    pub link: fn(&Vm, &[u8], &[u8]) -> Result<Linking>,
    /// Pushes the close function of a file that C code has made.
    pub push_function: fn(&Vm, CFunction) -> Result<usize>,
    /// The body of the `closef` of a file that this library has made, for when C code calls it.
    pub close_file: unsafe fn(*mut c_void, FileKind) -> c_int,
}

/// A process has only one C API.
static NATIVE_CODE: OnceLock<NativeCode> = OnceLock::new();

#[derive(Default)]
struct LoadsModules(Cell<bool>);

/// Lets `require` and `package.loadlib` load C modules.
pub fn set_native_code(vm: &Vm, native: NativeCode) {
    NATIVE_CODE.get_or_init(|| native);
    vm.state::<LoadsModules>().0.set(true);
}

pub(crate) fn native_code(vm: &Vm) -> Option<NativeCode> {
    vm.state::<LoadsModules>().0.get().then(native_code_of_process)
}

/// For where C code is known to have run.
pub(crate) fn native_code_of_process() -> NativeCode {
    *NATIVE_CODE.get().expect("C code has run")
}
