//! Userdata: a block of bytes or a Rust value, with a metatable and *user values* that the collector traces.
//!
//! ```text
//! | object | the block, or a `RustData` | user values .. |
//! ```

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

use crate::Heap;
use crate::memory::{Gc, Header, OutOfMemory};
use crate::table::Table;
use crate::value::Value;

/// What indexing a userdata finds before it tries the metatable.
#[derive(Clone, Copy)]
pub struct Members {
    pub readable: Table,
    pub writable: Table,
}

/// It is as aligned as any C type, and so the block after it is too.
#[repr(C, align(16))]
pub struct UserdataObject {
    header: Header,
    holds_rust: bool,
    user_value_count: u16,
    block_size: usize,
    pub(crate) metatable: Cell<Option<Table>>,
}

struct RustData {
    members: Option<Members>,
    /// A `RefCell<T>`.
    data: Rc<dyn Any>,
    /// That of `T`, so that checking it takes no virtual call.
    type_id: TypeId,
}

#[repr(C)]
struct RustUserdata<const USER_VALUES: usize> {
    object: UserdataObject,
    block: RustData,
    user_values: [Cell<Value>; USER_VALUES],
}

pub type Userdata = Gc<UserdataObject>;

impl UserdataObject {
    fn new(holds_rust: bool, block_size: usize, user_value_count: u16) -> UserdataObject {
        UserdataObject {
            header: Header::default(),
            holds_rust,
            user_value_count,
            block_size,
            metatable: None.into(),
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
        // SAFETY: the flag says what follows the object.
        self.holds_rust.then(|| unsafe { &*self.trailer() })
    }

    /// The block of bytes, unless it holds a Rust value.
    #[inline(always)]
    pub fn block(self) -> Option<NonNull<[u8]>> {
        NonNull::new(std::ptr::slice_from_raw_parts_mut(self.trailer(), self.block_size))
            .filter(|_| !self.holds_rust)
    }

    #[inline(always)]
    pub fn members(self) -> Option<Members> {
        self.rust_data()?.members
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
        let members = self.members().into_iter().flat_map(|members| [members.readable, members.writable]);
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
    pub fn new_userdata<T: Any, const USER_VALUES: usize>(
        &mut self,
        data: T,
        metatable: Option<Table>,
        members: Option<Members>,
    ) -> Userdata {
        let block = RustData { members, data: Rc::new(RefCell::new(data)), type_id: TypeId::of::<T>() };
        let object = UserdataObject::new(true, size_of::<RustData>(), USER_VALUES as u16);
        let user_values = [const { Cell::new(Value::NIL) }; USER_VALUES];
        let whole = self.memory.place_owner(RustUserdata { object, block, user_values }, size_of::<T>());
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
        let object = UserdataObject::new(false, size, user_values);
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
