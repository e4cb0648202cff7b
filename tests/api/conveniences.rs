//! Clones of a VM, the registry, app data, the call stack, and errors and bytes as values.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::{Duration, Instant};

use moontide::prelude::*;
use moontide::{BString, Error, ErrorKind, StdLib};

use crate::{eval, kind};

#[test]
fn the_last_clone_ends_the_vm() {
    let lua = Lua::new();
    let (globals, weak) = (lua.globals(), lua.weak());
    let escaped = Rc::new(Cell::new(None));
    let keep = Rc::clone(&escaped);
    lua.create_function(move |lua, ()| Ok(keep.replace(Some(lua.clone())).is_some()))
        .unwrap()
        .call::<()>(())
        .unwrap();
    drop(lua);
    globals.set("n", 1).unwrap();
    assert_eq!(eval::<i64>(&weak.upgrade(), "n"), 1);
    drop(escaped.take());
    assert_eq!(kind(globals.get::<i64>("n")), ErrorKind::Closed);
    assert!(weak.try_upgrade().is_none());
}

#[test]
fn a_finalizer_cannot_upgrade_a_dropped_vm() {
    let (lua, upgraded) = (Lua::new(), Rc::new(Cell::new(None)));
    let (weak, report) = (lua.weak(), Rc::clone(&upgraded));
    let finalize = lua.create_function(move |_, ()| Ok(report.replace(Some(weak.try_upgrade().is_some()))));
    lua.load("kept = setmetatable({}, {__gc = ...})").call::<()>(finalize.unwrap()).unwrap();
    drop(lua);
    assert_eq!(upgraded.get(), Some(false));
}

#[test]
fn a_registry_key_keeps_its_value_in_its_own_vm() -> LuaResult<()> {
    let (lua, other) = (Lua::new(), Lua::new());
    let mut key = lua.create_registry_value(eval::<LuaTable>(
        &lua,
        "seen = setmetatable({{7}}, {__mode = 'v'}) return seen[1]",
    ))?;
    lua.gc_collect()?;
    assert_eq!(lua.registry_value::<Vec<i64>>(&key)?, [7]);
    assert_eq!(kind(other.registry_value::<LuaValue>(&key)), ErrorKind::ForeignHandle);
    assert_eq!(kind(other.replace_registry_value(&mut key, 1)), ErrorKind::ForeignHandle);
    assert!(lua.owns_registry_value(&key) && !other.owns_registry_value(&key));
    lua.replace_registry_value(&mut key, LuaNil)?;
    lua.gc_collect()?;
    assert!(eval::<bool>(&lua, "seen[1] == nil") && lua.registry_value::<LuaValue>(&key)?.is_nil());

    let name = "a long name ".repeat(9);
    lua.set_named_registry_value(&name, 5)?;
    assert_eq!(lua.named_registry_value::<i64>(&name)?, 5);
    lua.unset_named_registry_value(&name)?;
    assert_eq!(lua.named_registry_value::<Option<i64>>(&name)?, None);
    lua.remove_registry_value(key)
}

#[test]
fn app_data_is_borrowed_by_rusts_rules() {
    let lua = Lua::new();
    let is_refused = || catch_unwind(AssertUnwindSafe(|| drop(lua.app_data_mut::<u8>()))).is_err();
    assert!(lua.app_data_ref::<u8>().is_none());
    lua.set_app_data(1u8);
    *lua.app_data_mut::<u8>().unwrap() += 1;
    let shared = lua.app_data::<u8>().unwrap();
    assert!(is_refused());
    drop(shared);
    let old = lua.app_data_ref::<u8>().unwrap();
    assert!(is_refused());
    lua.set_app_data(9u8);
    assert_eq!((*old, lua.remove_app_data::<u8>(), lua.remove_app_data::<u8>()), (2, Some(9), None));
}

#[test]
fn pointers_are_those_that_scripts_see() {
    let lua = Lua::new();
    for code in ["{}", "print", "'text'", "coroutine.create(print)"] {
        let (value, shown): (LuaValue, String) =
            eval(&lua, &format!("local v = {code} return v, ('%p'):format(v)"));
        assert_eq!(format!("{:p}", value.to_pointer()), shown);
    }
    assert!(LuaValue::Integer(1).to_pointer().is_null());
}

