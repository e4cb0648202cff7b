//! Which objects are waiting for their `__gc`.

use std::collections::VecDeque;

use super::{is_marked, is_traced};
use crate::Heap;
use crate::memory::{Fuel, Header, Roster};
use crate::value::Value;

/// The fuel that calling a finalizer stands for.
const CALL_COST: usize = 64;

#[derive(Default)]
pub(super) struct Finalizers {
    /// Objects with a `__gc` to come, in the order in which they got it.
    registered: Roster<Value>,
    /// Those that the cycle in progress has found dead. It has shaded the first `resurrected` again.
    separated: Vec<Value>,
    resurrected: usize,
    /// Dead objects, in the order in which their `__gc` is to be called.
    pending: VecDeque<Value>,
    /// How many of those may be called before the next step, so that the calls make no long pause.
    quota: usize,
    /// The last finalizers have been started, and no more are registered.
    is_closing: bool,
}

impl Finalizers {
    pub(super) fn are_due(&self) -> bool {
        self.quota != 0
    }

    /// Whether some will be left over once those that are due have been called.
    pub(super) fn have_backlog(&self) -> bool {
        self.pending.len() > self.quota
    }

    pub(super) fn pending(&self) -> impl Iterator<Item = Value> {
        self.pending.iter().copied()
    }

    /// Every object that has a `__gc` to come.
    pub(super) fn all(&self) -> impl Iterator<Item = Value> {
        self.registered.iter().chain(&self.separated).copied().chain(self.pending())
    }

    /// Makes the finalizers of unmarked young objects due, and returns those objects. The last to
    /// get its finalizer comes first.
    pub(super) fn separate_young(&mut self) -> Vec<Value> {
        // More are called than have been registered, so that no backlog can last.
        let (mut dead, allowed) = (Vec::new(), 2 * self.registered.young_count());
        self.registered.sweep_young(|&object| {
            dead.extend(Some(object).filter(|&object| !is_marked(object)));
            is_marked(object)
        });
        self.pending.extend(dead.iter().rev());
        self.allow_calls(allowed);
        dead
    }

    fn allow_calls(&mut self, count: usize) {
        self.quota = self.quota.saturating_add(count).min(self.pending.len());
    }

    /// Allows as many calls as `work` units of fuel stand for.
    pub(super) fn allow_calls_for(&mut self, work: usize) {
        self.allow_calls(work.div_ceil(CALL_COST));
    }

    pub(super) fn begin_separating(&mut self) {
        self.registered.begin_sweep();
        self.resurrected = 0;
    }

    /// Sets the untraced objects aside, and returns whether all have been looked at.
    pub(super) fn separate(&mut self, fuel: &mut Fuel) -> bool {
        self.registered.sweep(fuel, |&object, _| {
            self.separated.extend(Some(object).filter(|&object| !is_traced(object)));
            is_traced(object)
        })
    }

    /// The next of the objects that have been set aside.
    pub(super) fn next_to_resurrect(&mut self) -> Option<Value> {
        let object = *self.separated.get(self.resurrected)?;
        self.resurrected += 1;
        Some(object)
    }

    /// Queues the objects that have been set aside, now that all that they reach is safe.
    pub(super) fn queue_separated(&mut self) {
        self.pending.extend(std::mem::take(&mut self.separated).into_iter().rev());
    }
}

impl Heap {
    pub(crate) fn register_finalizer(&mut self, object: Value) {
        if let Some(header) = object.header()
            && !header.has(Header::FINALIZABLE)
            && !self.gc.finalizers.is_closing
        {
            header.set(Header::FINALIZABLE);
            self.gc.finalizers.registered.push(object);
            self.memory.add_work(CALL_COST);
        }
    }

    /// The next object whose `__gc` is due.
    pub fn next_to_finalize(&mut self) -> Option<Value> {
        let finalizers = &mut self.gc.finalizers;
        finalizers.quota = finalizers.quota.checked_sub(1)?;
        let object = finalizers.pending.pop_front()?;
        if finalizers.pending.is_empty() {
            finalizers.pending.shrink_to(4096);
        }
        object.header().inspect(|header| header.clear(Header::FINALIZABLE));
        Some(object)
    }

    /// Makes the `__gc` of every object that has been found dead due, and returns whether there is any.
    pub fn finalize_all_dead(&mut self) -> bool {
        self.gc.finalizers.allow_calls(usize::MAX);
        self.gc.finalizers.are_due()
    }

    /// Makes every `__gc` due, whether or not its object is dead, and registers no more.
    pub fn finalize_everything(&mut self) {
        // A cycle would take no notice of the objects that join the queue here.
        self.abandon_cycle();
        let finalizers = &mut self.gc.finalizers;
        finalizers.queue_separated();
        let registered = std::mem::take(&mut finalizers.registered);
        finalizers.pending.extend(registered.iter().rev());
        registered.iter().for_each(|&object| self.memory.promote(object));
        finalizers.is_closing = true;
        self.finalize_all_dead();
    }
}
