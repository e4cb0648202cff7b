//! Loop versioning: chooses between two copies of a loop by tests before it.
//!
//! Predication is cheaper when the tests always pass. Versioning serves when both outcomes happen: after a
//! hoisted guard has failed, and for a branch on an invariant, which each copy then takes for granted.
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
use crate::loops::{Body, ENTRY, Invariance, Mark, Plan, Preheader, Shape, clone_loop, marked_loops};
use crate::{BlockId, Edge, Graph, LoopPolicy, NodeId, Op};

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
    for id in cfg.loops().filter(|&id| cfg[id].is_innermost && !cfg[cfg[id].header].cold) {
        let header = cfg[id].node;
        let info = graph.loop_info(header);
        let is_brief = (1..MIN_TRIPS).contains(&info.trips);
        if info.policy == LoopPolicy::Plain || is_brief || graph.is_marked(header, Mark::Versioned) {
            continue;
        }
        let (shape, body) = (Shape::new(graph, &cfg, id), Body::new(graph, header));
        let cost = body.cost(graph);
        if cost > budget.min(MAX_COST) {
            continue;
        }
        let plan = (info.policy == LoopPolicy::Version).then(|| Plan::new(graph, &shape, &body));
        if let Some(plan) = plan.filter(|plan| plan.checks() > 0) {
            graph.mark(header, Mark::Versioned);
            let general = clone_loop(graph, &body).header;
            graph.mark(general, Mark::Peeled);
            graph.update_loop(general, |info| info.policy = LoopPolicy::Plain);
            let mut preheader = Preheader::falling_back(graph, header, general);
            let hoisted = plan.apply(graph, &mut preheader);
            context.remark(graph.origin(header), || format!("a fast copy with {hoisted}"));
        } else if cost <= MAX_COST_FOR_BRANCH && unswitch(graph, &shape, &body) {
            context.remark(graph.origin(header), || "a copy for each side of an invariant branch".into());
        } else {
            continue;
        }
        budget -= cost;
        context.changed();
    }
}

/// Moves an invariant branch that most iterations reach, and that goes both ways, before the loop.
fn unswitch(graph: &mut Graph, shape: &Shape, body: &Body) -> bool {
    let (cfg, header) = (shape.cfg, body.header);
    let mut invariance = Invariance::new(graph, body);
    let is_choice = |&block: &BlockId| {
        let arms = &cfg[block].successors;
        arms.len() == 2
            && cfg[block].frequency * 2.0 >= cfg[cfg[shape.id].header].frequency
            && arms.iter().all(|&arm| cfg.loop_contains(shape.id, arm) && !cfg[arm].cold)
            && invariance.holds(graph, graph.input(cfg.last(block), 1))
    };
    let Some(block) = cfg[shape.id].blocks.iter().copied().find(is_choice) else { return false };
    let branch = cfg.last(block);
    invariance.release_loads(graph);
    graph.mark(header, Mark::Versioned);
    let copy = clone_loop(graph, &Body::new(graph, header));
    graph.inherit_origin(branch);
    let choice = graph.add(graph.op(branch), &[graph.input(header, ENTRY), graph.input(branch, 1)]);
    let sides: [(NodeId, NodeId); 2] = [(header, branch), (copy.header, copy.twin(branch))];
    for ((header, branch), arm) in sides.into_iter().zip([Op::IfTrue, Op::IfFalse]) {
        let (entry, outcome) = (graph.add(arm, &[choice]), graph.bool(arm == Op::IfTrue));
        let taken = graph.arms(branch)[usize::from(arm == Op::IfFalse)];
        graph.set_input(header, ENTRY, entry);
        graph.set_input(branch, 1, outcome);
        graph.redirect(taken, Edge::Dependency, entry);
    }
    true
}
