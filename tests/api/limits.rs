//! What a script may reach, and how it is stopped.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use moontide::{ChunkMode, ErrorKind, Function, Lua, LuaString, Result, StdLib};

use crate::{eval, fail, kind};

const ENDLESS: [&str; 5] = [
    "local n = 0 while true do n = n + 1 end",
    "while true do pcall(function() while true do end end) end",
    "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
    "while true do swallow(function() while true do end end) end",
    "string.find(('a'):rep(100), ('a-'):rep(30) .. 'b')",
];

fn with_swallow() -> Result<Lua> {
    let lua = Lua::new();
    lua.globals().set("swallow", lua.create_function(|_, f: Function| Ok(f.call::<()>(()).is_ok()))?)?;
    Ok(lua)
}

#[test]
fn a_new_vm_reaches_nothing_outside() -> Result<()> {
    let (safe, granted) = (Lua::new(), Lua::builder().libraries(StdLib::ALL).build()?);
    for name in ["io", "os", "debug", "package", "require", "dofile", "loadfile"] {
        assert!(!safe.globals().contains_key(name)? && granted.globals().contains_key(name)?, "{name}");
    }
    assert!(Lua::builder().libraries(StdLib::empty()).build()?.globals().is_empty()?);
    Ok(())
}

#[test]
fn binary_chunks_need_a_grant() -> Result<()> {
    let (safe, granted) = (Lua::new(), Lua::builder().binary_chunks(true).build()?);
    let dump: LuaString = eval(&safe, "string.dump(function() return 7 end)");
    let dump = dump.as_bytes();
    assert_eq!(kind(safe.load(&dump).exec()), ErrorKind::Syntax);
    assert_eq!(kind(safe.load(&dump).set_mode(ChunkMode::Binary).exec()), ErrorKind::Syntax);
    assert!(!eval::<bool>(&safe, "load(string.dump(function() end), 'dump', 'b')"));
    assert_eq!(granted.load(&dump).eval::<i64>()?, 7);
    assert_eq!(kind(granted.load(&dump).set_mode(ChunkMode::Text).exec()), ErrorKind::Syntax);
    Ok(())
}

#[test]
fn the_memory_limit_leaves_the_vm_usable() -> Result<()> {
    let lua = Lua::builder().memory_limit(4 << 20).build()?;
    lua.globals()
        .set("make", lua.create_function(|lua, next: moontide::Value| lua.create_sequence_from([next]))?)?;
    for code in [
        "local list while true do list = {list} end",
        "local list while true do list = make(list) end",
        "local s = 'x' while true do s = s .. s end",
    ] {
        assert_eq!(fail(&lua, code).kind(), ErrorKind::Memory, "{code}");
        assert_eq!(eval::<i64>(&lua, "#('x'):rep(1 << 20)"), 1 << 20);
    }
    Ok(())
}

#[test]
fn a_deadline_holds_until_it_is_changed() -> Result<()> {
    let lua = with_swallow()?;
    for code in ENDLESS {
        lua.set_deadline(Some(Instant::now() + Duration::from_millis(30)))?;
        assert_eq!(fail(&lua, code).kind(), ErrorKind::Timeout, "{code}");
        assert_eq!(fail(&lua, "return 1").kind(), ErrorKind::Timeout);
        lua.set_deadline(None)?;
        assert_eq!(eval::<i64>(&lua, "1"), 1);
    }
    Ok(())
}

#[test]
fn another_thread_can_interrupt() -> Result<()> {
    let (lua, (started, starts)) = (with_swallow()?, mpsc::channel());
    lua.globals().set("started", lua.create_function(move |_, ()| Ok(started.send(()).is_ok()))?)?;
    let handle = lua.interrupt_handle();
    thread::spawn(move || {
        for () in starts {
            thread::sleep(Duration::from_millis(20));
            handle.interrupt();
        }
    });
    for code in ENDLESS {
        assert_eq!(fail(&lua, &format!("started() {code}")).kind(), ErrorKind::Interrupted, "{code}");
        assert_eq!(eval::<i64>(&lua, "1"), 1);
    }
    Ok(())
}

#[test]
fn each_vm_on_each_thread_has_its_own_deadline() {
    let builder = Lua::builder().seed(1);
    let run = |limit: u64, code: &str| {
        let lua = builder.build()?;
        lua.set_deadline(Some(Instant::now() + Duration::from_millis(limit)))?;
        lua.load(code).eval::<i64>()
    };
    thread::scope(|scope| {
        for n in 0..4 {
            let sum = "local s = 0 for i = 1, 1e6 do s = s + i end return s";
            scope.spawn(move || assert_eq!(run(3_600_000, sum).unwrap(), 500_000_500_000));
            scope.spawn(move || assert_eq!(kind(run(40 - 10 * n, "while true do end")), ErrorKind::Timeout));
        }
    });
}

#[test]
fn a_long_callback_can_notice_the_deadline() -> Result<()> {
    let lua = Lua::new();
    let wait =
        lua.create_function(|lua, ()| std::iter::repeat(()).try_for_each(|()| lua.check_interrupt()))?;
    lua.set_deadline(Some(Instant::now() + Duration::from_millis(20)))?;
    assert_eq!(kind(wait.call::<()>(())), ErrorKind::Timeout);
    assert_eq!(kind(lua.check_interrupt()), ErrorKind::Timeout);
    Ok(())
}

#[test]
fn debug_cannot_take_a_value_from_under_rust_code() -> Result<()> {
    let lua = Lua::builder().libraries(StdLib::SAFE | StdLib::DEBUG).build()?;
    let code = "return ('a'):rep(20000):gsub('a', function()
        if not done then
            done = true
            for level = 2, 3 do for n = 1, 10 do debug.setlocal(level, n, nil) end end
            collectgarbage()
            other = ('z'):rep(20000)
        end
        return 'b'
    end), nil";
    assert_eq!(eval::<String>(&lua, code), "b".repeat(20000));
    Ok(())
}
