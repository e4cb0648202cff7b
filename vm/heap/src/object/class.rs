//! Classes: what the userdata of one of the host's types have in common.
//!
//! A class has *members*, which indexing finds before it tries the metatable. Those that are computed
//! are functions. A *plain field* has such functions too, and is also known to be a number at a fixed
//! offset in the host's value. The interpreter and compiled code therefore read and write it in place,
//! and call the functions only for what is unusual, which includes every error.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::object::Str;
use crate::table::Table;
use crate::value::Value;
use crate::{Field, field};

/// Names a class. No id is used twice, so caches and code may keep one after its class has died.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct ClassId(NonZeroU64);

impl ClassId {
    pub fn bits(self) -> u64 {
        self.0.get()
    }
}

/// Its instances keep its tables alive.
pub struct Class {
    pub id: ClassId,
    /// Values by key. A getter among them is called with the userdata.
    pub readable: Members,
    /// Setters by key, which are called with the userdata and the value to store.
    pub writable: Members,
}

impl Class {
    pub fn new(readable: Table, writable: Table) -> Class {
        static CLASSES: AtomicU64 = AtomicU64::new(0);
        let id = ClassId(NonZeroU64::MIN.saturating_add(CLASSES.fetch_add(1, Ordering::Relaxed)));
        let members = |table| Members { table, plain_fields: RefCell::default() };
        Class { id, readable: members(readable), writable: members(writable) }
    }
}

/// The members of a class that can be read, or those that can be written.
pub struct Members {
    pub table: Table,
    /// Each name is a key of the table too, which keeps it alive.
    plain_fields: RefCell<Vec<(Str, PlainField)>>,
}

impl Members {
    #[inline]
    pub fn plain_field(&self, name: Str) -> Option<PlainField> {
        self.plain_fields.borrow().iter().find(|(known, _)| *known == name).map(|&(_, field)| field)
    }

    /// Says which plain field the member `name` is, if any. Names compare by identity, so one that is
    /// too long to be interned is always reached through its functions.
    pub fn set_plain_field(&self, name: Str, field: Option<PlainField>) {
        let mut fields = self.plain_fields.borrow_mut();
        fields.retain(|(known, _)| *known != name);
        fields.extend(field.filter(|_| name.is_short()).map(|field| (name, field)));
    }
}

/// Where the value of an instance is, and who is using it. The host keeps this beside the value.
#[repr(C)]
pub struct Access {
    /// How many shared borrows there are. It is negative while the value is borrowed exclusively, and
    /// once it is gone. A plain field may be read if this is not negative, and written if it is zero.
    pub borrows: Cell<isize>,
    /// It does not change once there is an instance.
    pub address: Cell<*mut u8>,
}

impl Access {
    pub const BORROWS: Field<isize> = field!(Access, borrows);
    pub const ADDRESS: Field<*mut u8> = field!(Access, address);
}

/// The Rust type of a plain field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum NumberType { I8, U8, I16, U16, I32, U32, I64, F32, F64 }

/// A number at a fixed offset in each value of a class.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PlainField {
    pub class: ClassId,
    pub offset: i32,
    pub number_type: NumberType,
}

impl PlainField {
    /// The number, unless it may not be read now.
    ///
    /// # Safety
    ///
    /// `access` is that of an instance of the field's class.
    #[inline(always)]
    pub(super) unsafe fn load(self, access: &Access) -> Option<Value> {
        let place = access.address.get().wrapping_offset(self.offset as isize);
        // SAFETY: the value is there, nothing is changing it, and the class says what it has at this offset.
        (access.borrows.get() >= 0).then(|| unsafe {
            match self.number_type {
                NumberType::I8 => i64::from(place.cast::<i8>().read()).into(),
                NumberType::U8 => i64::from(place.read()).into(),
                NumberType::I16 => i64::from(place.cast::<i16>().read()).into(),
                NumberType::U16 => i64::from(place.cast::<u16>().read()).into(),
                NumberType::I32 => i64::from(place.cast::<i32>().read()).into(),
                NumberType::U32 => i64::from(place.cast::<u32>().read()).into(),
                NumberType::I64 => place.cast::<i64>().read().into(),
                NumberType::F32 => f64::from(place.cast::<f32>().read()).into(),
                NumberType::F64 => place.cast::<f64>().read().into(),
            }
        })
    }

    /// Stores `value`, if that may be done now and it is a number that surely fits.
    ///
    /// # Safety
    ///
    /// As for [`PlainField::load`].
    #[inline(always)]
    pub(super) unsafe fn store(self, access: &Access, value: Value) -> Option<()> {
        let (place, number) =
            (access.address.get().wrapping_offset(self.offset as isize), value.as_number()?);
        if access.borrows.get() != 0 {
            return None;
        }
        // SAFETY: the value is there, nothing is using it, and the class says what it has at this offset.
        unsafe {
            match self.number_type {
                NumberType::I8 => place.cast::<i8>().write(number.to_int()?.try_into().ok()?),
                NumberType::U8 => place.write(number.to_int()?.try_into().ok()?),
                NumberType::I16 => place.cast::<i16>().write(number.to_int()?.try_into().ok()?),
                NumberType::U16 => place.cast::<u16>().write(number.to_int()?.try_into().ok()?),
                NumberType::I32 => place.cast::<i32>().write(number.to_int()?.try_into().ok()?),
                NumberType::U32 => place.cast::<u32>().write(number.to_int()?.try_into().ok()?),
                NumberType::I64 => place.cast::<i64>().write(number.to_int()?),
                NumberType::F32 => place
                    .cast::<f32>()
                    .write(Some(number.to_float() as f32).filter(|single| single.is_finite())?),
                NumberType::F64 => place.cast::<f64>().write(number.to_float()),
            }
        }
        Some(())
    }
}
