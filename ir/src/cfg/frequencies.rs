//! Estimates how often each block runs, and which blocks belong out of line.

use super::{BlockId, Cfg};
use crate::{Graph, Op};

/// An arm at most this likely is cold, unless it is how a loop ends.
const COLD_PROBABILITY: f64 = 0.002;
/// Bounds the frequency of a loop that seems never to exit.
const MAX_TRIPS: f64 = 10_000.0;

impl Cfg {
    /// The probability of going on to `to` from the end of its predecessor.
    pub fn edge_probability(&self, graph: &Graph, from: BlockId, to: BlockId) -> f64 {
        match graph.op(self.last(from)) {
            Op::Branch(p) if self[from].successors[0] == to => p.get(),
            Op::Branch(p) => p.inverse().get(),
            _ => 1.0,
        }
    }

    /// Wu and Larus's method: a loop's chance of repeating, found innermost first, gives its trip count.
    pub(super) fn estimate_frequencies(&mut self, graph: &Graph) {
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
