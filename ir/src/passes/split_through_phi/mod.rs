//! Splitting through phis: replaces `op(phi(a, b))` by `phi(op(a), op(b))` when enough of the clones *win*.
//!
//! A clone wins if it folds to a constant or turns out to be a node that exists. A load is split through the
//! memory phi that it reads, and wins at a store; a guard wins where it always holds. In a loop, that turns a field
//! into a register:
//!
//! ```text
//! before                          after
//! m = phi(m0, m1)                 x0 = load m0, p
//! x = load m, p                   x = phi(x0, x + 1)
//! m1 = store m, p, x + 1          m1 = store m, p, x + 1
//! ```
//!
//! **Policy.** The clones that survive must run at most half as often as the operation did, or as often if a
//! load no longer waits for a store around a loop. An operation that depends on a guard below the join is never
//! split, since its clones would run unprotected.
//!
//! **The runaway.** Each round splits the survivors of the last. Nested loops have circular memory phis,
//! `outer = phi(start, inner)` and `inner = phi(outer, store)`. A load on `inner` leaves a clone on `outer`, which
//! leaves a clone on `inner`, and so on for ever, with a win and a new phi each time.
//!
//! **The progress rule.**
//! 1. A load whose address is fixed above a join is split at most once per address and memory phi. The new phi
//!    is recorded, and any later load of that address on that memory phi becomes it. So a cycle closes.
//! 2. Any other split must win on a back edge; it leaves survivors only on forward edges.
//!
//! Splitting then ends. Rank a node by where its operands are ready, in reverse postorder; for a load, count only
//! its address. A split of the second kind removes a node whose rank is the join, and its survivors rank lower.
//! Splits of the first kind keep the address, and there are finitely many memory phis, since none is ever made:
//! so each load gives rise to finitely many of the same rank. No split raises a rank, because a phi is ready no
//! later than what it replaces. By induction from the highest rank down, each rank sees finitely many splits.

mod checks;
mod loads;
mod pure;

use super::{Context, Pass};
use crate::{Anchors, BlockId, Cfg, Graph, NodeId, NodeMap, Op, Schedule, earliest};

pub(super) const PASS: Pass = Pass {
    name: "split-through-phi",
    summary: "moves loads and arithmetic to the edges of a join where they fold",
    optional: true,
    run,
};

/// Survivors may run this often for each run of the operation that they replace.
const SURVIVAL: f64 = 0.5;

fn run(graph: &mut Graph, context: &mut Context) {
    let count_phis =
        |graph: &Graph| graph.nodes().filter(|&node| matches!(graph.op(node), Op::Phi(_))).count();
    if count_phis(graph) == 0 {
        return;
    }
    let schedule = Schedule::new(graph);
    let mut splitter = Splitter::new(graph, &schedule);
    let mut loads = loads::Loads::new(graph, &splitter, context.options.is_enabled("split-progress-rule"));
    for round in 1.. {
        let mut last = None;
        for node in std::mem::take(&mut splitter.pending) {
            if graph.must_stop() {
                return;
            }
            graph.inherit_origin(node);
            let was_split = match graph.op(node) {
                _ if !graph.is_live(node) || graph.uses(node).is_empty() => false,
                Op::Load(_) => loads.split(graph, &mut splitter, node),
                Op::Guard { .. } => checks::split(graph, &mut splitter, node),
                op => op.is_floating() && pure::split(graph, &mut splitter, node),
            };
            last = last.or(was_split.then(|| graph.origin(node)));
        }
        let Some(origin) = last else { break };
        context.show_round(graph, round);
        context.remark(origin, || format!("round {round}: {} phis", count_phis(graph)));
        if round >= context.options.split_budget {
            context.report.split_budget_hits += 1;
            context.remark(origin, || format!("stopped by the budget of {round} rounds"));
            break;
        }
    }
}

/// Where nodes are, kept up to date as they are split.
struct Splitter<'s> {
    cfg: &'s Cfg,
    /// A control node of `cfg` after which the node is ready.
    ready: Anchors,
    /// The block in which the node would run. Nodes that nothing needs have none.
    runs_in: NodeMap<Option<BlockId>>,
    /// The candidates of the next round.
    pending: Vec<NodeId>,
}

