//! Loop versioning: chooses between two copies of a loop by tests before it.
//!
//! Predication is cheaper when the tests always pass. Versioning serves when both outcomes happen: after a
//! hoisted guard has failed, and for branches on invariants, whose likelier sides the fast copy takes for granted.
//!
//! ```text
//! before                     after
//! loop                       if first <=u last and last <u length
//!   guard i <u length          loop: sum += t[i]
//!   sum += t[i]              else
//!                              loop: guard i <u length; sum += t[i]
//! ```
//!
//! Both copies stay canonical. The failed tests meet in one preheader, and each copy has exits of its own that
//! meet only below their markers. A shared exit would make later passes skip both loops.

use super::{Context, Pass};
use crate::loops::{Body, Check, Mark, Plan, Preheader, Scope, Shape, clone_loop, marked_loops};
use crate::{Graph, LoopPolicy};

pub(super) const PASS: Pass = Pass {
    name: "version",
    summary: "copies a loop behind tests that let one copy drop checks",
    optional: true,
    run,
};

/// The cost of the largest loop to copy, for its checks or for a branch, and of all copies together.
const MAX_COST: usize = 400;
const MAX_COST_FOR_BRANCH: usize = 150;
const BUDGET: usize = 1000;
/// Fewer iterations than this do not repay a choice before the loop.
const MIN_TRIPS: u32 = 4;

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(cfg) = marked_loops(graph) else { return };
    let mut budget = BUDGET;
    for id in cfg.hot_innermost_loops() {
        if graph.must_stop() {
            return;
        }
        let header = cfg[id].node;
        let info = graph.loop_info(header);
        let is_brief = (1..MIN_TRIPS).contains(&info.trips);
        if info.policy == LoopPolicy::Plain || is_brief || graph.is_marked(header, Mark::Versioned) {
            continue;
        }
        let (shape, body) = (Shape::new(graph, &cfg, id), Body::new(graph, header));
        let (scope, max_cost) = match info.policy {
            LoopPolicy::Version => (Scope::Both, MAX_COST),
            _ => (Scope::Choices, MAX_COST_FOR_BRANCH),
        };
        let cost = body.cost(graph);
        let plan = (cost <= budget.min(max_cost)).then(|| Plan::new(graph, &shape, &body, scope));
        let is_too_large = plan.is_none();
        let Some(plan) = plan.filter(|plan| plan.checks() > 0) else {
            // Only a loop whose hoisted guard has failed is sure to have wanted this.
            if info.policy == LoopPolicy::Version {
                let reason = if is_too_large {
                    "a copy would be too large"
                } else {
                    "no check of it can be made beforehand"
                };
                context.remark(graph.origin(header), || format!("not versioned: {reason}"));
            }
            continue;
        };
        graph.mark(header, Mark::Versioned);
        let general = clone_loop(graph, &body);
        match plan.only_choice() {
            // The other copy runs only if the branch goes the other way.
            Some(choice) => {
                let node = general.twin(choice.node);
                let passed = graph.arm(node, !choice.expected(graph));
                Check { node, passed, ..choice }.discharge(graph, general.header);
            }
            // The general copy is the rare one, and not worth peeling.
            None => graph.mark(general.header, Mark::Peeled),
        }
        let mut preheader = Preheader::falling_back(graph, header, general.header);
        let hoisted = plan.apply(graph, &mut preheader);
        budget -= cost;
        context.changed();
        context.remark(graph.origin(header), || format!("a fast copy with {hoisted}"));
    }
}
