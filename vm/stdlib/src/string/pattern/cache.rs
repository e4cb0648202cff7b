//! Compiled patterns, found by the address of their string or else by its text.
//!
//! The cache keeps nothing in the heap alive, so the collector ignores it.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

use hashbrown::HashTable;
use moontide_vm::{Result, Str, Vm};

use super::{Caret, Pattern};

/// How many patterns can be found by address.
const RECENT: usize = 256;
/// What an entry weighs besides the length of its text.
const ENTRY_WEIGHT: usize = 16;
const MAX_WEIGHT: usize = 16 << 10;
/// A pattern that takes no more bytes than this is not counted against the memory limit.
const MAX_UNCOUNTED_MEMORY: usize = 16 << 10;
/// A pattern that takes more bytes is freed after each use.
const MAX_CACHED_MEMORY: usize = 1 << 20;

/// A string's address names it until the next collection.
#[derive(Clone, Copy, PartialEq)]
struct Identity {
    address: usize,
    collections: u64,
    caret: Caret,
}

#[derive(Default)]
struct PatternCache {
    /// Direct-mapped, and empty until the first use.
    recent: Vec<Option<(Identity, Rc<Pattern>)>>,
    entries: HashTable<(Box<[u8]>, Caret, Rc<Pattern>)>,
    hasher: foldhash::fast::RandomState,
    /// A measure of the entries' memory.
    weight: usize,
}

impl Identity {
    /// Its place in [`PatternCache::recent`]. The low four bits of all addresses are alike.
    fn index(self) -> usize {
        (self.address >> 4 ^ self.address >> 11) % RECENT
    }
}

/// The compiled form of `text`.
#[inline(always)]
pub(in crate::string) fn compiled(vm: &Vm, text: Str<'_>, caret: Caret) -> Result<Rc<Pattern>> {
    let identity =
        Identity { address: text.as_bytes().as_ptr() as usize, collections: vm.collections(), caret };
    let cache = &mut *vm.state::<RefCell<PatternCache>>().borrow_mut();
    match cache.recent.get(identity.index()) {
        Some(Some((known, pattern))) if *known == identity => Ok(Rc::clone(pattern)),
        _ => cache.find_by_text(vm, text.as_bytes(), identity),
    }
}

impl PatternCache {
    #[inline(never)]
    fn find_by_text(&mut self, vm: &Vm, text: &[u8], identity: Identity) -> Result<Rc<Pattern>> {
        let (hash, caret) = (self.hasher.hash_one(text), identity.caret);
        let pattern = match self.entries.find(hash, |entry| *entry.0 == *text && entry.1 == caret) {
            Some(entry) => Rc::clone(&entry.2),
            None => {
                let mut pattern = vm.within_allowance(|allowance| Pattern::new(text, caret, allowance))?;
                let memory = pattern.memory(text);
                if memory > MAX_UNCOUNTED_MEMORY {
                    pattern.reservation = Some(vm.reserve(memory)?);
                }
                let pattern = Rc::new(pattern);
                if memory > MAX_CACHED_MEMORY {
                    return Ok(pattern);
                }
                self.insert(hash, text, caret, Rc::clone(&pattern));
                pattern
            }
        };
        self.recent.resize(RECENT, None);
        self.recent[identity.index()] = Some((identity, Rc::clone(&pattern)));
        Ok(pattern)
    }

    fn insert(&mut self, hash: u64, text: &[u8], caret: Caret, pattern: Rc<Pattern>) {
        // Only a program that makes up patterns as it goes fills the cache, and it would gain
        // nothing from a finer policy.
        if self.weight > MAX_WEIGHT {
            self.recent.clear();
            self.entries.clear();
            self.weight = 0;
        }
        self.weight += ENTRY_WEIGHT + text.len();
        self.entries
            .insert_unique(hash, (text.into(), caret, pattern), |entry| self.hasher.hash_one(&*entry.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collection_ends_what_an_address_means() {
        let mut vm = crate::tests::new_vm();
        let anchored = vm.intern("^a");
        assert!(compiled(&vm, anchored, Caret::Anchors).unwrap().is_anchored());
        assert!(!compiled(&vm, anchored, Caret::Literal).unwrap().is_anchored());
        assert!(compiled(&vm, anchored, Caret::Anchors).unwrap().is_anchored());
        let address = anchored.as_bytes().as_ptr();
        vm.collect_garbage(true).unwrap();
        let mut strings = (0..100_000).map(|number| vm.intern(format!("a{number}")));
        let successor = strings.find(|string| string.as_bytes().as_ptr() == address).unwrap();
        assert!(!compiled(&vm, successor, Caret::Anchors).unwrap().is_anchored());
    }

    #[test]
    fn the_cache_is_bounded() {
        let vm = crate::tests::new_vm();
        for number in 0..10_000 {
            let text = vm.intern(number.to_string());
            compiled(&vm, text, Caret::Anchors).unwrap();
        }
        assert!(vm.state::<RefCell<PatternCache>>().borrow().entries.len() <= MAX_WEIGHT / ENTRY_WEIGHT);
    }
}
