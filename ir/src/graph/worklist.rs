//! The queue of nodes that have changed since the peepholes last ran.

use crate::{Graph, NodeId};

impl Graph {
    /// Asks the next [`crate::simplify`] to look at the node.
    pub(crate) fn enqueue(&mut self, node: NodeId) {
        if self.is_live(node) && !std::mem::replace(&mut self.summaries[node.index()].queued, true) {
            self.worklist.push_back(node);
        }
    }

    pub(crate) fn enqueue_users(&mut self, node: NodeId) {
        for index in 0..self.uses(node).len() {
            self.enqueue(self.nodes[node.index()].uses[index].user);
        }
    }

    pub(crate) fn dequeue(&mut self) -> Option<NodeId> {
        let node = self.worklist.pop_front()?;
        self.summaries[node.index()].queued = false;
        Some(node)
    }

    /// Whether anything has changed since the last [`crate::simplify`].
    pub(crate) fn has_work(&self) -> bool {
        !self.worklist.is_empty()
    }
}
