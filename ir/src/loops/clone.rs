//! The one loop cloner, behind peeling, versioning, unrolling and distribution.
//!
//! Everything leaves a loop through a marker, so a copy needs no search for outside uses. Each copy keeps exits
//! of its own, and the two meet below them:
//!
//! ```text
//! before                      after
//! x = loop_exit c, l          x = loop_exit c, l        x2 = loop_exit c2, l2
//! v = loop_exit_value x, a    v = loop_exit_value x, a  v2 = loop_exit_value x2, a2
//! return x, v                 m = merge x, x2
//!                             return m, phi(m, v, v2)
//! ```

use foldhash::HashMap;

use super::{BACK, Body, ENTRY};
use crate::{Graph, NodeId, Nodes, Op};

/// A second loop, which the caller must still give an entry of its own.
pub(crate) struct LoopCopy {
    pub header: NodeId,
    twins: HashMap<NodeId, NodeId>,
}

impl LoopCopy {
    /// The copy of a node of the loop. Any other node is its own.
    pub(crate) fn twin(&self, node: NodeId) -> NodeId {
        self.twins.get(&node).copied().unwrap_or(node)
    }
}

/// Copies a loop. The copy's header has the same entry edge and entry values as the original's.
pub(crate) fn clone_loop(graph: &mut Graph, body: &Body) -> LoopCopy {
    let markers = body.exits.iter().flat_map(|&exit| graph.pinned(exit).chain([exit]));
    let originals: Vec<NodeId> = body.nodes.iter().copied().chain(markers).collect();
    let mut blank = |&node: &NodeId| {
        graph.inherit_origin(node);
        (node, graph.add_unconnected(graph.op(node), graph.ty(node)))
    };
    let twins: HashMap<NodeId, NodeId> = originals.iter().map(&mut blank).collect();
    let copy = LoopCopy { header: twins[&body.header], twins };
    for &node in &originals {
        let inputs: Nodes = graph.inputs(node).iter().map(|&input| copy.twin(input)).collect();
        graph.set_inputs(copy.twin(node), &inputs);
    }
    for &exit in &body.exits {
        join_exits(graph, exit, &copy);
    }
    copy
}

fn join_exits(graph: &mut Graph, exit: NodeId, copy: &LoopCopy) {
    graph.inherit_origin(exit);
    let markers: Nodes = graph.pinned(exit).collect();
    let merge = graph.add(Op::Merge, &[]);
    let move_uses = |graph: &mut Graph, old, new| {
        for edge in graph.uses(old).to_vec() {
            if !(old == exit && markers.contains(&edge.user) && edge.index() == 0) {
                graph.set_input(edge.user, edge.index(), new);
            }
        }
    };
    move_uses(graph, exit, merge);
    graph.set_inputs(merge, &[exit, copy.twin(exit)]);
    for &marker in &markers {
        let phi = graph.add(Op::Phi(graph.ty(marker)), &[]);
        move_uses(graph, marker, phi);
        graph.set_inputs(phi, &[merge, marker, copy.twin(marker)]);
    }
}

/// Runs a copy of the first iteration before the loop. `body` stays right for the loop that remains.
pub(crate) fn peel_iteration(graph: &mut Graph, body: &Body) {
    let copy = clone_loop(graph, body);
    graph.set_input(body.header, ENTRY, graph.input(copy.header, BACK));
    for phi in graph.pinned(body.header).collect::<Nodes>() {
        graph.set_entry_value(phi, graph.back_value(copy.twin(phi)));
    }
    // Without its back edge the copy is no loop, and the next simplification removes its header and markers.
    graph.remove_predecessor(copy.header, BACK);
    let latch = graph.input(body.header, ENTRY);
    if matches!(graph.op(latch), Op::Safepoint { .. }) {
        graph.remove_control(latch);
    }
}
