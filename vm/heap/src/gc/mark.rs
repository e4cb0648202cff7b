//! Tracing: finds what is reachable, and clears from weak tables what is not.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::Mutator;
use crate::Heap;
use crate::memory::{Header, Memory};
use crate::names::Event;
use crate::object::{ChunkObject, Proto, Stack, Thread};
use crate::table::{Entry, ShapeId, Table};
use crate::value::{Tag, TagSet, Value};

/// The size to tell the heap: only strings and userdata can be large objects.
#[inline(always)]
fn size_class(value: Value) -> usize {
    match (value.as_str(), value.as_userdata()) {
        (Some(string), _) => string.allocated_size(),
        (_, Some(userdata)) => userdata.allocated_size(),
        _ => 0,
    }
}

/// Whether `value` has survived the collection in progress, or is no object at all.
#[inline]
pub fn is_marked(value: Value) -> bool {
    !value.is_reference() || Memory::is_marked(value.bits as usize, size_class(value))
}

pub(super) struct Marker<'heap> {
    pub heap: &'heap mut Heap,
    /// The coroutine whose stack the mutator holds.
    running: Thread,
    /// Marked objects that have not been scanned.
    gray: Vec<Value>,
    /// In a full collection, whether each shape's referents are marked. Otherwise they are old.
    shapes_seen: Vec<bool>,
    weak_values: Vec<Table>,
    weak_keys: Vec<Table>,
    /// Halves of entries in weak-keyed tables, by the address of the unmarked half that they wait for.
    waiting: HashMap<u64, SmallVec<[Value; 1]>>,
    is_full: bool,
    cleared_entries: bool,
    oversized: Vec<Table>,
}

/// What marking has found out, besides the marks.
pub(super) struct Findings {
    /// The emptied stack of gray objects.
    pub(crate) gray: Vec<Value>,
    /// Whether any weak entry was removed.
    pub(crate) cleared_entries: bool,
    /// After a full collection: whether any table has each shape.
    pub(crate) shapes_seen: Vec<bool>,
    /// After a full collection: the tables whose arrays should shrink.
    pub(crate) oversized: Vec<Table>,
}

