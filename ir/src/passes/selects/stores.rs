//! Makes the conditional stores of a loop unconditional, so that its diamonds can become selects.
//!
//! ```text
//! before                          after
//! if x[i] > 0: y[i] = x[i]        y[i] = select x[i] > 0, x[i], y[i]
//! ```
//!
//! An iteration that did not store now writes back what was there, so the address must be valid in every
//! iteration. A store does not say which tests make it so. There are three ways to know:
//!
//! - A load from the same address depends on no test in the loop.
//! - Both arms of a test that every iteration makes store to that address.
//! - Every test in the loop is about floats, or about loaded values and constants. The address is computed
//!   from neither, so those tests say nothing about it.

use smallvec::SmallVec;

use crate::loops::{Affine, Body, Invariance, Shape};
use crate::{Address, BlockId, Cfg, Edge, Graph, LoopId, NodeId, Nodes, Op};

/// A store that fewer of the iterations make is cheaper behind its branch.
const MIN_SHARE: f64 = 0.03;

/// Whether all the conditional stores of a loop can be made unconditional, and walk arrays as vectors do.
pub(crate) fn can_always_store(graph: &Graph, shape: &Shape, body: &Body) -> bool {
    let (cfg, id) = (shape.cfg, shape.id);
    let conditional = cfg[id].blocks.iter().filter(|&&block| !shape.always_runs(block));
    let mut stores =
        conditional.flat_map(|&block| stores_in(graph, cfg, block).map(move |address| (block, address)));
    let (mut invariance, header) = (Invariance::new(graph, body), cfg[id].header);
    stores.all(|(block, address)| {
        let is_steady = invariance.holds(graph, address.base)
            && (address.index.and_then(|index| Affine::of(graph, &mut invariance, index)))
                .is_some_and(|index| index.step.is(1) || index.step.is(-1));
        let accesses = || body.nodes.iter().filter_map(|&node| Some((node, graph.address(node)?)));
        // Such a loop would not be vectorized, and each iteration would then wait for the store before it.
        let touches_neighbour = accesses().any(|(_, other)| {
            (other.base, other.access.alias) == (address.base, address.access.alias)
                && !is_same(other, address)
        });
        let is_loaded = accesses().any(|(node, other)| {
            let is_outside = |&test: &NodeId| test == body.header || !body.contains(test);
            matches!(graph.op(node), Op::Load(_))
                && is_same(other, address)
                && graph.dependencies(node).iter().all(is_outside)
        });
        is_steady
            && !touches_neighbour
            && cfg[block].frequency >= MIN_SHARE * cfg[header].frequency
            && (is_loaded
                || both_arms_store(graph, shape, block, address)
                || tests_only_data(graph, shape, body))
    })
}

fn stores_in(graph: &Graph, cfg: &Cfg, block: BlockId) -> impl Iterator<Item = Address> {
    cfg.controls(block).iter().filter_map(|&node| graph.address(node))
}

fn is_same(a: Address, b: Address) -> bool {
    (a.access, a.base, a.index) == (b.access, b.base, b.index)
}

fn both_arms_store(graph: &Graph, shape: &Shape, arm: BlockId, address: Address) -> bool {
    let cfg = shape.cfg;
    let stores = |&arm: &BlockId| stores_in(graph, cfg, arm).any(|other| is_same(other, address));
    matches!(cfg[arm].predecessors[..], [test] if shape.always_runs(test) && cfg[test].successors.iter().all(stores))
}

