//! Userdata: a block of bytes or a Rust value, with a metatable and *user values* that the collector traces.
//!
//! ```text
//! | object | the block, a `RustData` or an `Instance` | user values .. |
//! ```

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

use crate::memory::{Gc, Header, OutOfMemory};
use crate::object::{Access, Class, ClassId, PlainField};
use crate::table::Table;
use crate::value::Value;
use crate::{Field, Heap, field};

/// What follows the object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Block,
    RustData,
    Instance,
}

/// It is as aligned as any C type, and so the block after it is too.
#[repr(C, align(16))]
pub struct UserdataObject {
    header: Header,
    contents: Contents,
    user_value_count: u16,
    block_size: usize,
    pub(crate) metatable: Cell<Option<Table>>,
    /// That of an instance. Every userdata has this word, so that compiled code needs only one test.
    class: Option<ClassId>,
}

/// A Rust value that scripts reach only through its metatable.
struct RustData {
    /// A `RefCell<T>`.
    data: Rc<dyn Any>,
    /// That of `T`, so that checking it takes no virtual call.
    type_id: TypeId,
}

/// A value of one of the host's [classes](Class).
pub struct Instance {
    pub class: Rc<Class>,
    pub access: NonNull<Access>,
    /// Keeps `access` in place.
    pub owner: Rc<dyn Any>,
}

#[repr(C)]
struct RustUserdata<T, const USER_VALUES: usize> {
    object: UserdataObject,
    contents: T,
    user_values: [Cell<Value>; USER_VALUES],
}

pub type Userdata = Gc<UserdataObject>;

impl UserdataObject {
    pub const CLASS: Field<Option<ClassId>> = field!(UserdataObject, class);
    /// Only an instance has this.
    pub const ACCESS: Field<NonNull<Access>> = field!(Instance, access).shifted(size_of::<UserdataObject>());

    fn new(contents: Contents, block_size: usize, user_value_count: u16) -> UserdataObject {
        UserdataObject {
            header: Header::default(),
            contents,
            user_value_count,
            block_size,
            metatable: None.into(),
            class: None,
        }
    }

    #[inline(always)]
    fn user_values_offset(&self) -> usize {
        size_of::<UserdataObject>() + self.block_size.next_multiple_of(align_of::<Value>())
    }

    #[inline(always)]
    pub(crate) fn allocated_size(&self) -> usize {
        self.user_values_offset() + usize::from(self.user_value_count) * size_of::<Value>()
    }
}

impl Userdata {
    #[inline(always)]
    fn rust_data<'a>(self) -> Option<&'a RustData> {
        // SAFETY: `contents` says what follows the object.
        (self.contents == Contents::RustData).then(|| unsafe { &*self.trailer() })
    }

    /// What it holds, if it is of a class. That is valid for as long as the userdata is.
    #[inline(always)]
    pub fn instance<'a>(self) -> Option<&'a Instance> {
        // SAFETY: only an instance has a class.
        self.class.map(|_| unsafe { &*self.trailer() })
    }

    #[inline(always)]
    pub fn class_id(self) -> Option<ClassId> {
        self.class
    }

    /// The value of a plain field, unless this is of another class or its getter has to be asked.
    #[inline(always)]
    pub fn load_plain(self, field: PlainField) -> Option<Value> {
        let instance = self.instance().filter(|_| self.class == Some(field.class))?;
        // SAFETY: it is of that class, and its owner keeps the access.
        unsafe { field.load(instance.access.as_ref()) }
    }

    /// Stores in a plain field, unless this is of another class or its setter has to be asked.
    #[inline(always)]
    pub fn store_plain(self, field: PlainField, value: Value) -> Option<()> {
        let instance = self.instance().filter(|_| self.class == Some(field.class))?;
        // SAFETY: as above.
        unsafe { field.store(instance.access.as_ref(), value) }
    }

    /// The block of bytes, unless it holds a Rust value.
    #[inline(always)]
    pub fn block(self) -> Option<NonNull<[u8]>> {
        NonNull::new(std::ptr::slice_from_raw_parts_mut(self.trailer(), self.block_size))
            .filter(|_| self.contents == Contents::Block)
    }

