//! The `debug` library, manual §6.10.

mod info;

use moontide_vm::{Activation, Call, Closure, Hook, HookMask, Result, Return, Table, Tag, Thread, Value, Vm};

use super::io::source;
use super::{new_library, registry_table, write_stderr};

/// The registry's weak table from coroutines to the functions that `debug.sethook` has given them.
pub const HOOKS_KEY: &str = "_HOOKKEY";

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    new_library(
        vm,
        &[
            ("debug", console, None),
            ("gethook", get_hook, None),
            ("getinfo", info::get_info, None),
            ("getlocal", get_local, None),
            ("getmetatable", get_metatable, None),
            ("getregistry", |call| call.ret(call.registry()), None),
            ("getupvalue", get_upvalue, None),
            ("getuservalue", get_user_value, None),
            ("setcstacklimit", set_c_stack_limit, None),
            ("sethook", set_hook, None),
            ("setlocal", set_local, None),
            ("setmetatable", set_metatable, None),
            ("setupvalue", set_upvalue, None),
            ("setuservalue", set_user_value, None),
            ("traceback", traceback, None),
            ("upvalueid", upvalue_id, None),
            ("upvaluejoin", upvalue_join, None),
        ],
    )
}

/// The coroutine that an optional first argument names, and the number of the next argument.
fn target<'a>(call: &'a Call<'_>) -> (Thread<'a>, usize) {
    call.arg(1).as_thread().map_or((call.running_thread(), 1), |thread| (thread, 2))
}

fn activation_at<'a>(call: &'a Call<'_>, thread: Thread<'a>, n: usize) -> Result<Option<Activation<'a>>> {
    Ok(usize::try_from(call.int(n)?).ok().and_then(|level| call.activation(thread, level)))
}

fn required_activation<'a>(call: &'a Call<'_>, thread: Thread<'a>, n: usize) -> Result<Activation<'a>> {
    activation_at(call, thread, n)?.ok_or_else(|| call.bad_arg(n, "level out of range"))
}

fn get_local(call: &mut Call<'_>) -> Result<Return> {
    let (thread, n) = target(call);
    let index = call.int(n + 1)?;
    if call.arg(n).is_function() {
        return match call.arg(n).as_closure().and_then(|closure| closure.definition().parameter_name(index)) {
            Some(name) => call.ret_bytes(name),
            None => call.ret(Value::NIL),
        };
    }
    let level = usize::try_from(call.int(n)?).ok();
    if let Some((name, value)) = level.and_then(|level| call.declared_local(thread, level, index)) {
        return return_named(call, name, value);
    }
    let activation = required_activation(call, thread, n)?;
    match call.local(&activation, index) {
        Some((name, value)) => return_named(call, name, value),
        None => call.ret(Value::NIL),
    }
}

fn return_named(call: &Call<'_>, name: &[u8], value: Value<'_>) -> Result<Return> {
    let name = call.new_string(name)?;
    call.ret_all(&[name.into(), value])
}

fn set_local(call: &mut Call<'_>) -> Result<Return> {
    let (thread, n) = target(call);
    let (index, activation, value) =
        (call.int(n + 1)?, required_activation(call, thread, n)?, call.any(n + 2)?);
    match call.set_local(&activation, index, value) {
        Some(name) => call.ret_bytes(name),
        None => call.ret(Value::NIL),
    }
}

fn get_metatable(call: &mut Call<'_>) -> Result<Return> {
    let value = call.any(1)?;
    let metatable = call.metatable(value);
    call.ret(metatable)
}

fn set_metatable(call: &mut Call<'_>) -> Result<Return> {
    let (value, metatable) = (call.arg(1), call.arg(2));
    if call.arg_count() < 2 || !matches!(metatable.tag(), Tag::Nil | Tag::Table) {
        return Err(call.bad_type(2, "nil or table"));
    }
    call.set_metatable(value, metatable.as_table());
    call.ret(value)
}

/// The function in argument `n`, and the zero-based index in the next, if it has that upvalue.
fn find_upvalue<'a>(call: &Call<'a>, n: usize) -> Result<Option<(Value<'a>, usize)>> {
    let (index, function) = (call.int(n + 1)?, call.function(n)?);
    Ok((1..=function.upvalue_count() as i64).contains(&index).then(|| (function, index as usize - 1)))
}

fn get_upvalue(call: &mut Call<'_>) -> Result<Return> {
    let Some((function, index)) = find_upvalue(call, 1)? else { return call.ret_none() };
    return_named(call, function.upvalue_name(index), call.upvalue_of(function, index))
}

fn set_upvalue(call: &mut Call<'_>) -> Result<Return> {
    let value = call.any(3)?;
    let Some((function, index)) = find_upvalue(call, 1)? else { return call.ret_none() };
    call.set_upvalue_of(function, index, value);
    call.ret_bytes(function.upvalue_name(index))
}

