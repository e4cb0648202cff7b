//! Making tables, with room for what their constructor has seen them grow into.

use std::cell::Cell;

use super::{ShapeId, Slot, Table, TableObject, array, shape};
use crate::Heap;
use crate::memory::{Header, Memory, OutOfMemory, cell_size};
use crate::names::Event;
use crate::object::Proto;
use crate::value::{Tag, TagSet};

/// Longer arrays get a buffer of their own.
const MAX_INLINE_ITEMS: usize = 32;
/// How many appended items a constructor leaves room for, at most.
const MAX_EXTRA_ITEMS: usize = 8;
/// A constructor learns from each of its first few tables, and then from one in so many. It looks at one
/// only when it takes the next, so even in a recursion most have been filled by then.
const FIRST_SAMPLES: u8 = 4;
const SAMPLE_INTERVAL: u8 = 9;

/// The layout of a new table's cell: the object, inline slots, overflow slots, then the array.
#[derive(Clone, Copy)]
pub struct TablePlan {
    pub shape: ShapeId,
    pub inline: usize,
    pub overflow: usize,
    pub capacity: usize,
    /// The flags that its header starts with.
    pub flags: u8,
}

impl TablePlan {
    #[inline(always)]
    pub fn new(shape: ShapeId, inline: usize, overflow: usize, items: usize) -> TablePlan {
        let flags = if items == 0 { 0 } else { Header::LISTED };
        let mut plan = TablePlan { shape, inline, overflow, capacity: 0, flags };
        if (1..=MAX_INLINE_ITEMS).contains(&items) {
            let size = cell_size(plan.elements_offset() + array::size_for(items + 1));
            plan.capacity = array::capacity_of(size - plan.elements_offset());
        }
        plan
    }

    #[inline(always)]
    pub fn overflow_offset(&self) -> usize {
        size_of::<TableObject>() + Slot::size_for(self.inline)
    }

    #[inline(always)]
    pub fn elements_offset(&self) -> usize {
        self.overflow_offset() + Slot::size_for(self.overflow)
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.elements_offset() + array::size_for(self.capacity)
    }
}

impl Table {
    #[inline]
    pub fn empty(memory: &mut Memory) -> Table {
        Table::build(memory, TablePlan::new(ShapeId::EMPTY, 0, 0, 0))
    }

    #[inline(always)]
    fn build(memory: &mut Memory, plan: TablePlan) -> Table {
        let object = TableObject {
            header: Header::with(plan.flags),
            overflow: Cell::new(plan.overflow as u8),
            kinds: Cell::new(TagSet::EMPTY),
            shape: Cell::new(plan.shape),
            metatable: Cell::new(0),
            elements: Cell::new(std::ptr::null_mut()),
            end: Cell::new(u32::from(plan.capacity != 0)),
            capacity: Cell::new(plan.capacity as u32),
            extra: Cell::new(std::ptr::null_mut()),
        };
        let table = memory.place(object, plan.size() - size_of::<TableObject>());
        let start = table.as_ptr().cast::<u8>();
        for index in (0..plan.inline).step_by(8) {
            // SAFETY: a group's eight tags are in the cell, and aligned.
            unsafe { table.place(Slot::new(index, true)).tag.cast::<[Tag; 8]>().write([Tag::Nil; 8]) };
        }
        if plan.overflow != 0 {
            table.extra.set(start.wrapping_add(plan.overflow_offset()));
        }
        if plan.capacity != 0 {
            table.elements.set(start.wrapping_add(plan.elements_offset()).cast());
            table.element_place(0).set(crate::Value::NIL);
        }
        table
    }
}

impl Heap {
    /// An empty table.
    #[inline]
    pub fn new_table(&mut self) -> Table {
        Table::empty(&mut self.memory)
    }

    /// An empty table with room for the keys from 1 to `items`.
    #[inline]
    pub fn new_array(&mut self, items: usize) -> Result<Table, OutOfMemory> {
        self.build_with_items(TablePlan::new(ShapeId::EMPTY, 0, 0, items), items)
    }

    /// The layout of a table with room for the keys from 1 to `items`, and for a field `n`. That is
    /// its one inline slot, unless shapes have run out.
    pub fn counted_array_plan(&mut self, items: usize) -> TablePlan {
        let shape = self.shape_of_literal([self.names.byte(b'n')].into_iter());
        TablePlan::new(shape, self.shapes[shape].inline_count(), 0, items)
    }

