//! Compiled patterns, found by the address of their string or else by its text.
//!
//! The cache keeps nothing in the heap alive, so the collector ignores it.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

use hashbrown::HashTable;
use moontide_vm::{Result, Str, Vm};

use super::{Caret, Pattern};

/// The least number of places for finding patterns by address. There are two for each entry.
const MIN_RECENT: usize = 256;
/// The bytes that all entries may take. That is room for a few thousand ordinary patterns.
const MAX_MEMORY: usize = 4 << 20;
/// A full cache drops one in so many entries, chosen at random, to make room. A program that cycles
/// through more patterns than fit then still finds a share of them.
const TURNOVER: u64 = 8;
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
    /// The bytes that the entries take.
    memory: usize,
    /// How often entries have been dropped. It varies the choice.
    evictions: u64,
}

impl Identity {
    /// Its place among a power of two of them. The low four bits of all addresses are alike.
    fn index(self, places: usize) -> usize {
        (self.address >> 4 ^ self.address >> 11) & places.wrapping_sub(1)
    }
}

/// The compiled form of `text`.
#[inline(always)]
pub(in crate::string) fn compiled(vm: &Vm, text: Str<'_>, caret: Caret) -> Result<Rc<Pattern>> {
    let identity =
        Identity { address: text.as_bytes().as_ptr() as usize, collections: vm.collections(), caret };
    let cache = &mut *vm.state::<RefCell<PatternCache>>().borrow_mut();
    match cache.recent.get(identity.index(cache.recent.len())) {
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
        let places = (2 * self.entries.len()).next_power_of_two().max(MIN_RECENT).max(self.recent.len());
        self.recent.resize(places, None);
        self.recent[identity.index(places)] = Some((identity, Rc::clone(&pattern)));
        Ok(pattern)
    }

    fn evict(&mut self) {
        self.recent.clear();
        self.evictions += 1;
        let is_chosen = |text: &[u8]| self.hasher.hash_one((self.evictions, text)).is_multiple_of(TURNOVER);
        for (text, _, pattern) in self.entries.extract_if(|entry| is_chosen(&entry.0)) {
            self.memory -= entry_memory(&text, &pattern);
        }
    }

    fn insert(&mut self, hash: u64, text: &[u8], caret: Caret, pattern: Rc<Pattern>) {
        while self.memory > MAX_MEMORY {
            self.evict();
        }
        self.memory += entry_memory(text, &pattern);
        self.entries
            .insert_unique(hash, (text.into(), caret, pattern), |entry| self.hasher.hash_one(&*entry.0));
    }
}

fn entry_memory(text: &[u8], pattern: &Pattern) -> usize {
    size_of::<Pattern>() + pattern.memory(text)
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

    /// How many of `count` patterns are still cached when they are used for the third time.
    fn hits(count: usize) -> usize {
        let vm = crate::tests::new_vm();
        let texts: Vec<_> = (0..count).map(|number| vm.intern(format!("^/v{number}/(%w+)/(%d+)$"))).collect();
        let round =
            || texts.iter().map(|&text| compiled(&vm, text, Caret::Anchors).unwrap()).collect::<Vec<_>>();
        let [_, second, third] = [round(), round(), round()];
        let cache = vm.state::<RefCell<PatternCache>>().borrow();
        assert_eq!(cache.memory, cache.entries.iter().map(|entry| entry_memory(&entry.0, &entry.2)).sum());
        assert!(cache.memory <= MAX_MEMORY + MAX_CACHED_MEMORY);
        second.iter().zip(&third).filter(|(a, b)| Rc::ptr_eq(a, b)).count()
    }

    #[test]
    fn the_cache_is_bounded_and_degrades_gradually() {
        assert_eq!(hits(2000), 2000);
        assert!((500..4000).contains(&hits(4000)), "{}", hits(4000));
    }
}
