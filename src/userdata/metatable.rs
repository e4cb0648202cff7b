//! Builds a userdata type's metatable from the members that it declares.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;

use moontide_vm::{self as vm, Call, Event, Return};

use super::{MetaMethod, UserData, UserDataFields, UserDataMethods, UserDataRef, UserDataRefMut, short_name};
use crate::callback::{Arguments, Contained, invoke};
use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::Result;
use crate::handles::{Function, Table};
use crate::lua::Lua;
use crate::value::Value;

#[derive(Default)]
struct Metatables(RefCell<HashMap<TypeId, Table>>);

/// This VM's metatable for `T`.
pub(super) fn of<T: UserData>(lua: &Lua) -> Result<Table> {
    let known = lua.with_vm(|vm| vm.state::<Metatables>())?;
    if let Some(metatable) = known.0.borrow().get(&TypeId::of::<T>()) {
        return Ok(metatable.clone());
    }
    let mut members = Members::<T>::new(lua)?;
    // Entered first, because a constant may be of the type itself.
    known.0.borrow_mut().insert(TypeId::of::<T>(), members.metatable.clone());
    T::add_fields(&mut members);
    T::add_methods(&mut members);
    members.finish().inspect_err(|_| drop(known.0.borrow_mut().remove(&TypeId::of::<T>())))
}

/// Reads or writes a field, as part of the call of `__index` or `__newindex`.
type Accessor = Box<dyn Fn(&mut Call<'_>) -> vm::Result<Return>>;

/// Fields by name, each as its position in a list of accessors.
struct Accessors {
    positions: Table,
    list: Vec<Accessor>,
}

struct Members<'a, T> {
    lua: &'a Lua,
    metatable: Table,
    /// Methods and constants.
    shared: Table,
    getters: Accessors,
    setters: Accessors,
    /// The first failure, as declarations cannot return one.
    outcome: Result<()>,
    of: PhantomData<T>,
}

impl<'a, T: UserData> Members<'a, T> {
    fn new(lua: &'a Lua) -> Result<Self> {
        let accessors = || lua.create_table().map(|positions| Accessors { positions, list: Vec::new() });
        let (metatable, shared) = (lua.create_table()?, lua.create_table()?);
        let (getters, setters) = (accessors()?, accessors()?);
        Ok(Members { lua, metatable, shared, getters, setters, outcome: Ok(()), of: PhantomData })
    }

    fn note(&mut self, outcome: Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = outcome;
        }
    }

    fn add_shared(&mut self, name: &str, function: Result<Function>) {
        self.note(function.and_then(|function| self.shared.raw_set(name, function)));
    }

    fn add_meta(&mut self, event: MetaMethod, function: Result<Function>) {
        self.note(function.and_then(|function| self.metatable.raw_set(event.name(), function)));
    }

    fn method<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        method: impl Fn(&Lua, &T, A) -> Result<R> + 'static,
    ) -> Result<Function> {
        self.lua.create_function(move |lua, (this, args): (UserDataRef<T>, A)| method(lua, &this, args))
    }

    fn method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + 'static,
    ) -> Result<Function> {
        self.lua.create_function(move |lua, (mut this, args): (UserDataRefMut<T>, A)| {
            method(lua, &mut this, args)
        })
    }

    fn finish(self) -> Result<Table> {
        let Members { lua, metatable, shared, getters, setters, outcome, .. } = self;
        outcome?;
        metatable.raw_set(Event::Name.name(), short_name::<T>())?;
        metatable.raw_set(Event::Metatable.name(), false)?;
        let index: Option<Function> = metatable.raw_get(Event::Index.name())?;
        if getters.list.is_empty() && index.is_none() {
            metatable.raw_set(Event::Index.name(), &shared)?;
        } else {
            metatable.raw_set(Event::Index.name(), getters.dispatcher(lua, Some(shared), index)?)?;
        }
        let new_index = metatable.raw_get(Event::NewIndex.name())?;
        metatable.raw_set(Event::NewIndex.name(), setters.dispatcher(lua, None, new_index)?)?;
        Ok(metatable)
    }
}

