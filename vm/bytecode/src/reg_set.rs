//! A set of registers, as 256 bits.

use std::ops::{BitAnd, BitOr, BitOrAssign, Range, Sub};

use super::Reg;

/// A set of registers. `|`, `&` and `-` are union, intersection and difference.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegSet([u64; 4]);

impl RegSet {
    pub const EMPTY: Self = Self([0; 4]);

    #[inline]
    pub fn single(reg: Reg) -> Self {
        let mut set = Self::EMPTY;
        set.insert(reg);
        set
    }

    /// The registers in `range`. One that reaches beyond the last register includes the last.
    #[inline]
    pub fn range(range: Range<usize>) -> Self {
        let below = |end: usize| {
            Self(std::array::from_fn(|word| !u64::MAX.unbounded_shl(end.saturating_sub(64 * word) as u32)))
        };
        if range.is_empty() { Self::EMPTY } else { below(range.end) - below(range.start.min(255)) }
    }

    #[inline]
    pub fn contains(self, reg: Reg) -> bool {
        self.0[usize::from(reg / 64)] >> (reg % 64) & 1 != 0
    }

    #[inline]
    pub fn insert(&mut self, reg: Reg) {
        self.0[usize::from(reg / 64)] |= 1 << (reg % 64);
    }

    #[inline]
    pub fn remove(&mut self, reg: Reg) {
        self.0[usize::from(reg / 64)] &= !(1 << (reg % 64));
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    /// The members in ascending order.
    pub fn iter(mut self) -> impl Iterator<Item = Reg> {
        std::iter::from_fn(move || {
            let word = self.0.iter().position(|&bits| bits != 0)?;
            let reg = (64 * word as u32 + self.0[word].trailing_zeros()) as Reg;
            self.remove(reg);
            Some(reg)
        })
    }

    #[inline]
    fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|word| combine(self.0[word], other.0[word])))
    }
}

impl BitOr for RegSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.zip(other, u64::bitor)
    }
}

impl BitOrAssign for RegSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = self.bitor(other);
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.zip(other, u64::bitand)
    }
}

impl Sub for RegSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, |kept, removed| kept & !removed)
    }
}

impl std::fmt::Debug for RegSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_cross_words_and_stop_at_the_last_register() {
        let members = |range| RegSet::range(range).iter().collect::<Vec<_>>();
        assert_eq!(members(62..66), [62, 63, 64, 65]);
        assert_eq!(members(254..300), [254, 255]);
        assert_eq!(members(258..259), [255]);
        assert_eq!(members(300..300), []);
    }
}
