//! The meaning of each arithmetic operation, on raw bits.

use crate::{Graph, NodeId, Op, Type};

/// Computes an operation that has a [`Op::signature`]. Floats are given by their bits, booleans as 0 or 1, and
/// a unary operation ignores `b`. Returns `None` for a division by zero and for any other operation.
pub fn fold(op: Op, a: u64, b: u64) -> Option<u64> {
    let (i, j) = (a as i64, b as i64);
    let (x, y) = (f64::from_bits(a), f64::from_bits(b));
    // Truncating division rounds up exactly when this holds. It runs only once `b` is known not to be zero.
    let rounds_up = || i.wrapping_rem(j) != 0 && (i ^ j) < 0;
    Some(match op {
        Op::FloorDiv | Op::FloorMod | Op::UDiv if b == 0 => return None,
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::And | Op::BoolAnd => a & b,
        Op::Or | Op::BoolOr => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << (b % 64),
        Op::ShrU => a >> (b % 64),
        Op::ShrS => (i >> (b % 64)) as u64,
        Op::MulHiU => ((u128::from(a) * u128::from(b)) >> 64) as u64,
        Op::FloorDiv => (i.wrapping_div(j) - i64::from(rounds_up())) as u64,
        Op::FloorMod => (i.wrapping_rem(j) + if rounds_up() { j } else { 0 }) as u64,
        Op::UDiv => a / b,
        Op::FAdd => (x + y).to_bits(),
        Op::FSub => (x - y).to_bits(),
        Op::FMul => (x * y).to_bits(),
        Op::FDiv => (x / y).to_bits(),
        Op::FNeg => (-x).to_bits(),
        Op::FAbs => x.abs().to_bits(),
        Op::FSqrt => x.sqrt().to_bits(),
        Op::FFloor => x.floor().to_bits(),
        Op::FCeil => x.ceil().to_bits(),
        Op::IntToFloat => (i as f64).to_bits(),
        Op::FloatToInt => x as i64 as u64,
        Op::FloatToSingle => (x as f32).to_bits().into(),
        Op::SingleToFloat => f64::from(f32::from_bits(a as u32)).to_bits(),
        Op::FloatToBits | Op::BitsToFloat | Op::BoolToInt => a,
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::Lt => (i < j).into(),
        Op::Le => (i <= j).into(),
        Op::LtU => (a < b).into(),
        Op::LeU => (a <= b).into(),
        Op::FEq => (x == y).into(),
        Op::FLt => (x < y).into(),
        Op::FLe => (x <= y).into(),
        Op::Not => a ^ 1,
        _ => return None,
    })
}

impl Graph {
    /// The bits of an integer, float or boolean constant.
    pub fn constant_bits(&self, node: NodeId) -> Option<u64> {
        match self.op(node) {
            Op::Int(value) => Some(value as u64),
            Op::Float(bits) => Some(bits),
            Op::Bool(value) => Some(value.into()),
            _ => None,
        }
    }

    /// The constant of a type with these bits.
    pub(crate) fn constant(&mut self, ty: Type, bits: u64) -> NodeId {
        match ty {
            Type::F64 => self.intern(Op::Float(bits), &[]),
            Type::Bool => self.bool(bits != 0),
            _ => self.int(bits as i64),
        }
    }
}
