//! Finding what is reachable, for both kinds of collection. Weak tables are in [`super::weak`].

use std::ops::Range;

use super::weak::{WeakTables, Weakness};
use super::{Mutator, is_marked, is_traced};
use crate::Heap;
use crate::memory::{Fuel, Header, Memory, Segmented};
use crate::object::{ChunkObject, Proto, Stack, Thread};
use crate::table::{Entry, Table};
use crate::value::{Tag, Value};

/// The fuel for fetching an object, beyond that for its references.
pub(super) const OBJECT_COST: usize = 6;
/// How many objects are being loaded ahead of their scan.
const PREFETCHED: usize = 8;
/// The number of values from which the changed part of a stack is paced as a root, and not as a survivor.
const DEEP_STACK: usize = 512;
/// The list of roots keeps room for so many between collections.
const MAX_KEPT_CAPACITY: usize = 64 << 10;

/// A table that is being scanned in pieces: first its array, then its dictionary.
#[derive(Clone, Copy)]
pub(super) struct Scan {
    pub table: Table,
    pub weakness: Weakness,
    /// The next element, or `usize::MAX` once the array is done.
    pub element: usize,
    pub entry: usize,
}

/// What a collection has found but not yet looked into.
#[derive(Default)]
pub(super) struct Worklist {
    /// Those of a minor collection. A major one shares its list with the barrier.
    gray: Segmented<Value>,
    /// Tables whose array and dictionary are still to be scanned.
    pub long_tables: Vec<Table>,
    /// There is one at most, so that moving a table's values has only one position to care about.
    pub scan: Option<Scan>,
    /// Coroutines with deep stacks, each with the next slot to scan.
    pub deep_stacks: Vec<(Thread, usize)>,
    pub weak: WeakTables,
    /// The tables whose arrays should shrink at the end of this step.
    pub oversized: Vec<Table>,
}

impl Worklist {
    /// Empties it, and gives up most of its memory.
    pub(super) fn reset(&mut self) {
        (self.long_tables, self.scan, self.deep_stacks) = (Vec::new(), None, Vec::new());
        self.weak.reset();
    }
}

/// Marks young objects or, if `IS_MAJOR`, traces objects of any age.
///
/// While a cycle is marking, a minor collection also works for it: it traces each survivor, and
/// *shades* the old objects that those, the roots and changed objects refer to. So after a minor
/// collection no object that the cycle has scanned refers to one that the cycle has not found.
pub(super) struct Marker<'a, const IS_MAJOR: bool> {
    pub heap: &'a mut Heap,
    pub fuel: Fuel,
    /// The coroutine whose stack the mutator holds.
    running: Thread,
    /// The values of that stack, for a cycle.
    pub running_values: &'a [Value],
    /// In a minor collection: whether the old objects that it meets just now must be shaded.
    pub is_shading: bool,
    /// A table with more values than this is scanned in pieces of this length.
    pub piece_length: usize,
}

impl<'a, const IS_MAJOR: bool> Marker<'a, IS_MAJOR> {
    pub(super) fn new(heap: &'a mut Heap, running: Thread, fuel: Fuel) -> Self {
        let piece_length = if IS_MAJOR { heap.gc.pacing.piece_length() } else { usize::MAX };
        let is_shading = !IS_MAJOR && heap.memory.is_marking();
        Marker { heap, fuel, running, running_values: &[], is_shading, piece_length }
    }

    #[inline(always)]
    pub(super) fn list(&mut self) -> &mut Worklist {
        if IS_MAJOR { &mut self.heap.gc.cycle.worklist } else { &mut self.heap.gc.minor_worklist }
    }

    /// Whether this collection has found `value` so far.
    #[inline(always)]
    pub(super) fn is_live(value: Value) -> bool {
        if IS_MAJOR { is_traced(value) } else { is_marked(value) }
    }

    #[inline(always)]
    pub(super) fn mark(&mut self, value: Value) {
        let Some(header) = value.header() else { return };
        let (address, size) = value.allocation();
        if IS_MAJOR {
            self.heap.memory.shade(value);
        } else if !self.heap.memory.keep(address, size) {
            if self.is_shading {
                self.heap.memory.shade(value);
            }
        } else if value.tag == Tag::Str {
            header.set(Header::OLD);
        } else {
            self.list().gray.push(value);
        }
    }

    /// Marks memory that has no references of its own.
    #[inline(always)]
    fn mark_buffer(&mut self, address: usize, size: usize) {
        if IS_MAJOR {
            self.heap.memory.find(address, size);
        } else {
            self.heap.memory.keep(address, size);
        }
    }

