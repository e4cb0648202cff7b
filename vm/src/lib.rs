//! The Lua 5.4 virtual machine: compiler, interpreter, heap and standard library.
//!
//! This crate is the inside of moontide. Its values are raw pointers that follow the rules in
//! [`value`] and [`host`]; programs that embed Lua use the `moontide` crate, whose handles are safe.
//! It knows nothing of the JIT but the interface in [`tier`].

// The modules that allow it are those that know the layout of objects, or talk to the system or to compiled code.
#![deny(unsafe_code)]

mod allowance;
pub mod bytecode;
#[expect(unsafe_code)]
mod bytes;
pub mod compiler;
mod debug;
pub mod dump;
mod embedding;
mod error;
mod gc;
#[expect(unsafe_code)]
pub mod heap;
pub mod host;
mod interpreter;
mod names;
pub mod number;
#[expect(unsafe_code)]
pub mod object;
mod os;
pub mod profile;
pub mod sampling;
mod signals;
pub mod stdlib;
#[expect(unsafe_code)]
pub mod table;
#[expect(unsafe_code)]
pub mod tier;
#[expect(unsafe_code)]
pub mod value;
mod vm;
pub mod watch;

pub use debug::Activation;
pub use embedding::Caught;
pub use error::{Result, Throw};
pub use gc::{GcMode, GcParameters, Roots, Ticket};
pub use host::{Call, HostFn, Return};
pub use interpreter::{Hook, HookMask, Outcome, int_loop_limit, to_close};
pub use names::{Event, Names};
pub use object::{Closure, HostFunction, Intrinsic, Members, Proto, Status, Str, Thread, Userdata, VarCell};
pub use signals::{Signal, Signals};
pub use table::Table;
pub use value::{Tag, TagSet, Unpacked, Value};
pub use vm::{Vm, WarningHandler};
