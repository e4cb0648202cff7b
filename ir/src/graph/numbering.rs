//! Value numbering: the table that finds a node by its operation and inputs.
//!
//! A node leaves the table before it is edited, and the peepholes enter it again.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::{Graph, NodeId, Op};

impl Graph {
    pub fn int(&mut self, value: i64) -> NodeId {
        self.intern(Op::Int(value), &[])
    }

    pub(crate) fn float(&mut self, value: f64) -> NodeId {
        self.intern(Op::Float(value.to_bits()), &[])
    }

    pub(crate) fn bool(&mut self, value: bool) -> NodeId {
        self.intern(Op::Bool(value), &[])
    }

    /// The existing node with this operation and these inputs, or else a new one.
    pub fn intern(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        let hash = hash_of(op, inputs);
        self.lookup(hash, op, inputs).unwrap_or_else(|| {
            let node = self.add(op, inputs);
            self.insert_value(hash, node);
            node
        })
    }

    /// The value-numbered node with this operation and these inputs.
    pub(crate) fn find(&self, op: Op, inputs: &[NodeId]) -> Option<NodeId> {
        self.lookup(hash_of(op, inputs), op, inputs)
    }

    /// Enters the node in the value table, and returns it or the equal node that was there first.
    pub(crate) fn number(&mut self, node: NodeId) -> NodeId {
        if self.nodes[node.index()].numbered.is_some() {
            return node;
        }
        let (op, inputs) = (self.op(node), self.inputs(node));
        let hash = hash_of(op, inputs);
        self.lookup(hash, op, inputs).unwrap_or_else(|| {
            self.insert_value(hash, node);
            node
        })
    }

    pub(crate) fn is_numbered(&self, node: NodeId) -> bool {
        self.nodes[node.index()].numbered.is_some()
    }

    /// Prepares a node for a change to its operation or inputs.
    pub(super) fn touch(&mut self, node: NodeId) {
        if let Some(hash) = self.nodes[node.index()].numbered.take()
            && let Ok(entry) = self.values.find_entry(widen(hash), |&other| other == node)
        {
            entry.remove();
        }
        self.enqueue(node);
    }

    fn lookup(&self, hash: u32, op: Op, inputs: &[NodeId]) -> Option<NodeId> {
        self.values.find(widen(hash), |&node| self.op(node) == op && self.inputs(node) == inputs).copied()
    }

    fn insert_value(&mut self, hash: u32, node: NodeId) {
        self.nodes[node.index()].numbered = Some(hash);
        let nodes = &self.nodes;
        self.values.insert_unique(widen(hash), node, |n| nodes[n.index()].numbered.map_or(0, widen));
    }
}

fn hash_of(op: Op, inputs: &[NodeId]) -> u32 {
    FixedState::default().hash_one((op, inputs)) as u32
}

/// The table takes its bucket from the low bits and its tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
