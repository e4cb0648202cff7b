//! Numbers in userdata that scripts reach in place.

use moontide::{
    AnyUserData, ErrorKind, Function, Lua, Result, UserData, UserDataFields, UserDataMethods, UserDataRefMut,
    plain_field,
};

use crate::{each_kind_of_vm, eval, fail, kind};

/// Each number is a plain field, and under the name with `slow_` before it has a getter and a setter.
macro_rules! numbers {
    ($($name:ident),*) => {
        #[derive(Default)]
        struct Numbers {
            $($name: $name,)*
        }

        const NAMES: &[&str] = &[$(stringify!($name)),*];

        impl UserData for Numbers {
            fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {$(
                fields.add_plain_field(stringify!($name), plain_field!(Numbers, $name));
                fields.add_field_method_get(concat!("slow_", stringify!($name)), |_, this| Ok(this.$name));
                fields.add_field_method_set(concat!("slow_", stringify!($name)), |_, this, number| {
                    this.$name = number;
                    Ok(())
                });
            )*}
        }
    };
}

numbers!(i8, u8, i16, u16, i32, u32, i64, f32, f64);

#[test]
fn a_plain_field_converts_as_a_getter_and_a_setter_do() -> Result<()> {
    let code = "local plain, slow = ...
        local values = {0, -1, 1.0, -0.0, 2.5, 0.1, 1e-40, 1e-320, 3.4028235e38, 3.41e38, -1e300, 1 / 0, -1 / 0, 0 / 0,
            2^53, -2^63, 2^63, math.maxinteger, math.mininteger, '7', '0x10', 'x', true, {}}
        for _, bits in ipairs{7, 8, 15, 16, 24, 31, 32} do
            for step = -1, 1 do table.move({(1 << bits) + step, step - (1 << bits), 2.0^bits + step}, 1, 3, #values + 1, values) end
        end
        local function same(a, b) return math.type(a) == math.type(b) and string.pack('n', a) == string.pack('n', b) and (a == b or a ~= a) end
        for _, value in ipairs(values) do
            -- Each value meets code that has been compiled for an ordinary one.
            local set = load('local object, value = ... object.NAME = value return object.NAME')
            for i = 1, 20 do set(plain, math.type(value) == 'float' and 3.0 or 3) end
            slow.slow_NAME = 3
            local is_stored, read = pcall(set, plain, value)
            assert(is_stored == pcall(function() slow.slow_NAME = value end), tostring(value))
            assert(not is_stored or same(read, slow.slow_NAME), tostring(value))
            for _, name in ipairs(NAMES) do assert(same(plain[name], slow['slow_' .. name]), name) end
        end";
    for lua in each_kind_of_vm() {
        lua.globals().set("ALL", NAMES.to_vec())?;
        for name in NAMES {
            let code = code.replace("NAMES", "ALL").replace("NAME", name);
            lua.load(code).set_name(*name).call::<()>((Numbers::default(), Numbers::default()))?;
        }
    }
    Ok(())
}

/// The parameter moves the field, and makes distinct types.
#[derive(Debug)]
#[repr(C)]
struct Point<const PADDING: usize>([u8; PADDING], (u32, f64));

fn point<const PADDING: usize>(x: f64) -> Point<PADDING> {
    Point([0; PADDING], (7, x))
}

impl<const PADDING: usize> UserData for Point<PADDING> {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_plain_field("x", plain_field!(Self, 1.1));
        fields.add_plain_field("alias", plain_field!(Self, 1.1));
        fields.add_plain_field_get("id", plain_field!(Self, 1.0));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("reading", |_, _, then: Function| then.call::<()>(()));
        methods.add_method_mut("writing", |_, _, then: Function| then.call::<()>(()));
        methods.add_method_mut("double", |_, this, ()| {
            this.1.1 *= 2.0;
            Ok(())
        });
    }
}

/// Has `get` and `add` compiled for `object`, if the VM compiles.
fn warm_up(lua: &Lua, object: &AnyUserData) -> Result<()> {
    lua.globals().set("p", object)?;
    lua.load(
        "function get(p) local sum = 0 for i = 1, 50 do sum = sum + p.x end return sum / 50 end
         function add(p, step) for i = 1, 50 do p.x = p.x + step end end
         for i = 1, 20 do get(p) pcall(add, p, 0.0) end",
    )
    .exec()
}

