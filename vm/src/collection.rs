//! Running the collector: showing it the roots, and calling the finalizers that it finds due.

use std::time::{Duration, Instant};

use moontide_heap::gc::{Collection, GcMode, Mutator, is_traced};
use moontide_heap::names::Event;
use moontide_heap::object::Role;
use moontide_heap::signals::Signal;

use crate::error::{Result, Throw};
use crate::machine::Machine;
use crate::tier::CompiledRoots;

impl Machine {
    /// Takes one step of the collector, and returns whether that has ended a cycle. The running
    /// frame's values must all be below the stack's top. Finalizers are left pending.
    fn collect(&mut self, collection: Collection) -> bool {
        // The request may refer to objects that are about to die.
        self.answer_host_request();
        let CompiledRoots { mut values, shapes, changed_calls, is_partial, .. } =
            self.compiled_roots(collection);
        values.extend(self.roots());
        let tier = self.tiering.tier.clone();
        let mutator = Mutator {
            thread: self.thread,
            stack: &mut self.stack,
            values: &values,
            shapes: &shapes,
            compiled_frames: changed_calls,
            has_more_roots: is_partial,
            literals: &|| tier.as_ref().map(|tier| tier.literals()).unwrap_or_default(),
        };
        let marked = self.heap.mark(collection, mutator);
        if let Some(tier) = tier.filter(|_| marked.has_found_garbage) {
            tier.collected(self, &is_traced);
        }
        if marked.has_found_garbage {
            self.chunks.clear();
        }
        let has_ended_cycle = self.heap.sweep(marked);
        self.sample_if_due(true);
        has_ended_cycle
    }

    /// Takes the step that allocation has asked for, and enforces the memory limit.
    pub(crate) fn collect_as_due(&mut self) -> Result<()> {
        let Some(collection) = self.heap.due_collection() else { return Ok(()) };
        self.collect(collection);
        // Time may have run out meanwhile, and that is then the error to report.
        if !self.heap.memory.is_over_limit() || self.is_interrupted() {
            return Ok(());
        }
        self.signals.raise(Signal::CollectAll);
        Err(Throw::OutOfMemory)
    }

    /// An error has been caught, and its frames are gone. If memory ran out, frees what they held,
    /// or else the script's next request would be refused too.
    pub(crate) fn collect_after_refusal(&mut self) {
        if self.must_collect_after_error() {
            self.collect(Collection::Full);
        }
    }

    pub(crate) fn must_collect_after_error(&mut self) -> bool {
        self.signals.is_raised(Signal::CollectAll) || self.heap.memory.may_be_over_limit()
    }

    /// Answers the signals for a host that allocates without running any script.
    #[cold]
    pub(crate) fn collect_for_host(&mut self) -> Result<()> {
        let collected = self.poll_quietly();
        if self.is_running() {
            collected?;
        }
        if self.signals.is_raised(Signal::Finalize) && !self.is_interrupted() {
            self.call_finalizers()?;
        }
        Ok(())
    }

    /// Takes a step now, calls the finalizers that are then due, and says whether a cycle has ended.
    pub(crate) fn collect_and_finalize(&mut self, collection: Collection) -> Result<bool> {
        let has_ended_cycle = self.collect(collection);
        self.call_finalizers().map(|()| has_ended_cycle)
    }

    /// `collectgarbage()`.
    pub(crate) fn collect_everything(&mut self) -> Result<()> {
        // Objects that wait for their finalizers would keep others alive.
        if self.heap.finalize_all_dead() {
            self.call_finalizers()?;
        }
        self.collect_and_finalize(Collection::Full).map(drop)
    }

    /// `collectgarbage("step")`, which says whether it has finished a cycle.
    pub(crate) fn step_collector(&mut self, bytes: usize) -> Result<bool> {
        // As in PUC Lua, a generational step without a size counts as a whole collection.
        if bytes == 0 && self.heap.gc_parameters().mode == GcMode::Generational {
            let step = self.heap.step_in_spare_time();
            return self.collect_and_finalize(step).map(|_| true);
        }
        self.collect_and_finalize(self.heap.step_of_size(bytes))
    }

    /// Takes steps until `time` is over, and at least one. Says whether the collector is left with
    /// nothing to do.
    pub(crate) fn collect_for(&mut self, time: Duration) -> Result<bool> {
        // The clock cannot express every duration.
        let deadline = Instant::now() + time.min(Duration::from_secs(u32::MAX.into()));
        loop {
            let step = self.heap.step_in_spare_time().until(deadline);
            self.collect_and_finalize(step)?;
            if !self.heap.is_in_cycle() || Instant::now() >= deadline {
                return Ok(!self.heap.is_in_cycle());
            }
        }
    }

    /// Errors in finalizers become warnings, unless the script has been interrupted.
    pub(crate) fn call_finalizers(&mut self) -> Result<()> {
        self.signals.take(Signal::Finalize);
        if std::mem::replace(&mut self.is_finalizing, true) {
            return Ok(());
        }
        let outcome = self.without_hooks(Machine::call_pending_finalizers);
        self.is_finalizing = false;
        outcome
    }

    fn call_pending_finalizers(&mut self) -> Result<()> {
        while let Some(object) = self.heap.next_to_finalize() {
            let finalizer = self.heap.metamethod(object, Event::Gc);
            if finalizer.is_nil() {
                continue;
            }
            let slot = self.push_all(&[finalizer, object]);
            let outcome =
                self.protected_call_as(Role::Finalizer, slot, None).map_err(|_| self.pop_result(slot));
            self.stack.top = slot;
            if self.is_interrupted() {
                return Err(Throw::Error);
            }
            if let Err(error) = outcome {
                let message =
                    error.as_str().map_or(&b"error object is not a string"[..], |message| message.as_bytes());
                for piece in [&b"error in "[..], b"__gc", b" (", message] {
                    self.warnings.emit(piece, true);
                }
                self.warnings.emit(b")", false);
            }
        }
        Ok(())
    }

    /// Calls every finalizer, whether or not its object is dead, as the VM is about to be dropped.
    pub(crate) fn finalize_all(&mut self) {
        self.heap.finalize_everything();
        self.is_finalizing = false;
        // An interrupt only cuts this short.
        let _ = self.call_finalizers();
    }
}
