//! Table constructors.

use moontide_heap::table::TablePlan;
use moontide_heap::{Tag, TagSet};

use super::emit::layout::{CAPACITY, ELEMENTS, END, EXTRA, KINDS, METATABLE, OVERFLOW, SHAPE};
use super::emit::{BARE, List, Proofs, Val, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    pub(super) fn new_table(&mut self, template: usize) -> Flow<Val> {
        let proto = self.scope.proto;
        let plan = self.heap.table_plan(proto, template);
        if proto.function().templates[template].items as usize >= plan.capacity.max(1) {
            let function = self.constant(proto);
            let table = self.emit.call_leaf(helpers::CONSTRUCT_TABLE, (Vm, function, template));
            let table = self.made_object(table, Reason::Error)?;
            self.shape_id(plan.shape);
            self.learn_shape(table, plan.shape, table.proof);
            return Ok(table);
        }
        Ok(self.build_table(plan))
    }

    /// The stores of [`moontide_heap::Table`]'s own construction, which the optimizer can then see through.
    /// `tests/twins.rs` holds the two to the same result.
    pub(super) fn build_table(&mut self, plan: TablePlan) -> Val {
        let (table, shape) = (self.allocate(Tag::Table, plan.size(), plan.flags), self.shape_id(plan.shape));
        let inside = |lifter: &mut Self, count, offset: usize| {
            if count == 0 { lifter.emit.word(0) } else { lifter.emit.add(table.word(), offset) }
        };
        let (extra, elements) = (
            inside(self, plan.overflow, plan.overflow_offset()),
            inside(self, plan.capacity, plan.elements_offset()),
        );
        self.emit.store(table, OVERFLOW, plan.overflow);
        self.emit.store(table, KINDS, 0);
        self.emit.store(table, SHAPE, shape);
        self.emit.store(table, METATABLE, 0);
        self.emit.store(table, ELEMENTS, elements);
        self.emit.store(table, END, usize::from(plan.capacity != 0));
        self.emit.store(table, CAPACITY, plan.capacity);
        self.emit.store(table, EXTRA, extra);
        let (shaped, nil) = (self.learn_shape(table, plan.shape, None), self.emit.nil());
        for index in 0..plan.inline {
            let (key, slot) =
                (self.heap.shape(plan.shape).keys()[index], self.heap.shape(plan.shape).slot(index));
            let place = self.slot_place(shaped, slot, key);
            self.emit.store_value(&place, nil);
        }
        if plan.capacity != 0 {
            let zero = self.emit.word(0);
            let place = self.element_place(table, zero, None, false, Proofs::new());
            self.emit.store_value(&place, nil);
        }
        self.tables_made.insert(table.word(), plan.capacity);
        table
    }

    pub(super) fn set_list(&mut self, table: Val, first: usize, items: &List) -> Flow {
        let table = self.expect(table, TagSet::of(Tag::Table), Reason::Error)?;
        let fits = self
            .tables_made
            .get(&table.word())
            .is_some_and(|&capacity| first + items.values.len() <= capacity);
        if items.pack.is_none() && items.values.is_empty() {
            return Ok(());
        }
        if items.pack.is_none() && first == 1 && fits && self.guess().may_assume(Reason::Bounds) {
            // Bytecode from a dump may have used the table, and so let the collector shrink its array.
            let capacity = self.emit.load(table, CAPACITY);
            let has_room = self.emit.lt_u(items.values.len(), capacity);
            self.guard(has_room, Reason::Bounds)?;
            self.fill_array(table, &items.values);
            return Ok(());
        }
        let state = self.checkpoint();
        let operands = List {
            values: [table].into_iter().chain(items.values.iter().copied()).collect(),
            pack: items.pack,
        };
        let is_stored = self.emit.call_leaf(helpers::SET_LIST, (Vm, &operands, first));
        self.guard_with(is_stored, Reason::Error, state)?;
        self.note_store(table);
        Ok(())
    }

    /// Stores the first items of a table that this code has made, with room for them.
    pub(super) fn fill_array(&mut self, table: Val, items: &[Val]) {
        if items.is_empty() {
            return;
        }
        let kind = items.iter().fold(TagSet::EMPTY, |tags, item| tags.union(item.tags)).single();
        let mut kinds = self.emit.load(table, KINDS);
        for (index, &item) in (1usize..).zip(items) {
            let (index, bit) = (self.emit.word(index), self.kind_of(item));
            let place = self.element_place(table, index, kind, !item.tags.is_within(BARE), Proofs::new());
            self.emit.store_value(&place, item);
            self.barrier(table, item);
            kinds = self.emit.or(kinds, bit);
        }
        // A keyed field of the same constructor may have gone past them.
        let end = self.emit.load(table, END);
        let is_longer = self.emit.lt_u(items.len(), end);
        let end = self.emit.select(is_longer, end, items.len() + 1);
        self.emit.store(table, KINDS, kinds);
        self.emit.store(table, END, end);
    }
}