    /// Marks the roots that may have changed since the last step. Their cost is not counted, since
    /// it has nothing to do with how much survives.
    pub(super) fn mark_roots(&mut self, mutator: &mut Mutator<'_>) {
        let fuel = self.fuel;
        let recorded = &mut self.heap.memory.recorded;
        let mut roots = std::mem::take(&mut recorded.promoted);
        if IS_MAJOR {
            // A full collection starts from the true roots only.
            roots.clear();
            recorded.remembered.clear();
        } else {
            self.heap.gc.minor_worklist.gray.extend(recorded.remembered.drain(..));
        }
        roots.extend(self.heap.roots());
        roots.extend(mutator.values);
        self.heap.gc.host_roots.list_new(&mut roots);
        roots.push(mutator.thread.into());
        roots.drain(..).for_each(|root| self.mark(root));
        roots.shrink_to(MAX_KEPT_CAPACITY);
        self.heap.memory.recorded.promoted = roots;
        mutator.shapes.iter().for_each(|&shape| self.heap.note_shape(shape));
        // Stacks have no barrier: a coroutine is remembered when it stops running.
        self.scan_stack(mutator.thread, mutator.stack);
        self.fuel = fuel;
    }

    /// Scans until the fuel is spent, and returns whether nothing is left to scan. Weak tables come
    /// last, when most of what they refer to has been found some other way.
    pub(super) fn advance(&mut self) -> bool {
        loop {
            if IS_MAJOR && self.fuel.is_spent() {
                return false;
            }
            if !self.gray().is_empty() {
                self.scan_gray();
            } else if let Some(scan) = self.list().scan {
                let next = self.scan_piece(scan);
                self.list().scan = next;
            } else if let Some(table) = self.list().long_tables.pop() {
                self.list().scan = Some(Scan { table, weakness: Weakness::NONE, element: 0, entry: 0 });
            } else if let Some((thread, first)) = self.list().deep_stacks.pop() {
                self.scan_stack_piece(thread, first);
            } else if let Some(table) = self.list().weak.next_postponed() {
                self.begin_weak_scan(table);
            } else {
                return true;
            }
        }
    }

    #[inline(always)]
    fn gray(&mut self) -> &mut Segmented<Value> {
        if IS_MAJOR { &mut self.heap.memory.recorded.gray } else { &mut self.list().gray }
    }

    /// Scans gray objects until there are none, or the fuel is spent. Each waits in a short queue
    /// while it is being loaded, since waiting for memory is most of the work on a large heap.
    fn scan_gray(&mut self) {
        let (mut queue, mut first, mut end) = ([Value::NIL; PREFETCHED], 0, 0);
        loop {
            while end - first < PREFETCHED
                && !(IS_MAJOR && self.fuel.is_spent())
                && let Some(object) = self.gray().pop()
            {
                Memory::prefetch(object.bits as usize);
                queue[end % PREFETCHED] = object;
                self.fuel.spend(OBJECT_COST);
                end += 1;
            }
            if first == end {
                return;
            }
            self.scan_object(queue[first % PREFETCHED]);
            first += 1;
        }
    }

    #[inline(always)]
    fn scan_object(&mut self, object: Value) {
        // The test keeps a cycle from writing to every object.
        if let Some(header) = object.header().filter(|header| !header.has(Header::SCANNED)) {
            header.set(Header::OLD | Header::SCANNED);
        }
        if !IS_MAJOR && self.heap.memory.is_marking() {
            // The cycle will still scan an untraced object itself, if that is reachable.
            self.is_shading = is_traced(object);
        }
        self.release_waiting_for(object);
        if let Some(table) = object.as_table() {
            self.scan_table(table);
        } else if let Some(cell) = object.as_cell() {
            self.mark(cell.get());
        } else if let Some(closure) = object.as_closure() {
            self.mark(closure.proto.into());
            self.mark_all(closure.cells().iter().map(|cell| cell.get().into()));
        } else {
            self.scan_rare_object(object);
        }
    }

    fn scan_rare_object(&mut self, object: Value) {
        if let Some(host) = object.as_host() {
            self.mark_all(host.upvalues().iter().map(|value| value.get()));
        } else if let Some(userdata) = object.as_userdata() {
            self.mark_all(userdata.referents());
        } else if let Some(thread) = object.as_thread() {
            self.scan_thread(thread);
        } else if let Some(proto) = object.as_proto() {
            self.scan_proto(proto);
        }
    }

    #[inline(always)]
    pub(super) fn mark_all(&mut self, values: impl Iterator<Item = Value>) {
        self.fuel.spend(values.size_hint().0);
        for value in values {
            self.mark(value);
        }
    }

    fn scan_proto(&mut self, proto: Proto) {
        // It was made together with its functions, and so is as old as they are.
        self.mark_buffer(proto.chunk_owner.address(), size_of::<ChunkObject>());
        self.mark_all(proto.constants.iter().copied());
        self.mark_all(proto.children.iter().map(|&child| child.into()));
        if !IS_MAJOR {
            self.mark_all(proto.cached_objects());
        }
    }

    fn scan_thread(&mut self, thread: Thread) {
        if let Some(hook) = thread.hook.get() {
            self.mark(hook.function);
        }
        if thread != self.running {
            self.scan_stack(thread, thread.parked_stack());
        } else if self.scans_in_pieces(self.running_values.len()) {
            // The minor collection before this may have skipped most of it.
            self.list().deep_stacks.push((thread, 0));
        }
    }

