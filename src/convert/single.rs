//! Conversions of scalars, strings, handles and options.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use bstr::{BStr, BString};
use either::Either;
use moontide_vm::{self as vm, Tag, Vm};

use super::{FromLua, IntoLua, Reading};
use crate::error::{Error, ErrorKind, Result};
use crate::failure::{push_error, read_error};
use crate::handles::{Function, LuaString, Root, Table, Thread};
use crate::lua::Lua;
use crate::registry::RegistryKey;
use crate::stack::{Raw, Stack};
use crate::text::utf8;
use crate::userdata::AnyUserData;
use crate::value::{LightUserData, Value};

/// Implements [`IntoLua`] by how a value is pushed.
macro_rules! into_lua {
    ($($type:ty),+ => |$value:ident, $stack:ident| $push:expr) => {$(
        impl IntoLua for $type {
            fn into_lua(self, lua: &Lua) -> Result<Value> {
                lua.through_stack(self)
            }

            #[inline(always)]
            fn __push_to_lua($value: Self, $stack: Stack<'_>) -> Result<()> {
                $push
            }
        }
    )+};
}

/// Implements [`FromLua`] by how a raw value is read.
macro_rules! from_lua {
    ([$($generics:tt)*] $type:ty => |$raw:ident| $read:expr) => {
        impl<$($generics)*> FromLua for $type {
            fn from_lua(value: Value, lua: &Lua) -> Result<Self> {
                lua.through_stack(value)
            }

            #[inline(always)]
            fn __read_from_lua($raw: Raw<'_>) -> Result<Self> {
                $read
            }
        }
    };
    ($($type:ty),+ => |$raw:ident| $read:expr) => {$(
        from_lua!([] $type => |$raw| $read);
    )+};
}
pub(crate) use from_lua;

into_lua!(Value, &Value => |value, stack| value.push_to(stack));
from_lua!(Value => |raw| raw.into_value());

into_lua!(bool, i64, f64 => |value, stack| stack.push(value));
from_lua!(bool => |raw| raw.glance(|value| value.is_truthy()));

into_lua!(i8, i16, i32, u8, u16, u32 => |int, stack| stack.push(i64::from(int)));
into_lua!(isize, i128, u64, usize, u128 => |int, stack| {
    stack.push(i64::try_from(int).map_err(|_| out_of_range("a Lua integer"))?)
});
from_lua!(i64 => |raw| raw.glance(|value| value.as_int())?.map_or_else(|| coerce_to_int(raw), Ok));
from_lua!(i128 => |raw| raw.convert::<i64>().map(i128::from));
from_lua!(i8, i16, i32, isize, u8, u16, u32, u64, usize, u128 => |raw| {
    Self::try_from(raw.convert::<i64>()?).map_err(|_| out_of_range(std::any::type_name::<Self>()))
});

into_lua!(f32 => |float, stack| stack.push(f64::from(float)));
from_lua!(f64 => |raw| raw.glance(|value| value.to_float())?.ok_or_else(|| raw.mismatch("number")));
from_lua!(f32 => |raw| narrow_float(raw.convert()?));

