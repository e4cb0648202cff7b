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

use crate::error::Result;
use crate::lua::Lua;
use crate::stack::{Raw, Stack, Values};
use crate::value::Value;

/// A Rust value that becomes one Lua value.
///
/// `None` becomes nil, vectors and maps become tables, and a [`UserData`](crate::UserData) a
/// userdata. What Lua cannot hold is an error: an integer outside the range of `i64`, a nil at the
/// end of a list or as a map's value, and two keys that are equal in Lua.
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
    /// Converts by way of the stack. For types that have the shortcuts, this is the long way too.
    #[inline]
    pub(crate) fn through_stack<R: FromLuaMulti>(&self, values: impl IntoLuaMulti) -> Result<R> {
        self.operate(values, |_, slot| Ok(slot))
    }
}
