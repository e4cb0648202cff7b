//! Errors and panics on their way through Lua.

use std::fmt;
use std::num::ParseIntError;

use moontide::{Error, ErrorKind, ExternalResult, Function, Lua, Result, Table, UserData};

use crate::{eval, fail, kind};

fn with_relay() -> Result<Lua> {
    let lua = Lua::new();
    lua.globals().set("relay", lua.create_function(|_, f: Function| f.call::<()>(()))?)?;
    Ok(lua)
}

/// Panics when it is dropped.
#[derive(Debug)]
struct Bomb;

impl UserData for Bomb {}

impl std::error::Error for Bomb {}

impl fmt::Display for Bomb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bomb")
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("dropped");
    }
}

#[test]
fn a_runtime_error_has_a_traceback() {
    let error = fail(&Lua::new(), "local function f() error('no') end\nf()");
    assert_eq!(error.kind(), ErrorKind::Runtime);
    let traceback = "[C]: in function 'error'\n\ttest:1: in local 'f'\n\ttest:2: in main chunk";
    assert_eq!(format!("{error:#}"), format!("test:1: no\nstack traceback:\n\t{traceback}"));
}

#[test]
fn a_syntax_error_says_whether_more_input_could_help() {
    let lua = Lua::new();
    let (unfinished, wrong) = (fail(&lua, "if x then"), fail(&lua, "x = = 1"));
    assert_eq!((unfinished.kind(), unfinished.is_incomplete_input()), (ErrorKind::Syntax, true));
    assert_eq!((wrong.kind(), wrong.is_incomplete_input()), (ErrorKind::Syntax, false));
}

#[test]
fn variables_are_closed_on_the_way_to_the_host() {
    let lua = Lua::new();
    let close = "function(_, e) error(e .. ', then closed', 0) end";
    let error =
        fail(&lua, &format!("local _ <close> = setmetatable({{}}, {{__close = {close}}}) error('no')"));
    assert_eq!(error.message(), "test:1: no, then closed");
}

#[test]
fn a_rust_cause_survives_lua_frames() -> Result<()> {
    let lua = with_relay()?;
    let parse = lua.create_function(|_, text: String| text.parse::<i64>().into_lua_err())?;
    lua.globals().set("parse", parse)?;
    for code in [
        "parse('x')",
        "error(select(2, pcall(parse, 'x')))",
        "coroutine.wrap(parse)('x')",
        "relay(function() parse('x') end)",
    ] {
        let error = fail(&lua, code);
        assert_eq!(error.kind(), ErrorKind::External, "{code}");
        assert!(error.downcast_ref::<ParseIntError>().is_some() && error.traceback().is_some(), "{code}");
    }
    let caught: String = eval(&lua, "local _, e = pcall(parse, '') return tostring(e) .. '; ' .. e");
    assert_eq!(caught, ["cannot parse integer from empty string"; 2].join("; "));
    Ok(())
}

#[test]
fn a_raised_table_keeps_its_identity_through_rust() -> Result<()> {
    let lua = with_relay()?;
    assert!(eval::<bool>(&lua, "local t = {} return select(2, pcall(relay, function() error(t) end)) == t"));

    let error = fail(&lua, "error({code = 7})");
    (0..100).for_each(|_| drop(fail(&lua, "error({})")));
    lua.gc_collect()?;
    assert_eq!(error.message(), "(error object is a table value)");
    assert_eq!(lua.error_value(&error).unwrap().as_table().unwrap().get::<i64>("code")?, 7);
    assert_eq!(Lua::new().error_value(&error), None);
    assert_eq!(
        fail(&lua, "error(setmetatable({}, {__tostring = function() return 'shown' end}))").message(),
        "shown"
    );
    Ok(())
}

#[test]
fn a_panic_in_a_hot_loop_is_an_error() -> Result<()> {
    let lua = Lua::new();
    let check =
        lua.create_function(|_, n: i64| if n < 300_000 { Ok(n) } else { panic!("{n} is too big") })?;
    lua.globals().set("check", check)?;
    let error = fail(&lua, "local sum = 0 for i = 1, 1e6 do sum = sum + check(i) end");
    assert_eq!((error.kind(), &*error.message()), (ErrorKind::Panic, "Rust panic: 300000 is too big"));
    assert_eq!(eval::<(i64, bool)>(&lua, "check(1), (pcall(check, 1e6))"), (1, false));
    Ok(())
}

