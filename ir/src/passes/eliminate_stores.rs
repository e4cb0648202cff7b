//! Removes stores that are overwritten before anything can see them, and write barriers on objects that are
//! still young.
//!
//! ```text
//! before                  after
//! p = alloc               p = alloc
//! store [p + 8], x
//! store [p + 8], y        store [p + 8], y
//! barrier p, y
//! ```

use super::{Context, Pass};
use crate::{Address, BlockId, Cfg, Edge, Graph, NodeId, NodeMap, Op, Overlap};

pub(super) const PASS: Pass = Pass {
    name: "eliminate-stores",
    summary: "removes dead stores and needless write barriers",
    optional: true,
    run,
};

/// How many later stores are remembered while looking for dead ones.
const WINDOW: usize = 32;

fn run(graph: &mut Graph, context: &mut Context) {
    let cfg = graph.cfg();
    let mut useless = young_barriers(graph, &cfg);
    cfg.blocks().for_each(|block| dead_stores(graph, &cfg, block, &mut useless));
    for node in useless {
        graph.remove_control(node);
        context.changed();
    }
}

fn dead_stores(graph: &Graph, cfg: &Cfg, block: BlockId, dead: &mut Vec<NodeId>) {
    // The addresses that are written further down before they are read.
    let mut overwritten: Vec<Address> = Vec::new();
    for &node in cfg.controls(block).iter().rev() {
        for edge in graph.uses_of_kind(node, Edge::Memory).filter(|edge| graph.is_floating(edge.user)) {
            let read = graph.address(edge.user).expect("a floating user of memory is a load");
            overwritten.retain(|address| address.overlap(read, graph) == Overlap::Disjoint);
        }
        let reads = graph.op(node).effects().reads;
        overwritten.retain(|address| !reads.contains(address.access.alias));
        match graph.address(node) {
            Some(address)
                if overwritten.iter().any(|later| later.overlap(address, graph) == Overlap::Same) =>
            {
                dead.push(node)
            }
            Some(address) => {
                overwritten.truncate(WINDOW - 1);
                overwritten.insert(0, address);
            }
            None => {}
        }
    }
}

/// An object is young until the next collection. Two points are in one *epoch* if no path between them collects.
fn young_barriers(graph: &Graph, cfg: &Cfg) -> Vec<NodeId> {
    let collects = |node| graph.op(node).effects().collects;
    let mut epochs = NodeMap::new(graph, Graph::START);
    let mut barriers = Vec::new();
    for &node in &cfg.all_controls()[1..] {
        let before = epochs[graph.input(node, 0)];
        let starts_epoch = match (graph.op(node), cfg[cfg.block_of(node)].in_loop) {
            (Op::Merge, _) => graph.inputs(node).iter().any(|&from| epochs[from] != before),
            (Op::Loop(_), Some(id)) => cfg.loop_controls(id).any(collects),
            _ => collects(node),
        };
        epochs[node] = if starts_epoch { node } else { before };
        if graph.op(node) == Op::Barrier {
            let object = graph.input(node, 1);
            if graph.is_alloc(object) && epochs[object] == before {
                barriers.push(node);
            }
        }
    }
    barriers
}
