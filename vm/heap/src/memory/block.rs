//! A block of cells of one size, and the two bits that each cell has.
//!
//! The *mark* is sticky: a marked cell holds an old object, and any other is free once a minor
//! collection ends. The *trace* says that the major collection in progress has found the object.
//! Sweeping a block makes its traces its marks, and so never touches a dead object.
//!
//! The bits of all blocks in a chunk are together at its start. They then take few pages, and
//! mostly stay in the processor's cache even when the objects do not.

use moontide_platform::pages;

use super::pool::{BLOCK_SIZE, CHUNK_SIZE, DISCARD_COST};
use super::{Fuel, Header, sanitizer};

/// Cells are aligned to this.
pub(super) const GRANULE: usize = 16;
const WORDS: usize = BLOCK_SIZE / GRANULE / 64;
const BLOCKS: usize = CHUNK_SIZE / BLOCK_SIZE;

/// The bits of 64 granules. Only the first granule of a cell has any set.
#[derive(Clone, Copy)]
#[repr(C)]
struct Bits {
    marks: u64,
    traces: u64,
}

#[repr(C, align(16))]
struct BlockHeader {
    cell_size: u32,
    marked_bytes: u32,
    /// What `marked_bytes` was when the free pages were given back, if none has been used since.
    marked_when_trimmed: u32,
}

/// What the first block of a chunk holds. That block has no cells, so the headers take the place of
/// its bits, and the bits of any address are at a fixed fraction of its offset in the chunk.
#[repr(C)]
struct Directory {
    headers: [BlockHeader; BLOCKS],
    bits: [[Bits; WORDS]; BLOCKS - 1],
}

const _: () = assert!(size_of::<Directory>() == BLOCKS * size_of::<[Bits; WORDS]>());

#[inline(always)]
fn directory_of(address: usize) -> *mut Directory {
    (address & !(CHUNK_SIZE - 1)) as *mut Directory
}

/// Consecutive free cells. Compiled code bumps `cursor` itself.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Run {
    pub cursor: usize,
    pub limit: usize,
}

/// A bit for each granule of a block.
pub(super) type CellSet = [u64; WORDS];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Block(usize);

impl Block {
    /// # Safety
    ///
    /// `start` is that of an unused block from the pool.
    pub(super) unsafe fn new(start: usize, cell_size: usize) -> Block {
        let block = Block(start);
        *block.header() =
            BlockHeader { cell_size: cell_size as u32, marked_bytes: 0, marked_when_trimmed: 0 };
        block.bits().fill(Bits { marks: 0, traces: 0 });
        block
    }

    #[inline(always)]
    pub(super) fn containing(address: usize) -> Block {
        Block(address & !(BLOCK_SIZE - 1))
    }

    #[inline(always)]
    fn header<'a>(self) -> &'a mut BlockHeader {
        // SAFETY: a chunk stays mapped while any of its blocks is in use, and no two borrows of a
        // header, or of the same bits, overlap because this module never keeps one across a call.
        unsafe { &mut (*directory_of(self.0)).headers[self.0 / BLOCK_SIZE % BLOCKS] }
    }

    fn bits<'a>(self) -> &'a mut [Bits; WORDS] {
        // SAFETY: as in `header`.
        unsafe { &mut (*directory_of(self.0)).bits[self.0 / BLOCK_SIZE % BLOCKS - 1] }
    }

