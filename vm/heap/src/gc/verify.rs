//! The heap verifier, which the stress mode runs around every step. It walks all that is reachable,
//! by its own account and without trusting marks, and panics unless:
//!
//! - no reference leads to a freed cell;
//! - a scanned object refers only to old ones, and owns only marked buffers, as the barrier ensures;
//! - after a minor collection, every object is marked;
//! - while a cycle is marking, nothing that it has finished with leads to anything that it has not found;
//! - from the end of marking until the sweep, every object and buffer is traced;
//! - each table meets [its invariants](Heap::verify_table).

use hashbrown::HashSet;

use super::cycle::Phase;
use super::mark::Scan;
use super::{Literals, Mutator, is_marked, is_traced};
use crate::Heap;
use crate::memory::{Header, Memory};
use crate::table::{ShapeId, Table};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    BeforeStep,
    AfterMinor,
    AfterMarking,
}

/// What a cycle that is marking will still get to by itself.
struct Unfinished {
    gray: HashSet<u64>,
    tables: HashSet<Table>,
    literal_strings: HashSet<u64>,
    literal_shapes: HashSet<ShapeId>,
}

impl Heap {
    #[inline]
    pub(super) fn verify_if_stressed(&self, mutator: &Mutator<'_>, moment: Moment) {
        if self.gc.pacing.is_stressed() {
            self.verify(mutator, moment);
        }
    }

    fn verify(&self, mutator: &Mutator<'_>, moment: Moment) {
        let mut work: Vec<Value> = self.roots().chain(self.names.all().map(Value::from)).collect();
        work.push(mutator.thread.into());
        work.extend(mutator.values);
        let unfinished =
            (moment == Moment::AfterMinor && self.memory.is_marking()).then(|| self.unfinished(mutator));
        let host_roots = || (0..).map_while(|slot| self.gc.host_roots.get(slot));
        let stack = &mutator.stack.values[..mutator.stack.top];
        if let Some(unfinished) = &unfinished {
            let thread = Value::from(mutator.thread);
            let stack =
                if unfinished.gray.contains(&thread.bits) { &[] } else { self.finished_part(thread, stack) };
            let mut roots =
                work.iter().chain(stack).copied().chain(host_roots().take(self.gc.cycle.next_root));
            assert!(roots.all(is_traced), "the cycle has missed a root");
        }
        work.extend(stack);
        work.extend(host_roots().chain(self.gc.finalizers.all()));
        let is_all_traced = moment != Moment::BeforeStep && self.gc.cycle.phase == Phase::Forgetting;
        let with_dead_keys: HashSet<Table> = self.gc.cycle.dead_keys.tables().collect();
        let mut seen = HashSet::new();
        while let Some(object) = work.pop() {
            let Some(header) = object.header().filter(|_| seen.insert(object.bits)) else { continue };
            assert!(!header.is_poisoned(), "a reachable {:?} has been freed", object.tag);
            assert!(
                moment != Moment::AfterMinor || is_marked(object),
                "a reachable {:?} is not marked",
                object.tag
            );
            assert!(!is_all_traced || is_traced(object), "a reachable {:?} is not traced", object.tag);
            let first = work.len();
            self.list_referents(object, &mut work);
            if let Some(table) = object.as_table().filter(|table| with_dead_keys.contains(table)) {
                work.truncate(work.len() - 2 * table.entries().len());
                let visible = table.entries().iter().filter(|entry| !self.is_found_dead(entry.key()));
                work.extend(visible.flat_map(|entry| [entry.key(), entry.value()]));
            }
            let is_scanned = header.has(Header::SCANNED);
            let young =
                work[first..].iter().find(|held| held.header().is_some_and(|held| !held.has(Header::OLD)));
            if let Some(young) = young.filter(|_| is_scanned) {
                panic!("the barrier missed a young {:?} in a scanned {:?}", young.tag, object.tag);
            }
            if let Some(unfinished) = &unfinished {
                self.verify_marking_invariant(object, &work[first..], unfinished);
            }
            if let Some(table) = object.as_table() {
                self.verify_table(table);
                work.extend(self.shapes[table.shape()].referents());
                // A full collection marks nothing until it sweeps.
                let is_kept = if is_all_traced { Memory::is_traced } else { Memory::is_marked };
                table.for_each_buffer(|buffer, size| {
                    assert!(
                        !is_scanned || is_kept(buffer, size),
                        "a scanned table has a buffer that is not kept"
                    );
                });
            }
        }
    }

    fn unfinished(&self, mutator: &Mutator<'_>) -> Unfinished {
        assert!(
            self.memory.recorded.gray.iter().all(|&gray| is_marked(gray)),
            "a gray object has been freed"
        );
        let Literals { strings, shapes } = (mutator.literals)();
        let worklist = &self.gc.cycle.worklist;
        Unfinished {
            gray: self.memory.recorded.gray.iter().map(|object| object.bits).collect(),
            tables: worklist.long_tables.iter().copied().chain(worklist.weak.unfinished()).collect(),
            literal_strings: strings.iter().map(|string| string.bits).collect(),
            literal_shapes: shapes.into_iter().collect(),
        }
    }

