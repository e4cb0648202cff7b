//! Lua source and stored dumps to bytecode: the lowest layer of the VM.
//!
//! Its result, a [`Chunk`], is plain data. Nothing here knows of a heap or of running code.
//!
//! ```
//! let chunk = moontide_bytecode::compiler::compile(b"return 1 + 2", b"=example").unwrap();
//! let stored = moontide_bytecode::dump::dump(&chunk, 0, false);
//! assert_eq!(moontide_bytecode::dump::undump(&stored, b"=example").unwrap().to_string(), chunk.to_string());
//! ```

#![deny(unsafe_code)]

mod allowance;
#[expect(unsafe_code)]
pub mod bytes;
mod code;
pub mod compiler;
mod display;
pub mod dump;
mod liveness;
mod names;
pub mod number;
mod operands;
mod reg_set;
mod strings;
mod variables;
mod verify;

pub use allowance::Allowance;
pub use code::*;
pub use display::Listing;
pub use liveness::Liveness;
pub use names::{
    VariableName, describe_callee, describe_register, describe_upvalue, function_name, local_name,
    short_source,
};
pub use operands::{Access, CompareOp, Comparison, Operand};
pub use reg_set::RegSet;
pub use strings::Strings;
pub use variables::{VariableId, upvalue_variables};
pub use verify::verify_within;
pub use verify::{VerifyError, verify};