    fn is_deep(&self, values: usize) -> bool {
        values > self.heap.gc.pacing.piece_length()
    }

    fn scans_in_pieces(&self, values: usize) -> bool {
        IS_MAJOR && !self.heap.gc.cycle.is_full && self.is_deep(values)
    }

    /// Whatever changes in the stack meanwhile is shaded by a minor collection.
    fn scan_stack_piece(&mut self, thread: Thread, first: usize) {
        let parked = thread.parked_stack();
        let values = if thread == self.running { self.running_values } else { &parked.values[..parked.top] };
        let end = values.len().min(first + self.piece_length);
        self.mark_all(values[first.min(end)..end].iter().copied());
        self.list().deep_stacks.extend((end < values.len()).then_some((thread, end)));
    }

    /// Also clears the slots that are not in use, and gives up those that no frame can reach.
    fn scan_stack(&mut self, thread: Thread, stack: &mut Stack) {
        self.fuel.spend(4 * OBJECT_COST);
        if self.scans_in_pieces(stack.top) {
            self.list().deep_stacks.push((thread, 0));
        } else if IS_MAJOR || !self.is_deep(stack.top) {
            self.mark_all(stack.values[..stack.top].iter().copied());
        } else {
            let (fuel, changed) = (self.fuel, &stack.values[stack.unchanged_end()..stack.top]);
            self.mark_all(changed.iter().copied());
            if changed.len() > DEEP_STACK {
                self.heap.gc.pacing.note_deep_stack(size_of_val(changed));
                self.fuel = fuel;
            }
            stack.note_scan();
        }
        stack.values.truncate(stack.reach());
        stack.values[stack.top..].fill(Value::NIL);
        if IS_MAJOR {
            stack.give_back_memory();
        }
        self.heap.count_stack(thread, stack);
    }

    #[inline(always)]
    fn scan_table(&mut self, table: Table) {
        table.for_each_buffer(|buffer, size| self.mark_buffer(buffer, size));
        if IS_MAJOR && table.is_mostly_unused() {
            self.list().oversized.push(table);
        }
        if IS_MAJOR || self.is_shading {
            self.heap.see_shape(table.shape());
        }
        if let Some((metatable, _)) = table.metatable_link() {
            self.mark(metatable.into());
            if self.heap.weakness(table) != Weakness::NONE {
                return self.postpone(table);
            }
        }
        let (inline, overflow) = self.heap.shapes[table.shape()].slot_counts();
        self.mark_all(table.places(inline, 0).map(|place| place.get()));
        self.mark_all(table.places(0, overflow).map(|place| place.get()));
        let (elements, entries) = (table.reference_end(), table.entries());
        if IS_MAJOR && elements + entries.len() > self.piece_length {
            self.list().long_tables.push(table);
        } else {
            self.scan_elements(table, 0..elements);
            self.scan_entries(table, entries);
        }
    }

    /// Scans the next piece of a table, and returns how to go on if there may be more. The table
    /// can have changed in any way since the last piece.
    fn scan_piece(&mut self, mut scan: Scan) -> Option<Scan> {
        let Scan { table, weakness, .. } = scan;
        let length = self.piece_length;
        let piece = |start: usize, end: usize| start.min(end)..start.saturating_add(length).min(end);
        let elements = piece(scan.element, table.reference_end());
        let mut entries = piece(scan.entry, table.entries().len());
        if elements.end < table.reference_end() {
            (scan.element, entries) = (elements.end, 0..0);
        } else {
            (scan.element, scan.entry) = (usize::MAX, entries.end);
        }
        if weakness == Weakness::NONE {
            self.scan_elements(table, elements);
            self.scan_entries(table, &table.entries()[entries]);
        } else {
            self.scan_weak_piece(table, weakness, elements, entries);
        }
        (scan.element != usize::MAX || scan.entry < table.entries().len()).then_some(scan)
    }

    #[inline(always)]
    fn scan_elements(&mut self, table: Table, indexes: Range<usize>) {
        self.mark_all(indexes.map(|index| table.element_place(index).get()));
    }

    #[inline(always)]
    fn scan_entries(&mut self, table: Table, entries: &[Entry]) {
        self.fuel.spend(3 * entries.len());
        for entry in entries.iter().filter(|entry| !drop_if_empty(table, entry)) {
            self.mark(entry.key());
            self.mark(entry.value());
        }
    }
}

/// Lets go of the key of a removed entry. A singleton table keeps its field names, for caches
/// point at their entries.
#[inline(always)]
pub(super) fn drop_if_empty(table: Table, entry: &Entry) -> bool {
    let is_dead = entry.value().is_nil()
        && entry.key().is_reference()
        && !(table.is_singleton() && entry.key().as_str().is_some_and(|key| key.is_short()));
    if is_dead {
        entry.kill();
    }
    is_dead
}
