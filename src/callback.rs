//! Rust closures as Lua functions.

use std::cell::{RefCell, RefMut};

use moontide_vm::{self as vm, Call, Return};

use crate::convert::{FromLuaMulti, IntoLuaMulti};
use crate::error::{Error, ErrorKind, Result};
use crate::failure::raise;
use crate::handles::Function;
use crate::lua::Lua;
use crate::panics::{Contained, contain};
use crate::stack::{Stack, Values};
use crate::threading::MaybeSend;

/// Converts the arguments in the slots from `first` up to `end`.
#[inline(always)]
pub(crate) fn arguments<A: FromLuaMulti>(lua: &Lua, first: usize, end: usize) -> Result<A> {
    let mut values = Values { lua, next: first, end };
    values.convert().map_err(|mut error| {
        // The last value that was read is the one that did not convert.
        error.0.argument = Some((values.next - first).max(1));
        error
    })
}

/// Runs `function` as the host function that is being called.
#[inline(always)]
pub(crate) fn invoke<A: FromLuaMulti, R: IntoLuaMulti>(
    lua: &Lua,
    call: &mut Call<'_>,
    function: &impl Fn(&Lua, A) -> Result<R>,
) -> vm::Result<Return> {
    let (first, end) = (call.arg_slot(1), call.top());
    let body = || Stack(lua).push_all(function(lua, arguments(lua, first, end)?)?);
    match lua.state().lend(call, || contain(body)) {
        Ok(()) => call.ret_from(end),
        Err(error) => Err(raise(call, error)),
    }
}

impl Lua {
    /// A Lua function that calls `function`, which may in turn use this VM.
    ///
    /// An error that it returns is raised in Lua, and so is a panic, as [`ErrorKind::Panic`].
    /// Handles that it captures keep their objects alive until the function is collected.
    pub fn create_function<A, R>(
        &self,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    ) -> Result<Function>
    where
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        let (lua, function) = (self.view(), Contained::from(function));
        self.make(|vm| Ok(vm.new_boxed_function(move |call| invoke(&lua, call, &*function)).into()))
    }

    /// [`Lua::create_function`] for a closure that changes what it captures. If it comes to call
    /// itself, the inner call fails with [`ErrorKind::Borrow`].
    pub fn create_function_mut<A, R>(
        &self,
        function: impl FnMut(&Lua, A) -> Result<R> + MaybeSend + 'static,
    ) -> Result<Function>
    where
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        let function = RefCell::new(function);
        self.create_function(move |lua, args| exclusive(&function)?(lua, args))
    }
}

/// Borrows a `FnMut` callback for one call.
pub(crate) fn exclusive<F>(function: &RefCell<F>) -> Result<RefMut<'_, F>> {
    let refusal = |_| Error::new(ErrorKind::Borrow, "a mutable callback was called while it was running");
    function.try_borrow_mut().map_err(refusal)
}
