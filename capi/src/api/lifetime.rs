//! Making and closing states, and what is set for a whole one.

use std::env;
use std::ffi::{c_int, c_uint, c_void};

use moontide_jit::{Config, Mode};
use moontide_vm::Vm;

use super::warnings::lua_setwarnf;
use crate::abi::{CFunction, Out, VERSION};
use crate::allocator::{AllocFunction, Allocator};
use crate::libraries;
use crate::state::State;

#[unsafe(no_mangle)]
static lua_ident: [u8; 64] = {
    let text = concat!("$LuaVersion: Lua 5.4 (moontide ", env!("CARGO_PKG_VERSION"), ") $").as_bytes();
    let mut padded = [0; 64];
    padded.split_at_mut(text.len()).0.copy_from_slice(text);
    padded
};

#[unsafe(no_mangle)]
extern "C" fn lua_version(_: *const State) -> f64 {
    VERSION
}

/// A host that was written for PUC Lua has no other way to set the JIT.
fn jit_config() -> Config {
    let mode = match env::var("MOONTIDE_JIT").as_deref() {
        Ok("off") => Mode::Off,
        Ok("eager") => Mode::Eager,
        _ => Mode::On,
    };
    let (mut config, stress) =
        (Config { mode, ..Config::default() }, env::var("MOONTIDE_JIT_STRESS").unwrap_or_default());
    let [gc, deopt] = ["gc", "deopt"].map(|kind| stress.split(',').any(|named| named == kind));
    (config.stress.gc, config.stress.deopt) = (gc, deopt);
    config
}

/// A state without libraries, which writes warnings to standard error once they are switched on.
pub(crate) fn new_state<'a>() -> &'a State {
    // SAFETY: the manual forbids moving values between independent states.
    let mut vm = unsafe { Vm::new(None) };
    moontide_jit::attach(&mut vm, jit_config());
    libraries::allow_loading(&vm);
    State::adopt(vm)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_newstate<'a>(function: AllocFunction, data: *mut c_void) -> Option<&'a State> {
    let state = new_state();
    lua_setwarnf(state, None, std::ptr::null_mut());
    lua_setallocf(state, function, data);
    if state.vm().check_room(1).is_ok() {
        return Some(state);
    }
    // SAFETY: nobody else has seen it.
    unsafe { lua_close(state) };
    None
}

/// # Safety
///
/// No state of this VM is used again.
#[unsafe(no_mangle)]
unsafe extern "C" fn lua_close(state: *const State) {
    // SAFETY: it is valid until the VM is freed below.
    let state = unsafe { &*state };
    // A C function that closes its own state goes on to end the process. Its code has to stay loaded for that.
    let (can_free, vm) = (state.global().is_owned.get() && !state.vm().is_running(), state.vm());
    // SAFETY: the caller's contract.
    unsafe { vm.abandon_and_close() };
    if can_free {
        // SAFETY: this is the box that `State::adopt` has leaked.
        drop(unsafe { Box::from_raw(vm) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn lua_atpanic(state: &State, panic: Option<CFunction>) -> Option<CFunction> {
    state.global().panic.replace(panic)
}

#[unsafe(no_mangle)]
extern "C" fn lua_getallocf(state: &State, data: Out<'_, *mut c_void>) -> AllocFunction {
    let allocator = state.global().allocator.get();
    data.set(allocator.data);
    allocator.function
}

#[unsafe(no_mangle)]
extern "C" fn lua_setallocf(state: &State, function: AllocFunction, data: *mut c_void) {
    state.global().allocator.set(state.vm(), Allocator { function, data });
}

/// Deprecated: as in PUC Lua it changes nothing, and gives the fixed limit.
#[unsafe(no_mangle)]
extern "C" fn lua_setcstacklimit(_: *const State, _: c_uint) -> c_int {
    200
}
