//! The heap objects other than tables.

mod cell;
mod class;
mod frame;
mod function;
mod proto;
mod stack;
mod string;
mod thread;
mod userdata;

pub use cell::{CellObject, VarCell};
pub use class::{Access, Class, ClassId, Members, NumberType, PlainField};
pub use frame::{Frame, FrameKind, MAX_FRAME_SLOTS, Role};
pub use function::{Closure, ClosureObject, HostCode, HostFunction, HostObject, Intrinsic};
pub use proto::{ChunkObject, Op, Proto, ProtoObject, SharedCell, TableSite};
pub use stack::Stack;
pub(crate) use string::Interner;
pub use string::{Str, StrObject};
pub use thread::{Hook, HookMask, Status, Thread, ThreadObject};
pub use userdata::{Instance, Userdata, UserdataObject};
