//! Conversions for any type that implements serde's traits.

mod de;
mod markers;
mod ser;
mod serializable;

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::serializable::SerializableValue;
use crate::convert::too_deep;
use crate::error::{Error, Result};
use crate::lua::Lua;
use crate::value::Value;

/// How many tables may be inside one another.
const MAX_DEPTH: u32 = 128;

fn deeper(depth: u32) -> Result<u32> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(too_deep()) }
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(message: T) -> Error {
        Error::misfit(message)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Error {
        Error::misfit(message)
    }
}

/// What [`Lua::to_value_with`] adds to plain Lua data. All of it is on at first, and without it
/// [`Lua::from_value`] may read back something else.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let options = moontide::SerializeOptions::new().serialize_none_to_null(false);
/// assert!(lua.to_value_with(&None::<i64>, options)?.is_nil());
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SerializeOptions {
    marks_tables: bool,
    none_is_null: bool,
    unit_is_null: bool,
}

impl SerializeOptions {
    /// The settings of [`Lua::to_value`].
    pub const fn new() -> Self {
        SerializeOptions { marks_tables: true, none_is_null: true, unit_is_null: true }
    }

    /// Whether lists get [`Lua::array_metatable`], and maps that look like lists a marker of their own.
    pub const fn set_array_metatable(self, enabled: bool) -> Self {
        SerializeOptions { marks_tables: enabled, ..self }
    }

    /// Whether `None` becomes [`Lua::null`], or else nil.
    pub const fn serialize_none_to_null(self, enabled: bool) -> Self {
        SerializeOptions { none_is_null: enabled, ..self }
    }

    /// Whether `()` and unit structs become [`Lua::null`], or else nil.
    pub const fn serialize_unit_to_null(self, enabled: bool) -> Self {
        SerializeOptions { unit_is_null: enabled, ..self }
    }
}

impl Default for SerializeOptions {
    fn default() -> Self {
        SerializeOptions::new()
    }
}

/// How [`Lua::from_value_with`] reads Lua data.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let options = moontide::DeserializeOptions::new().deny_unsupported_types(false);
/// let json: serde_json::Value = lua.from_value_with(lua.load("{n = 1, f = print}").eval()?, options)?;
/// assert_eq!(json.to_string(), r#"{"n":1}"#);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct DeserializeOptions {
    denies_unsupported_types: bool,
    denies_recursive_tables: bool,
    sorts_keys: bool,
    empty_table_is_list: bool,
}

impl DeserializeOptions {
    /// The settings of [`Lua::from_value`].
    pub const fn new() -> Self {
        DeserializeOptions {
            denies_unsupported_types: true,
            denies_recursive_tables: true,
            sorts_keys: false,
            empty_table_is_list: false,
        }
    }

    /// Whether a function, coroutine or userdata is an error, as at first, or else counts as nil.
    pub const fn deny_unsupported_types(self, enabled: bool) -> Self {
        DeserializeOptions { denies_unsupported_types: enabled, ..self }
    }

    /// Whether a table inside itself is an error, as at first, or else counts as nil there.
    pub const fn deny_recursive_tables(self, enabled: bool) -> Self {
        DeserializeOptions { denies_recursive_tables: enabled, ..self }
    }

    /// Whether a map's keys come in order: booleans, numbers, then strings. At first they do not.
    pub const fn sort_keys(self, enabled: bool) -> Self {
        DeserializeOptions { sorts_keys: enabled, ..self }
    }

    /// Whether `{}` is a list for a type that takes both lists and maps. At first it is a map.
    pub const fn encode_empty_tables_as_array(self, enabled: bool) -> Self {
        DeserializeOptions { empty_table_is_list: enabled, ..self }
    }
}

impl Default for DeserializeOptions {
    fn default() -> Self {
        DeserializeOptions::new()
    }
}

impl Lua {
    /// Converts a Rust value to Lua data, which [`Lua::from_value`] reads back equal. Needs the
    /// feature `serde`.
    ///
    /// Structs and maps become tables, lists and tuples tables with [`Lua::array_metatable`], and
    /// `None` and `()` [`Lua::null`]. An enum's variant becomes its name, or `{Name = contents}` if it
    /// has any. What would not come back is an error: an integer outside the range of `i64`, a key that
    /// is NaN or equal to another, and a `Some` of something that is null itself.
    pub fn to_value<T: Serialize + ?Sized>(&self, value: &T) -> Result<Value> {
        self.to_value_with(value, SerializeOptions::new())
    }

    /// [`Lua::to_value`] with a choice of nil for null, and of lists without a metatable.
    pub fn to_value_with<T: Serialize + ?Sized>(
        &self,
        value: &T,
        options: SerializeOptions,
    ) -> Result<Value> {
        ser::to_value(self, value, options)
    }

    /// The reverse of [`Lua::to_value`], for which nil is as good as null. It uses no metamethods, and
    /// an error names the key at which it happened. Needs the feature `serde`.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// #[derive(serde::Deserialize, Debug)]
    /// struct Server {
    ///     ports: Vec<u16>,
    /// }
    ///
    /// let error = lua.from_value::<Server>(lua.load("{ports = {80, 'http'}}").eval()?).unwrap_err();
    /// assert_eq!(error.to_string(), r#"ports[2]: invalid type: string "http", expected u16"#);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn from_value<T: DeserializeOwned>(&self, value: Value) -> Result<T> {
        self.from_value_with(value, DeserializeOptions::new())
    }

    /// [`Lua::from_value`] with options.
    pub fn from_value_with<T: DeserializeOwned>(
        &self,
        value: Value,
        options: DeserializeOptions,
    ) -> Result<T> {
        de::read(self, value, options, |deserializer| T::deserialize(deserializer))
    }
}
