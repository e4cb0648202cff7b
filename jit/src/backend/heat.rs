//! Decides from the estimated frequencies which blocks are laid out of line, and which calls are rare.

use moontide_ir::{BlockId, CallKind, Cfg, Graph, LoopId, NodeId, Op};

/// An arm in line costs one taken jump whichever way its branch goes. Out of line it costs two, but
/// only when it runs.
const OUT_OF_LINE_PROBABILITY: f64 = 0.2;
/// Saving every register costs as much as some thirty ordinary calls do in spills around them.
const RARE_CALL_SHARE: f64 = 0.03;

/// For each block, whether it belongs after all the others.
pub(super) fn out_of_line(graph: &Graph, cfg: &Cfg) -> Vec<bool> {
    // A loop that is seldom entered may still be where the time goes. It stays in line, with the way to it.
    let mut leads_to_loop = vec![false; cfg.blocks().len()];
    for id in cfg.loops().filter(|&id| cfg[cfg[id].header].frequency >= iterations(cfg, cfg[id].parent)) {
        let mut block = cfg[id].header;
        while !std::mem::replace(&mut leads_to_loop[block.index()], true) {
            block = cfg[block].dominator;
        }
    }
    let mut out = vec![false; cfg.blocks().len()];
    for block in cfg.blocks().skip(1).filter(|block| !leads_to_loop[block.index()]) {
        let is_unlikely =
            |&from: &BlockId| from >= block || out[from.index()] || is_unlikely_arm(graph, cfg, from, block);
        out[block.index()] = matches!(graph.op(cfg.last(block)), Op::Deopt { .. })
            || cfg[block].predecessors.iter().all(is_unlikely);
    }
    out
}

/// Neither arm of a branch that can leave a loop is unlikely: each entry takes the exit once.
fn is_unlikely_arm(graph: &Graph, cfg: &Cfg, from: BlockId, arm: BlockId) -> bool {
    cfg.edge_probability(graph, from, arm) <= OUT_OF_LINE_PROBABILITY
        && cfg[from].successors.iter().all(|&next| cfg[next].in_loop == cfg[from].in_loop)
}

/// Whether the node is a call that goes through a stub, so that it disturbs no register.
pub(super) fn is_rare_call(graph: &Graph, cfg: &Cfg, node: NodeId) -> bool {
    let Op::Call(call) = graph.op(node) else { return false };
    let block = &cfg[cfg.block_of(node)];
    call.kind == CallKind::Cold || block.frequency < RARE_CALL_SHARE * iterations(cfg, block.in_loop)
}

/// Whether the node is an ordinary call with a frame state, whose values must be in their spill slots.
pub(super) fn is_hot_site(graph: &Graph, cfg: &Cfg, node: NodeId) -> bool {
    matches!(graph.op(node), Op::Call(call) if call.has_state) && !is_rare_call(graph, cfg, node)
}

/// How often the body of a loop, or of the function, starts.
fn iterations(cfg: &Cfg, id: Option<LoopId>) -> f64 {
    id.map_or(1.0, |id| cfg[cfg[id].header].frequency)
}
