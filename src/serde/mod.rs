//! Conversions for any type that implements serde's traits.

mod de;
mod markers;
mod ser;

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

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
        de::from_value(self, value)
    }
}