    pub(super) fn start(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub(super) fn cell_size(self) -> usize {
        self.header().cell_size as usize
    }

    pub(super) fn marked_bytes(self) -> usize {
        self.header().marked_bytes as usize
    }

    /// Whether enough of it is free to be worth allocating from.
    pub(super) fn has_room(self) -> bool {
        BLOCK_SIZE - self.marked_bytes() >= (BLOCK_SIZE / 4).max(self.cell_size())
    }

    /// Starts to allocate from a block that [has room](Block::has_room).
    pub(super) fn first_run(self) -> Run {
        self.header().marked_when_trimmed = 0;
        self.free_run(self.start()).expect("the block has room")
    }

    /// The first run of free cells from the cell at `address` on.
    pub(super) fn free_run(self, address: usize) -> Option<Run> {
        let (size, mut offset) = (self.cell_size(), address - self.start());
        let end = BLOCK_SIZE - BLOCK_SIZE % size;
        while offset < end && is_marked(self.start() + offset) {
            offset += size;
        }
        if offset >= end {
            return None;
        }
        let (bits, first) = (self.bits(), offset / GRANULE);
        let limit = (first / 64..bits.len())
            .find_map(|word| {
                let marks = bits[word].marks & if word == first / 64 { !0 << (first % 64) } else { !0 };
                (marks != 0).then(|| (word * 64 + marks.trailing_zeros() as usize) * GRANULE)
            })
            .unwrap_or(end);
        Some(Run { cursor: self.start() + offset, limit: self.start() + limit })
    }

    fn free_runs(self) -> impl Iterator<Item = Run> {
        std::iter::successors(self.free_run(self.start()), move |run| self.free_run(run.limit))
    }

    /// Frees the cells that have not been traced, and clears the traces.
    pub(super) fn sweep(self) {
        let (header, mut cells) = (self.header(), 0);
        for bits in self.bits() {
            bits.marks = std::mem::take(&mut bits.traces);
            // Counting takes many instructions on plain x86-64.
            if bits.marks != 0 {
                cells += bits.marks.count_ones();
            }
        }
        header.marked_bytes = cells * header.cell_size;
    }

    pub(super) fn trace_all(self, cells: &CellSet) {
        self.bits().iter_mut().zip(cells).for_each(|(bits, cells)| bits.traces |= cells);
    }

    pub(super) fn is_all_traced(self) -> bool {
        self.bits().iter().fold(0, |differences, bits| differences | bits.marks ^ bits.traces) == 0
    }

    pub(super) fn clear_traces(self) {
        self.bits().iter_mut().for_each(|bits| bits.traces = 0);
    }

    /// Overwrites the free cells, so that any later use of them goes wrong at once.
    pub(super) fn poison(self) {
        for run in self.free_runs() {
            sanitizer::allow(run.cursor..run.limit);
            // SAFETY: the run is within its block, and holds no live object.
            unsafe { (run.cursor as *mut u8).write_bytes(Header::POISON, run.limit - run.cursor) };
            sanitizer::forbid(run.cursor..run.limit);
        }
    }

    /// Lets the system have the pages that hold only free cells. None of them may be being allocated from.
    pub(super) fn trim(self, fuel: &mut Fuel) {
        let header = self.header();
        if std::mem::replace(&mut header.marked_when_trimmed, header.marked_bytes) == header.marked_bytes {
            return;
        }
        let (page, size) = (pages::size(), self.cell_size());
        fuel.spend(BLOCK_SIZE / size);
        for Run { cursor, limit } in self.free_runs() {
            // The last run also stands for the bytes that are too few for another cell.
            let end = self.start() + BLOCK_SIZE;
            let limit = if end - limit < size { end } else { limit };
            if cursor.next_multiple_of(page) + page <= limit {
                // SAFETY: no object is there.
                unsafe { pages::discard(cursor..limit) };
                fuel.spend(DISCARD_COST);
            }
        }
    }
}

/// The words that hold the bits of the cell at `address`, and its bit in them.
#[inline(always)]
fn bits_of<'a>(address: usize) -> (&'a mut Bits, u64) {
    let granule = address % CHUNK_SIZE / GRANULE;
    // SAFETY: as in `Block::header`. No cell is in the first block, whose bits would be the headers.
    (unsafe { &mut *directory_of(address).cast::<Bits>().add(granule / 64) }, 1 << (granule % 64))
}

pub(super) fn add_to_set(cells: &mut CellSet, address: usize) {
    cells[address % BLOCK_SIZE / GRANULE / 64] |= bits_of(address).1;
}

/// Marks the cell at `address`, and returns whether it was unmarked.
#[inline(always)]
pub(super) fn mark(address: usize) -> bool {
    let (bits, bit) = bits_of(address);
    if bits.marks & bit != 0 {
        return false;
    }
    bits.marks |= bit;
    let header = Block::containing(address).header();
    header.marked_bytes += header.cell_size;
    true
}

#[inline(always)]
pub(super) fn is_marked(address: usize) -> bool {
    let (bits, bit) = bits_of(address);
    bits.marks & bit != 0
}

/// Traces the cell at `address`, and returns whether it was untraced.
#[inline(always)]
pub(super) fn trace(address: usize) -> bool {
    let (bits, bit) = bits_of(address);
    if bits.traces & bit != 0 {
        return false;
    }
    bits.traces |= bit;
    true
}

#[inline(always)]
pub(super) fn is_traced(address: usize) -> bool {
    let (bits, bit) = bits_of(address);
    bits.traces & bit != 0
}
