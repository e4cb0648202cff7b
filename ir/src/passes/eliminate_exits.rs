//! Removes the exit markers and loop states, once the last pass that clones or predicates loops has run.
//!
//! Markers hide a value from the peepholes, and a loop state keeps values alive that nothing else needs.

use super::{Context, Pass};
use crate::{Graph, Op};

pub(super) const PASS: Pass =
    Pass { name: "eliminate-exits", summary: "removes loop exit markers", optional: false, run };

fn run(graph: &mut Graph, context: &mut Context) {
    graph.has_exit_markers = false;
    for node in graph.nodes_where(|op| matches!(op, Op::LoopExit | Op::LoopState)) {
        graph.dissolve(node);
        context.changed();
    }
}
