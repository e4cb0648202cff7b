//! What the loop passes share: a loop's nodes, copying them, and what is known about their values.

mod body;
mod clone;
mod hoist;
mod induction;
mod invariance;
mod plan;
mod polynomial;
mod shape;
mod substitute;

pub(crate) use body::{Body, Mark};
pub(crate) use clone::{clone_loop, peel_iteration};
pub(crate) use hoist::Preheader;
pub(crate) use induction::{Affine, TripCount};
pub(crate) use invariance::Invariance;
pub(crate) use plan::{Plan, Scope};
pub(crate) use polynomial::Polynomial;
pub(crate) use shape::{Check, Shape, controls};
pub(crate) use substitute::Substitution;

use crate::{Cfg, Graph, Op, close_loops};

/// Strides, offsets and distances below this cannot overflow when they are multiplied and added.
const SMALL: i64 = 1 << 31;

/// The index of the entry edge among the inputs of a loop. A phi's inputs are one further.
pub(crate) const ENTRY: usize = 0;
/// The index of the back edge.
pub(crate) const BACK: usize = 1;

/// The control flow of a graph that has loops. A graph from text may first need the markers that the loop passes
/// rely on. There is none once work on the graph must stop.
pub(crate) fn marked_loops(graph: &mut Graph) -> Option<std::sync::Arc<Cfg>> {
    graph.nodes().find(|&node| matches!(graph.op(node), Op::Loop(_)))?;
    if !graph.has_exit_markers && !graph.must_stop() {
        close_loops(graph);
    }
    (!graph.must_stop()).then(|| graph.cfg())
}
