//! `Serialize` for Lua values: what the deserializer reads is passed on to any serializer.

use serde::ser::{Error as _, Serialize, Serializer};

use super::{DeserializeOptions, de};
use crate::handles::{LuaString, Table};
use crate::value::Value;

/// A value with options for how it is serialized. Needs the feature `serde`.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let value: moontide::Value = lua.load("{b = {1, 2}, a = true, c = print}").eval()?;
/// assert!(serde_json::to_string(&value).is_err());
/// let lenient = value.to_serializable().deny_unsupported_types(false).sort_keys(true);
/// assert_eq!(serde_json::to_string(&lenient).unwrap(), r#"{"a":true,"b":[1,2]}"#);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SerializableValue<'a> {
    value: &'a Value,
    options: DeserializeOptions,
}

macro_rules! options {
    ($($name:ident)*) => {$(
        #[doc = concat!("See [`DeserializeOptions::", stringify!($name), "`].")]
        pub const fn $name(self, enabled: bool) -> Self {
            SerializableValue { options: self.options.$name(enabled), ..self }
        }
    )*};
}

impl SerializableValue<'_> {
    options!(deny_unsupported_types deny_recursive_tables sort_keys encode_empty_tables_as_array);
}

impl Value {
    /// This value, ready to be given options for `Serialize`. Needs the feature `serde`.
    pub fn to_serializable(&self) -> SerializableValue<'_> {
        SerializableValue { value: self, options: DeserializeOptions::new() }
    }
}

impl Serialize for SerializableValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Boolean(value) => serializer.serialize_bool(*value),
            Value::Integer(value) => serializer.serialize_i64(*value),
            Value::Number(value) => serializer.serialize_f64(*value),
            Value::String(string) => string.serialize(serializer),
            Value::Table(table) => de::read(&table.0.lua, self.value.clone(), self.options, |deserializer| {
                Ok(serde_transcode::transcode(deserializer, serializer))
            })
            .map_err(S::Error::custom)?,
            other if de::is_unsupported(other) && self.options.denies_unsupported_types => {
                Err(S::Error::custom(format_args!("cannot serialize a {}", other.type_name())))
            }
            _ => serializer.serialize_unit(),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_serializable().serialize(serializer)
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Value::Table(self.clone()).serialize(serializer)
    }
}

impl Serialize for LuaString {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.try_bytes().map_err(S::Error::custom)?;
        match str::from_utf8(&bytes) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.serialize_bytes(&bytes),
        }
    }
}
