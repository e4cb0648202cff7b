//! The control flow of one loop: its checks, its exits, and which of those end in a deopt.

use super::{BACK, Invariance, TripCount};
use crate::{BlockId, Cfg, Edge, Graph, LoopId, NodeId, Op};

/// A condition that must hold for the loop to go on: a guard, or a branch with one arm that leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Check {
    pub node: NodeId,
    /// Where control goes on: the guard itself, or the arm that stays. Loads depend on it.
    pub passed: NodeId,
    pub block: BlockId,
    /// Whether failing leads to a deopt, and so is not expected.
    pub deoptimizes: bool,
}

impl Check {
    /// The value that the node's condition has when the check passes.
    pub(crate) fn expected(&self, graph: &Graph) -> bool {
        graph.op(self.passed) != Op::IfFalse
    }

    /// The condition without its negations, and its value when the check passes.
    pub(crate) fn plain_condition(&self, graph: &Graph) -> (NodeId, bool) {
        let (mut condition, mut holds) = (graph.input(self.node, 1), self.expected(graph));
        while graph.op(condition) == Op::Not {
            (condition, holds) = (graph.input(condition, 0), !holds);
        }
        (condition, holds)
    }

    /// Makes the check always pass, and what it made safe depend on `reason` instead.
    pub(crate) fn discharge(&self, graph: &mut Graph, reason: NodeId) {
        graph.redirect(self.passed, Edge::Dependency, reason);
        let constant = graph.bool(self.expected(graph));
        graph.set_input(self.node, 1, constant);
    }
}

/// One loop of a [`Cfg`]. Control nodes may have been added to its blocks since, but no branches.
pub(crate) struct Shape<'c> {
    pub cfg: &'c Cfg,
    pub id: LoopId,
    /// Those outside inner loops, each after the ones that dominate it.
    pub checks: Vec<Check>,
}

impl<'c> Shape<'c> {
    pub(crate) fn new(graph: &Graph, cfg: &'c Cfg, id: LoopId) -> Self {
        let mut checks = Vec::new();
        for &block in cfg[id].blocks.iter().filter(|&&block| cfg[block].in_loop == Some(id)) {
            for node in controls(graph, cfg.first(block)) {
                match (graph.op(node), &cfg[block].successors[..]) {
                    (Op::Guard { .. }, _) => {
                        checks.push(Check { node, passed: node, block, deoptimizes: true })
                    }
                    (Op::Branch(_), &[a, b]) if cfg.loop_contains(id, a) != cfg.loop_contains(id, b) => {
                        let (stay, leave) = if cfg.loop_contains(id, a) { (a, b) } else { (b, a) };
                        let deoptimizes = leads_to_deopt(graph, cfg, leave);
                        checks.push(Check { node, passed: cfg.first(stay), block, deoptimizes });
                    }
                    _ => {}
                }
            }
        }
        Self { cfg, id, checks }
    }

    pub(crate) fn header(&self) -> NodeId {
        self.cfg[self.id].node
    }

    /// Whether every iteration that completes runs the block.
    pub(crate) fn always_runs(&self, block: BlockId) -> bool {
        self.cfg.block_dominates(block, self.cfg[self.id].latch)
    }

    /// The check after which an iteration only polls.
    pub(crate) fn bottom_test(&self, graph: &Graph) -> Option<Check> {
        let mut last = graph.input(self.header(), BACK);
        while matches!(graph.op(last), Op::Safepoint { .. } | Op::Anchor) {
            last = graph.input(last, 0);
        }
        self.checks.last().copied().filter(|check| check.passed == last)
    }

    /// The exit of a `while` loop: the first one, taken before the iteration has done anything. What follows it
    /// may never run.
    pub(crate) fn top_test(&self, graph: &Graph) -> Option<Check> {
        if self.bottom_test(graph).is_some_and(|test| !test.deoptimizes) {
            return None;
        }
        let test = self.checks.iter().find(|check| !check.deoptimizes && self.always_runs(check.block))?;
        let has_written = graph.memory_after(self.header()) != graph.memory_after(test.node);
        (!has_written).then_some(*test)
    }

    /// The count that the loop's last countable exit gives. An exit that was never taken counts only at the bottom.
    pub(crate) fn trip_count(&self, graph: &Graph, invariance: &mut Invariance) -> Option<TripCount> {
        let exits =
            self.checks.iter().rev().filter(|check| !check.deoptimizes && self.always_runs(check.block));
        let mut tests = exits.copied().chain(self.bottom_test(graph));
        tests.find_map(|test| TripCount::of(graph, invariance, test))
    }
}

/// The control nodes of the block that starts at `head`, as they are now.
pub(crate) fn controls(graph: &Graph, head: NodeId) -> impl Iterator<Item = NodeId> + '_ {
    let next =
        |&node: &NodeId| graph.successor(node).map(|e| e.user).filter(|&n| !graph.op(n).starts_block());
    std::iter::successors(Some(head), next)
}

/// Whether a deopt post-dominates the block, along unique successors. That finds exits which share one deopt.
///
/// The walk takes only forward edges, so it ends even where unique successors form a cycle.
fn leads_to_deopt(graph: &Graph, cfg: &Cfg, mut block: BlockId) -> bool {
    while let [next] = cfg[block].successors[..]
        && next > block
    {
        block = next;
    }
    matches!(graph.op(cfg.last(block)), Op::Deopt { .. })
}
