//! Lowers jumps, branches and returns.
//!
//! Cranelift lays blocks out in reverse postorder, so the second target of a `brif` follows it, and
//! the first comes after all that the second reaches. The register allocator takes its idea of loop
//! depth from that order too. Exits and unlikely arms must therefore be first targets.

use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder};
use moontide_ir::{BlockId, NodeId, Op};
use smallvec::SmallVec;

use super::Lowering;

/// How deep a compound condition is split into branches. It bounds the recursion.
const MAX_SPLIT_DEPTH: u32 = 3;

impl<'a> Lowering<'a, '_> {
    /// The phis that become parameters of the block.
    pub(super) fn phis(&self, block: BlockId) -> impl Iterator<Item = NodeId> + Clone + use<'a> {
        let graph = self.graph;
        let phis =
            self.schedule.nodes(block)[1..].iter().take_while(|&&node| matches!(graph.op(node), Op::Phi(_)));
        phis.copied().filter(|&phi| graph.ty(phi).is_value())
    }

    /// Falls from the end of `from` into a merge or loop.
    pub(super) fn jump(&mut self, from: BlockId) {
        let (graph, cfg) = (self.graph, self.cfg);
        let edge = graph.successor(cfg.last(from)).expect("only a terminator has no successor");
        let to = cfg.block_of(edge.user);
        let arguments: SmallVec<[BlockArg; 8]> =
            self.phis(to).map(|phi| self.value(graph.input(phi, edge.index() + 1)).into()).collect();
        let head = self.heads[to.index()];
        let jump = self.ins().jump(head, &arguments);
        if let Some(id) = cfg[to].in_loop.filter(|&id| cfg[id].preheader == from) {
            self.values.set_entry(id, jump);
        }
    }

    pub(super) fn branch(&mut self, node: NodeId) {
        let (graph, cfg) = (self.graph, self.cfg);
        let block = cfg.block_of(node);
        let [then, otherwise] = [0, 1].map(|arm| cfg[block].successors[arm]);
        let nearness = |arm: BlockId| (cfg[arm].in_loop, !self.out_of_line[arm.index()], cfg[arm].frequency);
        let then_is_far = nearness(then) < nearness(otherwise);
        let (far, near) = if then_is_far { (then, otherwise) } else { (otherwise, then) };
        self.branch_if(graph.input(node, 1), then_is_far, self.heads[far.index()], self.heads[near.index()]);
    }

    /// Ends the current Cranelift block: goes to `far` if the condition is `expected`, and else falls to `near`.
    pub(super) fn branch_if(
        &mut self,
        condition: NodeId,
        expected: bool,
        far: clif::Block,
        near: clif::Block,
    ) {
        self.split_branch(condition, expected, far, near, MAX_SPLIT_DEPTH);
    }

    /// Cranelift computes `a & b` in registers, which costs more than two fused branches.
    fn split_branch(
        &mut self,
        condition: NodeId,
        expected: bool,
        far: clif::Block,
        near: clif::Block,
        depth: u32,
    ) {
        let (condition, expected) = self.strip_not(condition, expected);
        let op = self.graph.op(condition);
        let is_here = self.schedule.block_of(condition) == self.values.point.block;
        if depth == 0 || !is_here || !matches!(op, Op::BoolAnd | Op::BoolOr) {
            let test = self.test(condition, expected);
            self.ins().brif(test, far, &[], near, &[]);
            return;
        }
        let (first, second) = (self.graph.input(condition, 0), self.graph.input(condition, 1));
        // If the first operand has this value, so has the whole.
        let decisive = op == Op::BoolOr;
        let rest = self.continuation();
        self.split_branch(first, decisive, if decisive == expected { far } else { near }, rest, depth - 1);
        self.builder.switch_to_block(rest);
        // Not every path tests the second operand, so nothing that is loaded for it may be reused.
        self.aside(|this| this.split_branch(second, expected, far, near, depth - 1));
    }

    pub(super) fn ret(&mut self, node: NodeId) {
        let results = [1, 2].map(|index| self.value(self.graph.input(node, index)));
        self.ins().return_(&results);
    }
}
