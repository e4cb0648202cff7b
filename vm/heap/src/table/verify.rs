//! The invariants of a table, as the heap verifier checks them.

use super::{Fields, Table, normalize};
use crate::Heap;
use crate::value::Tag;

impl Heap {
    pub(crate) fn verify_table(&self, table: Table) {
        let (end, capacity) = (table.array_end(), table.capacity.get() as usize);
        assert!(end <= capacity && (end == 0) == (capacity == 0), "an array ends at {end} of {capacity}");
        for tag in (1..end).map(|index| table.element_place(index).get().tag) {
            assert!(table.kinds().contains(tag), "an array's kinds leave out {tag:?}");
        }
        assert!(self.shapes.is_live(table.shape()), "a table's shape has been freed");
        let shape = &self.shapes[table.shape()];
        let agrees = match (&shape.fields, table.dict()) {
            (Fields::Slots { .. }, None) => shape.slot_counts().1 <= table.overflow.get().into(),
            (Fields::Dictionary, Some(dict)) => !dict.is_singleton(),
            (&Fields::Singleton(owner), Some(dict)) => dict.is_singleton() && owner == table,
            _ => false,
        };
        assert!(agrees, "a table is not in the form that its shape says");
        let Some(dict) = table.dict() else { return };
        let removed = &dict.entries()[..dict.removed_prefix()];
        assert!(removed.iter().all(|entry| entry.value().is_nil()), "a traversal would skip an entry");
        for entry in dict.entries().iter().filter(|entry| !entry.value().is_nil()) {
            let key = entry.key();
            assert!(key.tag != Tag::DeadKey && normalize(key).is_identical(key), "a key is not normalized");
            assert!(
                dict.find(key).is_some_and(|found| std::ptr::eq(found, entry)),
                "an entry cannot be found"
            );
            let is_in_place =
                key.as_int().is_none_or(|key| key as u64 >= capacity as u64 && dict.has_int_keys());
            assert!(is_in_place, "a dictionary hides an integer key");
        }
    }
}
