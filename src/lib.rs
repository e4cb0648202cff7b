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
//! - [`Lua::scope`] lends local variables to scripts.
//!
//! # Features
//!
//! - `jit`, which is on by default: the optimizing compiler, and the module `jit` with its settings
//!   and statistics. Without it, all code is interpreted.
//! - `async`: `Lua::create_async_function`, `Function::call_async` and their like, for any executor.
//! - `send`: see below.
//! - `serde`: `Lua::to_value`, `Lua::from_value`, and `Serialize` for values.
//!
//! # Threads
//!
//! A VM and its handles stay on the thread that made them, so closures and userdata need not be
//! `Send`. [`Builder`], [`Error`] and [`InterruptHandle`] are `Send` and `Sync`.
//!
//! With the feature `send`, so are a VM and its handles. Each use then takes the VM's lock, and what the
//! VM holds must be [`MaybeSend`]. Only then does this compile:
//!
#![cfg_attr(feature = "send", doc = "```")]
#![cfg_attr(not(feature = "send"), doc = "```compile_fail")]
//! let table = moontide::Lua::new().globals();
//! std::thread::spawn(move || table.raw_len());
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod app_data;
#[cfg(feature = "async")]
mod asynchronous;
mod builder;
mod callback;
mod chunk;
mod collector;
mod convert;
mod debug;
mod error;
mod failure;
mod handles;
mod hooks;
mod interrupt;
#[cfg(feature = "jit")]
pub mod jit;
mod lua;
mod modules;
mod native;
#[allow(unsafe_code)]
mod owned;
mod panics;
pub mod prelude;
mod registry;
#[allow(unsafe_code)]
mod scope;
#[cfg(feature = "serde")]
mod serde;
#[allow(unsafe_code)]
mod sharing;
mod stack;
#[allow(unsafe_code)]
mod text;
#[allow(unsafe_code)]
mod threading;
mod userdata;
mod value;

#[cfg(feature = "serde")]
pub use self::serde::{DeserializeOptions, SerializableValue, SerializeOptions};
pub use app_data::{AppDataRef, AppDataRefMut};
#[cfg(feature = "async")]
pub use asynchronous::{AsyncCallFuture, AsyncThread};
pub use bstr::{BStr, BString};
pub use builder::{Builder, StdLib};
pub use chunk::{Chunk, ChunkMode};
pub use convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti, MultiValue, Variadic};
pub use debug::{Debug, DebugEvent, DebugNames, DebugSource, DebugStack, FunctionInfo};
#[doc(no_inline)]
pub use either::Either;
pub use error::{Error, ErrorContext, ErrorKind, ExternalError, ExternalResult, Result};
pub use handles::{
    BorrowedBytes, BorrowedStr, Function, LuaString, ObjectLike, Pairs, Sequence, Table, Thread, ThreadStatus,
};
pub use hooks::{HookTriggers, VmState};
pub use interrupt::InterruptHandle;
pub use lua::{Lua, WeakLua};
pub use native::{LuaNativeFn, LuaNativeFnMut};
pub use registry::RegistryKey;
pub use scope::Scope;
pub use threading::{MaybeSend, MaybeSync};
pub use userdata::{
    AnyUserData, MetaMethod, PlainField, PlainNumber, UserData, UserDataFields, UserDataMetatable,
    UserDataMethods, UserDataRef, UserDataRefMut, UserDataRegistry,
};
pub use value::Value::Nil;
pub use value::{Integer, LightUserData, Number, Value};
