//! The C API of Lua 5.4, binary-compatible with PUC Lua's on Linux.
//!
//! Linking this crate defines every symbol of `lua.h`, `lauxlib.h` and `lualib.h`. An executable
//! also has to export them to the modules that it loads, with the linker's option
//! `--export-dynamic-symbol=lua*`.
//!
//! # How it is built
//!
//! The functions in `api` and `auxiliary` stand on the safe host interface of `moontide_vm`. They
//! are written as safe Rust but cannot be called from Rust: their only callers are in C, and are
//! trusted to follow Lua's manual. Three rules keep the rest sound.
//!
//! - C code is always called through `State::call_c`, which sets a landing for the jump in `jump`.
//! - A function does its work in a closure, which returns an error like any Rust code. Only then
//!   does `State::with` jump, so no frame that it skips has anything to drop.
//! - No value is held in Rust while C code runs, since that may pop or overwrite its slots.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod abi;
mod allocator;
mod api;
mod auxiliary;
mod builtins;
mod functions;
mod hook_requests;
mod indices;
mod jump;
mod libraries;
mod names;
mod state;
mod variadic;

/// Lets `require` and `package.loadlib` load C modules into this VM.
///
/// # Errors
///
/// If the VM is being dropped.
///
/// # Safety
///
/// Scripts can then run any native code that they can name, so they must be trusted like the host.
pub unsafe fn allow_c_modules(lua: &moontide::Lua) -> moontide::Result<()> {
    lua.extend(|vm| {
        libraries::allow_loading(vm);
        Ok(())
    })
}
