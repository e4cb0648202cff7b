//! The `coroutine` library, manual §6.2.

use moontide_vm::{Call, Intrinsic, Raised, Result, Return, Status, Table, Thread, Vm};

use super::new_library;

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    new_library(
        vm,
        &[
            ("close", close, None),
            ("create", create, None),
            ("isyieldable", is_yieldable, None),
            ("resume", resume, Some(Intrinsic::Resume)),
            ("running", running, None),
            ("status", status, None),
            ("wrap", wrap, None),
            ("yield", |call| call.yield_arguments(), Some(Intrinsic::Yield)),
        ],
    )
}

fn new_thread<'a>(call: &'a Call<'_>) -> Result<Thread<'a>> {
    let function = call.function(1)?;
    Ok(call.new_thread(function))
}

fn create(call: &mut Call<'_>) -> Result<Return> {
    let thread = new_thread(call)?;
    call.ret(thread)
}

fn resume(call: &mut Call<'_>) -> Result<Return> {
    call.ret_resume()
}

fn wrap(call: &mut Call<'_>) -> Result<Return> {
    let thread = new_thread(call)?;
    let function = call.new_function_with(resume_wrapped, &[thread.into()]);
    call.ret(function.with_intrinsic(Some(Intrinsic::ResumeWrapped)))
}

fn resume_wrapped(call: &mut Call<'_>) -> Result<Return> {
    call.ret_resume_wrapped(
        call.upvalue(0).as_thread().ok_or_else(|| call.error("cannot resume dead coroutine"))?,
    )
}

fn status_name(vm: &Vm, thread: Thread<'_>) -> &'static str {
    match thread.status() {
        Status::Active if thread == vm.running_thread() => "running",
        Status::Active => "normal",
        Status::Fresh | Status::Yielded => "suspended",
        Status::Finished | Status::Failed => "dead",
    }
}

fn status(call: &mut Call<'_>) -> Result<Return> {
    let thread = call.thread(1)?;
    call.ret_bytes(status_name(call, thread))
}

fn close(call: &mut Call<'_>) -> Result<Return> {
    let thread = call.thread(1)?;
    if thread.status() == Status::Active {
        return Err(call.error(format!("cannot close a {} coroutine", status_name(call, thread))));
    }
    let (slot, error) = (call.arg_slot(1), call.top());
    match call.close_thread(slot) {
        Ok(()) => call.ret(true),
        Err(Raised) => call.ret_all(&[false.into(), call.slot(error)]),
    }
}

fn is_yieldable(call: &mut Call<'_>) -> Result<Return> {
    let thread = if call.arg_count() == 0 { call.running_thread() } else { call.thread(1)? };
    call.ret(call.is_yieldable(thread))
}

fn running(call: &mut Call<'_>) -> Result<Return> {
    let thread = call.running_thread();
    call.ret_all(&[thread.into(), (thread == call.main_thread()).into()])
}