    /// The `referents` of `object`, without those that the scan of a deep stack has yet to reach.
    fn finished_part<'a>(&self, object: Value, referents: &'a [Value]) -> &'a [Value] {
        let scan = self.gc.cycle.worklist.deep_stacks.iter().find(|scan| Some(scan.0) == object.as_thread());
        &referents[..scan.map_or(usize::MAX, |scan| scan.1).min(referents.len())]
    }

    fn verify_marking_invariant(&self, object: Value, referents: &[Value], unfinished: &Unfinished) {
        if !is_traced(object) || unfinished.gray.contains(&object.bits) {
            return;
        }
        let check = |held: Value| {
            let is_found = is_traced(held) || unfinished.literal_strings.contains(&held.bits);
            assert!(is_found, "the barrier missed an untraced {:?} in a finished {:?}", held.tag, object.tag);
        };
        let Some(table) = object.as_table() else {
            return self.finished_part(object, referents).iter().copied().for_each(check);
        };
        let is_seen =
            self.shapes.is_seen(table.shape()) || unfinished.literal_shapes.contains(&table.shape());
        assert!(is_seen, "the barrier missed the shape of a finished table");
        table.metatable_link().inspect(|&(metatable, _)| check(metatable.into()));
        table.for_each_buffer(|buffer, size| {
            assert!(Memory::is_traced(buffer, size), "a finished table has an untraced buffer");
        });
        if unfinished.tables.contains(&table) {
            return;
        }
        let Some(Scan { element, entry, .. }) =
            self.gc.cycle.worklist.scan.filter(|scan| scan.table == table)
        else {
            return referents.iter().copied().for_each(check);
        };
        (0..element.min(table.array_end())).for_each(|index| check(table.element_place(index).get()));
        table.entries().iter().take(entry).flat_map(|entry| [entry.key(), entry.value()]).for_each(check);
    }

    /// Adds the values that `object` holds, weakly or not, and last those of a dictionary. It needs no
    /// block around the object.
    pub fn list_referents(&self, object: Value, list: &mut Vec<Value>) {
        if let Some(table) = object.as_table() {
            let (inline, overflow) = self.shapes[table.shape()].slot_counts();
            list.extend(table.metatable_link().map(|(metatable, _)| Value::from(metatable)));
            list.extend((0..table.array_end()).map(|index| table.element_place(index).get()));
            list.extend(table.places(inline, overflow).map(|place| place.get()));
            list.extend(table.entries().iter().flat_map(|entry| [entry.key(), entry.value()]));
        } else if let Some(cell) = object.as_cell() {
            list.push(cell.get());
        } else if let Some(closure) = object.as_closure() {
            list.push(closure.proto.into());
            list.extend(closure.cells().iter().map(|cell| Value::from(cell.get())));
        } else if let Some(host) = object.as_host() {
            list.extend(host.upvalues().iter().map(|value| value.get()));
        } else if let Some(userdata) = object.as_userdata() {
            list.extend(userdata.referents());
        } else if let Some(proto) = object.as_proto() {
            list.extend(
                proto.constants.iter().copied().chain(proto.children.iter().map(|&child| child.into())),
            );
        } else if let Some(thread) = object.as_thread() {
            // That of the running coroutine is empty.
            let stack = thread.parked_stack();
            list.extend(thread.hook.get().map(|hook| hook.function));
            list.extend(&stack.values[..stack.top]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gc::Collection;

    fn stressed_heap_with_old_array() -> (Heap, crate::Table) {
        let mut heap = Heap::for_test();
        heap.stress_collector();
        let array = heap.new_array(4).unwrap();
        heap.collect_keeping(true, &[array.into()]);
        (heap, array)
    }

    #[test]
    #[should_panic = "the barrier missed a young Table"]
    fn notices_a_store_without_a_barrier() {
        let (mut heap, array) = stressed_heap_with_old_array();
        array.try_set_element(1, heap.new_table().into());
        heap.collect_keeping(false, &[array.into()]);
    }

    #[test]
    #[should_panic = "a reachable Table has been freed"]
    fn notices_a_value_that_was_not_rooted() {
        let (mut heap, _) = stressed_heap_with_old_array();
        let table = heap.new_table();
        heap.collect_keeping(false, &[]);
        heap.collect_keeping(false, &[table.into()]);
    }

    #[test]
    #[should_panic = "the barrier missed an untraced Table"]
    fn notices_an_old_value_that_is_hidden_from_a_cycle() {
        let (mut heap, array) = stressed_heap_with_old_array();
        let (far, hidden) = (heap.new_table(), heap.new_table());
        heap.set_int(far, 1, hidden.into()).unwrap();
        // The last root is scanned first, and the fuel suffices for no more.
        let (roots, step) = ([far.into(), array.into()], Collection::step(true, 1));
        heap.collect_keeping(true, &roots);
        heap.step_keeping(step, &roots);
        while heap.memory.recorded.gray.iter().any(|gray| gray.as_table() == Some(array)) {
            heap.step_keeping(step, &roots);
        }
        array.try_set_element(1, hidden.into());
        heap.step_keeping(step, &roots);
    }

    #[test]
    fn the_hosts_roots_are_kept_whenever_they_are_made() {
        let (mut heap, array) = stressed_heap_with_old_array();
        let roots = std::rc::Rc::clone(heap.host_roots());
        let mut slots: Vec<usize> = (0..1000).map(|_| roots.insert(heap.new_table().into())).collect();
        let step = Collection::step(true, 100);
        for round in 0..300 {
            // One old object moves to another slot, and a young one takes its place.
            let (from, to) = (round * 37 % 1000, (round * 37 + 500) % 1000);
            let moved = roots.get(slots[from]).unwrap();
            for (index, value) in [(from, heap.new_table().into()), (to, moved)] {
                roots.remove(slots[index]);
                slots[index] = roots.insert(value);
            }
            heap.step_keeping(step, &[array.into()]);
        }
        assert!(slots.iter().all(|&slot| roots.get(slot).is_some_and(is_marked)));
    }

    #[test]
    #[should_panic = "kinds"]
    fn notices_an_element_of_an_unlisted_kind() {
        let (mut heap, array) = stressed_heap_with_old_array();
        array.try_set_element(1, 1.into());
        array.element_place(1).set(0.5.into());
        heap.collect_keeping(false, &[array.into()]);
    }
}
