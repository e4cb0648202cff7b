//! Lua 5.4 with an optimizing JIT, for embedding in Rust programs.
//!
//! ```
//! use moontide::{Function, Lua};
//!
//! let lua = Lua::new();
//! let greet = lua.create_function(|_, name: String| Ok(format!("Hello, {name}!")))?;
//! lua.globals().set("greet", greet)?;
//!
//! let shout: Function = lua.load("function(name) return greet(name):upper() end").eval()?;
//! assert_eq!(shout.call::<String>("moon")?, "HELLO, MOON!");
//! # Ok::<(), moontide::Error>(())
//! ```
//!
//! # Where to look
//!
//! - [`Lua`] is a virtual machine. [`Lua::new`] gives one that cannot reach files, processes,
//!   `debug` or binary chunks; a [`Builder`] grants those and sets limits.
//! - [`Table`], [`Function`], [`LuaString`], [`Thread`] and [`AnyUserData`] are owned handles, each
//!   of which keeps its object from being collected. A [`Value`] is any Lua value.
//! - [`IntoLua`] and [`FromLua`] convert one value, [`IntoLuaMulti`] and [`FromLuaMulti`] argument
//!   and result lists.
//! - [`Lua::create_function`] and [`UserData`] give scripts Rust closures and Rust values.
//! - An [`Error`] has a [kind](ErrorKind), a traceback, and the Rust error that caused it.
//! - [`jit`] has the JIT's settings and statistics.
//!
//! # Threads
//!
//! A VM and its handles stay on the thread that made them, so closures and userdata need not be
//! `Send`. [`Builder`], [`Error`] and [`InterruptHandle`] are `Send` and `Sync`.
//!
//! ```compile_fail
//! let table = moontide::Lua::new().globals();
//! std::thread::spawn(move || table.raw_len());
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod app_data;
mod builder;
mod callback;
mod chunk;
mod convert;
mod error;
mod failure;
mod handles;
mod interrupt;
pub mod jit;
mod lua;
mod panics;
#[cfg(feature = "serde")]
mod serde;
#[allow(unsafe_code)]
mod sharing;
mod stack;
#[allow(unsafe_code)]
mod text;
mod userdata;
mod value;

#[cfg(feature = "serde")]
pub use self::serde::SerializeOptions;
pub use builder::{Builder, StdLib};
pub use chunk::{Chunk, ChunkMode};
pub use convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti, MultiValue, Variadic};
pub use error::{Error, ErrorKind, ExternalResult, Result};
pub use handles::{
    BorrowedBytes, BorrowedStr, Function, LuaString, Pairs, Sequence, Table, Thread, ThreadStatus,
};
pub use interrupt::InterruptHandle;
pub use lua::Lua;
pub use userdata::{
    AnyUserData, MetaMethod, UserData, UserDataFields, UserDataMethods, UserDataRef, UserDataRefMut,
};
pub use value::Value::Nil;
pub use value::{LightUserData, Value};
