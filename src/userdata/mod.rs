//! Rust values that scripts can hold.

#[allow(unsafe_code)]
mod borrow;
#[allow(unsafe_code)]
mod cell;
mod class;
mod members;
mod metatable;
#[allow(unsafe_code)]
mod plain;
#[allow(unsafe_code)]
mod registry;
mod user_values;

use std::any::{TypeId, type_name};

pub use borrow::{UserDataRef, UserDataRefMut};
pub(crate) use cell::{ClassOf, NewCell};
use cell::{DataCell, SharedCell, Typed};
pub(crate) use class::own_metatable;
pub use members::{MetaMethod, UserDataFields, UserDataMethods};
pub use metatable::UserDataMetatable;
pub use plain::{PlainField, PlainNumber};
pub use registry::UserDataRegistry;

use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::{Error, Result};
use crate::handles::{Deferred, LuaString, Root};
use crate::lua::Lua;
use crate::threading::{MaybeSend, MaybeSync};
use crate::value::Value;

/// A Rust type that scripts can hold. It moves into Lua, and is dropped when it is collected.
///
/// Borrows are checked as for a `RefCell`, and a conflict is an [`ErrorKind::Borrow`](crate::ErrorKind::Borrow).
/// Scripts cannot get at the metatable.
///
/// ```
/// use moontide::{Lua, UserData, UserDataFields, UserDataMethods};
///
/// struct Counter(i64);
///
/// impl UserData for Counter {
///     fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
///         fields.add_field_method_get("count", |_, this| Ok(this.0));
///     }
///
///     fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
///         methods.add_method_mut("add", |_, this, step: i64| Ok(this.0 += step));
///     }
/// }
///
/// let lua = Lua::new();
/// lua.globals().set("counter", Counter(40))?;
/// assert_eq!(lua.load("counter:add(2) return counter.count").eval::<i64>()?, 42);
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait UserData: Sized + MaybeSend + MaybeSync + 'static {
    /// Declares what `object.name` reads and writes. Called once for each VM.
    fn add_fields<F: UserDataFields<Self>>(_fields: &mut F) {}

    /// Declares methods and metamethods. Called once for each VM.
    fn add_methods<M: UserDataMethods<Self>>(_methods: &mut M) {}

    /// Declares all members in one place, instead of the two functions above.
    fn register(registry: &mut UserDataRegistry<Self>) {
        Self::add_fields(registry);
        Self::add_methods(registry);
    }
}

/// A type's name without its path or parameters, for messages.
fn short_name<T>() -> &'static str {
    let path = type_name::<T>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path)
}

/// A userdata of any type.
///
/// ```
/// # let lua = moontide::Lua::new();
/// struct Door(bool);
/// impl moontide::UserData for Door {}
///
/// let door = lua.create_userdata(Door(false))?;
/// door.borrow_mut::<Door>()?.0 = true;
/// assert!(door.take::<Door>()?.0);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AnyUserData(pub(crate) Root);

impl AnyUserData {
    fn convert<R: FromLua>(&self) -> Result<R> {
        self.0.lua.read(|vm| self.0.raw(vm))
    }

