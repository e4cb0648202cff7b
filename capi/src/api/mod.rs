//! The functions of `lua.h` (manual §4.6 and §4.7), by subject.

pub(crate) mod calls;
mod chunks;
mod collector;
mod debug;
pub(crate) mod format;
pub(crate) mod hooks;
pub(crate) mod lifetime;
mod operators;
pub(crate) mod pushing;
pub(crate) mod reading;
mod stack;
pub(crate) mod tables;
pub(crate) mod threads;
mod upvalues;
pub(crate) mod warnings;

pub(crate) use chunks::load_protected;
