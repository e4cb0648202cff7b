//! Turns small diamonds into selects, which fold, hoist and vectorize as control flow cannot.
//!
//! ```text
//! before                          after
//!   branch c, b1, b2                v = select c, x, y
//! b1: jump b3
//! b2: jump b3
//! b3: v = phi x, y
//! ```
//!
//! Both arms must be empty, and nothing may depend on them, so all that they compute is safe before the branch.
//! A select has no probability: a branch that the profile shows to be predictable is left alone, unless
//! diamonds are all that keeps its loop from being vectorized. For that, [`stores`](super::stores) empties the arms.

use smallvec::SmallVec;

use super::stores::{always_store, inner_branches};
use super::{MAX_MOVES, MAX_WASTE, is_branchless, waste};
use crate::loops::marked_loops;
use crate::passes::vectors::is_straight_but_for_diamonds;
use crate::passes::{Context, Pass};
use crate::{Graph, NodeId, Nodes, Op};

pub(crate) const PASS: Pass =
    Pass { name: "form-selects", summary: "turns small diamonds into selects", optional: true, run };

/// The least probability of the rarer arm at which conditional moves beat a branch.
const UNPREDICTABLE: f64 = 0.03;
/// The same for values that need a branch after all, which will then be laid out as an even one.
const NEARLY_EVEN: f64 = 0.2;
/// The work that may be wasted for the sake of vectors, which halve it.
const MAX_VECTOR_WASTE: u32 = 24;

fn run(graph: &mut Graph, context: &mut Context) {
    // Inner diamonds are older than the merges around them, so they go first.
    for merge in graph.nodes_where(|op| op == Op::Merge) {
        if graph.must_stop() {
            return;
        }
        if flatten(graph, merge, is_worthwhile) {
            context.changed();
        }
    }
    if context.options.is_enabled("vectorize") {
        let is_cheap =
            |graph: &Graph, diamond: &Diamond| diamond.waste(graph, MAX_VECTOR_WASTE) <= MAX_VECTOR_WASTE;
        for (header, branch) in branches_in_the_way_of_vectors(graph) {
            if graph.must_stop() {
                return;
            }
            // Flattening a chain of `elseif`s takes several branches at once.
            if graph.is_live(branch)
                && let Some(merge) = always_store(graph, header, branch)
            {
                context.changed();
                flatten(graph, merge, is_cheap);
            }
        }
    }
}

/// Each comes with the header of its loop.
fn branches_in_the_way_of_vectors(graph: &mut Graph) -> Vec<(NodeId, NodeId)> {
    let Some(cfg) = marked_loops(graph) else { return Vec::new() };
    let loops = cfg.loops().filter(|&id| is_straight_but_for_diamonds(graph, &cfg, id));
    loops.flat_map(|id| std::iter::repeat(cfg[id].node).zip(inner_branches(graph, &cfg, id))).collect()
}

/// Two edges into a merge that come straight from one branch.
struct Diamond {
    branch: NodeId,
    /// The indices of the true and the false edge.
    edges: [usize; 2],
    /// The merge's phis that differ between the two.
    phis: Nodes,
}

impl Diamond {
    fn at(graph: &Graph, merge: NodeId, edge: usize) -> Option<Diamond> {
        let arm = graph.input(merge, edge);
        let branch = (graph.op(arm) == Op::IfTrue).then(|| graph.input(arm, 0))?;
        let edge_from = |arm| match *graph.uses(arm) {
            [only] if only.user == merge => Some(only.index()),
            _ => None,
        };
        let edges = [edge_from(arm)?, edge_from(graph.arm(branch, false))?];
        let differs = |&phi: &NodeId| graph.input(phi, edges[0] + 1) != graph.input(phi, edges[1] + 1);
        Some(Diamond { branch, edges, phis: graph.pinned(merge).filter(differs).collect() })
    }

    fn values(&self, graph: &Graph, phi: NodeId) -> [NodeId; 2] {
        self.edges.map(|edge| graph.input(phi, edge + 1))
    }

    fn waste(&self, graph: &Graph, limit: u32) -> u32 {
        waste(graph, &self.phis, self.phis.iter().flat_map(|&phi| self.values(graph, phi)), limit)
    }
}

/// Replaces the diamonds that end at `merge` and that `accept` likes. Returns whether there were any.
fn flatten(graph: &mut Graph, merge: NodeId, accept: impl Fn(&Graph, &Diamond) -> bool) -> bool {
    let mut changed = false;
    let mut arms: SmallVec<[NodeId; 4]> = graph.inputs(merge).into();
    while let Some(arm) = arms.pop() {
        let edge = graph.successor(arm).filter(|edge| graph.is_live(arm) && edge.user == merge);
        let diamond = edge.and_then(|edge| Diamond::at(graph, merge, edge.index()));
        let Some(diamond) = diamond.filter(|diamond| accept(graph, diamond)) else { continue };
        let (branch, [kept, dropped]) = (diamond.branch, diamond.edges);
        graph.inherit_origin(branch);
        for &phi in &diamond.phis {
            let [a, b] = diamond.values(graph, phi);
            let select = graph.make(Op::Select, &[graph.input(branch, 1), a, b]);
            graph.set_input(phi, kept + 1, select);
        }
        let (above, old_arms) = (graph.input(branch, 0), graph.arms(branch));
        graph.set_input(merge, kept, above);
        graph.remove_predecessor(merge, dropped);
        old_arms.into_iter().chain([branch]).for_each(|node| graph.kill(node));
        // In a chain of `elseif`s, the next test up may now form a diamond.
        if graph.op(above).is_arm() {
            arms.push(graph.arm(graph.input(above, 0), true));
        }
        changed = true;
    }
    if changed && graph.inputs(merge).len() == 1 {
        graph.dissolve(merge);
    }
    changed
}

fn is_worthwhile(graph: &Graph, diamond: &Diamond) -> bool {
    let Op::Branch(probability) = graph.op(diamond.branch) else {
        unreachable!("a diamond starts at a branch")
    };
    let (condition, rarer) =
        (graph.input(diamond.branch, 1), probability.get().min(probability.inverse().get()));
    let pairs = || diamond.phis.iter().map(|&phi| diamond.values(graph, phi));
    let least = if !pairs().all(|[a, b]| is_branchless(graph, condition, a, b)) {
        NEARLY_EVEN
    } else if pairs().flatten().all(|value| graph.op(value).is_constant()) {
        0.0
    } else {
        UNPREDICTABLE
    };
    rarer >= least && diamond.phis.len() <= MAX_MOVES && diamond.waste(graph, MAX_WASTE) <= MAX_WASTE
}
