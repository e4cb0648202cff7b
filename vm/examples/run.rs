//! Runs scripts and `-e` chunks in the interpreter alone, which builds much faster than the command.

use std::process::ExitCode;

use moontide_vm::stdlib::{Library, load_file};
use moontide_vm::{Result, Value, Vm};

fn run(vm: &mut Vm) -> Result<ExitCode> {
    Library::ALL.iter().try_for_each(|library| library.open(vm))?;
    let globals = vm.globals();
    let debug = vm.get_named(globals, "debug");
    let traceback = debug.as_table().map(|debug| vm.get_named(debug, "traceback"));
    vm.push(traceback);
    let mut args = std::env::args().skip(1);
    while let Some(first) = args.next() {
        let loaded = if first == "-e" {
            vm.load(args.next().unwrap_or_default().as_bytes(), b"=(command line)", b"t", globals.into())?
        } else {
            let table = vm.new_table();
            for (index, arg) in (0..).zip([first.clone()].into_iter().chain(args.by_ref())) {
                let arg = vm.new_string(arg)?;
                vm.raw_set(table, index, arg)?;
            }
            vm.set_named(globals, "arg", table)?;
            load_file(vm, Some(first.as_bytes()), b"bt", globals.into())?
        };
        let outcome = match loaded {
            Ok(function) => {
                let slot = vm.push(function);
                vm.protected_call(slot, traceback)
            }
            Err(message) => Err(Value::from(vm.new_string(message)?)),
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
