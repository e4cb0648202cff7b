//! Warnings.

use std::ffi::{c_char, c_int, c_void};

use moontide_vm::WarningHandler;

use crate::abi::Text;
use crate::state::State;

type WarnFunction = unsafe extern "C" fn(*mut c_void, *const c_char, c_int);

/// The host's warning function, or none to ignore warnings.
#[derive(Clone, Copy)]
pub(crate) struct Listener {
    function: Option<WarnFunction>,
    data: *mut c_void,
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn lua_setwarnf(state: &State, function: Option<WarnFunction>, data: *mut c_void) {
    // Warning functions replace themselves as they run, so the VM's handler is set once and looks them up.
    if state.global().listener.replace(Some(Listener { function, data })).is_some() {
        return;
    }
    let main: &State = State::of(state.vm(), state.vm().main_thread());
    state.vm().set_warning_handler(Some(WarningHandler::Pieces(Box::new(move |piece, continues| {
        if let Some(Listener { function: Some(function), data }) = main.global().listener.get() {
            let text = [piece, b"\0"].concat();
            // SAFETY: it is a `lua_WarnFunction`, and the text ends in a zero.
            unsafe { function(data, text.as_ptr().cast(), continues.into()) };
        }
    }))));
}

#[unsafe(no_mangle)]
extern "C" fn lua_warning(state: &State, piece: Text, continues: c_int) {
    state.vm().warn(piece.bytes(), continues != 0);
}
