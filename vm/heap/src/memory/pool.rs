//! The supply of empty blocks: takes memory from the system in chunks, and gives unused pages back.

use std::ops::Range;

use memmap2::MmapMut;

use super::sanitizer;

/// Blocks are also aligned to this, so a cell's address leads to its block.
pub(super) const BLOCK_SIZE: usize = 32 << 10;
const FIRST_CHUNK_SIZE: usize = 1 << 20;
const CHUNK_SIZE: usize = 4 << 20;

/// Deals in the addresses of blocks. They stay mapped for as long as any block of their chunk is taken.
pub(super) struct BlockPool {
    /// Empty blocks that have been used. The last is the likeliest to be in the processor's cache.
    resident: Vec<usize>,
    /// Runs of empty blocks that take no physical memory.
    untouched: Vec<Range<usize>>,
    /// Only its capacity is used. The allocator reuses this memory, so that a short-lived VM pays
    /// for no system call or page fault.
    _first_chunk: Vec<u8>,
    chunks: Vec<MmapMut>,
    /// How many blocks have been taken and not given back.
    taken: usize,
}

impl BlockPool {
    pub(super) fn new() -> BlockPool {
        let mut first_chunk = Vec::with_capacity(FIRST_CHUNK_SIZE + BLOCK_SIZE);
        BlockPool {
            resident: Vec::new(),
            untouched: vec![blocks_in(first_chunk.as_mut_ptr(), FIRST_CHUNK_SIZE)],
            _first_chunk: first_chunk,
            chunks: Vec::new(),
            taken: 0,
        }
    }

    /// An uninitialised block.
    pub(super) fn take(&mut self) -> usize {
        self.taken += 1;
        self.resident.pop().unwrap_or_else(|| {
            let run = self.untouched.pop().unwrap_or_else(|| self.map_chunk());
            self.untouched.extend(Some(run.start + BLOCK_SIZE..run.end).filter(|rest| !rest.is_empty()));
            run.start
        })
    }

    pub(super) fn give_back(&mut self, block: usize) {
        self.taken -= 1;
        self.resident.push(block);
    }

    pub(super) fn taken_bytes(&self) -> usize {
        self.taken * BLOCK_SIZE
    }

    fn map_chunk(&mut self) -> Range<usize> {
        let Ok(mut chunk) = MmapMut::map_anon(CHUNK_SIZE + BLOCK_SIZE) else {
            std::alloc::handle_alloc_error(std::alloc::Layout::new::<[u8; CHUNK_SIZE]>());
        };
        let blocks = blocks_in(chunk.as_mut_ptr(), CHUNK_SIZE);
        self.chunks.push(chunk);
        blocks
    }

    /// Lets the system have the pages of all empty blocks but `kept_bytes` of them.
    pub(super) fn shrink_to(&mut self, kept_bytes: usize) {
        let surplus = self.resident.len().saturating_sub(kept_bytes / BLOCK_SIZE);
        let mut blocks: Vec<usize> = self.resident.drain(..surplus).collect();
        if blocks.is_empty() {
            return;
        }
        blocks.sort_unstable();
        for neighbours in blocks.chunk_by(|block, next| block + BLOCK_SIZE == *next) {
            let run = neighbours[0]..neighbours[0] + neighbours.len() * BLOCK_SIZE;
            // SAFETY: the blocks are in this pool's chunks, and are empty.
            unsafe { discard_pages(run.clone()) };
            sanitizer::allow(run.clone());
            self.untouched.push(run);
        }
        self.unmap_untouched_chunks();
    }

    /// Gives back the addresses too, which a system that does not overcommit counts as memory.
    fn unmap_untouched_chunks(&mut self) {
        self.untouched.sort_unstable_by_key(|run| run.start);
        // Chunks are one block longer than their blocks, so no run spans two of them.
        self.untouched.dedup_by(|next, run| (run.end == next.start).then(|| run.end = next.end).is_some());
        let whole: Vec<usize> =
            self.untouched.extract_if(.., |run| run.len() == CHUNK_SIZE).map(|run| run.start).collect();
        self.chunks.retain_mut(|chunk| {
            whole.binary_search(&blocks_in(chunk.as_mut_ptr(), CHUNK_SIZE).start).is_err()
        });
    }
}

impl Drop for BlockPool {
    fn drop(&mut self) {
        // Whoever gets these addresses next may use them.
        self.resident.iter().for_each(|&block| sanitizer::allow(block..block + BLOCK_SIZE));
    }
}

/// The aligned blocks of a chunk that is one block longer than `size`.
fn blocks_in(chunk: *mut u8, size: usize) -> Range<usize> {
    let start = (chunk as usize).next_multiple_of(BLOCK_SIZE);
    start..start + size
}

/// # Safety
///
/// The range is mapped, and nothing relies on its contents.
unsafe fn discard_pages(range: Range<usize>) {
    // SAFETY: the call takes no pointer.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // A page may be larger than a block, and then hold cells that are in use.
    let pages = range.start.next_multiple_of(page)..range.end / page * page;
    // SAFETY: the pages lie within the range. If the call fails, they merely stay resident.
    unsafe { libc::madvise(pages.start as *mut libc::c_void, pages.len(), libc::MADV_DONTNEED) };
}
