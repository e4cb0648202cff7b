//! Intervals of signed integers, and the orderings that two integers can be in.

use std::ops::BitAnd;

use crate::{Op, Width};

/// The integers from `min` to `max`, never none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub min: i64,
    pub max: i64,
}

impl Range {
    pub(crate) const FULL: Self = Self { min: i64::MIN, max: i64::MAX };

    pub(crate) fn exactly(value: i64) -> Self {
        Self { min: value, max: value }
    }

    pub(crate) fn up_to(max: i64) -> Self {
        Self { min: 0, max }
    }

    /// What an integer load of this width can give.
    pub(crate) fn of_width(width: Width) -> Self {
        if width.bytes() < 8 { Self::up_to((1 << (8 * width.bytes())) - 1) } else { Self::FULL }
    }

    /// The interval between exact results, or everything if one of them would wrap.
    fn spanning(results: &[i128]) -> Self {
        let bound = |value: Option<&i128>| i64::try_from(*value?).ok();
        bound(results.iter().min())
            .zip(bound(results.iter().max()))
            .map_or(Self::FULL, |(min, max)| Self { min, max })
    }

    fn corners(self, other: Self, op: impl Fn(i128, i128) -> i128) -> Self {
        let corners =
            [(self.min, other.min), (self.min, other.max), (self.max, other.min), (self.max, other.max)];
        Self::spanning(&corners.map(|(a, b)| op(a.into(), b.into())))
    }

    pub(crate) fn constant(self) -> Option<i64> {
        (self.min == self.max).then_some(self.min)
    }

    pub(crate) fn is_natural(self) -> bool {
        self.min >= 0
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// Disjoint ranges arise only in code that never runs, where any answer will do.
    pub(crate) fn intersect(self, other: Self) -> Self {
        Some(Self { min: self.min.max(other.min), max: self.max.min(other.max) })
            .filter(|r| r.min <= r.max)
            .unwrap_or(self)
    }

    pub(crate) fn plus(self, constant: i64) -> Self {
        self.apply(Op::Add, Self::exactly(constant))
    }

    /// The range of `self op other`.
    pub(crate) fn apply(self, op: Op, other: Self) -> Self {
        let count = other.constant().filter(|count| (0..64).contains(count));
        let all_bits =
            || Self::up_to(i64::MAX >> (self.max | other.max | 1).leading_zeros().saturating_sub(1));
        match (op, self.is_natural(), other.is_natural()) {
            (Op::Add, ..) => self.corners(other, |a, b| a + b),
            (Op::Sub, ..) => self.corners(other, |a, b| a - b),
            (Op::Mul, ..) => self.corners(other, |a, b| a * b),
            (Op::And, true, true) => Self::up_to(self.max.min(other.max)),
            (Op::And | Op::ShrU | Op::ShrS, true, _) if count.is_none() => Self::up_to(self.max),
            (Op::And, _, true) => Self::up_to(other.max),
            (Op::Or | Op::Xor, true, true) => all_bits(),
            (Op::Shl, ..) if count.is_some() => self.corners(other, |a, b| a << b),
            (Op::ShrS, ..) | (Op::ShrU, true, _) if count.is_some() => self.corners(other, |a, b| a >> b),
            (Op::ShrU, ..) => {
                count.filter(|&n| n > 0).map_or(Self::FULL, |n| Self::up_to(i64::MAX >> (n - 1)))
            }
            (Op::FloorDiv, ..) | (Op::UDiv, true, _) if other.min > 0 => {
                self.corners(other, i128::div_euclid)
            }
            (Op::FloorMod, ..) if other.min > 0 => Self::up_to(other.max - 1),
            _ => Self::FULL,
        }
    }

    /// The orderings that a member of `self` can have with one of `other`.
    pub(crate) fn orderings(self, other: Self) -> Orderings {
        let when = |holds: bool, bits: u8| if holds { bits } else { 0 };
        let (less, greater) = (self.min < other.max, self.max > other.min);
        let (both_natural, both_negative) = (self.max >= 0 && other.max >= 0, self.min < 0 && other.min < 0);
        let same_sign = both_natural || both_negative;
        Orderings(
            when(self.min <= other.max && other.min <= self.max, Orderings::EQUAL)
                | when(less && same_sign, Orderings::LESS_BELOW)
                | when(greater && same_sign, Orderings::GREATER_ABOVE)
                | when(self.min < 0 && other.max >= 0, Orderings::LESS_ABOVE)
                | when(self.max >= 0 && other.min < 0, Orderings::GREATER_BELOW),
        )
    }

    /// What is left of `self`, given that it is in one of the orderings with a member of `other`.
    pub(crate) fn constrain(self, orderings: Orderings, other: Self) -> Self {
        let gap = i64::from(orderings.0 & Orderings::EQUAL == 0);
        let (at_most, at_least) = (other.max.saturating_sub(gap), other.min.saturating_add(gap));
        let implies = |op| orderings.implies(Orderings::of(op));
        let implies_reverse = |op| orderings.reverse().implies(Orderings::of(op));
        let mut bounds = Self::FULL;
        if implies(Op::Le) {
            bounds.max = at_most;
        } else if implies(Op::LeU) && other.is_natural() {
            bounds = Self::up_to(at_most);
        }
        if implies_reverse(Op::Le) || implies_reverse(Op::LeU) && self.is_natural() && other.is_natural() {
            bounds.min = at_least;
        }
        match other.constant().filter(|_| gap == 1) {
            Some(excluded) if excluded == self.min => bounds.min = bounds.min.max(at_least),
            Some(excluded) if excluded == self.max => bounds.max = bounds.max.min(at_most),
            _ => {}
        }
        self.intersect(bounds)
    }
}

/// A set of the five ways in which two integers can compare: equal, or less or greater as signed numbers and at
/// once below or above as unsigned ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Orderings(u8);

impl Orderings {
    // The bits are symmetric, so that swapping the operands reverses them.
    const LESS_BELOW: u8 = 1;
    const LESS_ABOVE: u8 = 2;
    const EQUAL: u8 = 4;
    const GREATER_BELOW: u8 = 8;
    const GREATER_ABOVE: u8 = 16;
    pub(crate) const ANY: Self = Self(31);

