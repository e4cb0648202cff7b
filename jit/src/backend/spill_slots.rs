//! Chooses the values that get a *spill slot*, a word of the frame record to themselves, and where
//! each is stored.
//!
//! A value needs a spill slot if a hot call's frame state holds it, or that of an exit from a loop that it
//! is invariant in. It is stored once, in the least frequent block that dominates all those sites.
//! From there on sites need no code for it, and it need not occupy a register: see `lower::values`.
//!
//! The record's header, the caller's link and the owner, is treated as one more value, [`HEADER`].

use moontide_ir::{BlockId, Cfg, Graph, NodeId, NodeMap, Op, Schedule};

use super::heat;
use super::sites::{CALLER_WORD, HEADER_WORDS};

/// Stands for the first parameter, together with the owner.
pub(super) const HEADER: NodeId = Graph::START;

/// Frequencies this close count as equal.
const TOLERANCE: f64 = 1.02;

#[derive(Clone, Copy, Debug)]
pub(super) struct SpillSlot {
    pub word: u32,
    /// The value is stored right after its definition if that is in this block, and else at the top.
    pub block: BlockId,
}

pub(super) struct SpillSlots {
    of: NodeMap<Option<SpillSlot>>,
    /// By block: the values from earlier blocks that are stored at its top.
    at_top: Vec<Vec<NodeId>>,
    /// The words from here on are scratch, for sites that fill the record themselves.
    pub words: u32,
}

/// The node whose bits a frame state records for `value`.
pub(super) fn recorded(graph: &Graph, mut value: NodeId) -> NodeId {
    while matches!(graph.op(value), Op::FloatToBits | Op::BitsToFloat) {
        value = graph.input(value, 0);
    }
    if graph.op(value) == Op::Param(0) { HEADER } else { value }
}

impl SpillSlots {
    pub(super) fn plan(graph: &Graph, schedule: &Schedule) -> SpillSlots {
        let cfg = &schedule.cfg;
        let rarer = rarer_dominators(cfg);
        let mut by_block = vec![Vec::new(); cfg.blocks().len()];
        for (value, mut block) in demands(graph, schedule) {
            // Among equally rare blocks the first is best: it frees the register soonest.
            while let Some(above) = rarer[block.index()].filter(|&above| above >= schedule.block_of(value)) {
                block = above;
            }
            by_block[block.index()].push(value);
        }

        // A spill slot is read only where its store dominates, so separate subtrees of the dominator
        // tree share words.
        let mut of = NodeMap::new(graph, None);
        let mut free = vec![HEADER_WORDS; by_block.len()];
        for block in cfg.blocks() {
            let mut next = free[cfg[block].dominator.index()];
            for &value in &by_block[block.index()] {
                of[value] = Some(SpillSlot { word: if value == HEADER { CALLER_WORD } else { next }, block });
                next += u32::from(value != HEADER);
            }
            free[block.index()] = next;
            by_block[block.index()].retain(|&value| schedule.block_of(value) != block);
        }
        SpillSlots { of, at_top: by_block, words: free.into_iter().max().unwrap_or(HEADER_WORDS) }
    }

    pub(super) fn of(&self, value: NodeId) -> Option<SpillSlot> {
        self.of[value]
    }

    pub(super) fn at_top(&self, block: BlockId) -> &[NodeId] {
        &self.at_top[block.index()]
    }
}

/// The values that need a spill slot, each with the common dominator of the sites that need it.
fn demands(graph: &Graph, schedule: &Schedule) -> Vec<(NodeId, BlockId)> {
    let cfg = &schedule.cfg;
    let mut demands: Vec<(NodeId, BlockId)> = Vec::new();
    let mut index_of = NodeMap::new(graph, usize::MAX);
    for block in cfg.blocks() {
        let mut previous = None;
        for &site in cfg.controls(block) {
            let Some(state) = graph.state_of(site) else { continue };
            let is_hot = heat::is_hot_site(graph, cfg, site);
            // Values from blocks before this one need a spill slot.
            let limit = match cfg[block].in_loop {
                _ if is_hot => None,
                Some(id) if previous != Some(state) => Some(cfg[id].header),
                _ => continue,
            };
            previous = Some(state);
            for value in graph.view_state(state).values().map(|value| recorded(graph, value)).chain([HEADER])
            {
                let is_variable =
                    !graph.op(value).is_constant() && !matches!(graph.op(value), Op::VirtualRef { .. });
                if !is_variable || limit.is_some_and(|limit| schedule.block_of(value) >= limit) {
                    continue;
                }
                match demands.get_mut(index_of[value]) {
                    Some((_, common)) => *common = cfg.common_dominator(*common, block),
                    None => {
                        index_of[value] = demands.len();
                        demands.push((value, block));
                    }
                }
            }
        }
    }
    demands
}

/// For each block, the nearest dominator that is no more frequent.
fn rarer_dominators(cfg: &Cfg) -> Vec<Option<BlockId>> {
    let mut rarer = vec![None; cfg.blocks().len()];
    for block in cfg.blocks().skip(1) {
        let mut above = Some(cfg[block].dominator);
        while let Some(busier) =
            above.filter(|&above| cfg[above].frequency > cfg[block].frequency * TOLERANCE)
        {
            above = rarer[busier.index()];
        }
        rarer[block.index()] = above;
    }
    rarer
}
