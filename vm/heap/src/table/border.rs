//! The length of a table: a *border*, which is a key that has a value while the next one has none.
//!
//! A table with holes has several borders, and the manual allows any. Programs nevertheless rely on
//! the one that PUC Lua and LuaJIT both find. Those two start their search from the size of the
//! array part, so this module works out the size that their array would have, the *span*.

use super::Table;
use crate::memory::Header;
use crate::value::Tag;

/// The elements of longer arrays are not counted, so that `#` stays quick. They are taken to be dense.
const MAX_COUNTED: usize = u64::BITS as usize;

impl Table {
    /// A border, as `#` gives it without metamethods.
    #[inline(always)]
    pub fn raw_len(self) -> i64 {
        let last = self.array_end().saturating_sub(1) as i64;
        if self.kinds().contains(Tag::Nil) {
            self.border_among_holes(last as usize)
        } else if self.dict().is_some_and(|dict| dict.has_int_keys()) {
            self.border_from(last)
        } else {
            last
        }
    }

    #[inline(always)]
    fn has_item(self, key: i64) -> bool {
        key == 0 || !self.get_int(key).is_nil()
    }

    fn border_among_holes(self, last: usize) -> i64 {
        // An array that was filled out of order has had holes, and may have none now.
        if last <= MAX_COUNTED
            && self.dict().is_none()
            && self.used_tags().iter().skip(1).all(|&tag| tag != Tag::Nil)
        {
            return last as i64;
        }
        let span = self.span(last) as i64;
        if span == last as i64
            && self.dict().is_none()
            && self.element(span).is_some_and(|item| !item.is_nil())
        {
            return span;
        }
        if self.has_item(span) {
            self.border_from(span)
        } else if self.has_item(span - 1) {
            span - 1
        } else {
            self.bisect(0, span)
        }
    }

    /// A list spans exactly its values. Any other array spans the largest power of two of which
    /// more than half the keys are in use, or were before they were cleared.
    fn span(self, last: usize) -> usize {
        let has_skipped = self.header.has(Header::SKIPPED);
        if self.header.has(Header::LISTED) && !has_skipped {
            return last;
        }
        if !has_skipped || last > MAX_COUNTED {
            return last.next_power_of_two();
        }
        let items = self.used_tags()[1..].iter().rev();
        let used = items.fold(0u64, |bits, &tag| bits << 1 | u64::from(tag != Tag::Nil));
        let is_dense = |&span: &usize| (used << (MAX_COUNTED - span)).count_ones() as usize > span / 2;
        (0..=MAX_COUNTED.ilog2()).rev().map(|power| 1 << power).find(is_dense).unwrap_or(0)
    }

    /// A border at or after `start`, which is zero or has a value.
    fn border_from(self, start: i64) -> i64 {
        let (mut set, mut probe) = (start, start + 1);
        while self.has_item(probe) {
            if probe == i64::MAX {
                // Only a table built to defeat doubling gets here.
                return (start..).find(|&key| !self.has_item(key + 1)).unwrap_or(probe);
            }
            (set, probe) = (probe, probe.saturating_mul(2));
        }
        self.bisect(set, probe)
    }

    /// A border from `set`, which is zero or has a value, up to `unset`, which has none.
    fn bisect(self, mut set: i64, mut unset: i64) -> i64 {
        while unset - set > 1 {
            let middle = set + (unset - set) / 2;
            *(if self.has_item(middle) { &mut set } else { &mut unset }) = middle;
        }
        set
    }
}