#[test]
fn a_panic_in_a_destructor_stops_at_the_collector() -> Result<()> {
    let (lua, captured) = (Lua::new(), Bomb);
    lua.create_userdata(Bomb)?;
    lua.create_function(move |_, ()| Ok(size_of_val(&captured)))?;
    assert_eq!(eval::<i64>(&lua, "collectgarbage() return 1"), 1);
    Ok(())
}

#[test]
fn handles_do_not_cross_between_vms() -> Result<()> {
    let (lua, other) = (Lua::new(), Lua::new());
    let foreign = other.create_table()?;
    assert_eq!(kind(lua.globals().set("t", &foreign)), ErrorKind::ForeignHandle);
    assert_eq!(kind(lua.globals().set("t", vec![foreign.clone()])), ErrorKind::ForeignHandle);
    assert_eq!(kind(lua.load("x = 1").set_environment(foreign.clone()).exec()), ErrorKind::ForeignHandle);
    let smuggle = lua.create_function(move |_, ()| Ok(foreign.clone()))?;
    assert_eq!(kind(smuggle.call::<Table>(())), ErrorKind::ForeignHandle);
    Ok(())
}

#[test]
fn an_error_keeps_the_traceback_of_where_it_was_first_raised() -> Result<()> {
    let lua = with_relay()?;
    for value in ["'no'", "{}"] {
        let code = format!(
            "local function inner() error({value}) end
            relay(function() relay(function() inner() end) end)"
        );
        let in_coroutine = lua.create_thread(lua.load(&code).set_name("=test").into_function()?)?;
        for error in [fail(&lua, &code), in_coroutine.resume::<()>(()).unwrap_err()] {
            let traceback = error.traceback().unwrap();
            assert!(traceback.contains("test:1: in upvalue 'inner'"), "{traceback}");
            assert!(traceback.ends_with("test:2: in main chunk"), "{traceback}");
        }
    }
    Ok(())
}

#[test]
fn a_caught_error_leaves_no_traceback_behind() -> Result<()> {
    let code = "local _, e = pcall(relay, function() error('no') end)\nerror(e, 0)";
    let expected = "stack traceback:\n\t[C]: in function 'error'\n\ttest:2: in main chunk";
    assert_eq!(fail(&with_relay()?, code).traceback(), Some(expected));
    Ok(())
}

#[test]
fn an_interrupt_says_where_the_script_was_through_callbacks() -> Result<()> {
    let lua = with_relay()?;
    let handle = lua.interrupt_handle();
    let stop = lua.create_function(move |_, ()| {
        handle.interrupt();
        Ok(())
    })?;
    lua.globals().set("stop", stop)?;
    let error = fail(&lua, "relay(function()\nstop() end)");
    assert_eq!((error.kind(), &*error.message()), (ErrorKind::Interrupted, "test:2: interrupted!"));
    assert!(error.traceback().unwrap().contains("test:2: in function <test:1>"));
    Ok(())
}

#[test]
fn a_raised_table_is_freed_with_its_error() -> Result<()> {
    let lua = Lua::new();
    let error = fail(&lua, "weak = setmetatable({{}}, {__mode = 'v'}) error(weak[1])");
    assert!(eval::<bool>(&lua, "collectgarbage() return weak[1]"));
    std::thread::spawn(move || drop(error)).join().unwrap();
    assert!(!eval::<bool>(&lua, "collectgarbage() return weak[1]"));
    Ok(())
}

#[test]
fn a_panic_in_the_destructor_of_a_cause_stays_out_of_the_vm() -> Result<()> {
    let lua = Lua::new();
    // The interrupt takes the place of the error, which is therefore dropped.
    let function = lua.create_function(|lua, ()| -> Result<()> {
        lua.interrupt_handle().interrupt();
        Err(Error::external(Bomb))
    })?;
    assert_eq!(kind(function.call::<()>(())), ErrorKind::Interrupted);
    assert_eq!(eval::<i64>(&lua, "1"), 1);
    Ok(())
}
