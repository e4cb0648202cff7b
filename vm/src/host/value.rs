//! Values and objects that are known to be alive for `'a`.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::rc::Rc;

use moontide_bytecode::number::Number;
use moontide_heap::{self as raw, Status, Tag};

use super::Vm;
use crate::interpreter::primitive_less;

/// A Lua value. Match on [`Value::unpack`].
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Value<'a> {
    pub(super) raw: raw::Value,
    life: PhantomData<&'a Vm>,
}

/// A [`Value`] to match on.
#[derive(Clone, Copy)]
pub enum Unpacked<'a> {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    LightUserdata(usize),
    Str(Str<'a>),
    Table(Table<'a>),
    Closure(Closure<'a>),
    Host(HostFunction<'a>),
    Userdata(Userdata<'a>),
    Thread(Thread<'a>),
}

macro_rules! objects {
    ($($(#[$doc:meta])* $name:ident, $accessor:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub struct $name<'a> {
            pub(super) raw: raw::$name,
            life: PhantomData<&'a Vm>,
        }

        impl $name<'_> {
            /// The caller chooses the lifetime, and must know that the object lives that long.
            #[inline(always)]
            pub(super) fn assume_alive(raw: raw::$name) -> Self {
                Self { raw, life: PhantomData }
            }
        }

        impl<'a> From<$name<'a>> for Value<'a> {
            #[inline(always)]
            fn from(object: $name<'a>) -> Value<'a> {
                Value::assume_alive(object.raw)
            }
        }

        impl<'a> Value<'a> {
            #[inline(always)]
            pub fn $accessor(self) -> Option<$name<'a>> {
                self.raw.$accessor().map($name::assume_alive)
            }
        }
    )*};
}

objects! {
    /// A string. `==` compares identity.
    Str, as_str;
    /// A table. Its contents are reached through the [`Vm`], since they may die before it does.
    Table, as_table;
    /// A function written in Lua.
    Closure, as_closure;
    /// A function written in Rust or C.
    HostFunction, as_host;
    /// A full userdata.
    Userdata, as_userdata;
    /// A coroutine.
    Thread, as_thread;
}

/// The methods of the raw value that give no object.
macro_rules! queries {
    ($($(#[$doc:meta])* $name:ident -> $output:ty;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(self) -> $output {
            self.raw.$name()
        }
    )*};
}

impl<'a> Value<'a> {
    pub const NIL: Value<'static> = Value { raw: raw::Value::NIL, life: PhantomData };

    /// The caller chooses the lifetime, and must know that the object lives that long.
    #[inline(always)]
    pub(super) fn assume_alive(raw: impl Into<raw::Value>) -> Value<'a> {
        Value { raw: raw.into(), life: PhantomData }
    }

    /// This value, for a lifetime that the compiler does not check.
    ///
    /// # Safety
    ///
    /// For all of `'b` the VM exists, and has the value in a root or in a slot of its stack.
    #[inline(always)]
    pub unsafe fn assume_rooted<'b>(self) -> Value<'b> {
        Value::assume_alive(self.raw)
    }

    pub fn light_userdata(address: usize) -> Value<'static> {
        Value::assume_alive(raw::Value::light_userdata(address))
    }

    queries! {
        tag -> Tag;
        /// The payload: a number's bits or an object's address.
        bits -> u64;
        is_nil -> bool;
        is_truthy -> bool;
        is_function -> bool;
        is_reference -> bool;
        /// What `type` answers.
        type_name -> &'static str;
        as_int -> Option<i64>;
        as_float -> Option<f64>;
        as_number -> Option<Number>;
        /// A number, or the one that a string spells.
        to_number -> Option<Number>;
        /// [`Value::to_number`], as a float.
        to_float -> Option<f64>;
        /// [`Value::to_number`], if it has an exact integer representation.
        to_int -> Option<i64>;
    }

    /// Whether it is a string or a number, which `..` and the library take as text.
    #[inline(always)]
    pub fn is_text(self) -> bool {
        self.raw.is_text()
    }

    /// Equality without metamethods.
    #[inline(always)]
    pub fn raw_equals(self, other: Value<'_>) -> bool {
        self.raw.raw_equals(other.raw)
    }

    /// Whether the two are interchangeable: the same type and the same bits.
    #[inline(always)]
    pub fn is_identical(self, other: Value<'_>) -> bool {
        self.raw.is_identical(other.raw)
    }

    /// `self < other`, if both are numbers or both are strings.
    #[inline(always)]
    pub fn raw_less(self, other: Value<'_>) -> Option<bool> {
        primitive_less(self.raw, other.raw, false)
    }

    #[inline(always)]
    pub fn unpack(self) -> Unpacked<'a> {
        match self.raw.unpack() {
            raw::Unpacked::Nil => Unpacked::Nil,
            raw::Unpacked::Bool(value) => Unpacked::Bool(value),
            raw::Unpacked::Int(value) => Unpacked::Int(value),
            raw::Unpacked::Float(value) => Unpacked::Float(value),
            raw::Unpacked::LightUserdata(address) => Unpacked::LightUserdata(address),
            raw::Unpacked::Str(object) => Unpacked::Str(Str::assume_alive(object)),
            raw::Unpacked::Table(object) => Unpacked::Table(Table::assume_alive(object)),
            raw::Unpacked::Closure(object) => Unpacked::Closure(Closure::assume_alive(object)),
            raw::Unpacked::Host(object) => Unpacked::Host(HostFunction::assume_alive(object)),
            raw::Unpacked::Userdata(object) => Unpacked::Userdata(Userdata::assume_alive(object)),
            raw::Unpacked::Thread(object) => Unpacked::Thread(Thread::assume_alive(object)),
        }
    }
}

