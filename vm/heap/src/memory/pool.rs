//! The supply of empty blocks: takes memory from the system in chunks, and gives unused pages back.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use moontide_platform::pages::{self, Mapping};

use super::{Fuel, sanitizer};

/// Chunks are also aligned to this, so a cell's address leads to the start of its chunk.
pub(super) const CHUNK_SIZE: usize = 1 << 20;
pub(super) const BLOCK_SIZE: usize = CHUNK_SIZE / u32::BITS as usize;
/// A bit for each block of a chunk but the first, which [describes](super::block) the others.
const ALL_BLOCKS: u32 = !1;
/// The fuel for asking the system to take pages back, and for each block's worth of them.
pub(super) const DISCARD_COST: usize = 1000;

thread_local! {
    /// A chunk of the last pool that this thread dropped. With it, VMs that follow each other pay
    /// for no system call or page fault.
    static SPARE_CHUNK: Cell<Option<Mapping>> = const { Cell::new(None) };
}

struct Chunk {
    mapping: Mapping,
    /// A bit for each empty block that has not been used since the system last had its pages.
    untouched: u32,
}

/// Deals in the addresses of blocks. They stay mapped for as long as any block of their chunk is taken.
#[derive(Default)]
pub(super) struct BlockPool {
    /// Empty blocks that have been used. The last is the likeliest to be in the processor's cache.
    resident: Vec<usize>,
    /// By their addresses.
    chunks: BTreeMap<usize, Chunk>,
    /// The addresses of those that have an untouched block.
    with_untouched: BTreeSet<usize>,
    /// How many blocks have been taken and not given back.
    taken: usize,
}

impl BlockPool {
    /// An uninitialised block.
    pub(super) fn take(&mut self) -> usize {
        self.taken += 1;
        self.resident.pop().unwrap_or_else(|| self.take_untouched())
    }

    fn take_untouched(&mut self) -> usize {
        let start = self.with_untouched.first().copied().unwrap_or_else(|| self.add_chunk());
        let untouched = &mut self.chunk(start).untouched;
        let index = untouched.trailing_zeros() as usize;
        *untouched &= *untouched - 1;
        if *untouched == 0 {
            self.with_untouched.remove(&start);
        }
        start + index * BLOCK_SIZE
    }

    fn add_chunk(&mut self) -> usize {
        let spare = SPARE_CHUNK.try_with(Cell::take).ok().flatten();
        let Some(mapping) = spare.or_else(|| Mapping::new(CHUNK_SIZE, CHUNK_SIZE)) else {
            std::alloc::handle_alloc_error(std::alloc::Layout::new::<[u8; CHUNK_SIZE]>());
        };
        let start = mapping.addresses().start;
        self.chunks.insert(start, Chunk { mapping, untouched: ALL_BLOCKS });
        self.with_untouched.insert(start);
        start
    }

    fn chunk(&mut self, start: usize) -> &mut Chunk {
        self.chunks.get_mut(&start).expect("a block is in a chunk")
    }

    pub(super) fn give_back(&mut self, block: usize) {
        self.taken -= 1;
        self.resident.push(block);
    }

    pub(super) fn taken_bytes(&self) -> usize {
        self.taken * BLOCK_SIZE
    }

    /// Lets the system have the pages of all empty blocks but `kept_bytes` of them. Returns whether
    /// the fuel was enough.
    pub(super) fn shrink_to(&mut self, kept_bytes: usize, fuel: &mut Fuel) -> bool {
        const BATCH: usize = 32;
        let kept = kept_bytes / BLOCK_SIZE;
        while self.resident.len() > kept && !fuel.is_spent() {
            let mut blocks = self.resident.split_off(self.resident.len().saturating_sub(BATCH).max(kept));
            blocks.sort_unstable();
            // The first block of each chunk keeps a run of neighbours from spanning two.
            for neighbours in blocks.chunk_by(|block, next| block + BLOCK_SIZE == *next) {
                self.discard(neighbours[0], neighbours.len());
                fuel.spend((1 + neighbours.len()) * DISCARD_COST);
            }
        }
        self.resident.len() <= kept
    }

    /// A chunk that is left without any block is unmapped, for a system that does not overcommit
    /// counts addresses as memory.
    fn discard(&mut self, first: usize, count: usize) {
        let (run, start) = (first..first + count * BLOCK_SIZE, first - first % CHUNK_SIZE);
        sanitizer::allow(run.clone());
        let untouched = &mut self.chunk(start).untouched;
        *untouched |= ((1 << count) - 1) << (first % CHUNK_SIZE / BLOCK_SIZE);
        if *untouched == ALL_BLOCKS {
            self.chunks.remove(&start);
            self.with_untouched.remove(&start);
        } else {
            // SAFETY: the blocks are in one of this pool's chunks, and are empty.
            unsafe { pages::discard(run) };
            self.with_untouched.insert(start);
        }
    }
}

impl Drop for BlockPool {
    fn drop(&mut self) {
        for Chunk { mapping, .. } in std::mem::take(&mut self.chunks).into_values() {
            // Whoever gets these addresses next may use them.
            sanitizer::allow(mapping.addresses());
            // This unmaps the previous spare or, if the thread is ending, this chunk.
            let _ = SPARE_CHUNK.try_with(|spare| spare.set(Some(mapping)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_chunks_back_a_few_blocks_at_a_time() {
        let mut pool = BlockPool::default();
        let blocks: Vec<usize> = (0..1000).map(|_| pool.take()).collect();
        blocks[1..].iter().for_each(|&block| pool.give_back(block));
        let steps = (1..).find(|_| pool.shrink_to(0, &mut Fuel::new(1))).unwrap();
        assert!(steps > 30 && pool.chunks.len() == 1, "{steps} steps, {} chunks", pool.chunks.len());

        let mut again: Vec<usize> = (0..1000).map(|_| pool.take()).chain([blocks[0]]).collect();
        again.sort_unstable();
        again.dedup();
        assert_eq!((again.len(), pool.chunks.len()), (1001, 33));
    }
}
