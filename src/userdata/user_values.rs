//! Lua values that a userdata keeps alive, and that the collector traces.
//!
//! The VM gives each of the host's userdata room for one value. That is a table of all its user
//! values by number or name, which is made when the first is set.

use moontide_vm::{self as vm, Vm};

use super::AnyUserData;
use crate::convert::{FromLua, IntoLua};
use crate::error::{Error, Result};

impl AnyUserData {
    /// Has the userdata keep `value`, which scripts cannot reach through it. Unlike a handle inside
    /// the Rust value, it may lead back to the userdata without keeping that from being collected.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// struct Button;
    /// impl moontide::UserData for Button {}
    ///
    /// let button = lua.create_userdata(Button)?;
    /// let on_click: moontide::Function = lua.load("local b = ... return function() return b end").call(&button)?;
    /// button.set_user_value(on_click)?;
    /// assert_eq!(button.user_value::<moontide::Function>()?.call::<moontide::AnyUserData>(())?, button);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn set_user_value(&self, value: impl IntoLua) -> Result<()> {
        self.set_nth_user_value(1, value)
    }

    /// What [`AnyUserData::set_user_value`] was given last, or nil.
    pub fn user_value<V: FromLua>(&self) -> Result<V> {
        self.nth_user_value(1)
    }

    /// Sets one of the numbered user values, from 1 to 65,535. [`AnyUserData::set_user_value`] sets the first.
    pub fn set_nth_user_value(&self, n: usize, value: impl IntoLua) -> Result<()> {
        self.store_user_value(checked_number(n)?, value)
    }

    /// The user value `n`, or nil.
    pub fn nth_user_value<V: FromLua>(&self, n: usize) -> Result<V> {
        self.load_user_value(checked_number(n)?)
    }

    /// Sets a user value that has a name in place of a number.
    pub fn set_named_user_value(&self, name: &str, value: impl IntoLua) -> Result<()> {
        self.store_user_value(name, value)
    }

    /// The user value called `name`, or nil.
    pub fn named_user_value<V: FromLua>(&self, name: &str) -> Result<V> {
        self.load_user_value(name)
    }

    fn store_user_value(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.0.lua.operate((key, value), |vm, slot| {
            let (userdata, table) = self.user_values(vm)?;
            let table = table.unwrap_or_else(|| vm.new_table());
            vm.set_user_value(userdata, 1, table.into());
            vm.raw_set(table, vm.slot(slot), vm.slot(slot + 1)).map(|()| slot)
        })
    }

    fn load_user_value<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.0.lua.operate(key, |vm, slot| {
            let (_, table) = self.user_values(vm)?;
            Ok(vm.push(table.map(|table| vm.raw_get(table, vm.slot(slot)))))
        })
    }

    fn user_values<'a>(&self, vm: &'a Vm) -> vm::Result<(vm::Userdata<'a>, Option<vm::Table<'a>>)> {
        let userdata = self.0.raw(vm).as_userdata().expect("a userdata's handle");
        // The user values of a block belong to the C code that made it.
        match vm.user_value(userdata, 1).filter(|_| userdata.block().is_none()) {
            Some(table) => Ok((userdata, table.as_table())),
            None => Err(vm.runtime_error("only a userdata that the host has made can have user values")),
        }
    }
}

fn checked_number(n: usize) -> Result<u16> {
    u16::try_from(n).ok().filter(|&n| n > 0).ok_or_else(|| Error::runtime("user value index out of bounds"))
}
