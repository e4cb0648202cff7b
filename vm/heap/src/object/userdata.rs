//! Rust values that scripts can hold.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::Heap;
use crate::memory::{Gc, Header};
use crate::table::Table;
use crate::value::Value;

/// What indexing a userdata finds before it tries the metatable. This saves a call of `__index`
/// for each use of a type that has both methods and computed fields.
#[derive(Clone, Copy)]
pub struct Members {
    /// Values by key. A [getter](crate::HostFunction::make_getter) among them is called with the userdata.
    pub readable: Table,
    /// Functions by key, which are called with the userdata and the value to store.
    pub writable: Table,
}

#[repr(C)]
pub struct UserdataObject {
    header: Header,
    pub metatable: Cell<Option<Table>>,
    pub members: Option<Members>,
    /// A `RefCell<T>`.
    data: Rc<dyn Any>,
    /// That of `T`, so that checking it takes no virtual call.
    type_id: TypeId,
}

pub type Userdata = Gc<UserdataObject>;

impl Userdata {
    /// The Rust value, if it is a `T`. It is valid for as long as the userdata is.
    #[inline]
    pub fn data<'a, T: Any>(self) -> Option<&'a RefCell<T>> {
        let object = self.get_ref();
        // SAFETY: `new_userdata` made both fields from the same `T`.
        (object.type_id == TypeId::of::<T>()).then(|| unsafe { &*Rc::as_ptr(&object.data).cast() })
    }

    /// [`Userdata::data`] for a holder that may outlast the userdata.
    #[inline]
    pub fn shared_data<T: Any>(self) -> Option<Rc<RefCell<T>>> {
        Rc::clone(&self.get_ref().data).downcast().ok()
    }
}

impl Heap {
    /// Wraps `data`, which is dropped when the userdata is collected or the VM is dropped. The
    /// collector does not see values inside it.
    pub fn new_userdata<T: Any>(
        &mut self,
        data: T,
        metatable: Option<Table>,
        members: Option<Members>,
    ) -> Userdata {
        let object = UserdataObject {
            header: Header::default(),
            metatable: Cell::new(None),
            members,
            data: Rc::new(RefCell::new(data)),
            type_id: TypeId::of::<T>(),
        };
        let userdata = self.memory.place_owner(object, size_of::<T>());
        self.set_metatable(Value::from(userdata), metatable);
        userdata
    }
}
