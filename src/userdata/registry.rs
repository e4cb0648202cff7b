//! Turns the members that a type declares into functions and constants of its class.

use std::fmt;
use std::rc::Rc;

use moontide_vm::{self as vm, Direction};

use super::cell::{ClassOf, DataCell, Typed};
use super::{AnyUserData, PlainField, PlainNumber, UserDataFields, UserDataMethods, plain};
use crate::callback::invoke_with;
use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::{Error, Result};
use crate::handles::Function;
use crate::lua::Lua;
use crate::panics::Contained;
use crate::threading::MaybeSend;

/// Collects the fields and methods of a type, through [`UserDataFields`] and [`UserDataMethods`].
///
/// ```
/// use std::time::Duration;
///
/// use moontide::{Lua, UserDataMethods, UserDataRegistry};
///
/// let lua = Lua::new();
/// lua.register_userdata_type(|registry: &mut UserDataRegistry<Duration>| {
///     registry.add_method("seconds", |_, this, ()| Ok(this.as_secs()));
/// })?;
/// let minute = lua.create_any_userdata(Duration::from_secs(60))?;
/// assert_eq!(lua.load("return (...):seconds()").call::<u64>(minute)?, 60);
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct UserDataRegistry<T> {
    lua: Lua,
    class: Rc<ClassOf<T>>,
    /// The first failure, as declarations cannot return one.
    outcome: Result<()>,
}

impl<T> fmt::Debug for UserDataRegistry<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserDataRegistry").finish_non_exhaustive()
    }
}

impl<T> UserDataRegistry<T> {
    /// Has `register` declare the members of `class`.
    pub(crate) fn fill(lua: &Lua, class: &Rc<ClassOf<T>>, register: impl FnOnce(&mut Self)) -> Result<()> {
        let mut registry = UserDataRegistry { lua: lua.view(), class: Rc::clone(class), outcome: Ok(()) };
        register(&mut registry);
        registry.outcome
    }

    /// Has `enter` put `value` in the class under `name`.
    fn declare(
        &mut self,
        name: &str,
        value: Result<impl IntoLua>,
        enter: impl FnOnce(&vm::Vm, &vm::Class, vm::Str<'_>, vm::Value<'_>) -> vm::Result<()>,
    ) {
        let outcome = value.and_then(|value| {
            self.lua.operate((name, value), |vm, slot| {
                let name = vm.slot(slot).as_str().expect("it has just been pushed");
                enter(vm, self.class.raw(), name, vm.slot(slot + 1)).map(|()| slot)
            })
        });
        if self.outcome.is_ok() {
            self.outcome = outcome;
        }
    }

    fn add_member(&mut self, name: &str, value: Result<impl IntoLua>) {
        self.declare(name, value, |vm, class, name, value| {
            class.set_member(vm, Direction::Read, name, value)
        });
    }

    /// Adds a getter or a setter. If it only reads or writes a plain field, that is its offset and type.
    fn add_accessor(
        &mut self,
        (name, direction): (&str, Direction),
        function: Result<Function>,
        plain_field: Option<(usize, vm::NumberType)>,
    ) {
        self.declare(name, function, |vm, class, name, function| {
            if let Direction::Read = direction {
                function.as_host().expect("it is a callback").make_getter();
            }
            class.set_member(vm, direction, name, function)?;
            if let Some((offset, number_type)) = plain_field {
                // SAFETY: it comes from a `PlainField` of `T`, and this is the class of `T`.
                unsafe { class.make_plain(vm, direction, name, offset, number_type) };
            }
            Ok(())
        });
    }

    fn add_meta(&mut self, name: &str, value: Result<impl IntoLua>) {
        let value = check_meta_name(name).and(value);
        self.declare(name, value, |vm, class, name, value| vm.raw_set(class.metatable(vm), name, value));
    }

    /// A function whose first argument must be of this class.
    fn with_receiver<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        method: impl Fn(&Lua, Typed<&DataCell, T>, A) -> Result<R> + MaybeSend + 'static,
    ) -> Result<Function> {
        let (lua, class, method) = (self.lua.view(), self.class.raw().id(), Contained::from(method));
        self.lua.create_host_function(move |call| {
            invoke_with(
                &lua,
                call,
                // SAFETY: this is the class of `T`, and the borrow ends before the call does.
                #[inline(always)]
                |values| Ok((unsafe { Typed::receiver(values.take(), class) }?, values.convert()?)),
                |(this, args)| method(&lua, this, args),
            )
        })
    }

    fn method<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    ) -> Result<Function> {
        self.with_receiver(move |lua, this, args| method(lua, &*this.borrow::<false>()?, args))
    }

    fn method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    ) -> Result<Function> {
        self.with_receiver(move |lua, this, args| method(lua, &mut *this.borrow::<true>()?, args))
    }
}

