//! The set of short strings. It holds them weakly.
//!
//! Rehashing millions of strings at once would be a long pause. So the old ones are spread over many
//! small tables, the *shards*, by linear hashing: as the set grows, one shard after another is split
//! in two by one more bit of the hash.

use hashbrown::HashTable;
use moontide_bytecode::MAX_SHORT_STRING;
use moontide_bytecode::bytes::short_equals;

use super::{Str, StrObject, hash_bytes, spread};
use crate::memory::{Fuel, Memory};

/// The average length of a shard. The one that is split next has up to twice as many strings.
const SHARD_LENGTH: usize = 750;
/// A shard uses the bits of a hash below this one to place a string.
const FIRST_SHARD_BIT: u32 = 11;
/// The fuel for looking at a string's trace, which is seldom in the cache.
const SWEEP_COST: usize = 3;

pub(crate) struct Interner {
    shards: Vec<HashTable<Str>>,
    /// One less than the number of shards, after that is rounded up to a power of two.
    shard_mask: usize,
    /// The totals over all shards.
    old_count: usize,
    old_bytes: usize,
    /// The next shard to sweep, while there may be dead strings in any.
    next_to_sweep: Option<usize>,
    /// Those made since the last collection. Most are dead by the next, which empties this at once.
    young: HashTable<Str>,
    pub(super) seed: u32,
}

fn table_hash(string: &Str) -> u64 {
    string.table_hash()
}

impl Interner {
    pub(crate) fn new(seed: u32) -> Interner {
        Interner {
            shards: vec![HashTable::new()],
            shard_mask: 0,
            old_count: 0,
            old_bytes: 0,
            next_to_sweep: None,
            young: HashTable::with_capacity(200),
            seed,
        }
    }

    #[inline(always)]
    fn shard_of(&self, hash: u32) -> usize {
        let index = (hash >> FIRST_SHARD_BIT) as usize & self.shard_mask;
        if index < self.shards.len() { index } else { index & self.shard_mask >> 1 }
    }

    #[inline]
    pub(crate) fn intern(&mut self, memory: &mut Memory, bytes: &[u8]) -> Str {
        assert!(bytes.len() <= MAX_SHORT_STRING);
        let hash = hash_bytes(self.seed, bytes);
        let find = |strings: &HashTable<Str>| {
            strings
                .find(spread(hash), |known| {
                    known.short_hash() == hash && short_equals(known.as_bytes(), bytes)
                })
                .copied()
        };
        if let Some(string) = find(&self.shards[self.shard_of(hash)]) {
            if self.next_to_sweep.is_some() {
                // It may be dead. A string refers to nothing, so its trace is all that it needs to live on.
                Memory::trace(string.address(), StrObject::BYTES);
            }
            return string;
        }
        find(&self.young).unwrap_or_else(|| {
            *self.young.insert_unique(spread(hash), Str::short(memory, bytes, hash), table_hash).get()
        })
    }

    /// The string of one byte, which [`Names`](crate::Names) keeps in place of this set.
    pub(crate) fn single_byte(&self, memory: &mut Memory, byte: u8) -> Str {
        Str::short(memory, &[byte], hash_bytes(self.seed, &[byte]))
    }

    pub(crate) fn allocated_bytes(&self) -> usize {
        self.old_bytes + self.young.allocation_size()
    }

    /// Lets `change` at a shard, and keeps the totals true.
    #[inline(always)]
    fn change_shard<T>(&mut self, index: usize, change: impl FnOnce(&mut HashTable<Str>) -> T) -> T {
        let shard = &mut self.shards[index];
        let (count, bytes) = (shard.len(), shard.allocation_size());
        let result = change(shard);
        self.old_count = self.old_count + shard.len() - count;
        self.old_bytes = self.old_bytes + shard.allocation_size() - bytes;
        result
    }

    #[inline]
    fn insert_old(&mut self, string: Str) {
        let index = self.shard_of(string.short_hash());
        self.change_shard(index, |shard| _ = shard.insert_unique(table_hash(&string), string, table_hash));
    }