#[test]
fn a_callback_sees_its_callers() -> LuaResult<()> {
    let lua = Lua::new();
    let look = lua.create_function(|lua, ()| {
        assert_eq!(lua.inspect_stack(0, |own| own.source().what), Some("C"));
        assert_eq!(lua.inspect_stack(2, |chunk| chunk.source().what), Some("main"));
        assert!(lua.inspect_stack(3, |_| ()).is_none());
        assert!(lua.traceback(Some("here"), 1)?.to_str()?.starts_with("here\nstack traceback:\n\ttest:3:"));
        Ok(lua.inspect_stack(1, |caller| {
            assert_eq!(
                (caller.names().name.as_deref(), caller.names().name_what),
                (Some("f"), Some("local"))
            );
            assert_eq!((caller.source().line_defined, caller.current_line()), (Some(2), Some(3)));
            caller.function()
        }))
    })?;
    lua.globals().set("look", look)?;
    assert!(eval::<bool>(
        &lua,
        "local n = 0\nlocal function f()\nreturn (look()) end\nfor i = 1, 5000 do if f() == f then n = n + 1 end end return n == 5000"
    ));
    assert!(lua.inspect_stack(0, |_| ()).is_none());
    Ok(())
}

#[test]
fn byte_strings_need_not_be_text() -> LuaResult<()> {
    let reversed: BString = Lua::new().load("return (...):reverse()").call(BString::from(b"\xff\0a"))?;
    assert_eq!(reversed, b"a\0\xff".as_slice());
    Ok(())
}

#[test]
fn errors_are_values() -> LuaResult<()> {
    let lua = Lua::new();
    let open = lua.create_function(|_, ()| Ok(Err::<i64, _>(std::fmt::Error.into_lua_err())))?;
    let (nothing, problem): (LuaValue, LuaValue) = open.call(())?;
    assert!(nothing.is_nil() && problem.as_error().unwrap().downcast_ref::<std::fmt::Error>().is_some());
    assert_eq!(kind(lua.load("error(...)").call::<()>(problem)), ErrorKind::External);
    assert_eq!(eval::<Error>(&lua, "select(2, pcall(error, 'plain'))").message(), "plain");
    let table: Error = eval(&lua, "raised = {} return raised");
    assert!(lua.load("return ... == raised").call::<bool>(table)?);
    Ok(())
}

#[test]
fn an_error_is_raised_where_a_coroutine_has_yielded() -> LuaResult<()> {
    let lua = Lua::new();
    let body: LuaFunction = eval(&lua, "function() coroutine.yield(select(2, pcall(coroutine.yield))) end");
    let thread = lua.create_thread(body.clone())?;
    thread.resume::<()>(())?;
    assert_eq!(thread.resume_error::<String>("first")?, "first");
    assert_eq!(thread.resume_error::<()>("second").unwrap_err().message(), "second");
    assert_eq!(thread.resume_error::<()>("third").unwrap_err().message(), "cannot resume dead coroutine");

    let fresh = lua.create_thread(body)?;
    assert_eq!(kind(fresh.resume_error::<()>(Error::external("early"))), ErrorKind::External);
    assert_eq!(fresh.status(), LuaThreadStatus::Error);
    assert_eq!(kind(lua.current_thread().resume_error::<()>("own")), ErrorKind::Runtime);
    Ok(())
}

#[test]
fn a_memory_limit_of_zero_is_none() -> LuaResult<()> {
    let lua = Lua::builder().memory_limit(0).build()?;
    let allocate = || lua.load("return #('x'):rep(1 << 22)").exec();
    allocate()?;
    lua.set_memory_limit(1 << 20);
    assert_eq!(kind(allocate()), ErrorKind::Memory);
    lua.set_memory_limit(0);
    allocate()
}

