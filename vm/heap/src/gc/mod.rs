//! The collector: non-moving, generational, and incremental in the old generation.
//!
//! It works in *steps*. Each step is a minor collection, followed by a bounded piece of the major
//! [cycle](cycle) if one is in progress.
//!
//! A *minor* collection visits only the young objects, from the roots and from what the write
//! barrier has recorded. It *marks* those that it finds, and a marked object is old from then on.
//! A *major* collection *traces* all that is reachable, in a bit of its own; only it can free old
//! objects, and what caches hold. A *full* collection is a major one that is done in one step.

mod cycle;
mod doubts;
mod finalize;
mod forget;
mod mark;
mod pacing;
mod roots;
mod verify;
mod waiting;
mod weak;

use std::rc::Rc;

use cycle::Cycle;
use finalize::Finalizers;
use mark::{Marker, Worklist};
pub(crate) use pacing::Pacing;
use pacing::Survival;
pub use pacing::{Collection, GcMode, GcParameters};
pub use roots::{Roots, Ticket};
use verify::Moment;

use crate::Heap;
use crate::memory::{Fuel, Memory, Roster};
use crate::object::{Proto, Stack, Thread};
use crate::signals::Signal;
use crate::table::ShapeId;
use crate::value::Value;

/// Whether `value` is old, or is no object at all.
#[inline]
fn is_marked(value: Value) -> bool {
    let (address, size) = value.allocation();
    !value.is_reference() || Memory::is_marked(address, size)
}

/// Whether the major collection has found `value`, or that is no object at all.
#[inline]
pub fn is_traced(value: Value) -> bool {
    let (address, size) = value.allocation();
    !value.is_reference() || Memory::is_traced(address, size)
}

#[derive(Default)]
pub(crate) struct Collector {
    /// How many steps have ended.
    pub collections: u64,
    pub(crate) pacing: Pacing,
    pub host_roots: Rc<Roots>,
    /// Every prototype and every coroutine.
    pub protos: Roster<Proto>,
    pub threads: Roster<Thread>,
    finalizers: Finalizers,
    cycle: Cycle,
    /// That of minor collections, kept for its capacity.
    minor_worklist: Worklist,
    /// Whether this step has removed a weak entry.
    has_cleared_entries: bool,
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
    /// Whether some roots have been left out that are old, and that a later step will show to the cycle.
    pub has_more_roots: bool,
    pub literals: &'a dyn Fn() -> Literals,
}

/// The strings and shapes in compiled code, which it gives to objects without a barrier. A cycle
/// that takes several steps therefore keeps them. No program can tell, for neither has a finalizer
/// or ever leaves a weak table.
#[derive(Default)]
pub struct Literals {
    pub strings: Vec<Value>,
    pub shapes: Vec<ShapeId>,
}

/// A step between [`Heap::mark`] and [`Heap::sweep`]. Meanwhile nothing may be allocated.
#[must_use]
pub struct Marked {
    /// Whether a major collection has just finished marking. Then [`is_traced`] says which objects
    /// survive, dead ones can still be read, and all weak references to them must be dropped.
    pub has_found_garbage: bool,
    fuel: Fuel,
}

impl Heap {
    /// The first half of a step: looks for what is reachable, and clears weak references to what is not.
    pub fn mark(&mut self, collection: Collection, mut mutator: Mutator<'_>) -> Marked {
        self.verify_if_stressed(&mutator, Moment::BeforeStep);
        self.gc.host_roots.remove_abandoned_if_few();
        self.memory.renew_spares();
        self.gc.pacing.begin_step(mutator.compiled_frames);
        let mut fuel = match collection {
            Collection::Full => {
                self.signals.take(Signal::CollectAll);
                self.begin_full_collection(&mut mutator);
                Fuel::UNLIMITED
            }
            Collection::Step { starts_cycle, work, deadline } => {
                let survival = self.collect_young(&mut mutator);
                let fuel = self.account_for_minor(survival, work, deadline);
                if starts_cycle && !self.is_cycle_active() {
                    self.begin_cycle();
                    mutator.stack.give_back_memory();
                    // With no young objects left, this only shades the roots.
                    self.collect_young(&mut mutator);
                }
                self.verify_if_stressed(&mutator, Moment::AfterMinor);
                fuel
            }
        };
        let has_found_garbage = self.advance_marking(&mutator, &mut fuel);
        if has_found_garbage {
            self.verify_if_stressed(&mutator, Moment::AfterMarking);
        }
        Marked { has_found_garbage, fuel }
    }

