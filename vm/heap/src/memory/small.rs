//! Cells of up to 8 KiB, in blocks of one size class each.
//!
//! Mark bits sit in the block's header and are sticky: a marked cell is in use, and any other is
//! free once a collection ends. So there is no sweep. Allocation bumps through the runs of
//! unmarked cells, and never touches a dead object.

use std::ptr::NonNull;

use super::pool::{BLOCK_SIZE, BlockPool};
use super::sanitizer;

pub(crate) const MAX_SIZE: usize = 8192;
const GRANULE: usize = 16;
const FIRST_CELL: usize = size_of::<BlockHeader>().next_multiple_of(64);
/// Every multiple of the granule up to here is a class; above, there are four per doubling.
const EXACT_LIMIT: usize = 256;
const CLASSES: usize = class_of(MAX_SIZE) + 1;

#[inline(always)]
const fn class_of(size: usize) -> usize {
    if size <= EXACT_LIMIT {
        return (size - 1) / GRANULE;
    }
    let magnitude = (size - 1).ilog2() as usize;
    EXACT_LIMIT / GRANULE
        + (magnitude - EXACT_LIMIT.ilog2() as usize) * 4
        + ((size - 1) >> (magnitude - 2) & 3)
}

/// The size of the cell that holds `size` bytes.
#[inline(always)]
pub const fn cell_size(size: usize) -> usize {
    let step = if size <= EXACT_LIMIT { GRANULE } else { 1 << ((size - 1).ilog2() - 2) };
    (size + step - 1) & !(step - 1)
}

#[repr(C)]
struct BlockHeader {
    /// One bit per granule, set at the start of each marked cell.
    marks: [u64; BLOCK_SIZE / GRANULE / 64],
    cell_size: u32,
    marked_bytes: u32,
}

#[derive(Clone, Copy)]
struct Block(NonNull<BlockHeader>);

impl Block {
    #[inline(always)]
    fn containing(address: usize) -> Block {
        // SAFETY: no chunk is mapped at address zero.
        Block(unsafe { NonNull::new_unchecked((address & !(BLOCK_SIZE - 1)) as *mut BlockHeader) })
    }

    #[inline(always)]
    fn header<'a>(self) -> &'a mut BlockHeader {
        // SAFETY: chunks stay mapped while the space lives, and no two borrows of a header overlap
        // because this module never keeps one across a call.
        unsafe { &mut *self.0.as_ptr() }
    }

    fn start(self) -> usize {
        self.0.as_ptr() as usize
    }

    fn clear_marks(self) {
        let header = self.header();
        header.marks.fill(0);
        header.marked_bytes = 0;
    }

    /// The first run of free cells at or after `offset`.
    fn free_run(self, mut offset: usize) -> Option<Run> {
        let header = self.header();
        let size = header.cell_size as usize;
        let end = BLOCK_SIZE - (BLOCK_SIZE - FIRST_CELL) % size;
        while offset < end && header.marks[offset / GRANULE / 64] >> (offset / GRANULE % 64) & 1 != 0 {
            offset += size;
        }
        if offset >= end {
            return None;
        }
        let first = offset / GRANULE;
        let limit = (first / 64..header.marks.len())
            .find_map(|word| {
                let marks = header.marks[word] & if word == first / 64 { !0 << (first % 64) } else { !0 };
                (marks != 0).then(|| (word * 64 + marks.trailing_zeros() as usize) * GRANULE)
            })
            .unwrap_or(end);
        Some(Run { cursor: self.start() + offset, limit: self.start() + limit })
    }
}

/// Marks the cell at `address`, and returns whether it was unmarked.
#[inline(always)]
pub(super) fn mark(address: usize) -> bool {
    let header = Block::containing(address).header();
    let granule = address % BLOCK_SIZE / GRANULE;
    let (word, bit) = (&mut header.marks[granule / 64], 1 << (granule % 64));
    if *word & bit != 0 {
        return false;
    }
    *word |= bit;
    header.marked_bytes += header.cell_size;
    true
}

#[inline(always)]
pub(super) fn is_marked(address: usize) -> bool {
    let granule = address % BLOCK_SIZE / GRANULE;
    Block::containing(address).header().marks[granule / 64] >> (granule % 64) & 1 != 0
}

/// The size of the cell at `address`.
#[inline(always)]
pub(super) fn size_at(address: usize) -> usize {
    Block::containing(address).header().cell_size as usize
}

/// Consecutive free cells. Compiled code bumps `cursor` itself.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Run {
    cursor: usize,
    limit: usize,
}

#[derive(Default)]
struct Class {
    /// Blocks with room that have not been allocated from since the last collection.
    available: Vec<Block>,
    /// Blocks that have, each with its marked bytes at that time. The last holds the current run.
    active: Vec<(Block, u32)>,
    full: Vec<Block>,
}

pub(super) struct SmallSpace {
    runs: [Run; CLASSES],
    classes: [Class; CLASSES],
    pub pool: BlockPool,
    marked_bytes: usize,
}

