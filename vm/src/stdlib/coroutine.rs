//! The `coroutine` library, manual §6.2.

use super::new_library;
use crate::{Call, Intrinsic, Result, Return, Status, Table, Thread, Vm};

pub(super) fn open(vm: &mut Vm) -> Result<Table> {
    new_library(
        vm,
        &[
            ("close", close, None),
            ("create", create, None),
            ("isyieldable", is_yieldable, None),
            ("resume", resume, None),
            ("running", running, None),
            ("status", status, None),
            ("wrap", wrap, None),
            ("yield", |call| Err(call.yield_arguments()), Some(Intrinsic::Yield)),
        ],
    )
}

fn new_thread(call: &mut Call<'_>) -> Result<Thread> {
    let function = call.function(1)?;
    Ok(call.new_thread(function))
}

fn create(call: &mut Call<'_>) -> Result<Return> {
    let thread = new_thread(call)?;
    call.ret(thread)
}

fn resume(call: &mut Call<'_>) -> Result<Return> {
    let (thread, slot) = (call.thread(1)?, call.arg_slot(1));
    match call.resume(thread, slot + 1)? {
        Ok(()) => {
            call.set_slot(slot, true);
            call.ret_from(slot)
        }
        Err(error) => call.ret_all(&[false.into(), error]),
    }
}

fn wrap(call: &mut Call<'_>) -> Result<Return> {
    let thread = new_thread(call)?;
    let function = call.new_function_with(resume_wrapped, &[thread.into()]);
    call.ret(function)
}

fn resume_wrapped(call: &mut Call<'_>) -> Result<Return> {
    let Some(thread) = call.upvalue(0).as_thread() else {
        return Err(call.error("cannot resume dead coroutine"));
    };
    let (slot, had_failed) = (call.arg_slot(1), thread.status() == Status::Failed);
    let Err(mut error) = call.resume(thread, slot)? else { return call.ret_from(slot) };
    if thread.status() == Status::Failed && !had_failed {
        error = call.close_thread(thread).err().unwrap_or(error);
    }
    Err(match error.as_str() {
        Some(message) if message != call.names.out_of_memory => call.error(message.as_bytes()),
        _ => call.throw(error),
    })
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
