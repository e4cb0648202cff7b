//! Loop unrolling: replaces a short loop with a constant trip count by that many copies of its body.
//!
//! ```text
//! before                      after
//! for k = 1, 3                sum = a[1] * b[1] + a[2] * b[2] + a[3] * b[3]
//!   sum += a[k] * b[k]
//! ```
//!
//! The counter is a constant in each copy, so tests on it fold, and loads of known elements can be forwarded.
//! Inner loops go first, which may leave the loop around them innermost in its turn.

use super::{Context, Pass};
use crate::loops::{Body, Invariance, Shape, marked_loops, peel_iteration};
use crate::{Graph, close_loops};

pub(super) const PASS: Pass =
    Pass { name: "unroll", summary: "replaces short loops by copies of their bodies", optional: true, run };

const MAX_TRIPS: u64 = 8;
/// The cost of the copies of one loop, and of all together.
const MAX_COST: usize = 320;
const BUDGET: usize = 1200;

fn run(graph: &mut Graph, context: &mut Context) {
    let mut budget = BUDGET;
    while let Some(cfg) = marked_loops(graph) {
        let mut freed_a_parent = false;
        for id in cfg.hot_innermost_loops() {
            if graph.must_stop() {
                return;
            }
            let (shape, body) = (Shape::new(graph, &cfg, id), Body::new(graph, cfg[id].node));
            let Some(count) = shape.trip_count(graph, &mut Invariance::new(graph, &body)) else { continue };
            let Some(back_edges) = count.constant() else { continue };
            if back_edges >= MAX_TRIPS {
                context.remark(graph.origin(body.header), || {
                    format!("not unrolled: it has more than {MAX_TRIPS} iterations")
                });
                continue;
            }
            let cost = body.cost(graph) * back_edges as usize;
            if cost > budget.min(MAX_COST) {
                context.remark(graph.origin(body.header), || {
                    "not unrolled: the copies would be too large".into()
                });
                continue;
            }
            (0..back_edges).for_each(|_| peel_iteration(graph, &body));
            // What remains is the last iteration, in which the counted test fails.
            let leaves = graph.bool(!count.test.expected(graph));
            graph.set_input(count.test.node, 1, leaves);
            budget -= cost;
            freed_a_parent |= cfg[id].parent.is_some();
            context.changed();
            context.remark(graph.origin(body.header), || format!("all {} iterations", back_edges + 1));
        }
        if !freed_a_parent {
            break;
        }
        close_loops(graph);
    }
}
