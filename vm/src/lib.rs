//! The Lua 5.4 virtual machine: compiler, interpreter, heap and standard library.
//!
//! This crate is the inside of moontide. Its values are raw pointers that follow the rules in
//! [`value`] and [`host`]; programs that embed Lua use the `moontide` crate, whose handles are safe.
//! It knows nothing of the JIT but the interface in [`tier`].

// The modules that allow it are those that know the layout of objects, or talk to the system or to compiled code.
#![deny(unsafe_code)]

mod allowance;
mod collection;
mod debug;
mod embedding;
mod error;
pub mod frames;
pub mod host;
mod interpreter;
pub mod sampling;
pub mod stdlib;
#[expect(unsafe_code)]
pub mod tier;
mod vm;

pub use debug::Activation;
pub use embedding::Caught;
pub use error::{Result, Throw};
pub use host::{Call, HostFn, Return};
pub use interpreter::{Outcome, int_loop_limit, to_close};
pub use moontide_heap::gc::{GcMode, GcParameters, Roots, Ticket};
pub use moontide_heap::names::{Event, Names};
pub use moontide_heap::object::{
    Closure, Hook, HookMask, HostFunction, Intrinsic, Members, Proto, Status, Str, Thread, Userdata, VarCell,
};
pub use moontide_heap::signals::{Signal, Signals};
pub use moontide_heap::table::Table;
pub use moontide_heap::value::{Tag, TagSet, Unpacked, Value};
pub use vm::{Vm, WarningHandler};
