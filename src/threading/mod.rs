//! All that the feature `send` changes: a lock around each VM, and bounds on what a VM may hold.
//!
//! The VM is written for one thread, and counts references without atomics. Such a structure may
//! move between threads as a whole, provided that nothing in it is tied to a thread and that all of
//! it is used under one lock.
//!
//! - *Nothing is tied to a thread between calls.* Native stacks and the compilers' workspaces are
//!   borrowed from the running thread for one call. The host's closures and values are [`MaybeSend`],
//!   except for the closures of a scope, which holds the lock until it has dropped them.
//! - *All of it is used under the lock.* The VM is reached only through [`Lock`]. The `Rc`s that
//!   leave it, in handles, borrows and futures, are wrapped in [`DropsLocked`].
//!
//! The lock is reentrant, since callbacks use the VM that calls them. Without the feature, each of
//! these types is its contents and nothing more.

#[cfg_attr(feature = "send", path = "multiple.rs")]
#[cfg_attr(not(feature = "send"), path = "single.rs")]
mod chosen;

pub(crate) use chosen::{Counted, DropsLocked, Lock, Locked};

/// ```
/// use moontide::{Function, Lua, MaybeSend, Result};
///
/// fn counter(lua: &Lua, mut next: impl FnMut() -> i64 + MaybeSend + 'static) -> Result<Function> {
///     lua.create_function_mut(move |_, ()| Ok(next()))
/// }
/// ```
pub use chosen::MaybeSend;

/// ```
/// use moontide::{MaybeSend, MaybeSync, UserData};
///
/// struct Opaque<T>(T);
/// impl<T: MaybeSend + MaybeSync + 'static> UserData for Opaque<T> {}
/// ```
pub use chosen::MaybeSync;
