//! Rust values that scripts can hold, and checked borrows of them.

mod class;
mod members;

use std::any::type_name;
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

pub use members::{MetaMethod, UserDataFields, UserDataMethods};

use crate::callback::Contained;
use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti, from_lua};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Function, Root};
use crate::lua::Lua;
use crate::sharing::{OwnedRef, OwnedRefMut};
use crate::stack::Raw;
use crate::value::Value;

/// A Rust type that scripts can hold. It moves into Lua, and is dropped when it is collected.
///
/// Borrows are checked as for a `RefCell`, and a conflict is an [`ErrorKind::Borrow`]. Scripts
/// cannot get at the metatable.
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
pub trait UserData: Sized + 'static {
    /// Declares what `object.name` reads and writes. Called once for each VM.
    fn add_fields<F: UserDataFields<Self>>(_fields: &mut F) {}

    /// Declares methods and metamethods. Called once for each VM.
    fn add_methods<M: UserDataMethods<Self>>(_methods: &mut M) {}
}

/// What a userdata holds. It is empty once the value has been taken.
type Cell<T> = RefCell<Contained<T>>;

/// A type's name without its path or parameters, for messages.
fn short_name<T>() -> &'static str {
    let path = type_name::<T>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path)
}

#[inline(always)]
fn cell_of<T, C>(raw: Raw<'_>, find: impl FnOnce(moontide_vm::Userdata) -> Option<C>) -> Result<C> {
    raw.value.as_userdata().and_then(find).ok_or_else(|| raw.mismatch(short_name::<T>()))
}

/// Passes on a borrow if it was granted and the value is still there.
#[inline(always)]
fn checked<T, G: Deref<Target = Contained<T>>>(guard: Option<G>) -> Result<G> {
    match guard {
        Some(guard) if guard.0.is_some() => Ok(guard),
        Some(_) => Err(borrow_error::<T>("has been taken")),
        None => Err(borrow_error::<T>("is already borrowed")),
    }
}

#[cold]
fn borrow_error<T>(problem: &str) -> Error {
    Error::new(ErrorKind::Borrow, format!("this {} {problem}", short_name::<T>()))
}

/// A method's first argument. The stack keeps that alive for the call, which this must not outlast.
struct Receiver<T: 'static>(&'static Cell<T>);

from_lua!([T] Receiver<T> => |raw| cell_of::<T, _>(raw, |userdata| userdata.data()).map(Receiver));

impl<T> Receiver<T> {
    #[inline(always)]
    fn with<R>(self, method: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        checked(self.0.try_borrow().ok()).and_then(|guard| method(&guard))
    }

    #[inline(always)]
    fn with_mut<R>(self, method: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        checked(self.0.try_borrow_mut().ok()).and_then(|mut guard| method(&mut guard))
    }
}

/// A shared borrow of a userdata's value. As a callback's parameter it accepts a userdata of type `T`.
pub struct UserDataRef<T: 'static>(OwnedRef<Contained<T>>);

/// An exclusive borrow of a userdata's value. As a callback's parameter it accepts a userdata of type `T`.
pub struct UserDataRefMut<T: 'static>(OwnedRefMut<Contained<T>>);

from_lua!([T] UserDataRef<T> => |raw| {
    checked(OwnedRef::new(cell_of::<T, _>(raw, |userdata| userdata.shared_data())?)).map(UserDataRef)
});
from_lua!([T] UserDataRefMut<T> => |raw| {
    checked(OwnedRefMut::new(cell_of::<T, _>(raw, |userdata| userdata.shared_data())?)).map(UserDataRefMut)
});

impl<T> Deref for UserDataRef<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Deref for UserDataRefMut<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for UserDataRefMut<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// A userdata of any type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AnyUserData(pub(crate) Root);

impl AnyUserData {
    fn convert<R: FromLua>(&self) -> Result<R> {
        let _lease = self.0.lua.shared.lease()?;
        Raw::new(&self.0.lua, self.0.raw()).convert()
    }

    /// Whether it was made from a `T`.
    pub fn is<T: 'static>(&self) -> bool {
        let _lease = self.0.lua.shared.lease();
        _lease.is_ok() && self.0.raw().as_userdata().is_some_and(|raw| raw.data::<Contained<T>>().is_some())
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
        Ok(self.borrow_mut::<T>()?.0.take().expect("it was there when the borrow began"))
    }

    /// `userdata[key]`.
    pub fn get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.0.lua.operate(key, |vm, slot| vm.index(self.0.raw(), vm.slot(slot)).map(|value| vm.push(value)))
    }

    /// `userdata[key] = value`.
    pub fn set(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.0.lua.operate((key, value), |vm, slot| {
            vm.set_index(self.0.raw(), vm.slot(slot), vm.slot(slot + 1)).map(|()| slot)
        })
    }

    /// `userdata:name(args)`.
    pub fn call_method<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        self.get::<Function>(name)?.call((self, args))
    }
}

impl Lua {
    /// Moves `data` into a new userdata.
    pub fn create_userdata<T: UserData>(&self, data: T) -> Result<AnyUserData> {
        let (class, data) = (class::Class::of::<T>(self)?, Contained::from(data));
        self.make(|vm| Ok(vm.new_userdata(data, Some(class.metatable.raw()), Some(class.members()))))
    }
}

impl<T: UserData> IntoLua for T {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        lua.create_userdata(self).map(Value::UserData)
    }
}
