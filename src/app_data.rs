//! The host's own state, kept with a VM.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use crate::lua::Lua;
use crate::panics::Contained;

struct Slot<T>(RefCell<Option<Contained<Rc<T>>>>);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Slot(RefCell::new(None))
    }
}

impl Lua {
    /// Keeps one value of type `T` with the VM, in place of any earlier one. Scripts cannot reach it.
    /// This is how a userdata's methods, which capture nothing, get at the rest of the program.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// struct Score(std::cell::Cell<u32>);
    ///
    /// lua.set_app_data(Score(0.into()));
    /// let win = lua.create_function(|lua, ()| Ok(lua.app_data::<Score>().map(|score| score.0.replace(7))))?;
    /// win.call::<()>(())?;
    /// assert_eq!(lua.app_data::<Score>().unwrap().0.get(), 7);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn set_app_data<T: Any>(&self, data: T) {
        self.expect_vm(|vm| vm.state::<Slot<T>>().0.replace(Some(Rc::new(data).into())));
    }

    /// The value of type `T` that [`Lua::set_app_data`] was given last.
    pub fn app_data<T: Any>(&self) -> Option<Rc<T>> {
        self.expect_vm(|vm| vm.state::<Slot<T>>().0.borrow().as_deref().cloned())
    }
}
