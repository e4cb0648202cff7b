//! The basic functions, manual §6.1.

use moontide_bytecode::number;
use moontide_vm::{Call, Event, HostFn, Intrinsic, Result, Return, Table, Tag, Throw, Value, Vm};

use super::io::Stream;
use super::{collector, export, load};

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    let globals = export(
        vm,
        vm.globals(),
        &[
            ("assert", assert, Some(Intrinsic::Assert)),
            ("collectgarbage", collector::collect_garbage, None),
            ("error", error, Some(Intrinsic::Error)),
            ("getmetatable", get_metatable, Some(Intrinsic::GetMetatable)),
            ("load", load::load, None),
            ("next", next, Some(Intrinsic::Next)),
            ("pcall", pcall, Some(Intrinsic::Pcall)),
            ("print", print, None),
            ("rawequal", raw_equal, Some(Intrinsic::RawEqual)),
            ("rawget", raw_get, Some(Intrinsic::RawGet)),
            ("rawlen", raw_len, Some(Intrinsic::RawLen)),
            ("rawset", raw_set, Some(Intrinsic::RawSet)),
            ("select", select, Some(Intrinsic::Select)),
            ("setmetatable", set_metatable, Some(Intrinsic::SetMetatable)),
            ("tonumber", to_number, Some(Intrinsic::ToNumber)),
            ("tostring", to_string, Some(Intrinsic::ToString)),
            ("type", type_of, Some(Intrinsic::Type)),
            ("warn", warn, None),
            ("xpcall", xpcall, Some(Intrinsic::Xpcall)),
        ],
    )?;
    let step = vm.new_function(ipairs_step).with_intrinsic(Some(Intrinsic::IpairsStep));
    let next = vm.get_named(globals, "next");
    for (name, body, intrinsic, iterator) in [
        ("pairs", pairs as HostFn, Intrinsic::Pairs, next),
        ("ipairs", ipairs, Intrinsic::Ipairs, step.into()),
    ] {
        let function = vm.new_function_with(body, &[iterator]).with_intrinsic(Some(intrinsic));
        vm.set_named(globals, name, function)?;
    }
    let version = vm.intern("Lua 5.4");
    vm.set_named(globals, "_VERSION", version)?;
    Ok(globals)
}

fn assert(call: &mut Call<'_>) -> Result<Return> {
    if call.any(1)?.is_truthy() {
        return call.ret_from(call.arg_slot(1));
    }
    Err(if call.arg_count() > 1 { raise(call, call.arg(2), 1) } else { call.error("assertion failed!") })
}

fn error(call: &mut Call<'_>) -> Result<Return> {
    let (value, level) = (call.arg(1), call.optional(2, 1, Call::int)?);
    Err(raise(call, value, level))
}

/// Throws `value`, after the position of the function at `level` if it is a string.
fn raise(call: &Call<'_>, value: Value<'_>, level: i64) -> Throw {
    // Protected calls nest as deep as any others. Were a message to grow at each of them as it is
    // thrown again, unwinding an endless recursion would take quadratic time. So a long one stops
    // growing, but only at a depth that PUC Lua cannot reach.
    const LONG_MESSAGE: usize = 64 << 10;
    const PUC_DEPTH: usize = 200;
    match value.as_str().filter(|_| level > 0) {
        Some(message) if message.len() <= LONG_MESSAGE || !call.has_more_protected_calls_than(PUC_DEPTH) => {
            call.error_at(level as usize, message.as_bytes())
        }
        _ => call.throw(value),
    }
}

#[inline]
fn pcall(call: &mut Call<'_>) -> Result<Return> {
    call.any(1)?;
    call.ret_protected_call()
}

fn xpcall(call: &mut Call<'_>) -> Result<Return> {
    call.function(2)?;
    call.ret_handled_call()
}

fn get_metatable(call: &mut Call<'_>) -> Result<Return> {
    let value = call.any(1)?;
    let shown = call.metamethod(value, Event::Metatable);
    let result = if shown.is_nil() { call.metatable(value).into() } else { shown };
    call.ret(result)
}

fn set_metatable(call: &mut Call<'_>) -> Result<Return> {
    let (table, metatable) = (call.table(1)?, call.arg(2).as_table());
    if metatable.is_none() && (call.arg_count() < 2 || !call.arg(2).is_nil()) {
        return Err(call.bad_type(2, "nil or table"));
    }
    if !call.metamethod(table, Event::Metatable).is_nil() {
        return Err(call.error("cannot change a protected metatable"));
    }
    call.profile_set_metatable(table, metatable);
    call.set_metatable(table, metatable);
    call.ret(table)
}

fn next(call: &mut Call<'_>) -> Result<Return> {
    let (table, key) = (call.table(1)?, call.arg(2));
    match call.next(table, key)? {
        Some((key, value)) => call.ret_all(&[key, value]),
        None => call.ret(Value::NIL),
    }
}

