//! Selects: `form-selects` makes them from small diamonds, and `lower-selects` turns back those that are
//! better off as branches. This file has the costs that the two must agree on.

pub(super) mod form;
pub(super) mod lower;
mod stores;

use smallvec::SmallVec;

pub(super) use self::stores::can_always_store;
use crate::{Graph, NodeId, Op, Type};

/// Beyond this many conditional moves, or this much work that only one side needs, a branch is cheaper even if
/// it is often mispredicted.
const MAX_MOVES: usize = 3;
const MAX_WASTE: u32 = 5;

/// Whether choosing between the two values needs no branch. For floats, x86-64 has only a minimum, a maximum, and
/// a conditional move of the bits of constants.
fn is_branchless(graph: &Graph, condition: NodeId, a: NodeId, b: NodeId) -> bool {
    let compared = graph.inputs(condition);
    graph.ty(a) != Type::F64
        || graph.op(a).is_constant() && graph.op(b).is_constant()
        || graph.op(condition) == Op::FLt && (compared == [a, b] || compared == [b, a])
}

/// The cost of `values` and their operands, as far as nothing but `choices` needs them.
/// A branch would compute them on one side only. The search ends once the cost exceeds `limit`.
fn waste(graph: &Graph, choices: &[NodeId], values: impl IntoIterator<Item = NodeId>, limit: u32) -> u32 {
    const MAX_USES: usize = 4;
    let mut private: SmallVec<[NodeId; 8]> = SmallVec::new();
    let mut stack: SmallVec<[NodeId; 8]> = values.into_iter().collect();
    let mut total = 0;
    while let Some(node) = stack.pop().filter(|_| total <= limit) {
        let is_computed = graph.is_floating(node) && !graph.inputs(node).is_empty();
        let is_private = |user| private.contains(&user) || choices.contains(&user);
        let is_new = !private.contains(&node) && !choices.contains(&node);
        if is_computed && is_new && graph.uses(node).len() <= MAX_USES && graph.users(node).all(is_private) {
            total += graph.op(node).cost();
            private.push(node);
            stack.extend(graph.inputs(node).iter().copied());
        }
    }
    total
}
