//! Walks and edits the chain of control nodes, and what is pinned to it.

use crate::{Edge, Graph, NodeId, NodeMap, Nodes, Op, Probability, Use};

impl Graph {
    /// The edge to the next control node. A terminator has none; a branch has two, to its arms.
    pub fn successor(&self, control: NodeId) -> Option<Use> {
        self.uses_of_kind(control, Edge::Control).next()
    }

    /// The `IfTrue` and `IfFalse` of a branch.
    pub(crate) fn arms(&self, branch: NodeId) -> [NodeId; 2] {
        [Op::IfTrue, Op::IfFalse]
            .map(|arm| self.users(branch).find(|&user| self.op(user) == arm).expect("a branch has both arms"))
    }

    /// The arm that a branch takes when its condition has this value.
    pub(crate) fn arm(&self, branch: NodeId, holds: bool) -> NodeId {
        self.arms(branch)[usize::from(!holds)]
    }

    /// The phis of a join, the markers of a loop exit or the results of a call.
    pub fn pinned(&self, control: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        self.uses_of_kind(control, Edge::Owner).filter(|edge| edge.index() == 0).map(|edge| edge.user)
    }

    /// Whether the node is a phi of this join.
    pub(crate) fn is_phi_of(&self, node: NodeId, join: NodeId) -> bool {
        matches!(self.op(node), Op::Phi(_)) && self.input(node, 0) == join
    }

    /// The condition that holds or fails after a guard or a branch arm.
    pub(crate) fn tested_by(&self, control: NodeId) -> Option<(NodeId, bool)> {
        match self.op(control) {
            Op::Guard { .. } => Some((self.input(control, 1), true)),
            op @ (Op::IfTrue | Op::IfFalse) => {
                Some((self.input(self.input(control, 0), 1), op == Op::IfTrue))
            }
            _ => None,
        }
    }

    /// Marks the control nodes that `Start` leads to. Unlike [`Graph::cfg`], it takes a graph in any shape.
    pub(crate) fn reachable_controls(&self) -> NodeMap<bool> {
        let mut reached = NodeMap::new(self, false);
        let mut stack = vec![Graph::START];
        while let Some(node) = stack.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                stack.extend(self.uses_of_kind(node, Edge::Control).map(|edge| edge.user));
            }
        }
        reached
    }

    /// The `LoopExit`s of a loop.
    pub(crate) fn loop_exits(&self, header: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        self.uses_of_kind(header, Edge::Owner).filter(|edge| edge.index() == 1).map(|edge| edge.user)
    }

    /// The `LoopState` of a loop, if it has one.
    pub(crate) fn loop_state(&self, header: NodeId) -> Option<NodeId> {
        self.successor(header).map(|edge| edge.user).filter(|&next| self.op(next) == Op::LoopState)
    }

    /// Adds a branch after `control`, and returns its true and false arms. The caller gives them successors.
    pub(crate) fn add_branch(
        &mut self,
        control: NodeId,
        condition: NodeId,
        probability: Probability,
    ) -> [NodeId; 2] {
        let branch = self.add(Op::Branch(probability), &[control, condition]);
        [Op::IfTrue, Op::IfFalse].map(|arm| self.add(arm, &[branch]))
    }

    /// Puts a new control node on the edge after `control`, which becomes its first input. If it writes memory,
    /// the caller threads that.
    pub(crate) fn insert_after(&mut self, control: NodeId, op: Op, other_inputs: &[NodeId]) -> NodeId {
        let next = self.successor(control).expect("only a terminator has no successor");
        let inputs: Nodes = std::iter::once(control).chain(other_inputs.iter().copied()).collect();
        let node = self.add(op, &inputs);
        self.set_input(next.user, next.index(), node);
        node
    }

    /// Puts a new control node, whose first input is the old end of the edge, on edge `index` into a join.
    pub(crate) fn append_to_edge(
        &mut self,
        join: NodeId,
        index: usize,
        op: Op,
        operands: &[NodeId],
    ) -> NodeId {
        let node = self.add(op, &[&[self.input(join, index)], operands].concat());
        self.set_input(join, index, node);
        node
    }

    /// Takes a control node with one predecessor, and no value in use, out of the control and memory chains.
    /// What depended on it stays pinned to its place.
    pub(crate) fn remove_control(&mut self, node: NodeId) {
        self.pin_dependents(node);
        if self.op(node).is_memory_state() {
            self.redirect(node, Edge::Memory, self.memory_input(node));
        }
        self.replace(node, self.input(node, 0));
    }

    /// Makes what depends on a control node depend on an `Anchor` after it instead.
    pub(crate) fn pin_dependents(&mut self, control: NodeId) {
        if self.uses_of_kind(control, Edge::Dependency).next().is_none() {
            return;
        }
        let mut last = control;
        let anchor = loop {
            match self.successor(last).map(|edge| (edge.user, self.op(edge.user))) {
                Some((next, Op::LoopExit | Op::LoopState)) => last = next,
                Some((next, Op::Anchor)) => break next,
                _ => break self.insert_after(last, Op::Anchor, &[]),
            }
        };
        self.redirect(control, Edge::Dependency, anchor);
    }

    /// Removes an edge into a join, with its phi inputs. The last edge takes its index.
    pub(crate) fn remove_predecessor(&mut self, join: NodeId, index: usize) {
        for phi in self.pinned(join).collect::<Nodes>() {
            self.swap_remove_input(phi, index + 1);
        }
        self.swap_remove_input(join, index);
    }
}
