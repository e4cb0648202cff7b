//! Rust closures as Lua functions. No panic of the host's code gets past this module into the VM.

use std::any::Any;
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use moontide_vm::{self as vm, Call, Return};

use crate::convert::{FromLuaMulti, IntoLuaMulti};
use crate::error::{Error, ErrorKind, Result};
use crate::failure::raise;
use crate::handles::Function;
use crate::lua::Lua;
use crate::stack::{Stack, Values};

/// Runs host code, and turns its panic into an error.
#[inline(always)]
pub(crate) fn contain<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(panic_error(payload)))
}

#[cold]
fn panic_error(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
    let error = Error::new(ErrorKind::Panic, format!("Rust panic: {}", text.unwrap_or("(no message)")));
    // The payload's own destructor may panic too.
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    error
}

/// A host's value that the collector drops. A panic in its destructor ends there.
pub(crate) struct Contained<T>(pub Option<T>);

impl<T> Contained<T> {
    pub fn take(&mut self) -> Option<T> {
        self.0.take()
    }
}

impl<T> From<T> for Contained<T> {
    fn from(value: T) -> Self {
        Contained(Some(value))
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("only a userdata's value is taken, and its users check")
    }
}

impl<T> DerefMut for Contained<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only a userdata's value is taken, and its users check")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        let _ = contain(|| {
            drop(self.0.take());
            Ok(())
        });
    }
}

/// Runs `function` as the host function that is being called.
#[inline(always)]
fn invoke<A: FromLuaMulti, R: IntoLuaMulti>(
    lua: &Lua,
    call: &mut Call<'_>,
    function: &impl Fn(&Lua, A) -> Result<R>,
) -> vm::Result<Return> {
    let (first, end) = (call.arg_slot(1), call.top());
    let body = || {
        let mut values = Values { lua, next: first, end };
        let arguments = A::from_values(&mut values).map_err(|mut error| {
            error.0.argument = Some((values.next - first).max(1));
            error
        })?;
        function(lua, arguments)?.push_all(Stack(lua))
    };
    match lua.shared.lend(call, || contain(body)) {
        Ok(()) => call.ret_from(end),
        Err(error) => Err(raise(call, error)),
    }
}

impl Lua {
    /// A Lua function that calls `function`, which may in turn use this VM.
    ///
    /// An error that it returns is raised in Lua, and so is a panic, as [`ErrorKind::Panic`].
    /// Handles that it captures keep their objects alive until the function is collected.
    pub fn create_function<A, R>(&self, function: impl Fn(&Lua, A) -> Result<R> + 'static) -> Result<Function>
    where
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        let (lua, function) = (self.view(), Contained::from(function));
        self.make(|vm| Ok(vm.new_boxed_function(move |call| invoke(&lua, call, &*function))))
    }

    /// [`Lua::create_function`] for a closure that changes what it captures. If it comes to call
    /// itself, the inner call fails with [`ErrorKind::Borrow`].
    pub fn create_function_mut<A, R>(
        &self,
        function: impl FnMut(&Lua, A) -> Result<R> + 'static,
    ) -> Result<Function>
    where
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        let function = RefCell::new(function);
        self.create_function(move |lua, args| match function.try_borrow_mut() {
            Ok(mut function) => function(lua, args),
            Err(_) => {
                Err(Error::new(ErrorKind::Borrow, "a mutable callback was called while it was running"))
            }
        })
    }
}
