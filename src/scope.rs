//! Lending the host's local variables to scripts.
//!
//! What a scope lends has its lifetime erased and is kept in a cell, which the scope empties when it
//! ends. The VM reaches it only through a borrow of that cell, for the length of one call.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::transmute;
use std::rc::Rc;

use moontide_vm::{self as vm, Call, Return};

use crate::callback::{exclusive, invoke};
use crate::convert::{FromLuaMulti, IntoLuaMulti};
use crate::error::{Error, ErrorKind, Result};
use crate::failure::raise;
use crate::handles::Function;
use crate::lua::Lua;
use crate::panics::{Contained, contain};
use crate::userdata::{AnyUserData, Loan, UserData};

type Callback<'a> = Box<dyn Fn(&Lua, &mut Call<'_>) -> vm::Result<Return> + 'a>;

/// Makes functions and userdata that work until [`Lua::scope`] returns. Using one after that is an
/// [`ErrorKind::Borrow`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// let mut lines = Vec::new();
/// lua.scope(|scope| {
///     lua.globals().set("emit", scope.create_function_mut(|_, line: String| Ok(lines.push(line)))?)?;
///     lua.load("emit('one') emit('two')").exec()
/// })?;
/// assert_eq!(lines, ["one", "two"]);
/// assert!(lua.load("emit('three')").exec().is_err());
/// # Ok::<(), moontide::Error>(())
/// ```
///
/// What is lent must outlive the scope:
///
/// ```compile_fail,E0373
/// # let lua = moontide::Lua::new();
/// lua.scope(|scope| {
///     let local = 1;
///     scope.create_function(|_, ()| Ok(local))
/// });
/// ```
pub struct Scope<'scope, 'env: 'scope> {
    lua: Lua,
    /// What ends each loan, and the host's destructors, oldest first.
    endings: RefCell<Vec<Box<dyn FnOnce() + 'env>>>,
    /// Neither lifetime may shrink.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// Ends a scope, also when its body panics.
struct End<'a, 'scope, 'env>(&'a Scope<'scope, 'env>);

impl Drop for End<'_, '_, '_> {
    fn drop(&mut self) {
        // A closure's destructor may add to the scope.
        let newest = || self.0.endings.borrow_mut().pop();
        while let Some(end) = newest() {
            let _ = contain(|| {
                end();
                Ok(())
            });
        }
    }
}

/// Empties the cell of something that was lent.
fn recall<T>(cell: &RefCell<Contained<T>>) {
    let Ok(lent) = cell.try_borrow_mut().map(|mut lent| lent.take()) else {
        // The call will go on with what it has borrowed, so neither returning nor unwinding is safe.
        eprintln!("moontide: a scope ended while a call that uses it was suspended on another fiber");
        std::process::abort()
    };
    drop(lent);
}

impl Lua {
    /// Runs `body` with a [`Scope`], for closures and userdata that borrow. With the feature `send`,
    /// other threads wait for the VM meanwhile, and so the closures need not be `Send`.
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        let _lease = self.lease()?;
        let scope = Scope { lua: self.view(), endings: RefCell::default(), lifetimes: PhantomData };
        let _end = End(&scope);
        body(&scope)
    }
}

impl<'scope, 'env> Scope<'scope, 'env> {
    /// [`Lua::create_function`] for a closure that borrows. It is dropped when the scope ends.
    pub fn create_function<A, R>(
        &'scope self,
        function: impl Fn(&Lua, A) -> Result<R> + 'scope,
    ) -> Result<Function>
    where
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        self.lend_callback(Box::new(move |lua, call| invoke(lua, call, &function)))
    }

    /// [`Lua::create_function_mut`] for a closure that borrows.
    pub fn create_function_mut<A, R>(
        &'scope self,
        function: impl FnMut(&Lua, A) -> Result<R> + 'scope,
    ) -> Result<Function>
    where
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        let function = RefCell::new(function);
        self.create_function(move |lua, args| exclusive(&function)?(lua, args))
    }

    fn lend_callback(&self, callback: Callback<'scope>) -> Result<Function> {
        // SAFETY: the destructor below drops it within `'scope`.
        let callback = unsafe { transmute::<Callback<'scope>, Callback<'static>>(callback) };
        let cell = Rc::new(RefCell::new(Contained::from(callback)));
        let (lua, lent) = (self.lua.view(), Rc::clone(&cell));
        self.add_destructor(move || recall(&cell));
        let entry = move |call: &mut Call<'_>| match lent.borrow() {
            callback if callback.is_taken() => {
                Err(raise(call, Error::new(ErrorKind::Borrow, "this function has outlived its scope")))
            }
            callback => callback(&lua, call),
        };
        self.lua.make(|vm| Ok(vm.new_boxed_function(entry).into()))
    }

    /// A userdata through which scripts read `data`. Its methods that need `&mut T` fail, and so
    /// does a [`UserDataRef`](crate::UserDataRef), which could outlast the scope.
    pub fn create_userdata_ref<T: UserData>(&'scope self, data: &'env T) -> Result<AnyUserData> {
        // SAFETY: `lend` drops the reference within `'env`.
        self.lend(Loan::Shared(unsafe { &*std::ptr::from_ref(data) }))
    }

    /// A userdata through which scripts read and change `data`.
    pub fn create_userdata_ref_mut<T: UserData>(&'scope self, data: &'env mut T) -> Result<AnyUserData> {
        // SAFETY: as above.
        self.lend(Loan::Exclusive(unsafe { &mut *std::ptr::from_mut(data) }))
    }

    fn lend<T: UserData>(&self, loan: Loan<T>) -> Result<AnyUserData> {
        let userdata = self.lua.wrap_as::<T, _>(loan)?;
        let cell = userdata.cell::<Loan<T>>().expect("it has just been made");
        self.add_destructor(move || recall(&cell));
        Ok(userdata)
    }

    /// [`Lua::create_userdata`] for a value that is dropped when the scope ends, unless a
    /// [`UserDataRef`](crate::UserDataRef) is still borrowing it then.
    pub fn create_userdata<T: UserData>(&'scope self, data: T) -> Result<AnyUserData> {
        let userdata = self.lua.create_userdata(data)?;
        let handle = userdata.clone();
        self.add_destructor(move || drop(handle.take::<T>()));
        Ok(userdata)
    }

    /// Has `destructor` run when the scope ends. What was made or added last ends first.
    pub fn add_destructor(&self, destructor: impl FnOnce() + 'env) {
        self.endings.borrow_mut().push(Box::new(destructor));
    }
}
