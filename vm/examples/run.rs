//! Runs scripts and `-e` chunks in the interpreter alone, which builds much faster than the command.

use std::process::ExitCode;

use moontide_vm::stdlib::{Library, Loaded, load_file};
use moontide_vm::{Result, Value, Vm};

/// Loads a file, with the other arguments in the global `arg`.
fn load_script(vm: &mut Vm, path: &str, args: impl Iterator<Item = String>) -> Result<Loaded> {
    let table = vm.heap.new_table();
    for (index, arg) in (0..).zip(std::iter::once(path.to_owned()).chain(args)) {
        let arg = vm.heap.new_string(arg)?;
        vm.raw_set(table, index, arg)?;
    }
    vm.set_named(vm.globals(), "arg", table)?;
    load_file(vm, Some(path.as_bytes()), b"bt", vm.globals().into())
}

fn run(vm: &mut Vm) -> Result<ExitCode> {
    Library::ALL.iter().try_for_each(|library| library.open(vm))?;
    let globals = vm.globals();
    let debug = vm.heap.get_named(globals, "debug");
    let traceback = debug.as_table().map(|debug| vm.heap.get_named(debug, "traceback"));
    // The stack keeps it alive, whatever a script does to `debug`.
    vm.push(traceback);
    let mut args = std::env::args().skip(1);
    while let Some(first) = args.next() {
        let loaded = if first == "-e" {
            vm.load(args.next().unwrap_or_default().as_bytes(), b"=(command line)", b"t", globals.into())?
        } else {
            load_script(vm, &first, args.by_ref())?
        };
        let outcome = match loaded {
            Ok(function) => {
                let slot = vm.push(function);
                vm.protected_call(slot, traceback)
            }
            Err(message) => Err(Value::from(vm.heap.new_string(message)?)),
        };
        if let Err(error) = outcome {
            vm.flush_output();
            eprintln!("{}", String::from_utf8_lossy(vm.to_display(error)?.as_bytes()));
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(&mut Vm::new(None)).unwrap_or(ExitCode::FAILURE)
}
