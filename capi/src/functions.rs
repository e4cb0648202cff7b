//! C functions as Lua functions: starting them, and dealing with each way in which they can end.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use moontide_vm::{Call, HostFn, HostFunction, Result, Return, Value, Vm};

use crate::abi::Status;
use crate::indices::{height, last_slots, pop};
use crate::state::{Continuation, Exit, Global, State};

/// The body of every C function. A static has one address, by which they are recognized.
static C_FUNCTION: HostFn = |call| {
    let function = call.callee().context().expect("a C function has its code as its context");
    run(call, function.cast(), [0; 3])
};

/// A function whose upvalues are the values from the slot `first` on.
#[inline]
pub(crate) fn new_c_closure(vm: &Vm, function: NonNull<c_void>, first: usize) -> HostFunction<'_> {
    vm.new_function_in(C_FUNCTION, function.cast(), first)
}

/// The code of a C function.
pub(crate) fn c_code_of(function: HostFunction<'_>) -> Option<NonNull<c_void>> {
    function.context().filter(|_| function.has_body(C_FUNCTION)).map(NonNull::cast)
}

impl Global {
    /// The one value of a C function without upvalues.
    #[inline]
    pub(crate) fn light_function<'a>(&self, vm: &'a Vm, function: NonNull<c_void>) -> Value<'a> {
        self.function_at(vm, function.addr().get(), || new_c_closure(vm, function, vm.top()))
    }

    /// A helper of the API's own, whose calls neither hooks nor tracebacks show.
    #[inline]
    pub(crate) fn hidden_function<'a>(&self, vm: &'a Vm, body: HostFn) -> Value<'a> {
        self.function_at(vm, body as usize, || vm.new_function(body).hidden())
    }

    #[inline]
    fn function_at<'a>(
        &self,
        vm: &'a Vm,
        address: usize,
        make: impl FnOnce() -> HostFunction<'a>,
    ) -> Value<'a> {
        self.light_functions.borrow_mut().entry(address).or_insert_with(|| vm.root(make())).get(vm).into()
    }
}

/// Runs a C function, or a continuation of one, in the frame of `call`.
#[inline(always)]
fn run(call: &mut Call<'_>, function: NonNull<c_void>, words: [usize; 3]) -> Result<Return> {
    // SAFETY: nothing here reads an argument.
    let vm = unsafe { call.release_arguments() };
    // SAFETY: a `lua_CFunction` takes the state, and a `lua_KFunction` two more words.
    match unsafe { State::running(vm).call_c(vm, function, words) } {
        Ok(count) => return_last(call, count as c_int),
        Err(exit) => follow(call, exit),
    }
}

pub(crate) fn run_continuation(
    call: &mut Call<'_>,
    continuation: Continuation,
    status: Status,
) -> Result<Return> {
    run(call, continuation.function, [status as usize, continuation.context as usize, 0])
}

/// Returns the last `count` values, after closing the slots that `lua_toclose` has marked.
#[inline(always)]
fn return_last(call: &Call<'_>, count: c_int) -> Result<Return> {
    if call.has_slots_to_close() { close_next(call, count) } else { call.ret_from(last_slots(call, count)) }
}

/// A `__close` may yield, so the count waits on the stack.
#[cold]
fn close_next(call: &Call<'_>, count: c_int) -> Result<Return> {
    call.push(i64::from(count));
    let slot = call.push_next_closing(0).expect("a slot is marked");
    call.call_then(slot, |call| {
        call.truncate(call.args_end());
        // SAFETY: nothing here reads an argument.
        let count = pop(unsafe { call.release_arguments() }).as_int().expect("it was pushed above");
        return_last(call, count as c_int)
    })
}

#[inline(never)]
fn follow(call: &mut Call<'_>, exit: Exit) -> Result<Return> {
    match exit {
        Exit::Throw(throw) => Err(throw),
        Exit::Continue(continuation, status) => run_continuation(call, continuation, status),
        Exit::Yield(count, continuation) => {
            State::running(call).continuation.set(continuation);
            call.yield_then(call.top() - count.min(height(call)), after_yield)
        }
    }
}

/// Without a continuation, a function that has yielded returns the values that it is resumed with.
fn after_yield(call: &mut Call<'_>) -> Result<Return> {
    match State::running(call).continuation.take() {
        Some(continuation) => run_continuation(call, continuation, Status::Yield),
        None => return_last(call, (call.top() - call.args_end()) as c_int),
    }
}