    /// [`Heap::new_array`], with `items` in its field `n`.
    pub fn new_counted_array(&mut self, items: usize) -> Result<Table, OutOfMemory> {
        let plan = self.counted_array_plan(items);
        let table = self.build_with_items(plan, items)?;
        self.set_field(table, self.names.byte(b'n'), items as i64)?;
        Ok(table)
    }

    #[inline(always)]
    fn build_with_items(&mut self, plan: TablePlan, items: usize) -> Result<Table, OutOfMemory> {
        let table = Table::build(&mut self.memory, plan);
        if items > MAX_INLINE_ITEMS {
            self.reserve_array(table, items.saturating_add(1))?;
        }
        Ok(table)
    }

    pub(super) fn new_delegating_table(&mut self, index: Table) -> Table {
        let shape = self.shape_of_literal([self.names[Event::Index]].into_iter());
        let table =
            Table::build(&mut self.memory, TablePlan::new(shape, self.shapes[shape].inline_count(), 0, 0));
        self.set_field(table, self.names[Event::Index], index).expect("a table of one field is small");
        table
    }

    /// How a constructor lays out its tables now.
    #[inline(always)]
    pub fn table_plan(&mut self, proto: Proto, template: usize) -> TablePlan {
        let (site, template) = (&proto.table_sites[template], &proto.function().templates[template]);
        let shape = site.shape.get().unwrap_or_else(|| {
            let shape = self.shape_of_literal(
                template.keys.iter().filter_map(|&key| proto.constants[key as usize].as_str()),
            );
            site.shape.set(Some(shape));
            shape
        });
        let items = template.items as usize;
        let items = if items > MAX_INLINE_ITEMS {
            items
        } else {
            (items + usize::from(site.extra_items.get())).min(MAX_INLINE_ITEMS)
        };
        let mut plan =
            TablePlan::new(shape, self.shapes[shape].inline_count(), site.extra_fields.get().into(), items);
        if template.items == 0 {
            plan.flags &= !Header::LISTED;
            plan.capacity = plan.capacity.min(array::MIN_LONE_KEY);
        }
        if site.extra_items.get() == 0 {
            // `next` takes any key below the capacity, and must refuse 3 for `{10, 20}`.
            plan.capacity = plan.capacity.min(items + 1);
        }
        plan
    }

    /// Runs a constructor's `NewTable`.
    #[inline]
    pub fn construct_table(&mut self, proto: Proto, template: usize) -> Result<Table, OutOfMemory> {
        let site = &proto.table_sites[template];
        let made = site.made.get();
        site.made.set(if made == FIRST_SAMPLES + SAMPLE_INTERVAL - 1 { FIRST_SAMPLES } else { made + 1 });
        match site.plan.get() {
            Some(plan) if made > FIRST_SAMPLES => Ok(Table::build(&mut self.memory, plan)),
            _ => self.learn_and_construct(proto, template),
        }
    }

    /// Adapts the plan to what the constructor's last sample has grown into.
    #[inline(never)]
    fn learn_and_construct(&mut self, proto: Proto, template: usize) -> Result<Table, OutOfMemory> {
        let site = &proto.table_sites[template];
        let items = proto.function().templates[template].items as usize;
        if let Some((last, _)) =
            site.last.get().filter(|&(_, collections)| collections == self.gc.collections)
        {
            // One big table among many small ones is soon forgotten.
            let adapt =
                |room: &Cell<u8>, used: usize| room.set((used as u8).max(room.get().saturating_sub(1)));
            let shape = &self.shapes[last.shape()];
            adapt(&site.extra_fields, (shape.keys().len() - shape.inline_count()).min(shape::MAX_SLOTS));
            let added = last.array_end().saturating_sub(items + 1);
            // A table that jumped past the room has had no use for it.
            let has_jumped = added > MAX_EXTRA_ITEMS && last.header.has(Header::SKIPPED);
            adapt(&site.extra_items, if has_jumped { 0 } else { added.min(MAX_EXTRA_ITEMS) });
        }
        let plan = self.table_plan(proto, template);
        site.plan.set((items <= MAX_INLINE_ITEMS).then_some(plan));
        let table = self.build_with_items(plan, items)?;
        site.last.set(Some((table, self.gc.collections)));
        Ok(table)
    }
}
