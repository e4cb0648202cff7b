//! Finds the blocks, dominators and loops of a graph.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Block, BlockId, Cfg, Loop, LoopId, UNREACHED};
use crate::{Graph, NodeId, NodeMap, Op};

/// A block as the search first meets it.
struct Draft {
    /// Its part of the list of control nodes found.
    controls: Range<usize>,
    /// The heads of the blocks after it.
    successors: SmallVec<[NodeId; 2]>,
}

impl Draft {
    /// Follows the control chain from `head` to the end of its block, adding the nodes to `found`.
    fn scan(graph: &Graph, head: NodeId, found: &mut Vec<NodeId>) -> Self {
        let (start, mut node) = (found.len(), head);
        let successors = loop {
            found.push(node);
            if let Op::Branch(_) = graph.op(node) {
                break graph.arms(node).into();
            }
            match graph.successor(node) {
                Some(next) if !graph.op(next.user).is_join() => node = next.user,
                next => break next.map(|edge| edge.user).into_iter().collect(),
            }
        };
        Self { controls: start..found.len(), successors }
    }
}

/// The blocks in reverse postorder, with a true arm before its false arm. Their control nodes go into `found`.
fn search(graph: &Graph, found: &mut Vec<NodeId>) -> Vec<Draft> {
    let mut seen = NodeMap::new(graph, false);
    // Each open block, and how many of its successors have been tried.
    let mut stack = vec![(Draft::scan(graph, Graph::START, found), 0)];
    let mut order = Vec::new();
    while let Some((draft, tried)) = stack.last_mut() {
        let Some(&head) = draft.successors.iter().nth_back(*tried) else {
            order.extend(stack.pop().map(|(draft, _)| draft));
            continue;
        };
        *tried += 1;
        if !std::mem::replace(&mut seen[head], true) {
            stack.push((Draft::scan(graph, head, found), 0));
        }
    }
    order.reverse();
    order
}

impl Cfg {
    pub(super) fn find_blocks(graph: &Graph) -> Self {
        let mut found = Vec::new();
        let drafts = search(graph, &mut found);
        let mut positions = NodeMap::new(graph, (BlockId::ENTRY, UNREACHED));
        let mut controls = Vec::with_capacity(found.len());
        for (block, draft) in drafts.iter().enumerate() {
            for &node in &found[draft.controls.clone()] {
                positions[node] = (BlockId(block as u32), controls.len() as u32);
                controls.push(node);
            }
        }
        let blocks = drafts.iter().map(|draft| {
            let head = found[draft.controls.start];
            let start = positions[head].1;
            Block {
                predecessors: graph.inputs(head).iter().map(|&input| positions[input].0).collect(),
                successors: draft.successors.iter().map(|&next| positions[next].0).collect(),
                dominator: BlockId::ENTRY,
                depth: 0,
                in_loop: None,
                frequency: 1.0,
                cold: false,
                controls: start..start + draft.controls.len() as u32,
                subtree: 0..1,
            }
        });
        Self { blocks: blocks.collect(), loops: Vec::new(), controls, positions }
    }

    /// One sweep suffices, because back edges of a reducible graph do not change dominators.
    pub(super) fn find_dominators(&mut self) {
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
            self.blocks[block.index()].depth = self.blocks[parent].depth + 1;
        }
    }

    /// Outer loops come first, so each block ends up with its innermost one.
    pub(super) fn find_loops(&mut self, graph: &Graph) {
        for header in self.blocks() {
            let node = self.first(header);
            let (Op::Loop(_), &[preheader, latch]) = (graph.op(node), &self[header].predecessors[..]) else {
                continue;
            };
            let parent = self[header].in_loop;
            let depth = parent.map_or(1, |parent| self[parent].depth + 1);
            if let Some(parent) = parent {
                self.loops[parent.index()].is_innermost = false;
            }
            let blocks = self.claim_blocks(LoopId(self.loops.len() as u32), header, latch);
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
        }
    }

    /// Assigns to a loop the blocks that reach its latch without passing its header, and returns them in order.
    fn claim_blocks(&mut self, id: LoopId, header: BlockId, latch: BlockId) -> Vec<BlockId> {
        self.blocks[header.index()].in_loop = Some(id);
        let (mut body, mut stack) = (vec![header], vec![latch]);
        while let Some(block) = stack.pop() {
            if self.blocks[block.index()].in_loop.replace(id) != Some(id) {
                body.push(block);
                stack.extend(self[block].predecessors.iter().copied());
            }
        }
        body.sort_unstable();
        body
    }
}
