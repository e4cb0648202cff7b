//! The boundary between Rust and compiled code.

use moontide::jit::{Config, Detail, Event, Mode, Stress};
use moontide::{
    Error, ErrorKind, Function, Lua, Result, UserData, UserDataFields, UserDataMethods, Variadic,
};

use crate::eval;

fn in_each_mode(check: impl Fn(&Lua) -> Result<()>) -> Result<()> {
    let (calm, disturbed) = (Stress::default(), Stress { deopt: true, gc: true, ..Stress::default() });
    for (mode, stress) in [(Mode::Off, calm), (Mode::Eager, calm), (Mode::Eager, disturbed)] {
        let config = Config { mode, stress, detail: Detail::Events, ..Config::default() };
        let lua = Lua::builder().seed(1).jit(config).build()?;
        check(&lua)?;
        let logged = lua.jit_log().iter().filter(|(_, event)| matches!(event, Event::Compiled(_))).count();
        assert_eq!((logged > 0, logged as u64), (mode == Mode::Eager, lua.jit_stats().compilations));
    }
    Ok(())
}

#[test]
fn a_compiled_function_takes_any_number_of_arguments() -> Result<()> {
    in_each_mode(|lua| {
        let count: Function =
            eval(lua, "function(a, b, ...) return (a or 0) + (b or 0), select('#', ...), ... end");
        for length in (0..300).map(|n| n % 7).chain([300]) {
            let args: Variadic<i64> = (1..=length).collect();
            let (sum, extra, rest): (i64, i64, Variadic<i64>) = count.call(args)?;
            assert_eq!((sum, extra), ((1..=length.min(2)).sum(), (length - 2).max(0)));
            assert_eq!(rest.0, Vec::from_iter(3..=length));
        }
        Ok(())
    })
}

#[test]
fn an_error_leaves_compiled_frames_with_its_cause_and_traceback() -> Result<()> {
    in_each_mode(|lua| {
        let check = lua.create_function(|_, n: i64| u8::try_from(n).map_err(Error::external))?;
        let code = "local check = ...
            local function inner(n) return check(n) + 1 end
            return function(n) return inner(n) + 1 end";
        let outer: Function = lua.load(code).set_name("=test").call(check)?;
        for n in (0..256).chain([256, 7, -1, 8]) {
            match outer.call::<i64>(n) {
                Ok(result) => assert_eq!(result, n + 2),
                Err(error) => {
                    assert_eq!((error.kind(), (0..256).contains(&n)), (ErrorKind::External, false));
                    let calls = "[C]: in upvalue 'check'\n\ttest:2: in upvalue 'inner'\n\ttest:3: in function <test:3>";
                    assert_eq!(error.traceback(), Some(&*format!("stack traceback:\n\t{calls}")));
                }
            }
        }
        Ok(())
    })
}

struct Tally(i64);

impl UserData for Tally {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("total", |_, this| Ok(this.0));
        fields.add_field_method_set("total", |_, this, total| {
            this.0 = total;
            Ok(())
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("apply", |_, this, f: Function| f.call::<i64>(this.0).map(Tally));
    }
}

#[test]
fn a_callback_may_change_what_compiled_code_relies_on() -> Result<()> {
    in_each_mode(|lua| {
        lua.globals().set("step", 1)?;
        lua.globals()
            .set("set_step", lua.create_function(|lua, step: i64| lua.globals().set("step", step))?)?;
        let code = "local tally = ...
            for i = 1, 400 do
                tally = tally:apply(function(n) if i == 301 then set_step(10) end return n + step end)
                tally.total = tally.total + step
            end
            return tally.total";
        assert_eq!(lua.load(code).call::<i64>(Tally(0))?, 2 * (300 + 100 * 10));
        Ok(())
    })
}
