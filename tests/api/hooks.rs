//! Rust closures as debug hooks.

use std::cell::RefCell;
use std::rc::Rc;

use moontide::{DebugEvent, Error, ErrorKind, Function, HookTriggers, Lua, Result, Thread, VmState};

use crate::{each_kind_of_vm, eval, fail};

const OFTEN: HookTriggers = HookTriggers::new().every_nth_instruction(100);

#[test]
fn a_hook_sees_each_event_with_its_call() -> Result<()> {
    for lua in each_kind_of_vm() {
        let outer: Function =
            eval(&lua, "local function inner() end\nreturn function() inner() return inner() end");
        (0..100).try_for_each(|_| outer.call::<()>(()))?;
        let events = Rc::new(RefCell::new(Vec::new()));
        let seen = Rc::clone(&events);
        lua.set_hook(HookTriggers::ON_CALLS | HookTriggers::ON_RETURNS, move |_, debug| {
            seen.borrow_mut().push((debug.event(), debug.source().line_defined.unwrap()));
            Ok(VmState::Continue)
        })?;
        outer.call::<()>(())?;
        lua.remove_hook();
        outer.call::<()>(())?;
        use DebugEvent::{Call, Ret, TailCall};
        assert_eq!(events.take(), [(Call, 2), (Call, 1), (Ret, 1), (TailCall, 1), (Ret, 1)]);
    }
    Ok(())
}

#[test]
fn an_error_or_a_panic_in_a_hook_stops_the_script_and_its_coroutines() -> Result<()> {
    for lua in each_kind_of_vm() {
        lua.set_hook(OFTEN, |_, _| Err(Error::external("enough")))?;
        assert_eq!(fail(&lua, "while true do end").kind(), ErrorKind::External);
        assert_eq!(fail(&lua, "coroutine.wrap(function() while true do end end)()").message(), "enough");
        lua.set_hook(OFTEN, |_, _| panic!("in a hook"))?;
        assert_eq!(fail(&lua, "while true do end").kind(), ErrorKind::Panic);
    }
    Ok(())
}

#[test]
fn a_hook_may_run_code_and_remove_itself() -> Result<()> {
    let lua = Lua::new();
    lua.set_hook(HookTriggers::EVERY_LINE, |lua, _| {
        lua.remove_hook();
        lua.load("calls = (calls or 0) + 1 collectgarbage()").exec().map(|()| VmState::Continue)
    })?;
    assert_eq!(eval::<i64>(&lua, "local x\nx = 1\nreturn calls"), 1);
    Ok(())
}

#[test]
fn a_hook_yields_only_where_that_is_possible() -> Result<()> {
    let lua = Lua::new();
    let sum: Function =
        eval(&lua, "function() local sum = 0 for i = 1, 1000 do sum = sum + i end return sum end");
    lua.set_hook(OFTEN, |_, _| Ok(VmState::Yield))?;
    assert_eq!(sum.call::<i64>(())?, 500_500);
    let thread = lua.create_thread(sum)?;
    let results = Vec::from_iter(std::iter::from_fn(|| thread.resume::<Option<i64>>(()).ok()));
    assert!(results.len() > 10 && results.last() == Some(&Some(500_500)));
    Ok(())
}

#[test]
fn coroutines_follow_the_global_hook() -> Result<()> {
    let lua = Lua::new();
    lua.set_global_hook(OFTEN, |_, _| Ok(VmState::Continue))?;
    let make = || eval::<Thread>(&lua, "coroutine.create(function() for i = 1, 1000 do end end)");
    let (first, second) = (make(), make());
    lua.set_global_hook(HookTriggers::EVERY_LINE, |_, _| Err(Error::runtime("replaced")))?;
    assert_eq!(first.resume::<()>(()).unwrap_err().message(), "replaced");
    lua.remove_global_hook();
    second.resume::<()>(())?;
    lua.load("local x = 1").exec()
}
