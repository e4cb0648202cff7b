//! Conversions of argument and result lists.

use std::ops::{Deref, DerefMut};

use super::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti, Reading};
use crate::error::Result;
use crate::lua::Lua;
use crate::stack::{Stack, Values};
use crate::value::Value;

/// Any number of arguments or results of one type, where a `Vec` would be one table.
///
/// ```
/// # use moontide::{Lua, Variadic};
/// # let lua = Lua::new();
/// let sum = lua.create_function(|_, terms: Variadic<f64>| Ok(terms.iter().sum::<f64>()))?;
/// assert_eq!(sum.call::<f64>((1, 2, 3.5))?, 6.5);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Variadic<T>(pub Vec<T>);

/// Any number of arguments or results of any types.
pub type MultiValue = Variadic<Value>;

impl<T> Variadic<T> {
    /// No values.
    pub const fn new() -> Self {
        Variadic(Vec::new())
    }

    /// No values, and room for so many.
    pub fn with_capacity(capacity: usize) -> Self {
        Variadic(Vec::with_capacity(capacity))
    }

    /// These values.
    pub fn from_vec(values: Vec<T>) -> Self {
        Variadic(values)
    }

    /// The values.
    pub fn into_vec(self) -> Vec<T> {
        self.0
    }

    /// Adds a last value.
    pub fn push_back(&mut self, value: T) {
        self.0.push(value);
    }

    /// Removes the last value.
    pub fn pop_back(&mut self) -> Option<T> {
        self.0.pop()
    }

    /// Adds a first value, which moves all the others.
    pub fn push_front(&mut self, value: T) {
        self.0.insert(0, value);
    }

    /// Removes the first value, which moves all the others. To take many, iterate instead.
    pub fn pop_front(&mut self) -> Option<T> {
        (!self.0.is_empty()).then(|| self.0.remove(0))
    }
}

impl<T> Default for Variadic<T> {
    fn default() -> Self {
        Variadic::new()
    }
}

impl<T> Deref for Variadic<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Variadic<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T> From<Vec<T>> for Variadic<T> {
    fn from(values: Vec<T>) -> Self {
        Variadic(values)
    }
}

impl<T> FromIterator<T> for Variadic<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Variadic(Vec::from_iter(values))
    }
}

impl<T> IntoIterator for Variadic<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Variadic<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// Implements [`IntoLuaMulti`] by how the values are pushed.
macro_rules! into_lua_multi {
    ([$($generics:tt)*] $type:ty => |$value:pat_param, $stack:pat_param| $push:expr) => {
        impl<$($generics)*> IntoLuaMulti for $type {
            fn into_lua_multi(self, lua: &Lua) -> Result<MultiValue> {
                lua.through_stack(self)
            }

            #[inline(always)]
            fn __push_all_to_lua($value: Self, $stack: Stack<'_>) -> Result<()> {
                $push
            }
        }
    };
}

/// Implements [`FromLuaMulti`] by how the values are read.
macro_rules! from_lua_multi {
    ([$($generics:tt)*] $type:ty => |$values:pat_param| $read:expr) => {
        impl<$($generics)*> FromLuaMulti for $type {
            fn from_lua_multi(values: MultiValue, lua: &Lua) -> Result<Self> {
                lua.through_stack(values)
            }

            #[inline(always)]
            fn __read_all_from_lua($values: &mut Values<'_>) -> Result<Self> {
                $read
            }
        }
    };
}

into_lua_multi!([] () => |(), _| Ok(()));
from_lua_multi!([] () => |_| Ok(()));

into_lua_multi!([T: IntoLua] T => |value, stack| stack.push_one(value));
from_lua_multi!([T: FromLua] T => |values| values.take().convert());

into_lua_multi!([T: IntoLua] Variadic<T> => |values, stack| {
    stack.check_room(values.len())?;
    values.into_iter().try_for_each(|value| stack.push_one(value))
});
from_lua_multi!([T: FromLua] Variadic<T> => |values| {
    // The values may all be one long string.
    Reading::run(values.lua, |_| (0..values.remaining()).map(|_| values.take().convert()).collect())
});

into_lua_multi!([T: IntoLuaMulti, E: IntoLua] Result<T, E> => |outcome, stack| match outcome {
    Ok(values) => stack.push_all(values),
    Err(problem) => stack.push_all((Value::Nil, problem)),
});

/// `None` if there are no values at all.
pub(crate) struct IfAny<T>(pub Option<T>);

from_lua_multi!([T: FromLuaMulti] IfAny<T> => |values| {
    (values.remaining() > 0).then(|| values.convert()).transpose().map(IfAny)
});

/// Each shorter tuple too. The last member may itself be a list.
macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $First:ident $($name:ident $Type:ident)*) => {
        tuples!(@one $first $First $($name $Type)*);
        tuples!($($name $Type)*);
    };
    (@one $($name:ident $Type:ident)*) => {
        into_lua_multi!([$($Type: IntoLua,)* Z: IntoLuaMulti] ($($Type,)* Z,) => |($($name,)* last,), stack| {
            $(stack.push_one($name)?;)*
            stack.push_all(last)
        });
        from_lua_multi!([$($Type: FromLua,)* Z: FromLuaMulti] ($($Type,)* Z,) => |values| {
            Ok(($(values.take().convert::<$Type>()?,)* values.convert::<Z>()?,))
        });
    };
}

tuples!(a A b B c C d D e E f F g G h H i I j J k K);
