//! Conversions between Rust values and Lua values.

mod collections;
mod multi;
mod single;

pub(crate) use multi::IfAny;
pub use multi::{MultiValue, Variadic};
pub(crate) use single::from_lua;

use crate::error::Result;
use crate::lua::Lua;
use crate::stack::{Raw, Stack, Values};
use crate::value::Value;

/// A Rust value that becomes one Lua value.
///
/// `None` becomes nil, vectors and maps become tables, and a [`UserData`](crate::UserData) a
/// userdata. An integer outside the range of `i64` becomes a float.
pub trait IntoLua: Sized {
    /// Makes the Lua value.
    fn into_lua(self, lua: &Lua) -> Result<Value>;

    /// A shortcut that makes no handle.
    #[doc(hidden)]
    #[inline]
    fn push(self, stack: Stack<'_>) -> Result<()> {
        self.into_lua(stack.0)?.push_to(stack)
    }
}

/// A Rust value that is made from one Lua value.
///
/// Numbers and strings convert to each other as for the standard library's arguments, and `bool`
/// takes any value by its truth. An integer type refuses a fraction or a value out of its range.
pub trait FromLua: Sized {
    /// Makes the Rust value.
    fn from_lua(value: Value, lua: &Lua) -> Result<Self>;

    /// A shortcut that makes no handle.
    #[doc(hidden)]
    #[inline]
    fn from_raw(raw: Raw<'_>) -> Result<Self> {
        Self::from_lua(raw.into_value(), raw.lua)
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
    fn push_all(self, stack: Stack<'_>) -> Result<()> {
        self.into_lua_multi(stack.0)?.push_all(stack)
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
    fn from_values(values: &mut Values<'_>) -> Result<Self> {
        Self::from_lua_multi(MultiValue::from_values(values)?, values.lua)
    }
}

impl Lua {
    /// Converts by way of the stack. For types that have the shortcuts, this is the long way too.
    #[inline]
    pub(crate) fn through_stack<R: FromLuaMulti>(&self, values: impl IntoLuaMulti) -> Result<R> {
        self.operate(values, |_, slot| Ok(slot))
    }
}
