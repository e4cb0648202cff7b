//! Splits arithmetic through the phis of its operands.

use super::{SURVIVAL, Splitter};
use crate::{Graph, NodeId, Nodes, Op, Type};

/// The join of the first phi among the operands of an arithmetic node.
pub(super) fn join_of(graph: &Graph, node: NodeId) -> Option<NodeId> {
    // Casts cost nothing to speak of, and `choose-registers` moves them to the better side of a phi.
    let op = graph.op(node);
    let computes = op.signature().is_some() || matches!(op, Op::PureCall { .. });
    let phis = graph.inputs(node).iter().filter(|&&input| matches!(graph.op(input), Op::Phi(_)));
    let joins = phis.map(|&phi| graph.input(phi, 0));
    joins.max().filter(|_| computes && !op.is_bitcast())
}

pub(super) fn split(graph: &mut Graph, splitter: &mut Splitter, node: NodeId) -> bool {
    let op = graph.op(node);
    let operands = Nodes::from(graph.operands(node));
    let joins = operands.iter().map(|&operand| splitter.ready[operand]);
    let join = crate::schedule::deepest(splitter.cfg, joins);
    let is_ready = |&operand: &NodeId| graph.is_phi_of(operand, join) || splitter.is_above(operand, join);
    if join_of(graph, node).is_none()
        || !operands.iter().all(is_ready)
        || !operands.iter().any(|&operand| graph.is_phi_of(operand, join))
        || !splitter.may_rise_above(graph, node, join)
    {
        return false;
    }

    let on_edge = |graph: &Graph, index: usize| -> Nodes {
        let image = |&node| if graph.is_phi_of(node, join) { graph.input(node, index + 1) } else { node };
        operands.iter().map(image).collect()
    };
    let (mut wins, mut survival) = (Vec::new(), 0.0);
    for index in 0..graph.inputs(join).len() {
        let (source, inputs) = (splitter.source(join, index), on_edge(graph, index));
        let dependencies = graph.dependencies(node).iter().copied().filter(|&dependency| dependency != join);
        let inputs: Nodes = inputs.into_iter().chain(dependencies).collect();
        let clone = graph.make(op, &inputs);
        let is_unprotected =
            graph.dependencies(node).contains(&join) && graph.op(clone).first_dependency().is_some();
        let won = graph.op(clone).is_constant() || splitter.is_available(clone, source) && !is_unprotected;
        if !won && source >= splitter.cfg.block_of(join) || clone == node {
            return false;
        }
        survival += if won { 0.0 } else { splitter.cfg[source].frequency };
        wins.push(won.then_some(clone));
    }
    if survival > SURVIVAL * splitter.frequency(node) || !repays_a_phi(graph, node, join, &wins) {
        return false;
    }

    let mut clones = Nodes::new();
    for (index, win) in wins.into_iter().enumerate() {
        let clone = win.unwrap_or_else(|| {
            let dependencies = splitter.dependencies_on(graph, node, join, index);
            graph.make(op, &[&on_edge(graph, index), &dependencies[..]].concat())
        });
        splitter.adopt(graph, clone, splitter.source(join, index));
        clones.push(clone);
    }
    splitter.replace_by_phi(graph, node, join, &clones);
    true
}

/// A phi takes a register. That is free if an old one goes, and worth it for a slow operation. A condition is
/// better left in the flags, unless it is decided everywhere and in the same way.
fn repays_a_phi(graph: &Graph, node: NodeId, join: NodeId, wins: &[Option<NodeId>]) -> bool {
    let op = graph.op(node);
    if graph.ty(node) == Type::Bool {
        return wins.iter().all(|&win| win.is_some() && win == wins[0]);
    }
    let frees =
        |&operand: &NodeId| graph.is_phi_of(operand, join) && graph.users(operand).all(|user| user == node);
    let is_slow = matches!(op, Op::PureCall { .. } | Op::FMul | Op::FDiv | Op::FSqrt | Op::IntToFloat);
    wins.iter().any(Option::is_some)
        && (is_slow || op.first_dependency().is_some() || graph.inputs(node).iter().any(frees))
}
