//! Loop predication: replaces checks that every iteration repeats by guards before the loop.
//!
//! A check is a guard, or an exit that a deopt post-dominates, alone or merged with others.
//!
//! ```text
//! before                             after
//! loop i = first, ... last           guard shape(t) == S            (entry state)
//!   guard shape(t) == S              guard first <=u last           (entry state)
//!   guard i <u length(t)             guard last <u length(t)        (entry state)
//!   sum += t[i]                      loop i = first, ... last
//!   safepoint                          sum += t[i]
//! ```
//!
//! The new guards may fail where the loop would not have, say if it breaks out early. That is legal, since the
//! interpreter then runs the loop from its start. Their reason names the loop, so that the next compilation can
//! version it instead. Inner loops go first, and what leaves them may leave the next loop too.

use super::{Context, Pass};
use crate::loops::{Body, Invariance, Plan, Preheader, Scope, Shape, marked_loops};
use crate::{Graph, LoopPolicy};

pub(super) const PASS: Pass =
    Pass { name: "predicate", summary: "replaces checks in a loop by guards before it", optional: true, run };

/// A loop of at most this many iterations is over before anyone could wait for its polls.
const SHORT: u64 = 1 << 12;

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(cfg) = marked_loops(graph) else { return };
    for id in cfg.loops().rev() {
        if graph.must_stop() {
            return;
        }
        let header = cfg[id].node;
        let (shape, body) = (Shape::new(graph, &cfg, id), Body::new(graph, header));
        let info = body.info(graph);
        let state = graph.loop_state(body.header).and_then(|node| graph.state_of(node));
        let count = match state.filter(|_| info.policy == LoopPolicy::Predicate) {
            Some(state) => {
                let plan = Plan::new(graph, &shape, &body, Scope::Checks);
                let count = plan.count.clone();
                if plan.checks() > 0 {
                    let mut preheader = Preheader::deoptimizing(graph, &body, state);
                    let hoisted = plan.apply(graph, &mut preheader);
                    context.changed();
                    context.remark(graph.origin(header), || hoisted.to_string());
                }
                count
            }
            None => {
                if state.is_some() && shape.checks.iter().any(|check| check.deoptimizes) {
                    context.remark(graph.origin(header), || {
                        "not predicated: a guard before it has failed".into()
                    });
                }
                shape.trip_count(graph, &mut Invariance::new(graph, &body))
            }
        };
        let Some(back_edges) = count.and_then(|count| count.constant()) else { continue };
        // The profile may have seen only the start of the first run.
        if let (Ok(trips), 1) = (u32::try_from(back_edges.saturating_add(1)), body.exits.len()) {
            graph.update_loop(header, |info| info.trips = trips);
        }
        if back_edges < SHORT && body.is_leaf(graph) && body.remove_safepoints(graph) {
            context.changed();
            context.remark(graph.origin(header), || "too short to need polls".into());
        }
    }
}
