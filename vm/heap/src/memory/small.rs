//! Cells of up to 8 KiB, in [blocks](super::block) of one size class each.
//!
//! Allocation bumps through the runs of unmarked cells. It uses only blocks that have been swept.

use super::block::{Block, GRANULE, Run};
use super::pool::{BLOCK_SIZE, BlockPool};
use super::{Fuel, sanitizer};

/// The fuel for sweeping a block, whose bits are seldom in the cache.
const SWEEP_COST: usize = 64;

pub(crate) const MAX_SIZE: usize = 8192;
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

pub(super) struct SmallSpace {
    runs: [Run; CLASSES],
    /// For each class, the blocks with room that have not been allocated from since the last collection.
    available: [Vec<Block>; CLASSES],
    /// The blocks that have, each with its marked bytes at that time.
    active: Vec<(Block, usize)>,
    full: Vec<Block>,
    unswept: Vec<Block>,
    /// For each class, how many of the first available blocks have had their free pages given back.
    trimmed: [u32; CLASSES],
    pub pool: BlockPool,
    /// The total over all blocks, as of the last collection.
    pub marked_bytes: usize,
    /// A run counts as used once it is started, so a small heap needs short ones.
    pub longest_run: usize,
    /// Whether freed cells are [poisoned](Block::poison).
    pub poisons: bool,
}

