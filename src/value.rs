//! Any Lua value.

use std::ffi::c_void;

use moontide_vm::{self as vm, Unpacked, Vm};

use crate::convert::FromLua;
use crate::error::Result;
use crate::handles::{Function, LuaString, Root, Table, Thread};
use crate::lua::Lua;
use crate::stack::{Raw, Stack};
use crate::userdata::AnyUserData;

/// A Lua number of the integer subtype.
pub type Integer = i64;

/// A Lua number of the float subtype.
pub type Number = f64;

/// An address that scripts can hold and compare, and nothing more.
///
/// ```
/// # let lua = moontide::Lua::new();
/// assert_eq!(lua.load("return type(...)").call::<String>(moontide::LightUserData(16))?, "userdata");
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LightUserData(pub usize);

/// A Lua value. `==` compares as `rawequal` does, but tells integers from floats.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let value: moontide::Value = lua.load("7 // 2").eval()?;
/// assert_eq!((value.type_name(), value.as_integer()), ("number", Some(3)));
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// `nil`.
    #[default]
    Nil,
    /// `true` or `false`.
    Boolean(bool),
    /// A number of the integer subtype.
    Integer(i64),
    /// A number of the float subtype.
    Number(f64),
    /// A light userdata.
    LightUserData(LightUserData),
    /// A string.
    String(LuaString),
    /// A table.
    Table(Table),
    /// A function, written in Lua or in Rust.
    Function(Function),
    /// A coroutine.
    Thread(Thread),
    /// A full userdata.
    UserData(AnyUserData),
}

macro_rules! accessors {
    ($($test:ident, $name:ident: $variant:ident -> $output:ty = |$inner:ident| $result:expr;)*) => {$(
        #[doc = concat!("Whether this is a [`Value::", stringify!($variant), "`].")]
        pub fn $test(&self) -> bool {
            matches!(self, Value::$variant(_))
        }

        #[doc = concat!("What is in a [`Value::", stringify!($variant), "`].")]
        pub fn $name(&self) -> Option<$output> {
            if let Value::$variant($inner) = self { Some($result) } else { None }
        }
    )*};
}

macro_rules! integer_accessors {
    ($($name:ident: $type:ty),*) => {$(
        /// What is in a [`Value::Integer`], if it fits.
        pub fn $name(&self) -> Option<$type> {
            <$type>::try_from(self.as_integer()?).ok()
        }
    )*};
}

impl Value {
    /// The light userdata of address zero. It stands for an absent value where nil cannot, as in a
    /// table, and converts to `None`.
    pub const NULL: Value = Value::LightUserData(LightUserData(0));

