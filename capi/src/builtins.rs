//! C function pointers for the standard library's functions, which are written in Rust.
//!
//! A `lua_CFunction` has no context, so each builtin needs code of its own. There is a fixed stock
//! of trampolines, which `lua_tocfunction` hands out as it is asked.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use moontide_vm::{HostFn, HostFunction};

use crate::indices::{Values, height};
use crate::state::State;

type Trampoline = extern "C" fn(&State) -> c_int;

macro_rules! trampolines {
    ($($digit:literal)*) => { trampolines!(@rows [$($digit)*] $($digit)*) };
    (@rows $columns:tt $($row:literal)*) => { [$(trampolines!(@row $row $columns)),*] };
    (@row $row:literal [$($column:literal)*]) => { [$(trampoline::<{ 16 * $row + $column }>),*] };
}

/// More than the library has functions.
static TRAMPOLINES: [[Trampoline; 16]; 16] = trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
static BODIES: [OnceLock<HostFn>; 256] = [const { OnceLock::new() }; 256];

/// There is none for a Rust closure, which owns data.
pub(crate) fn trampoline_for(function: HostFunction<'_>) -> Option<NonNull<c_void>> {
    let body = function.plain_body()?;
    let index = BODIES.iter().position(|known| std::ptr::fn_addr_eq(*known.get_or_init(|| body), body))?;
    NonNull::new(TRAMPOLINES.as_flattened()[index] as *mut c_void)
}

extern "C" fn trampoline<const INDEX: usize>(state: &State) -> c_int {
    call_builtin(state, &BODIES[INDEX])
}

/// Calls a builtin with the arguments and the upvalues of the running C function.
#[inline(never)]
fn call_builtin(state: &State, body: &OnceLock<HostFn>) -> c_int {
    let body = *body.get().expect("the trampoline has been handed out");
    state.with(|vm| {
        let (slot, running) = (vm.floor(), vm.slot(vm.floor().wrapping_sub(1)));
        let upvalues: Values =
            (0..running.upvalue_count()).map(|index| vm.upvalue_of(running, index)).collect();
        vm.insert(slot, vm.new_function_with(body, &upvalues).hidden());
        drop(upvalues);
        if vm.is_yieldable(vm.running_thread()) {
            vm.call_yielding(slot, |call| call.ret_from(call.args_end()))?;
        } else {
            vm.call(slot)?;
        }
        Ok(height(vm) as c_int)
    })
}