#[test]
fn the_deadlines_of_calls_nest() -> LuaResult<()> {
    let lua = Lua::new();
    let (soon, late) =
        (|| Instant::now() + Duration::from_millis(5), Instant::now() + Duration::from_secs(9999));
    let limited =
        lua.create_function(move |lua, body: LuaFunction| lua.with_deadline(soon(), || body.call::<()>(())))?;
    let outer = lua.load("return pcall(..., function() while true do pcall(math.abs) end end)");
    let (is_ok, error): (bool, Error) = lua.with_deadline(late, || outer.call(limited))?;
    assert_eq!((is_ok, error.kind()), (false, ErrorKind::Timeout));

    let spin = || lua.load("while true do end").exec();
    assert_eq!(kind(lua.with_deadline(soon(), || lua.with_deadline(late, spin))), ErrorKind::Timeout);
    assert_eq!(
        kind(lua.with_deadline(Instant::now(), || lua.set_deadline(None).and_then(|()| spin()))),
        ErrorKind::Timeout
    );
    lua.check_interrupt()?;
    lua.set_deadline(Some(soon()))?;
    assert_eq!(kind(lua.with_deadline(soon(), spin)), ErrorKind::Timeout);
    assert_eq!(kind(lua.check_interrupt()), ErrorKind::Timeout);
    Ok(())
}

struct Widget(#[expect(dead_code, reason = "it is counted")] Rc<()>);

impl LuaUserData for Widget {
    fn add_fields<F: LuaUserDataFields<Self>>(fields: &mut F) {
        fields.add_field_function_get("on_click", |_, this| this.named_user_value::<LuaValue>("on_click"));
        fields.add_field_function_set("on_click", |_, this, handler: LuaValue| {
            this.set_named_user_value("on_click", handler)
        });
    }
}

#[test]
fn user_values_are_traced() -> LuaResult<()> {
    let (lua, alive) = (Lua::new(), Rc::new(()));
    let widget = lua.create_userdata(Widget(Rc::clone(&alive)))?;
    // The widget is old when it gets young values.
    lua.gc_collect()?;
    lua.load("local w = ... w.on_click = function() return w end").call::<()>(&widget)?;
    widget.set_user_value([1, 2])?;
    widget.set_nth_user_value(65_535, "last")?;
    lua.load("for i = 1, 1e6 do garbage = {i} end collectgarbage()").exec()?;
    assert_eq!(widget.call_method::<LuaAnyUserData>("on_click", ())?, widget);
    assert_eq!(widget.nth_user_value::<Vec<i64>>(1)?, [1, 2]);
    assert_eq!(widget.nth_user_value::<String>(65_535)?, "last");
    assert!(widget.nth_user_value::<LuaValue>(2)?.is_nil());
    assert!(widget.set_nth_user_value(0, 1).is_err() && widget.nth_user_value::<LuaValue>(65_536).is_err());
    drop(widget);
    lua.gc_collect()?;
    assert_eq!(Rc::strong_count(&alive), 1);

    let lua = Lua::builder().libraries(StdLib::IO).build()?;
    assert_eq!(kind(eval::<LuaAnyUserData>(&lua, "io.stdout").set_user_value(1)), ErrorKind::Runtime);
    Ok(())
}

#[cfg(feature = "serde")]
#[test]
fn values_are_serialized_as_their_options_say() {
    let lua = Lua::new();
    let value: LuaValue =
        eval(&lua, "local t = {z = {1, print, 2.5}, [2] = {}, [1.5] = 'a', f = print} t.t = t return t");
    let lenient = value.to_serializable().deny_unsupported_types(false).sort_keys(true);
    assert!(serde_json::to_string(&lenient).unwrap_err().to_string().contains("cycle"));
    let acyclic = lenient.deny_recursive_tables(false);
    assert_eq!(serde_json::to_string(&acyclic).unwrap(), r#"{"1.5":"a","2":{},"z":[1,null,2.5]}"#);
    assert!(
        serde_json::to_string(&acyclic.encode_empty_tables_as_array(true)).unwrap().contains(r#""2":[]"#)
    );
    assert!(
        serde_json::to_string(&acyclic.deny_unsupported_types(true))
            .unwrap_err()
            .to_string()
            .contains("function")
    );
    drop(lua);
    assert!(serde_json::to_string(&value).unwrap_err().to_string().contains("dropped"));
}