impl Accessors {
    fn add(&mut self, name: &str, body: impl Fn(Arguments<'_>) -> Result<()> + 'static) -> Result<()> {
        let (lua, body) = (self.positions.0.lua.view(), Contained::from(body));
        self.list.push(Box::new(move |call| invoke(&lua, call, &*body)));
        self.positions.raw_set(name, self.list.len() - 1)
    }

    /// An `__index`, which has `shared` members, or else a `__newindex`.
    fn dispatcher(self, lua: &Lua, shared: Option<Table>, fallback: Option<Function>) -> Result<Function> {
        let Accessors { positions, list } = self;
        let dispatch = move |call: &mut Call<'_>| {
            let key = call.arg(2);
            if let Some(position) = call.raw_get(positions.raw(), key).as_int() {
                return list[position as usize](call);
            }
            let member = shared.as_ref().map(|shared| call.raw_get(shared.raw(), key));
            match (member, &fallback) {
                (Some(member), _) if !member.is_nil() || fallback.is_none() => call.ret(member),
                (_, Some(fallback)) => {
                    let operands = [fallback.0.raw(), call.arg(1), key, call.arg(3)];
                    let operands = &operands[..=call.arg_count().min(3)];
                    let slot = call.push_all(operands);
                    call.ret_call(slot)
                }
                _ => Err(refuse_store(call)?),
            }
        };
        lua.make(|vm| Ok(vm.new_boxed_function(dispatch)))
    }
}

#[cold]
fn refuse_store(call: &mut Call<'_>) -> vm::Result<vm::Throw> {
    let (owner, key) = (call.type_name_of(call.arg(1)), call.arg(2));
    let key = call.to_display(key)?;
    Ok(call
        .error([b"attempt to set field '", key.as_bytes(), b"' of a ", owner.as_bytes(), b" value"].concat()))
}

impl<T: UserData> UserDataFields<T> for Members<'_, T> {
    fn add_field(&mut self, name: &str, value: impl IntoLua) {
        let value: Result<Value> = value.into_lua(self.lua);
        self.note(value.and_then(|value| self.shared.raw_set(name, value)));
    }

    fn add_field_method_get<R: IntoLua>(
        &mut self,
        name: &str,
        get: impl Fn(&Lua, &T) -> Result<R> + 'static,
    ) {
        let added = self
            .getters
            .add(name, move |arguments| arguments.apply(|lua, this: UserDataRef<T>| get(lua, &this)));
        self.note(added);
    }

    fn add_field_method_set<A: FromLua>(
        &mut self,
        name: &str,
        set: impl Fn(&Lua, &mut T, A) -> Result<()> + 'static,
    ) {
        let added = self.setters.add(name, move |mut arguments| {
            let mut this = arguments.read(UserDataRefMut::<T>::from_values)?;
            arguments.skip();
            arguments.apply(|lua, value: A| set(lua, &mut this, value))
        });
        self.note(added);
    }
}

impl<T: UserData> UserDataMethods<T> for Members<'_, T> {
    fn add_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        method: impl Fn(&Lua, &T, A) -> Result<R> + 'static,
    ) {
        self.add_shared(name, self.method(method));
    }

    fn add_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + 'static,
    ) {
        self.add_shared(name, self.method_mut(method));
    }

    fn add_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        function: impl Fn(&Lua, A) -> Result<R> + 'static,
    ) {
        self.add_shared(name, self.lua.create_function(function));
    }

    fn add_meta_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        method: impl Fn(&Lua, &T, A) -> Result<R> + 'static,
    ) {
        self.add_meta(event, self.method(method));
    }

    fn add_meta_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + 'static,
    ) {
        self.add_meta(event, self.method_mut(method));
    }

    fn add_meta_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        function: impl Fn(&Lua, A) -> Result<R> + 'static,
    ) {
        self.add_meta(event, self.lua.create_function(function));
    }
}
