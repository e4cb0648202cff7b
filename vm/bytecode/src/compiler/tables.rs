//! Helpers for the vectors that the compiler works in, and reuses.

/// The entry for `index` in a table that grows on demand.
#[inline]
pub(super) fn slot<T: Clone + Default>(table: &mut Vec<T>, index: u32) -> &mut T {
    /// Indices come in rising order, so growing by more than one saves most calls.
    const SLACK: usize = 32;
    let index = index as usize;
    if index >= table.len() {
        table.resize(index + SLACK, T::default());
    }
    &mut table[index]
}

/// Moves the items of a table into a vector of their exact size. A large table is given away
/// instead, so that it never exists twice.
#[inline]
pub(super) fn hand_over<T>(table: &mut Vec<T>) -> Vec<T> {
    const MAX_COPIED: usize = 4096;
    if table.is_empty() {
        return Vec::new();
    }
    if table.len() > MAX_COPIED {
        table.shrink_to_fit();
        return std::mem::take(table);
    }
    let mut items = Vec::with_capacity(table.len());
    items.append(table);
    items
}

/// The bytes that the items take. Spare capacity is not counted: the system has not supplied it yet.
pub(super) fn memory<T>(items: &[T]) -> usize {
    size_of_val(items)
}

/// What `count` entries of type `T` take in a hash table, which may be half empty.
pub(super) fn hashed_memory<T>(count: usize) -> usize {
    2 * count * size_of::<T>()
}
