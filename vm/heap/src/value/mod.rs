//! Lua values: an 8-byte payload and a tag byte.
//!
//! A [`Value`] does not keep its object alive. It stays valid until the next safepoint, which is
//! any call that can run Lua code; to hold one longer, leave it on the stack or in a table.

mod tag;

use std::fmt;

use moontide_bytecode::number::{self, Number};

pub use tag::{Tag, TagSet};

use crate::memory::{Gc, Header, LARGE_STRING_OFFSET};
use crate::object::{Closure, HostFunction, Proto, Str, Thread, Userdata, VarCell};
use crate::table::Table;

/// A Lua value. Two scalars rather than an enum, so that it travels in two registers; match on
/// [`Value::unpack`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Value {
    pub bits: u64,
    pub tag: Tag,
}

/// A [`Value`] to match on.
#[derive(Clone, Copy)]
pub enum Unpacked {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    LightUserdata(usize),
    Str(Str),
    Table(Table),
    Closure(Closure),
    Host(HostFunction),
    Userdata(Userdata),
    Thread(Thread),
}

macro_rules! references {
    ($($handle:ident: $tag:ident, $accessor:ident;)*) => {$(
        impl From<$handle> for Value {
            #[inline(always)]
            fn from(object: $handle) -> Value {
                Value { bits: object.address() as u64, tag: Tag::$tag }
            }
        }

        impl Value {
            #[inline(always)]
            pub fn $accessor(self) -> Option<$handle> {
                // SAFETY: a value with this tag is only made from such a handle.
                (self.tag == Tag::$tag).then(|| unsafe { Gc::from_address(self.bits as usize) })
            }
        }
    )*};
}

references! {
    Str: Str, as_str;
    Table: Table, as_table;
    Closure: Closure, as_closure;
    HostFunction: Host, as_host;
    Userdata: Userdata, as_userdata;
    Thread: Thread, as_thread;
    VarCell: Cell, as_cell;
    Proto: Proto, as_proto;
}

impl Value {
    pub const NIL: Value = Value { bits: 0, tag: Tag::Nil };

    /// # Safety
    ///
    /// If `tag` is a reference, `bits` is the address of a live object of that type.
    #[inline(always)]
    pub unsafe fn from_raw(tag: Tag, bits: u64) -> Value {
        Value { bits, tag }
    }

    pub fn light_userdata(address: usize) -> Value {
        Value { bits: address as u64, tag: Tag::LightUserdata }
    }

    #[inline(always)]
    pub fn cursor(position: u64) -> Value {
        Value { bits: position, tag: Tag::Cursor }
    }

    #[inline(always)]
    pub fn tag(self) -> Tag {
        self.tag
    }

