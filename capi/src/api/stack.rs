//! Moving values about on the stack, and closing its slots.

use std::ffi::c_int;

use moontide_vm::{Result, Value, Vm};

use crate::indices::{Index, adjust};
use crate::state::State;

#[unsafe(no_mangle)]
extern "C" fn lua_absindex(state: &State, index: Index) -> c_int {
    if index.0 > 0 || index.is_pseudo() { index.0 } else { lua_gettop(state) + 1 + index.0 }
}

#[unsafe(no_mangle)]
extern "C" fn lua_gettop(state: &State) -> c_int {
    state.height() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn lua_settop(state: &State, index: c_int) {
    let done = state.try_quickly(|vm| {
        let top = if index < 0 {
            vm.top().wrapping_add_signed(index as isize + 1)
        } else {
            vm.floor() + index as usize
        };
        (top <= vm.top() && !vm.has_slots_to_close()).then(|| vm.truncate(top))
    });
    done.unwrap_or_else(|| set_top(state, index));
}

#[inline(never)]
fn set_top(state: &State, index: c_int) {
    let height =
        usize::try_from(index).unwrap_or_else(|_| state.height().saturating_add_signed(index as isize + 1));
    match state.parked() {
        Some(stack) if height <= stack.height() && !stack.may_have_slots_to_close() => stack.truncate(height),
        _ => state.with(|vm| close_from(vm, vm.floor() + height).map(|()| adjust(vm, vm.floor() + height))),
    }
}

/// Closes the marked slots from `lowest` on.
fn close_from(vm: &mut Vm, lowest: usize) -> Result<()> {
    while let Some(slot) = vm.push_next_closing(lowest) {
        vm.call(slot)?;
        vm.truncate(slot);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushvalue(state: &State, index: Index) {
    state.look(move |vm| vm.push(index.get(vm)));
}

#[unsafe(no_mangle)]
extern "C" fn lua_rotate(state: &State, index: Index, places: c_int) {
    state.look(move |vm| {
        let slot = index.slot(vm);
        let count = vm.top().saturating_sub(slot);
        if count > 1 {
            vm.rotate(
                slot,
                if places < 0 { count.wrapping_add_signed(places as isize) } else { places as usize },
            );
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn lua_copy(state: &State, from: Index, to: Index) {
    state.look(move |vm| to.set(vm, from.get(vm)));
}

/// Pushing grows the stack by itself, so this only has to apply the limit.
#[unsafe(no_mangle)]
extern "C" fn lua_checkstack(state: &State, count: c_int) -> c_int {
    state.look(move |vm| vm.has_stack_room(count.max(0) as usize).into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_toclose(state: &State, index: Index) {
    state.with(|vm| vm.mark_to_close(index.slot(vm)));
}

#[unsafe(no_mangle)]
extern "C" fn lua_closeslot(state: &State, index: Index) {
    state.with(|vm| close_from(vm, index.slot(vm)).map(|()| index.set(vm, Value::NIL)));
}
