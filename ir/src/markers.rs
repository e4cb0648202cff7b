//! Puts exit markers on loops, and repairs them after a pass has changed the graph.
//!
//! ```text
//! before                           after
//! b1: loop from b0, b2             b1: loop from b0, b2
//!   v1 = phi.i64 0, v2               v1 = phi.i64 0, v2
//!   ...                              ...
//! b3:                              b3:
//!   v3 = mul v1, 3                   c4 = loop_exit b1
//!   return v3, 0                     m5 = exit_effect c4, m0
//!                                    v6 = exit_value c4, v1
//!                                    v3 = mul v6, 3
//!                                    return v3, 0
//! ```
//!
//! A floating node belongs to the loop of its deepest input, so `v3` above is inside the loop at first. Markers go
//! where the scheduler would draw the line, so that they never pull work into a loop.

use foldhash::{HashMap, HashMapExt};

use crate::schedule::{earliest, place};
use crate::{
    Anchors, BlockId, Cfg, Edge, Graph, LoopId, NodeId, NodeMap, Nodes, Op, Type, Use, floating_postorder,
    needed_after, simplify,
};

/// Simplifies the graph, and gives it exactly the exit markers that its loops need.
pub(crate) fn close_loops(graph: &mut Graph) {
    graph.has_exit_markers = true;
    simplify(graph);
    while !graph.must_stop() && graph.nodes().any(|node| matches!(graph.op(node), Op::Loop(_))) {
        let mut cfg = graph.cfg();
        if mark_edges(graph, &cfg) {
            if graph.must_stop() {
                return;
            }
            cfg = graph.cfg();
            thread_memory(graph, &cfg);
        }
        mark_values(graph, &cfg);
        if !graph.has_work() {
            break;
        }
        simplify(graph);
    }
}

/// The loops that an arm leaves, innermost first.
pub(crate) fn loops_left<'a>(
    graph: &Graph,
    cfg: &'a Cfg,
    arm: NodeId,
) -> impl Iterator<Item = NodeId> + use<'a> {
    let (from, to) = (cfg[cfg.block_of(graph.input(arm, 0))].in_loop, cfg[cfg.block_of(arm)].in_loop);
    std::iter::successors(from, |&id| cfg[id].parent)
        .take_while(move |&id| Some(id) != to)
        .map(|id| cfg[id].node)
}

/// Follows each arm with one `LoopExit` per loop that it leaves. Returns whether it changed anything.
fn mark_edges(graph: &mut Graph, cfg: &Cfg) -> bool {
    let mut changed = false;
    for block in cfg.blocks() {
        if graph.must_stop() {
            return true;
        }
        let (head, controls) = (cfg.first(block), cfg.controls(block));
        let is_arm = graph.op(head).is_arm();
        let mut wanted: Nodes = if is_arm { loops_left(graph, cfg, head).collect() } else { Nodes::new() };
        let mut last = head;
        for &node in controls {
            if graph.op(node) != Op::LoopExit {
                continue;
            }
            if graph.input(node, 0) == last && wanted.first() == Some(&graph.input(node, 1)) {
                wanted.remove(0);
                last = node;
            } else {
                graph.dissolve(node);
                changed = true;
            }
        }
        for header in wanted {
            graph.inherit_origin(head);
            last = graph.insert_after(last, Op::LoopExit, &[header]);
            changed = true;
        }
    }
    changed
}

/// Recomputes the memory chain from the control flow, adding phis and effect markers as needed. Loads keep the
/// states that they have.
pub(crate) fn thread_memory(graph: &mut Graph, cfg: &Cfg) {
    let mut after = NodeMap::new(graph, Graph::START);
    for &node in &cfg.all_controls()[1..] {
        let (op, before) = (graph.op(node), after[graph.input(node, 0)]);
        let defined = graph.memory_defined_at(node);
        graph.inherit_origin(node);
        after[node] = match (op, defined) {
            (Op::Merge, None) if graph.inputs(node).iter().all(|&from| after[from] == before) => before,
            (Op::Merge | Op::Loop(_), _) => {
                defined.unwrap_or_else(|| graph.add(Op::Phi(Type::Memory), &[node]))
            }
            (Op::LoopExit, None) => graph.add(Op::LoopExitEffect, &[node, before]),
            (_, None) => before,
            (_, Some(memory)) => {
                graph.set_input(memory, 1, before);
                memory
            }
        };
    }
    for head in cfg.blocks().map(|block| cfg.first(block)) {
        if let Some(phi) = graph.memory_defined_at(head).filter(|_| graph.op(head).is_join()) {
            let inputs: Nodes =
                std::iter::once(head).chain(graph.inputs(head).iter().map(|&from| after[from])).collect();
            if graph.inputs(phi) != &inputs[..] {
                graph.set_inputs(phi, &inputs);
            }
        }
    }
}

/// The edges by which a value, memory state or dependency leaves its loop, given each node's place.
pub(crate) fn unmarked_edges(
    graph: &Graph,
    cfg: &Cfg,
    places: &Anchors,
    home: impl Fn(NodeId) -> Option<LoopId>,
) -> Vec<(NodeId, Use)> {
    let mut edges = Vec::new();
    for node in graph.nodes() {
        let Some(home) = home(node) else { continue };
        for &edge in graph.uses(node).iter().filter(|edge| !edge.is(Edge::Control) && !edge.is(Edge::Owner)) {
            if !cfg.encloses(Some(home), cfg.loop_of(graph, needed_after(graph, places, edge))) {
                edges.push((node, edge));
            }
        }
    }
    edges
}

