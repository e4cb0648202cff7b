//! Strength reduction: turns multiples of a counter into counters, and tests a counter after its step.
//!
//! ```text
//! before                          after
//! i = phi(first, i + 1)           i = phi(first, i + 1)
//! x = t[i * n + j]                k = phi(first * n + j, k + n)
//! if i < last: repeat             x = t[k]
//!                                 if i + 1 != last + 1: repeat
//! ```
//!
//! With the first test, the old and the new counter are both live at the branch. That needs a move on the back
//! edge, and so a second jump in each iteration. The new test is exact even if `last + 1` wraps. It hides the
//! counter's range, so this pass comes after those that count trips. Shifts stay: an address or a `lea` absorbs them.

use super::{Context, Pass};
use crate::loops::{Affine, Body, Check, Invariance, Shape, marked_loops};
use crate::{Cfg, Graph, NodeId, Op, Type};

pub(super) const PASS: Pass = Pass {
    name: "reduce-strength",
    summary: "turns multiples of a loop's counter into counters",
    optional: true,
    run,
};

/// Each new counter takes a register for the whole loop.
const MAX_COUNTERS: usize = 3;

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(cfg) = marked_loops(graph) else { return };
    for id in cfg.loops().filter(|&id| cfg[id].is_innermost) {
        if graph.must_stop() {
            return;
        }
        let (shape, body) = (Shape::new(graph, &cfg, id), Body::new(graph, cfg[id].node));
        let added = add_counters(graph, &body);
        if shape.bottom_test(graph).is_some_and(|test| test_after_step(graph, &cfg, &body, test)) || added {
            context.changed();
        }
    }
}

/// Replaces products that advance by an invariant step by phis. Returns whether there were any.
fn add_counters(graph: &mut Graph, body: &Body) -> bool {
    let mut invariance = Invariance::new(graph, body);
    let mut counters: Vec<(NodeId, Affine)> = Vec::new();
    for &product in body.nodes.iter().filter(|&&node| graph.op(node) == Op::Mul) {
        // The counter stands for as much of the sum around the product as it can.
        let is_sum =
            |node| matches!(graph.op(node), Op::Add | Op::Sub) && graph.split_constant(node).0 == node;
        let only_sum = |&node: &NodeId| {
            let mut users = graph.users(node).filter(|&user| graph.ty(user) != Type::State);
            users.next().filter(|&user| is_sum(user) && users.next().is_none())
        };
        let linear = |node| Some((node, Affine::of(graph, &mut invariance, node)?));
        let counter = std::iter::successors(Some(product), only_sum).map_while(linear).last();
        let is_simple = |(_, value): &(NodeId, Affine)| {
            let mut factors = value.start.factors().chain(value.step.factors());
            !value.is_invariant() && factors.all(|factor| !body.contains(factor))
        };
        counters.extend(counter.filter(is_simple));
    }
    counters.truncate(MAX_COUNTERS);
    for (node, value) in &counters {
        if graph.is_live(*node) {
            graph.inherit_origin(*node);
            let (start, step) = (value.start.emit(graph), value.step.emit(graph));
            let counter = graph.add(Op::Phi(Type::I64), &[body.header, start]);
            let next = graph.add(Op::Add, &[counter, step]);
            graph.push_input(counter, next);
            graph.replace(*node, counter);
        }
    }
    !counters.is_empty()
}

/// Turns the bottom test `counter < limit` into `next != end`. Returns whether it has that form.
fn test_after_step(graph: &mut Graph, cfg: &Cfg, body: &Body, test: Check) -> bool {
    let (condition, holds) = test.plain_condition(graph);
    let (low, high) = match (graph.op(condition), holds, graph.inputs(condition)) {
        (Op::Lt, true, &[low, high]) | (Op::Le, false, &[high, low]) => (low, high),
        _ => return false,
    };
    let (counter, limit, step) = if body.contains(low) { (low, high, 1) } else { (high, low, -1) };
    if !graph.is_phi_of(counter, body.header) || body.contains(limit) {
        return false;
    }
    let (first, next) = (graph.entry_value(counter), graph.back_value(counter));
    if graph.split_constant(next) != (counter, step) {
        return false;
    }
    graph.inherit_origin(test.node);
    // A counter that starts beyond its limit stops at once.
    let (low, high) = if step > 0 { (first, limit) } else { (limit, first) };
    let in_order = if is_known_at_most(graph, cfg, body.header, low, high) {
        graph.bool(true)
    } else {
        graph.make(Op::Le, &[low, high])
    };
    let last = graph.make(Op::Select, &[in_order, limit, first]);
    let end = graph.make_with_int(Op::Add, last, step);
    let condition = graph.make(if test.expected(graph) { Op::Ne } else { Op::Eq }, &[next, end]);
    graph.set_input(test.node, 1, condition);
    true
}

/// Whether a test above the loop shows `low <= high`: that for zero trips, or that of a peeled iteration.
fn is_known_at_most(graph: &Graph, cfg: &Cfg, header: NodeId, low: NodeId, high: NodeId) -> bool {
    let is_known = |op, operands: [NodeId; 2], value: bool| {
        graph.find(op, &operands).into_iter().flat_map(|condition| graph.users(condition)).any(|user| {
            let passed = match graph.op(user) {
                Op::Guard { .. } if value => user,
                Op::Branch(_) => graph.arm(user, value),
                _ => return false,
            };
            cfg.knows(passed) && cfg.dominates(passed, header)
        })
    };
    let is_below = |a, b| is_known(Op::Lt, [a, b], true) || is_known(Op::Le, [b, a], false);
    let stepped = |node, step| match graph.as_int(node) {
        Some(constant) => graph.find(Op::Int(constant.wrapping_sub(step)), &[]),
        None => {
            Some(graph.split_constant(node)).filter(|&(_, added)| added == step).map(|(before, _)| before)
        }
    };
    is_known(Op::Le, [low, high], true)
        || is_known(Op::Lt, [high, low], false)
        || stepped(low, 1).is_some_and(|before| is_below(before, high))
        || stepped(high, -1).is_some_and(|before| is_below(low, before))
}
