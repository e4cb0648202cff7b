//! Removes guards and branches whose outcome follows from the tests above them and from the ranges of values.
//!
//! ```text
//! before                         after
//! c1 = guard (lt_u 3, n)         c1 = guard (lt_u 3, n)
//! c2 = guard (lt_u 2, n)
//! v3 = load [p + 16], c2         v3 = load [p + 16], c1
//! ```
//!
//! A value that a test found equal to a constant is replaced by it in stores, phis, calls and frame states, which
//! frees its register. It is never replaced in a condition: the guard would then be weaker than what its
//! dependents rely on.

use foldhash::HashMap;

use super::{Context, Pass};
use crate::facts::Facts;
use crate::{BlockId, Cfg, Edge, Graph, NodeId, Nodes, Op, Type};

pub(super) const PASS: Pass = Pass {
    name: "eliminate-conditions",
    summary: "removes tests that earlier tests or ranges decide",
    optional: true,
    run,
};

fn run(graph: &mut Graph, context: &mut Context) {
    let cfg = graph.cfg();
    let mut facts = Facts::new(graph, &cfg);
    // States already specialized to the current facts.
    let mut states = HashMap::default();
    for block in cfg.dominator_preorder() {
        facts.enter(block);
        for &node in cfg.controls(block) {
            if graph.must_stop() {
                return;
            }
            let mut changed = decide_test(graph, &mut facts, node) || drop_covered_guard(graph, &cfg, node);
            if !changed && !graph.op(node).starts_block() {
                for index in 1..graph.inputs(node).len() {
                    changed |= use_constant(graph, &facts, &mut states, node, index);
                }
            }
            facts.pass(graph, node);
            if graph.op(node).starts_block() || graph.tested_by(node).is_some() {
                states.clear();
            }
            if changed {
                context.changed();
            }
        }
        if let Some(edge) = graph.successor(cfg.last(block)).filter(|edge| graph.op(edge.user).is_join()) {
            for phi in graph.pinned(edge.user).collect::<Nodes>() {
                if use_constant(graph, &facts, &mut states, phi, edge.index() + 1) {
                    context.changed();
                }
            }
        }
    }
}

/// Gives a test whose outcome is known a constant condition, for the peepholes to remove.
fn decide_test(graph: &mut Graph, facts: &mut Facts, node: NodeId) -> bool {
    let index = match graph.op(node) {
        Op::Guard { .. } | Op::Branch(_) => 1,
        Op::Barrier => graph.inputs(node).len() - 1,
        _ => return false,
    };
    let condition = graph.input(node, index);
    let Some(holds) = facts.decide(graph, condition).filter(|_| graph.as_bool(condition).is_none()) else {
        return false;
    };
    let passed = match graph.op(node) {
        Op::Branch(_) => Some(graph.arm(node, holds)),
        _ => holds.then_some(node),
    };
    while let Some(edge) = passed.and_then(|passed| graph.uses_of_kind(passed, Edge::Dependency).next()) {
        graph.swap_remove_input(edge.user, edge.index());
        facts.provers.iter().for_each(|&prover| graph.push_input(edge.user, prover));
    }
    let constant = graph.bool(holds);
    graph.set_input(node, index, constant);
    true
}

/// Removes a guard if every path to it has passed some test of its condition, though no one test dominates it.
fn drop_covered_guard(graph: &mut Graph, cfg: &Cfg, guard: NodeId) -> bool {
    const MAX_BLOCKS: usize = 24;
    /// The guard itself, and a test on each of two paths.
    const MIN_USES: usize = 3;
    let Op::Guard { .. } = graph.op(guard) else { return false };
    let condition = graph.input(guard, 1);
    if !(MIN_USES..MAX_BLOCKS).contains(&graph.uses(condition).len()) || graph.op(condition).is_constant() {
        return false;
    }
    let passed = |test| if let Op::Branch(_) = graph.op(test) { graph.arm(test, true) } else { test };
    let tests = graph.users(condition).map(passed).filter(|&test| graph.tested_by(test).is_some());
    let covered: Vec<BlockId> = tests.map(|test| cfg.block_of(test)).collect();
    // The search stops at a loop header, so the condition has one value on all the paths that it follows.
    let (mut open, mut next) = (vec![cfg.block_of(guard)], 0);
    while let Some(&block) = open.get(next) {
        next += 1;
        if open.len() > MAX_BLOCKS || matches!(graph.op(cfg.first(block)), Op::Start | Op::Loop(_)) {
            return false;
        }
        for &from in &cfg[block].predecessors {
            if !covered.contains(&from) && !open.contains(&from) {
                open.push(from);
            }
        }
    }
    let holds = graph.bool(true);
    graph.set_input(guard, 1, holds);
    true
}

/// Replaces an input, or the values in a state, by the constants that they are known to be. Returns whether it did.
fn use_constant(
    graph: &mut Graph,
    facts: &Facts,
    states: &mut HashMap<NodeId, NodeId>,
    user: NodeId,
    index: usize,
) -> bool {
    let input = graph.input(user, index);
    // Alias analysis compares addresses by node.
    let is_address = matches!(graph.op(user), Op::Store(_)) && index + 1 < graph.inputs(user).len();
    if is_address || graph.op(user).edge(index) != Edge::Data {
        return false;
    }
    let specialized = specialize(graph, facts, states, input);
    graph.set_input(user, index, specialized);
    specialized != input
}

/// The recursion is as deep as calls are inlined.
fn specialize(
    graph: &mut Graph,
    facts: &Facts,
    states: &mut HashMap<NodeId, NodeId>,
    node: NodeId,
) -> NodeId {
    if graph.ty(node) != Type::State {
        return facts.constant(graph, node).map_or(node, |constant| graph.int(constant));
    }
    if let Some(&done) = states.get(&node) {
        return done;
    }
    let result = graph.map_inputs(node, |graph, input| specialize(graph, facts, states, input));
    states.insert(node, result);
    result
}
