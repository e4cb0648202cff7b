//! `collectgarbage` (manual §6.1).

use moontide_vm::{Call, GcMode, GcParameters, HostFn, Result, Return, Value};

const OPTIONS: &[(&str, HostFn)] = &[
    ("collect", collect),
    ("count", |call| call.ret(call.used_memory() as f64 / 1024.0)),
    ("step", step),
    ("isrunning", |call| call.ret(call.gc_parameters().is_running)),
    ("stop", |call| set_running(call, false)),
    ("restart", |call| set_running(call, true)),
    ("setpause", |call| exchange(call, |parameters| &mut parameters.pause)),
    ("setstepmul", |call| exchange(call, |parameters| &mut parameters.step_multiplier)),
    ("generational", |call| switch_mode(call, GcMode::Generational)),
    ("incremental", |call| switch_mode(call, GcMode::Incremental)),
];

pub(super) fn collect_garbage(call: &mut Call<'_>) -> Result<Return> {
    let option = call.option(1, Some("collect"), OPTIONS)?;
    if call.is_finalizing() { call.ret(Value::NIL) } else { option(call) }
}

fn collect(call: &mut Call<'_>) -> Result<Return> {
    call.collect_garbage(true)?;
    call.ret(0)
}

fn step(call: &mut Call<'_>) -> Result<Return> {
    let kilobytes = call.optional(2, 0, Call::int)?.max(0) as usize;
    let has_collected = call.step_collector(kilobytes.saturating_mul(1024))?;
    call.ret(has_collected)
}

/// Sets a parameter, and returns what it was.
fn exchange(call: &Call<'_>, parameter: fn(&mut GcParameters) -> &mut i64) -> Result<Return> {
    let mut parameters = call.gc_parameters();
    let previous = std::mem::replace(parameter(&mut parameters), call.optional(2, 0, Call::int)?);
    call.set_gc_parameters(parameters);
    call.ret(previous)
}

fn set_running(call: &Call<'_>, is_running: bool) -> Result<Return> {
    let parameters = GcParameters { is_running, ..call.gc_parameters() };
    call.set_gc_parameters(parameters);
    call.ret(0)
}

fn switch_mode(call: &Call<'_>, mode: GcMode) -> Result<Return> {
    let mut parameters = call.gc_parameters();
    let argument = |position| call.optional(position, 0, Call::int);
    let step_size = if mode == GcMode::Incremental { argument(4)? } else { 0 };
    let previous = parameters.switch_mode(mode, [argument(2)?, argument(3)?, step_size]);
    call.set_gc_parameters(parameters);
    call.ret_bytes(if previous == GcMode::Incremental { "incremental" } else { "generational" })
}
