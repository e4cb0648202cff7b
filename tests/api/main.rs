//! The embedding API, used as a host program would.

#[cfg(feature = "async")]
mod asynchronous;
mod calls;
mod conveniences;
mod conversion_limits;
mod conversions;
mod errors;
mod handles;
mod hooks;
#[cfg(feature = "jit")]
mod jit;
mod lifetimes;
mod limits;
mod plain_fields;
#[cfg(feature = "serde")]
mod round_trip;
mod scopes;
#[cfg(feature = "serde")]
mod serde;
mod userdata;

use std::fmt::Debug;

use moontide::{ErrorKind, FromLuaMulti, Lua, Result, StdLib};

#[track_caller]
fn eval<R: FromLuaMulti>(lua: &Lua, code: &str) -> R {
    lua.load(code).set_name("=test").eval().unwrap()
}

#[track_caller]
fn fail(lua: &Lua, code: &str) -> moontide::Error {
    lua.load(code).set_name("=test").exec().unwrap_err()
}

#[track_caller]
fn kind(outcome: Result<impl Debug>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

/// A VM for each way of running code. The last compiles at once, and is not disturbed.
fn each_kind_of_vm() -> Vec<Lua> {
    let builder = Lua::builder().libraries(StdLib::SAFE | StdLib::DEBUG);
    #[cfg(not(feature = "jit"))]
    let builders = [builder];
    #[cfg(feature = "jit")]
    let builders = {
        use moontide::jit::{Config, Mode, Stress};
        let (calm, disturbed) = (Stress::default(), Stress { deopt: true, gc: true, ..Stress::default() });
        [(Mode::Off, calm), (Mode::Eager, disturbed), (Mode::Eager, calm)]
            .map(|(mode, stress)| builder.clone().jit(Config { mode, stress, ..Config::default() }))
    };
    builders.iter().map(|builder| builder.build().unwrap()).collect()
}
