//! Coroutines.
//!
//! The VM passes values between a coroutine and its resumer, while C code finds them all on the
//! coroutine's own stack. So they are moved off that stack before a resume, and back after it.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use moontide_vm::{self as vm, Result, Value, Vm};

use crate::abi::{Out, Status};
use crate::indices::{Index, last_slots};
use crate::jump::{Landing, jump};
use crate::state::{Continuation, Exit, State, in_callers_strand};

#[unsafe(no_mangle)]
extern "C" fn lua_newthread(state: &State) -> &State {
    state.allocating(|vm| {
        state.global().hook_requests.answer(vm);
        let thread = vm.new_thread(Value::NIL);
        vm.push(thread);
        let new = State::of(vm, thread);
        new.parked().inspect(|stack| stack.truncate(0));
        Ok(new)
    })
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn lua_xmove(from: &State, to: &State, count: c_int) {
    if from.address() != to.address() {
        let kept = from.height().saturating_sub(count.max(0) as usize);
        (kept..from.height())
            .for_each(|offset| to.push(from.find(Index(offset as c_int + 1)).unwrap_or_default()));
        match from.parked() {
            Some(stack) => stack.truncate(kept),
            None => from.vm().truncate(from.vm().floor() + kept),
        }
    }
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
    state.vm().join_strand_of(state.thread());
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
    // SAFETY: the exit has just been prepared.
    prepare_yield(state, count, context, continuation).map_or(0, |landing| unsafe { jump(landing) })
}

/// Gives `None` in a hook, which yields by returning.
#[inline(never)]
fn prepare_yield(
    state: &State,
    count: c_int,
    context: isize,
    continuation: Option<NonNull<c_void>>,
) -> Option<Landing> {
    state.vm().join_strand_of(state.thread());
    if is_preemptible(state) {
        state.vm().preempt_after_hook();
        return None;
    }
    state.with(|vm| vm.check_yieldable());
    let continuation = continuation.map(|function| Continuation { function, context });
    Some(state.prepare_exit(Exit::Yield(count.max(0) as usize, continuation)))
}

/// Runs `body` while some other coroutine than that of `state` is the running one, unless `state` is in a call.
#[inline(always)]
fn from_outside(state: &State, body: impl FnOnce(&mut Vm) -> Result<Status>) -> Option<Status> {
    let vm = state.vm();
    state.global().hook_requests.answer(vm);
    let outcome = if state.is_running() && !state.is_in_c_function() {
        from_idle_main(vm, body)
    } else if state.is_running() || state.thread().status() == vm::Status::Active {
        return None;
    } else {
        in_callers_strand(vm, body)
    };
    Some(outcome.unwrap_or_else(|throw| state.leave(Exit::Throw(throw))))
}

#[cold]
#[inline(never)]
fn from_idle_main(vm: &mut Vm, body: impl FnOnce(&mut Vm) -> Result<Status>) -> Result<Status> {
    // SAFETY: outside any C function the running coroutine is the main one, and nothing waits for it.
    unsafe { vm.with_resumable_main(|vm| in_callers_strand(vm, body)) }
}

fn refuse(state: &State, arguments: c_int, reason: &str) -> Status {
    state.look(|vm| {
        vm.truncate(last_slots(vm, arguments));
        vm.push(vm.intern(reason));
        Status::RuntimeError
    })
}

/// Moves the running coroutine's values from `slot` on to `state`, and drops the one below them.
#[inline]
fn hand_over(vm: &Vm, slot: usize, state: &State) -> usize {
    let count = vm.top() - slot;
    state.parked().inspect(|stack| vm.slots_from(slot).for_each(|value| stack.push(value)));
    vm.truncate(slot - 1);
    count
}

#[unsafe(no_mangle)]
extern "C" fn lua_resume(
    state: &State,
    _from: *const State,
    arguments: c_int,
    results: Out<'_, c_int>,
) -> Status {
    let status = from_outside(state, move |vm| {
        // The first copy keeps the coroutine alive until it has its results.
        vm.push(state.thread());
        let slot = vm.push(state.thread());
        if arguments != 0 {
            lua_xmove(state, State::running(vm), arguments);
        }
        if vm.protected_resume(slot)?.is_ok() {
            results.set(hand_over(vm, slot, state) as c_int);
            return Ok(lua_status(state));
        }
        // A coroutine that has failed keeps its own copy of the error, for `lua_closethread`.
        let status = Status::of_error(vm, Index::TOP.get(vm));
        hand_over(vm, slot, state);
        results.set(state.height() as c_int);
        Ok(status)
    });
    status.unwrap_or_else(|| refuse(state, arguments, "cannot resume non-suspended coroutine"))
}

#[unsafe(no_mangle)]
extern "C" fn lua_closethread(state: &State, _from: *const State) -> Status {
    let status = from_outside(state, |vm| {
        let slot = vm.push(state.thread());
        let status =
            vm.close_thread(slot).map_or_else(|_| Status::of_error(vm, Index::TOP.get(vm)), |()| Status::Ok);
        hand_over(vm, slot + 1, state);
        Ok(status)
    });
    status.unwrap_or_else(|| refuse(state, 0, "cannot close a running coroutine"))
}

#[unsafe(no_mangle)]
extern "C" fn lua_resetthread(state: &State) -> Status {
    lua_closethread(state, std::ptr::null())
}
