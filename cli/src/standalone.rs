//! Does what the `lua` command does (manual, §7): `arg`, `LUA_INIT`, `-e`, `-l`, the script and the prompt.

use std::io::{IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use moontide_vm::stdlib::{Library, load_file};
use moontide_vm::{Call, Event, Result, Return, Signal, Table, Value, Vm};

use crate::arguments::{Action, Invocation};
use crate::prompt::Prompt;
use crate::session::Session;
use crate::{Failure, signals};

const VERSION: &str = concat!("Lua 5.4 (moontide ", env!("CARGO_PKG_VERSION"), ")\n");

pub fn run(invocation: Invocation) -> std::result::Result<ExitCode, Failure> {
    let mut session = Session::start(&invocation.options)?;
    let vm = session.vm();
    let program = invocation.words.first().map_or(&b"moontide"[..], |name| name.as_bytes());
    let prefix = [program, b": "].concat();
    // Inside a host function every error can be caught, and the stack is as deep as under `lua`.
    let main = vm.new_boxed_function(move |call| {
        follow(call, &invocation)?;
        call.ret_none()
    });
    let slot = vm.push(main);
    let outcome = vm.protected_call(slot, None);
    if let Err(error) = outcome {
        report(vm, &prefix, error);
    }
    Ok(session.finish(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
}

fn follow(vm: &mut Vm, invocation: &Invocation) -> Result<()> {
    if invocation.show_version {
        write_now(vm, VERSION.as_bytes());
    }
    if invocation.ignore_environment {
        vm.set_named(vm.registry(), "LUA_NOENV", true)?;
    }
    Library::ALL.iter().try_for_each(|library| library.open(vm))?;
    set_arg(vm, invocation)?;
    let is_bare = invocation.reads_stdin_by_default();
    let wants_prompt = invocation.interactive || is_bare && std::io::stdin().is_terminal();
    let prompt = wants_prompt.then(|| Prompt::new(vm, !invocation.ignore_environment)).transpose()?;
    if !invocation.ignore_environment {
        run_init(vm)?;
    }
    invocation.actions.iter().try_for_each(|action| perform(vm, action))?;
    if let Some(position) = invocation.script {
        let path = invocation.words[position].as_bytes();
        let slot = push_file(vm, Some(path).filter(|_| !invocation.script_is_stdin))?;
        push_script_arguments(vm)?;
        execute(vm, slot)?;
    }
    match prompt {
        Some(prompt) => {
            if is_bare {
                write_now(vm, VERSION.as_bytes());
            }
            prompt.run(vm)
        }
        None if is_bare => push_file(vm, None).and_then(|slot| execute(vm, slot)),
        None => Ok(()),
    }
}

/// The script's name goes to index 0, or the program's if there is no script.
fn set_arg(vm: &mut Vm, invocation: &Invocation) -> Result<()> {
    let arg = vm.new_table();
    for (index, word) in (-(invocation.script.unwrap_or(0) as i64)..).zip(&invocation.words) {
        let word = vm.new_string(word.as_bytes())?;
        vm.raw_set(arg, index, word)?;
    }
    vm.set_named(vm.globals(), "arg", arg)
}

/// They come from `arg`, which earlier chunks may have changed.
fn push_script_arguments(vm: &mut Vm) -> Result<()> {
    let arg: Table = global(vm, "arg")?.as_table().ok_or_else(|| vm.error_at(0, "'arg' is not a table"))?;
    let count = arg.raw_len();
    if !vm.has_stack_room(count as usize) {
        return Err(vm.error_at(0, "too many arguments to script"));
    }
    for index in 1..=count as i64 {
        vm.push(arg.get_int(index));
    }
    Ok(())
}

fn run_init(vm: &mut Vm) -> Result<()> {
    let variable = |name| Some((name, std::env::var_os(name)?));
    let Some((name, value)) = variable("LUA_INIT_5_4").or_else(|| variable("LUA_INIT")) else {
        return Ok(());
    };
    let slot = match value.as_bytes() {
        [b'@', path @ ..] => push_file(vm, Some(path))?,
        source => push_source(vm, source, name)?,
    };
    execute(vm, slot)
}

fn perform(vm: &mut Vm, action: &Action) -> Result<()> {
    match action {
        Action::Execute(source) => {
            push_source(vm, source, "(command line)").and_then(|slot| execute(vm, slot))
        }
        Action::Require { global: name, module } => {
            let (require, module) = (global(vm, "require")?, vm.new_string(module)?);
            let slot = vm.push_all(&[require, module.into()]);
            call_traced(vm, slot).map_err(|error| vm.throw(error))?;
            let name = vm.new_string(name)?;
            vm.set_index(vm.globals(), name, vm.slot(slot))?;
            vm.truncate(slot);
            Ok(())
        }
        Action::EnableWarnings => {
            vm.warnings_enabled = true;
            Ok(())
        }
    }
}

fn push_source(vm: &mut Vm, source: &[u8], name: &str) -> Result<usize> {
    let loaded = vm.load(source, format!("={name}").as_bytes(), b"bt", vm.globals().into())?;
    loaded.map(|function| vm.push(function)).map_err(|message| vm.error_at(0, message))
}

fn push_file(vm: &mut Vm, path: Option<&[u8]>) -> Result<usize> {
    let loaded = load_file(vm, path, b"bt", vm.globals().into())?;
    loaded.map(|function| vm.push(function)).map_err(|message| vm.error_at(0, message))
}

/// Calls the function in `slot` and drops its results.
fn execute(vm: &mut Vm, slot: usize) -> Result<()> {
    call_traced(vm, slot).map_err(|error| vm.throw(error))?;
    vm.truncate(slot);
    Ok(())
}

pub fn global(vm: &mut Vm, name: &str) -> Result<Value> {
    let name = vm.intern(name);
    vm.index(vm.globals(), name)
}

/// Calls the function in `slot`, which Ctrl-C can interrupt. An error comes back as text with a traceback.
pub fn call_traced(vm: &mut Vm, slot: usize) -> std::result::Result<(), Value> {
    let handler = vm.new_function(describe_error);
    let outcome = signals::with_ctrl_c(|| vm.protected_call(slot, Some(handler.into())));
    vm.signals().take(Signal::Break);
    outcome
}

fn describe_error(call: &mut Call<'_>) -> Result<Return> {
    let error = call.arg(1);
    let message = if error.as_str().is_some() || error.as_number().is_some() {
        call.bytes(1)?.to_vec()
    } else {
        let to_string = call.metamethod(error, Event::ToString);
        if !to_string.is_nil()
            && let Some(text) = call.call_one(to_string, &[error])?.as_str()
        {
            return call.ret(text);
        }
        not_a_string(error).into_bytes()
    };
    let thread = call.running_thread();
    let traceback = call.traceback(thread, 1);
    call.ret_bytes([&message[..], b"\n", &traceback].concat())
}

fn not_a_string(error: Value) -> String {
    format!("(error object is a {} value)", error.type_name())
}

/// Shows an error on standard error, after all that the script has printed.
pub fn report(vm: &Vm, prefix: &[u8], error: Value) {
    let message =
        error.as_str().map_or_else(|| not_a_string(error).into_bytes(), |text| text.as_bytes().to_vec());
    vm.flush_output();
    // There is nowhere to report that this failed.
    let _ = std::io::stderr().write_all(&[prefix, &message, b"\n"].concat());
}

/// Writes to standard output, after all that the script has printed. As with `print`, a failure goes unreported.
pub fn write_now(vm: &Vm, text: &[u8]) {
    vm.flush_output();
    let mut stdout = std::io::stdout();
    let _ = stdout.write_all(text).and_then(|()| stdout.flush());
}
