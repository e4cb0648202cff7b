//! The lesser operations on tables, functions, coroutines and values, and their misuse.

use std::time::Instant;

use moontide::{
    Either, Error, ErrorContext, ErrorKind, Function, Lua, MultiValue, ObjectLike, Result, StdLib, Table,
    Thread, Value, Variadic,
};

use crate::{each_kind_of_vm, eval, fail, kind};

#[test]
fn raw_list_operations_ignore_metamethods_and_check_positions() -> Result<()> {
    let lua = Lua::new();
    let list: Table =
        eval(&lua, "setmetatable({1, 2, name = 'x'}, {__index = error, __newindex = error, __len = error})");
    list.raw_push(4)?;
    list.raw_insert(3, 3)?;
    list.raw_insert(5, 5)?;
    list.raw_remove(1)?;
    list.raw_remove("name")?;
    assert_eq!((list.raw_pop()?, lua.convert::<Vec<i64>>(&list)?), (5, vec![2, 3, 4]));
    for outcome in [list.raw_insert(0, 0), list.raw_insert(5, 0), list.raw_remove(0), list.raw_remove(4)] {
        assert_eq!(outcome.unwrap_err().message(), "position out of bounds");
    }
    list.clear()?;
    assert!(list.is_empty()? && list.has_metatable() && list.raw_pop::<Value>()?.is_nil());
    Ok(())
}

#[test]
fn moving_items_obeys_the_deadline() {
    let lua = Lua::new();
    let list: Table = eval(&lua, "{1, 2, 3}");
    assert_eq!(kind(lua.with_deadline(Instant::now(), || list.raw_insert(1, 0))), ErrorKind::Timeout);
}

#[test]
fn clearing_reaches_every_form_of_table() -> Result<()> {
    let lua = Lua::new();
    let code = "local t = {a = 1, [0] = 0} for i = 1, ... do t[i], t[-i], t['k' .. i] = i, i, i end return t";
    for size in [0, 3, 1000] {
        let table: Table = lua.load(code).call(size)?;
        table.clear()?;
        assert!(table.is_empty()?);
    }
    Ok(())
}

#[test]
fn a_bound_function_passes_nils_and_yields() -> Result<()> {
    for lua in each_kind_of_vm() {
        let echo: Function = eval(&lua, "function(...) return coroutine.yield(...) end");
        let bound = echo.bind((1, Value::Nil))?.bind(())?.bind(Value::Nil)?;
        let thread = lua.create_thread(bound.clone())?;
        assert_eq!(thread.resume::<Variadic<Option<i64>>>(4)?.0, [Some(1), None, None, Some(4)]);
        assert_eq!(thread.resume::<i64>(5)?, 5);

        lua.globals().set("bound", bound)?;
        assert!(
            fail(&lua, "debug.setupvalue(bound, 2, 1 << 40) bound()").message().contains("stack overflow")
        );
        assert!(fail(&lua, "debug.setupvalue(bound, 1, nil) bound()").message().ends_with("are gone"));
    }
    Ok(())
}

#[test]
fn an_environment_changes_for_one_function_only() -> Result<()> {
    for lua in each_kind_of_vm() {
        let (own, sibling): (Function, Function) =
            eval(&lua, "x = 1 return function() return x end, function() return x end");
        (0..100).try_for_each(|_| own.call::<()>(()))?;
        assert_eq!(own.environment(), Some(lua.globals()));
        assert!(own.set_environment(lua.create_table_from([("x", 2)])?)?);
        assert_eq!((own.call(())?, sibling.call(())?), (2, 1));
        for without in [eval::<Function>(&lua, "function() end"), eval(&lua, "print")] {
            assert!(!without.set_environment(lua.globals())? && without.environment().is_none());
        }
        assert_eq!(kind(own.set_environment(Lua::new().globals())), ErrorKind::ForeignHandle);
    }
    Ok(())
}

#[test]
fn a_dump_loads_where_that_is_allowed() -> Result<()> {
    let lua = Lua::builder().binary_chunks(true).build()?;
    let dump = eval::<Function>(&lua, "function(n) return n + 1 end").dump(true);
    assert_eq!(lua.load(&dump).call::<i64>(1)?, 2);
    assert_eq!(kind(Lua::new().load(&dump).exec()), ErrorKind::Syntax);
    assert!(eval::<Function>(&lua, "print").dump(false).is_empty());
    Ok(())
}

