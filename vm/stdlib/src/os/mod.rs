//! The `os` library (manual §6.9).

mod time;

use std::cell::Cell;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs, process};

use moontide_platform::file::create_temporary;
use moontide_platform::process::run_command;
use moontide_vm::{Call, Result, Return, Table, Tag, Value, Vm};

use super::io::{flush_output, with_descriptor};
use super::new_library;
use super::outcome::{c_string, os_str, ret_failure, ret_outcome, ret_status};

/// Runs when a script calls `os.exit`, just before the process ends.
pub type ExitHandler = Box<dyn FnOnce(&mut Vm)>;

pub fn set_exit_handler(vm: &Vm, handler: ExitHandler) {
    vm.state::<Cell<Option<ExitHandler>>>().set(Some(handler));
}

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    new_library(
        vm,
        &[
            ("clock", clock, None),
            ("date", time::date, None),
            ("difftime", time::difftime, None),
            ("execute", execute, None),
            ("exit", exit, None),
            ("getenv", getenv, None),
            ("remove", remove, None),
            ("rename", rename, None),
            ("setlocale", setlocale, None),
            ("time", time::time, None),
            ("tmpname", tmpname, None),
        ],
    )
}

fn clock(call: &mut Call<'_>) -> Result<Return> {
    // Programs print this, and expect the six decimals of C's `clock`.
    call.ret(moontide_platform::clock::process_time().as_micros() as f64 / 1e6)
}

fn execute(call: &mut Call<'_>) -> Result<Return> {
    if call.arg(1).is_nil() {
        return call.ret(run_command(c"exit 0").is_ok_and(|status| status.success()));
    }
    match run_command(&c_string(call.bytes(1)?)) {
        Ok(status) => ret_status(call, status),
        Err(error) => ret_failure(call, &error, None),
    }
}

fn exit(call: &mut Call<'_>) -> Result<Return> {
    let status = match call.arg(1).tag() {
        Tag::Nil | Tag::True => 0,
        Tag::False => 1,
        _ => call.int(1)? as i32,
    };
    if call.arg(2).is_truthy() { call.close_and_exit(move |vm| end(vm, status)) } else { end(call, status) }
}

fn end(vm: &mut Vm, status: i32) -> ! {
    flush_output(vm);
    if let Some(handler) = vm.state::<Cell<Option<ExitHandler>>>().take() {
        handler(vm);
    }
    process::exit(status)
}

fn getenv(call: &mut Call<'_>) -> Result<Return> {
    match env::var_os(os_str(call.bytes(1)?)) {
        Some(value) => call.ret_bytes(value.as_bytes()),
        None => call.ret(Value::NIL),
    }
}

fn remove(call: &mut Call<'_>) -> Result<Return> {
    let name = call.bytes(1)?;
    let path = os_str(name);
    let is_directory = fs::symlink_metadata(path).is_ok_and(|found| found.is_dir());
    let removed = if is_directory { fs::remove_dir(path) } else { fs::remove_file(path) };
    ret_outcome(call, removed.map(|()| true), Some(name))
}

fn rename(call: &mut Call<'_>) -> Result<Return> {
    let renamed = fs::rename(os_str(call.bytes(1)?), os_str(call.bytes(2)?));
    ret_outcome(call, renamed.map(|()| true), None)
}

/// The C locale is the only one, so it is also the native one that the empty name asks for.
fn setlocale(call: &mut Call<'_>) -> Result<Return> {
    let locale = call.optional(1, &b"C"[..], Call::bytes)?;
    let categories = ["all", "collate", "ctype", "monetary", "numeric", "time"].map(|name| (name, ()));
    call.option(2, Some("all"), &categories)?;
    let name = matches!(locale, b"" | b"C" | b"POSIX").then(|| call.intern("C"));
    call.ret(name)
}

fn tmpname(call: &mut Call<'_>) -> Result<Return> {
    let path = with_descriptor(call, create_temporary)?
        .map_err(|_| call.error("unable to generate a unique filename"))?;
    call.ret_bytes(path.as_os_str().as_bytes())
}