    /// A value that becomes a userdata when it is converted, as by [`Lua::create_any_userdata`].
    pub fn wrap<T: MaybeSend + MaybeSync + 'static>(data: T) -> impl IntoLua {
        Deferred(move |lua: &Lua| lua.create_any_userdata(data).map(Value::UserData))
    }

    /// What `read` finds in its cell, if it holds a value of the host.
    fn read_cell<R>(&self, read: impl FnOnce(&DataCell) -> Option<R>) -> Option<R> {
        self.0.peek(|value| read(DataCell::of(value.as_userdata()?)?)).ok()?
    }

    /// The type that it was made from, or from a reference to.
    pub fn type_id(&self) -> Option<TypeId> {
        self.read_cell(|cell| cell.type_id().filter(|_| !cell.is_proxy()))
    }

    /// What messages call its type: the metatable's `__name`, or else `userdata`.
    pub fn type_name(&self) -> Result<LuaString> {
        self.0.lua.make(|vm| Ok(vm.new_string(vm.shown_type(self.0.raw(vm)))?.into()))
    }

    /// Whether it was made from a `T`, or from a reference to one.
    pub fn is<T: 'static>(&self) -> bool {
        self.type_id() == Some(TypeId::of::<T>())
    }

    /// Whether [`Lua::create_proxy`] has made it for `T`.
    pub fn is_proxy<T: 'static>(&self) -> bool {
        self.read_cell(|cell| cell.type_id().filter(|_| cell.is_proxy())) == Some(TypeId::of::<T>())
    }

    /// Shows `read` the value, which may also be one that a [scope](crate::Scope) has lent.
    pub fn borrow_scoped<T: 'static, R>(&self, read: impl FnOnce(&T) -> R) -> Result<R> {
        let _locked = self.0.lua.state();
        Ok(read(&*self.convert::<Typed<SharedCell, T>>()?.borrow::<false>()?))
    }

    /// Lets `change` change the value, which may also be one that a [scope](crate::Scope) has lent.
    pub fn borrow_mut_scoped<T: 'static, R>(&self, change: impl FnOnce(&mut T) -> R) -> Result<R> {
        let _locked = self.0.lua.state();
        Ok(change(&mut *self.convert::<Typed<SharedCell, T>>()?.borrow::<true>()?))
    }

    /// Borrows the value, if it is a `T` that is not mutably borrowed.
    pub fn borrow<T: 'static>(&self) -> Result<UserDataRef<T>> {
        self.convert()
    }

    /// Borrows the value mutably, if it is a `T` that is not borrowed.
    pub fn borrow_mut<T: 'static>(&self) -> Result<UserDataRefMut<T>> {
        self.convert()
    }

    /// Moves the value out. From then on, every borrow fails.
    pub fn take<T: 'static>(&self) -> Result<T> {
        let _locked = self.0.lua.state();
        self.convert::<Typed<SharedCell, T>>()?.take()
    }

    /// Drops the value now, whatever its type. From then on, every borrow fails.
    pub fn destroy(&self) -> Result<()> {
        let _locked = self.0.lua.state();
        let cell = self.0.lua.with_vm(|vm| SharedCell::of(self.0.raw(vm).as_userdata()?))?;
        cell.ok_or_else(|| Error::runtime("only a userdata that the host has made can be destroyed"))?
            .destroy()
    }

    /// `userdata[key]`.
    pub fn get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.0.get(key)
    }

    /// `userdata[key] = value`.
    pub fn set(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.0.set(key, value)
    }

    /// `userdata:name(args)`.
    pub fn call_method<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        self.0.call_method(name, args)
    }
}

impl Lua {
    /// Moves `data` into a new userdata.
    pub fn create_userdata<T: UserData>(&self, data: T) -> Result<AnyUserData> {
        self.instantiate(NewCell::owning(data))
    }

    /// [`Lua::create_userdata`] for a type that need not implement [`UserData`]. It has the members that
    /// the type has in this VM, which are none unless [`Lua::register_userdata_type`] has come first.
    pub fn create_any_userdata<T: MaybeSend + MaybeSync + 'static>(&self, data: T) -> Result<AnyUserData> {
        let _locked = self.state();
        self.new_instance(&*ClassOf::get_or_bare(self)?, NewCell::owning(data))
    }

    /// Declares the members of `T` for the userdata that are made from now on.
    pub fn register_userdata_type<T: 'static>(
        &self,
        register: impl FnOnce(&mut UserDataRegistry<T>),
    ) -> Result<()> {
        let _locked = self.state();
        ClassOf::register(self, register).map(drop)
    }

    /// A userdata that has the functions and constants of `T` but no value, so that scripts can reach
    /// a constructor, as in `Vector.new(1, 2)`.
    pub fn create_proxy<T: UserData>(&self) -> Result<AnyUserData> {
        self.instantiate(NewCell::<T>::proxy())
    }

    fn instantiate<T: UserData>(&self, cell: NewCell<T>) -> Result<AnyUserData> {
        let _locked = self.state();
        self.new_instance(&*ClassOf::get(self)?, cell)
    }

    pub(crate) fn new_instance<T>(&self, class: &ClassOf<T>, cell: NewCell<T>) -> Result<AnyUserData> {
        self.make(|vm| Ok(cell.into_userdata(vm, class).into()))
    }
}

impl<T: UserData> IntoLua for T {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        lua.create_userdata(self).map(Value::UserData)
    }
}
