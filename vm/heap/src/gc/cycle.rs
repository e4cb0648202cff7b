//! A major collection, as a series of phases that can each be interrupted.
//!
//! A piece of the cycle always follows a minor collection, so it meets no young object, and the roots
//! have just been shaded. Marking has therefore ended as soon as there is nothing left to scan.
//! What becomes old during the cycle survives it.

use std::ops::Range;

use super::doubts::DoubtfulKeys;
use super::mark::{Marker, Worklist};
use super::{Literals, Mutator};
use crate::Heap;
use crate::memory::Fuel;
use crate::table::{ShapeId, Table};
use crate::value::Value;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Idle,
    /// Traces what the program can reach, and notes the objects with finalizers that it has not
    /// found. At the end, dead weak values are removed.
    Marking,
    /// Traces what the dead objects with finalizers reach.
    Resurrecting,
    /// [Drops](super::forget) all other references to dead objects, which are still intact.
    Forgetting,
    /// Frees their cells.
    Sweeping,
    /// Takes the place of those two if a full collection has found nothing dead.
    Untracing,
    /// Gives the system the memory that will not be needed soon.
    Releasing,
    /// Waits for the last finalizers to be called. The next cycle may start regardless.
    Finalizing,
}

#[derive(Default)]
pub(super) struct Cycle {
    pub phase: Phase,
    /// How many have begun.
    pub number: u64,
    /// Whether it is done in one step, without a minor collection before it.
    pub is_full: bool,
    pub worklist: Worklist,
    /// Once marking has ended: the tables that may still have dead keys.
    pub dead_keys: DoubtfulKeys,
    /// The next of the host's roots to trace.
    pub next_root: usize,
    /// Fuel for work that the program has caused to be done again.
    pub credit: usize,
}

impl Heap {
    /// Whether a cycle is under way that does more than wait for finalizers.
    pub(super) fn is_cycle_active(&self) -> bool {
        !matches!(self.gc.cycle.phase, Phase::Idle | Phase::Finalizing)
    }

    fn enter(&mut self, phase: Phase) {
        let is_marking = matches!(phase, Phase::Marking | Phase::Resurrecting);
        self.gc.cycle.phase = phase;
        self.memory.set_marking(is_marking);
        self.memory.recorded.traces_survivors = is_marking || phase == Phase::Forgetting;
    }

    pub(super) fn begin_cycle(&mut self) {
        self.enter(Phase::Marking);
        (self.gc.cycle.is_full, self.gc.cycle.next_root) = (false, 0);
        self.gc.cycle.number += 1;
        self.gc.pacing.begin_cycle();
        self.gc.host_roots.remove_abandoned();
        self.gc.finalizers.begin_cycle();
        self.shapes.clear_seen();
        self.memory.trace_permanent();
    }

    /// Drops the cycle in progress, in any phase. What it has found dead stays unreachable, and
    /// the next cycle finds that again.
    pub(super) fn abandon_cycle(&mut self) {
        if self.gc.cycle.phase == Phase::Forgetting {
            // These go by the traces.
            self.forget_weak_keys(&mut { Fuel::UNLIMITED });
            self.make_profiles_current();
        }
        if self.is_cycle_active() {
            self.memory.clear_traces();
            self.memory.recorded.gray.truncate(0);
            self.memory.recorded.tally = None;
            self.gc.cycle.worklist.reset();
            self.enter(Phase::Idle);
        }
    }

    pub(super) fn begin_full_collection(&mut self, mutator: &mut Mutator<'_>) {
        self.abandon_cycle();
        self.begin_cycle();
        self.gc.cycle.is_full = true;
        self.gc.pacing.note_size_before_full(self.memory.bytes());
        self.memory.recorded.take_work();
        Marker::<true>::new(self, mutator.thread, Fuel::UNLIMITED).mark_roots(mutator);
    }

    /// Runs the phases that mark, and returns whether the last of them has ended just now.
    pub(super) fn advance_marking(&mut self, mutator: &Mutator<'_>, fuel: &mut Fuel) -> bool {
        if !self.memory.is_marking() {
            return false;
        }
        let mut marker = Marker::<true>::new(self, mutator.thread, *fuel);
        marker.running_values = &mutator.stack.values[..mutator.stack.top];
        let has_ended = marker.run_phases(fuel, mutator.has_more_roots);
        if has_ended {
            self.end_marking(mutator);
        }
        has_ended
    }

    fn end_marking(&mut self, mutator: &Mutator<'_>) {
        let resurrected = self.memory.recorded.tally.take().unwrap_or(0);
        self.gc.pacing.note_short_lived(resurrected);
        if !self.gc.cycle.is_full {
            let Literals { strings, shapes } = (mutator.literals)();
            strings.into_iter().for_each(|string| self.memory.shade(string));
            shapes.into_iter().for_each(|shape| self.shapes.see_keys(shape, &mut self.memory));
        }
        let doubtful_keys = std::mem::take(&mut self.gc.cycle.worklist.weak.doubtful_keys);
        self.gc.cycle.worklist.reset();
        self.memory.recorded.gray.shrink_to(self.memory.bytes() / 256);
        self.gc.finalizers.queue_separated();
        if self.gc.cycle.is_full && self.memory.is_all_traced() {
            return self.enter(Phase::Untracing);
        }
        self.enter(Phase::Forgetting);
        self.begin_forgetting(doubtful_keys);
    }

