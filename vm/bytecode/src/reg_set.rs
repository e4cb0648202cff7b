//! A set of registers, as 256 bits.

use std::ops::{BitAnd, BitOr, BitOrAssign, Range, Sub};

use super::Reg;

/// A set of registers. `|`, `&` and `-` are union, intersection and difference.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegSet([u64; 4]);

/// For each register, and for the end, the set of all before it. Looking sets up is quicker than
/// making them: the processor stalls when it reads four words at once that were written one by one.
static BELOW: [RegSet; 257] = {
    let mut sets = [RegSet::EMPTY; 257];
    let mut reg = 0;
    while reg < 256 {
        sets[reg + 1] = sets[reg];
        sets[reg + 1].0[reg / 64] |= 1 << (reg % 64);
        reg += 1;
    }
    sets
};

impl RegSet {
    pub const EMPTY: Self = Self([0; 4]);

    #[inline]
    pub fn single(reg: Reg) -> Self {
        BELOW[usize::from(reg) + 1] - BELOW[usize::from(reg)]
    }

    /// The registers in `range`. One that reaches beyond the last register includes the last.
    #[inline]
    pub fn range(range: Range<usize>) -> Self {
        if range.is_empty() { Self::EMPTY } else { BELOW[range.end.min(256)] - BELOW[range.start.min(255)] }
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
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Reg> {
        // The words move down as they are used up, so that all four can stay in registers.
        let (mut words, mut first) = (self.0, 0);
        std::iter::from_fn(move || {
            while words[0] == 0 {
                if words[1] | words[2] | words[3] == 0 {
                    return None;
                }
                (words, first) = ([words[1], words[2], words[3], 0], first + 64);
            }
            let reg = (first + words[0].trailing_zeros()) as Reg;
            words[0] &= words[0] - 1;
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
