//! The heap verifier, which the stress mode runs around every collection. It walks all that is
//! reachable, by its own account and without trusting marks, and panics unless:
//!
//! - no reference leads to a freed cell;
//! - a scanned object refers only to old ones, and owns only marked buffers, as the barrier ensures;
//! - once marking has ended, every object and buffer is marked;
//! - each table meets [its invariants](Heap::verify_table).

use hashbrown::HashSet;

use super::{Mutator, is_marked};
use crate::Heap;
use crate::memory::{Header, Memory};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    BeforeMarking,
    AfterMarking,
}

impl Heap {
    pub(super) fn verify(&self, mutator: &Mutator<'_>, moment: Moment) {
        let mut work: Vec<Value> = self.roots(true).chain(self.gc.host_roots.values()).collect();
        work.push(mutator.thread.into());
        work.extend(mutator.stack.values[..mutator.stack.top].iter().chain(mutator.values));
        work.extend(self.gc.pending.iter().chain(&self.gc.finalizable));
        let mut seen = HashSet::new();
        while let Some(object) = work.pop() {
            let Some(header) = object.header().filter(|_| seen.insert(object.bits)) else { continue };
            assert!(!header.is_poisoned(), "a reachable {:?} has been freed", object.tag);
            let is_marking_over = moment == Moment::AfterMarking;
            assert!(!is_marking_over || is_marked(object), "a reachable {:?} is not marked", object.tag);
            let first = work.len();
            self.list_referents(object, &mut work);
            let is_scanned = header.has(Header::SCANNED);
            let young =
                work[first..].iter().find(|held| held.header().is_some_and(|held| !held.has(Header::OLD)));
            if let Some(young) = young.filter(|_| is_scanned) {
                panic!("the barrier missed a young {:?} in a scanned {:?}", young.tag, object.tag);
            }
            if let Some(table) = object.as_table() {
                self.verify_table(table);
                work.extend(self.shapes[table.shape()].referents());
                table.for_each_buffer(|buffer, size| {
                    assert!(
                        !is_scanned || Memory::is_marked(buffer, size),
                        "a scanned table has an unmarked buffer"
                    );
                });
            }
        }
    }

    /// Adds the values that `object` holds, weakly or not. It needs no block around the object.
    pub fn list_referents(&self, object: Value, list: &mut Vec<Value>) {
        if let Some(table) = object.as_table() {
            let (inline, overflow) = self.shapes[table.shape()].slot_counts();
            list.extend(table.metatable_link().map(|(metatable, _)| Value::from(metatable)));
            list.extend((0..table.array_end()).map(|index| table.element_place(index).get()));
            list.extend(table.places(inline, overflow).map(|place| place.get()));
            list.extend(
                table
                    .dict()
                    .iter()
                    .flat_map(|dict| dict.entries())
                    .flat_map(|entry| [entry.key(), entry.value()]),
            );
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
    #[should_panic = "kinds"]
    fn notices_an_element_of_an_unlisted_kind() {
        let (mut heap, array) = stressed_heap_with_old_array();
        array.try_set_element(1, 1.into());
        array.element_place(1).set(0.5.into());
        heap.collect_keeping(false, &[array.into()]);
    }
}
