//! Turns a loop without effects around, so that an iteration tests its variables before it computes new ones.
//!
//! ```text
//! before                 after
//! z = phi(z0, next)      z = phi(f(z0), f(z))
//! next = f(z)            unless more(z): leave
//! unless more(next): leave
//! ```
//!
//! The joint loop leaves with the variables as they were at its top. If it has not yet computed their successors
//! then, each needs one register instead of two.

use foldhash::HashSet;

use crate::loops::{Body, ENTRY, Substitution};
use crate::{Graph, NodeId, Op};

/// Does nothing, and returns false, if something that an iteration shows to the outside needs an old value.
pub(super) fn test_first(graph: &mut Graph, body: &Body, path: &[NodeId], variables: &[NodeId]) -> bool {
    let observes = |&node: &NodeId| matches!(graph.op(node), Op::Branch(_) | Op::Safepoint { .. });
    let markers = body.exits.iter().flat_map(|&exit| graph.pinned(exit));
    let observers: Vec<NodeId> =
        path.iter().copied().filter(observes).chain(markers.filter(|&m| graph.ty(m).is_value())).collect();

    // A counter's old value is its new one less the step.
    let step =
        |graph: &Graph, phi| Some(graph.split_constant(graph.back_value(phi))).filter(|sum| sum.0 == phi);

    let counters = variables.iter().copied().filter(|&phi| step(graph, phi).is_some());
    let mut seen: HashSet<NodeId> =
        variables.iter().map(|&phi| graph.back_value(phi)).chain(counters).collect();
    let mut stack: Vec<NodeId> = observers.iter().map(|&observer| graph.last_input(observer)).collect();
    while let Some(node) = stack.pop() {
        if body.contains(node) && seen.insert(node) {
            if !graph.op(node).is_floating() {
                return false;
            }
            stack.extend(graph.inputs(node));
        }
    }

    let (mut shifted, mut entry) =
        (Substitution::default(), Substitution::on_edge(graph, body.header, ENTRY));
    for &phi in variables {
        if let Some((_, step)) = step(graph, phi) {
            shifted.insert(phi, graph.make_with_int(Op::Add, phi, step.wrapping_neg()));
        }
        if body.contains(graph.back_value(phi)) {
            shifted.insert(graph.back_value(phi), phi);
        }
    }
    for observer in observers {
        let seen = shifted.apply(graph, graph.last_input(observer), |node| body.contains(node));
        graph.set_input(observer, graph.inputs(observer).len() - 1, seen);
    }
    for &phi in variables {
        let first = entry.apply(graph, graph.back_value(phi), |node| body.contains(node));
        graph.set_entry_value(phi, first);
    }
    // The top of the loop is no longer a place where the interpreter could resume.
    if let Some(state) = graph.loop_state(body.header) {
        graph.remove_control(state);
    }
    true
}
