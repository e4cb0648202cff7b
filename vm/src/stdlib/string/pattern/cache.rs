//! Compiled patterns, found by the address of their string or else by its text.
//!
//! The cache keeps nothing in the heap alive, so the collector ignores it.

use std::hash::BuildHasher;
use std::rc::Rc;

use hashbrown::HashTable;

use super::{Caret, Pattern};

const RECENT: usize = 256;
const ENTRY_WEIGHT: usize = 16;
const MAX_WEIGHT: usize = 16 << 10;

/// A string's address names it until the next collection.
#[derive(Clone, Copy, PartialEq)]
struct Identity {
    address: usize,
    collections: u32,
    caret: Caret,
}

#[derive(Default)]
pub(in crate::stdlib) struct PatternCache {
    /// Direct-mapped, and empty until the first use.
    recent: Vec<Option<(Identity, Rc<Pattern>)>>,
    entries: HashTable<(Box<[u8]>, Caret, Rc<Pattern>)>,
    hasher: foldhash::fast::RandomState,
    /// A measure of the entries' memory.
    weight: usize,
}

impl PatternCache {
    /// `text` is all of a string in the heap, which has been collected `collections` times.
    #[inline(always)]
    pub(in crate::stdlib::string) fn get(
        &mut self,
        text: &[u8],
        caret: Caret,
        collections: u32,
    ) -> Rc<Pattern> {
        let identity = Identity { address: text.as_ptr() as usize, collections, caret };
        let index = (identity.address >> 4 ^ identity.address >> 11) % RECENT;
        match self.recent.get(index) {
            Some(Some((known, pattern))) if *known == identity => Rc::clone(pattern),
            _ => self.get_by_text(text, identity, index),
        }
    }

    #[inline(never)]
    fn get_by_text(&mut self, text: &[u8], identity: Identity, index: usize) -> Rc<Pattern> {
        let hash = self.hasher.hash_one(text);
        let pattern = match self.entries.find(hash, |entry| *entry.0 == *text && entry.1 == identity.caret) {
            Some(entry) => Rc::clone(&entry.2),
            None => self.insert(hash, text, identity.caret),
        };
        self.recent.resize(RECENT, None);
        self.recent[index] = Some((identity, Rc::clone(&pattern)));
        pattern
    }

    fn insert(&mut self, hash: u64, text: &[u8], caret: Caret) -> Rc<Pattern> {
        // Only a program that makes up patterns as it goes fills the cache, and it would gain
        // nothing from a finer policy.
        if self.weight > MAX_WEIGHT {
            self.recent.clear();
            self.entries.clear();
            self.weight = 0;
        }
        self.weight += ENTRY_WEIGHT + text.len();
        let pattern = Rc::new(Pattern::new(text, caret));
        let entry = (text.into(), caret, Rc::clone(&pattern));
        self.entries.insert_unique(hash, entry, |entry| self.hasher.hash_one(&*entry.0));
        pattern
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collection_ends_what_an_address_means() {
        let (mut cache, mut text) = (PatternCache::default(), *b"^a");
        assert!(cache.get(&text, Caret::Anchors, 0).is_anchored());
        assert!(!cache.get(&text, Caret::Literal, 0).is_anchored());
        assert!(cache.get(&text, Caret::Anchors, 0).is_anchored());
        text[0] = b'a';
        assert!(!cache.get(&text, Caret::Anchors, 1).is_anchored());
    }

    #[test]
    fn the_cache_is_bounded() {
        let mut cache = PatternCache::default();
        for number in 0..10_000 {
            cache.get(number.to_string().as_bytes(), Caret::Anchors, number);
        }
        assert!(cache.entries.len() <= MAX_WEIGHT / ENTRY_WEIGHT);
    }
}