#[test]
fn a_coroutine_is_reset_unless_it_is_running() -> Result<()> {
    let lua = Lua::new();
    let body: Function = eval(
        &lua,
        "function(n) local c <close> = setmetatable({}, {__close = function() closed = n end}) coroutine.yield(n) error('no') end",
    );
    let thread = lua.create_thread(body.clone())?;
    thread.reset(body.clone())?;
    assert_eq!(thread.resume::<i64>(1)?, 1);
    thread.reset(body.clone())?;
    assert_eq!((eval(&lua, "closed"), thread.resume(2)?), (1, 2));
    assert!(thread.resume::<()>(()).is_err() && thread.is_error());
    assert!(thread.reset(body.clone()).is_err() && thread.is_finished());

    let reset_own = lua.create_function(move |lua, ()| lua.current_thread().reset(body.clone()))?;
    assert!(reset_own.call::<()>(()).is_err());
    thread.reset(reset_own)?;
    assert_eq!(thread.resume::<()>(()).unwrap_err().message(), "cannot close a running coroutine");
    assert_eq!(
        kind(eval::<Thread>(&lua, "coroutine.create(print)").reset(eval(&Lua::new(), "print"))),
        ErrorKind::ForeignHandle
    );
    Ok(())
}

#[test]
fn values_show_and_compare_as_in_lua() -> Result<()> {
    let lua = Lua::new();
    let code = "local mt = {__eq = function() return true end, __tostring = function() return 'shown' end}
                return 1, 1.0, 2^53, (1 << 53) + 1, 0 / 0, -1e100, false, nil, ('x'):rep(50), ('x'):rep(50), {}, print,
                    setmetatable({}, mt), setmetatable({}, mt), ...";
    let values: MultiValue = lua.load(code).call(moontide::LightUserData(16))?;
    let equals: Function = eval(&lua, "function(a, b) return a == b end");
    for a in &values {
        assert_eq!(lua.tostring(a)?, a.to_string()?);
        for b in &values {
            assert_eq!(a.equals(b)?, equals.call::<bool>((a, b))?, "{a:?} == {b:?}");
        }
    }
    assert_eq!((Value::Integer(-1).as_i32(), Value::Integer(-1).as_usize()), (Some(-1), None));
    assert_eq!(lua.coerce_integer(lua.pack("0x10")?)?, Some(16));
    assert_eq!((lua.coerce_integer(Value::Number(0.5))?, lua.coerce_string(Value::Nil)?), (None, None));
    Ok(())
}

#[test]
fn either_takes_the_first_type_that_fits() {
    let lua = Lua::new();
    assert_eq!(eval::<Either<u8, String>>(&lua, "7"), Either::Left(7));
    assert_eq!(eval::<Either<u8, String>>(&lua, "256"), Either::Right("256".into()));
    assert_eq!(kind(lua.load("{}").eval::<Either<u8, String>>()), ErrorKind::Conversion);
}

#[test]
fn a_wrapped_function_raises_its_error_with_the_cause() -> Result<()> {
    let (lua, mut total) = (Lua::new(), 0);
    lua.globals().set("parse", Function::wrap(|text: String| text.parse::<u8>()))?;
    lua.globals()
        .set("refuse", Function::wrap(|| Err::<(), _>(Error::RuntimeError("no".into())).context("asked")))?;
    let add = Function::wrap_raw_mut(move |step: i64| {
        total += step;
        total
    });
    lua.globals().set("add", add)?;
    let error = fail(&lua, "parse('256')");
    assert!(error.chain().any(|cause| cause.is::<std::num::ParseIntError>()));
    assert_eq!(
        eval::<(String, i64)>(&lua, "select(2, pcall(refuse)), add(1) + add(1)"),
        ("asked: no".into(), 3)
    );
    let error = lua.globals().call_function::<()>("missing", ()).unwrap_err();
    assert_eq!(error.message(), "attempt to call a nil value (field 'missing')");
    Ok(())
}

#[test]
fn modules_and_libraries_are_added_later() -> Result<()> {
    let lua = Lua::new();
    lua.preload_module("counted", eval(&lua, "function() loads = (loads or 0) + 1 return loads end"))?;
    lua.load_std_libs(StdLib::PACKAGE)?;
    assert_eq!(eval::<i64>(&lua, "require('counted') + require('counted')"), 2);
    lua.unload_module("counted")?;
    assert_eq!(eval::<i64>(&lua, "require('counted')"), 2);
    lua.set_globals(lua.create_table_from([("only", 1)])?)?;
    assert_eq!(eval::<(i64, Value)>(&lua, "only, require"), (1, Value::Nil));
    Ok(())
}

#[test]
fn the_collector_stops_and_restarts() -> Result<()> {
    let lua = Lua::new();
    lua.gc_stop();
    assert!(!lua.gc_is_running() && !eval::<bool>(&lua, "collectgarbage('isrunning')"));
    lua.load("weak = setmetatable({{}}, {__mode = 'v'})").exec()?;
    lua.gc_restart();
    while !lua.gc_step()? {}
    lua.gc_collect()?;
    assert!(lua.gc_is_running() && eval::<bool>(&lua, "weak[1] == nil"));
    Ok(())
}
