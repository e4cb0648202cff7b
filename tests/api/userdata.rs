//! Rust values in scripts.

use std::rc::Rc;

use moontide::{
    AnyUserData, ErrorKind, Function, Lua, MetaMethod, Result, UserData, UserDataFields, UserDataMethods,
    UserDataRef,
};

use crate::{eval, fail, kind};

#[derive(Debug, PartialEq)]
struct Meters(f64);

impl UserData for Meters {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field("zero", Meters(0.0));
        fields.add_field_method_get("value", |_, this| Ok(this.0));
        fields.add_field_method_set("value", |_, this, value| {
            this.0 = value;
            Ok(())
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("during", |_, _, f: Function| f.call::<()>(()));
        methods.add_method_mut("grow", |_, this, other: UserDataRef<Meters>| {
            this.0 += other.0;
            Ok(this.0)
        });
        methods.add_function("new", |_, value| Ok(Meters(value)));
        methods.add_meta_method(MetaMethod::ToString, |_, this, ()| Ok(format!("{} m", this.0)));
        methods.add_meta_method(MetaMethod::Index, |_, this, scale: f64| Ok(this.0 * scale));
        methods.add_meta_function(MetaMethod::Mul, |_, (k, this): (f64, UserDataRef<Meters>)| {
            Ok(Meters(k * this.0))
        });
        methods.add_meta_method_mut(MetaMethod::Close, |_, this, ()| Ok(std::mem::take(&mut this.0)));
    }
}

fn with_meters() -> Result<(Lua, AnyUserData)> {
    let lua = Lua::new();
    let meters = lua.create_userdata(Meters(2.0))?;
    lua.globals().set("m", &meters)?;
    Ok((lua, meters))
}

#[test]
fn fields_methods_and_metamethods_work_together() -> Result<()> {
    let (lua, meters) = with_meters()?;
    assert_eq!(eval::<f64>(&lua, "m.value = m.value + 1 return m:grow(m.new(4))"), 7.0);
    assert_eq!(
        eval::<(String, f64, f64)>(&lua, "tostring(2 * m), m[10], m.zero.value"),
        ("14 m".into(), 70.0, 0.0)
    );
    assert_eq!(eval::<f64>(&lua, "do local _ <close> = m end return m.value"), 0.0);
    meters.set("value", 1)?;
    assert_eq!((meters.call_method("grow", Meters(1.0))?, meters.get("value")?), (2.0, 2.0));
    assert_eq!(eval::<f64>(&lua, "for i = 1, 3e5 do m.value = m.value + 1 end return m.value"), 300_002.0);
    Ok(())
}

#[test]
fn misuse_is_an_error() -> Result<()> {
    let (lua, _) = with_meters()?;
    assert_eq!(fail(&lua, "m.other = 1").message(), "test:1: attempt to set field 'other' of a Meters value");
    assert_eq!(
        fail(&lua, "m:grow(1)").message(),
        "test:1: bad argument #1 to 'grow' (Meters expected, got number)"
    );
    assert_eq!(
        fail(&lua, "m.grow({})").message(),
        "test:1: bad argument #1 to 'grow' (Meters expected, got table)"
    );
    assert!(fail(&lua, "m.value = {}").message().ends_with("(number expected, got table)"));
    assert_eq!(eval::<Option<bool>>(&lua, "getmetatable(m)"), Some(false));
    Ok(())
}

#[test]
fn borrows_are_checked() -> Result<()> {
    let (lua, meters) = with_meters()?;
    assert_eq!(fail(&lua, "m:grow(m)").kind(), ErrorKind::Borrow);
    assert_eq!(fail(&lua, "m:during(function() m.value = 1 end)").kind(), ErrorKind::Borrow);
    eval::<()>(&lua, "m:during(function() assert(m.value == 2) end)");

    let held = meters.borrow_mut::<Meters>()?;
    assert_eq!(fail(&lua, "return m.value").kind(), ErrorKind::Borrow);
    drop(held);
    assert!(meters.is::<Meters>() && !meters.is::<String>());
    assert_eq!(kind(meters.take::<String>()), ErrorKind::Conversion);
    assert_eq!(meters.take::<Meters>()?, Meters(2.0));
    assert_eq!(fail(&lua, "return m.value").message(), "this Meters has been taken");
    Ok(())
}

#[test]
fn a_value_is_dropped_after_its_userdata_and_its_last_borrow() -> Result<()> {
    struct Holder(Rc<()>);
    impl UserData for Holder {}

    let (lua, token) = (Lua::new(), Rc::new(()));
    lua.create_userdata(Holder(Rc::clone(&token)))?;
    let borrow = lua.create_userdata(Holder(Rc::clone(&token)))?.borrow::<Holder>()?;
    lua.gc_collect()?;
    drop(lua);
    assert_eq!(Rc::strong_count(&borrow.0), 2);
    drop(borrow);
    assert_eq!(Rc::strong_count(&token), 1);
    Ok(())
}

#[test]
fn a_panic_among_the_declarations_registers_nothing() -> Result<()> {
    thread_local!(static PANICS: std::cell::Cell<bool> = const { std::cell::Cell::new(true) });

    struct Outer;
    impl UserData for Outer {
        fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
            fields.add_field("inner", Inner);
        }

        fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
            assert!(!PANICS.replace(false), "only the first time");
            methods.add_method("answer", |_, _, ()| Ok(42));
        }
    }

    struct Inner;
    impl UserData for Inner {
        fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
            fields.add_field("outer", Outer);
        }
    }

    let lua = Lua::new();
    lua.globals().set("new", lua.create_function(|_, ()| Ok(Outer))?)?;
    assert_eq!(fail(&lua, "new()").kind(), ErrorKind::Panic);
    assert_eq!(eval::<(i64, i64)>(&lua, "new():answer(), new().inner.outer:answer()"), (42, 42));
    Ok(())
}