    /// The second half of a step: frees garbage, and plans the next step. Finalizers are left
    /// pending. Returns whether this step has ended a cycle.
    pub fn sweep(&mut self, Marked { mut fuel, .. }: Marked) -> bool {
        let has_ended_cycle = self.advance_sweeping(&mut fuel);
        let oversized = std::mem::take(&mut self.gc.cycle.worklist.oversized);
        for &table in &oversized {
            self.shrink_array(table);
            self.gc.pacing.note_shrinking_to(self.memory.bytes());
        }
        if std::mem::take(&mut self.gc.has_cleared_entries) || !oversized.is_empty() {
            // Compiled code may have kept such an entry, or the address of such an array, in a register.
            self.leave_compiled_code();
        }
        self.gc.collections += 1;
        let overhead = self.interner.allocated_bytes();
        self.memory.account_overhead(std::mem::replace(&mut self.gc.counted_overhead, overhead), overhead);
        self.signals.take(Signal::Collect);
        self.memory.settle_with_lender();
        self.plan_next_step(fuel);
        if self.gc.finalizers.are_due() {
            self.signals.raise(Signal::Finalize);
        }
        has_ended_cycle
    }

    /// A minor collection. Afterwards all objects are old.
    fn collect_young(&mut self, mutator: &mut Mutator<'_>) -> Survival {
        let (size_before, recorded_work) = (self.memory.bytes(), self.memory.recorded.take_work());
        let mut marker = Marker::<false>::new(self, mutator.thread, Fuel::UNLIMITED);
        marker.mark_roots(mutator);
        marker.advance();
        marker.clear_weak_values();
        let live_work = Fuel::UNLIMITED.left() - marker.fuel.left();

        // Objects with a finalizer come back to life for it, with all that they reach.
        for object in marker.heap.gc.finalizers.separate_young() {
            marker.mark(object);
        }
        marker.advance();
        marker.clear_weak_values();
        let doubtful_keys = &mut self.gc.minor_worklist.weak.doubtful_keys;
        self.gc.has_cleared_entries |= doubtful_keys.clear(&mut { Fuel::UNLIMITED }, usize::MAX, is_marked);
        self.gc.minor_worklist.reset();

        self.interner.sweep_young(|string| is_marked(string.into()));
        self.gc.threads.sweep_young(|&thread| thread.survives(is_marked, &mut self.memory));
        let mut protos = std::mem::take(&mut self.gc.protos);
        protos.sweep_young(|&proto| self.proto_survives(proto, is_marked));
        self.gc.protos = protos;
        self.memory.release_unmarked();
        Survival { size_before, recorded_work, live_work }
    }

    /// Whether `proto` is live. If not, its code is removed.
    fn proto_survives(&mut self, proto: Proto, is_live: fn(Value) -> bool) -> bool {
        let survives = is_live(proto.into());
        if !survives {
            self.remove_code(proto);
        }
        survives
    }

    /// How many steps have ended. An address names one object for as long as this stays the same.
    #[inline]
    pub fn collections(&self) -> u64 {
        self.gc.collections
    }

    /// A number for the cycle that is marking, if any. It is not zero, and no other cycle has it.
    pub fn marking_cycle(&self) -> Option<u64> {
        self.memory.is_marking().then_some(self.gc.cycle.number)
    }

    /// How many unchanged frames to show a cycle in one step.
    pub fn root_piece_length(&self) -> usize {
        4 * self.gc.pacing.piece_length() / 3
    }

    /// The values that the embedding program keeps alive.
    #[inline]
    pub fn host_roots(&self) -> &Rc<Roots> {
        &self.gc.host_roots
    }
}

impl Thread {
    /// Whether it is live. If not, its stack ceases to count.
    fn survives(self, is_live: fn(Value) -> bool, memory: &mut Memory) -> bool {
        let survives = is_live(self.into());
        if !survives {
            memory.account(self.counted_bytes.get(), 0);
        }
        survives
    }
}