    /// What `type` answers.
    pub fn type_name(&self) -> &'static str {
        match self {
            Value::Nil => "nil",
            Value::Boolean(_) => "boolean",
            Value::Integer(_) | Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Table(_) => "table",
            Value::Function(_) => "function",
            Value::Thread(_) => "thread",
            Value::LightUserData(_) | Value::UserData(_) => "userdata",
        }
    }

    /// Whether this is `nil`.
    pub fn is_nil(&self) -> bool {
        matches!(self, Value::Nil)
    }

    /// Whether this is [`Value::NULL`].
    pub fn is_null(&self) -> bool {
        *self == Value::NULL
    }

    /// The address that `%p` shows, which is null for nil, booleans and numbers.
    pub fn to_pointer(&self) -> *const c_void {
        match self {
            Value::Nil | Value::Boolean(_) | Value::Integer(_) | Value::Number(_) => std::ptr::null(),
            Value::LightUserData(light) => std::ptr::without_provenance(light.0),
            Value::String(string) => string.to_pointer(),
            Value::Table(table) => table.to_pointer(),
            Value::Function(function) => function.to_pointer(),
            Value::Thread(thread) => thread.to_pointer(),
            Value::UserData(userdata) => userdata.to_pointer(),
        }
    }

    accessors! {
        is_boolean, as_boolean: Boolean -> bool = |value| *value;
        is_integer, as_integer: Integer -> i64 = |value| *value;
        is_number, as_number: Number -> f64 = |value| *value;
        is_string, as_string: String -> &LuaString = |handle| handle;
        is_table, as_table: Table -> &Table = |handle| handle;
        is_function, as_function: Function -> &Function = |handle| handle;
        is_thread, as_thread: Thread -> &Thread = |handle| handle;
        is_userdata, as_userdata: UserData -> &AnyUserData = |handle| handle;
        is_light_userdata, as_light_userdata: LightUserData -> LightUserData = |light| *light;
    }

    integer_accessors!(as_i32: i32, as_u32: u32, as_i64: i64, as_u64: u64, as_isize: isize, as_usize: usize);

    /// [`Value::as_number`].
    pub fn as_f64(&self) -> Option<f64> {
        self.as_number()
    }

    /// [`Value::as_number`], rounded.
    pub fn as_f32(&self) -> Option<f32> {
        self.as_number().map(|number| number as f32)
    }

    /// What Lua's `tostring` gives, with invalid UTF-8 replaced.
    pub fn to_string(&self) -> Result<String> {
        match self {
            Value::Nil => Ok("nil".into()),
            Value::Boolean(value) => Ok(value.to_string()),
            Value::Integer(value) => Ok(value.to_string()),
            Value::Number(value) => {
                let mut text = Vec::new();
                moontide_bytecode::number::write_float(*value, &mut text);
                Ok(String::from_utf8_lossy(&text).into_owned())
            }
            Value::LightUserData(_) => Ok(format!("userdata: {:p}", self.to_pointer())),
            _ => Ok(self.root().expect("it is an object").lua.tostring(self)?.to_string_lossy()),
        }
    }

    /// `self == other` in Lua, which may call `__eq`.
    pub fn equals(&self, other: &Value) -> Result<bool> {
        match (self, other) {
            (Value::Integer(int), Value::Number(float)) | (Value::Number(float), Value::Integer(int)) => {
                Ok(moontide_bytecode::number::float_to_int(*float) == Some(*int))
            }
            (Value::Table(Table(root)), Value::Table(_))
            | (Value::UserData(AnyUserData(root)), Value::UserData(_)) => root
                .lua
                .operate((self, other), |vm, slot| vm.equals(vm.slot(slot), vm.slot(slot + 1)).push(vm)),
            _ => Ok(self == other),
        }
    }

    fn root(&self) -> Option<&Root> {
        match self {
            Value::Nil
            | Value::Boolean(_)
            | Value::Integer(_)
            | Value::Number(_)
            | Value::LightUserData(_) => None,
            Value::String(LuaString(root))
            | Value::Table(Table(root))
            | Value::Function(Function(root))
            | Value::Thread(Thread(root))
            | Value::UserData(AnyUserData(root)) => Some(root),
        }
    }

    pub(crate) fn push_to(&self, stack: Stack<'_>) -> Result<()> {
        match self {
            Value::Nil => stack.push(vm::Value::NIL),
            Value::Boolean(value) => stack.push(*value),
            Value::Integer(value) => stack.push(*value),
            Value::Number(value) => stack.push(*value),
            Value::LightUserData(light) => stack.push(vm::Value::light_userdata(light.0)),
            Value::String(LuaString(root))
            | Value::Table(Table(root))
            | Value::Function(Function(root))
            | Value::Thread(Thread(root))
            | Value::UserData(AnyUserData(root)) => root.push_to(stack),
        }
    }
}

impl Value {
    /// A value of `vm`, which is the one behind `lua`.
    #[inline]
    pub(crate) fn rooted(lua: &Lua, vm: &Vm, value: vm::Value<'_>) -> Value {
        let root = || Root::new(lua, vm, value);
        match value.unpack() {
            Unpacked::Nil => Value::Nil,
            Unpacked::Bool(value) => Value::Boolean(value),
            Unpacked::Int(value) => Value::Integer(value),
            Unpacked::Float(value) => Value::Number(value),
            Unpacked::LightUserdata(address) => Value::LightUserData(LightUserData(address)),
            Unpacked::Str(_) => Value::String(LuaString(root())),
            Unpacked::Table(_) => Value::Table(Table(root())),
            Unpacked::Closure(_) | Unpacked::Host(_) => Value::Function(Function(root())),
            Unpacked::Userdata(_) => Value::UserData(AnyUserData(root())),
            Unpacked::Thread(_) => Value::Thread(Thread(root())),
        }
    }
}

impl Raw<'_> {
    #[inline]
    pub(crate) fn into_value(self) -> Result<Value> {
        self.inspect(|vm, value| Value::rooted(self.lua, vm, value))
    }

    #[inline(always)]
    pub(crate) fn convert<T: FromLua>(self) -> Result<T> {
        T::__read_from_lua(self)
    }
}
