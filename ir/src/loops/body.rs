//! The nodes of a loop. Exit markers make finding them local: follow uses from the header up to the markers.

use foldhash::HashSet;

use super::{BACK, ENTRY};
use crate::{Graph, LoopInfo, NodeId, Op, Type};

/// What a pass has done to a loop, so that it does not do it again. Copies inherit marks.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Peeled = 1,
    Versioned = 2,
    Interleaved = 4,
    /// Or left over by vectorization or distribution.
    Vectorized = 8,
}

/// Every node whose value can differ between iterations for all that the edges say, inner loops included.
pub(crate) struct Body {
    pub header: NodeId,
    /// The header first. The loop's own exits and their markers are not among them.
    pub nodes: Vec<NodeId>,
    pub exits: Vec<NodeId>,
    members: HashSet<NodeId>,
}

impl Body {
    pub(crate) fn new(graph: &Graph, header: NodeId) -> Self {
        let is_exit = |node| graph.op(node) == Op::LoopExit && graph.input(node, 1) == header;
        let mut members = HashSet::from_iter([header]);
        let (mut nodes, mut next) = (vec![header], 0);
        while let Some(&node) = nodes.get(next) {
            next += 1;
            for user in graph.users(node) {
                let outside = is_exit(user) || graph.op(user).is_pinned() && is_exit(graph.input(user, 0));
                if !outside && members.insert(user) {
                    nodes.push(user);
                }
            }
        }
        Self { header, nodes, exits: graph.loop_exits(header).collect(), members }
    }

    pub(crate) fn contains(&self, node: NodeId) -> bool {
        self.members.contains(&node)
    }

    pub(crate) fn info(&self, graph: &Graph) -> LoopInfo {
        graph.loop_info(self.header)
    }

    /// Roughly the machine instructions that a copy adds. Whatever has a frame state also has an exit.
    pub(crate) fn cost(&self, graph: &Graph) -> usize {
        let cost = |&node: &NodeId| match graph.op(node) {
            Op::Guard { .. } | Op::Deopt { .. } => 4,
            Op::Call(_) | Op::Safepoint { .. } | Op::Alloc { .. } | Op::Barrier => 8,
            Op::Store(_) | Op::Branch(_) => 1,
            op => usize::from(op.is_floating() && graph.ty(node) != Type::State),
        };
        self.nodes.iter().map(cost).sum()
    }

    /// Whether it has no inner loop, call or allocation, so that its trip count bounds its time and memory.
    pub(crate) fn is_leaf(&self, graph: &Graph) -> bool {
        let open_ended = |op| matches!(op, Op::Loop(_) | Op::Call(_) | Op::Alloc { .. });
        !self.nodes[1..].iter().any(|&node| open_ended(graph.op(node)))
    }

    /// Removes the polls. The caller knows that the loop ends soon.
    pub(crate) fn remove_safepoints(&self, graph: &mut Graph) -> bool {
        let is_poll = |node: &NodeId| graph.is_live(*node) && matches!(graph.op(*node), Op::Safepoint { .. });
        let polls: Vec<NodeId> = self.nodes.iter().copied().filter(is_poll).collect();
        polls.iter().for_each(|&poll| graph.remove_control(poll));
        !polls.is_empty()
    }
}

impl Graph {
    /// The value with which a loop's phi starts.
    pub(crate) fn entry_value(&self, phi: NodeId) -> NodeId {
        self.input(phi, ENTRY + 1)
    }

    /// The value that a loop's phi takes in the next iteration.
    pub(crate) fn back_value(&self, phi: NodeId) -> NodeId {
        self.input(phi, BACK + 1)
    }

    pub(crate) fn set_entry_value(&mut self, phi: NodeId, value: NodeId) {
        self.set_input(phi, ENTRY + 1, value);
    }

    pub(crate) fn set_back_value(&mut self, phi: NodeId, value: NodeId) {
        self.set_input(phi, BACK + 1, value);
    }

    pub(crate) fn loop_info(&self, header: NodeId) -> LoopInfo {
        let Op::Loop(info) = self.op(header) else { panic!("{header:?} is not a loop") };
        info
    }

    pub(crate) fn update_loop(&mut self, header: NodeId, update: impl FnOnce(&mut LoopInfo)) {
        let mut info = self.loop_info(header);
        update(&mut info);
        self.set_op(header, Op::Loop(info));
    }

    pub(crate) fn mark(&mut self, header: NodeId, mark: Mark) {
        self.update_loop(header, |info| info.marks |= mark as u8);
    }

    pub(crate) fn is_marked(&self, header: NodeId, mark: Mark) -> bool {
        self.loop_info(header).marks & mark as u8 != 0
    }
}