into_lua!(&str, String, &String, Box<str>, Cow<'_, str> => |text, stack| stack.push_bytes(text.as_bytes()));
into_lua!(&OsStr, OsString, &Path, PathBuf => |text, stack| stack.push_bytes(OsStr::new(&text).as_bytes()));
into_lua!(char => |letter, stack| stack.push_bytes(letter.encode_utf8(&mut [0; 4]).as_bytes()));
from_lua!(String, Box<str> => |raw| copy_string(raw, |bytes| Ok(utf8(bytes)?.into())));
from_lua!(OsString => |raw| copy_string(raw, |bytes| Ok(OsString::from_vec(bytes.to_vec()))));
from_lua!(PathBuf => |raw| raw.convert::<OsString>().map(PathBuf::from));
from_lua!(char => |raw| read_string(raw, |_, text| Ok(utf8(text.as_bytes())?.parse().ok()))?.ok_or_else(|| raw.mismatch("one character")));

into_lua!(&BStr, BString, &BString => |bytes, stack| stack.push_bytes(bytes.as_ref()));
from_lua!(BString => |raw| copy_string(raw, |bytes| Ok(bytes.into())));

into_lua!(Error => |error, stack| push_error(stack, &error));
from_lua!(Error => |raw| read_error(raw));

into_lua!(RegistryKey, &RegistryKey => |key, stack| {
    stack.0.with_vm(|vm| vm.redeem(&key.0).map(|value| _ = vm.push(value)))?.ok_or_else(Error::foreign_handle)
});
from_lua!(RegistryKey => |raw| raw.inspect(|vm, value| RegistryKey(vm.issue_ticket(value))));

into_lua!(LightUserData => |light, stack| stack.push(vm::Value::light_userdata(light.0)));
from_lua!(LightUserData => |raw| raw.expect("light userdata", |_, value| {
    (value.tag() == Tag::LightUserdata).then(|| LightUserData(value.bits() as usize))
}));

into_lua!(
    LuaString, &LuaString, Table, &Table, Function, &Function, Thread, &Thread, AnyUserData, &AnyUserData
    => |handle, stack| handle.0.push_to(stack)
);
into_lua!(&Root => |root, stack| root.push_to(stack));
from_lua!(LuaString => |raw| read_string(raw, |vm, text| Ok(LuaString(Root::new(raw.lua, vm, text)))));
from_lua!(Table => |raw| root_if(raw, |value| value.tag() == Tag::Table, "table").map(Table));
from_lua!(Function => |raw| root_if(raw, |value| value.is_function(), "function").map(Function));
from_lua!(Thread => |raw| root_if(raw, |value| value.tag() == Tag::Thread, "thread").map(Thread));
from_lua!(AnyUserData => |raw| root_if(raw, |value| value.tag() == Tag::Userdata, "userdata").map(AnyUserData));

#[inline(always)]
fn root_if(raw: Raw<'_>, fits: impl FnOnce(vm::Value<'_>) -> bool, expected: &str) -> Result<Root> {
    raw.expect(expected, |vm, value| fits(value).then(|| Root::new(raw.lua, vm, value)))
}

#[cold]
fn coerce_to_int(raw: Raw<'_>) -> Result<i64> {
    let number = raw.expect("number", |_, value| value.to_number())?;
    number.to_int().ok_or_else(|| Error::misfit("number has no integer representation"))
}

/// Rounds to the nearest `f32`, unless that would make a finite number infinite.
#[inline]
pub(crate) fn narrow_float(float: f64) -> Result<f32> {
    let narrow = float as f32;
    if narrow.is_infinite() && float.is_finite() { Err(out_of_range("f32")) } else { Ok(narrow) }
}

#[cold]
fn out_of_range(target: &str) -> Error {
    Error::misfit(format!("number is out of range for {target}"))
}

#[inline(always)]
fn copy_string<T>(raw: Raw<'_>, copy: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let (length, copied) = read_string(raw, |_, text| Ok((text.len(), copy(text.as_bytes())?)))?;
    Reading::count_copy(raw.lua, length)?;
    Ok(copied)
}

/// What `read` makes of a string, or of a number as a string.
#[inline(always)]
fn read_string<T>(raw: Raw<'_>, read: impl FnOnce(&Vm, vm::Str<'_>) -> Result<T>) -> Result<T> {
    raw.expect("string", |vm, value| {
        let text = value.as_str().or_else(|| Some(vm.number_to_string(value.as_number()?)))?;
        Some(read(vm, text))
    })?
}

impl<T: IntoLua> IntoLua for Option<T> {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        lua.through_stack(self)
    }

    #[inline]
    fn __push_to_lua(option: Self, stack: Stack<'_>) -> Result<()> {
        option.map_or_else(|| stack.push(vm::Value::NIL), |value| stack.push_one(value))
    }
}

from_lua!([T: FromLua] Option<T> => |raw| {
    let is_null = |value: vm::Value<'_>| value.tag() == Tag::LightUserdata && value.bits() == 0;
    if raw.inspect(|_, value| value.is_nil() || is_null(value))? { Ok(None) } else { raw.convert().map(Some) }
});

impl<L: IntoLua, R: IntoLua> IntoLua for Either<L, R> {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        lua.through_stack(self)
    }

    #[inline]
    fn __push_to_lua(either: Self, stack: Stack<'_>) -> Result<()> {
        either.either(|left| stack.push_one(left), |right| stack.push_one(right))
    }
}

from_lua!([L: FromLua, R: FromLua] Either<L, R> => |raw| match raw.convert() {
    Ok(left) => Ok(Either::Left(left)),
    // Reaching a limit says nothing about the value's type.
    Err(error) if matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Interrupted | ErrorKind::Memory) => Err(error),
    Err(_) => raw.convert().map(Either::Right),
});
