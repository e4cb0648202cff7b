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

pub(crate) use mark::is_marked;
use mark::{Findings, Marker};
pub(crate) use pacing::Pacing;
pub use pacing::{GcMode, GcParameters};
pub use roots::{Roots, Ticket};
use verify::Moment;

use crate::object::{Proto, SharedCell, Thread};
use crate::signals::Signal;
use crate::value::Value;
use crate::vm::Vm;
use crate::watch::Watch;

/// The marker's stack keeps room for so many objects between collections.
const MAX_KEPT_GRAY: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Collector {
    pub collections: u64,
    pub pacing: Pacing,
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
    pub is_finalizing: bool,
    /// The last finalizers have been started, and no more are registered.
    is_closing: bool,
    /// The marker's stack, kept for its capacity.
    gray: Vec<Value>,
    /// What the set of strings took when the heap last counted it.
    counted_overhead: usize,
}

impl Vm {
    /// Collects garbage. The running frame's values must all be below the stack's top.
    /// Finalizers are left pending.
    pub(crate) fn collect(&mut self, full: bool) {
        self.signals.take(Signal::Collect);
        self.gc.host_roots.remove_abandoned();
        let before = self.heap.bytes();
        let compiled_roots = self.compiled_roots();
        let is_stressed = self.gc.pacing.is_stressed();
        if is_stressed {
            self.verify_heap(&compiled_roots, Moment::BeforeMarking);
        }
        if full {
            self.signals.take(Signal::CollectAll);
            self.heap.unmark_all();
            (self.gc.old_protos, self.gc.old_threads, self.gc.old_finalizable) = (0, 0, 0);
        }
        let gray = std::mem::take(&mut self.gc.gray);
        let mut marker = Marker::new(self, gray, full);
        marker.mark_roots(&compiled_roots);
        marker.finish();
        marker.clear_weak_values();

        // Objects with a finalizer come back to life for it, with all that they reach.
        let dead = marker.vm.gc.take_unmarked_finalizable();
        dead.iter().for_each(|&object| marker.mark(object));
        marker.finish();
        marker.clear_weak_values();
        marker.clear_weak_keys();
        let Findings { gray, cleared_entries, shapes_seen, oversized } = marker.into_findings();

        self.gc.gray = gray;
        self.gc.gray.shrink_to(MAX_KEPT_GRAY);
        self.gc.pending.extend(dead);
        self.forget_unmarked(full, &shapes_seen);
        if is_stressed {
            self.verify_heap(&compiled_roots, Moment::AfterMarking);
        }
        self.heap.release_unmarked(is_stressed);
        oversized.iter().for_each(|&table| self.shrink_array(table));
        self.gc.collections += 1;
        let overhead = self.interner.allocated_bytes();
        self.heap.account_overhead(std::mem::replace(&mut self.gc.counted_overhead, overhead), overhead);
        self.refill_pin_allowance();
        self.plan_next_collection(full, before);
        self.sample_if_due(true);
        if !self.gc.pending.is_empty() {
            self.signals.raise(Signal::Finalize);
        }
        if cleared_entries || !oversized.is_empty() {
            // Compiled code may have kept such an entry, or the address of such an array, in a register.
            self.leave_compiled_code();
        }
    }

    /// Removes dead objects from everything that refers to them weakly.
    fn forget_unmarked(&mut self, full: bool, shapes_seen: &[bool]) {
        self.interner.forget_unmarked(full);
        for thread in self.gc.threads.extract_if(self.gc.old_threads.., |thread| !is_marked((*thread).into()))
        {
            self.heap.account(thread.counted_bytes.get(), 0);
        }
        self.gc.old_threads = self.gc.threads.len();
        let dead = self.gc.protos.extract_if(self.gc.old_protos.., |proto| !is_marked((*proto).into()));
        let dead: Vec<Proto> = dead.collect();
        dead.into_iter().for_each(|proto| self.remove_code(proto));
        self.gc.old_protos = self.gc.protos.len();
        if full {
            self.forget_in_caches(shapes_seen);
        }
        if let Some(tier) = self.tiering.tier.clone() {
            tier.collected(self, full, &is_marked);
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
