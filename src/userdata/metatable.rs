//! The host's access to a userdata's metatable.

use super::AnyUserData;
use super::registry::check_meta_name;
use crate::convert::{FromLua, IntoLua};
use crate::error::{Error, Result};
use crate::handles::Table;

/// The metatable that all userdata of one type share, without its keys `__gc` and `__metatable`.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let token = lua.create_any_userdata(7u8)?;
/// token.metatable()?.set("__len", lua.create_function(|_, ()| Ok(1))?)?;
/// assert_eq!(lua.load("return #...").call::<i64>(token)?, 1);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct UserDataMetatable(Table);

impl AnyUserData {
    /// Its metatable, which scripts cannot get at.
    pub fn metatable(&self) -> Result<UserDataMetatable> {
        let metatable: Option<Table> = self.0.lua.make(|vm| Ok(vm.metatable(self.0.raw(vm)).into()))?;
        metatable.map(UserDataMetatable).ok_or_else(|| Error::runtime("the userdata has no metatable"))
    }
}

impl UserDataMetatable {
    /// The value under `key`.
    pub fn get<V: FromLua>(&self, key: impl AsRef<str>) -> Result<V> {
        check_meta_name(key.as_ref()).and_then(|()| self.0.raw_get(key.as_ref()))
    }

    /// Changes the value under `key`, for all userdata of the type.
    pub fn set(&self, key: impl AsRef<str>, value: impl IntoLua) -> Result<()> {
        check_meta_name(key.as_ref()).and_then(|()| self.0.raw_set(key.as_ref(), value))
    }

    /// Whether there is a value under `key`.
    pub fn contains(&self, key: impl AsRef<str>) -> Result<bool> {
        self.get::<crate::Value>(key).map(|value| !value.is_nil())
    }
}