impl<'s> Splitter<'s> {
    fn new(graph: &Graph, schedule: &'s Schedule) -> Self {
        let cfg = &schedule.cfg;
        let (mut runs_in, mut pending) = (NodeMap::new(graph, None), Vec::new());
        for block in cfg.blocks() {
            for &node in schedule.nodes(block) {
                runs_in[node] = Some(block);
                if matches!(graph.op(node), Op::Load(_) | Op::Guard { .. })
                    || pure::join_of(graph, node).is_some()
                {
                    pending.push(node);
                }
            }
        }
        Self { cfg, ready: earliest(graph, cfg), runs_in, pending }
    }

    fn frequency(&self, node: NodeId) -> f64 {
        self.runs_in[node].map_or(0.0, |block| self.cfg[block].frequency)
    }

    /// The block that edge `index` into a join comes from.
    fn source(&self, join: NodeId, index: usize) -> BlockId {
        self.cfg[self.cfg.block_of(join)].predecessors[index]
    }

    /// Whether the node has its value before the join is reached.
    fn is_above(&self, node: NodeId, join: NodeId) -> bool {
        self.ready[node] != join && self.cfg.dominates(self.ready[node], join)
    }

    /// Whether an existing node is computed anyway on the way to the end of `block`.
    fn is_available(&self, node: NodeId, block: BlockId) -> bool {
        self.runs_in[node].is_some_and(|own| self.cfg.block_dominates(own, block))
    }

    /// The dependencies that a clone needs on an edge. One on the join itself means all that precedes it.
    fn dependencies_on(
        &mut self,
        graph: &mut Graph,
        node: NodeId,
        join: NodeId,
        index: usize,
    ) -> Vec<NodeId> {
        let mut dependencies = graph.dependencies(node).to_vec();
        for dependency in dependencies.iter_mut().filter(|dependency| **dependency == join) {
            *dependency = graph.append_to_edge(join, index, Op::Anchor, &[]);
            self.ready[*dependency] = self.cfg.last(self.source(join, index));
        }
        dependencies
    }

    fn may_rise_above(&self, graph: &Graph, node: NodeId, join: NodeId) -> bool {
        graph
            .dependencies(node)
            .iter()
            .all(|&dependency| dependency == join || self.is_above(dependency, join))
    }

    /// Records a node that was made for the end of `block`, and the new nodes that it is made of.
    fn adopt(&mut self, graph: &Graph, root: NodeId, block: BlockId) {
        let mut stack = vec![root];
        while let Some(&node) = stack.last() {
            let is_new = |&node: &NodeId| graph.is_floating(node) && self.runs_in[node].is_none();
            if !is_new(&node) {
                stack.pop();
            } else if let Some(input) = graph.inputs(node).iter().copied().find(is_new) {
                stack.push(input);
            } else {
                let inputs = graph.inputs(node).iter().map(|&input| self.ready[input]);
                self.ready[node] = crate::schedule::deepest(self.cfg, inputs);
                self.runs_in[node] = Some(block);
                self.pending.push(node);
            }
        }
    }

    /// Replaces a node by a new phi of its clones.
    fn replace_by_phi(&mut self, graph: &mut Graph, node: NodeId, join: NodeId, clones: &[NodeId]) -> NodeId {
        let phi = graph.add(Op::Phi(graph.ty(node)), &[&[join], clones].concat());
        self.ready[phi] = join;
        self.runs_in[phi] = Some(self.cfg.block_of(join));
        self.replace(graph, node, phi);
        phi
    }

    fn replace(&mut self, graph: &mut Graph, node: NodeId, value: NodeId) {
        for user in graph.users(node) {
            self.pending.push(user);
            self.pending.extend(graph.users(user).filter(|&next| matches!(graph.op(next), Op::Guard { .. })));
        }
        // Even a new phi may turn out to be a value from above the checks.
        graph.hand_on_dependencies(node, value);
        graph.replace(node, value);
    }
}
