//! The host's own state, kept with a VM.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::lua::Lua;
use crate::owned::{OwnedRef, OwnedRefMut};
use crate::panics::Contained;
use crate::threading::{Counted, MaybeSend, MaybeSync};

/// The value is counted for the sake of [`Lua::app_data`].
type Stored<T> = Contained<Counted<T>>;

/// Each value has a cell of its own, so that it can be replaced while it is borrowed.
struct Slot<T>(RefCell<Option<Rc<RefCell<Stored<T>>>>>);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Slot(RefCell::new(None))
    }
}

/// A shared borrow of the host's data, from [`Lua::app_data_ref`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// lua.set_app_data(String::from("moon"));
/// assert_eq!(lua.app_data_ref::<String>().unwrap().len(), 4);
/// ```
pub struct AppDataRef<'a, T: 'static>(OwnedRef<Stored<T>>, PhantomData<&'a Lua>);

/// An exclusive borrow of the host's data, from [`Lua::app_data_mut`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// lua.set_app_data(String::from("moon"));
/// lua.app_data_mut::<String>().unwrap().push_str("tide");
/// assert_eq!(lua.remove_app_data::<String>().unwrap(), "moontide");
/// ```
pub struct AppDataRefMut<'a, T: 'static>(OwnedRefMut<Stored<T>>, PhantomData<&'a Lua>);

#[track_caller]
fn granted<T, B>(borrow: Option<B>) -> B {
    let Some(borrow) = borrow else { panic!("the app data of type {} is in use", type_name::<T>()) };
    borrow
}

impl Lua {
    /// Keeps one value of type `T` with the VM, in place of any earlier one. Scripts cannot reach it.
    /// This is how a userdata's methods, which capture nothing, get at the rest of the program.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// struct Score(u32);
    ///
    /// lua.set_app_data(Score(0));
    /// let win = lua.create_function(|lua, ()| Ok(lua.app_data_mut::<Score>().unwrap().0 += 7))?;
    /// win.call::<()>(())?;
    /// assert_eq!(lua.app_data_ref::<Score>().unwrap().0, 7);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn set_app_data<T: Any + MaybeSend + MaybeSync>(&self, data: T) {
        let _lease = self.lease();
        let cell = Rc::new(RefCell::new(Counted::new(data).into()));
        self.expect_vm(|vm| vm.state::<Slot<T>>().0.replace(Some(cell)));
    }

    /// Gives `borrow` the cell of the value of type `T`, if there is one.
    fn with_app_data<T: Any, B>(&self, borrow: impl FnOnce(Rc<RefCell<Stored<T>>>) -> B) -> Option<B> {
        self.expect_vm(|vm| vm.state::<Slot<T>>().0.borrow().clone().map(borrow))
    }

    /// Borrows the value of type `T` that [`Lua::set_app_data`] was given last.
    ///
    /// # Panics
    ///
    /// If it is borrowed mutably.
    #[track_caller]
    pub fn app_data_ref<T: Any>(&self) -> Option<AppDataRef<'_, T>> {
        let borrow = self.with_app_data(|cell| OwnedRef::new(self, cell))?;
        Some(AppDataRef(granted::<T, _>(borrow), PhantomData))
    }

    /// Borrows that value mutably.
    ///
    /// # Panics
    ///
    /// If it is borrowed, or a result of [`Lua::app_data`] still shares it.
    #[track_caller]
    pub fn app_data_mut<T: Any>(&self) -> Option<AppDataRefMut<'_, T>> {
        let borrow = self.with_app_data(|cell| OwnedRefMut::<Stored<T>>::new(self, cell))?;
        let unshared = borrow.and_then(|mut data| Counted::get_mut(&mut **data).is_some().then_some(data));
        Some(AppDataRefMut(granted::<T, _>(unshared), PhantomData))
    }

    /// A share of that value: an `Rc`, or with the feature `send` an `Arc`.
    ///
    /// # Panics
    ///
    /// If it is borrowed mutably.
    #[track_caller]
    pub fn app_data<T: Any>(&self) -> Option<Counted<T>> {
        self.app_data_ref::<T>().map(|data| Counted::clone(&data.0))
    }

    /// Takes that value out of the VM.
    ///
    /// # Panics
    ///
    /// As for [`Lua::app_data_mut`].
    #[track_caller]
    pub fn remove_app_data<T: Any>(&self) -> Option<T> {
        let _lease = self.lease();
        let data = self.app_data_mut::<T>()?.0.take();
        self.expect_vm(|vm| vm.state::<Slot<T>>().0.take());
        Counted::into_inner(data?)
    }
}

impl<T> Deref for AppDataRef<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Deref for AppDataRefMut<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for AppDataRefMut<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        Counted::get_mut(&mut **self.0).expect("it was not shared when the borrow began")
    }
}

impl<T: fmt::Debug> fmt::Debug for AppDataRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Debug> fmt::Debug for AppDataRefMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