impl<'heap> Marker<'heap> {
    pub(super) fn new(
        heap: &'heap mut Heap,
        running: Thread,
        gray: Vec<Value>,
        is_full: bool,
    ) -> Marker<'heap> {
        let shapes_seen = vec![false; if is_full { heap.shapes.id_limit() } else { 0 }];
        Marker {
            heap,
            running,
            gray,
            shapes_seen,
            weak_values: Vec::new(),
            weak_keys: Vec::new(),
            waiting: HashMap::new(),
            is_full,
            cleared_entries: false,
            oversized: Vec::new(),
        }
    }

    pub(super) fn into_findings(self) -> Findings {
        let Marker { gray, cleared_entries, shapes_seen, oversized, .. } = self;
        Findings { gray, cleared_entries, shapes_seen, oversized }
    }

    #[inline(always)]
    pub(super) fn mark(&mut self, value: Value) {
        let Some(header) = value.header() else { return };
        if Memory::mark(header.address(), size_class(value)) {
            if value.tag == Tag::Str {
                header.set(Header::OLD);
            } else {
                self.gray.push(value);
            }
        }
    }

    pub(super) fn mark_roots(&mut self, mutator: &mut Mutator<'_>) {
        self.gray.append(&mut self.heap.memory.recorded.remembered);
        let mut roots = std::mem::take(&mut self.heap.memory.recorded.promoted);
        roots.extend(self.heap.roots(self.is_full || self.heap.gc.collections == 0));
        roots.extend(self.heap.gc.pending.iter().chain(mutator.values));
        roots.extend(self.heap.gc.host_roots.values());
        roots.drain(..).for_each(|root| self.mark(root));
        self.heap.memory.recorded.promoted = roots;
        // Stacks have no barrier: a coroutine is remembered when it stops running.
        mutator.shapes.iter().for_each(|&shape| self.mark_shape(shape));
        self.mark(mutator.thread.into());
        self.scan_stack(mutator.stack);
        self.heap.count_stack(mutator.thread, mutator.stack);
    }

    /// Marks all that the marked objects reach.
    pub(super) fn finish(&mut self) {
        while let Some(object) = self.gray.pop() {
            if let Some(header) = object.header() {
                header.set(Header::OLD | Header::SCANNED);
            }
            if !self.waiting.is_empty() {
                self.waiting.remove(&object.bits).into_iter().flatten().for_each(|value| self.mark(value));
            }
            if let Some(table) = object.as_table() {
                self.scan_table(table);
            } else if let Some(cell) = object.as_cell() {
                self.mark(cell.get());
            } else if let Some(closure) = object.as_closure() {
                self.mark(closure.proto.into());
                closure.cells().iter().for_each(|cell| self.mark(cell.get().into()));
            } else if let Some(host) = object.as_host() {
                host.upvalues().iter().for_each(|value| self.mark(value.get()));
            } else if let Some(userdata) = object.as_userdata() {
                userdata.referents().for_each(|referent| self.mark(referent));
            } else if let Some(thread) = object.as_thread() {
                self.scan_thread(thread);
            } else if let Some(proto) = object.as_proto() {
                self.scan_proto(proto);
            }
        }
    }

    fn scan_proto(&mut self, proto: Proto) {
        Memory::mark(proto.chunk_owner.address(), size_of::<ChunkObject>());
        proto.constants.iter().for_each(|&constant| self.mark(constant));
        proto.children.iter().for_each(|&child| self.mark(child.into()));
        if !self.is_full {
            proto.cached_objects().for_each(|object| self.mark(object));
        }
    }

    fn scan_thread(&mut self, thread: Thread) {
        if let Some(hook) = thread.hook.get() {
            self.mark(hook.function);
        }
        if thread != self.running {
            self.scan_stack(thread.parked_stack());
            self.heap.count_stack(thread, thread.parked_stack());
        }
    }

    /// Also clears the slots that are not in use, and gives up those that no frame can reach.
    fn scan_stack(&mut self, stack: &mut Stack) {
        stack.values[..stack.top].iter().for_each(|&value| self.mark(value));
        let reach = stack.reach();
        stack.values.truncate(reach);
        stack.values[stack.top..].fill(Value::NIL);
        if self.is_full {
            stack.values.shrink_to(2 * reach + 16);
            stack.frames.shrink_to(2 * stack.frames.len() + 4);
        }
    }

    #[inline(always)]
    fn scan_table(&mut self, table: Table) {
        table.for_each_buffer(|buffer, size| _ = Memory::mark(buffer, size));
        if self.is_full && table.is_mostly_unused() {
            self.oversized.push(table);
        }
        self.mark_shape(table.shape());
        if let Some((metatable, _)) = table.metatable_link() {
            self.mark(metatable.into());
            if let Some(mode) = self.heap.metamethod(table, Event::Mode).as_str() {
                return self.scan_weak_table(
                    table,
                    mode.as_bytes().contains(&b'k'),
                    mode.as_bytes().contains(&b'v'),
                );
            }
        }
        self.scan_strongly_keyed(table, Marker::mark);
        for entry in table.dict().map_or(&[][..], |dict| dict.entries()) {
            if !Marker::drop_if_empty(table, entry) {
                self.mark(entry.key());
                self.mark(entry.value());
            }
        }
    }

    #[inline(always)]
    fn mark_shape(&mut self, shape: ShapeId) {
        if let Some(seen) = self.shapes_seen.get_mut(shape.0 as usize)
            && !std::mem::replace(seen, true)
        {
            let referents: Vec<Value> = self.heap.shapes[shape].referents().collect();
            referents.into_iter().for_each(|referent| self.mark(referent));
        }
    }

    /// Visits the values in the array and in slots, whose keys cannot be collected.
    #[inline(always)]
    fn scan_strongly_keyed(&mut self, table: Table, mut visit: impl FnMut(&mut Self, Value)) {
        let end = if table.kinds().overlaps(TagSet::REFERENCE) {
            table.array_end()
        } else {
            table.array_end().min(1)
        };
        (0..end).for_each(|index| visit(self, table.element_place(index).get()));
        let (inline, overflow) = self.heap.shapes[table.shape()].slot_counts();
        table.places(inline, overflow).for_each(|place| visit(self, place.get()));
    }

    /// Lets go of the key of a removed entry. A singleton table keeps its field names, for caches
    /// point at their entries.
    #[inline(always)]
    fn drop_if_empty(table: Table, entry: &Entry) -> bool {
        let is_dead = entry.value().is_nil()
            && entry.key().is_reference()
            && !(table.is_singleton() && entry.key().as_str().is_some_and(|key| key.is_short()));
        if is_dead {
            entry.kill();
        }
        is_dead
    }

    /// Strings are values: they are never removed from a weak table.
    fn mark_if(&mut self, is_strong: bool, value: Value) {
        if is_strong || value.tag == Tag::Str {
            self.mark(value);
        }
    }

    #[inline(never)]
    fn scan_weak_table(&mut self, table: Table, weak_keys: bool, weak_values: bool) {
        if weak_keys {
            self.weak_keys.push(table);
        }
        if weak_values {
            self.weak_values.push(table);
        }
        self.scan_strongly_keyed(table, |marker, value| marker.mark_if(!weak_values, value));
        for entry in table.dict().map_or(&[][..], |dict| dict.entries()) {
            if Marker::drop_if_empty(table, entry) {
                continue;
            }
            let (key, value) = (entry.key(), entry.value());
            let is_long_string = key.as_str().is_some_and(|key| !key.is_short());
            if weak_keys && weak_values && is_long_string && value.tag != Tag::Str && !is_marked(value) {
                // The key goes with its entry, so that one collection frees both.
                self.waiting.entry(value.bits).or_default().push(key);
                continue;
            }
            self.mark_if(!weak_keys, key);
            if weak_values || is_marked(key) {
                self.mark_if(!weak_values, value);
            } else if !is_marked(value) {
                self.waiting.entry(key.bits).or_default().push(value);
            }
        }
    }

    pub(super) fn clear_weak_values(&mut self) {
        for table in std::mem::take(&mut self.weak_values) {
            self.cleared_entries |= self.heap.clear_values(table, |value| !is_marked(value));
        }
    }

    pub(super) fn clear_weak_keys(&mut self) {
        let entries = self.weak_keys.iter().filter_map(|table| table.dict()).flat_map(|dict| dict.entries());
        for entry in entries.filter(|entry| !is_marked(entry.key())) {
            entry.kill();
            self.cleared_entries = true;
        }
    }
}
