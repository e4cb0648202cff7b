//! Loading and dumping chunks.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use moontide_bytecode::dump::dump;
use moontide_vm::{Buffer, Loaded, Result, Vm};

use crate::abi::{Status, Text, counted_bytes};
use crate::indices::{Index, keep_last, pop};
use crate::state::{State, throw_value};

/// Pushes the function that `load` gives, or else the error. It gets the mode and the slot of the globals.
pub(crate) fn load_protected(
    state: &State,
    mode: Option<Text>,
    load: impl FnOnce(&mut Vm, &[u8], usize) -> Result<Loaded>,
    status_of_refusal: fn(&[u8]) -> Status,
) -> Status {
    state.with(|vm| {
        let globals = vm.push(vm.globals());
        let outcome = vm.catch(|vm| {
            vm.collect_if_due()?;
            let Err(refusal) = load(vm, mode.as_ref().map_or(b"bt", Text::bytes), globals)? else {
                return Ok(Status::Ok);
            };
            vm.push(vm.new_string(&refusal)?);
            Ok(status_of_refusal(&refusal))
        });
        keep_last(vm, globals);
        Ok(outcome.unwrap_or_else(|_| Status::of_error(vm, Index::TOP.get(vm))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_load(
    state: &State,
    reader: NonNull<c_void>,
    data: usize,
    name: Option<Text>,
    mode: Option<Text>,
) -> Status {
    let read = |vm: &mut Vm, text: &mut Buffer| {
        let mut length = 0;
        // SAFETY: it is a `lua_Reader`.
        let piece = unsafe { state.call_back(vm, reader, [data, (&raw mut length).expose_provenance(), 0]) }?;
        let length = if piece == 0 { 0 } else { length };
        // SAFETY: a reader's piece stays until it is called again.
        text.add(vm, unsafe { counted_bytes(ptr::with_exposed_provenance(piece), length) })?;
        Ok(length != 0)
    };
    let load = |vm: &mut Vm, mode: &[u8], globals| {
        // An error of the reader's ends the text, and is raised again afterwards.
        let mut error = None;
        let read = |vm: &mut Vm, text: &mut Buffer| {
            vm.catch(|vm| read(vm, text)).inspect_err(|_| error = Some(vm.root(pop(vm)))).unwrap_or(false)
        };
        let loaded = vm.load_pieces(read, name.as_ref().map_or(b"?", Text::bytes), mode, globals);
        error.map_or(loaded, |error| Err(throw_value(vm, error.get(vm).into())))
    };
    load_protected(state, mode, load, |_| Status::SyntaxError)
}

#[unsafe(no_mangle)]
extern "C" fn lua_dump(state: &State, writer: NonNull<c_void>, data: usize, strips: c_int) -> c_int {
    state.with(|vm| {
        let Some(code) = Index::TOP.get(vm).as_closure().map(|closure| closure.definition()) else {
            return Ok(1);
        };
        let bytes = dump(code.chunk, code.index, strips != 0);
        // SAFETY: it is a `lua_Writer`.
        unsafe { state.call_back(vm, writer, [bytes.as_ptr().expose_provenance(), bytes.len(), data]) }
            .map(|status| status as c_int)
    })
}