    /// Those in which an integer comparison holds.
    pub(crate) fn of(op: Op) -> Self {
        Self(match op {
            Op::Eq => Self::EQUAL,
            Op::Ne => Self::ANY.0 ^ Self::EQUAL,
            Op::Lt => Self::LESS_BELOW | Self::LESS_ABOVE,
            Op::Le => Self::LESS_BELOW | Self::LESS_ABOVE | Self::EQUAL,
            Op::LtU => Self::LESS_BELOW | Self::GREATER_BELOW,
            Op::LeU => Self::LESS_BELOW | Self::GREATER_BELOW | Self::EQUAL,
            _ => unreachable!("{op:?} is no integer comparison"),
        })
    }

    /// Those in which a comparison gives this answer.
    pub(crate) fn given(op: Op, holds: bool) -> Self {
        if holds { Self::of(op) } else { Self(Self::of(op).0 ^ Self::ANY.0) }
    }

    /// The same with the operands swapped.
    pub(crate) fn reverse(self) -> Self {
        Self(self.0.reverse_bits() >> 3)
    }

    pub(crate) fn implies(self, other: Self) -> bool {
        self & other == self
    }

    /// The answer that a comparison gives in all of these orderings, if they agree.
    pub(crate) fn decide(self, op: Op) -> Option<bool> {
        [true, false].into_iter().find(|&holds| self.implies(Self::given(op, holds)))
    }
}

impl BitAnd for Orderings {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Type, fold};

    const POINTS: [i64; 11] = [i64::MIN, i64::MIN + 1, -7, -1, 0, 1, 2, 9, 63, i64::MAX - 1, i64::MAX];

    /// Every range between two points, with each point in it.
    fn members() -> impl Iterator<Item = (Range, i64)> {
        let ranges = POINTS.into_iter().flat_map(|min| POINTS.map(|max| Range { min, max }));
        ranges.flat_map(|range| {
            POINTS.into_iter().filter(move |&x| contains(range, x)).map(move |x| (range, x))
        })
    }

    fn contains(range: Range, value: i64) -> bool {
        (range.min..=range.max).contains(&value)
    }

    #[test]
    fn every_operation_covers_the_real_result() {
        for ((a, x), (b, y)) in members().flat_map(|first| members().map(move |second| (first, second))) {
            for &op in Op::ARITHMETIC {
                match (op.signature(), fold(op, x as u64, y as u64)) {
                    (Some(([Type::I64, _], Type::I64)), Some(result)) => {
                        assert!(contains(a.apply(op, b), result as i64), "{a:?} {op:?} {b:?}");
                    }
                    (Some(([Type::I64, _], Type::Bool)), Some(result)) => {
                        assert_ne!(a.orderings(b).decide(op), Some(result == 0), "{a:?} {op:?} {b:?}");
                        assert!(
                            contains(a.constrain(Orderings::given(op, result == 1), b), x),
                            "{a:?} {op:?} {b:?}"
                        );
                    }
                    _ => {}
                }
            }
        }
    }
}
