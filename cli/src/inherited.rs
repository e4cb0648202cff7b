//! Keeps two things that the process inherits, and that Rust's runtime changes before `main`.
//!
//! The runtime ignores SIGPIPE, so `moontide script.lua | head` would not end. It also opens
//! `/dev/null` in place of a closed standard descriptor, so writes to that would seem to succeed.

use moontide_platform::process::keep_inheritance;
pub(crate) use moontide_platform::process::restore_sigpipe;

/// The loader calls the functions in this section before the runtime starts.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_RUNTIME: extern "C" fn() = keep_inheritance;