/// Adds the value markers that are missing or, if none is, removes those of values from outside their loop.
fn mark_values(graph: &mut Graph, cfg: &Cfg) {
    let early = earliest(graph, cfg);
    if !unmarked_edges(graph, cfg, &early, |node| cfg.loop_of(graph, early[node])).is_empty() {
        let places = place(graph, cfg, &floating_postorder(graph, cfg));
        let mut homes = NodeMap::new(graph, None);
        for node in graph.nodes() {
            homes[node] = cfg.common_loop(cfg.loop_of(graph, early[node]), cfg.loop_of(graph, places[node]));
        }
        let edges = unmarked_edges(graph, cfg, &places, |node| homes[node]);
        let mut closer = Closer { cfg, homes, outside: HashMap::new(), entrances: HashMap::new() };
        for (node, edge) in edges {
            if graph.must_stop() {
                return;
            }
            let at = needed_after(graph, &places, edge);
            graph.inherit_origin(node);
            let marked = match graph.edge(edge) {
                Edge::Memory => graph.memory_after(at),
                kind => closer.seen_from(graph, node, kind, at),
            };
            graph.set_input(edge.user, edge.index(), marked);
        }
        return;
    }
    for marker in graph.nodes_where(|op| op == Op::LoopExitValue) {
        let (exit, value) = (graph.input(marker, 0), graph.input(marker, 1));
        if !cfg.encloses(cfg.loop_of(graph, graph.input(exit, 1)), cfg.loop_of(graph, early[value])) {
            graph.replace(marker, value);
        }
    }
}

/// Builds the markers and phis that bring a node from its loop to a place outside.
struct Closer<'a> {
    cfg: &'a Cfg,
    homes: NodeMap<Option<LoopId>>,
    /// What stands for a node after a control node.
    outside: HashMap<(NodeId, NodeId), NodeId>,
    /// The entrances found so far, by the loop of the value, a level of its nest, and a block on that level.
    entrances: HashMap<(Option<LoopId>, Option<LoopId>, BlockId), NodeId>,
}

impl Closer<'_> {
    /// The innermost loop that holds both the node and the control node.
    fn level(&self, graph: &Graph, node: NodeId, control: NodeId) -> Option<LoopId> {
        graph.budget.charge(self.homes[node].map_or(1, |id| self.cfg[id].depth as usize));
        self.cfg.common_loop(self.homes[node], self.cfg.loop_of(graph, control))
    }

    /// Climbs from `control` to the exit or merge by which it came to its level of the node's loop nest. There is
    /// none within the node's own loop.
    fn entrance(&mut self, graph: &Graph, node: NodeId, control: NodeId) -> Option<NodeId> {
        let (cfg, home, here) = (self.cfg, self.homes[node], self.level(graph, node, control));
        if here == home {
            return None;
        }
        // All the blocks on the way have the same answer. Remembering it keeps the climbs linear in total.
        let (mut block, mut climbed) = (cfg.block_of(control), Vec::new());
        let entrance = loop {
            if let Some(&known) = self.entrances.get(&(home, here, block)) {
                break known;
            }
            climbed.push(block);
            if self.level(graph, node, cfg.last(cfg[block].dominator)) != here {
                let onwards = &cfg.all_controls()[cfg.order(cfg.first(block))..];
                break onwards.iter().copied().find(|&next| self.level(graph, node, next) == here)?;
            }
            assert_ne!(block, BlockId::ENTRY, "{node:?} does not dominate its use");
            block = cfg[block].dominator;
        };
        self.entrances.extend(climbed.into_iter().map(|block| ((home, here, block), entrance)));
        Some(entrance)
    }

    /// What stands for `node` after the control node `at`, on an edge of this kind.
    fn seen_from(&mut self, graph: &mut Graph, node: NodeId, kind: Edge, at: NodeId) -> NodeId {
        if self.level(graph, node, at) == self.homes[node] {
            return node;
        }
        if graph.ty(node) == Type::State {
            let inputs = graph.inputs(node).to_vec();
            let inputs: Vec<NodeId> =
                inputs.into_iter().map(|input| self.seen_from(graph, input, kind, at)).collect();
            return graph.intern(graph.op(node), &inputs);
        }
        let goal = self.entrance(graph, node, at).expect("the place is outside the loop");
        if kind == Edge::Dependency { goal } else { self.carry_to(graph, node, goal) }
    }

    /// Makes the marker or phi for a value at an entrance, after those at the entrances above it.
    fn carry_to(&mut self, graph: &mut Graph, node: NodeId, goal: NodeId) -> NodeId {
        let mut stack = vec![goal];
        while let Some(&control) = stack.last() {
            let is_exit = graph.op(control) == Op::LoopExit;
            let from = if is_exit { &graph.inputs(control)[..1] } else { graph.inputs(control) };
            let mut inputs: Nodes = [control].into_iter().collect();
            let waiting = stack.len();
            for &from in from {
                match self
                    .entrance(graph, node, from)
                    .map(|above| self.outside.get(&(node, above)).ok_or(above))
                {
                    None => inputs.push(node),
                    Some(Ok(&value)) => inputs.push(value),
                    Some(Err(above)) => stack.push(above),
                }
            }
            if stack.len() == waiting {
                let op = if is_exit { Op::LoopExitValue } else { Op::Phi(graph.ty(node)) };
                self.outside.insert((node, control), graph.intern(op, &inputs));
                stack.pop();
            }
        }
        self.outside[&(node, goal)]
    }
}
