//! The collector and the memory limit.

use std::time::Duration;

use moontide_bytecode::Allowance;
use moontide_heap::gc::{Collection, GcParameters};
use moontide_heap::memory::{Lender, Reservation};

use super::{Value, Vm};
use crate::error::Result;

impl Vm {
    /// Bytes in use, including garbage that has not been collected.
    pub fn used_memory(&self) -> usize {
        self.raw().heap.memory.bytes()
    }

    /// Makes allocation fail with "not enough memory" once this many bytes are live.
    pub fn set_memory_limit(&self, bytes: Option<usize>) {
        self.raw().heap.set_memory_limit(bytes);
    }

    /// Has the heap's size charged to `lender` from now on.
    pub fn set_lender(&mut self, lender: Box<dyn Lender>) {
        self.0.get_mut().heap.memory.set_lender(lender);
    }

    /// Fails, and has garbage collected soon, unless `bytes` more may be used.
    #[inline]
    pub fn check_room(&self, bytes: usize) -> Result<()> {
        Ok(self.raw().heap.memory.check_room(bytes)?)
    }

    /// [`Vm::check_room`] for working memory that stays in use while more is allocated.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        Ok(self.raw().heap.memory.reserve(bytes)?)
    }

    /// The result of `work`, unless it was refused memory or was interrupted. `work` cannot use the
    /// VM, which is what `Send` ensures.
    pub fn within_allowance<T>(&self, work: impl FnOnce(Allowance<'_>) -> T + Send) -> Result<T> {
        self.raw().within_allowance(|allowance, _| work(allowance))
    }

    /// Spares the collector a name, or a function without upvalues, that will be needed to the end.
    pub fn make_permanent<'a>(&self, value: impl Into<Value<'a>>) {
        self.raw().heap.memory.make_permanent(value.into().raw);
    }

    pub fn gc_parameters(&self) -> GcParameters {
        self.raw().heap.gc_parameters()
    }

    pub fn set_gc_parameters(&self, parameters: GcParameters) {
        self.raw().heap.set_gc_parameters(parameters);
    }

    /// How many steps the collector has taken. An address names one object for as long as this stays the same.
    #[inline]
    pub fn collections(&self) -> u64 {
        self.raw().heap.collections()
    }

    /// Whether a finalizer is running, during which scripts may not control the collector.
    pub fn is_finalizing(&self) -> bool {
        self.raw().is_finalizing
    }

    /// Collects garbage now, in full or only among new objects, and calls the finalizers.
    pub fn collect_garbage(&mut self, full: bool) -> Result<()> {
        self.try_running_code(|machine| {
            if full {
                machine.collect_everything()
            } else {
                machine.collect_and_finalize(Collection::MINOR).map(drop)
            }
        })
    }

    /// `collectgarbage("step")`, which says whether it has finished a cycle.
    pub fn step_collector(&mut self, bytes: usize) -> Result<bool> {
        self.try_running_code(|machine| machine.step_collector(bytes))
    }

    /// Has the collector work ahead for at most about `time`. Says whether it is left with nothing to do.
    pub fn collect_for(&mut self, time: Duration) -> Result<bool> {
        self.try_running_code(|machine| machine.collect_for(time))
    }

    /// A safepoint for a host that allocates without running any script. The memory limit is for
    /// scripts, so it fails only during a call.
    #[inline(always)]
    pub fn collect_if_due(&mut self) -> Result<()> {
        if self.signals().any() {
            self.try_running_code(|machine| machine.collect_for_host())
        } else {
            Ok(())
        }
    }
}
