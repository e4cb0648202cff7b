//! Local rewrites.

use crate::{Graph, NodeId, Op};

impl Graph {
    /// Returns a node that computes the floating operation.
    pub fn make(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        self.intern(op, inputs)
    }
}

/// Drains the worklist.
pub fn simplify(graph: &mut Graph) {
    while let Some(node) = graph.dequeue() {
        if graph.is_live(node) && graph.op(node).is_floating() {
            let equal = graph.number(node);
            if equal != node {
                graph.replace(node, equal);
            }
        }
    }
}
