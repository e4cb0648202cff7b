//! Adds, rewires and removes nodes. Every edit keeps inputs and uses in step, and drops the analyses that it spoils.

use smallvec::SmallVec;

use super::{Node, Summary};
use crate::budget::{EDGE_STEPS, NODE_STEPS};
use crate::{Edge, Graph, NodeId, Nodes, Op, Type, Use};

impl Graph {
    /// Adds a node exactly as given. For floating nodes prefer [`Graph::make`], which simplifies.
    pub fn add(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        let ty = op.result_type().unwrap_or_else(|| self.ty(inputs[1]));
        let node = self.add_unconnected(op, ty);
        for &input in inputs {
            self.link(node, input);
        }
        node
    }

    /// Adds a copy of a floating node, which the peepholes will not merge with the original again.
    pub(crate) fn add_copy(&mut self, node: NodeId) -> NodeId {
        self.inherit_origin(node);
        let copy = self.add(self.op(node), &Nodes::from_slice(self.inputs(node)));
        self.summaries[copy.index()].is_copy = true;
        copy
    }

    /// Adds a node whose inputs are pushed later, as a cycle requires.
    pub(crate) fn add_unconnected(&mut self, op: Op, ty: Type) -> NodeId {
        self.budget.charge(NODE_STEPS);
        let node = NodeId::new(self.nodes.len() as u32);
        let (inputs, use_slots, uses) = Default::default();
        let (origin, replacement) = (self.origin, node);
        self.nodes.push(Node { origin, numbered: None, replacement, inputs, use_slots, uses });
        self.ops.push(op);
        self.summaries.push(Summary {
            ty,
            live: true,
            queued: false,
            floating: op.is_floating(),
            is_copy: false,
        });
        self.live += 1;
        self.enqueue(node);
        node
    }

    /// Changes the operation to another of the same type, whose inputs are of the same kinds.
    pub(crate) fn set_op(&mut self, node: NodeId, op: Op) {
        debug_assert!((0..self.inputs(node).len()).all(|index| op.edge(index) == self.op(node).edge(index)));
        self.touch(node);
        if !self.is_floating(node) {
            self.cfg.take();
            self.earliest.take();
        }
        self.ops[node.index()] = op;
    }

    pub(crate) fn set_type(&mut self, node: NodeId, ty: Type) {
        self.summaries[node.index()].ty = ty;
    }

    pub(crate) fn set_input(&mut self, node: NodeId, index: usize, input: NodeId) {
        if self.input(node, index) != input {
            self.touch(node);
            self.redirections += 1;
            self.unlist_use(node, index);
            let slot = self.list_use(input, node, index);
            let data = &mut self.nodes[node.index()];
            (data.inputs[index], data.use_slots[index]) = (input, slot);
        }
    }

    pub(crate) fn push_input(&mut self, node: NodeId, input: NodeId) {
        self.touch(node);
        self.link(node, input);
    }

    /// Removes an input and moves the last one into its place.
    pub(crate) fn swap_remove_input(&mut self, node: NodeId, index: usize) {
        self.set_input(node, index, self.last_input(node));
        self.truncate_inputs(node, self.inputs(node).len() - 1);
    }

    pub(crate) fn set_inputs(&mut self, node: NodeId, inputs: &[NodeId]) {
        self.truncate_inputs(node, 0);
        inputs.iter().for_each(|&input| self.link(node, input));
    }

    /// Points every use of `old` at `new`, and removes `old`.
    pub(crate) fn replace(&mut self, old: NodeId, new: NodeId) {
        assert_ne!(old, new, "a node cannot replace itself");
        while let Some(&edge) = self.nodes[old.index()].uses.last() {
            self.set_input(edge.user, edge.index(), new);
        }
        self.kill(old);
        self.nodes[old.index()].replacement = new;
    }

    /// Points the uses of `old` that are of one kind at `new`, except those by `new` itself, unless that is a phi.
    pub(crate) fn redirect(&mut self, old: NodeId, kind: Edge, new: NodeId) {
        let moves = |edge: &Use| edge.user != new || matches!(self.op(new), Op::Phi(_));
        let edges: SmallVec<[Use; 8]> = self.uses_of_kind(old, kind).filter(moves).collect();
        for edge in edges {
            self.set_input(edge.user, edge.index(), new);
        }
    }

    /// Removes a node. The caller removes or redirects whatever still uses it.
    pub(crate) fn kill(&mut self, node: NodeId) {
        if std::mem::replace(&mut self.summaries[node.index()].live, false) {
            // A join without phis may be the end of an empty diamond.
            if let (Op::Phi(_), Some(&join)) = (self.op(node), self.inputs(node).first()) {
                self.enqueue(join);
            }
            self.truncate_inputs(node, 0);
            self.live -= 1;
        }
    }

    fn truncate_inputs(&mut self, node: NodeId, len: usize) {
        self.touch(node);
        for index in (len..self.inputs(node).len()).rev() {
            self.unlist_use(node, index);
        }
        let data = &mut self.nodes[node.index()];
        data.inputs.truncate(len);
        data.use_slots.truncate(len);
    }

    fn link(&mut self, user: NodeId, input: NodeId) {
        self.budget.charge(EDGE_STEPS);
        let slot = self.list_use(input, user, self.nodes[user.index()].inputs.len());
        let node = &mut self.nodes[user.index()];
        node.inputs.push(input);
        node.use_slots.push(slot);
    }

    fn list_use(&mut self, input: NodeId, user: NodeId, index: usize) -> u32 {
        let edge = Use::new(user, index, self.op(user).edge(index));
        self.forget_analyses(edge);
        let uses = &mut self.nodes[input.index()].uses;
        uses.push(edge);
        uses.len() as u32 - 1
    }

    fn unlist_use(&mut self, user: NodeId, index: usize) {
        let (input, slot) = (self.input(user, index), self.nodes[user.index()].use_slots[index]);
        let uses = &mut self.nodes[input.index()].uses;
        let removed = uses.swap_remove(slot as usize);
        let remaining = uses.len();
        if let Some(moved) = uses.get(slot as usize).copied() {
            self.nodes[moved.user.index()].use_slots[moved.index()] = slot;
        }
        self.forget_analyses(removed);
        // The last use of a control node is its successor, and that of a phi may be itself.
        if remaining <= 1 {
            self.enqueue(input);
        }
    }

    fn forget_analyses(&mut self, changed: Use) {
        self.earliest.take();
        if changed.is(Edge::Control) {
            self.cfg.take();
        }
    }
}
