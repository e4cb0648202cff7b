//! The collector: stop-the-world, non-moving, and generational through sticky mark bits.
//!
//! A minor collection keeps the marks of the last one, so it traces only objects that are new,
//! from the roots and from what the write barrier recorded. Whatever survives it is old. A full
//! collection clears all marks first; only then can old objects, and what caches hold, be freed.

mod finalize;
mod mark;
mod pacing;
mod roots;
mod verify;

use std::collections::VecDeque;
use std::rc::Rc;

pub use mark::is_marked;
use mark::{Findings, Marker};
pub(crate) use pacing::Pacing;
pub use pacing::{Due, GcMode, GcParameters};
pub use roots::{Roots, Ticket};
use verify::Moment;

use crate::Heap;
use crate::object::{Proto, SharedCell, Stack, Thread};
use crate::signals::Signal;
use crate::table::{ShapeId, Table};
use crate::value::Value;
use crate::watch::Watch;

/// The marker's stack keeps room for so many objects between collections.
const MAX_KEPT_GRAY: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Collector {
    pub collections: u64,
    pub(crate) pacing: Pacing,
    pub host_roots: Rc<Roots>,
    /// Every prototype and every coroutine. Those before the count beside each are marked.
    pub protos: Vec<Proto>,
    old_protos: usize,
    pub threads: Vec<Thread>,
    old_threads: usize,
    /// Objects with a `__gc` to come, in the order in which they got it.
    finalizable: Vec<Value>,
    old_finalizable: usize,
    /// Objects found dead, whose `__gc` is to be called next.
    pending: VecDeque<Value>,
    /// The last finalizers have been started, and no more are registered.
    is_closing: bool,
    /// The marker's stack, kept for its capacity.
    gray: Vec<Value>,
    /// What the set of strings took when the heap last counted it.
    counted_overhead: usize,
}

/// What the running program holds, which the heap cannot find by itself.
pub struct Mutator<'a> {
    /// The running coroutine, and its stack. Every value in use must be below the top.
    pub thread: Thread,
    pub stack: &'a mut Stack,
    /// All other roots, such as the globals and the values in compiled frames.
    pub values: &'a [Value],
    /// The shapes of the tables that compiled frames hold but have not allocated.
    pub shapes: &'a [ShapeId],
    /// How many compiled frames those came from. A collection takes longer for each.
    pub compiled_frames: usize,
}

/// A collection between [`Heap::mark`] and [`Heap::sweep`]. Meanwhile [`is_marked`] says which
/// objects survive, dead ones can still be read, and nothing may be allocated.
#[must_use]
pub struct Marked {
    is_full: bool,
    size_before: usize,
    cleared_entries: bool,
    oversized: Vec<Table>,
}

impl Heap {
    /// Finds what is reachable, and removes all else from weak tables and caches.
    pub fn mark(&mut self, is_full: bool, mut mutator: Mutator<'_>) -> Marked {
        self.signals.take(Signal::Collect);
        self.gc.host_roots.remove_abandoned();
        let size_before = self.memory.bytes();
        self.gc.pacing.stack_slots = mutator.stack.top;
        self.gc.pacing.compiled_frames = mutator.compiled_frames;
        if self.gc.pacing.is_stressed() {
            self.verify(&mutator, Moment::BeforeMarking);
        }
        if is_full {
            self.signals.take(Signal::CollectAll);
            self.memory.unmark_all();
            (self.gc.old_protos, self.gc.old_threads, self.gc.old_finalizable) = (0, 0, 0);
        }
        let gray = std::mem::take(&mut self.gc.gray);
        let mut marker = Marker::new(self, mutator.thread, gray, is_full);
        marker.mark_roots(&mut mutator);
        marker.finish();
        marker.clear_weak_values();

        // Objects with a finalizer come back to life for it, with all that they reach.
        let dead = marker.heap.gc.take_unmarked_finalizable();
        dead.iter().for_each(|&object| marker.mark(object));
        marker.finish();
        marker.clear_weak_values();
        marker.clear_weak_keys();
        let Findings { gray, cleared_entries, shapes_seen, oversized } = marker.into_findings();

        self.gc.gray = gray;
        self.gc.gray.shrink_to(MAX_KEPT_GRAY);
        self.gc.pending.extend(dead);
        self.forget_unmarked(is_full, &shapes_seen);
        if self.gc.pacing.is_stressed() {
            self.verify(&mutator, Moment::AfterMarking);
        }
        Marked { is_full, size_before, cleared_entries, oversized }
    }

    /// Frees what is unmarked, and plans the next collection. Finalizers are left pending.
    pub fn sweep(&mut self, Marked { is_full, size_before, cleared_entries, oversized }: Marked) {
        self.memory.release_unmarked(self.gc.pacing.is_stressed());
        oversized.iter().for_each(|&table| self.shrink_array(table));
        self.gc.collections += 1;
        let overhead = self.interner.allocated_bytes();
        self.memory.account_overhead(std::mem::replace(&mut self.gc.counted_overhead, overhead), overhead);
        self.refill_singleton_allowance();
        self.memory.settle_with_lender();
        self.plan_next_collection(is_full, size_before);
        if !self.gc.pending.is_empty() {
            self.signals.raise(Signal::Finalize);
        }
        if cleared_entries || !oversized.is_empty() {
            // Compiled code may have kept such an entry, or the address of such an array, in a register.
            self.leave_compiled_code();
        }
    }

    /// How many collections have ended. An address names one object for as long as this stays the same.
    #[inline]
    pub fn collections(&self) -> u64 {
        self.gc.collections
    }

    /// The values that the embedding program keeps alive.
    #[inline]
    pub fn host_roots(&self) -> &Rc<Roots> {
        &self.gc.host_roots
    }

    /// Removes dead objects from everything that refers to them weakly.
    fn forget_unmarked(&mut self, full: bool, shapes_seen: &[bool]) {
        self.interner.forget_unmarked(full);
        for thread in self.gc.threads.extract_if(self.gc.old_threads.., |thread| !is_marked((*thread).into()))
        {
            self.memory.account(thread.counted_bytes.get(), 0);
        }
        self.gc.old_threads = self.gc.threads.len();
        let dead = self.gc.protos.extract_if(self.gc.old_protos.., |proto| !is_marked((*proto).into()));
        let dead: Vec<Proto> = dead.collect();
        dead.into_iter().for_each(|proto| self.remove_code(proto));
        self.gc.old_protos = self.gc.protos.len();
        if full {
            self.forget_in_caches(shapes_seen);
        }
    }

    fn forget_in_caches(&mut self, shapes_seen: &[bool]) {
        self.shapes.free_dead(is_marked, shapes_seen);
        self.lookups.clear();
        self.watchers.retain(is_marked);
        for index in 0..self.gc.protos.len() {
            let proto = self.gc.protos[index];
            proto.retain_shapes(|shape| self.shapes.is_live(shape));
            proto.call_sites.iter().for_each(|site| site.retain_targets(is_marked));
            for (upvalue, shared) in proto.shared_cells.iter().enumerate() {
                if matches!(shared.get(), SharedCell::Same(cell) if !is_marked(cell.into())) {
                    shared.set(SharedCell::NoClosures);
                    self.fire(Watch::Capture(proto, upvalue as u8));
                }
            }
        }
    }
}
