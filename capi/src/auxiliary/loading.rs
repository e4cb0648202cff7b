//! Loading chunks from memory and from files.

use std::ffi::c_char;

use moontide_stdlib::{is_file_error, load_file};

use crate::abi::{Status, Text, counted_bytes};
use crate::api::load_protected;
use crate::state::State;

fn load_bytes(state: &State, chunk: &[u8], name: Option<Text>, mode: Option<Text>) -> Status {
    let name = name.as_ref().map_or(&b"?"[..], Text::bytes);
    load_protected(
        state,
        mode,
        |vm, mode, globals| vm.load(chunk, name, mode, vm.slot(globals)),
        |_| Status::SyntaxError,
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_loadbufferx(
    state: &State,
    start: *const c_char,
    length: usize,
    name: Option<Text>,
    mode: Option<Text>,
) -> Status {
    // SAFETY: the manual asks this of the caller.
    load_bytes(state, unsafe { counted_bytes(start, length) }, name, mode)
}

#[unsafe(no_mangle)]
extern "C" fn luaL_loadstring(state: &State, source: Text) -> Status {
    load_bytes(state, source.bytes(), Some(source), None)
}

#[unsafe(no_mangle)]
extern "C" fn luaL_loadfilex(state: &State, path: Option<Text>, mode: Option<Text>) -> Status {
    load_protected(
        state,
        mode,
        |vm, mode, globals| load_file(vm, path.as_ref().map(Text::bytes), mode, globals),
        |refusal| if is_file_error(refusal) { Status::FileError } else { Status::SyntaxError },
    )
}