    /// Runs the phases that free, and returns whether the cycle has ended just now.
    pub(super) fn advance_sweeping(&mut self, fuel: &mut Fuel) -> bool {
        // Finalizers get their share even if the rest takes all the fuel.
        self.gc.finalizers.allow_calls_for(fuel.left_in_time());
        if self.gc.cycle.phase == Phase::Forgetting && self.forget(fuel) {
            self.memory.begin_sweep();
            self.enter(Phase::Sweeping);
        }
        if self.gc.cycle.phase == Phase::Sweeping && self.memory.sweep(fuel) {
            self.note_live_size();
            self.enter(Phase::Releasing);
        }
        if self.gc.cycle.phase == Phase::Untracing {
            self.memory.clear_traces();
            self.note_live_size();
            self.enter(Phase::Releasing);
        }
        if self.gc.cycle.phase == Phase::Releasing && self.give_back_memory(fuel) {
            self.enter(Phase::Finalizing);
        }
        let has_ended = self.gc.cycle.phase == Phase::Finalizing && !self.gc.finalizers.have_backlog();
        if has_ended {
            self.enter(Phase::Idle);
        }
        has_ended
    }

    /// The barrier for a shape that a table takes, or may take.
    #[inline(always)]
    pub(crate) fn note_shape(&mut self, shape: ShapeId) {
        if self.memory.is_marking() {
            self.see_shape(shape);
        }
    }

    #[inline(always)]
    pub(super) fn see_shape(&mut self, shape: ShapeId) {
        self.shapes.see(shape, &mut self.memory);
    }

    /// The barrier for a table whose values have changed places. If it is being scanned, some may
    /// have gone to the part that is done, so the scan starts again.
    #[inline]
    pub(crate) fn note_rearrangement(&mut self, table: Table) {
        if self.memory.is_marking() {
            let Cycle { worklist, credit, .. } = &mut self.gc.cycle;
            worklist.weak.doubtful_values.forget_positions(table);
            if let Some(scan) = worklist.scan.as_mut().filter(|scan| scan.table == table) {
                *credit += scan.element.min(table.array_end()) + 3 * scan.entry;
                (scan.element, scan.entry) = (0, 0);
            }
        }
    }

    /// The barrier for the elements at `source`, which are about to be copied to `destination`. A
    /// list can be shifted all the time, so here the scan goes on, and only the values that pass it are shaded.
    #[inline]
    pub(crate) fn note_shift(&mut self, table: Table, source: Range<usize>, destination: usize) {
        if self.memory.is_marking() {
            let worklist = &mut self.gc.cycle.worklist;
            worklist.weak.doubtful_values.forget_positions(table);
            if let Some(scan) = worklist.scan.filter(|scan| scan.table == table) {
                let passing_end = scan.element.saturating_add(source.start.saturating_sub(destination));
                let passing = source.start.max(scan.element)..source.end.min(passing_end);
                // The next minor collection sees to the young ones, which may be dead by then.
                for value in
                    passing.map(|index| table.element_place(index).get()).filter(|value| value.is_old())
                {
                    self.memory.shade(value);
                }
            }
        }
    }
}

impl Marker<'_, true> {
    /// Returns whether marking has ended.
    fn run_phases(&mut self, fuel: &mut Fuel, has_more_roots: bool) -> bool {
        let mut borrowed = None;
        if self.heap.gc.cycle.phase == Phase::Marking
            && self.advance_through(Marker::next_old_root)
            && !has_more_roots
            && self.heap.gc.finalizers.find_suspects(&mut self.fuel)
        {
            self.clear_weak_values();
            self.heap.memory.recorded.tally = Some(0);
            self.heap.enter(Phase::Resurrecting);
            if !self.list().weak.doubtful_keys.is_empty() {
                // A traversal could not tell the dead keys from those that are about to be
                // resurrected. So the program must not run before the end of marking.
                borrowed = Some(std::mem::replace(&mut self.fuel, Fuel::UNLIMITED));
            }
        }
        let has_ended = self.heap.gc.cycle.phase == Phase::Resurrecting
            && self.heap.gc.finalizers.separate(&mut self.fuel)
            && self.advance_through(|marker| marker.heap.gc.finalizers.next_to_resurrect());
        if has_ended {
            self.clear_weak_values();
        }
        *fuel = borrowed.unwrap_or(self.fuel);
        has_ended
    }

    /// [`Marker::advance`], with roots that `next_root` gives one at a time.
    fn advance_through(&mut self, next_root: impl Fn(&mut Self) -> Option<Value>) -> bool {
        while !self.fuel.is_spent() {
            let Some(root) = next_root(self) else { return self.advance() };
            self.mark_all([root].into_iter());
        }
        false
    }

    /// The next of the roots that there can be too many of for a minor collection to look at.
    fn next_old_root(&mut self) -> Option<Value> {
        let gc = &mut self.heap.gc;
        let Some(root) = gc.host_roots.get(gc.cycle.next_root) else {
            return gc.finalizers.next_pending_root();
        };
        gc.cycle.next_root += 1;
        Some(root)
    }
}
