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

/// Has `read` convert the arguments in the slots from `first` up to `end`.
#[inline(always)]
pub(crate) fn arguments<'a, A>(
    lua: &'a Lua,
    (first, end): (usize, usize),
    read: impl FnOnce(&mut Values<'a>) -> Result<A>,
) -> Result<A> {
    let mut values = Values { lua, next: first, end };
    read(&mut values).map_err(|mut error| {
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
    invoke_with(
        lua,
        call,
        #[inline(always)]
        |values| values.convert(),
        #[inline(always)]
        |args| function(lua, args),
    )
}

/// [`invoke`] for a function whose arguments `read` converts.
#[inline(always)]
pub(crate) fn invoke_with<'a, A, R: IntoLuaMulti>(
    lua: &'a Lua,
    call: &mut Call<'_>,
    read: impl FnOnce(&mut Values<'a>) -> Result<A>,
    function: impl FnOnce(A) -> Result<R>,
) -> vm::Result<Return> {
    let (first, end, nesting) = (call.arg_slot(1), call.top(), call.nesting());
    let body = || {
        let results = function(arguments(lua, (first, end), read)?)?;
        lua.state().return_to(nesting);
        Stack(lua).push_all(results)
    };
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
        self.create_host_function(move |call| invoke(&lua, call, &*function))
    }

    /// A Lua function that runs `body`, which must not unwind.
    pub(crate) fn create_host_function(
        &self,
        body: impl Fn(&mut Call<'_>) -> vm::Result<Return> + 'static,
    ) -> Result<Function> {
        self.make(|vm| Ok(vm.new_boxed_function(body).into()))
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