#[test]
fn compiled_code_keeps_to_borrows() -> Result<()> {
    for lua in each_kind_of_vm() {
        let object = lua.create_userdata(point::<0>(1.0))?;
        warm_up(&lua, &object)?;
        eval::<()>(&lua, "p:reading(function() assert(get(p) == 1) end)");
        assert_eq!(fail(&lua, "p:reading(function() add(p, 1.0) end)").kind(), ErrorKind::Borrow);
        assert_eq!(fail(&lua, "p:writing(function() get(p) end)").kind(), ErrorKind::Borrow);
        assert!(fail(&lua, "p.id = 1").message().ends_with("attempt to set field 'id' of a Point value"));

        // The borrow begins in the middle of a compiled loop.
        lua.globals().set("hold", Function::wrap_raw(std::mem::forget::<UserDataRefMut<Point<0>>>))?;
        lua.globals().set("q", point::<0>(0.0))?;
        let code = "local q = q for i = 1, 1000 do last = i q.x = q.x + 1 if i == 900 then hold(q) end end";
        assert_eq!((fail(&lua, code).kind(), eval(&lua, "last")), (ErrorKind::Borrow, 901));

        assert_eq!(object.take::<Point<0>>()?.1, (7, 1.0));
        for code in ["get(p)", "add(p, 1.0)", "return p['x']"] {
            assert_eq!(fail(&lua, code).message(), "this Point has been taken");
        }
    }
    Ok(())
}

#[test]
fn a_loan_is_reached_only_during_its_scope() -> Result<()> {
    for lua in each_kind_of_vm() {
        let (shared, mut exclusive) = (point::<0>(3.0), point::<0>(0.0));
        lua.scope(|scope| {
            warm_up(&lua, &scope.create_userdata_ref_mut(&mut exclusive)?)?;
            lua.globals().set("shared", scope.create_userdata_ref(&shared)?)?;
            assert_eq!(fail(&lua, "add(shared, 1.0)").message(), "this Point is lent for reading only");
            lua.load("add(p, get(shared))").exec()
        })?;
        for code in ["get(p)", "add(p, 1.0)", "get(shared)"] {
            assert_eq!(fail(&lua, code).message(), "this Point has outlived its scope");
        }
        assert_eq!((shared.1.1, exclusive.1.1), (3.0, 150.0));
    }
    Ok(())
}

#[test]
fn a_store_is_seen_by_every_way_to_the_number() -> Result<()> {
    let code = "local a, b = ...
        for i = 1, 500 do
            a.x = i assert(b.alias == i)
            b.alias = b.x + 1 assert(a.x == i + 1)
            a:double() assert(a.x == 2 * (i + 1) and a['x'] == a.x)
        end";
    each_kind_of_vm().iter().try_for_each(|lua| {
        let object = lua.create_userdata(point::<0>(0.0))?;
        lua.load(code).call((&object, &object))
    })
}

#[test]
fn one_site_serves_any_receivers() -> Result<()> {
    struct Computed(f64);

    impl UserData for Computed {
        fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
            // The later declarations replace the first.
            fields.add_plain_field("x", plain_field!(Computed, 0));
            fields.add_field_method_get("x", |_, this| Ok(-this.0));
            fields.add_field_method_set("x", |_, this, x: f64| {
                this.0 = -x;
                Ok(())
            });
        }
    }

    let code = "local objects = {...}
        table.insert(objects, 3, {x = 0.0})
        local function step(object) object.x = object.x + 1 end
        for count = 1, #objects do for i = 1, 100 do for n = 1, count do step(objects[n]) end end end
        for n, object in ipairs(objects) do assert(object.x == 100 * (#objects - n + 1)) end
        for _, other in ipairs{'text', 1, io_like} do assert(not pcall(step, other)) end";
    for lua in each_kind_of_vm() {
        lua.globals().set("io_like", lua.create_any_userdata(0.0)?)?;
        let computed = lua.create_userdata(Computed(0.0))?;
        let points = (point::<16>(0.0), point::<24>(0.0), point::<32>(0.0), point::<40>(0.0));
        lua.load(code).call::<()>((point::<0>(0.0), point::<8>(0.0), &computed, points))?;
        assert_eq!(computed.borrow::<Computed>()?.0, -500.0);
        assert_eq!(kind(lua.create_proxy::<Point<0>>()?.get::<f64>("x")), ErrorKind::Borrow);
    }
    Ok(())
}
