//! Running the collector: showing it the roots, and calling the finalizers that it finds due.

use moontide_heap::gc::{Mutator, is_marked};
use moontide_heap::names::Event;
use moontide_heap::object::Role;
use moontide_heap::signals::Signal;

use crate::error::{Result, Throw};
use crate::frames::CompiledRoots;
use crate::machine::Machine;

impl Machine {
    /// Collects garbage. The running frame's values must all be below the stack's top.
    /// Finalizers are left pending.
    pub(crate) fn collect(&mut self, full: bool) {
        // The request may refer to objects that are about to die.
        self.answer_host_request();
        let CompiledRoots { mut values, shapes, calls } = self.compiled_roots();
        values.extend(self.roots());
        let (thread, stack) = (self.thread, &mut self.stack);
        let mutator = Mutator { thread, stack, values: &values, shapes: &shapes, compiled_frames: calls };
        let marked = self.heap.mark(full, mutator);
        if let Some(tier) = self.tiering.tier.clone() {
            tier.collected(self, full, &is_marked);
        }
        self.heap.sweep(marked);
        if full {
            self.chunks.clear();
        }
        self.sample_if_due(true);
    }

    /// Runs the collection that allocation has asked for, and enforces the memory limit.
    pub(crate) fn collect_as_due(&mut self) -> Result<()> {
        let Some(due) = self.heap.due_collection() else { return Ok(()) };
        self.collect(due.is_full);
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
            self.collect(true);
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

    /// `collectgarbage("step")`, which says whether it has finished a cycle.
    pub(crate) fn step_collector(&mut self, bytes: usize) -> Result<bool> {
        let Some(due) = self.heap.step(bytes) else { return Ok(false) };
        self.collect_garbage(due.is_full).map(|()| due.ends_cycle)
    }

    /// Collects garbage now, in full or only among new objects, and calls the finalizers.
    pub(crate) fn collect_garbage(&mut self, full: bool) -> Result<()> {
        self.collect(full);
        self.call_finalizers()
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
