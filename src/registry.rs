//! Values that the host keeps in a VM, under a key or a name.

use std::fmt;

use moontide_vm::Ticket;

use crate::convert::{FromLua, IntoLua};
use crate::error::{Error, Result};
use crate::lua::Lua;

/// Keeps any value alive in its VM, until the key is dropped. Unlike a handle, it is always `Send`
/// and `Sync`, and needs the [`Lua`] to be of use.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let key = lua.create_registry_value("kept")?;
/// let key = std::thread::spawn(move || key).join().unwrap();
/// assert_eq!(lua.registry_value::<String>(&key)?, "kept");
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct RegistryKey(pub(crate) Ticket);

impl fmt::Debug for RegistryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryKey").finish_non_exhaustive()
    }
}

impl Lua {
    /// Keeps `value` where scripts cannot reach it.
    pub fn create_registry_value(&self, value: impl IntoLua) -> Result<RegistryKey> {
        self.through_stack(value)
    }

    /// The value that `key` keeps.
    pub fn registry_value<T: FromLua>(&self, key: &RegistryKey) -> Result<T> {
        self.through_stack(key)
    }

    /// Makes `key` keep another value.
    pub fn replace_registry_value(&self, key: &mut RegistryKey, value: impl IntoLua) -> Result<()> {
        self.check_key(key)?;
        *key = self.create_registry_value(value)?;
        Ok(())
    }

    /// Drops `key`, and fails if it was not this VM's.
    pub fn remove_registry_value(&self, key: RegistryKey) -> Result<()> {
        self.check_key(&key)
    }

    /// Whether this VM made `key`.
    pub fn owns_registry_value(&self, key: &RegistryKey) -> bool {
        self.check_key(key).is_ok()
    }

    fn check_key(&self, key: &RegistryKey) -> Result<()> {
        self.with_vm(|vm| vm.redeem(&key.0).map(drop))?.ok_or_else(Error::foreign_handle)
    }

    /// Stores `value` in Lua's registry, which scripts reach only through `debug`.
    pub fn set_named_registry_value(&self, name: &str, value: impl IntoLua) -> Result<()> {
        self.operate((name, value), |vm, slot| {
            vm.raw_set(vm.registry(), vm.slot(slot), vm.slot(slot + 1)).map(|()| slot)
        })
    }

    /// What the registry has under `name`, or nil.
    pub fn named_registry_value<T: FromLua>(&self, name: &str) -> Result<T> {
        self.operate(name, |vm, slot| Ok(vm.push(vm.raw_get(vm.registry(), vm.slot(slot)))))
    }

    /// Removes `name` from the registry.
    pub fn unset_named_registry_value(&self, name: &str) -> Result<()> {
        self.set_named_registry_value(name, crate::Nil)
    }
}