fn upvalue_id(call: &mut Call<'_>) -> Result<Return> {
    call.ret(
        find_upvalue(call, 1)?.map(|(function, index)| Value::light_userdata(function.upvalue_id(index))),
    )
}

fn upvalue_join(call: &mut Call<'_>) -> Result<Return> {
    call.join_upvalues(lua_upvalue(call, 1)?, lua_upvalue(call, 3)?);
    call.ret_none()
}

/// As [`find_upvalue`], where the upvalue must exist and the function be written in Lua.
fn lua_upvalue<'a>(call: &Call<'a>, n: usize) -> Result<(Closure<'a>, usize)> {
    let (function, index) =
        find_upvalue(call, n)?.ok_or_else(|| call.bad_arg(n + 1, "invalid upvalue index"))?;
    let closure = function.as_closure().ok_or_else(|| call.bad_arg(n, "Lua function expected"))?;
    Ok((closure, index))
}

/// Deprecated: it changes nothing, and gives PUC Lua's fixed limit.
fn set_c_stack_limit(call: &mut Call<'_>) -> Result<Return> {
    call.int(1)?;
    call.ret(200)
}

fn get_user_value(call: &mut Call<'_>) -> Result<Return> {
    let n = call.optional(2, 1, Call::int)?;
    match call.arg(1).as_userdata().map(|userdata| call.user_value(userdata, n)) {
        Some(Some(value)) => call.ret_all(&[value, true.into()]),
        _ => call.ret(Value::NIL),
    }
}

fn set_user_value(call: &mut Call<'_>) -> Result<Return> {
    let n = call.optional(3, 1, Call::int)?;
    let userdata = call.arg(1).as_userdata().ok_or_else(|| call.bad_type(1, "userdata"))?;
    call.ret(call.set_user_value(userdata, n, call.any(2)?).then_some(userdata))
}

fn set_hook(call: &mut Call<'_>) -> Result<Return> {
    let (thread, n) = target(call);
    let mut hook = None;
    if !call.arg(n).is_nil() {
        let (events, function, count) =
            (call.bytes(n + 1)?, call.function(n)?, call.optional(n + 2, 0, Call::int)?);
        let [calls, returns, lines] = [b'c', b'r', b'l'].map(|event| events.contains(&event));
        let mask = HookMask { calls, returns, lines, count: count.clamp(0, i32::MAX.into()) as u32 };
        hook = (mask != HookMask::default()).then_some(Hook { function, mask });
    }
    call.set_hook(thread, hook);
    // Debuggers find hooks in this weak table.
    let hooks = registry_table(call, HOOKS_KEY)?;
    if !hooks.has_metatable() {
        let mode = call.intern("k");
        call.set_named(hooks, "__mode", mode)?;
        call.set_metatable(hooks, Some(hooks));
    }
    call.raw_set(hooks, thread, hook.map(|hook| hook.function))?;
    call.ret_none()
}

fn get_hook(call: &mut Call<'_>) -> Result<Return> {
    let Some(Hook { function, mask }) = call.hook(target(call).0) else { return call.ret(Value::NIL) };
    let events = [(mask.calls, b'c'), (mask.returns, b'r'), (mask.lines, b'l')];
    let events: Vec<u8> = events.into_iter().filter_map(|(is_on, event)| is_on.then_some(event)).collect();
    let events = call.intern(events);
    let is_external = function.as_host().is_some_and(|host| host.is_hidden());
    let function = if is_external { call.intern("external hook").into() } else { function };
    call.ret_all(&[function, events.into(), i64::from(mask.count).into()])
}

fn traceback(call: &mut Call<'_>) -> Result<Return> {
    let (thread, n) = target(call);
    let heading = match call.arg(n).tag() {
        Tag::Nil => Vec::new(),
        Tag::Str | Tag::Int | Tag::Float => [call.bytes(n)?, b"\n"].concat(),
        _ => return call.ret(call.arg(n)),
    };
    let level = call.optional(n + 1, (thread == call.running_thread()).into(), Call::int)?;
    let calls = call.traceback(thread, usize::try_from(level).unwrap_or(usize::MAX));
    call.ret_bytes([heading, calls].concat())
}

/// `debug.debug`: runs lines from standard input until one says `cont`.
fn console(call: &mut Call<'_>) -> Result<Return> {
    loop {
        write_stderr(b"lua_debug> ");
        let Some(line) = source::read_line(call)?.filter(|line| line.as_bytes() != b"cont\n") else {
            return call.ret_none();
        };
        let message = match call.load(line.as_bytes(), b"=(debug command)", b"t", call.globals().into())? {
            Ok(slot) => {
                let outcome = call.protected_call(slot, None);
                call.check_interrupt()?;
                let message =
                    outcome.err().map(|_| call.to_display(slot).map(|(_, text)| text.as_bytes().to_vec()));
                let message = message.transpose()?;
                call.truncate(slot);
                let Some(message) = message else { continue };
                message
            }
            Err(message) => message,
        };
        write_stderr(&[&message[..], b"\n"].concat());
    }
}
