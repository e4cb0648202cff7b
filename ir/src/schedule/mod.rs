//! Global code motion: gives each floating node a place in the control flow.
//!
//! A node may go anywhere on the dominator path from its deepest input to the common dominator of its uses. It
//! goes to the least frequent block on that path, and there as late as it can.

mod earliest;
mod hazards;
mod place;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::earliest::{Anchors, Earliest, deepest, earliest, floating_postorder, needed_after};
pub(crate) use self::hazards::Hazards;
pub(crate) use self::place::{best_place, latest, place};
use crate::{BlockId, Cfg, Graph, NodeId, NodeMap, Op, Type};

/// The order in which a graph's nodes run.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub cfg: Arc<Cfg>,
    anchors: Anchors,
    deferred: NodeMap<bool>,
    nodes: Vec<NodeId>,
    blocks: Vec<Range<usize>>,
}

impl Schedule {
    /// Schedules a graph that passes the verifier.
    pub fn new(graph: &Graph) -> Self {
        let cfg = graph.cfg();
        let mut floating = floating_postorder(graph, &cfg);
        let anchors = place(graph, &cfg, &floating);

        let deferred = find_deferred(graph, &floating);
        let stepped = find_stepped(graph, &floating, &anchors);

        // The sort is stable, so inputs stay before their users.
        floating.sort_by_key(|&node| (cfg.order(anchors[node]), stepped[node]));
        let mut floating = floating.into_iter().peekable();
        let (mut nodes, mut blocks) = (Vec::with_capacity(graph.node_count()), Vec::new());
        for block in cfg.blocks() {
            let start = nodes.len();
            for &control in cfg.controls(block) {
                nodes.push(control);
                let pinned = nodes.len();
                nodes.extend(graph.pinned(control));
                nodes[pinned..].sort_unstable();
                nodes.extend(std::iter::from_fn(|| floating.next_if(|&node| anchors[node] == control)));
            }
            blocks.push(start..nodes.len());
        }
        Self { cfg, anchors, deferred, nodes, blocks }
    }

    /// Every node of a block in order: its head, its phis, and so on to its branch or terminator, if any.
    pub fn nodes(&self, block: BlockId) -> &[NodeId] {
        &self.nodes[self.blocks[block.index()].clone()]
    }

    /// The control node after which the node runs.
    pub(crate) fn anchor(&self, node: NodeId) -> NodeId {
        self.anchors[node]
    }

    pub fn block_of(&self, node: NodeId) -> BlockId {
        self.cfg.block_of(self.anchors[node])
    }

    /// Whether only frame states need the value, and it is best computed anew by each exit that needs it. Its
    /// inputs are constants and at most one other value, which may be deferred too.
    pub fn is_deferred(&self, node: NodeId) -> bool {
        self.deferred[node]
    }
}

/// Marks the cheap values that only frame states need, directly or through other such values.
fn find_deferred(graph: &Graph, floating: &[NodeId]) -> NodeMap<bool> {
    let mut deferred = NodeMap::new(graph, false);
    for &node in floating.iter().rev() {
        let for_exits = |user| graph.ty(user) == Type::State || deferred[user];
        deferred[node] = is_cheap_to_defer(graph, node) && graph.users(node).all(for_exits);
    }
    deferred
}

/// Marks the step of each counter, and what uses it at the same place. These go after the other uses of the
/// counter's old value, so that one register holds both values.
fn find_stepped(graph: &Graph, floating: &[NodeId], anchors: &Anchors) -> NodeMap<bool> {
    let mut stepped = NodeMap::new(graph, false);
    for &node in floating {
        let follows = |&input: &NodeId| stepped[input] && anchors[input] == anchors[node];
        let is_counter =
            |&input: &NodeId| matches!(graph.op(input), Op::Phi(_)) && graph.last_input(input) == node;
        let inputs = graph.inputs(node);
        stepped[node] =
            inputs.iter().any(follows) || graph.op(node) == Op::Add && inputs.iter().any(is_counter);
    }
    stepped
}

/// One variable input stays live in place of the result, so deferring such a node costs no register.
pub(crate) fn is_cheap_to_defer(graph: &Graph, node: NodeId) -> bool {
    let op = graph.op(node);
    (op == Op::Select || op.signature().is_some() && op.first_dependency().is_none())
        && graph.inputs(node).iter().filter(|&&input| !graph.op(input).is_constant()).count() <= 1
}
