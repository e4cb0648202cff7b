//! The types and numbers that Lua's headers compile into C programs.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

pub(crate) use moontide_stdlib::CFunction;
use moontide_vm::{Tag, Value, Vm};

pub(crate) const VERSION: f64 = 504.0;
pub(crate) const ALL_RESULTS: c_int = -1;

/// The pseudo-index of the registry. Those of upvalues lie below it.
pub(crate) const REGISTRY_INDEX: c_int = -1_001_000;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) enum Status {
    Ok,
    Yield,
    RuntimeError,
    SyntaxError,
    MemoryError,
    HandlerError,
    FileError,
}

impl Status {
    /// The VM tells errors apart only by their values.
    pub(crate) fn of_error(vm: &Vm, error: Value<'_>) -> Status {
        match error.as_str() {
            Some(message) if message == vm.out_of_memory_message() => Status::MemoryError,
            Some(message) if message.as_bytes() == b"error in error handling" => Status::HandlerError,
            _ => Status::RuntimeError,
        }
    }
}

/// What `lua_type` answers.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Type(c_int);

impl Type {
    pub(crate) const NONE: Type = Type(-1);
    pub(crate) const NIL: Type = Type(0);

    #[inline(always)]
    pub(crate) fn of(value: Value<'_>) -> Type {
        Type(match value.tag() {
            Tag::False | Tag::True => 1,
            Tag::LightUserdata => 2,
            Tag::Int | Tag::Float => 3,
            Tag::Str => 4,
            Tag::Table => 5,
            Tag::Closure | Tag::Host => 6,
            Tag::Userdata => 7,
            Tag::Thread => 8,
            _ => 0,
        })
    }

    pub(crate) fn name(self) -> &'static CStr {
        match self.0 {
            0 => c"nil",
            1 => c"boolean",
            2 | 7 => c"userdata",
            3 => c"number",
            4 => c"string",
            5 => c"table",
            6 => c"function",
            8 => c"thread",
            _ => c"no value",
        }
    }
}

/// A `const char *` that is not null, and whose text ends at a zero. As a parameter it is valid for the call.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Text(NonNull<c_char>);

impl Text {
    /// The text of a Lua string, which is valid for as long as the string is.
    #[inline(always)]
    pub(crate) fn of(string: moontide_vm::Str<'_>) -> Text {
        Text(NonNull::from(string.as_bytes()).cast())
    }

    /// # Safety
    ///
    /// A pointer that is not null is as the type demands, for as long as the result is used.
    pub(crate) unsafe fn new(pointer: *const c_char) -> Option<Text> {
        NonNull::new(pointer.cast_mut()).map(Text)
    }

    #[inline(always)]
    pub(crate) fn as_ptr(self) -> *const c_char {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the type's invariant.
        unsafe { CStr::from_ptr(self.as_ptr()) }.to_bytes()
    }
}

impl From<&'static CStr> for Text {
    fn from(text: &'static CStr) -> Text {
        Text(NonNull::from(text).cast())
    }
}

/// The bytes that C code has passed with their length. The pointer may be null if there are none.
///
/// # Safety
///
/// So many bytes can be read for all of `'a`.
#[inline(always)]
pub(crate) unsafe fn counted_bytes<'a>(start: *const c_char, length: usize) -> &'a [u8] {
    // SAFETY: the caller's contract.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), length) } }
}

/// A pointer for a further result, which is null if the caller does not want that.
#[repr(transparent)]
pub(crate) struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    pub(crate) const UNWANTED: Self = Out(None);

    #[inline(always)]
    pub(crate) fn set(self, value: T) {
        if let Some(place) = self.0 {
            place.write(value);
        }
    }
}

#[inline(always)]
pub(crate) fn light_userdata(pointer: *const c_void) -> Value<'static> {
    Value::light_userdata(pointer.expose_provenance())
}

#[inline(always)]
pub(crate) fn pointer_of(value: Value<'_>) -> *mut c_void {
    ptr::with_exposed_provenance_mut(value.bits() as usize)
}
