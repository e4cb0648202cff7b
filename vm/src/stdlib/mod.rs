//! The standard library, written on the [host-function interface](crate::host).

#![deny(unsafe_code)]

mod base;
mod buffer;
mod collector;
mod coroutine;
mod debug;
mod io;
mod load;
mod math;
mod os;
mod outcome;
mod package;
mod string;
#[allow(unsafe_code)]
mod sys;
mod table;
#[cfg(test)]
mod tests;
mod utf8;

use moontide_heap::object::Intrinsic;
use moontide_heap::table::Table;
use moontide_heap::value::Value;

pub use load::{Loaded, load_file};

use crate::error::Result;
use crate::host::HostFn;
use crate::vm::Vm;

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

    /// Makes the library's table, and enters it in the globals and in `package.loaded`.
    pub fn open(self, vm: &mut Vm) -> Result<()> {
        let (name, table) = match self {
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
        };
        let loaded = registry_table(vm, "_LOADED")?;
        vm.set_named(loaded, name, table)?;
        vm.set_named(vm.globals(), name, table)
    }
}

/// Runs when a script calls `os.exit`, just before the process ends.
pub type ExitHandler = Box<dyn FnOnce(&mut Vm)>;

/// What the library keeps for each VM.
pub(crate) struct State {
    patterns: string::PatternCache,
    generator: math::Generator,
    files: io::OpenFiles,
    /// The default input and output. These are roots.
    pub(crate) default_files: [Value; 2],
    exit_handler: Option<ExitHandler>,
}

impl State {
    pub(crate) fn new(seed: u64) -> State {
        let generator = math::Generator::new(seed, 0);
        State {
            patterns: Default::default(),
            generator,
            files: Default::default(),
            default_files: [Value::NIL; 2],
            exit_handler: None,
        }
    }

    pub(crate) fn flush_stdout(&self) {
        let _ = io::Stream::stdout().flush();
    }
}

/// Writes to standard error, after what `io.stderr` has buffered. There is nowhere to report a failure.
pub(crate) fn write_stderr(text: &[u8]) {
    let stderr = io::Stream::stderr();
    let _ = stderr.lock().write(text).and_then(|()| stderr.flush());
}

impl Vm {
    /// Writes out what the `io` library has buffered, as dropping the VM does.
    pub fn flush_output(&self) {
        self.library.files.flush();
    }

    /// Writes standard output line by line, whatever it leads to.
    pub fn buffer_output_by_line(&mut self) {
        self.library.files.flushes_lines = true;
    }

    pub fn set_exit_handler(&mut self, handler: Option<ExitHandler>) {
        self.library.exit_handler = handler;
    }
}

/// What the host allows scripts to do.
#[derive(Default)]
pub struct Permissions {
    /// Refuse precompiled chunks, whatever mode a script asks for.
    pub text_chunks_only: std::cell::Cell<bool>,
}

/// The registry's table under `name`, made on first use.
pub(crate) fn registry_table(vm: &mut Vm, name: &str) -> Result<Table> {
    if let Some(table) = vm.heap.get_named(vm.registry(), name).as_table() {
        return Ok(table);
    }
    let table = vm.heap.new_table();
    vm.set_named(vm.registry(), name, table)?;
    Ok(table)
}

/// A function's name, its body, and its meaning to the JIT.
type Export = (&'static str, HostFn, Option<Intrinsic>);

fn export(vm: &mut Vm, table: Table, functions: &[Export]) -> Result<Table> {
    for &(name, body, intrinsic) in functions {
        let function = vm.new_function(body);
        function.intrinsic.set(intrinsic);
        vm.set_named(table, name, function)?;
    }
    Ok(table)
}

/// A new table of functions, a singleton so that compiled code can take them for constants.
fn new_library(vm: &mut Vm, functions: &[Export]) -> Result<Table> {
    let table = vm.heap.new_table();
    vm.heap.to_dictionary(table, functions.len() + 4)?;
    vm.heap.make_singleton(table);
    export(vm, table, functions)
}
