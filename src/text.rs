//! Bytes as text.

use crate::error::{Error, Result};

#[inline(always)]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    // Most strings are short and ASCII, and for those full validation costs as much as a call.
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8.
        return Ok(unsafe { str::from_utf8_unchecked(bytes) });
    }
    validate(bytes)
}

fn validate(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::misfit("string is not valid UTF-8"))
}
