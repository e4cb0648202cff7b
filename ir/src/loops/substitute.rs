//! Rebuilds floating nodes as they are on one edge into a join.

use foldhash::HashMap;

use crate::{Graph, NodeId, Nodes};

/// Maps a join's phis to their inputs on one edge, and whatever is computed from them likewise.
#[derive(Default)]
pub(crate) struct Substitution {
    images: HashMap<NodeId, NodeId>,
}

impl Substitution {
    pub(crate) fn on_edge(graph: &Graph, join: NodeId, index: usize) -> Self {
        Self { images: graph.pinned(join).map(|phi| (phi, graph.input(phi, index + 1))).collect() }
    }

    /// Says what stands for a control node on the edge.
    pub(crate) fn insert(&mut self, node: NodeId, image: NodeId) {
        self.images.insert(node, image);
    }

    /// The image of a node, if it has been made.
    pub(crate) fn get(&self, node: NodeId) -> Option<NodeId> {
        self.images.get(&node).copied()
    }

    /// The image of `root`. Only floating nodes for which `may_differ` holds are looked into.
    pub(crate) fn apply(
        &mut self,
        graph: &mut Graph,
        root: NodeId,
        may_differ: impl Fn(NodeId) -> bool,
    ) -> NodeId {
        let mut stack = vec![root];
        while let Some(&node) = stack.last() {
            let pending = |&node: &NodeId| {
                graph.is_floating(node) && may_differ(node) && !self.images.contains_key(&node)
            };
            if !pending(&node) {
                stack.pop();
                continue;
            }
            let depth = stack.len();
            stack.extend(graph.inputs(node).iter().copied().filter(pending));
            if stack.len() == depth {
                let inputs: Nodes =
                    graph.inputs(node).iter().map(|&input| self.get(input).unwrap_or(input)).collect();
                graph.inherit_origin(node);
                let image = graph.make(graph.op(node), &inputs);
                self.images.insert(node, image);
            }
        }
        self.get(root).unwrap_or(root)
    }
}
