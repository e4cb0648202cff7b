//! Chooses a floating node's place between its earliest one and its uses.

use super::{Anchors, Hazards, deepest, earliest, needed_after};
use crate::{BlockId, Cfg, Graph, NodeId, NodeMap, Op, Type};

/// Chooses the final place of each floating node, users first. If work on the graph must stop, the rest
/// keep their earliest places, which are always right.
pub(crate) fn place(graph: &Graph, cfg: &Cfg, floating: &[NodeId]) -> Anchors {
    let mut anchors = earliest(graph, cfg);
    let mut needed = NodeMap::new(graph, false);
    floating.iter().for_each(|&node| needed[node] = true);
    let hazards = Hazards::new(graph, cfg);
    for &node in floating.iter().rev().filter(|&&node| !graph.inputs(node).is_empty()) {
        if graph.must_stop() {
            break;
        }
        let uses = graph.uses(node).iter().filter(|edge| needed[edge.user] || !graph.is_floating(edge.user));
        let latest = latest(graph, cfg, uses.map(|&edge| needed_after(graph, &anchors, edge)));
        anchors[node] = best_place(graph, &hazards, node, anchors[node], latest);
    }
    anchors
}

/// Where a floating node goes, given its earliest place and the common dominator of its uses.
pub(crate) fn best_place(
    graph: &Graph,
    hazards: &Hazards,
    node: NodeId,
    early: NodeId,
    mut late: NodeId,
) -> NodeId {
    let cfg = hazards.cfg;
    if matches!(graph.op(node), Op::Add | Op::Sub) {
        late = deepest(cfg, [early, above_back_edge(graph, cfg, late)].into_iter());
    }
    if let Some(address) = graph.address(node) {
        late = hazards.last_safe_place(graph, address, early, late);
    }
    // A frame state costs nothing, and hoisting it would only drag its values along.
    if graph.ty(node) == Type::State { late } else { least_frequent(cfg, early, late) }
}

/// The last place that dominates all the given ones, of which there is at least one.
pub(crate) fn latest(graph: &Graph, cfg: &Cfg, places: impl Iterator<Item = NodeId>) -> NodeId {
    places.reduce(|a, b| meet(graph, cfg, a, b)).expect("control needs the node")
}

/// Moves a place at the very end of an iteration up before the loop's test. If nothing comes after that, its
/// branch can be the back edge too.
fn above_back_edge(graph: &Graph, cfg: &Cfg, place: NodeId) -> NodeId {
    let block = cfg.block_of(place);
    let only_polls =
        || cfg.controls(block)[1..].iter().all(|&node| matches!(graph.op(node), Op::Safepoint { .. }));
    let is_bare_arm =
        |&from: &BlockId| cfg.controls(from).len() == 1 && cfg[from].dominator == cfg[block].dominator;
    let follows_test = || match &cfg[block].predecessors[..] {
        [_] => true,
        [a, b] => is_bare_arm(a) && cfg[*b].cold,
        _ => false,
    };
    let is_latch = cfg[block].in_loop.is_some_and(|id| cfg[id].latch == block && cfg[id].header != block);
    if is_latch && place == cfg.last(block) && only_polls() && follows_test() {
        end_of(graph, cfg, cfg[block].dominator)
    } else {
        place
    }
}

/// The last place in a block: after its last control node, but before a branch.
pub(super) fn end_of(graph: &Graph, cfg: &Cfg, block: BlockId) -> NodeId {
    let last = cfg.last(block);
    if graph.op(last).ends_block() { graph.input(last, 0) } else { last }
}

/// The last place that dominates both.
fn meet(graph: &Graph, cfg: &Cfg, a: NodeId, b: NodeId) -> NodeId {
    let (a, b) = if cfg.order(a) <= cfg.order(b) { (a, b) } else { (b, a) };
    if cfg.dominates(a, b) {
        a
    } else {
        let (from, to) = (cfg.block_of(a), cfg.common_dominator(cfg.block_of(a), cfg.block_of(b)));
        graph.budget.charge((cfg[from].depth - cfg[to].depth) as usize);
        end_of(graph, cfg, to)
    }
}

fn least_frequent(cfg: &Cfg, early: NodeId, late: NodeId) -> NodeId {
    /// Rounding errors must not move a node up.
    const WORTHWHILE: f64 = 0.99;
    let (top, mut block) = (cfg.block_of(early), cfg.block_of(late));
    let (mut best, mut frequency) = (late, cfg[block].frequency);
    // Only the entry to a loop makes a block more frequent than its dominator.
    while let Some(id) = cfg[block].in_loop.filter(|&id| top < cfg[id].header) {
        block = cfg[id].preheader;
        if cfg[block].frequency < frequency * WORTHWHILE {
            (best, frequency) = (cfg.last(block), cfg[block].frequency);
        }
    }
    best
}
