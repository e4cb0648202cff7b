//! The embedding API, used as a host program would.

#[cfg(feature = "async")]
mod asynchronous;
mod calls;
mod conveniences;
mod conversion_limits;
mod conversions;
mod errors;
#[cfg(feature = "jit")]
mod jit;
mod lifetimes;
mod limits;
#[cfg(feature = "serde")]
mod round_trip;
mod scopes;
#[cfg(feature = "serde")]
mod serde;
mod userdata;

use std::fmt::Debug;

use moontide::{ErrorKind, FromLuaMulti, Lua, Result};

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
