//! Rules for integer and float arithmetic. Float rules keep every result bit for bit.

use super::operands;
use crate::{Graph, NodeId, Op, Type, fold};

/// A unary operation has `b == a`. A commutative one has its constant in `b`.
pub(super) fn simplified(graph: &mut Graph, op: Op, a: NodeId, b: NodeId) -> Option<NodeId> {
    if let Some(simpler) = graph.as_int(b).and_then(|constant| with_constant(graph, op, a, constant)) {
        return Some(simpler);
    }
    Some(match (op, graph.op(a)) {
        (Op::Sub | Op::Xor, _) if a == b => graph.int(0),
        (Op::And | Op::Or, _) if a == b => a,
        (Op::Shl | Op::ShrU | Op::ShrS, Op::Int(0)) => a,
        (Op::Add, _) => return sum(graph, a, b).or_else(|| sum(graph, b, a)),
        (Op::Sub, _) => return difference(graph, a, b),
        (Op::FloatToBits, Op::BitsToFloat) | (Op::BitsToFloat, Op::FloatToBits) | (Op::FNeg, Op::FNeg) => {
            graph.input(a, 0)
        }
        (Op::FloatToBits, Op::Undef(_)) => graph.intern(Op::Undef(Type::I64), &[]),
        (Op::BitsToFloat, Op::Undef(_)) => graph.intern(Op::Undef(Type::F64), &[]),
        (Op::FAbs, Op::FAbs | Op::FNeg) => graph.make(op, &[graph.input(a, 0)]),
        (Op::FFloor | Op::FCeil, Op::IntToFloat | Op::FFloor | Op::FCeil) => a,
        (Op::FMul, _) if graph.as_float(b) == Some(2.0) => graph.make(Op::FAdd, &[a, a]),
        (Op::FMul, _) if graph.as_float(a) == Some(2.0) => graph.make(Op::FAdd, &[b, b]),
        (Op::FDiv, _) => {
            let reciprocal = graph.float(exact_reciprocal(graph.as_float(b)?)?);
            graph.make(Op::FMul, &[a, reciprocal])
        }
        _ => return None,
    })
}

fn with_constant(graph: &mut Graph, op: Op, a: NodeId, c: i64) -> Option<NodeId> {
    let log = i64::from(c.trailing_zeros());
    let power_of_two = c > 0 && c.count_ones() == 1;
    // The `(x, k)` of `a = x op k`.
    let nested = |graph: &Graph| operands(graph, a, op).and_then(|(x, k)| Some((x, graph.as_int(k)?)));
    Some(match (op, c) {
        (Op::Add | Op::Or | Op::Xor | Op::Shl | Op::ShrU | Op::ShrS, 0) | (Op::And, -1) => a,
        (Op::Mul | Op::And | Op::MulHiU, 0) | (Op::FloorMod, -1) => graph.int(0),
        (Op::Or, -1) => graph.int(-1),
        (Op::Sub, _) => graph.make_with_int(Op::Add, a, c.wrapping_neg()),
        (Op::Mul | Op::FloorDiv, -1) => {
            let zero = graph.int(0);
            graph.make(Op::Sub, &[zero, a])
        }
        (Op::Mul, _) if power_of_two => graph.make_with_int(Op::Shl, a, log),
        (Op::FloorDiv, _) if power_of_two => graph.make_with_int(Op::ShrS, a, log),
        (Op::UDiv, _) if power_of_two => graph.make_with_int(Op::ShrU, a, log),
        (Op::FloorMod, _) if power_of_two => graph.make_with_int(Op::And, a, c - 1),
        (Op::Shl | Op::ShrU | Op::ShrS, 0..64) => {
            match nested(graph).filter(|&(_, k)| (0..64).contains(&k))? {
                (x, k) if k + c < 64 || op == Op::ShrS => graph.make_with_int(op, x, (k + c).min(63)),
                _ => graph.int(0),
            }
        }
        (Op::Shl | Op::ShrU | Op::ShrS, _) => graph.make_with_int(op, a, c & 63),
        (Op::Add, _) if graph.op(a) == Op::Sub => {
            let minuend = graph.int(graph.as_int(graph.input(a, 0))?.wrapping_add(c));
            graph.make(Op::Sub, &[minuend, graph.input(a, 1)])
        }
        (Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor, _) => {
            let (x, k) = nested(graph)?;
            graph.make_with_int(op, x, fold(op, k as u64, c as u64)? as i64)
        }
        _ => return None,
    })
}

fn sum(graph: &mut Graph, a: NodeId, b: NodeId) -> Option<NodeId> {
    match operands(graph, a, Op::Sub)? {
        (x, y) if y == b => Some(x),
        (x, y) if graph.as_int(x) == Some(0) => Some(graph.make(Op::Sub, &[b, y])),
        _ => None,
    }
}

fn difference(graph: &mut Graph, a: NodeId, b: NodeId) -> Option<NodeId> {
    let ((x, c), (y, d)) = (graph.split_constant(a), graph.split_constant(b));
    if x == y {
        return Some(graph.int(c.wrapping_sub(d)));
    }
    if let Some(minuend) = graph.as_int(a).filter(|_| d != 0) {
        let minuend = graph.int(minuend.wrapping_sub(d));
        return Some(graph.make(Op::Sub, &[minuend, y]));
    }
    match (operands(graph, a, Op::Add), operands(graph, b, Op::Sub)) {
        (Some((x, y)), _) if x == b => Some(y),
        (Some((x, y)), _) if y == b => Some(x),
        (_, Some((x, y))) if x == a => Some(y),
        _ => None,
    }
}

/// Only a power of two has an exact reciprocal.
fn exact_reciprocal(x: f64) -> Option<f64> {
    let fraction = x.to_bits() & ((1 << (f64::MANTISSA_DIGITS - 1)) - 1);
    Some(1.0 / x).filter(|reciprocal| fraction == 0 && x.is_normal() && reciprocal.is_normal())
}