#[inline(always)]
pub(super) fn raw_values<'a>(values: &'a [Value<'_>]) -> &'a [raw::Value] {
    // SAFETY: the wrapper is transparent.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
}

macro_rules! from_scalars {
    ($($scalar:ty),*) => {$(
        impl From<$scalar> for Value<'_> {
            #[inline(always)]
            fn from(scalar: $scalar) -> Self {
                Value::assume_alive(scalar)
            }
        }
    )*};
}

from_scalars!(bool, i64, f64, Number);

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline(always)]
    fn from(value: Option<T>) -> Value<'a> {
        value.map_or(Value::NIL, Into::into)
    }
}

impl<'a> Str<'a> {
    /// A zero follows them in memory.
    #[inline(always)]
    pub fn as_bytes(self) -> &'a [u8] {
        self.raw.as_bytes()
    }

    queries! {
        len -> usize;
        is_empty -> bool;
        /// Whether it is interned, and so can be the name of a field.
        is_short -> bool;
    }
}

impl Table<'_> {
    queries! {
        /// A border, as `#` gives it without metamethods.
        raw_len -> i64;
        has_metatable -> bool;
        /// One more than the highest key that the array part may have a value for.
        array_end -> usize;
    }

    /// Whether the array part is known to have a value for each key from 1 up to its end.
    #[inline(always)]
    pub fn is_dense(self) -> bool {
        !self.raw.kinds().contains(Tag::Nil)
    }
}

impl Thread<'_> {
    queries! {
        status -> Status;
    }
}

impl<'a> Userdata<'a> {
    queries! {
        /// The block of bytes, unless it holds a Rust value. It stays in place while the userdata lives.
        block -> Option<NonNull<[u8]>>;
    }

    /// The Rust value, if it is a `T`.
    #[inline]
    pub fn data<T: Any>(self) -> Option<&'a RefCell<T>> {
        self.raw.data()
    }

    /// [`Userdata::data`] for a holder that may outlast the userdata.
    #[inline]
    pub fn shared_data<T: Any>(self) -> Option<Rc<RefCell<T>>> {
        self.raw.shared_data()
    }
}
