//! Tells a list from a set or a map, before anything in the table is converted.

use crate::error::{Error, Result};
use crate::handles::{FIRST_POSITION, Table};
use crate::value::Value;

/// What one pass over a table's entries has found.
pub(crate) struct Survey {
    pub entries: usize,
    /// The greatest key that is a positive integer, or zero.
    pub last_index: usize,
    /// The first key that is not a positive integer.
    pub other_key: Option<Value>,
    pub has_only_booleans: bool,
}

impl Survey {
    pub(crate) fn of(table: &Table) -> Result<Survey> {
        let lua = &table.0.lua;
        lua.with_vm(|vm| {
            let mut survey = Survey { entries: 0, last_index: 0, other_key: None, has_only_booleans: true };
            let mut position = FIRST_POSITION;
            while let Some((key, value, next)) = vm.entry_at(table.raw(vm), position) {
                match key.as_int() {
                    Some(index @ 1..) => survey.last_index = survey.last_index.max(index as usize),
                    _ => _ = survey.other_key.get_or_insert_with(|| Value::rooted(lua, vm, key)),
                }
                survey.has_only_booleans &= matches!(value.unpack(), moontide_vm::Unpacked::Bool(_));
                survey.entries += 1;
                position = next;
            }
            survey
        })
    }

    /// The length of the table as a list, which may have holes but no other keys.
    pub(crate) fn list_length(&self) -> Result<usize> {
        match &self.other_key {
            None => Ok(self.last_index),
            Some(key) => {
                Err(Error::conversion("list", &format!("a table with the key {}", describe_key(key))))
            }
        }
    }
}

/// A key as messages show it: a name, or anything else in brackets.
pub(crate) fn describe_key(key: &Value) -> String {
    const LONGEST_NAME: usize = 60;
    match key {
        Value::String(name) => name.try_bytes().map_or_else(
            |error| error.to_string(),
            |bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_NAME)]).into_owned(),
        ),
        Value::Integer(index) => format!("[{index}]"),
        Value::Number(number) => format!("[{number}]"),
        key => format!("[{}]", key.type_name()),
    }
}
