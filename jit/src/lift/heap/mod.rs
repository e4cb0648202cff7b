//! The part of the lifter that asks the heap.
//!
//! An answer that may stop being true, such as the value of a variable, is recorded among the code's
//! *assumptions*: the heap then invalidates the code when it changes. Nothing else in the lifter has
//! the [`Heap`], so no such answer can be had without its assumption.
//!
//! A few methods change how the heap represents something. No Lua code can tell.

mod tables;

use std::rc::Rc;

use hashbrown::HashMap;
use moontide_heap::object::SharedCell;
use moontide_heap::table::ShapeId;
use moontide_heap::watch::{Assumptions, Watch};
use moontide_heap::{Heap, Names, Proto, Str, Value, VarCell};

use crate::unit::Tables;

/// The heap as one round of lifting sees it, and all that the code has come to depend on there.
pub(super) struct HeapBroker<'a> {
    heap: &'a mut Heap,
    assumptions: Rc<Assumptions>,
    /// The objects in the code, in order and by address.
    objects: Vec<Value>,
    by_address: HashMap<u64, Value>,
    shapes: Vec<ShapeId>,
}

impl<'a> HeapBroker<'a> {
    pub(super) fn new(heap: &'a mut Heap) -> HeapBroker<'a> {
        let assumptions = heap.new_assumptions();
        HeapBroker { heap, assumptions, objects: Vec::new(), by_address: HashMap::new(), shapes: Vec::new() }
    }

    /// Whether all answers so far are still true. Preparing for a store can break an earlier one.
    pub(super) fn assumptions_hold(&self) -> bool {
        self.assumptions.hold()
    }

    /// Puts the objects and shapes of the code in `tables`, and returns its assumptions.
    pub(super) fn finish(self, tables: &mut Tables) -> Rc<Assumptions> {
        (tables.objects, tables.shapes) = (self.objects, self.shapes);
        self.assumptions
    }

    /// Makes the code refer to `value`, and so die with it.
    pub(super) fn hold(&mut self, value: Value) {
        debug_assert!(!self.heap.is_found_dead(value), "a profile has led to a dead object");
        if value.is_reference() && self.by_address.insert(value.bits(), value).is_none() {
            self.heap.memory.promote(value);
            self.objects.push(value);
        }
    }

    /// Makes the code die with `shape`, whose id may afterwards be given to another.
    pub(super) fn hold_shape(&mut self, shape: ShapeId) {
        debug_assert!(self.heap.is_shape_live(shape), "a profile has led to a dead shape");
        if !self.shapes.contains(&shape) {
            self.shapes.push(shape);
        }
    }

    /// The object at `address`, if the code holds one there.
    pub(super) fn held_at(&self, address: u64) -> Option<Value> {
        self.by_address.get(&address).copied()
    }

    pub(super) fn names(&self) -> &Names {
        &self.heap.names
    }

    pub(super) fn intern(&mut self, name: &str) -> Str {
        self.heap.intern(name)
    }

    /// Whether two different variables may share a cell.
    pub(super) fn has_joined_upvalues(&self) -> bool {
        self.heap.has_joined_upvalues
    }

    /// Lets the code take the cells of a closure of `proto` to be fixed. The first join in a VM breaks all code anyway.
    pub(super) fn rely_on_upvalues(&mut self, proto: Proto) {
        if self.heap.has_joined_upvalues {
            self.heap.assume(&self.assumptions, Watch::Upvalues(proto));
        }
    }

    /// The cell that all closures of `proto` have for an upvalue, if that can be relied on.
    pub(super) fn shared_cell(&mut self, proto: Proto, index: u8) -> Option<VarCell> {
        let SharedCell::Same(cell) = proto.shared_cells[usize::from(index)].get() else { return None };
        self.heap.assume(&self.assumptions, Watch::Capture(proto, index));
        Some(cell)
    }

    /// The value in a cell, if it can be relied on.
    pub(super) fn constant_cell(&mut self, cell: VarCell) -> Option<Value> {
        self.heap.assume_cell(&self.assumptions, cell)
    }

    /// Lets the code store in `cell` without looking for watchers.
    pub(super) fn make_cell_mutable(&mut self, cell: VarCell) {
        self.heap.make_cell_mutable(cell);
    }

    /// Declares that the code makes closures of `proto` with this cell for an upvalue, or with any.
    pub(super) fn note_capture(&mut self, proto: Proto, index: usize, cell: Option<VarCell>) {
        self.heap.note_capture(proto, index, cell);
    }
}
