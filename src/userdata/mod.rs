//! Rust values that scripts can hold.

mod borrow;
mod class;
mod members;
mod user_values;

use std::any::type_name;
use std::rc::Rc;

pub(crate) use borrow::Loan;
use borrow::{Cell, Receiver};
pub use borrow::{UserDataRef, UserDataRefMut};
pub(crate) use class::new_hidden_metatable;
pub use members::{MetaMethod, UserDataFields, UserDataMethods};

use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::Result;
use crate::handles::Root;
use crate::lua::Lua;
use crate::panics::Contained;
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

    /// What it holds, if that is an `S`. The caller has locked the VM.
    pub(crate) fn cell<S: 'static>(&self) -> Option<Rc<Cell<S>>> {
        self.0.peek(|value| value.as_userdata()?.shared_data()).ok()?
    }

    /// Whether it was made from a `T`, or from a reference to one.
    pub fn is<T: 'static>(&self) -> bool {
        let _locked = self.0.lua.state();
        self.cell::<T>().is_some() || self.cell::<Loan<T>>().is_some()
    }

    /// Shows `read` the value, which may also be one that a [scope](crate::Scope) has lent.
    pub fn borrow_scoped<T: 'static, R>(&self, read: impl FnOnce(&T) -> R) -> Result<R> {
        let _locked = self.0.lua.state();
        self.convert::<Receiver<T>>()?.with(|value| Ok(read(value)))
    }

    /// Lets `change` change the value, which may also be one that a [scope](crate::Scope) has lent.
    pub fn borrow_mut_scoped<T: 'static, R>(&self, change: impl FnOnce(&mut T) -> R) -> Result<R> {
        let _locked = self.0.lua.state();
        self.convert::<Receiver<T>>()?.with_mut(|value| Ok(change(value)))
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
        self.borrow_mut().map(UserDataRefMut::take)
    }

    /// `userdata[key]`.
    pub fn get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.0.get(key)
    }

    /// `userdata[key] = value`.
    pub fn set(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.0.lua.operate((key, value), |vm, slot| {
            vm.set_index(self.0.raw(vm), vm.slot(slot), vm.slot(slot + 1))?.run(vm).map(|()| slot)
        })
    }

    /// `userdata:name(args)`.
    pub fn call_method<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        self.0.call_method(name, args)
    }
}

impl Lua {
    /// Moves `data` into a new userdata.
    pub fn create_userdata<T: UserData>(&self, data: T) -> Result<AnyUserData> {
        self.wrap_as::<T, T>(data)
    }

    /// A userdata with the members of `T`, which holds a `T` or a [`Loan`] of one.
    pub(crate) fn wrap_as<T: UserData, S: 'static>(&self, data: S) -> Result<AnyUserData> {
        let _locked = self.state();
        let (class, data) = (class::Class::of::<T>(self)?, Contained::from(data));
        self.make(|vm| Ok(vm.new_instance(data, class.metatable.raw(vm), class.members(vm)).into()))
    }
}

impl<T: UserData> IntoLua for T {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        lua.create_userdata(self).map(Value::UserData)
    }
}
