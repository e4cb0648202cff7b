//! What compiled frames keep alive.
//!
//! A deep recursion has tens of thousands of frames, and few of them change between two steps of the
//! collector. So a walk *stamps* each frame record, and the next one stops at the first stamp: code
//! overwrites it whenever it reaches another call or safepoint, and until then no older frame can run.
//! A cycle needs the older frames too, once, and is shown a piece of them at each step.

use moontide_heap::Value;
use moontide_heap::gc::Collection;
use moontide_heap::table::ShapeId;

use super::SavedFrames;
use crate::machine::Machine;

/// The roots of one step.
#[derive(Default)]
pub(crate) struct CompiledRoots {
    pub values: Vec<Value>,
    /// Those of the tables that have not been allocated.
    pub shapes: Vec<ShapeId>,
    /// How many calls have changed since the last step.
    pub changed_calls: usize,
    /// Whether there are frames that the cycle has not been shown yet.
    pub is_partial: bool,
    copy: SavedFrames,
}

/// How far a cycle has got through the stamped frames.
#[derive(Default)]
pub(crate) struct Progress {
    /// The [number](moontide_heap::Heap::marking_cycle) of that cycle.
    cycle: u64,
    /// For each segment, the record of the newest frame that the cycle has not been shown, or zero. A segment
    /// may take the place of another unnoticed, for it has no stamps when it is first walked.
    next: Vec<usize>,
}

impl Progress {
    /// Stands for a record that is newer than all others. The stack grows down.
    const NEWEST: usize = 1;

    /// The frame of `segment` to show next, if the walk of this step has ended at `stamped`. Frames that are
    /// newer than that have ended, or have just been shown.
    fn next_in(&mut self, cycle: u64, segment: usize, stamped: usize) -> usize {
        if std::mem::replace(&mut self.cycle, cycle) != cycle {
            self.next.clear();
        }
        self.next.resize(self.next.len().max(segment + 1), Progress::NEWEST);
        if self.next[segment] == 0 || stamped == 0 { 0 } else { self.next[segment].max(stamped) }
    }
}

impl Machine {
    /// The objects that compiled frames hold, as far as `collection` needs to be told of them.
    pub(crate) fn compiled_roots(&mut self, collection: Collection) -> CompiledRoots {
        let (mut roots, piece_length) = (CompiledRoots::default(), self.heap.root_piece_length());
        let mut room = piece_length;
        for segment in 0..self.tiering.segments.len() {
            if let Some(saved) = self.saved_frames(segment) {
                roots.values.extend(&saved.values);
                continue;
            }
            let mut stamped = 0;
            for (depth, record) in self.native_frames(segment).enumerate() {
                // The newest frames are never stamped, so that a shallow stack is always shown whole.
                if depth >= piece_length / 4
                    && self.tier().stamp(record)
                    && !matches!(collection, Collection::Full)
                {
                    stamped = record;
                    break;
                }
                roots.changed_calls += self.add_roots_of(record, &mut roots);
            }
            let Some(cycle) = self.heap.marking_cycle() else {
                // A cycle may start in this very step.
                roots.is_partial |= stamped != 0;
                continue;
            };
            let mut next = self.tiering.progress.next_in(cycle, segment, stamped);
            while next != 0 && room != 0 {
                self.add_roots_of(next, &mut roots);
                (next, room) = (self.tier().caller_of(next), room - 1);
            }
            self.tiering.progress.next[segment] = next;
            roots.is_partial |= next != 0;
        }
        roots
    }

    /// Adds what one native frame holds, directly or through objects that it has not allocated. Returns
    /// how many calls it has.
    fn add_roots_of(&self, record: usize, roots: &mut CompiledRoots) -> usize {
        let CompiledRoots { values, shapes, copy, .. } = roots;
        if let Some(calls) = self.tier().list_roots(record, values) {
            return calls;
        }
        copy.clear();
        self.tier().copy_frame(record, copy);
        let mut pending: Vec<Value> = copy
            .stack
            .values
            .iter()
            .chain(&copy.kept)
            .copied()
            .filter(|value| value.is_reference())
            .collect();
        let mut is_scanned = vec![false; copy.image_count()];
        while let Some(value) = pending.pop() {
            match copy.image_index(value) {
                None => values.push(value),
                Some(image) if std::mem::replace(&mut is_scanned[image], true) => {}
                Some(_) => {
                    self.heap.list_referents(value, &mut pending);
                    shapes.extend(value.as_table().map(|table| table.shape()));
                }
            }
        }
        copy.stack.frames.len()
    }
}
