//! Running Lua code: the third layer of the VM, above `moontide_bytecode` and `moontide_heap`.
//!
//! It has two faces, and everything else in it is private.
//!
//! - The [`host`] interface, which this root exports, is safe. The standard library, the Rust API and
//!   the C API stand on it.
//! - The [`tier`] interface is raw. It is the JIT's view.
//!
//! Behind both is the `Machine`. Its modules are **raw** too: they hold the heap's bare values, and
//! keep by hand to the rule that those are valid only until the next safepoint.
//!
//! Programs that embed Lua use the `moontide` crate.

#![deny(unsafe_code)]

mod allowance;
mod collection;
mod debug;
mod error;
mod frames;
#[expect(unsafe_code)]
pub mod host;
mod interpreter;
mod machine;
mod sampling;
#[expect(unsafe_code)]
pub mod tier;
mod warnings;

pub use error::{Result, Throw};
pub use host::*;
pub use interpreter::HookEvent;
pub use moontide_heap::gc::{GcMode, GcParameters, Ticket};
pub use moontide_heap::memory::{Lender, Reservation};
pub use moontide_heap::object::{Access, ClassId, HookMask, NumberType};
pub use moontide_heap::{Event, Intrinsic, Signal, Signals, Status, Tag};
pub use warnings::WarningHandler;
