//! Lua's values and objects, and the collector that frees them: the second layer of the VM.
//!
//! This layer runs no Lua code and raises no Lua error. It is **raw**: a [`Value`] or a handle such
//! as [`Table`] is a bare pointer that does not keep its object alive, and [`Heap::new`] states the
//! rules for using one. Only the interpreter and the JIT use this crate. All other code gets values
//! from `moontide_vm`, where the compiler enforces those rules.

mod compiled;
mod field;
pub mod gc;
mod heap;
pub mod memory;
pub mod names;
pub mod object;
pub mod profile;
pub mod signals;
pub mod table;
pub mod value;
pub mod watch;

pub use field::{Field, Holds};
pub use heap::Heap;
pub use names::{Event, Names};
pub use object::{Closure, HostFunction, Intrinsic, Proto, Status, Str, Thread, Userdata, VarCell};
pub use signals::{Signal, Signals};
pub use table::Table;
pub use value::{Tag, TagSet, Unpacked, Value};