impl SmallSpace {
    pub(super) fn new() -> SmallSpace {
        SmallSpace {
            runs: [Run::default(); CLASSES],
            classes: std::array::from_fn(|_| Class::default()),
            pool: BlockPool::new(),
            marked_bytes: 0,
        }
    }

    /// The address of the run that cells for `size` bytes come from.
    pub(super) fn run_address(&mut self, size: usize) -> usize {
        &raw mut self.runs[class_of(size)] as usize
    }

    #[inline(always)]
    pub(super) fn bump(&mut self, size: usize) -> Option<*mut u8> {
        let run = &mut self.runs[class_of(size)];
        let cell = run.cursor;
        (cell != run.limit).then(|| {
            run.cursor += cell_size(size);
            cell as *mut u8
        })
    }

    /// Starts the next run for `size`, and returns its length in bytes.
    pub(super) fn refill(&mut self, size: usize) -> usize {
        let index = class_of(size);
        let used_up = self.runs[index].limit;
        let current = self.classes[index].active.last();
        let mut run =
            current.and_then(|(block, _)| block.free_run(used_up - block.start())).unwrap_or_else(|| {
                let block =
                    self.classes[index].available.pop().unwrap_or_else(|| self.empty_block(cell_size(size)));
                self.classes[index].active.push((block, block.header().marked_bytes));
                block.free_run(FIRST_CELL).expect("an available block has room")
            });
        if sanitizer::IS_ON {
            // The rest of the run stays forbidden until each of its cells is allocated.
            run.limit = run.cursor + cell_size(size);
            sanitizer::allow(run.cursor..run.limit);
        }
        self.runs[index] = run;
        run.limit - run.cursor
    }

    fn empty_block(&mut self, cell_size: usize) -> Block {
        let block = Block::containing(self.pool.take());
        let header = BlockHeader { marks: [0; _], cell_size: cell_size as u32, marked_bytes: 0 };
        // SAFETY: the block is in a chunk, and nothing else uses it.
        unsafe { block.0.write(header) };
        block
    }

    /// Bytes of the current runs that have not been handed out.
    pub(super) fn unused_bytes(&self) -> usize {
        self.runs.iter().map(|run| run.limit - run.cursor).sum()
    }

    /// Forgets all marks, ahead of a full collection.
    pub(super) fn unmark_all(&mut self) {
        for Class { available, active, full } in &mut self.classes {
            active.extend(available.drain(..).chain(full.drain(..)).map(|block| (block, 0)));
            for (block, marked_before) in active {
                block.clear_marks();
                *marked_before = 0;
            }
        }
        self.marked_bytes = 0;
    }

    /// Overwrites the cells that are about to be freed.
    pub(super) fn poison_unmarked(&mut self, byte: u8) {
        for &(block, _) in self.classes.iter().flat_map(|class| &class.active) {
            let next = |run: &Run| block.free_run(run.limit - block.start());
            for run in std::iter::successors(block.free_run(FIRST_CELL), next) {
                sanitizer::allow(run.cursor..run.limit);
                // SAFETY: the run is within its block, and holds no live object.
                unsafe { (run.cursor as *mut u8).write_bytes(byte, run.limit - run.cursor) };
                sanitizer::forbid(run.cursor..run.limit);
            }
        }
    }

    /// Frees every unmarked cell, and returns the size of the marked ones.
    pub(super) fn release_unmarked(&mut self) -> usize {
        self.runs.fill(Run::default());
        for class in &mut self.classes {
            for (block, marked_before) in class.active.drain(..) {
                let header = block.header();
                self.marked_bytes += (header.marked_bytes - marked_before) as usize;
                let room = BLOCK_SIZE - FIRST_CELL - header.marked_bytes as usize;
                if header.marked_bytes == 0 {
                    self.pool.give_back(block.start());
                } else if room >= (BLOCK_SIZE / 4).max(header.cell_size as usize) {
                    class.available.push(block);
                } else {
                    class.full.push(block);
                }
            }
        }
        self.marked_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_one_cell_size() {
        for size in 2..=MAX_SIZE {
            assert!(cell_size(size) >= size && cell_size(size).is_multiple_of(GRANULE));
            assert_eq!(class_of(size), class_of(cell_size(size)));
            assert_eq!(class_of(size) == class_of(size - 1), cell_size(size) == cell_size(size - 1));
        }
    }

    #[test]
    fn allocation_skips_marked_cells() {
        let mut space = SmallSpace::new();
        let allocate = |space: &mut SmallSpace| {
            space.bump(48).unwrap_or_else(|| {
                space.refill(48);
                space.bump(48).unwrap()
            }) as usize
        };
        let cells: Vec<usize> = (0..5).map(|_| allocate(&mut space)).collect();
        assert!(mark(cells[0]) && mark(cells[2]) && !mark(cells[2]));
        assert_eq!(space.release_unmarked(), 96);
        assert_eq!([allocate(&mut space), allocate(&mut space)], [cells[1], cells[3]]);
    }
}
