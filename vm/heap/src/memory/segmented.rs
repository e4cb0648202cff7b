//! A list for the collector's bookkeeping, which can get as long as the heap has objects.

use std::ops::{Index, IndexMut};

const SEGMENT_LENGTH: usize = 4096;

/// A vector in segments. Copying millions of items to a larger buffer would be a long pause, so it
/// never does that. It frees each segment that it no longer needs.
pub(crate) struct Segmented<T> {
    full: Vec<Vec<T>>,
    /// The items after those. The first segment starts small, for most lists stay short.
    last: Vec<T>,
}

impl<T> Default for Segmented<T> {
    fn default() -> Segmented<T> {
        Segmented { full: Vec::new(), last: Vec::new() }
    }
}

impl<T> Segmented<T> {
    pub(crate) fn len(&self) -> usize {
        self.full.len() * SEGMENT_LENGTH + self.last.len()
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.last.is_empty() && self.full.is_empty()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) {
        if self.last.len() == SEGMENT_LENGTH {
            self.begin_segment();
        }
        self.last.push(item);
    }

    #[cold]
    fn begin_segment(&mut self) {
        self.full.push(std::mem::replace(&mut self.last, Vec::with_capacity(SEGMENT_LENGTH)));
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<T> {
        if self.last.is_empty() {
            self.last = self.full.pop()?;
        }
        self.last.pop()
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<&T> {
        self.last.last().or_else(|| self.full.last()?.last())
    }

    #[inline]
    pub(crate) fn last_mut(&mut self) -> Option<&mut T> {
        self.last.last_mut().or_else(|| self.full.last_mut()?.last_mut())
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.full.iter().flatten().chain(&self.last)
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        if let Some(last) = self.full.drain((length / SEGMENT_LENGTH).min(self.full.len())..).next() {
            self.last = last;
        }
        self.last.truncate(length - self.full.len() * SEGMENT_LENGTH);
    }

    /// Gives up the room in a first segment for more than `capacity` items.
    pub(crate) fn shrink_to(&mut self, capacity: usize) {
        if self.full.is_empty() {
            self.last.shrink_to(capacity);
        }
    }
}

impl<T> Extend<T> for Segmented<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

impl<T> FromIterator<T> for Segmented<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Segmented<T> {
        let mut list = Segmented::default();
        list.extend(items);
        list
    }
}

impl<T> Index<usize> for Segmented<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        debug_assert!(index < self.len());
        &self.full.get(index / SEGMENT_LENGTH).unwrap_or(&self.last)[index % SEGMENT_LENGTH]
    }
}

impl<T> IndexMut<usize> for Segmented<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        debug_assert!(index < self.len());
        &mut self.full.get_mut(index / SEGMENT_LENGTH).unwrap_or(&mut self.last)[index % SEGMENT_LENGTH]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_like_a_vector_across_the_ends_of_segments() {
        let (mut list, mut model) = (Segmented::default(), Vec::new());
        for length in [1, 3, 2, 2, 0, 1].map(|segments| segments * SEGMENT_LENGTH) {
            for length in [length + 1, length, length.saturating_sub(1), length + 2] {
                list.extend(model.len()..length);
                model.extend(model.len()..length);
                list.truncate(length);
                model.truncate(length);
                assert!(list.iter().eq(&model) && (0..length).all(|index| list[index] == index));
                assert_eq!((list.pop(), list.pop()), (model.pop(), model.pop()));
                assert_eq!((list.len(), list.is_empty()), (model.len(), model.is_empty()));
                assert_eq!(list.last(), model.last());
            }
        }
    }
}
