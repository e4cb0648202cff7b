//! The control-flow graph: blocks, dominators, loops and estimated frequencies.
//!
//! A [`Cfg`] is a snapshot. It stays right for the nodes that it knows while floating nodes change or control
//! nodes inside blocks are removed.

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

/// An arm at most this likely is cold, unless it is how a loop ends.
const COLD_PROBABILITY: f64 = 0.002;
/// Bounds the frequency of a loop that seems never to exit.
const MAX_TRIPS: f64 = 10_000.0;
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
    pub fn new(graph: &Graph) -> Self {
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

    /// Every control node, block after block.
    pub fn all_controls(&self) -> &[NodeId] {
        &self.controls
    }

    /// The control nodes of a block, in order.
    pub fn controls(&self, block: BlockId) -> &[NodeId] {
        let range = &self[block].controls;
        &self.controls[range.start as usize..range.end as usize]
    }

    pub fn first(&self, block: BlockId) -> NodeId {
        self.controls[self[block].controls.start as usize]
    }

    pub fn last(&self, block: BlockId) -> NodeId {
        self.controls[self[block].controls.end as usize - 1]
    }

    /// Whether the node is a control node that `Start` reached.
    pub fn knows(&self, node: NodeId) -> bool {
        self.positions[node].1 != UNREACHED
    }

    pub fn block_of(&self, control: NodeId) -> BlockId {
        self.positions[control].0
    }

    /// The index of a control node in [`Cfg::all_controls`]. A dominator's is smaller.
    pub fn order(&self, control: NodeId) -> usize {
        self.positions[control].1 as usize
    }

    /// Whether every path to `b` passes `a`. A block dominates itself.
    pub fn block_dominates(&self, a: BlockId, b: BlockId) -> bool {
        self[a].subtree.contains(&self[b].subtree.start)
    }

    /// The same for two control nodes.
    pub fn dominates(&self, a: NodeId, b: NodeId) -> bool {
        let (a, b) = (self.positions[a], self.positions[b]);
        a.1 <= b.1 && self.block_dominates(a.0, b.0)
    }

    /// The deepest block that dominates both.
    pub fn common_dominator(&self, mut a: BlockId, b: BlockId) -> BlockId {
        while !self.block_dominates(a, b) {
            a = self[a].dominator;
        }
        a
    }

    /// The blocks in a preorder of the dominator tree.
    pub fn dominator_preorder(&self) -> Vec<BlockId> {
        let mut order = vec![BlockId::ENTRY; self.blocks.len()];
        self.blocks().for_each(|block| order[self[block].subtree.start as usize] = block);
        order
    }

    /// The innermost loop of a control node. An arm that leaves a loop is inside it until its `LoopExit`.
    pub fn loop_of(&self, graph: &Graph, control: NodeId) -> Option<LoopId> {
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
    pub fn common_loop(&self, mut a: Option<LoopId>, mut b: Option<LoopId>) -> Option<LoopId> {
        while a != b {
            (a, b) = (a.max(b).and_then(|id| self[id].parent), a.min(b));
        }
        a
    }

    pub fn loop_contains(&self, id: LoopId, block: BlockId) -> bool {
        self.encloses(Some(id), self[block].in_loop)
    }

    /// The probability of going on to `to` from the end of its predecessor.
    pub fn edge_probability(&self, graph: &Graph, from: BlockId, to: BlockId) -> f64 {
        match graph.op(self.last(from)) {
            Op::Branch(p) if self[from].successors[0] == to => p.get(),
            Op::Branch(p) => p.inverse().get(),
            _ => 1.0,
        }
    }

    fn find_blocks(graph: &Graph) -> Self {
        // A depth-first search that records each block's control nodes and successors as it meets them.
        let mut found: Vec<NodeId> = Vec::new();
        let mut scan = |head: NodeId| {
            let (start, mut node) = (found.len(), head);
            let successors: SmallVec<[NodeId; 2]> = loop {
                found.push(node);
                if let Op::Branch(_) = graph.op(node) {
                    break graph.arms(node).into();
                }
                match graph.successor(node) {
                    Some(next) if !graph.op(next.user).is_join() => node = next.user,
                    next => break next.map(|edge| edge.user).into_iter().collect(),
                }
            };
            let unvisited = successors.len();
            (start..found.len(), successors, unvisited)
        };
        let mut positions = NodeMap::new(graph, (BlockId::ENTRY, UNREACHED));
        let (mut stack, mut postorder) = (vec![scan(Graph::START)], Vec::new());
        while let Some((_, successors, unvisited)) = stack.last_mut() {
            if *unvisited == 0 {
                postorder.extend(stack.pop());
                continue;
            }
            *unvisited -= 1;
            let head = successors[*unvisited];
            if std::mem::replace(&mut positions[head].1, 0) == UNREACHED {
                stack.push(scan(head));
            }
        }

        let mut controls = Vec::with_capacity(found.len());
        for (block, (range, ..)) in postorder.iter().rev().enumerate() {
            for &node in &found[range.clone()] {
                positions[node] = (BlockId(block as u32), controls.len() as u32);
                controls.push(node);
            }
        }
        let blocks = postorder.iter().rev().map(|(range, successors, _)| {
            let head = found[range.start];
            let start = positions[head].1;
            Block {
                predecessors: graph.inputs(head).iter().map(|&input| positions[input].0).collect(),
                successors: successors.iter().map(|&next| positions[next].0).collect(),
                dominator: BlockId::ENTRY,
                in_loop: None,
                frequency: 1.0,
                cold: false,
                controls: start..start + range.len() as u32,
                subtree: 0..1,
            }
        });
        Self { blocks: blocks.collect(), loops: Vec::new(), controls, positions }
    }

    /// One sweep suffices, because back edges of a reducible graph do not change dominators.
    fn find_dominators(&mut self) {
        for block in self.blocks().skip(1) {
            let forward = self[block].predecessors.iter().copied().filter(|&p| p < block);
            let dominator = forward.reduce(|mut a, mut b| {
                while a != b {
                    (a, b) = (self[a.max(b)].dominator, a.min(b));
                }
                a
            });
            self.blocks[block.index()].dominator = dominator.unwrap_or(BlockId::ENTRY);
        }
        let mut sizes = vec![1; self.blocks.len()];
        for block in self.blocks().skip(1).rev() {
            sizes[self[block].dominator.index()] += sizes[block.index()];
        }
        // Each subtree grows from its root as its children are given their ranges.
        for block in self.blocks().skip(1) {
            let parent = self[block].dominator.index();
            let start = self.blocks[parent].subtree.end;
            self.blocks[parent].subtree.end += sizes[block.index()];
            self.blocks[block.index()].subtree = start..start + 1;
        }
    }

    fn find_loops(&mut self, graph: &Graph) {
        for header in self.blocks() {
            let node = self.first(header);
            if let (Op::Loop(_), &[preheader, latch]) = (graph.op(node), &self[header].predecessors[..]) {
                let (parent, blocks) = (self[header].in_loop, Vec::new());
                let depth = parent.map_or(1, |parent| self[parent].depth + 1);
                if let Some(parent) = parent {
                    self.loops[parent.index()].is_innermost = false;
                }
                let id = Some(LoopId(self.loops.len() as u32));
                self.loops.push(Loop {
                    node,
                    header,
                    preheader,
                    latch,
                    parent,
                    depth,
                    is_innermost: true,
                    blocks,
                });
                self.blocks[header.index()].in_loop = id;
                let (mut body, mut stack) = (vec![header], vec![latch]);
                while let Some(block) = stack.pop() {
                    if std::mem::replace(&mut self.blocks[block.index()].in_loop, id) != id {
                        body.push(block);
                        stack.extend(self[block].predecessors.iter().copied());
                    }
                }
                body.sort_unstable();
                self.loops.last_mut().expect("just pushed").blocks = body;
            }
        }
    }

    /// Wu and Larus's method: a loop's chance of repeating, found innermost first, gives its trip count.
    fn estimate_frequencies(&mut self, graph: &Graph) {
        let mut trips = vec![1.0; self.blocks.len()];
        for id in self.loops().rev() {
            let blocks = std::mem::take(&mut self.loops[id.index()].blocks);
            self.propagate_frequencies(graph, blocks.iter().copied(), &trips);
            let leaves = 1.0 - self[self[id].latch].frequency;
            trips[self[id].header.index()] = 1.0 / leaves.max(1.0 / MAX_TRIPS);
            self.loops[id.index()].blocks = blocks;
        }
        self.propagate_frequencies(graph, self.blocks(), &trips);

        for block in self.blocks().skip(1) {
            let cold_edge = |&from: &BlockId| {
                let stays = self[from].in_loop == self[block].in_loop;
                from >= block
                    || self[from].cold
                    || stays && self.edge_probability(graph, from, block) <= COLD_PROBABILITY
            };
            self.blocks[block.index()].cold = matches!(graph.op(self.last(block)), Op::Deopt { .. })
                || self[block].predecessors.iter().all(cold_edge);
        }
    }

    /// Finds the frequencies of `blocks` relative to the first of them.
    fn propagate_frequencies(&mut self, graph: &Graph, blocks: impl Iterator<Item = BlockId>, trips: &[f64]) {
        for (index, block) in blocks.enumerate() {
            let forward = self[block].predecessors.iter().filter(|&&from| from < block);
            let entered: f64 =
                forward.map(|&from| self[from].frequency * self.edge_probability(graph, from, block)).sum();
            self.blocks[block.index()].frequency =
                if index == 0 { 1.0 } else { entered * trips[block.index()] };
        }
    }
}
