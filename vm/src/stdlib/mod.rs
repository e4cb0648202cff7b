//! The standard library, written on the [host-function interface](crate::host).

mod base;
mod coroutine;
mod debug;
mod load;

pub use load::load_file;

use crate::error::Result;
use crate::host::HostFn;
use crate::object::Intrinsic;
use crate::table::Table;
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
}

impl Library {
    pub const ALL: &[Library] = &[Library::Base, Library::Files, Library::Coroutine, Library::Debug];

    /// Makes the library's table, and enters it in the globals and in `package.loaded`.
    pub fn open(self, vm: &mut Vm) -> Result<()> {
        let (name, table) = match self {
            Library::Base => ("_G", base::open(vm)?),
            Library::Files => ("_G", load::open_files(vm)?),
            Library::Coroutine => ("coroutine", coroutine::open(vm)?),
            Library::Debug => ("debug", debug::open(vm)?),
        };
        let loaded = registry_table(vm, "_LOADED")?;
        vm.set_named(loaded, name, table)?;
        vm.set_named(vm.globals(), name, table)
    }
}

/// What the host allows scripts to do.
#[derive(Default)]
pub struct Permissions {
    /// Refuse precompiled chunks, whatever mode a script asks for.
    pub text_chunks_only: std::cell::Cell<bool>,
}

/// The registry's table under `name`, made on first use.
pub fn registry_table(vm: &mut Vm, name: &str) -> Result<Table> {
    if let Some(table) = vm.get_named(vm.registry(), name).as_table() {
        return Ok(table);
    }
    let table = vm.new_table();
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

/// A new table of functions, pinned so that compiled code can take them for constants.
fn new_library(vm: &mut Vm, functions: &[Export]) -> Result<Table> {
    let table = vm.new_table();
    vm.to_dictionary(table, functions.len() + 4)?;
    vm.pin(table);
    export(vm, table, functions)
}