fn pairs(call: &mut Call<'_>) -> Result<Return> {
    let object = call.any(1)?;
    let handler = call.metamethod(object, Event::Pairs);
    if handler.is_nil() {
        return call.ret_all(&[call.upvalue(0), object, Value::NIL]);
    }
    let slot = call.push_all(&[handler, object]);
    call.call_then(slot, |call| {
        let first = call.args_end();
        call.ret_all(&[0, 1, 2].map(|index| call.slot(first + index)))
    })
}

fn ipairs(call: &mut Call<'_>) -> Result<Return> {
    let object = call.any(1)?;
    call.ret_all(&[call.upvalue(0), object, 0.into()])
}

fn ipairs_step(call: &mut Call<'_>) -> Result<Return> {
    let (object, index) = (call.arg(1), call.int(2)?.wrapping_add(1));
    let own = object.as_table().map(|table| call.get_int(table, index)).filter(|value| !value.is_nil());
    if let Some(value) = own {
        return call.ret_all(&[index.into(), value]);
    }
    let slot = call.index(object, index)?.push(call)?;
    let value = call.slot(slot);
    if value.is_nil() { call.ret(value) } else { call.ret_all(&[index.into(), value]) }
}

/// As in PUC Lua, each line is flushed, and a failure to write goes unreported.
fn print(call: &mut Call<'_>) -> Result<Return> {
    let stdout = Stream::stdout();
    for n in 1..=call.arg_count() {
        call.check_interrupt()?;
        let slot = call.arg_slot(n);
        let (_, text) = call.to_display(slot)?;
        let lock = stdout.lock();
        if n > 1 {
            let _ = lock.write(b"\t");
        }
        let _ = lock.write(text.as_bytes());
    }
    let _ = stdout.lock().write(b"\n").and_then(|()| stdout.flush());
    call.ret_none()
}

fn raw_equal(call: &mut Call<'_>) -> Result<Return> {
    let is_equal = call.any(1)?.raw_equals(call.any(2)?);
    call.ret(is_equal)
}

fn raw_get(call: &mut Call<'_>) -> Result<Return> {
    let (table, key) = (call.table(1)?, call.any(2)?);
    call.ret(call.raw_get(table, key))
}

fn raw_len(call: &mut Call<'_>) -> Result<Return> {
    let value = call.arg(1);
    match value.as_table().map(Table::raw_len).or(value.as_str().map(|string| string.len() as i64)) {
        Some(length) => call.ret(length),
        None => Err(call.bad_type(1, "table or string")),
    }
}

fn raw_set(call: &mut Call<'_>) -> Result<Return> {
    let (table, key, value) = (call.table(1)?, call.any(2)?, call.any(3)?);
    call.raw_set(table, key, value)?;
    call.ret(table)
}

fn select(call: &mut Call<'_>) -> Result<Return> {
    let count = call.arg_count() as i64;
    if call.arg(1).as_str().is_some_and(|selector| selector.as_bytes().starts_with(b"#")) {
        return call.ret(count - 1);
    }
    let index = call.int(1)?;
    let skipped = if index < 0 { count + index } else { index.min(count) };
    if skipped < 1 {
        return Err(call.bad_arg(1, "index out of range"));
    }
    call.ret_from(call.arg_slot(skipped as usize + 1))
}

fn to_number(call: &mut Call<'_>) -> Result<Return> {
    if call.arg(2).is_nil() {
        let number = call.any(1)?.to_number();
        return call.ret(number);
    }
    let base = call.int(2)?;
    if call.arg(1).tag() != Tag::Str {
        return Err(call.bad_type(1, "string"));
    }
    if !(2..=36).contains(&base) {
        return Err(call.bad_arg(2, "base out of range"));
    }
    let number = number::parse_in_base(call.bytes(1)?, base as u32);
    call.ret(number)
}

fn to_string(call: &mut Call<'_>) -> Result<Return> {
    call.any(1)?;
    let slot = call.arg_slot(1);
    let result = call.to_display(slot).map(|(vm, text)| vm.push(text))?;
    call.ret_from(result)
}

fn type_of(call: &mut Call<'_>) -> Result<Return> {
    let tag = call.any(1)?.tag();
    call.ret(call.type_name(tag))
}

fn warn(call: &mut Call<'_>) -> Result<Return> {
    let count = call.arg_count().max(1);
    let length = (1..=count).map(|n| call.bytes(n).map(<[u8]>::len)).sum::<Result<usize>>()?;
    call.check_room(length)?;
    // No error may come between the pieces of a message.
    call.check_interrupt()?;
    for n in 1..=count {
        let piece = call.bytes(n)?;
        call.warn(piece, n < count);
    }
    call.ret_none()
}
