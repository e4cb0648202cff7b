//! The control-flow graph: blocks, dominators, loops and estimated frequencies.
//!
//! A [`Cfg`] is a snapshot. It stays right for the nodes that it knows while floating nodes change or control
//! nodes inside blocks are removed.

mod frequencies;
mod structure;

use std::ops::{Index, Range};

use smallvec::SmallVec;

use crate::{Graph, NodeId, NodeMap, Op};

/// A block, numbered in reverse postorder: only a back edge leads to a smaller or equal number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(u32);

/// A loop, numbered by its header: a loop comes after the loops around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LoopId(u32);

impl BlockId {
    pub const ENTRY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl LoopId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A maximal straight run of control nodes. Branch arms start blocks, so no edge is critical.
#[derive(Clone, Debug)]
pub struct Block {
    /// In the order of the join's inputs, and so of its phis'.
    pub predecessors: SmallVec<[BlockId; 2]>,
    /// After a branch, the true arm and then the false arm.
    pub successors: SmallVec<[BlockId; 2]>,
    /// The immediate dominator. That of the entry is the entry.
    pub dominator: BlockId,
    /// How many other blocks dominate it.
    pub depth: u32,
    /// The innermost loop that contains the block.
    pub in_loop: Option<LoopId>,
    /// Estimated executions per call.
    pub frequency: f64,
    /// Whether it belongs out of line: it ends in a deopt, or only very unlikely edges lead to it.
    pub cold: bool,
    controls: Range<u32>,
    /// The preorder numbers of its subtree of the dominator tree.
    subtree: Range<u32>,
}

/// A natural loop.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The [`Op::Loop`].
    pub node: NodeId,
    pub header: BlockId,
    pub preheader: BlockId,
    pub latch: BlockId,
    pub parent: Option<LoopId>,
    /// One for an outermost loop.
    pub depth: u32,
    pub is_innermost: bool,
    /// In reverse postorder, with those of inner loops.
    pub blocks: Vec<BlockId>,
}

/// The position of a node that is not on the control chain.
const UNREACHED: u32 = u32::MAX;

/// The control flow of a reducible graph.
#[derive(Clone, Debug)]
pub struct Cfg {
    blocks: Vec<Block>,
    loops: Vec<Loop>,
    controls: Vec<NodeId>,
    /// For each control node, its block and its index in `controls`.
    positions: NodeMap<(BlockId, u32)>,
}

impl Index<BlockId> for Cfg {
    type Output = Block;

    fn index(&self, block: BlockId) -> &Block {
        &self.blocks[block.index()]
    }
}

impl Index<LoopId> for Cfg {
    type Output = Loop;

    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id.index()]
    }
}

impl Cfg {
    /// Analyses a graph whose control nodes are all reachable.
    pub(crate) fn new(graph: &Graph) -> Self {
        let mut cfg = Self::find_blocks(graph);
        cfg.find_dominators();
        cfg.find_loops(graph);
        cfg.estimate_frequencies(graph);
        cfg
    }

    /// The blocks in reverse postorder.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = BlockId> + ExactSizeIterator + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    /// The loops, outer ones before inner ones.
    pub fn loops(&self) -> impl DoubleEndedIterator<Item = LoopId> + ExactSizeIterator + use<> {
        (0..self.loops.len() as u32).map(LoopId)
    }

    /// The loops that are worth copying or vectorizing: those without inner loops, unless they are cold.
    pub(crate) fn hot_innermost_loops(&self) -> impl Iterator<Item = LoopId> {
        self.loops().filter(|&id| self[id].is_innermost && !self[self[id].header].cold)
    }

    /// The control nodes of a loop, with those of its inner loops.
    pub(crate) fn loop_controls(&self, id: LoopId) -> impl Iterator<Item = NodeId> {
        self[id].blocks.iter().flat_map(|&block| self.controls(block)).copied()
    }

    /// How often the block of a control node runs for each call.
    pub(crate) fn frequency_of(&self, control: NodeId) -> f64 {
        self[self.block_of(control)].frequency
    }

    /// Every control node, block after block.
    pub(crate) fn all_controls(&self) -> &[NodeId] {
        &self.controls
    }

    /// The control nodes of a block, in order.
    pub fn controls(&self, block: BlockId) -> &[NodeId] {
        let range = &self[block].controls;
        &self.controls[range.start as usize..range.end as usize]
    }

    /// The control node that starts the block.
    pub fn first(&self, block: BlockId) -> NodeId {
        self.controls[self[block].controls.start as usize]
    }

    /// The last control node of the block. It is a branch or terminator only if the block has one.
    pub fn last(&self, block: BlockId) -> NodeId {
        self.controls[self[block].controls.end as usize - 1]
    }

    /// Whether the node is a control node that `Start` reached.
    pub(crate) fn knows(&self, node: NodeId) -> bool {
        self.positions[node].1 != UNREACHED
    }

    pub fn block_of(&self, control: NodeId) -> BlockId {
        self.positions[control].0
    }

    /// The index of a control node in [`Cfg::all_controls`]. A dominator's is smaller.
    pub(crate) fn order(&self, control: NodeId) -> usize {
        self.positions[control].1 as usize
    }

    /// Whether every path to `b` passes `a`. A block dominates itself.
    pub fn block_dominates(&self, a: BlockId, b: BlockId) -> bool {
        self[a].subtree.contains(&self[b].subtree.start)
    }

    /// The same for two control nodes.
    pub(crate) fn dominates(&self, a: NodeId, b: NodeId) -> bool {
        self.order(a) <= self.order(b) && self.block_dominates(self.block_of(a), self.block_of(b))
    }

    /// The deepest block that dominates both.
    pub fn common_dominator(&self, mut a: BlockId, b: BlockId) -> BlockId {
        while !self.block_dominates(a, b) {
            a = self[a].dominator;
        }
        a
    }

    /// The blocks in a preorder of the dominator tree.
    pub(crate) fn dominator_preorder(&self) -> Vec<BlockId> {
        let mut order = vec![BlockId::ENTRY; self.blocks.len()];
        self.blocks().for_each(|block| order[self[block].subtree.start as usize] = block);
        order
    }

    /// The innermost loop of a control node. An arm that leaves a loop is inside it until its `LoopExit`.
    pub(crate) fn loop_of(&self, graph: &Graph, control: NodeId) -> Option<LoopId> {
        match self.controls.get(self.order(control).wrapping_add(1)) {
            Some(&next) if matches!(graph.op(next), Op::LoopExit) && graph.is_live(next) => {
                self[self.block_of(graph.input(next, 1))].in_loop
            }
            _ => self[self.block_of(control)].in_loop,
        }
    }

    /// Whether `inner` is `outer` or lies within it. `None` stands for the whole function.
    pub fn encloses(&self, outer: Option<LoopId>, mut inner: Option<LoopId>) -> bool {
        while inner > outer {
            inner = inner.and_then(|id| self[id].parent);
        }
        inner == outer
    }

    /// The innermost loop that encloses both.
    pub(crate) fn common_loop(&self, mut a: Option<LoopId>, mut b: Option<LoopId>) -> Option<LoopId> {
        while a != b {
            (a, b) = (a.max(b).and_then(|id| self[id].parent), a.min(b));
        }
        a
    }

    pub(crate) fn loop_contains(&self, id: LoopId, block: BlockId) -> bool {
        self.encloses(Some(id), self[block].in_loop)
    }
}
