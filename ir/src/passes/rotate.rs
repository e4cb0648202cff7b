//! Loop rotation: moves the test of a `while` loop to its bottom, and puts a copy before the loop.
//!
//! ```text
//! before                        after
//! loop                          if first < n
//!   i = phi(first, i + 1)         loop
//!   unless i < n: leave             i = phi(first, i + 1)
//!   body                            body
//!                                   unless i + 1 < n: leave
//! ```
//!
//! An iteration then takes one branch instead of two. Above all, the body is sure to run once the loop is
//! entered, so a loop of zero trips never reaches the guards that predication puts before it.
//!
//! The phis keep their meaning and the test has no effects, so the loop's state stays right: resuming there
//! merely repeats the test.

use super::{Context, Pass};
use crate::loops::{BACK, Body, Check, ENTRY, Invariance, Shape, Substitution, marked_loops};
use crate::{Edge, Graph, NodeId, Nodes, Op};

pub(super) const PASS: Pass =
    Pass { name: "rotate", summary: "moves a loop's test from its top to its bottom", optional: true, run };

/// How many guards may come before the test. Each is copied.
const MAX_GUARDS: usize = 12;

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(cfg) = marked_loops(graph) else { return };
    let mut tests: Vec<_> =
        cfg.loops().filter_map(|id| Some((id, Shape::new(graph, &cfg, id).top_test(graph)?))).collect();
    // Rotating a loop moves its exit, which must not be one of the next loop's too.
    tests.retain(|&(id, test)| {
        let mut arms = cfg[test.block].successors.iter();
        !cfg[cfg[id].header].cold && arms.all(|&arm| cfg[id].parent.is_none_or(|p| cfg.loop_contains(p, arm)))
    });
    for (id, test) in tests.into_iter().rev() {
        let header = cfg[id].node;
        if let Some(prelude) = prelude(graph, header, test.node) {
            rotate(graph, &Body::new(graph, header), &prelude, test);
            context.changed();
            context.remark(graph.origin(header), || "the test is now at the bottom".into());
        }
    }
}

/// The guards and anchors between the header and the test, if nothing else is there.
fn prelude(graph: &Graph, header: NodeId, test: NodeId) -> Option<Vec<NodeId>> {
    let (mut nodes, mut node) = (Vec::new(), graph.input(test, 0));
    while matches!(graph.op(node), Op::Guard { .. } | Op::Anchor) && nodes.len() < MAX_GUARDS {
        nodes.push(node);
        node = graph.input(node, 0);
    }
    nodes.reverse();
    (node == graph.loop_state(header).unwrap_or(header)).then_some(nodes)
}

fn rotate(graph: &mut Graph, body: &Body, prelude: &[NodeId], test: Check) {
    let header = body.header;
    let left = graph.arms(test.node)[usize::from(test.expected(graph))];
    let exit = graph.successor(left).expect("an arm leads somewhere").user;
    let markers: Nodes = graph.pinned(exit).collect();

    // An invariant guard need not be repeated at the bottom, and the loads that it protects may leave the loop.
    let mut invariance = Invariance::new(graph, body);
    let is_invariant = |&node: &NodeId| {
        let holds = graph.op(node) != Op::Anchor && invariance.holds(graph, graph.input(node, 1));
        holds.then(|| invariance.assume_hoisted(node)).is_some()
    };
    let invariant: Vec<NodeId> = prelude.iter().copied().filter(is_invariant).collect();
    invariance.release_loads(graph);

    let merge = graph.add(Op::Merge, &[]);
    let phis: Nodes = markers.iter().map(|&marker| graph.add(Op::Phi(graph.ty(marker)), &[merge])).collect();
    let mut copies: Vec<Substitution> = Vec::new();
    let mut costly = Vec::new();
    for edge in [ENTRY, BACK] {
        let mut copy = Substitution::on_edge(graph, header, edge);
        copy.insert(header, graph.append_to_edge(header, edge, Op::Anchor, &[]));
        let image =
            |graph: &mut Graph, copy: &mut Substitution, node| copy.apply(graph, node, |n| body.contains(n));
        for &node in prelude.iter().chain([&test.node]) {
            if let Some(entry) = copies.first().filter(|_| invariant.contains(&node)) {
                copy.insert(node, entry.get(node).expect("copied to the entry"));
                continue;
            }
            let operands = Nodes::from(&graph.inputs(node)[1..]);
            let operands: Nodes = operands.iter().map(|&operand| image(graph, &mut copy, operand)).collect();
            graph.inherit_origin(node);
            copy.insert(node, graph.append_to_edge(header, edge, graph.op(node), &operands));
        }
        let leaves = graph.add(graph.op(left), &[graph.input(header, edge)]);
        graph.append_to_edge(header, edge, graph.op(test.passed), &[]);
        graph.push_input(merge, leaves);
        if edge == ENTRY {
            let is_shared = |&node: &NodeId| is_costly(graph.op(node)) && copy.get(node).is_some();
            costly.extend(body.nodes.iter().copied().filter(is_shared));
            costly.retain(|&node| !invariance.holds(graph, node));
        }
        copy.insert(left, leaves);
        for (&marker, &phi) in markers.iter().zip(&phis) {
            let value = image(graph, &mut copy, graph.input(marker, 1));
            graph.push_input(phi, value);
        }
        copies.push(copy);
    }

    for (&marker, &phi) in markers.iter().zip(&phis) {
        graph.replace(marker, phi);
    }
    graph.replace(exit, merge);
    for &node in prelude.iter().chain([&test.passed, &left]) {
        let reason = copies[ENTRY].get(node).filter(|_| invariant.contains(&node));
        graph.redirect(node, Edge::Dependency, reason.unwrap_or(header));
    }
    // What the test computed reaches the body through a phi, instead of being computed again.
    for node in costly {
        let values = copies.iter().filter_map(|copy| Some(graph.resolve(copy.get(node)?)));
        let inputs: Nodes = std::iter::once(header).chain(values).collect();
        if inputs.len() == 3 && !inputs.contains(&node) {
            let phi = graph.add(Op::Phi(graph.ty(node)), &inputs);
            graph.replace(node, phi);
        }
    }
    let top = graph.input(*prelude.first().unwrap_or(&test.node), 0);
    graph.replace(test.passed, top);
    [left, test.node].iter().chain(prelude).for_each(|&node| graph.kill(node));
}

fn is_costly(op: Op) -> bool {
    op.first_dependency().is_some() || matches!(op, Op::PureCall { .. } | Op::FMul | Op::FDiv | Op::FSqrt)
}
