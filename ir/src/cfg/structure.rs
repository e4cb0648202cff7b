//! Finds the blocks, dominators and loops of a graph.

use smallvec::SmallVec;

use super::{Block, BlockId, Cfg, Loop, LoopId, UNREACHED};
use crate::{Graph, NodeId, NodeMap, Op};

impl Cfg {
    pub(super) fn find_blocks(graph: &Graph) -> Self {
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
        }
    }

    pub(super) fn find_loops(&mut self, graph: &Graph) {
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
}
