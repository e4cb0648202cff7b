//! Closures and userdata that borrow.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use moontide::{ErrorKind, Function, Lua, Result, UserData, UserDataFields, UserDataMethods};

use crate::{eval, fail, kind};

#[derive(Debug)]
struct Counter(i64);

impl UserData for Counter {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("count", |_, this| Ok(this.0));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("add", |_, this, then: Option<Function>| {
            this.0 += 1;
            then.map_or(Ok(()), |then| then.call(()))
        });
    }
}

#[test]
fn what_escapes_a_scope_fails_also_in_hot_code() -> Result<()> {
    let (lua, calls, mut counter) = (Lua::new(), Cell::new(0), Counter(0));
    lua.load(
        "function call() for i = 1, 1e5 do f() end end function add() for i = 1, 1e5 do c:add() end end",
    )
    .exec()?;
    let escaped = lua.scope(|scope| {
        lua.globals().set("f", scope.create_function(|_, ()| Ok(calls.replace(calls.get() + 1)))?)?;
        lua.globals().set("c", scope.create_userdata_ref_mut(&mut counter)?)?;
        lua.load("call() add() return c").eval::<moontide::AnyUserData>()
    })?;
    for code in ["call()", "add()", "return c.count"] {
        let error = fail(&lua, code);
        assert!(error.kind() == ErrorKind::Borrow && error.message().ends_with("has outlived its scope"));
    }
    assert_eq!(kind(escaped.borrow_scoped(|counter: &Counter| counter.0)), ErrorKind::Borrow);
    assert_eq!((calls.get(), counter.0), (100_000, 100_000));
    Ok(())
}

#[test]
fn a_loan_keeps_to_rusts_rules() -> Result<()> {
    let (lua, shared, mut exclusive) = (Lua::new(), Counter(1), Counter(2));
    lua.scope(|scope| {
        let (shared, exclusive) =
            (scope.create_userdata_ref(&shared)?, scope.create_userdata_ref_mut(&mut exclusive)?);
        assert!(shared.is::<Counter>() && shared.get::<i64>("count")? == 1);
        assert_eq!(kind(shared.call_method::<()>("add", ())), ErrorKind::Borrow);
        assert_eq!(kind(shared.borrow::<Counter>()), ErrorKind::Borrow);
        assert_eq!(kind(exclusive.take::<Counter>()), ErrorKind::Borrow);
        let reenter = lua.load("local c = ... c:add(function() return c.count end)");
        assert_eq!(kind(reenter.call::<()>(&exclusive)), ErrorKind::Borrow);
        exclusive.borrow_mut_scoped(|counter: &mut Counter| counter.0 *= 10)?;

        let again = scope.create_function_mut(|_, again: Function| again.call::<()>(&again))?;
        assert_eq!(kind(again.call::<()>(&again)), ErrorKind::Borrow);
        Ok(())
    })?;
    assert_eq!(exclusive.0, 30);
    Ok(())
}

#[test]
fn a_panic_ends_the_scope() {
    let (lua, captured, order) = (Lua::new(), Rc::new(()), RefCell::new(Vec::new()));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        lua.scope(|scope| -> Result<()> {
            let captured = Rc::clone(&captured);
            lua.globals().set("f", scope.create_function(move |_, ()| Ok(Rc::strong_count(&captured)))?)?;
            lua.globals().set("c", scope.create_userdata(Counter(0))?)?;
            scope.add_destructor(|| order.borrow_mut().push(1));
            scope.add_destructor(|| panic!("in a destructor"));
            scope.add_destructor(|| order.borrow_mut().push(2));
            panic!("in the body")
        })
    }));
    assert!(outcome.is_err());
    assert_eq!((Rc::strong_count(&captured), order.take()), (1, vec![2, 1]));
    assert_eq!(eval::<(bool, bool)>(&lua, "(pcall(f)), (pcall(c.add, c))"), (false, false));
}

#[test]
fn a_scoped_function_makes_others() -> Result<()> {
    let (lua, word) = (Lua::new(), String::from("borrowed"));
    let inner: Function = lua.scope(|scope| {
        let word = &word;
        let inner: Function = scope
            .create_function(move |_, ()| scope.create_function(move |_, ()| Ok(word.as_str())))?
            .call(())?;
        assert_eq!(inner.call::<String>(())?, "borrowed");
        Ok(inner)
    })?;
    assert_eq!(kind(inner.call::<String>(())), ErrorKind::Borrow);
    Ok(())
}

#[test]
fn a_value_with_lifetimes_is_reached_only_by_its_own_methods() -> Result<()> {
    let (lua, token, mut first, mut second) = (Lua::new(), Rc::new(()), 1, 2);
    lua.scope(|scope| {
        for (name, number) in [("a", &mut first), ("b", &mut second)] {
            let userdata = scope.create_any_userdata((number, Rc::clone(&token)), |registry| {
                registry.add_method_mut("double", |_, (number, _), ()| {
                    Ok(std::mem::replace(*number, **number * 2))
                });
                registry.add_method_once("steal", |_, _, ()| Ok(()));
            })?;
            assert_eq!(kind(userdata.borrow_scoped(|_: &(&mut i32, Rc<()>)| ())), ErrorKind::Conversion);
            lua.globals().set(name, userdata)?;
        }
        assert!(fail(&lua, "a.double(b)").message().contains("bad argument #1"));
        assert_eq!(fail(&lua, "a:steal()").kind(), ErrorKind::Borrow);
        lua.load("a:double() b:double()").exec()
    })?;
    assert_eq!((first, second, Rc::strong_count(&token)), (2, 4, 1));
    assert!(fail(&lua, "a:double()").message().ends_with("has outlived its scope"));
    Ok(())
}
