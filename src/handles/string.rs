//! Handles to strings.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use super::{Deferred, Root};
use crate::convert::IntoLua;
use crate::error::Result;
use crate::lua::Lua;
use crate::sharing::{LeasedBytes, LeasedStr};
use crate::value::Value;

/// A Lua string: any bytes, which never change. `==` compares contents.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let string = lua.create_string(b"caf\xe9")?;
/// assert_eq!(string.as_bytes().len(), 4);
/// assert!(string.to_str().is_err());
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone)]
pub struct LuaString(pub(crate) Root);

/// The bytes of a [`LuaString`]. While this exists, dropping the VM is put off.
///
/// ```
/// # let lua = moontide::Lua::new();
/// assert!(lua.create_string("moon")?.as_bytes().starts_with(b"mo"));
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct BorrowedBytes<'a>(LeasedBytes<'a>);

/// The text of a [`LuaString`]. While this exists, dropping the VM is put off.
///
/// ```
/// # let lua = moontide::Lua::new();
/// assert_eq!(lua.create_string("moon")?.to_str()?.to_uppercase(), "MOON");
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct BorrowedStr<'a>(LeasedStr<'a>);

impl LuaString {
    pub(crate) fn try_bytes(&self) -> Result<BorrowedBytes<'_>> {
        self.0.leased_bytes().map(BorrowedBytes)
    }

    /// The bytes, not copied.
    ///
    /// # Panics
    ///
    /// If the VM has been dropped.
    pub fn as_bytes(&self) -> BorrowedBytes<'_> {
        self.try_bytes().expect("a string is read only while its VM exists")
    }

    /// The text, not copied, if it is UTF-8.
    pub fn to_str(&self) -> Result<BorrowedStr<'_>> {
        LeasedStr::new(self.0.leased_bytes()?).map(BorrowedStr)
    }

    /// A copy in which invalid UTF-8 is replaced.
    ///
    /// # Panics
    ///
    /// If the VM has been dropped.
    pub fn to_string_lossy(&self) -> String {
        String::from_utf8_lossy(&self.as_bytes()).into_owned()
    }

    /// Shows the text as [`LuaString::to_string_lossy`] gives it, without a copy.
    pub fn display(&self) -> impl fmt::Display + '_ {
        fmt::from_fn(|f| match self.try_bytes() {
            Ok(bytes) => fmt::Display::fmt(bstr::BStr::new(&*bytes), f),
            Err(error) => write!(f, "<{error}>"),
        })
    }

    /// Any bytes, which become a string when they are converted.
    pub fn wrap(bytes: impl AsRef<[u8]>) -> impl IntoLua {
        Deferred(move |lua: &Lua| lua.create_string(bytes).map(Value::String))
    }
}

impl PartialEq for LuaString {
    fn eq(&self, other: &LuaString) -> bool {
        self.0 == other.0 || other.try_bytes().is_ok_and(|bytes| *self == *bytes)
    }
}

impl Eq for LuaString {}

impl Hash for LuaString {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Ok(bytes) = self.try_bytes() {
            bytes.hash(state);
        }
    }
}

impl PartialEq<[u8]> for LuaString {
    fn eq(&self, other: &[u8]) -> bool {
        self.try_bytes().is_ok_and(|bytes| *bytes == *other)
    }
}

macro_rules! compares_with {
    ($($type:ty),*) => {$(
        impl PartialEq<$type> for LuaString {
            fn eq(&self, other: &$type) -> bool {
                *self == *AsRef::<[u8]>::as_ref(other)
            }
        }
    )*};
}

compares_with!(str, &str, String, &[u8], Vec<u8>);

impl<const N: usize> PartialEq<&[u8; N]> for LuaString {
    fn eq(&self, other: &&[u8; N]) -> bool {
        *self == other[..]
    }
}

impl fmt::Debug for LuaString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_bytes() {
            Ok(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// Makes a borrow stand in for the `str` or slice in it.
macro_rules! stand_in_for {
    ($borrow:ident: $target:ty) => {
        impl Deref for $borrow<'_> {
            type Target = $target;

            fn deref(&self) -> &$target {
                self.0.get()
            }
        }

        impl AsRef<$target> for $borrow<'_> {
            fn as_ref(&self) -> &$target {
                self.0.get()
            }
        }

        impl<T: AsRef<$target>> PartialEq<T> for $borrow<'_> {
            fn eq(&self, other: &T) -> bool {
                self.0.get() == other.as_ref()
            }
        }

        impl fmt::Debug for $borrow<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.0.get(), f)
            }
        }
    };
}

stand_in_for!(BorrowedBytes: [u8]);
stand_in_for!(BorrowedStr: str);

impl fmt::Display for BorrowedStr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.0.get(), f)
    }
}
