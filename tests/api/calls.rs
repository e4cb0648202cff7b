//! Chunks, functions, tables and coroutines.

use std::cell::RefCell;
use std::rc::Rc;

use moontide::{ErrorKind, Function, Lua, MultiValue, Nil, Result, Table, ThreadStatus, Value, Variadic};

use crate::{eval, fail, kind};

#[test]
fn chunks_take_arguments_and_environments() -> Result<()> {
    let lua = Lua::new();
    assert_eq!(lua.load("local a, b = ... return b, a").call::<(i64, i64)>((1, 2))?, (2, 1));
    let environment = lua.create_table_from([("x", 20)])?;
    lua.load("y = x + 1").set_environment(environment.clone()).exec()?;
    assert_eq!(environment.get::<i64>("y")?, 21);
    assert!(!lua.globals().contains_key("y")?);
    assert!(lua.load("error('x')").exec().unwrap_err().message().starts_with("tests/api/calls.rs:"));
    Ok(())
}

#[test]
fn files_are_named_by_their_paths() -> Result<()> {
    let (lua, path) = (Lua::new(), format!("{}/script.lua", env!("CARGO_TARGET_TMPDIR")));
    std::fs::write(&path, "#!/usr/bin/env lua\nerror('here')")?;
    assert!(lua.load_file(&path).exec().unwrap_err().message().ends_with("script.lua:2: here"));
    assert_eq!(kind(lua.load_file(format!("{path}.absent")).exec()), ErrorKind::File);
    Ok(())
}

#[test]
fn missing_values_are_nil_and_extra_ones_dropped() -> Result<()> {
    let lua = Lua::new();
    let echo: Function = eval(&lua, "function(...) return ... end");
    assert_eq!(echo.call::<(i64, Option<i64>)>(1)?, (1, None));
    assert_eq!(echo.call::<i64>((1, 2, 3))?, 1);
    let (first, rest): (i64, Variadic<i64>) = echo.call((1, Variadic(vec![2, 3])))?;
    assert_eq!((first, rest.0), (1, vec![2, 3]));
    assert_eq!(echo.call::<MultiValue>((Nil, Nil))?.0, [Nil, Nil]);
    assert_eq!(echo.call::<Variadic<i64>>((0..100_000).collect::<Variadic<i64>>())?.len(), 100_000);
    assert_eq!(kind(echo.call::<()>(Variadic(vec![0; 2_000_000]))), ErrorKind::Runtime);
    Ok(())
}

#[test]
fn callbacks_and_scripts_call_each_other() -> Result<()> {
    let lua = Lua::new();
    let apply = lua.create_function(|_, (f, n): (Function, i64)| f.call::<i64>(n - 1))?;
    lua.globals().set("apply", apply)?;
    eval::<()>(&lua, "function sum(n) return n == 0 and 0 or n + apply(sum, n) end");
    assert_eq!(eval::<i64>(&lua, "sum(50)"), 1275);
    assert!(fail(&lua, "sum(-1)").message().contains("stack overflow"));
    assert_eq!(eval::<i64>(&lua, "coroutine.wrap(sum)(10)"), 55);
    Ok(())
}

#[test]
fn a_mutable_callback_cannot_be_entered_twice() -> Result<()> {
    let (lua, mut calls) = (Lua::new(), 0);
    let count = lua.create_function_mut(move |_, again: Option<Function>| {
        calls += 1;
        again.map_or(Ok(calls), |again| again.call(()))
    })?;
    assert_eq!(count.call::<i64>(())?, 1);
    assert_eq!(kind(count.call::<i64>(&count)), ErrorKind::Borrow);
    assert_eq!(count.call::<i64>(())?, 3);
    Ok(())
}

#[test]
fn tables_use_metamethods_unless_raw() -> Result<()> {
    let lua = Lua::new();
    let table: Table = eval(
        &lua,
        "setmetatable({}, {__index = function(_, k) return k .. '?' end, __len = function() return 7 end,
            __newindex = function(t, k, v) rawset(t, k, v * 2) end})",
    );
    table.set("a", 1)?;
    table.raw_set("b", 1)?;
    assert_eq!((table.get("a")?, table.get("b")?, table.raw_get("c")?), (2, 1, Nil));
    assert_eq!((table.get("c")?, table.len()?, table.raw_len()), ("c?".to_owned(), 7, 0));
    assert_eq!(table.raw_set(Nil, 1).unwrap_err().message(), "table index is nil");
    assert!(table.metatable()?.is_some());
    table.set_metatable(None)?;
    assert_eq!(table.get::<Value>("c")?, Nil);
    Ok(())
}

#[test]
fn tables_are_lists_and_objects() -> Result<()> {
    let lua = Lua::new();
    let list = lua.create_table()?;
    assert!(list.is_empty()?);
    (1..=3).try_for_each(|n| list.push(n * 10))?;
    assert_eq!(list.pop::<i64>()?, 30);
    assert_eq!(list.sequence_values().collect::<Result<Vec<i64>>>()?, [10, 20]);
    assert_eq!(list.pairs().collect::<Result<Vec<(i64, i64)>>>()?, [(1, 10), (2, 20)]);
    let object: Table = eval(&lua, "{n = 2, times = function(self, k) return self.n * k end}");
    assert_eq!(object.call_method::<i64>("times", 21)?, 42);
    let error = object.call_method::<()>("plus", 1).unwrap_err();
    assert_eq!(error.message(), "attempt to call a nil value (method 'plus')");
    Ok(())
}

#[test]
fn coroutines_yield_fail_and_close() -> Result<()> {
    let lua = Lua::new();
    let body: Function = eval(
        &lua,
        "function(a)
            local _ <close> = setmetatable({}, {__close = function() closed = true end})
            error(coroutine.yield(a + 1))
        end",
    );
    let (failing, closing) = (lua.create_thread(body.clone())?, lua.create_thread(body)?);
    assert_eq!((failing.resume(1)?, failing.status()), (2, ThreadStatus::Resumable));
    let error = failing.resume::<()>("no").unwrap_err();
    assert_eq!((&*error.message(), failing.status()), ("test:3: no", ThreadStatus::Error));
    assert!(error.traceback().unwrap().contains("test:3: in function <test:1>"));
    assert_eq!(failing.resume::<()>(()).unwrap_err().message(), "cannot resume dead coroutine");

    closing.resume::<()>(1)?;
    assert!(!eval::<bool>(&lua, "closed"));
    closing.close()?;
    assert_eq!((eval(&lua, "closed"), closing.status()), (true, ThreadStatus::Finished));
    Ok(())
}

#[test]
fn warnings_reach_the_handler() {
    let (lua, seen) = (Lua::new(), Rc::new(RefCell::new(Vec::new())));
    let sink = Rc::clone(&seen);
    lua.set_warning_handler(move |message| {
        sink.borrow_mut().extend_from_slice(message);
        assert!(message != b"!", "the handler panics");
    });
    eval::<()>(&lua, "warn('a', 'b') warn('!') warn('@off') warn('c')");
    assert_eq!(*seen.borrow(), b"ab!");
}
