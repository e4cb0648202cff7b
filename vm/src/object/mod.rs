//! The heap objects other than tables.

mod cell;
mod function;
mod proto;
mod stack;
mod string;
mod thread;
mod userdata;

pub use cell::{CellObject, VarCell};
pub(crate) use function::HostBody;
pub use function::{Closure, ClosureObject, HostFunction, HostObject, Intrinsic};
pub use proto::{Op, Proto, ProtoObject, SharedCell, TableSite};
pub(crate) use stack::{Frame, FrameKind, MAX_FRAME_SLOTS, Role, Stack};
pub(crate) use string::Interner;
pub use string::{Str, StrObject};
pub use thread::{Status, Thread, ThreadObject};
pub use userdata::{Members, Userdata, UserdataObject};
