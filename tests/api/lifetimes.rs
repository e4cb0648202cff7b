//! What keeps objects and VMs alive, and what happens after they are gone.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use moontide::{ErrorKind, Function, Lua, LuaString, Result, Table, ThreadStatus, UserData};

use crate::{eval, kind};

#[test]
fn an_object_lives_as_long_as_its_handles() -> Result<()> {
    let lua = Lua::new();
    let first: Table = eval(&lua, "weak = setmetatable({{n = 1}}, {__mode = 'v'}) return weak[1]");
    let second = first.clone();
    drop(first);
    assert!(eval::<bool>(&lua, "collectgarbage() return weak[1]"));
    assert_eq!(second.get::<i64>("n")?, 1);
    drop(second);
    assert!(!eval::<bool>(&lua, "collectgarbage() return weak[1]"));
    Ok(())
}

#[test]
fn a_host_that_only_allocates_still_collects() -> Result<()> {
    let (lua, mut kept) = (Lua::new(), Vec::new());
    for n in 0..50_000 {
        let table = lua.create_sequence_from([format!("{n:1000}")])?;
        kept.extend((n % 100 == 0).then_some((n, table)));
    }
    assert!(lua.used_memory() < 20 << 20);
    for (n, table) in kept {
        assert_eq!(table.get::<i64>(1)?, n);
    }
    Ok(())
}

#[test]
fn dropping_the_vm_frees_closures_that_hold_its_handles() -> Result<()> {
    let (lua, finalized) = (Lua::new(), Rc::new(Cell::new(0)));
    let (globals, sink) = (lua.globals(), Rc::clone(&finalized));
    lua.globals().set("report", lua.create_function(move |_, ()| globals.get("n").map(|n| sink.set(n)))?)?;
    eval::<()>(&lua, "n = 5 kept = setmetatable({}, {__gc = function() report() end})");
    drop(lua);
    assert_eq!((finalized.get(), Rc::strong_count(&finalized)), (5, 1));
    Ok(())
}

#[test]
fn handles_that_outlive_the_vm_give_errors() -> Result<()> {
    let lua = Lua::new();
    let (table, function, text): (Table, Function, LuaString) = eval(&lua, "{1}, print, 'text'");
    let thread = lua.create_thread(function.clone())?;
    let bytes = text.as_bytes();
    drop(lua);
    assert_eq!(*bytes, *b"text");
    drop(bytes);
    assert_eq!(kind(table.clone().get::<i64>(1)), ErrorKind::Closed);
    assert_eq!(kind(table.sequence_values::<i64>().next().unwrap()), ErrorKind::Closed);
    assert_eq!(table.pairs::<i64, i64>().count(), 1, "one error, then the end");
    assert_eq!(kind(function.call::<()>(())), ErrorKind::Closed);
    assert_eq!(kind(text.to_str().map(drop)), ErrorKind::Closed);
    assert_eq!((table.raw_len(), thread.status()), (0, ThreadStatus::Finished));
    Ok(())
}

#[test]
fn a_callback_may_drop_its_own_vm() -> Result<()> {
    let (lua, owner) = (Lua::new(), Rc::new(RefCell::new(None)));
    let slot = Rc::clone(&owner);
    lua.globals().set("quit", lua.create_function(move |_, ()| Ok(slot.take().is_some()))?)?;
    let script: Function = eval(&lua, "function() quit() return ('x'):rep(3) end");
    owner.replace(Some(lua));
    assert_eq!(script.call::<String>(())?, "xxx");
    assert_eq!((kind(script.call::<()>(())), Rc::strong_count(&owner)), (ErrorKind::Closed, 1));
    Ok(())
}

#[test]
fn a_destructor_cannot_enter_the_collecting_vm() -> Result<()> {
    struct Intruder(Table, Rc<Cell<Option<ErrorKind>>>);
    impl UserData for Intruder {}
    impl Drop for Intruder {
        fn drop(&mut self) {
            self.1.set(self.0.set("x", 1).err().map(|error| error.kind()));
        }
    }
    let (lua, seen) = (Lua::new(), Rc::new(Cell::new(None)));
    lua.create_userdata(Intruder(lua.globals(), Rc::clone(&seen)))?;
    lua.gc_collect()?;
    assert_eq!(seen.get(), Some(ErrorKind::Busy));
    Ok(())
}

#[test]
fn app_data_is_replaced_by_type_and_freed_with_the_vm() {
    let (lua, token) = (Lua::new(), Rc::new(()));
    assert_eq!(lua.app_data::<i32>(), None);
    lua.set_app_data(1);
    lua.set_app_data((Rc::clone(&token), lua.globals()));
    lua.set_app_data(2);
    assert_eq!((lua.app_data::<i32>().as_deref(), Rc::strong_count(&token)), (Some(&2), 2));
    drop(lua);
    assert_eq!(Rc::strong_count(&token), 1);
}

#[test]
fn collecting_in_spare_time_gets_through_a_large_heap() -> Result<()> {
    let lua = Lua::new();
    lua.load("collectgarbage('stop') world = {} for i = 1, 100000 do world[i] = { i } end").exec()?;
    lua.gc_collect()?;
    let live = lua.used_memory();
    lua.load("for i = 1, 100000 do world[i] = { -i } end").exec()?;
    // With no time to spare, each call takes one step.
    let calls = (1..100_000)
        .find(|_| lua.gc_collect_for(Duration::ZERO).unwrap() && lua.used_memory() < live / 10 * 11);
    assert!(calls.is_some_and(|calls| calls > 10), "{calls:?}");

    lua.load("world = nil").exec()?;
    assert!((0..100).any(|_| lua.gc_collect_for(Duration::MAX).unwrap() && lua.used_memory() < live / 10));
    Ok(())
}
