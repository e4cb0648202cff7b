//! What all userdata of one type share in a VM, built from the members that the type declares.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::rc::Rc;

use moontide_vm::{self as vm, Call, Event, Members, Return, Vm};

use super::borrow::Receiver;
use super::{AnyUserData, MetaMethod, UserData, UserDataFields, UserDataMethods, short_name};
use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::Result;
use crate::handles::{Function, Table};
use crate::lua::Lua;
use crate::threading::MaybeSend;

pub(super) struct Class {
    pub metatable: Table,
    readable: Table,
    writable: Table,
}

/// The class of each type, and how many were there before it.
#[derive(Default)]
struct Classes(RefCell<HashMap<TypeId, (Rc<Class>, usize)>>);

/// A class whose members are being declared. If that ends in an error or a panic, this removes the
/// class, and also those made for its constants, since theirs may be values of the unfinished one.
struct Registration<'a> {
    classes: &'a Classes,
    ordinal: usize,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.classes.0.borrow_mut().retain(|_, (_, ordinal)| *ordinal < self.ordinal);
    }
}

impl Class {
    /// The caller has locked the VM.
    pub(super) fn of<T: UserData>(lua: &Lua) -> Result<Rc<Class>> {
        let known = lua.with_vm(|vm| Rc::clone(vm.state::<Rc<Classes>>()))?;
        if let Some((class, _)) = known.0.borrow().get(&TypeId::of::<T>()) {
            return Ok(Rc::clone(class));
        }
        let class = Rc::new(Class::empty(lua, short_name::<T>())?);
        // Entered first, because a constant may be of the type itself.
        let registration = Registration { classes: &known, ordinal: known.0.borrow().len() };
        known.0.borrow_mut().insert(TypeId::of::<T>(), (Rc::clone(&class), registration.ordinal));
        let mut declarations = Declarations::<T> { lua, class: &class, outcome: Ok(()), of: PhantomData };
        T::add_fields(&mut declarations);
        T::add_methods(&mut declarations);
        declarations.outcome?;
        std::mem::forget(registration);
        Ok(class)
    }

    /// A key that is no member reads as nil and cannot be written, unless the type says otherwise.
    fn empty(lua: &Lua, name: &str) -> Result<Class> {
        let (metatable, readable, writable) = lua.operate((), |vm, _| {
            let defaults = [
                (Event::Index, vm.new_table().into()),
                (Event::NewIndex, vm.new_function(refuse_store).into()),
            ];
            let metatable = new_hidden_metatable(vm, name, &defaults)?;
            let tables = [metatable, vm.new_dictionary(FIRST_CAPACITY)?, vm.new_dictionary(FIRST_CAPACITY)?];
            Ok(vm.push_all(&tables.map(Into::into)))
        })?;
        Ok(Class { metatable, readable, writable })
    }

    pub(super) fn members<'a>(&self, vm: &'a Vm) -> Members<'a> {
        Members { readable: self.readable.raw(vm), writable: self.writable.raw(vm) }
    }
}

const FIRST_CAPACITY: usize = 8;

/// A metatable that scripts cannot get at, for a type that messages call `name`.
pub(crate) fn new_hidden_metatable<'a>(
    vm: &'a Vm,
    name: &str,
    handlers: &[(Event, vm::Value<'a>)],
) -> vm::Result<vm::Table<'a>> {
    let metatable = vm.new_dictionary(FIRST_CAPACITY)?;
    let common = [(Event::Name, vm.new_string(name)?.into()), (Event::Metatable, false.into())];
    for &(event, value) in common.iter().chain(handlers) {
        vm.raw_set(metatable, vm.event_name(event), value)?;
    }
    Ok(metatable)
}

fn refuse_store(call: &mut Call<'_>) -> vm::Result<Return> {
    let (object, key) = (call.arg(1), call.arg_slot(2));
    let (vm, key) = call.to_display(key)?;
    let parts = [b"attempt to set field '", key.as_bytes(), b"' of a ", vm.shown_type(object), b" value"];
    Err(vm.error_at(1, parts.concat()))
}

struct Declarations<'a, T> {
    lua: &'a Lua,
    class: &'a Class,
    /// The first failure, as declarations cannot return one.
    outcome: Result<()>,
    of: PhantomData<T>,
}

impl<T: UserData> Declarations<'_, T> {
    fn note(&mut self, outcome: Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = outcome;
        }
    }

    fn add_member(&mut self, name: &str, value: Result<impl IntoLua>) {
        self.note(value.and_then(|value| self.class.readable.raw_set(name, value)));
    }

    fn add_getter(&mut self, name: &str, getter: Result<Function>) {
        let getter = getter.and_then(|getter| {
            getter.0.peek(|getter| getter.as_host().map(vm::HostFunction::make_getter))?;
            Ok(getter)
        });
        self.add_member(name, getter);
    }

    fn add_setter(&mut self, name: &str, setter: Result<Function>) {
        self.note(setter.and_then(|setter| self.class.writable.raw_set(name, setter)));
    }

    fn add_meta(&mut self, event: MetaMethod, function: Result<Function>) {
        self.note(function.and_then(|function| self.class.metatable.raw_set(event.name(), function)));
    }

    fn method<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    ) -> Result<Function> {
        self.lua.create_function(move |lua, (this, args): (Receiver<T>, A)| {
            this.with(|this| method(lua, this, args))
        })
    }

    fn method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    ) -> Result<Function> {
        self.lua.create_function(move |lua, (this, args): (Receiver<T>, A)| {
            this.with_mut(|this| method(lua, this, args))
        })
    }
}

impl<T: UserData> UserDataFields<T> for Declarations<'_, T> {
    fn add_field(&mut self, name: &str, value: impl IntoLua) {
        self.add_member(name, Ok(value));
    }

    fn add_field_method_get<R: IntoLua>(
        &mut self,
        name: &str,
        get: impl Fn(&Lua, &T) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_getter(name, self.method(move |lua, this, ()| get(lua, this)));
    }

    fn add_field_method_set<A: FromLua>(
        &mut self,
        name: &str,
        set: impl Fn(&Lua, &mut T, A) -> Result<()> + MaybeSend + 'static,
    ) {
        self.add_setter(name, self.method_mut(set));
    }

    fn add_field_function_get<R: IntoLua>(
        &mut self,
        name: &str,
        get: impl Fn(&Lua, AnyUserData) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_getter(name, self.lua.create_function(get));
    }

    fn add_field_function_set<A: FromLua>(
        &mut self,
        name: &str,
        set: impl Fn(&Lua, AnyUserData, A) -> Result<()> + MaybeSend + 'static,
    ) {
        self.add_setter(name, self.lua.create_function(move |lua, (this, value)| set(lua, this, value)));
    }
}

impl<T: UserData> UserDataMethods<T> for Declarations<'_, T> {
    fn add_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_member(name, self.method(method));
    }

    fn add_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_member(name, self.method_mut(method));
    }

    fn add_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_member(name, self.lua.create_function(function));
    }

    fn add_meta_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_meta(event, self.method(method));
    }

    fn add_meta_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_meta(event, self.method_mut(method));
    }

    fn add_meta_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    ) {
        self.add_meta(event, self.lua.create_function(function));
    }

    #[cfg(feature = "async")]
    fn add_async_function<A, R, F>(
        &mut self,
        name: &str,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_member(name, self.lua.create_async_function(function));
    }

    #[cfg(feature = "async")]
    fn add_async_meta_function<A, R, F>(
        &mut self,
        event: MetaMethod,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_meta(event, self.lua.create_async_function(function));
    }
}