    /// Forgets the young strings that are not live, and makes the others old.
    pub(crate) fn sweep_young(&mut self, is_live: impl Fn(Str) -> bool) {
        let mut young = std::mem::take(&mut self.young);
        let made = young.len();
        for string in young.drain().filter(|&string| is_live(string)) {
            self.insert_old(string);
            if self.old_count > self.shards.len() * SHARD_LENGTH {
                self.split();
            }
        }
        if young.capacity() > 8 * made + 200 {
            young.shrink_to(young.capacity() / 2, table_hash);
        }
        self.young = young;
    }

    fn fit_shard_mask(&mut self) {
        self.shard_mask = self.shards.len().next_power_of_two() - 1;
    }

    /// Adds a shard. It is the last, so a sweep in progress still gets to the strings that move there.
    #[cold]
    fn split(&mut self) {
        let new = self.shards.len();
        self.shards.push(HashTable::new());
        self.fit_shard_mask();
        let old = new & self.shard_mask >> 1;
        let strings = self.change_shard(old, std::mem::take);
        strings.iter().for_each(|string| moontide_platform::cache::prefetch(string.address()));
        // Each half gets the room that it needs until it is split. Shards all fill at the same
        // pace, so they would otherwise all grow in the same collection.
        let room = strings.len() + strings.len() / 8;
        [old, new]
            .into_iter()
            .for_each(|half| self.change_shard(half, |shard| shard.reserve(room, table_hash)));
        strings.into_iter().for_each(|string| self.insert_old(string));
    }

    /// Undoes the last split, and returns how many strings have moved.
    fn merge(&mut self) -> usize {
        let strings = self.change_shard(self.shards.len() - 1, std::mem::take);
        self.shards.pop();
        self.fit_shard_mask();
        strings.iter().for_each(|&string| self.insert_old(string));
        strings.len()
    }

    fn is_traced(string: Str) -> bool {
        Memory::is_traced(string.address(), StrObject::BYTES)
    }

    /// Marking has ended. Only a full collection has young strings left by then.
    pub(crate) fn begin_sweep(&mut self) {
        if !self.young.is_empty() {
            self.sweep_young(Interner::is_traced);
        }
        self.next_to_sweep = Some(0);
    }

    /// Forgets untraced strings until the fuel is spent, and returns whether none is left.
    pub(crate) fn sweep(&mut self, fuel: &mut Fuel) -> bool {
        while let Some(index) = self.next_to_sweep
            && !fuel.is_spent()
        {
            if index < self.shards.len() {
                let is_alone = self.shards.len() == 1;
                self.change_shard(index, |shard| {
                    fuel.spend(SWEEP_COST * shard.len());
                    shard.retain(|string| Interner::is_traced(*string));
                    if is_alone {
                        shard.shrink_to(2 * shard.len(), table_hash);
                    }
                });
                self.next_to_sweep = Some(index + 1);
            } else if self.old_count < (self.shards.len() - 1) * SHARD_LENGTH / 4 {
                fuel.spend(SHARD_LENGTH + 4 * SWEEP_COST * self.merge());
                // Unless that was the last merge, the remaining shards need no second look.
                self.next_to_sweep = Some(if self.shards.len() == 1 { 0 } else { self.shards.len() });
            } else {
                self.next_to_sweep = None;
            }
        }
        self.next_to_sweep.is_none()
    }
}

#[cfg(test)]
mod tests {
    use crate::Heap;
    use crate::gc::Collection;

    #[test]
    fn strings_stay_unique_while_shards_split_and_merge() {
        let mut heap = Heap::for_test();
        let kept = heap.new_table();
        let step = Collection::step(true, 20_000);
        for (number, name) in (0..40_000).map(|number| (number, format!("name {number}"))) {
            let string = heap.intern(name);
            heap.set_int(kept, number, string.into()).unwrap();
            if number % 1000 == 0 {
                heap.step_keeping(step, &[kept.into()]);
            }
        }
        assert!(heap.interner.shards.len() > 10);
        assert!(
            (0..40_000)
                .all(|number| kept.get_int(number).as_str() == Some(heap.intern(format!("name {number}"))))
        );

        let (bytes, last) = (heap.interner.allocated_bytes(), kept.get_int(39_999));
        for _ in 0..2 {
            while !heap.step_keeping(step, &[last]) {}
        }
        assert!(heap.interner.shards.len() == 1 && heap.interner.allocated_bytes() < bytes / 10);
        assert!(last.as_str() == Some(heap.intern("name 39999")));
    }
}
