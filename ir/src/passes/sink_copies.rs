//! Undoes value numbering where it has put work on paths that do not need it.
//!
//! One node for two arms runs before their branch, also when control goes on to neither, and holds a register
//! all the way down. A copy in each arm runs less often.
//!
//! ```text
//! before                    after
//! v = load [p]              if a: return (load [p])
//! if a: return v            if b: return (load [p])
//! if b: return v
//! ```

use super::{Context, Pass};
use crate::schedule::{Hazards, best_place, is_cheap_to_defer, latest};
use crate::{BlockId, Cfg, Graph, NodeId, Use, earliest, floating_postorder, needed_after};

pub(super) const PASS: Pass =
    Pass { name: "sink-copies", summary: "computes a value in each arm that needs it", optional: true, run };

const MAX_USES: usize = 16;
/// Copies must together run at most this often for each run of the node, to be worth their size.
const WORTHWHILE: f64 = 0.85;

/// A cheap copy is worth the shorter live range alone.
const AS_OFTEN: f64 = 1.01;

fn run(graph: &mut Graph, context: &mut Context) {
    let cfg = graph.cfg();
    if cfg.blocks().len() == 1 {
        return;
    }
    let (floating, mut places) = (floating_postorder(graph, &cfg), earliest(graph, &cfg));
    let hazards = Hazards::new(graph, &cfg);
    // Users come first, so the copies of a node can take copies of its inputs along.
    for &node in floating.iter().rev() {
        if graph.must_stop() {
            return;
        }
        if graph.inputs(node).is_empty() {
            continue;
        }
        let mut uses: Vec<Need> =
            graph.uses(node).iter().map(|&edge| (edge, needed_after(graph, &places, edge))).collect();
        let may_copy = graph.ty(node).is_value() && uses.len() <= MAX_USES;
        let mut groups = Vec::new();
        let planner = Planner { graph, cfg: &cfg, hazards: &hazards, node, early: places[node], may_copy };
        planner.plan(&mut uses, &mut groups);

        places[node] = groups[0].place;
        let mut rest = &uses[groups[0].uses..];
        for group in &groups[1..] {
            let (copy, own) =
                (graph.add_copy(node), rest.split_off(..group.uses).expect("groups divide the uses"));
            own.iter().for_each(|(edge, _)| graph.set_input(edge.user, edge.index(), copy));
            places[copy] = group.place;
            context.changed();
        }
    }
}

/// A use, and the control node after which it needs the value.
type Need = (Use, NodeId);

/// So many consecutive uses share a node at this place.
struct Group {
    uses: usize,
    place: NodeId,
}

struct Planner<'a> {
    graph: &'a Graph,
    cfg: &'a Cfg,
    hazards: &'a Hazards<'a>,
    node: NodeId,
    early: NodeId,
    may_copy: bool,
}

impl Planner<'_> {
    /// Sorts the uses into groups, and returns how often those run. Each level of recursion has fewer uses.
    fn plan(&self, uses: &mut [Need], groups: &mut Vec<Group>) -> f64 {
        let (cfg, first) = (self.cfg, groups.len());
        let late = latest(self.graph, cfg, uses.iter().map(|need| need.1));
        let (place, fork) =
            (best_place(self.graph, self.hazards, self.node, self.early, late), cfg.block_of(late));
        let shared = cfg.frequency_of(place);
        if self.may_copy && uses.iter().all(|need| cfg.block_of(need.1) != fork) {
            uses.sort_by_cached_key(|need| self.branch_of(fork, need));
            let branches = uses.chunk_by_mut(|a, b| self.branch_of(fork, a) == self.branch_of(fork, b));
            let apart: f64 = branches.map(|uses| self.plan(uses, groups)).sum();
            if apart < shared * if is_cheap_to_defer(self.graph, self.node) { AS_OFTEN } else { WORTHWHILE } {
                return apart;
            }
            groups.truncate(first);
        }
        groups.push(Group { uses: uses.len(), place });
        shared
    }

    /// The child of `fork` in the dominator tree that the use is in or below.
    fn branch_of(&self, fork: BlockId, need: &Need) -> BlockId {
        let mut block = self.cfg.block_of(need.1);
        while self.cfg[block].dominator != fork {
            block = self.cfg[block].dominator;
        }
        block
    }
}
