//! Works out where an object is still virtual, and so where it must be built.
//!
//! It turns real at its first escape on each path. Where a virtual and a real path meet and the object is still
//! needed, it is built at the end of the virtual one. A loop in which it escapes has it built beforehand.

use std::collections::BTreeMap;
use std::ops::Range;

use super::uses::{Action, Object};
use crate::{BlockId, Cfg, Graph, Op};

/// A block in which the object is live.
#[derive(Clone, Debug, Default)]
pub(super) struct Stretch {
    /// Its part of [`Object::events`].
    pub events: Range<usize>,
    pub starts_virtual: bool,
    ends_virtual: bool,
}

pub(super) struct Flow {
    pub blocks: BTreeMap<BlockId, Stretch>,
    /// By event: whether the object is virtual when it happens. False for the escape that builds it.
    pub is_virtual: Vec<bool>,
    /// The blocks in which it is built.
    pub copies: Vec<BlockId>,
}

impl Flow {
    /// Returns `None` if the object is needed where it cannot be built.
    pub(super) fn new(graph: &Graph, cfg: &Cfg, object: &Object) -> Option<Self> {
        let home = cfg.block_of(object.birth);
        let mut blocks = BTreeMap::from([(home, Stretch::default())]);
        let mut pending: Vec<BlockId> = object.events.iter().map(|event| cfg.block_of(event.at)).collect();
        while let Some(block) = pending.pop() {
            blocks.entry(block).or_insert_with(|| {
                pending.extend_from_slice(&cfg[block].predecessors);
                Stretch::default()
            });
        }
        let escapes = |action| matches!(action, Action::Escape | Action::Join(_));
        let escapes_in_loop = |header: BlockId| {
            let is_inside = |block: BlockId| cfg.encloses(cfg[header].in_loop, cfg[block].in_loop);
            object.events.iter().any(|event| escapes(event.action) && is_inside(cfg.block_of(event.at)))
        };

        let mut flow = Self { blocks: BTreeMap::new(), is_virtual: Vec::new(), copies: Vec::new() };
        for block in blocks.into_keys() {
            let forward =
                cfg[block].predecessors.iter().copied().filter(|&from| from < block && block != home);
            let (virtual_edges, real_edges): (Vec<_>, Vec<_>) =
                forward.partition(|from| flow.blocks[from].ends_virtual);
            let is_loop = matches!(graph.op(cfg.first(block)), Op::Loop(_));
            let starts_virtual =
                block == home || real_edges.is_empty() && !(is_loop && escapes_in_loop(block));
            if !starts_virtual {
                flow.copies.extend(virtual_edges);
            }
            let (first, mut is_virtual) = (flow.is_virtual.len(), starts_virtual);
            for event in object.events[first..].iter().take_while(|event| cfg.block_of(event.at) == block) {
                if is_virtual && event.action == Action::Compute {
                    return None;
                }
                if is_virtual && escapes(event.action) {
                    flow.copies.push(block);
                    is_virtual = false;
                }
                flow.is_virtual.push(is_virtual);
            }
            flow.blocks.insert(
                block,
                Stretch { events: first..flow.is_virtual.len(), starts_virtual, ends_virtual: is_virtual },
            );
        }
        (flow.copies.is_empty() || !object.has_ambiguous_field).then_some(flow)
    }
}
