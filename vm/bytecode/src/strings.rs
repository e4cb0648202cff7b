//! The strings of a chunk, end to end in one allocation.

use std::ops::Index;

/// A list of byte strings that only grows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Strings {
    bytes: Vec<u8>,
    /// Where each string ends in `bytes`, and the next begins.
    ends: Vec<usize>,
}

impl Strings {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Adds a string, and gives its index.
    #[inline]
    pub fn push(&mut self, text: &[u8]) -> u32 {
        crate::bytes::append(&mut self.bytes, text);
        self.ends.push(self.bytes.len());
        self.ends.len() as u32 - 1
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }
}

impl Index<usize> for Strings {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[index]]
    }
}
