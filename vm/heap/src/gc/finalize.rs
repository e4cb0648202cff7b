//! Which objects are waiting for their `__gc`.

use std::collections::VecDeque;

use super::{is_marked, is_traced};
use crate::Heap;
use crate::memory::{Fuel, Header, Roster, Segmented};
use crate::value::Value;

/// The fuel that calling a finalizer stands for.
const CALL_COST: usize = 64;

#[derive(Default)]
pub(super) struct Finalizers {
    /// Objects with a `__gc` to come, in the order in which they got it. Where a cycle has taken
    /// one out, there is nil until the next.
    registered: Roster<Value>,
    /// The places there of the objects that the cycle had not found when it first ran out of work.
    /// Only they can be dead at the end of marking. It has since looked again at the first `examined`.
    suspects: Option<Segmented<usize>>,
    examined: usize,
    /// Those that the cycle in progress has found dead. It has shaded the first `resurrected` again.
    separated: Segmented<Value>,
    resurrected: usize,
    /// Dead objects whose `__gc` is to be called: those of each collection in turn, and of those the
    /// last first. No batch is empty.
    pending: VecDeque<Segmented<Value>>,
    pending_count: usize,
    /// The next of those that the cycle has to trace: its batch, and its place in that.
    next_root: (usize, usize),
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
        self.pending_count > self.quota
    }

    /// Every object that has a `__gc` to come.
    pub(super) fn all(&self) -> impl Iterator<Item = Value> {
        let pending = self.pending.iter().flat_map(Segmented::iter);
        self.registered.iter().chain(self.separated.iter()).chain(pending).copied()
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
        self.queue(dead.iter().copied().collect());
        self.allow_calls(allowed);
        dead
    }

    fn queue(&mut self, batch: Segmented<Value>) {
        self.pending_count += batch.len();
        self.pending.extend(Some(batch).filter(|batch| !batch.is_empty()));
    }

    fn allow_calls(&mut self, count: usize) {
        self.quota = self.quota.saturating_add(count).min(self.pending_count);
    }

    /// Allows as many calls as `work` units of fuel stand for.
    pub(super) fn allow_calls_for(&mut self, work: usize) {
        self.allow_calls(work.div_ceil(CALL_COST));
    }

    pub(super) fn begin_cycle(&mut self) {
        (self.suspects, self.examined, self.resurrected, self.next_root) = (None, 0, 0, (0, 0));
    }

    /// Objects that await their finalizers are roots, which minor collections leave out since they are old.
    pub(super) fn next_pending_root(&mut self) -> Option<Value> {
        loop {
            let (batch, place) = self.next_root;
            let objects = self.pending.get(batch)?;
            if place < objects.len() {
                self.next_root = (batch, place + 1);
                return Some(objects[place]);
            }
            self.next_root = (batch + 1, 0);
        }
    }

    /// Notes the untraced objects, and returns whether all have been looked at. Marking must then end in
    /// this step, before any more are registered.
    pub(super) fn find_suspects(&mut self, fuel: &mut Fuel) -> bool {
        let suspects = self.suspects.get_or_insert_with(|| {
            self.registered.begin_sweep();
            Segmented::default()
        });
        let mut place = self.registered.swept_count();
        self.registered.sweep(fuel, |&object, _| {
            suspects.extend((!is_traced(object)).then_some(place));
            place += usize::from(!object.is_nil());
            !object.is_nil()
        })
    }

    /// Sets the suspects aside that are still untraced, and returns whether all have been looked at.
    pub(super) fn separate(&mut self, fuel: &mut Fuel) -> bool {
        while let Some(suspects) = self.suspects.as_ref().filter(|suspects| self.examined < suspects.len()) {
            if fuel.is_spent() {
                return false;
            }
            fuel.spend(2);
            let object = self.registered.swept_mut(suspects[self.examined]);
            self.examined += 1;
            if !is_traced(*object) {
                self.separated.push(std::mem::replace(object, Value::NIL));
            }
        }
        self.suspects = None;
        true
    }

    /// The next of the objects that have been set aside.
    pub(super) fn next_to_resurrect(&mut self) -> Option<Value> {
        let object = (self.resurrected < self.separated.len()).then(|| self.separated[self.resurrected])?;
        self.resurrected += 1;
        Some(object)
    }

    /// Queues the objects that have been set aside, now that all that they reach is safe.
    pub(super) fn queue_separated(&mut self) {
        let separated = std::mem::take(&mut self.separated);
        self.queue(separated);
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
        let object = finalizers.pending.front_mut()?.pop()?;
        finalizers.pending_count -= 1;
        if finalizers.pending.pop_front_if(|batch| batch.is_empty()).is_some() {
            let (batch, place) = finalizers.next_root;
            finalizers.next_root = batch.checked_sub(1).map_or((0, 0), |batch| (batch, place));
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
        finalizers.queue(registered.iter().copied().filter(|object| !object.is_nil()).collect());
        registered.iter().for_each(|&object| self.memory.promote(object));
        finalizers.is_closing = true;
        self.finalize_all_dead();
    }
}
