//! Owned references to Lua objects.

mod function;
mod string;
mod table;
mod thread;

use std::fmt;
use std::rc::Rc;

pub use function::Function;
use moontide_vm as vm;
pub use string::{BorrowedBytes, BorrowedStr, LuaString};
pub(crate) use table::FIRST_POSITION;
pub use table::{Pairs, Sequence, Table};
pub use thread::{Thread, ThreadStatus};

use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::{Error, ErrorKind, Result};
use crate::lua::Lua;
use crate::stack::Stack;
use crate::value::Value;

/// A slot among a VM's roots: what every handle is.
pub(crate) struct Root {
    pub lua: Lua,
    slot: usize,
    /// A copy of what the slot holds. Objects never move.
    value: vm::Value,
}

impl Root {
    #[inline]
    pub(crate) fn new(lua: &Lua, value: vm::Value) -> Root {
        Root { slot: lua.shared.roots.insert(value), lua: lua.view(), value }
    }

    /// The value. Its object may be looked at only with the VM in hand, or under a lease.
    #[inline(always)]
    pub(crate) fn raw(&self) -> vm::Value {
        self.value
    }

    /// The one way into a VM for a handle, so the one place to check that it belongs there.
    #[inline(always)]
    pub(crate) fn push_to(&self, stack: Stack<'_>) -> Result<()> {
        if !Rc::ptr_eq(&self.lua.shared, &stack.0.shared) {
            return Err(Error::new(ErrorKind::ForeignHandle, "the value belongs to another Lua VM"));
        }
        stack.push(self.raw())
    }

    /// `object[key]`.
    #[inline]
    pub(crate) fn get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.lua.operate(key, |vm, slot| vm.index(self.raw(), vm.slot(slot)).map(|value| vm.push(value)))
    }

    /// `object:name(args)`.
    pub(crate) fn call_method<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        let method: Value = self.get(name)?;
        if method.is_nil() {
            return Err(Error::runtime(format_args!("attempt to call a nil value (method '{name}')")));
        }
        self.lua.call(method, (self, args))
    }
}

impl Clone for Root {
    fn clone(&self) -> Root {
        Root::new(&self.lua, self.raw())
    }
}

impl Drop for Root {
    #[inline]
    fn drop(&mut self) {
        self.lua.shared.roots.remove(self.slot);
    }
}

impl PartialEq for Root {
    fn eq(&self, other: &Root) -> bool {
        Rc::ptr_eq(&self.lua.shared, &other.lua.shared) && self.raw().is_identical(other.raw())
    }
}

impl Eq for Root {}

impl std::hash::Hash for Root {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.raw().bits());
    }
}

impl fmt::Debug for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.raw().bits())
    }
}
