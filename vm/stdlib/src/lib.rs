//! The standard library of Lua 5.4: the top layer of the VM.
//!
//! It stands only on the safe host interface of `moontide_vm`. Its `unsafe` code shares files with C code.

#![deny(unsafe_code)]

mod base;
mod collector;
mod coroutine;
mod debug;
mod io;
mod load;
mod math;
mod native;
mod os;
mod outcome;
mod package;
mod string;
mod table;
#[cfg(test)]
mod tests;
mod utf8;

use moontide_vm::{HostFn, Intrinsic, Result, Table, Value, Vm};

pub use debug::HOOKS_KEY;
pub use io::{FileKind, buffer_output_by_line, close_own_file, flush_output, stream_address};
pub use load::{is_file_error, load_file};
pub use native::{CFunction, Linking, NativeCode, set_native_code};
pub use os::{ExitHandler, set_exit_handler};
pub use outcome::{c_string, push_failure, push_status};

/// A part of the standard library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// The global functions, but for those of `Files`.
    Base,
    /// `dofile` and `loadfile`.
    Files,
    Coroutine,
    Debug,
    /// `package` and `require`.
    Package,
    String,
    Utf8,
    Table,
    Math,
    Io,
    Os,
}

impl Library {
    pub const ALL: &[Library] = &[
        Library::Base,
        Library::Files,
        Library::Coroutine,
        Library::Debug,
        Library::Package,
        Library::String,
        Library::Utf8,
        Library::Table,
        Library::Math,
        Library::Io,
        Library::Os,
    ];

    /// Makes the library's table, and gives it with its name. The global functions go in the globals.
    pub fn build(self, vm: &Vm) -> Result<(&'static str, Table<'_>)> {
        vm.set_flush_handler(|| _ = io::Stream::stdout().flush());
        Ok(match self {
            Library::Base => ("_G", base::open(vm)?),
            Library::Files => ("_G", load::open_files(vm)?),
            Library::Coroutine => ("coroutine", coroutine::open(vm)?),
            Library::Debug => ("debug", debug::open(vm)?),
            Library::Package => ("package", package::open(vm)?),
            Library::String => ("string", string::open(vm)?),
            Library::Utf8 => ("utf8", utf8::open(vm)?),
            Library::Table => ("table", table::open(vm)?),
            Library::Math => ("math", math::open(vm)?),
            Library::Io => ("io", io::open(vm)?),
            Library::Os => ("os", os::open(vm)?),
        })
    }

    /// Makes the library's table, and enters it in the globals and in `package.loaded`.
    pub fn open(self, vm: &Vm) -> Result<()> {
        let (name, table) = self.build(vm)?;
        let loaded = registry_table(vm, LOADED_KEY)?;
        vm.set_named(loaded, name, table)?;
        vm.set_named(vm.globals(), name, table)
    }
}

/// Writes to standard error, after what `io.stderr` has buffered. There is nowhere to report a failure.
pub(crate) fn write_stderr(text: &[u8]) {
    let stderr = io::Stream::stderr();
    let _ = stderr.lock().write(text).and_then(|()| stderr.flush());
}

/// Where the registry has `package.loaded` and `package.preload`.
pub const LOADED_KEY: &str = "_LOADED";
pub const PRELOAD_KEY: &str = "_PRELOAD";

/// The registry's table under `name`, made on first use.
pub fn registry_table<'a>(vm: &'a Vm, name: &str) -> Result<Table<'a>> {
    if let Some(table) = vm.get_named(vm.registry(), name).as_table() {
        return Ok(table);
    }
    let table = vm.new_table();
    vm.set_named(vm.registry(), name, table)?;
    Ok(table)
}

/// A function's name, its body, and its meaning to the JIT.
type Export = (&'static str, HostFn, Option<Intrinsic>);

fn export<'a>(vm: &Vm, table: Table<'a>, functions: &[Export]) -> Result<Table<'a>> {
    for &(name, body, intrinsic) in functions {
        let (name, function) = (vm.intern(name), vm.new_function(body).with_intrinsic(intrinsic));
        vm.make_permanent(name);
        vm.make_permanent(function);
        vm.set_field(table, name, function)?;
    }
    Ok(table)
}

/// A new table of functions, with room for a few constants.
fn new_library<'a>(vm: &'a Vm, functions: &[Export]) -> Result<Table<'a>> {
    export(vm, vm.new_module(functions.len() + 4)?, functions)
}

/// `lhs < rhs`, for values that are rooted.
#[inline(always)]
fn less_than(vm: &mut Vm, lhs: Value<'_>, rhs: Value<'_>) -> Result<bool> {
    lhs.raw_less(rhs).map_or_else(|| Ok(vm.less(lhs, rhs, false)?.value(vm)?.is_truthy()), Ok)
}