    #[inline]
    pub fn user_values<'a>(self) -> &'a [Cell<Value>] {
        // SAFETY: they were allocated there, and start as nil.
        unsafe {
            let first = self.as_ptr().byte_add(self.user_values_offset()).cast();
            std::slice::from_raw_parts(first, self.user_value_count.into())
        }
    }

    /// The values that it keeps alive.
    pub(crate) fn referents(self) -> impl Iterator<Item = Value> {
        let members = self
            .instance()
            .into_iter()
            .flat_map(|Instance { class, .. }| [class.readable.table, class.writable.table]);
        let tables = self.metatable.get().into_iter().chain(members).map(Value::from);
        tables.chain(self.user_values().iter().map(Cell::get))
    }

    /// The Rust value, if it is a `T`. It is valid for as long as the userdata is.
    #[inline]
    pub fn data<'a, T: Any>(self) -> Option<&'a RefCell<T>> {
        let rust = self.rust_data()?;
        // SAFETY: `new_userdata` made both fields from the same `T`.
        (rust.type_id == TypeId::of::<T>()).then(|| unsafe { &*Rc::as_ptr(&rust.data).cast() })
    }

    /// [`Userdata::data`] for a holder that may outlast the userdata.
    #[inline]
    pub fn shared_data<T: Any>(self) -> Option<Rc<RefCell<T>>> {
        self.data::<T>()?;
        let data = Rc::clone(&self.rust_data()?.data);
        // SAFETY: the type has just been checked.
        Some(unsafe { Rc::from_raw(Rc::into_raw(data).cast()) })
    }
}

impl Heap {
    /// Wraps `data`, which is dropped when the userdata is collected or the heap is dropped.
    pub fn new_userdata<T: Any>(&mut self, data: T, metatable: Option<Table>) -> Userdata {
        let contents = RustData { data: Rc::new(RefCell::new(data)), type_id: TypeId::of::<T>() };
        let object = UserdataObject::new(Contents::RustData, size_of::<RustData>(), 0);
        self.place_userdata(RustUserdata { object, contents, user_values: [] }, size_of::<T>(), metatable)
    }

    /// A userdata of a class, with one user value.
    ///
    /// # Safety
    ///
    /// The owner keeps the access in place, and that stays true. The value has the class's plain fields.
    pub unsafe fn new_instance(&mut self, contents: Instance, metatable: Table) -> Userdata {
        let (class, bytes) = (Some(contents.class.id), size_of_val(&*contents.owner));
        let object =
            UserdataObject { class, ..UserdataObject::new(Contents::Instance, size_of::<Instance>(), 1) };
        let user_values = [Value::NIL.into()];
        self.place_userdata(RustUserdata { object, contents, user_values }, bytes, Some(metatable))
    }

    fn place_userdata<T, const USER_VALUES: usize>(
        &mut self,
        whole: RustUserdata<T, USER_VALUES>,
        external_bytes: usize,
        metatable: Option<Table>,
    ) -> Userdata {
        let whole = self.memory.place_owner(whole, external_bytes);
        // SAFETY: it starts with the object.
        let userdata = unsafe { Userdata::from_address(whole.address()) };
        self.set_metatable(Value::from(userdata), metatable);
        userdata
    }

    /// A userdata with an uninitialised block of `size` bytes, and so many user values that are nil.
    #[inline]
    pub fn new_block_userdata(&mut self, size: usize, user_values: u16) -> Result<Userdata, OutOfMemory> {
        if isize::try_from(size).is_err() {
            return Err(OutOfMemory);
        }
        let object = UserdataObject::new(Contents::Block, size, user_values);
        let (cell, first_value) =
            (self.memory.allocate(object.allocated_size())?, object.user_values_offset());
        // SAFETY: the cell has room for all of it.
        unsafe {
            cell.cast::<UserdataObject>().write(object);
            (0..user_values.into())
                .for_each(|index| cell.add(first_value).cast::<Value>().add(index).write(Value::NIL));
            Ok(Userdata::from_address(cell as usize))
        }
    }

    /// Sets the user value at `index`, counting from 0, and says whether there is one.
    pub fn set_user_value(&mut self, userdata: Userdata, index: usize, value: Value) -> bool {
        let Some(place) = userdata.user_values().get(index) else { return false };
        place.set(value);
        self.memory.barrier(userdata, value);
        true
    }
}
