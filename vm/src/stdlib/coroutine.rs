//! The `coroutine` library, manual §6.2.

use moontide_heap::object::FrameKind;

use super::new_library;
use crate::{Call, Intrinsic, Result, Return, Status, Table, Thread, Vm};

pub(super) fn open(vm: &mut Vm) -> Result<Table> {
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
            ("yield", |call| Err(call.yield_arguments()), Some(Intrinsic::Yield)),
        ],
    )
}

fn new_thread(call: &mut Call<'_>) -> Result<Thread> {
    let function = call.function(1)?;
    Ok(call.heap.new_thread(function))
}

fn create(call: &mut Call<'_>) -> Result<Return> {
    let thread = new_thread(call)?;
    call.ret(thread)
}

fn resume(call: &mut Call<'_>) -> Result<Return> {
    call.thread(1)?;
    call.continue_after(call.arg_slot(1), FrameKind::Resuming { is_wrapped: false })
}

fn wrap(call: &mut Call<'_>) -> Result<Return> {
    let thread = new_thread(call)?;
    let function = call.new_function_with(resume_wrapped, &[thread.into()]);
    function.intrinsic.set(Some(Intrinsic::ResumeWrapped));
    call.ret(function)
}

fn resume_wrapped(call: &mut Call<'_>) -> Result<Return> {
    let (thread, slot) = (call.upvalue(0), call.arg_slot(1));
    if thread.as_thread().is_none() {
        return Err(call.error("cannot resume dead coroutine"));
    }
    call.stack.insert(slot, thread);
    call.continue_after(slot, FrameKind::Resuming { is_wrapped: true })
}

fn status_name(vm: &Vm, thread: Thread) -> &'static str {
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
    match call.close_thread(thread) {
        Ok(()) => call.ret(true),
        Err(error) => call.ret_all(&[false.into(), error]),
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
