//! Handles to strings.

use std::fmt;
use std::ops::Deref;

use super::Root;
use crate::error::{Error, ErrorKind, Result};
use crate::sharing::Lease;

/// A Lua string: any bytes, which never change. `==` compares contents.
#[derive(Clone)]
pub struct LuaString(pub(crate) Root);

/// The bytes of a [`LuaString`]. While this exists, dropping the VM is put off.
pub struct BorrowedBytes<'a> {
    bytes: &'a [u8],
    _lease: Lease<'a>,
}

/// The text of a [`LuaString`]. While this exists, dropping the VM is put off.
pub struct BorrowedStr<'a> {
    text: &'a str,
    _lease: Lease<'a>,
}

impl LuaString {
    pub(crate) fn try_bytes(&self) -> Result<BorrowedBytes<'_>> {
        let _lease = self.0.lua.shared.lease()?;
        Ok(BorrowedBytes { bytes: self.0.raw().as_str().expect("a string's handle").as_bytes(), _lease })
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
        let BorrowedBytes { bytes, _lease } = self.try_bytes()?;
        Ok(BorrowedStr { text: utf8(bytes)?, _lease })
    }

    /// A copy in which invalid UTF-8 is replaced.
    ///
    /// # Panics
    ///
    /// If the VM has been dropped.
    pub fn to_string_lossy(&self) -> String {
        String::from_utf8_lossy(&self.as_bytes()).into_owned()
    }
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::new(ErrorKind::Conversion, "string is not valid UTF-8"))
}

impl PartialEq for LuaString {
    fn eq(&self, other: &LuaString) -> bool {
        self.0 == other.0 || other.try_bytes().is_ok_and(|bytes| *self == *bytes)
    }
}

impl PartialEq<[u8]> for LuaString {
    fn eq(&self, other: &[u8]) -> bool {
        self.try_bytes().is_ok_and(|bytes| *bytes == *other)
    }
}

impl PartialEq<&str> for LuaString {
    fn eq(&self, other: &&str) -> bool {
        *self == *other.as_bytes()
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

impl Deref for BorrowedBytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl AsRef<[u8]> for BorrowedBytes<'_> {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

impl Deref for BorrowedStr<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.text
    }
}

impl fmt::Display for BorrowedStr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
