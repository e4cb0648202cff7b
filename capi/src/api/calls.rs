//! Calling Lua from C, and raising errors.
//!
//! A call that may yield has to remember its continuation after the C frame is gone. It goes
//! through a hidden function, which gets a [`Header`] before the callee and returns it before the
//! results. The stack thus holds it for exactly as long as the call lasts.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use moontide_vm::{Call, Result, Return, Value, Vm};

use crate::abi::{ALL_RESULTS, Status, light_userdata, pointer_of};
use crate::functions::run_continuation;
use crate::indices::{Index, adjust, last_slots, pop, remove};
use crate::jump::jump;
use crate::state::{Continuation, Exit, State, throw_value};

#[unsafe(no_mangle)]
extern "C" fn lua_error(state: &State) -> c_int {
    // SAFETY: the exit has just been prepared.
    unsafe { jump(state.prepare_error(|vm| throw_value(vm, pop(vm)))) }
}

/// The slot of the function that is to be called with so many arguments.
#[inline(always)]
fn begin_call(state: &State, vm: &Vm, arguments: c_int) -> usize {
    state.global().hook_requests.answer(vm);
    last_slots(vm, arguments + 1)
}

#[inline(always)]
fn adjust_results(vm: &Vm, slot: usize, wanted: c_int) {
    if wanted != ALL_RESULTS {
        adjust(vm, slot + wanted as usize);
    }
}

/// The continuation, if there is one and the call could yield.
#[inline(always)]
fn usable_continuation(vm: &Vm, function: Option<NonNull<c_void>>, context: isize) -> Option<Continuation> {
    function.filter(|_| vm.can_yield()).map(|function| Continuation { function, context })
}

#[unsafe(no_mangle)]
extern "C" fn lua_callk(
    state: &State,
    arguments: c_int,
    wanted: c_int,
    context: isize,
    continuation: Option<NonNull<c_void>>,
) {
    state.calling(move |vm| {
        let slot = begin_call(state, vm, arguments);
        match usable_continuation(vm, continuation, context) {
            None => vm.call(slot).map(|()| adjust_results(vm, slot, wanted)),
            Some(continuation) => {
                Header { continuation, wanted, is_protected: false }.call(state, vm, slot).map(drop)
            }
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn lua_pcallk(
    state: &State,
    arguments: c_int,
    wanted: c_int,
    handler: Index,
    context: isize,
    continuation: Option<NonNull<c_void>>,
) -> Status {
    let (status, continuation) = state.calling(move |vm| {
        let (slot, handler) = (begin_call(state, vm, arguments), (handler.0 != 0).then(|| handler.slot(vm)));
        let Some(continuation) = usable_continuation(vm, continuation, context) else {
            let is_success = vm.protected_call(slot, handler).is_ok();
            return Ok((conclude(vm, slot, is_success, wanted), None));
        };
        insert_protection(state, vm, slot, handler);
        Ok((Header { continuation, wanted, is_protected: true }.call(state, vm, slot)?, Some(continuation)))
    });
    match continuation {
        // As in PUC Lua, an error in a call that could have yielded is for the continuation to handle.
        Some(continuation) if status != Status::Ok => state.leave(Exit::Continue(continuation, status)),
        _ => status,
    }
}

/// The status of a call that has left its results, or its error, from `slot` on.
#[inline(always)]
fn conclude(vm: &Vm, slot: usize, is_success: bool, wanted: c_int) -> Status {
    if !is_success {
        return Status::of_error(vm, vm.slot(slot));
    }
    adjust_results(vm, slot, wanted);
    Status::Ok
}

/// Turns the call in `slot` into one of a hidden `pcall` or `xpcall`.
fn insert_protection(state: &State, vm: &Vm, slot: usize, handler: Option<usize>) {
    if let Some(handler) = handler {
        vm.insert(slot + 1, vm.slot(handler));
        vm.insert(slot, state.global().hidden_function(vm, |call| call.ret_handled_call()));
    } else {
        vm.insert(slot, state.global().hidden_function(vm, |call| call.ret_protected_call()));
    }
}

/// What is needed to finish a call that may yield.
#[derive(Clone, Copy)]
struct Header {
    continuation: Continuation,
    wanted: c_int,
    /// The callee returns a boolean before its results or its error.
    is_protected: bool,
}

impl Header {
    const SLOTS: usize = 4;

    /// Makes the call in `slot`. If that yields, this fails, and the continuation gets the outcome.
    #[inline(never)]
    fn call(self, state: &State, vm: &mut Vm, slot: usize) -> Result<Status> {
        let Header { continuation: Continuation { function, context }, wanted, is_protected } = self;
        vm.push(state.global().hidden_function(vm, Header::carry));
        let header: [Value; Header::SLOTS] = [
            light_userdata(function.as_ptr()),
            (context as i64).into(),
            i64::from(wanted).into(),
            is_protected.into(),
        ];
        vm.push_all(&header);
        vm.rotate(slot, 1 + Header::SLOTS);
        vm.call_yielding(slot, Header::after_yield)?;
        Ok(Header::take(vm, slot).1)
    }

    fn carry(call: &mut Call<'_>) -> Result<Return> {
        call.call_then(call.arg_slot(Header::SLOTS + 1), |call| call.ret_from(call.arg_slot(1)))
    }

    /// Removes the header from `slot`, and leaves there the results or the error.
    fn take(vm: &Vm, slot: usize) -> (Continuation, Status) {
        let [function, context, wanted, is_protected] = std::array::from_fn(|index| vm.slot(slot + index));
        let function = NonNull::new(pointer_of(function)).expect("a header has a continuation");
        let is_success = !is_protected.is_truthy() || vm.slot(slot + Header::SLOTS).is_truthy();
        remove(vm, slot, Header::SLOTS + usize::from(is_protected.is_truthy()));
        (
            Continuation { function, context: context.bits() as isize },
            conclude(vm, slot, is_success, wanted.bits() as c_int),
        )
    }

    fn after_yield(call: &mut Call<'_>) -> Result<Return> {
        let (continuation, status) = Header::take(call, call.args_end());
        run_continuation(call, continuation, if status == Status::Ok { Status::Yield } else { status })
    }
}
