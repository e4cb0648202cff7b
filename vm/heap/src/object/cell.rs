//! The cell of a captured local, shared by the closures that use it.

use std::cell::Cell;

use crate::memory::{Gc, Header};
use crate::value::{Tag, Value};
use crate::watch::{Stability, Watch};
use crate::{Field, Heap, field};

#[repr(C)]
pub struct CellObject {
    header: Header,
    tag: Cell<Tag>,
    pub stability: Cell<Stability>,
    bits: Cell<u64>,
}

impl CellObject {
    pub const TAG: Field<Tag> = field!(CellObject, tag);
    pub const STABILITY: Field<Stability> = field!(CellObject, stability);
    pub const BITS: Field<u64> = field!(CellObject, bits);
}

pub type VarCell = Gc<CellObject>;

impl VarCell {
    #[inline(always)]
    pub fn get(self) -> Value {
        Value { bits: self.bits.get(), tag: self.tag.get() }
    }
}

impl Heap {
    #[inline(always)]
    pub fn new_cell(&mut self, value: Value) -> VarCell {
        let cell = CellObject {
            header: Header::with(Header::CELL),
            tag: value.tag.into(),
            // Its first value counts as a change, unless that is still to come.
            stability: Stability::initial(value).into(),
            bits: value.bits.into(),
        };
        self.memory.place(cell, 0)
    }

    #[inline(always)]
    pub fn set_cell(&mut self, cell: VarCell, value: Value) {
        if !cell.stability.get().is_mutable() && !cell.get().is_identical(value) {
            self.note_change(&cell.stability, Watch::Cell(cell));
        }
        cell.tag.set(value.tag);
        cell.bits.set(value.bits);
        self.memory.barrier(cell, value);
    }
}
