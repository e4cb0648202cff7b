//! Immutable byte strings. Short ones are interned, so they are equal only if they are the same.

mod interner;

use std::cell::Cell;
use std::hash::{BuildHasher, Hasher};

pub(crate) use interner::Interner;
use moontide_bytecode::MAX_SHORT_STRING;

use crate::memory::{Gc, Header, LARGE_STRING_OFFSET, MAX_SMALL_SIZE, Memory, OutOfMemory};
use crate::{Field, Heap, field};

/// The bytes follow, and then a zero for C code.
#[repr(C)]
pub struct StrObject {
    header: Header,
    /// A long string is hashed when it is first used as a key. Until then `hash` is the seed.
    is_hashed: Cell<bool>,
    hash: Cell<u32>,
    len: usize,
}

impl StrObject {
    pub const HASH: Field<u32> = field!(StrObject, hash);
    pub const LEN: Field<usize> = field!(StrObject, len);
    pub const FIRST_BYTE: Field<u8> = Field::at(StrObject::BYTES);
    pub const BYTES: usize = size_of::<StrObject>();

    #[inline(always)]
    fn size_for(len: usize) -> usize {
        StrObject::BYTES + len + 1
    }
}

pub type Str = Gc<StrObject>;

#[inline]
fn hash_bytes(seed: u32, bytes: &[u8]) -> u32 {
    let mut hasher = foldhash::fast::FixedState::with_seed(spread(seed)).build_hasher();
    hasher.write(bytes);
    let hash = hasher.finish();
    (hash ^ hash >> 32) as u32
}

/// Widens a hash, for `HashTable` reads both its low and its top bits.
#[inline(always)]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Str {
    /// The bytes, valid for as long as the string is.
    #[inline(always)]
    pub fn as_bytes<'a>(self) -> &'a [u8] {
        // SAFETY: `len` bytes follow the object, and never change.
        unsafe { std::slice::from_raw_parts(self.trailer(), self.len) }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.get_ref().len
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn is_short(self) -> bool {
        self.len() <= MAX_SHORT_STRING
    }

    #[inline(always)]
    pub fn short_hash(self) -> u32 {
        self.hash.get()
    }

    /// The hash of a short string, as a `HashTable` needs it.
    #[inline(always)]
    pub(crate) fn table_hash(self) -> u64 {
        spread(self.short_hash())
    }

    #[inline]
    pub(crate) fn key_hash(self) -> u32 {
        if !self.is_hashed.replace(true) {
            self.hash.set(hash_bytes(self.hash.get(), self.as_bytes()));
        }
        self.hash.get()
    }

    #[inline(always)]
    fn short(memory: &mut Memory, bytes: &[u8], hash: u32) -> Str {
        let cell = memory.allocate_small(StrObject::size_for(bytes.len()));
        // SAFETY: just allocated for this length.
        unsafe { Str::build(cell, bytes.len(), hash, std::iter::once(bytes)) }
    }

    /// # Safety
    ///
    /// `memory` is a new allocation for a string of the parts' total length, `len`.
    #[inline(always)]
    unsafe fn build<'a>(
        memory: *mut u8,
        len: usize,
        hash: u32,
        parts: impl Iterator<Item = &'a [u8]>,
    ) -> Str {
        let is_hashed = Cell::new(len <= MAX_SHORT_STRING);
        // SAFETY: the caller's contract.
        unsafe {
            memory.cast::<StrObject>().write(StrObject {
                header: Header::default(),
                is_hashed,
                hash: hash.into(),
                len,
            });
            let mut end = memory.add(StrObject::BYTES);
            for part in parts {
                moontide_bytecode::bytes::copy(part, end);
                end = end.add(part.len());
            }
            end.write(0);
            Gc::from_address(memory as usize)
        }
    }
}

impl Heap {
    /// The string for a name of at most 40 bytes.
    ///
    /// # Panics
    ///
    /// If it is longer.
    #[inline]
    pub fn intern(&mut self, name: impl AsRef<[u8]>) -> Str {
        match name.as_ref() {
            &[byte] => self.names.byte(byte),
            name => self.interner.intern(&mut self.memory, name),
        }
    }

    /// A string with a copy of `bytes`.
    #[inline]
    pub fn new_string(&mut self, bytes: impl AsRef<[u8]>) -> Result<Str, OutOfMemory> {
        let bytes = bytes.as_ref();
        if bytes.len() <= MAX_SHORT_STRING { Ok(self.intern(bytes)) } else { self.join_strings(&[bytes]) }
    }

    /// The concatenation of `parts`, copied once.
    #[inline]
    pub fn join_strings(&mut self, parts: &[&[u8]]) -> Result<Str, OutOfMemory> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        if len <= MAX_SHORT_STRING {
            let (mut joined, mut end) = ([0; MAX_SHORT_STRING], 0);
            for part in parts {
                // SAFETY: all the parts together fit.
                unsafe { moontide_bytecode::bytes::copy(part, joined.as_mut_ptr().add(end)) };
                end += part.len();
            }
            return Ok(self.intern(&joined[..len]));
        }
        let size = StrObject::size_for(len);
        let offset = if size > MAX_SMALL_SIZE { LARGE_STRING_OFFSET } else { 0 };
        let memory = self.memory.allocate(offset + size)?.wrapping_add(offset);
        // SAFETY: just allocated for this length.
        Ok(unsafe { Str::build(memory, len, self.interner.seed, parts.iter().copied()) })
    }
}
