//! Conversions for any type that implements serde's traits.

mod de;
mod ser;

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};
use crate::lua::Lua;
use crate::value::Value;

/// Conversions recurse, so this bounds their native stack, and ends a table that contains itself.
const MAX_DEPTH: u32 = 128;

fn deeper(depth: u32) -> Result<u32> {
    if depth < MAX_DEPTH {
        Ok(depth + 1)
    } else {
        Err(refusal("tables are nested too deeply, or form a cycle"))
    }
}

fn refusal(message: impl Display) -> Error {
    Error::new(ErrorKind::Conversion, message.to_string())
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(message: T) -> Error {
        refusal(message)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Error {
        refusal(message)
    }
}

impl Lua {
    /// Converts a Rust value to plain Lua data. Needs the feature `serde`.
    ///
    /// Structs, maps, lists and tuples become tables, and `None` and `()` nil. An enum's variant
    /// becomes its name, or `{Name = contents}` if it has any.
    pub fn to_value<T: Serialize + ?Sized>(&self, value: &T) -> Result<Value> {
        value.serialize(ser::Serializer { lua: self, depth: 0 })
    }

    /// The reverse of [`Lua::to_value`]. It uses no metamethods, and an error names the key at
    /// which it happened. Needs the feature `serde`.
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
        de::from_value(value)
    }
}
