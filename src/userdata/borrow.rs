//! Borrows of the value in a userdata, which may outlast the userdata.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::cell::{Borrow, SharedCell, Typed};
use crate::convert::{FromLua, from_lua};
use crate::error::Result;
use crate::lua::Lua;
use crate::stack::Raw;
use crate::threading::DropsLocked;
use crate::value::Value;

from_lua!([T: 'static] Typed<SharedCell, T> => |raw| Typed::find(raw));

/// A shared borrow of a userdata's value. As a callback's parameter it accepts a userdata of type `T`.
///
/// ```
/// # let lua = moontide::Lua::new();
/// struct Door(bool);
/// impl moontide::UserData for Door {}
///
/// let is_open = lua.create_function(|_, door: moontide::UserDataRef<Door>| Ok(door.0))?;
/// assert!(is_open.call::<bool>(Door(true))?);
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct UserDataRef<T: 'static>(DropsLocked<Borrow<SharedCell, T, false>>);

/// An exclusive borrow of a userdata's value. As a callback's parameter it accepts a userdata of type `T`.
///
/// ```
/// # let lua = moontide::Lua::new();
/// struct Door(bool);
/// impl moontide::UserData for Door {}
///
/// let open = lua.create_function(|_, mut door: moontide::UserDataRefMut<Door>| Ok(door.0 = true))?;
/// let door = lua.create_userdata(Door(false))?;
/// open.call::<()>(&door)?;
/// assert!(door.borrow::<Door>()?.0);
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct UserDataRefMut<T: 'static>(DropsLocked<Borrow<SharedCell, T, true>>);

macro_rules! borrows {
    ($($name:ident)*) => {$(
        from_lua!([T] $name<T> => |raw| {
            Ok($name(DropsLocked::new(raw.lua, Typed::find_owned(raw)?.borrow()?)))
        });

        // SAFETY: the cell's counts change only during a conversion, which has locked the VM, and under the
        // same lock when this is dropped. In between, this acts as an `Arc<T>` or a `&mut T`.
        #[cfg(feature = "send")]
        unsafe impl<T: Send + Sync> Send for $name<T> {}
        // SAFETY: as above.
        #[cfg(feature = "send")]
        unsafe impl<T: Send + Sync> Sync for $name<T> {}

        impl<T> Deref for $name<T> {
            type Target = T;

            #[inline(always)]
            fn deref(&self) -> &T {
                &self.0
            }
        }

        impl<T: fmt::Debug> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: fmt::Display> fmt::Display for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }
    )*};
}

borrows!(UserDataRef UserDataRefMut);

impl<T> DerefMut for UserDataRefMut<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
