//! How far down a load may move.
//!
//! A load has *anti-dependences*: it must run before whatever overwrites its address or frees its object. Its
//! earliest place is always right, since its memory input is the state that it must see there. So it moves down
//! from that place only while it provably passes no such node.

use super::place::end_of;
use crate::{Address, Alias, Cfg, Graph, Groups, NodeId, Op};

/// A conservative summary of what some control nodes do to loads.
#[derive(Clone, Copy, Default)]
struct Writes {
    collects: bool,
    groups: Groups,
    /// One bit for each stored class, shared when there are many.
    classes: u128,
}

impl Writes {
    /// Fibonacci hashing: the top bits of the product choose one of the 128.
    fn class_bit(alias: Alias) -> u128 {
        const GOLDEN_RATIO: u32 = 0x9e37_79b9;
        let class = alias.id.wrapping_add(u32::from(alias.group) << 24);
        1 << (class.wrapping_mul(GOLDEN_RATIO) >> (u32::BITS - u128::BITS.ilog2()))
    }

    fn of(op: Op) -> Self {
        match op {
            Op::Store(access) => Self { classes: Self::class_bit(access.alias), ..Self::default() },
            _ => Self { collects: op.effects().collects, groups: op.effects().writes, classes: 0 },
        }
    }

    fn union(self, other: Self) -> Self {
        Self {
            collects: self.collects | other.collects,
            groups: self.groups | other.groups,
            classes: self.classes | other.classes,
        }
    }

    fn endangers(self, alias: Alias) -> bool {
        self.collects || self.groups.clobbers(alias) || self.classes & Self::class_bit(alias) != 0
    }
}

/// Knows how far down a load may move.
pub(crate) struct Hazards<'a> {
    pub(super) cfg: &'a Cfg,
    /// By block: its own writes.
    within: Vec<Writes>,
    /// By block: the writes on any path from the end of its dominator to its start.
    before: Vec<Writes>,
}

impl<'a> Hazards<'a> {
    pub(crate) fn new(graph: &Graph, cfg: &'a Cfg) -> Self {
        let own = |block| {
            cfg.controls(block)
                .iter()
                .map(|&node| Writes::of(graph.op(node)))
                .fold(Writes::default(), Writes::union)
        };
        let within: Vec<Writes> = cfg.blocks().map(own).collect();
        let mut before = vec![Writes::default(); within.len()];
        for id in cfg.loops() {
            let body = cfg[id].blocks.iter().map(|block| within[block.index()]);
            before[cfg[id].header.index()] = body.fold(Writes::default(), Writes::union);
        }
        for block in cfg.blocks() {
            for mut on_path in cfg[block].predecessors.iter().copied().filter(|&from| from < block) {
                while on_path != cfg[block].dominator {
                    graph.budget.charge(1);
                    before[block.index()] =
                        before[block.index()].union(within[on_path.index()]).union(before[on_path.index()]);
                    on_path = cfg[on_path].dominator;
                }
            }
        }
        Self { cfg, within, before }
    }

    /// The last place from `early` down to `late` before which nothing endangers a load of `address`.
    pub(super) fn last_safe_place(
        &self,
        graph: &Graph,
        address: Address,
        early: NodeId,
        late: NodeId,
    ) -> NodeId {
        let (cfg, alias) = (self.cfg, address.access.alias);
        let (mut safe, mut block) = (late, cfg.block_of(late));
        loop {
            graph.budget.charge(1);
            if self.within[block.index()].endangers(alias) {
                let from = cfg.order(cfg.first(block)).max(cfg.order(early) + 1);
                let to = cfg.order(cfg.last(block)).min(cfg.order(late)) + 1;
                graph.budget.charge(to.saturating_sub(from));
                let hazard =
                    |&&node: &&NodeId| graph.op(node).effects().collects || graph.may_write(node, address);
                if let Some(&node) = cfg.all_controls()[from..to].iter().find(hazard) {
                    safe = graph.input(node, 0);
                }
            }
            if block <= cfg.block_of(early) {
                return safe;
            }
            if self.before[block.index()].endangers(alias) {
                safe = end_of(graph, cfg, cfg[block].dominator);
            }
            block = cfg[block].dominator;
        }
    }
}