fn tests_only_data(graph: &Graph, shape: &Shape, body: &Body) -> bool {
    fn is_about_data(
        graph: &Graph,
        is_data: &mut impl FnMut(NodeId) -> bool,
        condition: NodeId,
        depth: u32,
    ) -> bool {
        let mut inputs = graph.inputs(condition).iter().copied();
        match graph.op(condition) {
            Op::FEq | Op::FLt | Op::FLe => true,
            Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::LtU | Op::LeU => inputs.all(is_data),
            Op::Not | Op::BoolAnd | Op::BoolOr => {
                depth != 0 && inputs.all(|input| is_about_data(graph, is_data, input, depth - 1))
            }
            _ => false,
        }
    }
    const MAX_DEPTH: u32 = 4;
    let mut invariance = Invariance::new(graph, body);
    let mut is_data = |value| {
        graph.op(value).is_constant()
            || matches!(graph.op(value), Op::Load(_)) && !invariance.holds(graph, value)
    };
    inner_branches(graph, shape.cfg, shape.id)
        .all(|branch| is_about_data(graph, &mut is_data, graph.input(branch, 1), MAX_DEPTH))
}

/// The branches that do not leave the loop, each after those inside its arms.
pub(super) fn inner_branches(graph: &Graph, cfg: &Cfg, id: LoopId) -> impl Iterator<Item = NodeId> {
    let stays =
        move |&&block: &&BlockId| cfg[block].successors.iter().all(|&next| cfg.loop_contains(id, next));
    let ends = cfg[id].blocks.iter().rev().filter(stays).map(|&block| cfg.last(block));
    ends.filter(|&node| matches!(graph.op(node), Op::Branch(_)))
}

/// Moves the stores in the arms of `branch` above it, if the arms have nothing else and end in one merge.
/// Returns that merge. The loop at `header` must be one for which [`can_always_store`] holds.
pub(super) fn always_store(graph: &mut Graph, header: NodeId, branch: NodeId) -> Option<NodeId> {
    let arms = graph.arms(branch);
    let stores = arms.map(|arm| {
        let next = |&node: &NodeId| graph.successor(node).map(|edge| edge.user);
        let nodes = std::iter::successors(next(&arm), next);
        nodes.take_while(|&node| matches!(graph.op(node), Op::Store(_))).collect::<Nodes>()
    });
    let ends = [0, 1].map(|side| graph.successor(stores[side].last().copied().unwrap_or(arms[side])));
    let ends = [ends[0]?, ends[1]?];
    let merge = Some(ends[0].user).filter(|&merge| merge == ends[1].user && graph.op(merge) == Op::Merge)?;
    let Some(&first) = stores.iter().flatten().next() else { return Some(merge) };

    let (condition, mut memory) = (graph.input(branch, 1), graph.memory_input(first));
    let is_one_place = matches!((&stores[0][..], &stores[1][..]), (&[a], &[b]) if is_same(graph.address(a)?, graph.address(b)?));
    let mut moved = SmallVec::<[(NodeId, NodeId); 4]>::new();
    for (side, store) in
        [0, 1].into_iter().flat_map(|side| stores[side].iter().map(move |&store| (side, store)))
    {
        if is_one_place && side == 1 {
            moved.push((store, memory));
            continue;
        }
        graph.inherit_origin(store);
        let Address { access, base, index } = graph.address(store)?;
        let address: Nodes = [base].into_iter().chain(index).collect();
        let otherwise = match is_one_place {
            true => graph.last_input(stores[1][0]),
            false => graph.make(Op::Load(access), &[&[memory], &address[..], &[header]].concat()),
        };
        let mut choices = [graph.last_input(store), otherwise];
        choices.rotate_left(side);
        let value = graph.make(Op::Select, &[condition, choices[0], choices[1]]);
        memory = graph.insert_after(
            graph.input(branch, 0),
            Op::Store(access),
            &[&[memory], &address[..], &[value]].concat(),
        );
        moved.push((store, memory));
    }
    // Where an arm was taken, the new stores leave memory as its old ones did.
    for (old, new) in moved {
        graph.redirect(old, Edge::Memory, new);
        graph.remove_control(old);
    }
    let phi = graph.memory_defined_at(merge).expect("the arms had stores");
    ends.iter().for_each(|edge| graph.set_input(phi, edge.index() + 1, memory));
    Some(merge)
}
