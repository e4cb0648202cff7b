//! Rust functions that take their arguments one by one and no `&Lua`, as Lua functions.

use crate::convert::{FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::{ExternalError, Result};
use crate::handles::{Deferred, Function};
use crate::lua::Lua;
use crate::threading::MaybeSend;
use crate::value::Value;

/// Any `Fn` of up to twelve parameters, whose types the tuple `A` lists. [`Function::wrap`] takes one.
///
/// ```
/// use moontide::LuaNativeFn;
///
/// assert_eq!(LuaNativeFn::call(&i64::max, (2, 3)), 3);
/// ```
pub trait LuaNativeFn<A: FromLuaMulti> {
    /// What it returns.
    type Output;

    /// Calls it.
    fn call(&self, args: A) -> Self::Output;
}

/// [`LuaNativeFn`] for a `FnMut`.
///
/// ```
/// use moontide::LuaNativeFnMut;
///
/// let mut total = 0;
/// LuaNativeFnMut::call(&mut |step: i64| total += step, (2,));
/// assert_eq!(total, 2);
/// ```
pub trait LuaNativeFnMut<A: FromLuaMulti> {
    /// What it returns.
    type Output;

    /// Calls it.
    fn call(&mut self, args: A) -> Self::Output;
}

/// Each shorter list of parameters too.
macro_rules! arities {
    () => {
        arities!(@one);
    };
    ($first:ident $First:ident $($name:ident $Type:ident)*) => {
        arities!(@one $first $First $($name $Type)*);
        arities!($($name $Type)*);
    };
    (@one $($name:ident $Type:ident)*) => {
        impl<Body: Fn($($Type),*) -> R, R, $($Type),*> LuaNativeFn<($($Type,)*)> for Body
        where
            ($($Type,)*): FromLuaMulti,
        {
            type Output = R;

            fn call(&self, ($($name,)*): ($($Type,)*)) -> R {
                self($($name),*)
            }
        }

        impl<Body: FnMut($($Type),*) -> R, R, $($Type),*> LuaNativeFnMut<($($Type,)*)> for Body
        where
            ($($Type,)*): FromLuaMulti,
        {
            type Output = R;

            fn call(&mut self, ($($name,)*): ($($Type,)*)) -> R {
                self($($name),*)
            }
        }
    };
}

arities!(a A b B c C d D e E f F g G h H i I j J k K l L);

fn deferred(create: impl FnOnce(&Lua) -> Result<Function>) -> impl IntoLua {
    Deferred(move |lua: &Lua| create(lua).map(Value::Function))
}

impl Function {
    /// A value that becomes a Lua function when it is converted. An `Err` that `function` gives is raised.
    ///
    /// ```
    /// use moontide::Function;
    ///
    /// # let lua = moontide::Lua::new();
    /// lua.globals().set("parse", Function::wrap(|text: String, radix: u32| i64::from_str_radix(&text, radix)))?;
    /// assert_eq!(lua.load("parse('ff', 16)").eval::<i64>()?, 255);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn wrap<A: FromLuaMulti, R: IntoLuaMulti, E: ExternalError>(
        function: impl LuaNativeFn<A, Output = Result<R, E>> + MaybeSend + 'static,
    ) -> impl IntoLua {
        deferred(|lua| lua.create_function(move |_, args| function.call(args).map_err(E::into_lua_err)))
    }

    /// [`Function::wrap`] for a closure that changes what it captures.
    pub fn wrap_mut<A: FromLuaMulti, R: IntoLuaMulti, E: ExternalError>(
        mut function: impl LuaNativeFnMut<A, Output = Result<R, E>> + MaybeSend + 'static,
    ) -> impl IntoLua {
        deferred(|lua| lua.create_function_mut(move |_, args| function.call(args).map_err(E::into_lua_err)))
    }

    /// [`Function::wrap`] for a function that raises nothing. An `Err` is returned, after a nil.
    pub fn wrap_raw<A: FromLuaMulti>(
        function: impl LuaNativeFn<A, Output: IntoLuaMulti> + MaybeSend + 'static,
    ) -> impl IntoLua {
        deferred(|lua| lua.create_function(move |_, args| Ok(function.call(args))))
    }

    /// [`Function::wrap_raw`] for a closure that changes what it captures.
    pub fn wrap_raw_mut<A: FromLuaMulti>(
        mut function: impl LuaNativeFnMut<A, Output: IntoLuaMulti> + MaybeSend + 'static,
    ) -> impl IntoLua {
        deferred(|lua| lua.create_function_mut(move |_, args| Ok(function.call(args))))
    }

    /// [`Function::wrap`] for an async function. Needs the feature `async`.
    #[cfg(feature = "async")]
    pub fn wrap_async<A: FromLuaMulti, R: IntoLuaMulti, E: ExternalError, F>(
        function: impl LuaNativeFn<A, Output = F> + MaybeSend + 'static,
    ) -> impl IntoLua
    where
        F: Future<Output = Result<R, E>> + MaybeSend + 'static,
    {
        deferred(|lua| {
            lua.create_async_function(move |_, args| {
                let future = function.call(args);
                async { future.await.map_err(E::into_lua_err) }
            })
        })
    }

    /// [`Function::wrap_raw`] for an async function. Needs the feature `async`.
    #[cfg(feature = "async")]
    pub fn wrap_raw_async<A: FromLuaMulti, F: Future<Output: IntoLuaMulti> + MaybeSend + 'static>(
        function: impl LuaNativeFn<A, Output = F> + MaybeSend + 'static,
    ) -> impl IntoLua {
        deferred(|lua| {
            lua.create_async_function(move |_, args| {
                let future = function.call(args);
                async { Ok(future.await) }
            })
        })
    }
}