#[test]
fn any_type_has_the_members_that_were_registered_before_it() -> Result<()> {
    let lua = Lua::new();
    let (bare, meters) = (lua.create_any_userdata(7u8)?, lua.create_any_userdata(Meters(1.0))?);
    lua.register_userdata_type::<u8>(|registry| {
        registry.add_method_once("take", |_, this, ()| Ok(this));
        registry.add_meta_field("__name", "Byte");
    })?;
    let byte = lua.create_any_userdata(8u8)?;
    assert!(bare.call_method::<u8>("take", ()).is_err() && *bare.borrow::<u8>()? == 7);
    assert_eq!(byte.type_name()?, "Byte");
    let take: Function = byte.get("take")?;
    assert!(take.call::<u8>(&meters).unwrap_err().message().ends_with("(u8 expected, got Meters)"));
    assert_eq!((take.call(&byte)?, kind(take.call::<u8>(&byte))), (8, ErrorKind::Borrow));
    assert_eq!(lua.create_userdata(Meters(2.0))?.get::<f64>("value")?, 2.0);

    for name in ["__gc", "__metatable"] {
        let refused = lua.register_userdata_type::<i8>(|registry| registry.add_meta_field(name, 1));
        assert!(refused.is_err() && byte.metatable()?.set(name, 1).is_err());
    }
    Ok(())
}

#[test]
fn a_proxy_has_functions_but_no_value() -> Result<()> {
    let lua = Lua::new();
    let proxy = lua.create_proxy::<Meters>()?;
    assert!(proxy.is_proxy::<Meters>() && !proxy.is::<Meters>() && proxy.take::<Meters>().is_err());
    lua.globals().set("Meters", proxy)?;
    assert_eq!(eval::<f64>(&lua, "Meters.new(3).value"), 3.0);
    assert_eq!(fail(&lua, "return Meters.value").message(), "this Meters is a proxy, and has no value");
    Ok(())
}

#[test]
fn a_value_is_destroyed_once_and_not_while_borrowed() -> Result<()> {
    let (lua, token) = (Lua::new(), Rc::new(()));
    let userdata = lua.create_any_userdata(Rc::clone(&token))?;
    let held = userdata.borrow::<Rc<()>>()?;
    assert_eq!(kind(userdata.destroy()), ErrorKind::Borrow);
    drop(held);
    userdata.destroy().and(userdata.destroy())?;
    assert_eq!((Rc::strong_count(&token), kind(userdata.borrow::<Rc<()>>())), (1, ErrorKind::Borrow));
    lua.scope(|scope| {
        assert_eq!(kind(scope.create_any_userdata_ref(&token)?.destroy()), ErrorKind::Borrow);
        Ok(())
    })?;
    drop(lua);
    assert_eq!(Rc::strong_count(&token), 1);
    Ok(())
}
