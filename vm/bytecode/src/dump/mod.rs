//! The stored form of a function, for `string.dump` and `load`. See `docs/dump-format.md`.
//!
//! This file holds the envelope, which is checked before any of the body is read.

#![forbid(unsafe_code)]

mod code;
mod read;
#[cfg(test)]
mod tests;
mod write;

use crate::allowance::{Allowance, UNLIMITED};
use crate::compiler::SyntaxError;
use crate::{Chunk, verify_within};

/// The fixed start of a dump, each field with what a mismatch means. All but the last two are PUC
/// Lua's header, by which programs recognize a binary chunk.
const HEADER: [(&[u8], &str); 11] = [
    (b"\x1bLua", "not a binary chunk"),
    (&[0x54], "version mismatch"),
    (&[0], "format mismatch"),
    (b"\x19\x93\r\n\x1a\n", "corrupted chunk"),
    (&[4], "Instruction size mismatch"),
    (&[8], "lua_Integer size mismatch"),
    (&[8], "lua_Number size mismatch"),
    (&0x5678_i64.to_le_bytes(), "integer format mismatch"),
    (&370.5_f64.to_le_bytes(), "float format mismatch"),
    (b"moontide", "bytecode of PUC Lua, not of moontide"),
    (&[1], "written by a newer moontide"),
];

/// The kinds of constant.
mod kind {
    pub(super) const FALSE: u8 = 0;
    pub(super) const TRUE: u8 = 1;
    pub(super) const INT: u8 = 2;
    pub(super) const FLOAT: u8 = 3;
    pub(super) const STRING: u8 = 4;
}

/// The reason that goes into `bad binary format (...)`.
type Loaded<T> = Result<T, &'static str>;

/// Whether `load` should treat these bytes as a binary chunk.
pub fn is_dump(bytes: &[u8]) -> bool {
    bytes.first() == HEADER[0].0.first()
}

/// Stores one function of a chunk and those nested in it. `strip` leaves out names and lines.
pub fn dump(chunk: &Chunk, function: u32, strip: bool) -> Vec<u8> {
    seal(&write::body(chunk, function, strip))
}

/// Loads and verifies a dump. The function that was dumped is the last of the chunk.
pub fn undump(bytes: &[u8], chunk_name: &[u8]) -> Result<Chunk, SyntaxError> {
    undump_within(bytes, chunk_name, UNLIMITED)
}

/// [`undump`], which also fails if the allowance refuses.
pub fn undump_within(
    bytes: &[u8],
    chunk_name: &[u8],
    allowance: Allowance<'_>,
) -> Result<Chunk, SyntaxError> {
    let refuse = |reason: &str| {
        let name = match chunk_name {
            [b'@' | b'=', name @ ..] => name,
            _ if is_dump(chunk_name) => b"binary string",
            _ => chunk_name,
        };
        SyntaxError { message: [name, b": bad binary format (", reason.as_bytes(), b")"].concat() }
    };
    let chunk = unseal(bytes).and_then(|body| read::body(body, allowance)).map_err(refuse)?;
    let held = chunk.memory();
    verify_within(&chunk, &|bytes| allowance(held + bytes))
        .map_err(|error| refuse(&format!("invalid code: {}", error.problem)))?;
    Ok(chunk)
}

fn seal(body: &[u8]) -> Vec<u8> {
    let (length, checksum) = ((body.len() as u64).to_le_bytes(), crc32fast::hash(body).to_le_bytes());
    [&HEADER.map(|(field, _)| field)[..], &[&length, &checksum, body]].concat().concat()
}

fn unseal(mut bytes: &[u8]) -> Loaded<&[u8]> {
    let mut take = |length: usize| bytes.split_off(..length).ok_or("truncated chunk");
    for (field, mismatch) in HEADER {
        if take(field.len())? != field {
            return Err(mismatch);
        }
    }
    let length = u64::from_le_bytes(take(8)?.try_into().expect("eight bytes were taken"));
    let checksum = take(4)?;
    let body = take(length.try_into().unwrap_or(usize::MAX))?;
    if checksum == crc32fast::hash(body).to_le_bytes() { Ok(body) } else { Err("damaged chunk") }
}
