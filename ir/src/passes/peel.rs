//! Loop peeling: runs a copy of the first iteration before the loop, where that simplifies the rest.
//!
//! A variable that starts as an integer and becomes a float then has one type inside the loop. An invariant
//! check that could not be predicated is dominated by its copy, and the passes that follow remove it. An object
//! that each iteration replaces is new on both edges into the loop, so it need not be allocated there.
//!
//! ```text
//! before                                after
//! loop                                  sum = int_to_float(0) + t[1]
//!   tag = phi(INTEGER, FLOAT)           loop
//!   x = tag == INTEGER                    sum = sum + t[i]
//!     ? int_to_float(sum) : sum
//!   sum = x + t[i]
//! ```
//!
//! Copies cost compile time, so inner loops go first and all share a budget.

use super::{Context, Pass};
use crate::loops::{Body, Mark, Plan, Scope, Shape, marked_loops, peel_iteration};
use crate::{Graph, NodeId, Op, Type, close_loops};

pub(super) const PASS: Pass =
    Pass { name: "peel", summary: "copies the first iteration of a loop", optional: true, run };

/// The cost of the largest innermost loop and the largest nest to copy, and of all copies together.
const MAX_COST: usize = 500;
const MAX_NEST_COST: usize = 150;
const BUDGET: usize = 1200;

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(mut cfg) = marked_loops(graph) else { return };
    let mut budget = BUDGET;
    let deepest = cfg.loops().map(|id| cfg[id].depth).max().unwrap_or(0);
    for depth in (1..=deepest).rev() {
        let unspent = budget;
        for id in cfg.loops().filter(|&id| cfg[id].depth == depth && !cfg[cfg[id].header].cold) {
            if graph.must_stop() {
                return;
            }
            let header = cfg[id].node;
            if graph.is_marked(header, Mark::Peeled) || graph.loop_info(header).trips == 1 {
                continue;
            }
            let body = Body::new(graph, header);
            let cost = body.cost(graph).max(1);
            if cost > budget.min(if cfg[id].is_innermost { MAX_COST } else { MAX_NEST_COST }) {
                context.remark(graph.origin(header), || "not peeled: a copy would be too large".into());
                continue;
            }
            let Some(gain) = gain(graph, &Shape::new(graph, &cfg, id), &body) else { continue };
            graph.mark(header, Mark::Peeled);
            peel_iteration(graph, &body);
            budget -= cost;
            context.changed();
            context.remark(graph.origin(header), || gain.into());
        }
        if budget < unspent && depth > 1 {
            close_loops(graph);
            if graph.must_stop() {
                return;
            }
            cfg = graph.cfg();
        }
    }
}

/// What peeling the loop would achieve.
fn gain(graph: &Graph, shape: &Shape, body: &Body) -> Option<&'static str> {
    if graph.pinned(body.header).any(|phi| settles(graph, body, phi)) {
        Some("a tested variable settles after one iteration")
    } else if graph.pinned(body.header).any(|phi| becomes_fresh(graph, body, phi)) {
        Some("after one iteration a variable holds only objects that need not exist")
    } else if shape.cfg[shape.id].is_innermost
        && Plan::new(graph, shape, body, Scope::Checks).has_invariant_check(shape)
    {
        Some("the first iteration makes an invariant check for all")
    } else {
        None
    }
}

/// Whether each iteration replaces an object from elsewhere by a new one, and neither is passed on. Escape
/// analysis can then keep its fields in registers, but only if every edge brings a new object.
fn becomes_fresh(graph: &Graph, body: &Body, phi: NodeId) -> bool {
    let (first, later) = (graph.entry_value(phi), graph.back_value(phi));

    let escapes = |object: NodeId| {
        graph.users(object).filter(|&user| body.contains(user)).any(|user| match graph.op(user) {
            Op::Store(_) => graph.last_input(user) == object,
            op => matches!(op, Op::Call(_)),
        })
    };
    !graph.is_alloc(first)
        && graph.is_alloc(later)
        && body.contains(later)
        && !escapes(phi)
        && !escapes(later)
}

/// Whether the phi has one value from the second iteration on, and a decision in the loop hangs on it.
fn settles(graph: &Graph, body: &Body, phi: NodeId) -> bool {
    let (first, later) = (graph.entry_value(phi), graph.back_value(phi));
    let compares = |user: NodeId| {
        graph.ty(user) == Type::Bool && graph.inputs(user).iter().all(|&i| i == phi || !body.contains(i))
    };
    let decides = |user| compares(user) || matches!(graph.op(user), Op::Branch(_) | Op::Guard { .. });
    first != later
        && !body.contains(later)
        && graph.users(phi).any(|user| body.contains(user) && decides(user))
}
