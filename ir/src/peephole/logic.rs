//! Rules for comparisons, booleans and selects.

use crate::{Graph, NodeId, Op, Type, fold};

/// A unary operation has `b == a`. A commutative one has its constant in `b`.
pub(super) fn simplified(graph: &mut Graph, op: Op, a: NodeId, b: NodeId) -> Option<NodeId> {
    match op {
        Op::Not => negation(graph, a),
        Op::BoolAnd | Op::BoolOr => match graph.as_bool(b) {
            Some(constant) => Some(if constant == (op == Op::BoolAnd) { a } else { b }),
            None => (a == b).then_some(a),
        },
        Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::LtU | Op::LeU => {
            compare_choice(graph, op, a, b).or_else(|| comparison(graph, op, a, b))
        }
        _ => None,
    }
}

fn negation(graph: &mut Graph, a: NodeId) -> Option<NodeId> {
    let opposite = match graph.op(a) {
        Op::Not => return Some(graph.input(a, 0)),
        op => op.opposite()?,
    };
    Some(graph.make(opposite, &[graph.input(a, 1), graph.input(a, 0)]))
}

fn comparison(graph: &mut Graph, op: Op, a: NodeId, b: NodeId) -> Option<NodeId> {
    if a == b {
        return Some(graph.bool(matches!(op, Op::Eq | Op::Le | Op::LeU)));
    }
    let ((x, c), (y, d)) = (graph.split_constant(a), graph.split_constant(b));
    Some(match (op, graph.as_int(a), graph.as_int(b)) {
        (Op::LtU, _, Some(0)) | (Op::Lt, _, Some(i64::MIN)) | (Op::Lt, Some(i64::MAX), _) => {
            graph.bool(false)
        }
        (Op::LeU, Some(0), _) | (Op::Le, Some(i64::MIN), _) | (Op::Le, _, Some(i64::MAX)) => graph.bool(true),
        (Op::Eq | Op::Ne, ..) if x == y => graph.bool((c == d) == (op == Op::Eq)),
        (Op::Eq | Op::Ne, ..) if c == 0 && d == 0 && graph.are_distinct_objects(a, b) => {
            graph.bool(op == Op::Ne)
        }
        _ => return None,
    })
}

/// A comparison of a constant with one of two constants only asks which of them was chosen.
fn compare_choice(graph: &mut Graph, op: Op, a: NodeId, b: NodeId) -> Option<NodeId> {
    let (condition, results) = match (graph.constant_bits(a), graph.constant_bits(b)) {
        (Some(a), _) => {
            choice(graph, b).map(|(condition, values)| (condition, values.map(|b| fold(op, a, b))))?
        }
        (_, Some(b)) => {
            choice(graph, a).map(|(condition, values)| (condition, values.map(|a| fold(op, a, b))))?
        }
        _ => return None,
    };
    let [if_true, if_false] = results.map(|result| graph.bool(result == Some(1)));
    Some(graph.make(Op::Select, &[condition, if_true, if_false]))
}

/// The condition of a node that is one of two constants, and those constants, the true one first.
fn choice(graph: &Graph, node: NodeId) -> Option<(NodeId, [u64; 2])> {
    match (graph.op(node), graph.inputs(node)) {
        (Op::BoolToInt, &[condition]) => Some((condition, [1, 0])),
        (Op::Select, &[condition, a, b]) => {
            Some((condition, [graph.constant_bits(a)?, graph.constant_bits(b)?]))
        }
        _ => None,
    }
}

pub(super) fn select(graph: &mut Graph, condition: NodeId, a: NodeId, b: NodeId) -> Option<NodeId> {
    let same_test = |node| graph.op(node) == Op::Select && graph.input(node, 0) == condition;
    Some(match (graph.op(condition), graph.op(a), graph.op(b)) {
        _ if a == b => a,
        (Op::Bool(true), ..) | (.., Op::Undef(_)) => a,
        (Op::Bool(false), ..) | (_, Op::Undef(_), _) => b,
        (Op::Not, ..) => graph.make(Op::Select, &[graph.input(condition, 0), b, a]),
        (_, Op::Int(1), Op::Int(0)) => graph.make(Op::BoolToInt, &[condition]),
        (_, Op::Bool(true), _) => graph.make(Op::BoolOr, &[condition, b]),
        (_, _, Op::Bool(false)) => graph.make(Op::BoolAnd, &[condition, a]),
        (_, Op::Bool(false), _) | (_, _, Op::Bool(true)) => {
            debug_assert_eq!(graph.ty(a), Type::Bool);
            let negated = graph.make(Op::Not, &[condition]);
            match graph.as_bool(a) {
                Some(false) => graph.make(Op::BoolAnd, &[negated, b]),
                _ => graph.make(Op::BoolOr, &[negated, a]),
            }
        }
        _ if same_test(a) => graph.make(Op::Select, &[condition, graph.input(a, 1), b]),
        _ if same_test(b) => graph.make(Op::Select, &[condition, a, graph.input(b, 2)]),
        _ => return None,
    })
}
