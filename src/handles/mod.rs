//! Owned references to Lua objects.

mod function;
mod object_like;
mod string;
mod table;
mod thread;

use std::ffi::c_void;
use std::fmt;

use moontide_vm::{self as vm, Vm};

pub use function::Function;
pub use object_like::ObjectLike;
pub use string::{BorrowedBytes, BorrowedStr, LuaString};
pub(crate) use table::FIRST_POSITION;
pub use table::{Pairs, Sequence, Table};
pub use thread::{Thread, ThreadStatus};

use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::{Error, Result};
use crate::lua::Lua;
use crate::stack::Stack;
use crate::threading::DropsLocked;
use crate::userdata::AnyUserData;
use crate::value::Value;

/// A root and the VM that it belongs to: what every handle is.
pub(crate) struct Root {
    pub lua: Lua,
    pub root: DropsLocked<vm::Root>,
}

impl Root {
    /// `vm` is the one behind `lua`.
    #[inline]
    pub(crate) fn new<'a>(lua: &Lua, vm: &Vm, value: impl Into<vm::Value<'a>>) -> Root {
        Root { root: DropsLocked::new(lua, vm.root(value)), lua: lua.view() }
    }

    /// The value, for an operation on the handle's own VM.
    #[inline(always)]
    pub(crate) fn raw<'a>(&self, vm: &'a Vm) -> vm::Value<'a> {
        self.root.get(vm).expect("a handle operates on its own VM")
    }

    /// The one way for a handle into a VM that may not be its own.
    #[inline(always)]
    pub(crate) fn push_to(&self, stack: Stack<'_>) -> Result<()> {
        let is_own = stack.0.state().push_root(&self.root)?;
        if is_own { Ok(()) } else { Err(Error::foreign_handle()) }
    }

    /// `object[key]`.
    #[inline]
    pub(crate) fn get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.lua.operate(key, |vm, slot| vm.index(self.raw(vm), vm.slot(slot))?.push(vm))
    }

    /// `object[key] = value`.
    pub(crate) fn set(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.lua.operate((key, value), |vm, slot| {
            vm.set_index(self.raw(vm), vm.slot(slot), vm.slot(slot + 1))?.run(vm).map(|()| slot)
        })
    }

    /// `object:name(args)`.
    pub(crate) fn call_method<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        self.lua.call(self.callee(name, "method")?, (self, args))
    }

    /// `object.name`, which is about to be called as a `role`.
    pub(crate) fn callee(&self, name: &str, role: &str) -> Result<Value> {
        match self.get(name)? {
            Value::Nil => Err(Error::runtime(format_args!("attempt to call a nil value ({role} '{name}')"))),
            callee => Ok(callee),
        }
    }
}

/// What the `wrap` functions give: an object that is made once there is a VM to make it in.
pub(crate) struct Deferred<F>(pub F);

impl<F: FnOnce(&Lua) -> Result<Value>> IntoLua for Deferred<F> {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        self.0(lua)
    }
}

macro_rules! with_addresses {
    ($($handle:ident)*) => {$(
        impl $handle {
            /// The address that `%p` shows. It tells objects apart for as long as they live.
            pub fn to_pointer(&self) -> *const c_void {
                std::ptr::without_provenance(self.0.root.bits() as usize)
            }
        }
    )*};
}

with_addresses!(LuaString Table Function Thread AnyUserData);

impl Clone for Root {
    fn clone(&self) -> Root {
        let _locked = self.lua.state();
        Root { lua: self.lua.view(), root: DropsLocked::new(&self.lua, vm::Root::clone(&self.root)) }
    }
}

impl PartialEq for Root {
    fn eq(&self, other: &Root) -> bool {
        *self.root == *other.root
    }
}

impl Eq for Root {}

impl std::hash::Hash for Root {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.root.bits());
    }
}

impl fmt::Debug for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.root.bits())
    }
}
