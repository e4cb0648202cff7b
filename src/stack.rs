//! Moves values between the host and the VM's stack, without making handles for them.
//!
//! The conversion traits' hidden methods take these types. Programs cannot name or make them, so
//! they can neither call nor override those methods.

use moontide_vm::{self as vm, Vm};

use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::{Error, Result};
use crate::failure;
use crate::lua::Lua;

/// A value in a slot of the VM's stack, which is being converted.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub(crate) lua: &'a Lua,
    slot: usize,
}

impl Raw<'_> {
    /// Shows the value to `read`, which must run no host code.
    #[inline(always)]
    pub(crate) fn inspect<T>(self, read: impl for<'v> FnOnce(&'v Vm, vm::Value<'v>) -> T) -> Result<T> {
        self.lua.with_vm(
            #[inline(always)]
            |vm| read(vm, vm.slot(self.slot)),
        )
    }

    /// A quicker [`Raw::inspect`] for a `read` that only looks at the value.
    #[inline(always)]
    pub(crate) fn glance<T>(self, read: fn(vm::Value<'_>) -> T) -> Result<T> {
        self.lua.state().read_slot(self.slot, read)
    }

    /// What `read` makes of the value. If that is nothing, the error says that an `expected` was wanted.
    #[inline(always)]
    pub(crate) fn expect<T>(
        self,
        expected: &str,
        read: impl for<'v> FnOnce(&'v Vm, vm::Value<'v>) -> Option<T>,
    ) -> Result<T> {
        self.inspect(read)?.ok_or_else(|| self.mismatch(expected))
    }

    #[cold]
    pub(crate) fn mismatch(self, expected: &str) -> Error {
        let mismatch = self
            .inspect(|vm, value| Error::conversion(expected, &String::from_utf8_lossy(vm.shown_type(value))));
        mismatch.unwrap_or_else(|unavailable| unavailable)
    }
}

/// The top of a VM's stack.
#[derive(Clone, Copy)]
pub struct Stack<'a>(pub(crate) &'a Lua);

impl Stack<'_> {
    #[inline(always)]
    pub(crate) fn push(self, value: impl Into<vm::Value<'static>>) -> Result<()> {
        self.0.state().push(value.into())
    }

    #[inline(always)]
    pub(crate) fn push_one<T: IntoLua>(self, value: T) -> Result<()> {
        T::__push_to_lua(value, self)
    }

    #[inline(always)]
    pub(crate) fn push_all<T: IntoLuaMulti>(self, values: T) -> Result<()> {
        T::__push_all_to_lua(values, self)
    }

    #[inline(always)]
    pub(crate) fn push_bytes(self, bytes: &[u8]) -> Result<()> {
        let pushed = self.0.with_vm(|vm| vm.new_string(bytes).map(|string| _ = vm.push(string)))?;
        pushed.map_err(|_| Error::out_of_memory())
    }

    pub(crate) fn check_room(self, count: usize) -> Result<()> {
        if self.0.with_vm(|vm| vm.has_stack_room(count))? {
            Ok(())
        } else {
            Err(Error::runtime("stack overflow (too many values)"))
        }
    }
}

/// Arguments or results on the stack, which are read from first to last.
pub struct Values<'a> {
    pub(crate) lua: &'a Lua,
    pub(crate) next: usize,
    pub(crate) end: usize,
}

impl<'a> Values<'a> {
    /// The next value, or nil past the end.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Raw<'a> {
        /// Above any top, and so nil.
        const NO_SLOT: usize = usize::MAX;
        let slot = if self.next < self.end { self.next } else { NO_SLOT };
        self.next += 1;
        Raw { lua: self.lua, slot }
    }

    #[inline(always)]
    pub(crate) fn convert<T: FromLuaMulti>(&mut self) -> Result<T> {
        T::__read_all_from_lua(self)
    }

    #[inline(always)]
    pub(crate) fn remaining(&self) -> usize {
        self.end.saturating_sub(self.next)
    }
}

/// Drops what was pushed since `base`, also when a conversion fails or panics.
struct Restore<'a> {
    lua: &'a Lua,
    base: usize,
    strand: Option<vm::NewStrand>,
}

impl Drop for Restore<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lua.state().truncate(self.base);
        if let Some(strand) = self.strand {
            self.lua.state().end_strand(strand);
        }
    }
}

impl Lua {
    /// Does anything that may allocate, raise an error or run Lua code. `body` finds `inputs` on
    /// the stack from the slot that it is given, and returns the slot of its first output.
    #[inline(always)]
    pub(crate) fn operate<R: FromLuaMulti>(
        &self,
        inputs: impl IntoLuaMulti,
        body: impl FnOnce(&mut Vm, usize) -> vm::Result<usize>,
    ) -> Result<R> {
        self.operate_then(
            inputs,
            #[inline(always)]
            |vm, slot| Ok((body(vm, slot)?, ())),
            #[inline(always)]
            |(), outputs| outputs.convert(),
        )
    }

    /// [`Lua::operate`] for a `body` that also gives a Rust value, which `finish` gets with the outputs.
    #[inline(always)]
    pub(crate) fn operate_then<T, R>(
        &self,
        inputs: impl IntoLuaMulti,
        body: impl FnOnce(&mut Vm, usize) -> vm::Result<(usize, T)>,
        finish: impl FnOnce(T, &mut Values<'_>) -> Result<R>,
    ) -> Result<R> {
        let _lease = self.lease()?;
        let (base, strand) = self.state().begin_operation()?;
        let restore = Restore { lua: self, base, strand };
        Stack(self).push_all(inputs)?;
        let ((next, given), end) = self.with_vm(
            #[inline(always)]
            |vm| {
                let outcome = vm.catch(
                    #[inline(always)]
                    |vm| {
                        vm.collect_if_due()?;
                        Ok((body(vm, restore.base)?, vm.top()))
                    },
                );
                outcome.map_err(|caught| failure::receive(vm, caught))
            },
        )??;
        finish(given, &mut Values { lua: self, next, end })
    }

    /// [`Lua::operate`] for one output and no inputs, where no Lua code runs.
    #[inline]
    pub(crate) fn make<R: FromLuaMulti>(
        &self,
        body: impl FnOnce(&Vm) -> vm::Result<vm::Value<'_>>,
    ) -> Result<R> {
        self.operate((), |vm, _| body(vm).map(|value| vm.push(value)))
    }

    /// Converts a value that `find` reads out of the VM, and that needs no safepoint and cannot fail.
    #[inline(always)]
    pub(crate) fn read<R: FromLua>(&self, find: impl FnOnce(&Vm) -> vm::Value<'_>) -> Result<R> {
        let _lease = self.lease()?;
        let restore = Restore { lua: self, base: self.with_vm(|vm| vm.push(find(vm)))?, strand: None };
        Raw { lua: self, slot: restore.base }.convert()
    }
}
