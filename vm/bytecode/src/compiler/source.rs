//! The text of a chunk, which may arrive in pieces as the lexer asks for them.

use std::borrow::Cow;
use std::ops::Deref;

use super::{Parsed, error_at};

/// Keeps the numbers of lines, tree nodes and constants within 32 bits.
const MAX_BYTES: usize = 1 << 30;
/// So many bytes may be scanned again, beyond twice the text, before pieces are read ahead.
const FREE_RESCANS: usize = 1 << 20;

/// Appends the next piece, or says that there is none.
type Read<'a> = Box<dyn FnMut(&mut Vec<u8>) -> bool + 'a>;

pub(super) struct Source<'a> {
    text: Cow<'a, [u8]>,
    /// `None` once the text is complete.
    read: Option<Read<'a>>,
    rescanned: usize,
}

impl<'a> Source<'a> {
    pub(super) fn whole(text: &'a [u8]) -> Self {
        Self { text: text.into(), read: None, rescanned: 0 }
    }

    pub(super) fn in_pieces(first: Vec<u8>, read: Read<'a>) -> Self {
        Self { text: first.into(), read: Some(read), rescanned: 0 }
    }

    #[inline(always)]
    pub(super) fn is_complete(&self) -> bool {
        self.read.is_none()
    }

    pub(super) fn check_size(&self, chunk_name: &[u8]) -> Parsed {
        if self.len() > MAX_BYTES { Err(error_at(chunk_name, 1, b"chunk is too large")) } else { Ok(()) }
    }

    /// Reads on, for a scan from `start` that has met the end and will be repeated. That takes one
    /// piece, unless the repeats threaten to take quadratic time: then the unscanned text is doubled.
    pub(super) fn extend(&mut self, start: usize) {
        let unfinished = self.len() - start;
        self.rescanned += unfinished;
        let is_costly = self.rescanned > FREE_RESCANS + 2 * self.len();
        let wanted = self.len() + if is_costly { unfinished.max(1) } else { 1 };
        while self.text.len() < wanted
            && let Some(read) = &mut self.read
        {
            if !read(self.text.to_mut()) {
                self.read = None;
            }
        }
    }
}

impl Deref for Source<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.text
    }
}