/// Refuses the keys of a metatable that this crate relies on.
pub(super) fn check_meta_name(name: &str) -> Result<()> {
    match name {
        "__gc" | "__metatable" => Err(Error::runtime(format_args!("a userdata's '{name}' is restricted"))),
        _ => Ok(()),
    }
}

impl<T> UserDataFields<T> for UserDataRegistry<T> {
    fn add_field(&mut self, name: impl AsRef<str>, value: impl IntoLua) {
        self.add_member(name.as_ref(), Ok(value));
    }

    fn add_plain_field<N: PlainNumber>(&mut self, name: impl AsRef<str>, field: PlainField<T, N>) {
        let place @ (offset, _) = field.offset_and_type();
        self.add_plain_field_get(&name, field);
        let setter = self.method_mut(move |_, this, number: N| {
            // SAFETY: the offset is the field's.
            unsafe { plain::write(this, offset, number) };
            Ok(())
        });
        self.add_accessor((name.as_ref(), Direction::Write), setter, Some(place));
    }

    fn add_plain_field_get<N: PlainNumber>(&mut self, name: impl AsRef<str>, field: PlainField<T, N>) {
        let place @ (offset, _) = field.offset_and_type();
        // SAFETY: the offset is the field's.
        let getter = self.method(move |_, this, ()| Ok(unsafe { plain::read::<T, N>(this, offset) }));
        self.add_accessor((name.as_ref(), Direction::Read), getter, Some(place));
    }

    fn add_field_method_get<R: IntoLua>(
        &mut self,
        name: impl AsRef<str>,
        get: impl Fn(&Lua, &T) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_accessor(
            (name.as_ref(), Direction::Read),
            self.method(move |lua, this, ()| get(lua, this)),
            None,
        );
    }

    fn add_field_method_set<A: FromLua>(
        &mut self,
        name: impl AsRef<str>,
        set: impl Fn(&Lua, &mut T, A) -> Result<()> + MaybeSend + 'static,
    ) {
        self.add_accessor((name.as_ref(), Direction::Write), self.method_mut(set), None);
    }

    fn add_field_function_get<R: IntoLua>(
        &mut self,
        name: impl AsRef<str>,
        get: impl Fn(&Lua, AnyUserData) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_accessor((name.as_ref(), Direction::Read), self.lua.create_function(get), None);
    }

    fn add_field_function_set<A: FromLua>(
        &mut self,
        name: impl AsRef<str>,
        set: impl Fn(&Lua, AnyUserData, A) -> Result<()> + MaybeSend + 'static,
    ) {
        let setter = self.lua.create_function(move |lua, (this, value)| set(lua, this, value));
        self.add_accessor((name.as_ref(), Direction::Write), setter, None);
    }

    fn add_meta_field_with<R: IntoLua>(
        &mut self,
        name: impl AsRef<str>,
        make: impl FnOnce(&Lua) -> Result<R>,
    ) {
        self.add_meta(name.as_ref(), make(&self.lua));
    }
}

impl<T> UserDataMethods<T> for UserDataRegistry<T> {
    fn add_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_member(name.as_ref(), self.method(method));
    }

    fn add_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_member(name.as_ref(), self.method_mut(method));
    }

    fn add_method_once<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_member(
            name.as_ref(),
            self.with_receiver(move |lua, this, args| method(lua, this.take()?, args)),
        );
    }

    fn add_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_member(name.as_ref(), self.lua.create_function(function));
    }

    fn add_meta_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_meta(name.as_ref(), self.method(method));
    }

    fn add_meta_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_meta(name.as_ref(), self.method_mut(method));
    }

    fn add_meta_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_meta(name.as_ref(), self.lua.create_function(function));
    }

    #[cfg(feature = "async")]
    fn add_async_function<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_member(name.as_ref(), self.lua.create_async_function(function));
    }

    #[cfg(feature = "async")]
    fn add_async_meta_function<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_meta(name.as_ref(), self.lua.create_async_function(function));
    }
}
