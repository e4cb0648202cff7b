//! Operations on 128-bit vectors of two 64-bit lanes.
//!
//! A vector has no element type: each operation reads the lanes as integers or as floats. A comparison gives a
//! *mask*, with all bits set in the lanes where it holds.

use std::fmt;

use crate::{Op, Type, fold};

/// The arithmetic that has a vector form. Each lane rounds exactly as the scalar operation does.
const LANEWISE: &[Op] = {
    use Op::*;
    &[
        Add, Sub, Mul, And, Or, Xor, Shl, ShrU, ShrS, FAdd, FSub, FMul, FDiv, FNeg, FAbs, FSqrt, FFloor,
        FCeil, Eq, Ne, Lt, Le, LtU, LeU, FEq, FLt, FLe,
    ]
};

/// An arithmetic operation that is applied to both lanes. A shift's count stays a scalar.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lanewise(u8);

impl Lanewise {
    /// The vector form of an operation, if it has one.
    pub fn of(op: Op) -> Option<Self> {
        LANEWISE.iter().position(|&other| other == op).map(|index| Self(index as u8))
    }

    /// What it does to each lane.
    pub fn scalar(self) -> Op {
        LANEWISE[usize::from(self.0)]
    }

    /// The types of its inputs.
    pub fn operands(self) -> &'static [Type] {
        match self.scalar() {
            Op::Shl | Op::ShrU | Op::ShrS => &[Type::V128, Type::I64],
            op => &[Type::V128; 2][..op.signature().map_or(0, |(operands, _)| operands.len())],
        }
    }

    /// Computes one lane, as [`fold`] does a scalar.
    pub fn fold(self, a: u64, b: u64) -> Option<u64> {
        let is_mask = self.scalar().signature()?.1 == Type::Bool;
        fold(self.scalar(), a, b).map(|bits| if is_mask { bits.wrapping_neg() } else { bits })
    }
}

impl fmt::Debug for Lanewise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scalar().fmt(f)
    }
}
