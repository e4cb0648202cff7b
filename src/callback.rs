//! Rust closures as Lua functions. No panic of the host's code gets past this module into the VM.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Deref;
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

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        let _ = contain(|| {
            drop(self.0.take());
            Ok(())
        });
    }
}

/// The arguments of a callback.
pub(crate) struct Arguments<'a> {
    values: Values<'a>,
    first: usize,
}

impl<'a> Arguments<'a> {
    /// Converts the next arguments. An error says which one it is about.
    #[inline(always)]
    pub fn read<A>(&mut self, convert: impl FnOnce(&mut Values<'a>) -> Result<A>) -> Result<A> {
        convert(&mut self.values).map_err(|mut error| {
            error.0.argument = Some((self.values.next - self.first).max(1));
            error
        })
    }

    #[inline(always)]
    pub fn skip(&mut self) {
        self.values.next += 1;
    }

    /// Converts the remaining arguments for `function`, and leaves its results on the stack.
    #[inline(always)]
    pub fn apply<A: FromLuaMulti, R: IntoLuaMulti>(
        mut self,
        function: impl FnOnce(&Lua, A) -> Result<R>,
    ) -> Result<()> {
        let lua = self.values.lua;
        function(lua, self.read(A::from_values)?)?.push_all(Stack(lua))
    }
}

/// Runs `body` as the host function that is being called. What it pushes is returned.
#[inline(always)]
pub(crate) fn invoke(
    lua: &Lua,
    call: &mut Call<'_>,
    body: impl FnOnce(Arguments<'_>) -> Result<()>,
) -> vm::Result<Return> {
    let (first, end) = (call.arg_slot(1), call.top());
    let arguments = Arguments { values: Values { lua, next: first, end }, first };
    match lua.shared.lend(call, || contain(|| body(arguments))) {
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
        self.create_callback(move |arguments| arguments.apply(&function))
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

    pub(crate) fn create_callback(
        &self,
        body: impl Fn(Arguments<'_>) -> Result<()> + 'static,
    ) -> Result<Function> {
        let (lua, body) = (self.view(), Contained::from(body));
        self.make(|vm| Ok(vm.new_boxed_function(move |call| invoke(&lua, call, &*body))))
    }
}
