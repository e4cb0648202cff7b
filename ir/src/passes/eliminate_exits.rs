//! Removes the exit markers and loop states, once the last pass that clones or predicates loops has run.
//!
//! ```text
//! before                              after
//! c1 = loop_exit b1
//! v2 = exit_value c1, (add v0, 1)
//! v3 = add v2, 1                      v3 = add v0, 2
//! ```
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
