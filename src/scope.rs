//! Lending the host's local variables to scripts.
//!
//! What a scope lends has its lifetime erased and is kept in a cell, which the scope empties when it
//! ends. The VM reaches it only through a borrow of that cell, for the length of one call.

use std::any::TypeId;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::transmute;
use std::ptr::NonNull;
use std::rc::Rc;

use moontide_vm::{self as vm, Call, Return};

use crate::callback::{exclusive, invoke};
use crate::convert::{FromLuaMulti, IntoLuaMulti};
use crate::error::{Error, ErrorKind, Result};
use crate::failure::raise;
use crate::handles::Function;
use crate::lua::Lua;
use crate::panics::{Contained, contain};
use crate::userdata::{AnyUserData, ClassOf, NewCell, UserData, UserDataRegistry};

type Callback<'a> = Box<dyn Fn(&Lua, &mut Call<'_>) -> vm::Result<Return> + 'a>;

enum Loan<'a, T> {
    Shared(&'a T),
    Exclusive(&'a mut T),
}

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

/// The call will go on with what it has borrowed, so neither returning nor unwinding is safe.
#[cold]
fn abort_on_loan_in_use() -> ! {
    eprintln!("moontide: a scope ended while a call that uses it was suspended on another fiber");
    std::process::abort()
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
        self.add_destructor(move || {
            let callback = cell.try_borrow_mut().unwrap_or_else(|_| abort_on_loan_in_use()).take();
            drop(callback);
        });
        let entry = move |call: &mut Call<'_>| match lent.borrow() {
            callback if callback.is_taken() => {
                Err(raise(call, Error::new(ErrorKind::Borrow, "this function has outlived its scope")))
            }
            callback => callback(&lua, call),
        };
        self.lua.create_host_function(entry)
    }

    /// A userdata through which scripts read `data`. Its methods that need `&mut T` fail, and so
    /// does a [`UserDataRef`](crate::UserDataRef), which could outlast the scope.
    pub fn create_userdata_ref<T: UserData>(&'scope self, data: &'env T) -> Result<AnyUserData> {
        self.lend(&*ClassOf::get(&self.lua)?, Loan::Shared(data), Some(TypeId::of::<T>()))
    }

    /// A userdata through which scripts read and change `data`.
    pub fn create_userdata_ref_mut<T: UserData>(&'scope self, data: &'env mut T) -> Result<AnyUserData> {
        self.lend(&*ClassOf::get(&self.lua)?, Loan::Exclusive(data), Some(TypeId::of::<T>()))
    }

    /// [`Scope::create_userdata_ref`] for any type, with the members that [`Lua::create_any_userdata`] would give it.
    pub fn create_any_userdata_ref<T: 'static>(&'scope self, data: &'env T) -> Result<AnyUserData> {
        self.lend(&*ClassOf::get_or_bare(&self.lua)?, Loan::Shared(data), Some(TypeId::of::<T>()))
    }

    /// [`Scope::create_userdata_ref_mut`] for any type.
    pub fn create_any_userdata_ref_mut<T: 'static>(&'scope self, data: &'env mut T) -> Result<AnyUserData> {
        self.lend(&*ClassOf::get_or_bare(&self.lua)?, Loan::Exclusive(data), Some(TypeId::of::<T>()))
    }

    /// A userdata for a value whose type may have lifetimes, which is dropped when the scope ends. It
    /// has the members that `register` declares, and only those reach the value.
    ///
    /// ```
    /// use moontide::UserDataMethods;
    ///
    /// # let lua = moontide::Lua::new();
    /// let text = String::from("one two");
    /// let second = lua.scope(|scope| {
    ///     let words = scope.create_any_userdata(text.split(' '), |registry| {
    ///         registry.add_method_mut("next", |_, words, ()| Ok(words.next()));
    ///     })?;
    ///     lua.load("local words = ... words:next() return words:next()").call::<String>(words)
    /// })?;
    /// assert_eq!(second, "two");
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn create_any_userdata<T: 'env>(
        &'scope self,
        data: T,
        register: impl FnOnce(&mut UserDataRegistry<T>),
    ) -> Result<AnyUserData> {
        let class = ClassOf::empty(&self.lua)?;
        UserDataRegistry::fill(&self.lua, &class, register)?;
        let data = Box::into_raw(Box::new(data));
        // SAFETY: it came from a box. The loan below is newer, and so ends first.
        self.add_destructor(move || drop(unsafe { Box::from_raw(data) }));
        // SAFETY: nothing else uses it until then.
        self.lend(&class, Loan::Exclusive(unsafe { &mut *data }), None)
    }

    /// `type_id` is that of `T`, unless that has lifetimes.
    fn lend<T>(
        &self,
        class: &ClassOf<T>,
        loan: Loan<'env, T>,
        type_id: Option<TypeId>,
    ) -> Result<AnyUserData> {
        let (data, is_exclusive) = match loan {
            Loan::Shared(data) => (NonNull::from(data), false),
            Loan::Exclusive(data) => (NonNull::from(data), true),
        };
        // SAFETY: the destructor recalls it within `'env`.
        let cell = unsafe { NewCell::lending(data, is_exclusive, type_id) };
        let lent = cell.share();
        self.add_destructor(move || {
            if !lent.recall() {
                abort_on_loan_in_use();
            }
        });
        self.lua.new_instance(class, cell)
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
