//! Messages, errors and the results of failed system calls.

use std::ffi::c_int;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use moontide_stdlib::{push_failure, push_status};

use crate::abi::{Text, VERSION};
use crate::api::format::formatted;
use crate::jump::{Landing, jump};
use crate::state::State;
use crate::variadic::{Arguments, forward_variadic};

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn luaL_error() {
    forward_variadic!(prepare_formatted_error, then jump)
}

extern "C" fn prepare_formatted_error(state: &State, format: Text, arguments: &mut Arguments) -> Landing {
    state.prepare_error(|vm| match formatted(vm, format.bytes(), arguments) {
        Ok(text) => {
            let throw = vm.error_at(1, &text[..]);
            text.give_back(vm);
            throw
        }
        Err(throw) => throw,
    })
}

/// No call has a negative level.
fn level_of(level: c_int) -> usize {
    usize::try_from(level).unwrap_or(usize::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn luaL_where(state: &State, level: c_int) {
    state.allocating(|vm| Ok(vm.push(vm.new_string(vm.position_prefix(level_of(level)))?)));
}

#[unsafe(no_mangle)]
extern "C" fn luaL_traceback(state: &State, traced: &State, message: Option<Text>, level: c_int) {
    state.allocating(|vm| {
        let heading = message.map_or_else(Vec::new, |message| [message.bytes(), b"\n"].concat());
        Ok(vm.push(vm.join_strings(&[&heading, &vm.traceback(traced.thread(), level_of(level))])?))
    });
}

#[unsafe(no_mangle)]
extern "C" fn luaL_checkstack(state: &State, count: c_int, purpose: Option<Text>) {
    state.with(move |vm| match purpose {
        _ if vm.has_stack_room(count.max(0) as usize) => Ok(()),
        Some(purpose) => Err(vm.error_at(1, [b"stack overflow (", purpose.bytes(), b")"].concat())),
        None => Err(vm.error_at(1, "stack overflow")),
    });
}

#[unsafe(no_mangle)]
extern "C" fn luaL_checkversion_(state: &State, version: f64, number_sizes: usize) {
    state.with(|vm| {
        if number_sizes != 16 * size_of::<i64>() + size_of::<f64>() {
            Err(vm.error_at(1, "core and library have incompatible numeric types"))
        } else if version != VERSION {
            Err(vm.error_at(
                1,
                format!("version mismatch: app. needs {version:?}, Lua core provides {VERSION:?}"),
            ))
        } else {
            Ok(())
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn luaL_fileresult(state: &State, has_succeeded: c_int, name: Option<Text>) -> c_int {
    let error = io::Error::last_os_error();
    state.allocating(move |vm| {
        let first = if has_succeeded != 0 {
            vm.push(true)
        } else {
            push_failure(vm, &error, name.as_ref().map(Text::bytes))?
        };
        Ok((vm.top() - first) as c_int)
    })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_execresult(state: &State, status: c_int) -> c_int {
    if status != 0 && io::Error::last_os_error().raw_os_error() != Some(0) {
        return luaL_fileresult(state, 0, None);
    }
    state.look(|vm| {
        let first = push_status(vm, ExitStatus::from_raw(status));
        (vm.top() - first) as c_int
    })
}
