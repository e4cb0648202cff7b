//! Turns division by a constant into multiplication, and uses ranges to drop the work that floor division does
//! for negative operands.
//!
//! ```text
//! before                    after
//! guard (lt_u x, 100)       guard (lt_u x, 100)
//! q = floor_div x, 7        q = mul_hi_u x, 0x2492492492492493
//! ```
//!
//! Ranges are those at the place where the scheduler would put the node, which all its uses come after. Above the
//! tests that give those ranges, its *premises*, the cheaper form may have any value. So a load or division that
//! is computed from it must depend on them, even if it was safe for every true quotient.

use foldhash::HashMap;

use super::{Context, Pass};
use crate::facts::{Facts, Range};
use crate::schedule::place;
use crate::{Cfg, Graph, NodeId, NodeMap, Nodes, Op, floating_postorder};

pub(super) const PASS: Pass = Pass {
    name: "reduce-division",
    summary: "replaces divisions by cheaper arithmetic",
    optional: true,
    run,
};

/// What is known about the operands of a division, and the control nodes from which that follows.
struct Operands {
    dividend: Range,
    divisor: Range,
    premises: Nodes,
}

fn run(graph: &mut Graph, context: &mut Context) {
    let divisions = graph.nodes_where(|op| matches!(op, Op::FloorDiv | Op::FloorMod | Op::UDiv));
    if divisions.is_empty() {
        return;
    }
    let cfg = graph.cfg();
    let floating = floating_postorder(graph, &cfg);
    let operands = find_ranges(graph, &cfg, &floating, divisions);
    let can_fault = can_cause_faults(graph, &floating);

    let mut premises = NodeMap::new(graph, Nodes::new());
    let mut replacements = Vec::new();
    for node in floating {
        if graph.must_stop() {
            return;
        }
        let mut needed = Nodes::new();
        if can_fault[node] {
            needed.extend(graph.inputs(node).iter().flat_map(|&input| &premises[input]).copied());
            needed.sort_unstable();
            needed.dedup();
        }
        if graph.op(node).first_dependency().is_some() {
            needed.iter().for_each(|&premise| graph.add_dependency(node, premise));
        }
        if let Some(known) = operands.get(&node) {
            graph.inherit_origin(node);
            if let Some(cheaper) = reduce(graph, node, known.dividend, known.divisor) {
                replacements.push((node, cheaper));
                needed.extend_from_slice(&known.premises);
            }
        }
        premises[node] = needed;
    }
    for (node, cheaper) in replacements {
        graph.replace(node, graph.resolve(cheaper));
        context.changed();
    }
}

fn find_ranges(
    graph: &Graph,
    cfg: &Cfg,
    floating: &[NodeId],
    mut divisions: Vec<NodeId>,
) -> HashMap<NodeId, Operands> {
    let places = place(graph, cfg, floating);
    divisions.sort_by_key(|&node| cfg.order(places[node]));
    let mut facts = Facts::new(graph, cfg);
    let mut operands = HashMap::default();
    for block in cfg.dominator_preorder() {
        facts.enter(block);
        for &control in cfg.controls(block) {
            facts.pass(graph, control);
            let first = divisions.partition_point(|&node| cfg.order(places[node]) < cfg.order(control));
            for &node in divisions[first..].iter().take_while(|&&node| places[node] == control) {
                let mut premises = Nodes::new();
                let [dividend, divisor] = [0, 1].map(|index| {
                    let range = facts.range(graph, graph.input(node, index));
                    premises.extend_from_slice(&facts.provers);
                    range
                });
                operands.insert(node, Operands { dividend, divisor, premises });
            }
        }
    }
    operands
}

/// Marks the loads and divisions, and the floating nodes that they are computed from.
fn can_cause_faults(graph: &Graph, floating: &[NodeId]) -> NodeMap<bool> {
    let mut marked = NodeMap::new(graph, false);
    for &node in floating.iter().rev() {
        marked[node] =
            graph.op(node).first_dependency().is_some() || graph.users(node).any(|user| marked[user]);
    }
    marked
}

fn reduce(graph: &mut Graph, node: NodeId, dividend: Range, divisor: Range) -> Option<NodeId> {
    let (op, x, y) = (graph.op(node), graph.input(node, 0), graph.input(node, 1));
    let quotient = match graph.as_int(y).filter(|&d| d > 1) {
        _ if dividend.is_natural() && dividend.max < divisor.min => graph.int(0),
        Some(d) if dividend.is_natural() => natural_quotient(graph, x, dividend.max, d),
        // For negative x, floor(x / d) = !(!x / d).
        Some(d) if op != Op::UDiv => {
            let sign = graph.make_with_int(Op::ShrS, x, 63);
            let natural = graph.make(Op::Xor, &[x, sign]);
            let quotient = natural_quotient(graph, natural, dividend.max.max(!dividend.min), d);
            graph.make(Op::Xor, &[quotient, sign])
        }
        None if op == Op::FloorDiv && dividend.is_natural() && divisor.is_natural() => {
            // Not `make`, which might return a division that is about to be reduced under other premises.
            graph.add(Op::UDiv, &Nodes::from_slice(graph.inputs(node)))
        }
        _ => return None,
    };
    if op != Op::FloorMod {
        return Some(quotient);
    }
    let product = graph.make(Op::Mul, &[quotient, y]);
    Some(graph.make(Op::Sub, &[x, product]))
}

/// `x / d` for `0 <= x <= max` and `d > 1`.
fn natural_quotient(graph: &mut Graph, x: NodeId, max: i64, d: i64) -> NodeId {
    let (multiplier, shift) = reciprocal(max as u64, d as u64);
    let high = graph.make_with_int(Op::MulHiU, x, multiplier as i64);
    graph.make_with_int(Op::ShrU, high, shift.into())
}

/// The `m` and least `s` for which `x * m >> (64 + s)` is `x / d` whenever `x <= max < 2^63`.
///
/// With `m = ceil(2^(64 + s) / d)`, the product is too large by `x * (m * d - 2^(64 + s)) / d`, which is harmless
/// while it stays below `2^(64 + s) / d`. That holds at the latest for `2^s < d <= 2^(s + 1)`, where `m` still fits.
fn reciprocal(max: u64, d: u64) -> (u64, u32) {
    let exact = |shift: u32| {
        let power = 1u128 << (64 + shift);
        let multiplier = power.div_ceil(d.into());
        ((multiplier * u128::from(d) - power) * u128::from(max) < power).then_some((multiplier as u64, shift))
    };
    (0..63).find_map(exact).expect("the largest shift is always exact")
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn reciprocals_are_exact_around_multiples() {
        let limit = i64::MAX as u64;
        for d in (2..2000).chain([1_000_000_007, (1 << 32) + 1, (1 << 62) + 1, limit]) {
            for max in [255, u32::MAX.into(), limit] {
                let (multiplier, shift) = reciprocal(max, d);
                let last = max - max % d;
                for x in [0, d - 1, d, last.saturating_sub(1), last, max].into_iter().filter(|&x| x <= max) {
                    assert_eq!(
                        (u128::from(x) * u128::from(multiplier)) >> (64 + shift),
                        (x / d).into(),
                        "{x} / {d}"
                    );
                }
            }
        }
    }
}
