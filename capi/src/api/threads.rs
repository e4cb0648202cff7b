//! Coroutines.
//!
//! The VM passes values between a coroutine and its resumer, while C code finds them all on the
//! coroutine's own stack. So they are moved off that stack before a resume, and back after it.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use moontide_vm::{self as vm, Result, Value, Vm};

use crate::abi::{Out, Status};
use crate::indices::{Index, Values, height, last_slots};
use crate::state::{Continuation, Exit, State};

#[unsafe(no_mangle)]
extern "C" fn lua_newthread(state: &State) -> &State {
    state.allocating(|vm| {
        state.global().hook_requests.answer(vm);
        let thread = vm.new_thread(Value::NIL);
        vm.push(thread);
        let new = State::of(vm, thread);
        new.visit(vm, |vm| Ok(take_last(vm, 1))).map(|_| new)
    })
}

/// Pops the last `count` values. Nothing may be collected until they are pushed again.
fn take_last(vm: &Vm, count: c_int) -> Values<'static> {
    let first = last_slots(vm, count);
    // SAFETY: see above.
    let values = vm.slots_from(first).map(|value| unsafe { value.assume_rooted() }).collect();
    vm.truncate(first);
    values
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn lua_xmove(from: &State, to: &State, count: c_int) {
    let values = from.look(|vm| take_last(vm, count));
    to.look(|vm| vm.push_all(&values));
}

#[unsafe(no_mangle)]
extern "C" fn lua_status(state: &State) -> Status {
    match state.thread().status() {
        vm::Status::Yielded => Status::Yield,
        vm::Status::Failed => {
            Status::of_error(state.vm(), state.thread().failure(state.vm()).unwrap_or_default())
        }
        vm::Status::Fresh | vm::Status::Active | vm::Status::Finished => Status::Ok,
    }
}

#[unsafe(no_mangle)]
extern "C" fn lua_isyieldable(state: &State) -> c_int {
    (state.vm().is_yieldable(state.thread()) || is_preemptible(state)).into()
}

fn is_preemptible(state: &State) -> bool {
    state.is_running() && state.vm().can_preempt_after_hook()
}

#[unsafe(no_mangle)]
extern "C" fn lua_yieldk(
    state: &State,
    count: c_int,
    context: isize,
    continuation: Option<NonNull<c_void>>,
) -> c_int {
    if is_preemptible(state) {
        state.vm().preempt_after_hook();
        return 0;
    }
    state.with(|vm| vm.check_yieldable());
    state.leave(Exit::Yield(
        count.max(0) as usize,
        continuation.map(|function| Continuation { function, context }),
    ))
}

/// Runs `body` while some other coroutine than that of `state` is the running one. Fails if `state` is in a call.
fn from_outside(
    state: &State,
    refusal: &str,
    body: impl FnOnce(&mut Vm) -> Result<Status>,
) -> Option<Status> {
    let vm = state.vm();
    state.global().hook_requests.answer(vm);
    let outcome = if state.is_running() && !state.global().is_in_c_function() {
        let driver = state.global().driver.get_or_init(|| vm.root(vm.new_thread(Value::NIL)));
        let driver = State::of(vm, driver.get(vm)?.as_thread()?);
        // SAFETY: outside any C function the running coroutine is the main one, and nothing waits for it.
        unsafe { vm.with_resumable_main(|vm| driver.visit(vm, body)) }
    } else if state.is_running() || state.thread().status() == vm::Status::Active {
        state.look(|vm| vm.push(vm.intern(refusal)));
        return None;
    } else {
        body(vm)
    };
    Some(outcome.unwrap_or_else(|throw| state.leave(Exit::Throw(throw))))
}

/// Moves the running coroutine's values from `slot` on to `state`, and drops the one below them.
fn hand_over(vm: &mut Vm, slot: usize, state: &State) -> Result<c_int> {
    let values = take_last(vm, (vm.top() - slot) as c_int);
    vm.truncate(slot - 1);
    state.visit(vm, |vm| Ok(vm.push_all(&values))).map(|_| values.len() as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn lua_resume(
    state: &State,
    _from: *const State,
    arguments: c_int,
    results: Out<'_, c_int>,
) -> Status {
    let arguments = state.look(|vm| take_last(vm, arguments));
    let status = from_outside(state, "cannot resume non-suspended coroutine", move |vm| {
        // The first copy keeps the coroutine alive until it has its results.
        let slot = vm.push_all(&[state.thread().into(); 2]) + 1;
        vm.push_all(&arguments);
        if vm.protected_resume(slot)?.is_ok() {
            results.set(hand_over(vm, slot, state)?);
            return Ok(lua_status(state));
        }
        // A coroutine that has failed keeps its own copy of the error, for `lua_closethread`.
        let status = Status::of_error(vm, Index::TOP.get(vm));
        hand_over(vm, slot, state)?;
        results.set(state.visit(vm, |vm| Ok(height(vm) as c_int))?);
        Ok(status)
    });
    status.unwrap_or(Status::RuntimeError)
}

#[unsafe(no_mangle)]
extern "C" fn lua_closethread(state: &State, _from: *const State) -> Status {
    let status = from_outside(state, "cannot close a running coroutine", |vm| {
        let slot = vm.push(state.thread());
        let status =
            vm.close_thread(slot).map_or_else(|_| Status::of_error(vm, Index::TOP.get(vm)), |()| Status::Ok);
        hand_over(vm, slot + 1, state).map(|_| status)
    });
    status.unwrap_or(Status::RuntimeError)
}

#[unsafe(no_mangle)]
extern "C" fn lua_resetthread(state: &State) -> Status {
    lua_closethread(state, std::ptr::null())
}
