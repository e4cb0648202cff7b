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
        if graph.must_stop() {
            return;
        }
        let header = cfg[id].node;
        if let Some(prelude) = prelude(graph, header, test.node) {
            rotate(graph, &Body::new(graph, header), &prelude, test);
            context.changed();
            context.remark(graph.origin(header), || "the test is now at the bottom".into());
        } else {
            context.remark(graph.origin(header), || "not rotated: too much comes before its test".into());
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
    let leaving_arm = graph.arm(test.node, !test.expected(graph));
    let exit = graph.successor(leaving_arm).expect("an arm leads somewhere").user;
    let mut invariance = Invariance::new(graph, body);
    let invariant = invariant_guards(graph, &mut invariance, prelude);
    invariance.release_loads(graph);

    let merge = graph.add(Op::Merge, &[]);
    let markers: Nodes = graph.pinned(exit).collect();
    let exit_phis =
        markers.iter().map(|&marker| (marker, graph.add(Op::Phi(graph.ty(marker)), &[merge]))).collect();
    let rotation = Rotation { body, prelude, invariant, test, leaving_arm, merge, exit_phis };

    let mut at_entry = rotation.copy_test(graph, ENTRY, None);
    let mut costly = body.nodes.clone();
    costly.retain(|&node| {
        is_costly(graph.op(node)) && at_entry.get(node).is_some() && !invariance.holds(graph, node)
    });
    rotation.carry_results(graph, &mut at_entry);
    let mut at_latch = rotation.copy_test(graph, BACK, Some(&at_entry));
    rotation.carry_results(graph, &mut at_latch);

    for &(marker, phi) in &rotation.exit_phis {
        graph.replace(marker, phi);
    }
    graph.replace(exit, merge);
    for &node in prelude.iter().chain([&test.passed, &leaving_arm]) {
        let reason = at_entry.get(node).filter(|_| rotation.invariant.contains(&node));
        graph.redirect(node, Edge::Dependency, reason.unwrap_or(header));
    }
    // What the test computed reaches the body through a phi, instead of being computed again.
    for node in costly {
        let values = [&at_entry, &at_latch].map(|copy| copy.get(node).map(|value| graph.resolve(value)));
        if let [Some(first), Some(next)] = values
            && first != node
            && next != node
        {
            let phi = graph.add(Op::Phi(graph.ty(node)), &[header, first, next]);
            graph.replace(node, phi);
        }
    }
    let top = graph.input(*prelude.first().unwrap_or(&test.node), 0);
    graph.replace(test.passed, top);
    [leaving_arm, test.node].iter().chain(prelude).for_each(|&node| graph.kill(node));
}

/// An invariant guard need not be repeated at the bottom, and the loads that it protects may leave the loop.
fn invariant_guards(graph: &Graph, invariance: &mut Invariance, prelude: &[NodeId]) -> Vec<NodeId> {
    let mut guards = Vec::new();
    for &node in prelude {
        if graph.op(node) != Op::Anchor && invariance.holds(graph, graph.input(node, 1)) {
            invariance.assume_hoisted(node);
            guards.push(node);
        }
    }
    guards
}

/// What is copied onto each edge into the loop.
struct Rotation<'a> {
    body: &'a Body,
    prelude: &'a [NodeId],
    /// The guards of the prelude that only the entry needs.
    invariant: Vec<NodeId>,
    test: Check,
    leaving_arm: NodeId,
    /// Where the leaving arms of the two copies meet.
    merge: NodeId,
    /// Each marker of the old exit, and the phi of that merge which takes its place.
    exit_phis: Vec<(NodeId, NodeId)>,
}

impl Rotation<'_> {
    /// Appends the prelude and the test to an edge. The back edge shares the invariant guards of `at_entry`.
    fn copy_test(&self, graph: &mut Graph, edge: usize, at_entry: Option<&Substitution>) -> Substitution {
        let header = self.body.header;
        let mut copy = Substitution::on_edge(graph, header, edge);
        copy.insert(header, graph.append_to_edge(header, edge, Op::Anchor, &[]));
        for &node in self.prelude.iter().chain([&self.test.node]) {
            if let Some(at_entry) = at_entry.filter(|_| self.invariant.contains(&node)) {
                copy.insert(node, at_entry.get(node).expect("copied to the entry"));
                continue;
            }
            let mut operands = Nodes::from(&graph.inputs(node)[1..]);
            for operand in &mut operands {
                *operand = copy.apply(graph, *operand, |node| self.body.contains(node));
            }
            graph.inherit_origin(node);
            copy.insert(node, graph.append_to_edge(header, edge, graph.op(node), &operands));
        }
        let leaves = graph.add(graph.op(self.leaving_arm), &[graph.input(header, edge)]);
        graph.append_to_edge(header, edge, graph.op(self.test.passed), &[]);
        graph.push_input(self.merge, leaves);
        copy.insert(self.leaving_arm, leaves);
        copy
    }

    /// Gives the phis after the loop their values for the exit of one copy.
    fn carry_results(&self, graph: &mut Graph, copy: &mut Substitution) {
        for &(marker, phi) in &self.exit_phis {
            let value = copy.apply(graph, graph.input(marker, 1), |node| self.body.contains(node));
            graph.push_input(phi, value);
        }
    }
}

/// Whether a register is cheaper than computing it twice.
fn is_costly(op: Op) -> bool {
    op.first_dependency().is_some() || matches!(op, Op::PureCall { .. } | Op::FMul | Op::FDiv | Op::FSqrt)
}