impl SmallSpace {
    pub(super) fn new() -> SmallSpace {
        SmallSpace {
            runs: [Run::default(); CLASSES],
            available: [const { Vec::new() }; CLASSES],
            active: Vec::new(),
            full: Vec::new(),
            unswept: Vec::new(),
            trimmed: [0; CLASSES],
            pool: BlockPool::default(),
            marked_bytes: 0,
            longest_run: BLOCK_SIZE,
            poisons: sanitizer::IS_ON,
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
        let (class, size) = (class_of(size), cell_size(size));
        let used_up = self.runs[class].limit;
        let next_in_block = (used_up != 0).then(|| Block::containing(used_up - 1).free_run(used_up));
        let mut run = next_in_block.flatten().unwrap_or_else(|| self.activate_block(class, size).first_run());
        // Under the sanitizer, each cell stays forbidden until it is allocated.
        let longest = if sanitizer::IS_ON { 0 } else { self.longest_run };
        if run.limit - run.cursor > longest {
            run.limit = run.cursor + (longest / size).max(1) * size;
        }
        sanitizer::allow(run.cursor..run.limit);
        self.runs[class] = run;
        run.limit - run.cursor
    }

    fn activate_block(&mut self, class: usize, cell_size: usize) -> Block {
        // SAFETY: the pool has just given it out.
        let block =
            self.available[class].pop().unwrap_or_else(|| unsafe { Block::new(self.pool.take(), cell_size) });
        self.active.push((block, block.marked_bytes()));
        block
    }

    /// Bytes of the current runs that have not been handed out.
    pub(super) fn unused_bytes(&self) -> usize {
        if self.active.is_empty() { 0 } else { self.runs.iter().map(|run| run.limit - run.cursor).sum() }
    }

    /// Ends a minor collection: frees the unmarked cells of the blocks that have been allocated from.
    pub(super) fn release_unmarked(&mut self) {
        self.runs.fill(Run::default());
        while let Some((block, marked_before)) = self.active.pop() {
            self.marked_bytes += block.marked_bytes() - marked_before;
            self.shelve(block);
        }
    }

    /// Puts a block whose marks are final in the list that suits it.
    fn shelve(&mut self, block: Block) {
        if self.poisons {
            block.poison();
        }
        if block.marked_bytes() == 0 {
            self.pool.give_back(block.start());
        } else if block.has_room() {
            self.available[class_of(block.cell_size())].push(block);
        } else {
            self.full.push(block);
        }
    }

    /// Takes all blocks out of use until they have been swept.
    pub(super) fn begin_sweep(&mut self) {
        self.runs.fill(Run::default());
        for (block, marked_before) in self.active.drain(..) {
            self.marked_bytes += block.marked_bytes() - marked_before;
            self.unswept.push(block);
        }
        self.unswept.append(&mut self.full);
        // These come last, and so are swept first: allocation needs them.
        for blocks in self.available.iter_mut().filter(|blocks| !blocks.is_empty()) {
            self.unswept.append(blocks);
        }
        self.trimmed.fill(0);
    }

    /// Frees untraced cells until the fuel is spent, and returns whether the sweep is over.
    pub(super) fn sweep(&mut self, fuel: &mut Fuel) -> bool {
        while !fuel.is_spent()
            && let Some(block) = self.unswept.pop()
        {
            self.marked_bytes -= block.marked_bytes();
            block.sweep();
            self.marked_bytes += block.marked_bytes();
            self.shelve(block);
            fuel.spend(SWEEP_COST);
        }
        self.unswept.is_empty()
    }

    /// Lets the system have the free pages inside the blocks that would be allocated from last: all
    /// but `kept_bytes` of blocks in each class. Returns whether the fuel was enough.
    pub(super) fn trim_sparse_blocks(&mut self, kept_bytes: usize, fuel: &mut Fuel) -> bool {
        // Poison has to stay where it is.
        if self.poisons || self.pool.taken_bytes() <= kept_bytes {
            return true;
        }
        for (blocks, trimmed) in self.available.iter().zip(&mut self.trimmed) {
            while *trimmed as usize + kept_bytes / BLOCK_SIZE < blocks.len() {
                if fuel.is_spent() {
                    return false;
                }
                blocks[*trimmed as usize].trim(fuel);
                fuel.spend(SWEEP_COST);
                *trimmed += 1;
            }
        }
        true
    }

    /// The blocks that are not being allocated from.
    fn shelved(&self) -> impl Iterator<Item = Block> {
        self.available.iter().flatten().chain(&self.full).chain(&self.unswept).copied()
    }

    pub(super) fn is_all_traced(&self) -> bool {
        self.active.is_empty() && self.unswept.is_empty() && self.shelved().all(Block::is_all_traced)
    }

    pub(super) fn clear_traces(&mut self) {
        self.shelved().chain(self.active.iter().map(|&(block, _)| block)).for_each(Block::clear_traces);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::block::{mark, trace};

    #[test]
    fn each_class_has_one_cell_size() {
        for size in 2..=MAX_SIZE {
            assert!(cell_size(size) >= size && cell_size(size).is_multiple_of(GRANULE));
            assert_eq!(class_of(size), class_of(cell_size(size)));
            assert_eq!(class_of(size) == class_of(size - 1), cell_size(size) == cell_size(size - 1));
        }
    }

    fn allocate(space: &mut SmallSpace, size: usize) -> usize {
        space.bump(size).unwrap_or_else(|| {
            space.refill(size);
            space.bump(size).unwrap()
        }) as usize
    }

    #[test]
    fn allocation_skips_marked_cells_until_a_sweep_finds_them_untraced() {
        let mut space = SmallSpace::new();
        let cells: Vec<usize> = (0..5).map(|_| allocate(&mut space, 48)).collect();
        assert!(mark(cells[0]) && mark(cells[2]) && !mark(cells[2]));
        space.release_unmarked();
        assert_eq!(space.marked_bytes, 96);
        assert_eq!([(); 2].map(|()| allocate(&mut space, 48)), [cells[1], cells[3]]);

        assert!(trace(cells[2]));
        space.begin_sweep();
        assert!(space.sweep(&mut Fuel::new(1)));
        assert_eq!(space.marked_bytes, 48);
        assert_eq!([(); 3].map(|()| allocate(&mut space, 48)), [cells[0], cells[1], cells[3]]);
    }

    #[test]
    fn trimming_leaves_the_survivors_alone() {
        for size in [16, 48, 1280, 5120, 8192] {
            let mut space = SmallSpace::new();
            let cells: Vec<usize> = (0..(1 << 20) / size).map(|_| allocate(&mut space, size)).collect();
            let survivors = || cells.iter().step_by(20_000 / size + 1);
            for &cell in survivors() {
                mark(cell);
                // SAFETY: the cell has this size.
                unsafe { (cell as *mut u8).write_bytes(7, size) };
            }
            space.release_unmarked();
            assert!(space.trim_sparse_blocks(0, &mut Fuel::new(usize::MAX)));
            // SAFETY: the survivors are still allocated.
            let contents = |&cell: &usize| unsafe { std::slice::from_raw_parts(cell as *const u8, size) };
            assert!(survivors().flat_map(contents).all(|&byte| byte == 7));
        }
    }
}
