//! What Lua data needs in order to say all that serde can: a null, and whether a table is a list.

use std::cell::OnceCell;

use moontide_vm::Event;

use crate::convert::Survey;
use crate::error::{Error, Result};
use crate::handles::{Root, Table};
use crate::lua::Lua;
use crate::value::Value;

/// A metatable that has no effect but to say what a table stands for.
#[derive(Clone, Copy)]
pub(super) enum Marker {
    /// A list, even if it is empty.
    Array,
    /// A map, although its keys are 1, 2 and so on.
    Map,
}

#[derive(Default)]
struct Metatables([OnceCell<Table>; 2]);

impl Marker {
    pub(super) fn metatable(self, lua: &Lua) -> Result<Table> {
        lua.with_vm(|vm| {
            let metatables = vm.state::<Metatables>();
            let cell = &metatables.0[self as usize];
            if let Some(metatable) = cell.get() {
                return Ok(metatable.clone());
            }
            let metatable = vm.new_table();
            // All lists share it, so one script must not be able to change it for the others.
            vm.raw_set(metatable, vm.event_name(Event::Metatable), false)
                .map_err(|_| Error::out_of_memory())?;
            Ok(cell.get_or_init(|| Table(Root::new(lua, vm, metatable))).clone())
        })?
    }
}

/// Whether there are keys, and they are exactly those from 1 to their number.
pub(super) fn looks_like_list(survey: &Survey) -> bool {
    survey.entries > 0 && survey.other_key.is_none() && survey.last_index == survey.entries
}

/// Decides for a type that takes both lists and maps.
pub(super) fn is_list(table: &Table, survey: &Survey) -> Result<bool> {
    let (lua, metatable) = (&table.0.lua, table.metatable()?);
    Ok(match metatable {
        Some(metatable) if metatable == Marker::Array.metatable(lua)? => true,
        Some(metatable) if metatable == Marker::Map.metatable(lua)? => false,
        _ => looks_like_list(survey),
    })
}

impl Lua {
    /// [`Value::NULL`], which [`Lua::to_value`] writes for `None` and `()`. Give it to scripts under
    /// a name, so that they can compare with it. Needs the feature `serde`.
    pub fn null(&self) -> Value {
        Value::NULL
    }

    /// The metatable that [`Lua::to_value`] gives to lists. It tells [`Lua::from_value`] that an empty
    /// table is no map, where the type does not. Scripts cannot read or replace it, but can set it if
    /// the host gives it to them. Needs the feature `serde`.
    pub fn array_metatable(&self) -> Table {
        Marker::Array.metatable(self).unwrap_or_else(|error| panic!("{error}"))
    }
}
