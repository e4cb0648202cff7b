//! The Lua 5.4 virtual machine.

pub mod bytecode;
pub mod compiler;
pub mod dump;
pub mod number;
