//! Removal of unreachable control and of values that nothing needs.

use crate::{Graph, NodeId, Op, Type};

impl Graph {
    /// Removes a control node that never runs, with everything that it dominates. Its predecessor is left
    /// without this successor.
    pub(crate) fn cut(&mut self, control: NodeId) {
        let (mut controls, mut dead) = (vec![control], Vec::new());
        while let Some(node) = controls.pop() {
            self.kill(node);
            dead.push(node);
            while let Some(edge) = self.successor(node) {
                let next = edge.user;
                let survives = match self.op(next) {
                    Op::Merge => self.inputs(next).len() > 1,
                    Op::Loop(_) => edge.index() > 0,
                    _ => false,
                };
                if survives {
                    self.remove_predecessor(next, edge.index());
                } else {
                    self.kill(next);
                    controls.push(next);
                }
            }
        }
        // What a dead node dominates is dead, and the surviving phis have just lost their edges to it.
        while let Some(node) = dead.pop() {
            while let Some(edge) = self.uses(node).last() {
                let user = edge.user;
                self.kill(user);
                dead.push(user);
            }
        }
    }
}

/// Removes the cycles that counting uses cannot find: detached loops, and phis that only feed each other.
/// Returns whether it got as far as the phis.
pub(super) fn sweep(graph: &mut Graph) -> bool {
    let mut needed = graph.reachable_controls();
    let detached: Vec<NodeId> = graph
        .nodes()
        .filter(|&node| !needed[node] && !graph.is_floating(node) && graph.op(node).is_control())
        .collect();
    if !detached.is_empty() {
        detached.into_iter().for_each(|node| graph.cut(node));
        return false;
    }

    let is_root = |&node: &NodeId| needed[node] || graph.ty(node) == Type::Memory;
    let mut stack: Vec<NodeId> = graph.nodes().filter(is_root).collect();
    stack.iter().for_each(|&node| needed[node] = true);
    while let Some(node) = stack.pop() {
        for &input in graph.inputs(node) {
            if !std::mem::replace(&mut needed[input], true) {
                stack.push(input);
            }
        }
    }
    for node in graph.nodes().filter(|&node| !needed[node]).collect::<Vec<_>>() {
        graph.kill(node);
    }
    true
}
