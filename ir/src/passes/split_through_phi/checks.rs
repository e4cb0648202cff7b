//! Splits a guard through the merge just above it, so that it remains only on the edges that can fail it.

use super::{SURVIVAL, Splitter};
use crate::loops::Substitution;
use crate::{Edge, Graph, NodeId, Nodes, Op, Type};

/// The merge that a guard follows, with nothing between them but guards that are gone.
pub(super) fn merge_above(graph: &Graph, guard: NodeId) -> Option<NodeId> {
    let is_gone = |node| {
        matches!(graph.op(node), Op::Guard { .. }) && graph.as_bool(graph.input(node, 1)) == Some(true)
    };
    let mut above = graph.input(guard, 0);
    while is_gone(above) {
        above = graph.input(above, 0);
    }
    (graph.op(above) == Op::Merge && !is_gone(guard)).then_some(above)
}

pub(super) fn split(graph: &mut Graph, splitter: &mut Splitter, guard: NodeId) -> bool {
    let Some(merge) = merge_above(graph, guard) else { return false };
    let &[_, condition, state] = graph.inputs(guard) else { unreachable!("a guard has three inputs") };
    if splitter.ready[condition] != merge || !can_translate(graph, splitter, [condition, state], merge) {
        return false;
    }
    let (mut survivors, mut survival) = (Vec::new(), 0.0);
    for index in 0..graph.inputs(merge).len() {
        let mut edge = Substitution::on_edge(graph, merge, index);
        let clone = edge.apply(graph, condition, |node| !splitter.is_above(node, merge));
        if graph.as_bool(clone) != Some(true) {
            survival += splitter.cfg[splitter.source(merge, index)].frequency;
            survivors.push((index, edge, clone));
        }
    }
    // Each survivor brings an exit of its own, so there may be only one.
    if survivors.len() > 1 || survival > SURVIVAL * splitter.cfg.frequency_of(merge) {
        return false;
    }
    for (index, mut edge, condition) in survivors {
        let state = edge.apply(graph, state, |node| !splitter.is_above(node, merge));
        let source = splitter.source(merge, index);
        [condition, state].into_iter().for_each(|node| splitter.adopt(graph, node, source));
        let clone = graph.append_to_edge(merge, index, graph.op(guard), &[condition, state]);
        splitter.ready[clone] = splitter.cfg.last(source);
        splitter.pending.push(clone);
    }
    let holds = graph.bool(true);
    graph.set_input(guard, 1, holds);
    graph.redirect(guard, Edge::Dependency, merge);
    splitter.pending.extend(graph.successor(guard).map(|edge| edge.user));
    true
}

/// Whether the nodes need nothing after the merge but its phis, and no work that would then be done twice.
fn can_translate(graph: &Graph, splitter: &Splitter, roots: [NodeId; 2], merge: NodeId) -> bool {
    const MAX_OPERATIONS: usize = 4;
    let (mut stack, mut operations) = (Nodes::from_slice(&roots), 0);
    while let Some(node) = stack.pop() {
        if !splitter.is_above(node, merge) && !graph.is_phi_of(node, merge) {
            let op = graph.op(node);
            operations += usize::from(graph.ty(node) != Type::State);
            if !op.is_floating() || op.first_dependency().is_some() || operations > MAX_OPERATIONS {
                return false;
            }
            stack.extend_from_slice(graph.inputs(node));
        }
    }
    true
}
