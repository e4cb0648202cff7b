//! What tables and userdata have in common.

use super::{Root, Table};
#[cfg(feature = "async")]
use crate::asynchronous::AsyncCallFuture;
use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::Result;
use crate::userdata::AnyUserData;
use crate::value::Value;

/// A handle, which programs can neither name nor make. So they cannot implement the trait.
pub struct Object<'a>(&'a Root);

/// Indexing and calling a [`Table`] or an [`AnyUserData`], with metamethods as in Lua code.
///
/// ```
/// use moontide::{ObjectLike, Table};
///
/// # let lua = moontide::Lua::new();
/// let math: Table = lua.globals().get("math")?;
/// assert_eq!(math.call_function::<i64>("max", (2, 3))?, 3);
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait ObjectLike {
    #[doc(hidden)]
    fn __object(&self) -> Object<'_>;

    /// The object as a value.
    fn to_value(&self) -> Value;

    /// `object[key]`.
    fn get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.__object().0.get(key)
    }

    /// `object[key] = value`.
    fn set(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.__object().0.set(key, value)
    }

    /// `object(args)`.
    fn call<R: FromLuaMulti>(&self, args: impl IntoLuaMulti) -> Result<R> {
        let object = self.__object().0;
        object.lua.call(object, args)
    }

    /// `object:name(args)`.
    fn call_method<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        self.__object().0.call_method(name, args)
    }

    /// `object.name(args)`.
    fn call_function<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        let object = self.__object().0;
        object.lua.call(object.callee(name, "field")?, args)
    }

    /// `tostring(object)`, with invalid UTF-8 replaced.
    fn to_string(&self) -> Result<String> {
        self.to_value().to_string()
    }

    /// [`ObjectLike::call`] for an object that may await. Needs the feature `async`.
    #[cfg(feature = "async")]
    fn call_async<R: FromLuaMulti>(&self, args: impl IntoLuaMulti) -> AsyncCallFuture<R> {
        let object = self.__object().0;
        AsyncCallFuture::new(&object.lua, Ok(object), args)
    }

    /// [`ObjectLike::call_method`] for a method that may await. Needs the feature `async`.
    #[cfg(feature = "async")]
    fn call_async_method<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> AsyncCallFuture<R> {
        let object = self.__object().0;
        AsyncCallFuture::new(&object.lua, object.callee(name, "method"), (object, args))
    }

    /// [`ObjectLike::call_function`] for a function that may await. Needs the feature `async`.
    #[cfg(feature = "async")]
    fn call_async_function<R: FromLuaMulti>(
        &self,
        name: &str,
        args: impl IntoLuaMulti,
    ) -> AsyncCallFuture<R> {
        let object = self.__object().0;
        AsyncCallFuture::new(&object.lua, object.callee(name, "field"), args)
    }
}

impl ObjectLike for Table {
    fn __object(&self) -> Object<'_> {
        Object(&self.0)
    }

    fn to_value(&self) -> Value {
        Value::Table(self.clone())
    }
}

impl ObjectLike for AnyUserData {
    fn __object(&self) -> Object<'_> {
        Object(&self.0)
    }

    fn to_value(&self) -> Value {
        Value::UserData(self.clone())
    }
}
