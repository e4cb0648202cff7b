//! Traversal, for `next` and `pairs`: the array from 1 on, then key zero, then the other keys in order
//! of insertion. A loop keeps its *position*, and so need not look its last key up.

use super::{Table, normalize};
use crate::Heap;
use crate::memory::Header;
use crate::value::{Unpacked, Value};

/// Traversal positions from here on are in the slots or the dictionary; those below, in the array.
const FIRST_FIELD_POSITION: u64 = 1 << 32;

impl Heap {
    /// The first entry at or after `position`, and the position after it. A traversal starts at 1.
    #[inline(always)]
    pub fn entry_at(&self, table: Table, mut position: u64) -> Option<(Value, Value, u64)> {
        while let Some(value) = table.element(position as i64) {
            if !value.is_nil() {
                return Some(((position as i64).into(), value, position + 1));
            }
            position = table.next_item(position as usize + 1) as u64;
        }
        self.field_at(table, position)
    }

    /// Key zero comes after the sequence, as programs written for other implementations expect.
    #[inline]
    fn field_at(&self, table: Table, position: u64) -> Option<(Value, Value, u64)> {
        if position < FIRST_FIELD_POSITION
            && let Some(value) = table.element(0).filter(|value| !value.is_nil())
        {
            return Some((0.into(), value, FIRST_FIELD_POSITION));
        }
        let first = position.saturating_sub(FIRST_FIELD_POSITION) as usize;
        let found = |index: usize, key: Value, value: Value| {
            (!value.is_nil()).then_some((key, value, FIRST_FIELD_POSITION + index as u64 + 1))
        };
        if let Some(dict) = table.dict() {
            let (entries, first) =
                (dict.entries(), if first == 0 { dict.skip_removed_prefix() } else { first });
            return (first..entries.len())
                .filter_map(|index| found(index, entries[index].key(), entries[index].value()))
                .find(|&(key, ..)| !self.is_found_dead(key));
        }
        let shape = &self.shapes[table.shape()];
        let keys = shape.keys();
        (first..keys.len())
            .find_map(|index| found(index, keys[index].into(), table.place(shape.slot(index)).get()))
    }

    /// Where a traversal goes on after `key`, unless the table never had that key.
    #[inline]
    pub fn position_after(&self, table: Table, key: Value) -> Option<u64> {
        // A table never has a whole float for a key, since it stores the integer.
        if normalize(key).tag != key.tag {
            return None;
        }
        let index = match (key.unpack(), table.dict()) {
            (Unpacked::Nil, _) => return Some(1),
            (Unpacked::Int(0), _) if table.capacity.get() != 0 => return Some(FIRST_FIELD_POSITION),
            (Unpacked::Int(key), _) if (key as u64) < table.capacity.get().into() => {
                return Some(key as u64 + 1);
            }
            (_, Some(dict)) if let Some(index) = dict.index_of(key) => index,
            // The traversal may have cleared the array, which has then shrunk past this key.
            (Unpacked::Int(1..), _) if table.header.has(Header::SHRUNK) => {
                return Some(table.capacity.get().into());
            }
            (Unpacked::Str(key), None) => self.shapes[table.shape()].position(key)?,
            _ => return None,
        };
        Some(FIRST_FIELD_POSITION + index as u64 + 1)
    }
}
