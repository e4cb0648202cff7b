//! Conversions between Rust values and Lua values.
//!
//! Each trait has a hidden shortcut that works on the VM's stack. These take no `self` and have
//! reserved names, so that importing a trait changes the meaning of no call in the host's code.

mod collections;
mod limits;
mod multi;
mod single;
mod survey;

pub(crate) use limits::{Meters, Reading, Writing, map_bytes};

#[cfg(feature = "serde")]
pub(crate) use limits::{on_own_stack, too_deep};
pub(crate) use multi::IfAny;
pub use multi::{MultiValue, Variadic};
pub(crate) use single::from_lua;
#[cfg(feature = "serde")]
pub(crate) use single::narrow_float;
pub(crate) use survey::Survey;
#[cfg(feature = "serde")]
pub(crate) use survey::describe_key;

use crate::error::{ErrorKind, Result};
use crate::handles::LuaString;
use crate::lua::Lua;
use crate::stack::{Raw, Stack, Values};
use crate::value::Value;

/// A Rust value that becomes one Lua value.
///
/// `None` becomes nil, vectors and maps become tables, and a [`UserData`](crate::UserData) a
/// userdata. What Lua cannot hold is an error: an integer outside the range of `i64`, a nil at the
/// end of a list or as a map's value, and two keys that are equal in Lua.
///
/// ```
/// use moontide::{IntoLua, Lua, Result, Value};
///
/// struct Color(u8, u8, u8);
///
/// impl IntoLua for Color {
///     fn into_lua(self, lua: &Lua) -> Result<Value> {
///         format!("#{:02x}{:02x}{:02x}", self.0, self.1, self.2).into_lua(lua)
///     }
/// }
///
/// assert_eq!(Lua::new().load("return (...):upper()").call::<String>(Color(255, 0, 10))?, "#FF000A");
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait IntoLua: Sized {
    /// Makes the Lua value.
    fn into_lua(self, lua: &Lua) -> Result<Value>;

    /// A shortcut that makes no handle.
    #[doc(hidden)]
    #[inline]
    fn __push_to_lua(value: Self, stack: Stack<'_>) -> Result<()> {
        Writing::run(stack.0, |_| value.into_lua(stack.0))?.push_to(stack)
    }
}

/// A Rust value that is made from one Lua value.
///
/// Numbers and strings convert to each other as for the standard library's arguments, and `bool`
/// takes any value by its truth. An integer type refuses a fraction or a value out of its range.
///
/// A collection takes all of a table or fails. A list refuses keys other than 1, 2 and so on, and
/// reads a hole as nil. A map refuses two keys that are equal in Rust. A set takes the keys whose
/// values are `true` from a table of booleans, and else the values of a list.
///
/// ```
/// use moontide::{FromLua, Lua, Result, Table, Value};
///
/// struct Size(u32, u32);
///
/// impl FromLua for Size {
///     fn from_lua(value: Value, lua: &Lua) -> Result<Size> {
///         let table = Table::from_lua(value, lua)?;
///         Ok(Size(table.get("width")?, table.get("height")?))
///     }
/// }
///
/// let Size(width, height) = Lua::new().load("{width = 4, height = 3}").eval()?;
/// assert_eq!(width * height, 12);
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait FromLua: Sized {
    /// Makes the Rust value.
    fn from_lua(value: Value, lua: &Lua) -> Result<Self>;

    /// A shortcut that makes no handle.
    #[doc(hidden)]
    #[inline]
    fn __read_from_lua(raw: Raw<'_>) -> Result<Self> {
        let value = raw.into_value()?;
        if value.as_table().is_none() {
            return Self::from_lua(value, raw.lua);
        }
        // The host's `from_lua` may come back here for each of the table's fields, and box the results.
        Reading::table(raw.lua, |reading| {
            reading.count(size_of::<Self>())?;
            Self::from_lua(value, raw.lua)
        })
    }
}

/// Arguments or results that go to Lua: one value, a tuple, `()` or a [`Variadic`].
///
/// A `Result` becomes its values, or nil and its error, as Lua's own functions report a failure.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let find = lua.create_function(|_, ()| Ok(Err::<(i64, i64), _>("not found")))?;
/// assert_eq!(lua.load("local place, why = (...)() return why").call::<String>(find)?, "not found");
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait IntoLuaMulti: Sized {
    /// Makes the Lua values.
    fn into_lua_multi(self, lua: &Lua) -> Result<MultiValue>;

    /// A shortcut that makes no list.
    #[doc(hidden)]
    #[inline]
    fn __push_all_to_lua(values: Self, stack: Stack<'_>) -> Result<()> {
        stack.push_all(values.into_lua_multi(stack.0)?)
    }
}

/// Arguments or results that come from Lua. As in Lua, missing values are nil and extra ones are
/// dropped. A [`Variadic`] at the end of a tuple takes all that are left.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let (name, sizes): (String, moontide::Variadic<u8>) = lua.load("'box', 1, 2").eval()?;
/// assert_eq!((&*name, &sizes[..]), ("box", &[1, 2][..]));
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait FromLuaMulti: Sized {
    /// Makes the Rust value.
    fn from_lua_multi(values: MultiValue, lua: &Lua) -> Result<Self>;

    /// A shortcut that makes no list.
    #[doc(hidden)]
    #[inline]
    fn __read_all_from_lua(values: &mut Values<'_>) -> Result<Self> {
        Self::from_lua_multi(values.convert()?, values.lua)
    }
}

impl Lua {
    /// Converts one Rust value to another, by way of the Lua value that it becomes.
    pub fn convert<R: FromLua>(&self, value: impl IntoLua) -> Result<R> {
        self.through_stack(value)
    }

    /// [`IntoLua::into_lua`].
    pub fn pack(&self, value: impl IntoLua) -> Result<Value> {
        self.through_stack(value)
    }

    /// [`FromLua::from_lua`].
    pub fn unpack<R: FromLua>(&self, value: Value) -> Result<R> {
        self.through_stack(value)
    }

    /// [`IntoLuaMulti::into_lua_multi`].
    pub fn pack_multi(&self, values: impl IntoLuaMulti) -> Result<MultiValue> {
        self.through_stack(values)
    }

    /// [`FromLuaMulti::from_lua_multi`].
    pub fn unpack_multi<R: FromLuaMulti>(&self, values: MultiValue) -> Result<R> {
        self.through_stack(values)
    }

    /// A string as it is, or a number as a string.
    pub fn coerce_string(&self, value: Value) -> Result<Option<LuaString>> {
        self.coerce(value)
    }

    /// A number or a numeric string as an integer, if it has an exact one.
    pub fn coerce_integer(&self, value: Value) -> Result<Option<i64>> {
        self.coerce(value)
    }

    /// A number or a numeric string as a float.
    pub fn coerce_number(&self, value: Value) -> Result<Option<f64>> {
        self.coerce(value)
    }

    fn coerce<R: FromLua>(&self, value: Value) -> Result<Option<R>> {
        match self.convert(value) {
            Err(error) if error.kind() == ErrorKind::Conversion => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Converts by way of the stack. For types that have the shortcuts, this is the long way too.
    #[inline]
    pub(crate) fn through_stack<R: FromLuaMulti>(&self, values: impl IntoLuaMulti) -> Result<R> {
        self.operate(values, |_, slot| Ok(slot))
    }
}
