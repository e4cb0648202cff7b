//! Questions about shapes, singleton tables and metatables.

use moontide_heap::table::{Entry, Inherited, Meta, Shape, ShapeId, Slot, TablePlan};
use moontide_heap::watch::Watch;
use moontide_heap::{Event, Proto, Str, Table, Tag, Value};

use super::HeapBroker;

impl HeapBroker<'_> {
    pub(crate) fn shape(&self, id: ShapeId) -> &Shape {
        self.heap.shape(id)
    }

    /// The address of the [`Directory`](moontide_heap::table::Directory) of shapes.
    pub(crate) fn shape_directory(&self) -> usize {
        self.heap.shape_directory().address()
    }

    /// The shape after adding `key`, and its slot there, unless the table would become a dictionary.
    pub(crate) fn shape_with_key(&mut self, from: ShapeId, key: Str) -> Option<(ShapeId, Slot)> {
        self.heap.shape_with_key(from, key)
    }

    /// The shape that `setmetatable` gives a table, if changing its shape is all that it does.
    pub(crate) fn shape_after_setting(&mut self, shape: ShapeId, meta: Meta) -> Option<ShapeId> {
        let is_plain = self.handler_of(shape, Event::Metatable)?.is_nil()
            // The collector must get to see a weak table, so the code may not leave it unallocated.
            && [Event::Gc, Event::Mode].into_iter().all(|event| self.lacks_metamethod(meta, event));
        let new_shape = self.heap.shape_with_meta(shape, meta).filter(|_| is_plain)?;
        self.meta_of(new_shape);
        Some(new_shape)
    }

    /// How a constructor lays out its tables now.
    pub(crate) fn table_plan(&mut self, proto: Proto, template: usize) -> TablePlan {
        self.heap.table_plan(proto, template)
    }

    /// How `table.pack` lays out its tables.
    pub(crate) fn counted_array_plan(&mut self, items: usize) -> TablePlan {
        self.heap.counted_array_plan(items)
    }

    /// Gives `table` a shape of its own if it may have one, so that its fields can be watched.
    pub(crate) fn make_singleton(&mut self, table: Table) {
        self.heap.make_singleton(table);
    }

    /// A field's present value. It may change unnoticed, so it is good only for a guess.
    pub(crate) fn peek_field(&self, table: Table, key: Str) -> Value {
        self.heap.raw_get_str(table, key)
    }

    /// A field of a singleton, if it can be relied on.
    pub(crate) fn constant_field(&mut self, table: Table, key: Str) -> Option<Value> {
        self.heap.constant_field(table, key, Some(&self.assumptions))
    }

    /// The address of a singleton's entry for `key`, which the code may load from.
    pub(crate) fn readable_entry(&mut self, table: Table, key: Str) -> Option<usize> {
        self.heap.singleton_entry(table, key).map(|entry| self.fixed_address(table, entry))
    }

    /// The address of a singleton's entry for `key`, which the code may store in without looking for watchers.
    pub(crate) fn writable_entry(&mut self, table: Table, key: Str) -> Option<usize> {
        self.heap.mutable_field(table, key).map(|entry| self.fixed_address(table, entry))
    }

    fn fixed_address(&mut self, table: Table, entry: &Entry) -> usize {
        self.heap.assume(&self.assumptions, Watch::Entries(table));
        std::ptr::from_ref(entry) as usize
    }

    /// Whether no metatable at all has a handler for `event`.
    pub(crate) fn is_unused(&mut self, event: Event) -> bool {
        self.heap.assume_unused(&self.assumptions, event)
    }

    /// The metatable of all values with `tag`.
    pub(crate) fn type_metatable(&self, tag: Tag) -> Option<Table> {
        self.heap.type_metatable(tag)
    }

    /// What can be relied on about the metatable of tables of `shape`.
    pub(crate) fn meta_of(&mut self, shape: ShapeId) -> Meta {
        self.heap.meta_of(shape, Some(&self.assumptions))
    }

    /// The handler for `event`, which may be nil, if it can be relied on.
    pub(crate) fn constant_metamethod(&mut self, meta: Meta, event: Event) -> Option<Value> {
        self.heap.constant_metamethod(meta, event, Some(&self.assumptions))
    }

    fn lacks_metamethod(&mut self, meta: Meta, event: Event) -> bool {
        self.constant_metamethod(meta, event).is_some_and(Value::is_nil)
    }

    /// Whether values with `tag`, which share one metatable, surely have no handler for `event`.
    pub(crate) fn type_lacks_metamethod(&mut self, tag: Tag, event: Event) -> bool {
        self.lacks_metamethod(self.type_metatable(tag).map_or(Meta::None, Meta::Table), event)
    }

    /// The handler that tables of `shape` have for `event`, which may be nil, if it can be relied on.
    pub(crate) fn handler_of(&mut self, shape: ShapeId, event: Event) -> Option<Value> {
        let meta = self.meta_of(shape);
        self.constant_metamethod(meta, event)
    }

    /// Where `__index` leads for a `key` that the object itself lacks.
    pub(crate) fn inherited(&mut self, meta: Meta, key: Str) -> Inherited {
        self.heap.inherited(meta, key, Some(&self.assumptions))
    }

    /// What the shapes of tables that are given `metatable` will say of it, if that can be relied on.
    pub(crate) fn describe_shared_metatable(&mut self, metatable: Table) -> Option<Meta> {
        self.heap.describe_shared_metatable(metatable, &self.assumptions)
    }

    /// Whether a table may link to `index` in place of a private metatable `{__index = index}`.
    pub(crate) fn can_delegate_to(&mut self, index: Table) -> bool {
        self.heap.can_delegate_to(index)
    }
}