    /// The payload: a number's bits or an object's address.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.bits
    }

    #[inline(always)]
    pub fn unpack(self) -> Unpacked {
        let address = self.bits as usize;
        // SAFETY: each arm makes the handle that its tag names.
        unsafe {
            match self.tag {
                Tag::Nil | Tag::Cursor | Tag::DeadKey | Tag::Cell | Tag::Proto => Unpacked::Nil,
                Tag::False => Unpacked::Bool(false),
                Tag::True => Unpacked::Bool(true),
                Tag::Int => Unpacked::Int(self.bits as i64),
                Tag::Float => Unpacked::Float(f64::from_bits(self.bits)),
                Tag::LightUserdata => Unpacked::LightUserdata(address),
                Tag::Str => Unpacked::Str(Gc::from_address(address)),
                Tag::Table => Unpacked::Table(Gc::from_address(address)),
                Tag::Closure => Unpacked::Closure(Gc::from_address(address)),
                Tag::Host => Unpacked::Host(Gc::from_address(address)),
                Tag::Userdata => Unpacked::Userdata(Gc::from_address(address)),
                Tag::Thread => Unpacked::Thread(Gc::from_address(address)),
            }
        }
    }

    #[inline(always)]
    pub fn is_nil(self) -> bool {
        self.tag == Tag::Nil
    }

    #[inline(always)]
    pub fn is_truthy(self) -> bool {
        self.tag > Tag::False
    }

    /// Whether it is a string or a number, which `..` and the library take as text.
    #[inline(always)]
    pub fn is_text(self) -> bool {
        matches!(self.tag, Tag::Str | Tag::Int | Tag::Float)
    }

    #[inline(always)]
    pub fn is_function(self) -> bool {
        matches!(self.tag, Tag::Closure | Tag::Host)
    }

    #[inline(always)]
    pub fn is_reference(self) -> bool {
        self.tag >= Tag::FIRST_REFERENCE
    }

    #[inline(always)]
    pub fn header(self) -> Option<Gc<Header>> {
        // SAFETY: every heap object starts with a header.
        self.is_reference().then(|| unsafe { Gc::from_address(self.bits as usize) })
    }

    /// Whether it is an object that will survive minor collections.
    #[inline(always)]
    pub(crate) fn is_old(self) -> bool {
        self.header().is_some_and(|header| header.has(Header::OLD))
    }

    /// For an object: the address of its memory, and a size that is small only if that memory is.
    #[inline(always)]
    pub(crate) fn allocation(self) -> (usize, usize) {
        let address = self.bits as usize;
        if self.tag != Tag::Userdata && address & LARGE_STRING_OFFSET == 0 {
            return (address, 0);
        }
        std::hint::cold_path();
        self.as_userdata().map_or((address.wrapping_sub(LARGE_STRING_OFFSET), usize::MAX), |userdata| {
            (address, userdata.allocated_size())
        })
    }

    pub fn type_name(self) -> &'static str {
        self.tag.type_name()
    }

    #[inline(always)]
    pub fn as_int(self) -> Option<i64> {
        (self.tag == Tag::Int).then_some(self.bits as i64)
    }

    #[inline(always)]
    pub fn as_float(self) -> Option<f64> {
        (self.tag == Tag::Float).then_some(f64::from_bits(self.bits))
    }

    #[inline(always)]
    pub fn as_number(self) -> Option<Number> {
        match self.tag {
            Tag::Int => Some(Number::Int(self.bits as i64)),
            Tag::Float => Some(Number::Float(f64::from_bits(self.bits))),
            _ => None,
        }
    }

    /// A number, or the one that a string spells.
    #[inline]
    pub fn to_number(self) -> Option<Number> {
        self.as_number().or_else(|| number::parse(self.as_str()?.as_bytes()))
    }

    /// [`Value::to_number`], as a float.
    #[inline]
    pub fn to_float(self) -> Option<f64> {
        self.to_number().map(Number::to_float)
    }

    /// [`Value::to_number`], if it has an exact integer representation.
    #[inline]
    pub fn to_int(self) -> Option<i64> {
        self.to_number()?.to_int()
    }

    /// Equality without metamethods.
    #[inline(always)]
    pub fn raw_equals(self, other: Value) -> bool {
        if self.tag != other.tag {
            return self.as_number().is_some()
                && other.as_number().is_some()
                && self.equals_by_content(other);
        }
        match self.as_str() {
            _ if self.bits == other.bits && self.tag != Tag::Float => true,
            Some(string) => !string.is_short() && self.equals_by_content(other),
            None => self.as_float().map_or(!self.tag.has_payload(), |float| Some(float) == other.as_float()),
        }
    }

    /// For two long strings, or an integer and a float.
    #[inline(never)]
    fn equals_by_content(self, other: Value) -> bool {
        match (self.unpack(), other.unpack()) {
            (Unpacked::Str(a), Unpacked::Str(b)) => a.as_bytes() == b.as_bytes(),
            (Unpacked::Int(int), Unpacked::Float(float)) | (Unpacked::Float(float), Unpacked::Int(int)) => {
                number::float_to_int(float) == Some(int)
            }
            _ => false,
        }
    }

    /// Whether the two are interchangeable: the same type and the same bits.
    #[inline(always)]
    pub fn is_identical(self, other: Value) -> bool {
        self.tag == other.tag && (self.bits == other.bits || !self.tag.has_payload())
    }
}

impl Default for Value {
    fn default() -> Value {
        Value::NIL
    }
}

impl From<bool> for Value {
    #[inline(always)]
    fn from(value: bool) -> Value {
        Value { bits: 0, tag: if value { Tag::True } else { Tag::False } }
    }
}

impl From<i64> for Value {
    #[inline(always)]
    fn from(value: i64) -> Value {
        Value { bits: value as u64, tag: Tag::Int }
    }
}

impl From<f64> for Value {
    #[inline(always)]
    fn from(value: f64) -> Value {
        Value { bits: value.to_bits(), tag: Tag::Float }
    }
}

impl From<Number> for Value {
    #[inline(always)]
    fn from(value: Number) -> Value {
        match value {
            Number::Int(int) => int.into(),
            Number::Float(float) => float.into(),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline(always)]
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::NIL, Into::into)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unpack() {
            Unpacked::Int(int) => write!(f, "{int}"),
            Unpacked::Float(float) => write!(f, "{float:?}"),
            Unpacked::Str(string) => write!(f, "\"{}\"", string.as_bytes().escape_ascii()),
            _ => write!(f, "{:?}", self.tag),
        }
    }
}
