//! The keys of each shape, at an address that compiled code can work out from the shape's id.
//!
//! With it, one test shows that a table has a key in some slot, however many shapes have it there.

use std::cell::Cell;

use super::{Fields, Shape, ShapeId};
use crate::object::Str;
use crate::{Field, field};

/// The keys of one shape: those of its inline slots, then those of its overflow buffer. A shape whose
/// slots may not be stored in lists none.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KeyList {
    keys: *const Str,
    inline: u32,
    overflow: u32,
}

impl KeyList {
    pub const KEYS: Field<*const Str> = field!(KeyList, keys);
    pub const INLINE: Field<u32> = field!(KeyList, inline);
    pub const OVERFLOW: Field<u32> = field!(KeyList, overflow);

    const EMPTY: KeyList = KeyList { keys: std::ptr::null(), inline: 0, overflow: 0 };

    fn of(shape: &Shape) -> KeyList {
        let Fields::Slots { keys, sealed: false, .. } = &shape.fields else { return KeyList::EMPTY };
        let (inline, overflow) = shape.slot_counts();
        KeyList { keys: keys.as_ptr(), inline: inline as u32, overflow: overflow as u32 }
    }
}

/// A [`KeyList`] for each shape id below [`Directory::CAPACITY`]. It never moves, since code embeds its
/// address. The list of a freed shape dangles, but no table leads there.
pub struct Directory(Box<[Cell<KeyList>]>);

impl Directory {
    pub const CAPACITY: usize = 1 << 13;

    pub(super) fn new(shapes: &[Shape]) -> Directory {
        let lists = shapes.iter().map(KeyList::of).chain(std::iter::repeat(KeyList::EMPTY));
        Directory(lists.take(Directory::CAPACITY).map(Cell::new).collect())
    }

    pub(super) fn enter(&self, id: ShapeId, shape: &Shape) {
        if let Some(list) = self.0.get(id.0 as usize) {
            list.set(KeyList::of(shape));
        }
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }
}
