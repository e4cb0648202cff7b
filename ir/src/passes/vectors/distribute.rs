//! Loop distribution: moves the statements that could be vectorized out of a loop that cannot be.
//!
//! ```text
//! before                         after
//! for i = 1, n                   if b is apart from a and c, and c from a
//!   a[i + 1] = a[i] * k            for i = 1, n: b[i] = sqrt(c[i])
//!   b[i] = sqrt(c[i])              for i = 1, n: a[i + 1] = a[i] * k
//!                                else the original loop
//! ```
//!
//! This reorders stores, so the loop must have no guard, call or poll that could see them. All three loops come
//! from the one cloner, and so are canonical, each with an exit of its own.

use foldhash::HashSet;

use super::dependence::{MAX_TESTS, Relation, Test, relate};
use super::kernel::{Kernel, Stream};
use super::plan::{Plan, dependents, iteration_cost, latency};
use super::vectorize::plan_whole;
use crate::loops::{Body, ENTRY, Mark, Preheader, clone_loop, marked_loops};
use crate::passes::{Context, Pass};
use crate::{Cfg, Graph, LoopId, LoopPolicy, NodeId};

pub(crate) const PASS: Pass = Pass {
    name: "distribute",
    summary: "splits a loop so that a recurrence does not block vectorization",
    optional: true,
    run,
};

/// With fewer back edges than this the original loop runs.
const MIN_BACK_EDGES: i64 = 8;
/// The two loops together may cost this much of what the one did.
const MAX_COST_PERCENT: u32 = 90;

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(cfg) = marked_loops(graph).filter(|_| context.options.is_enabled("vectorize")) else { return };
    for id in cfg.hot_innermost_loops() {
        if graph.must_stop() {
            return;
        }
        let origin = graph.origin(cfg[id].node);
        if let Some(count) = distribute(graph, &cfg, id) {
            context.remark(origin, || format!("split off {count} of its stores, to be vectorized"));
            context.changed();
        }
    }
}

/// The stores that go into the first loop, and what must hold for that.
struct Split {
    stores: Vec<NodeId>,
    tests: Vec<Test>,
}

/// Returns how many stores were split off.
fn distribute(graph: &mut Graph, cfg: &Cfg, id: LoopId) -> Option<usize> {
    let body =
        Kernel::body(graph, cfg, id).ok().filter(|body| !graph.is_marked(body.header, Mark::Vectorized))?;
    let mut kernel = Kernel::new(graph, cfg, id, &body).ok()?;
    if kernel.polls || plan_whole(graph, &kernel).is_ok() {
        return None;
    }
    let split = find_split(graph, &kernel)?;
    kernel.invariance.release_loads(graph);
    apply(graph, &kernel, &split);
    Some(split.stores.len())
}

fn find_split(graph: &Graph, kernel: &Kernel) -> Option<Split> {
    let is_free = |store: &&Stream| {
        let slice = kernel.slice(graph, [store.node]);
        !kernel.recurrences.iter().any(|phi| slice.contains(phi))
            && Plan::new(graph, kernel, &[store], &[]).is_ok()
    };
    let mut first: Vec<&Stream> = kernel.stores().filter(is_free).collect();
    // A store that stays behind can hold back others in turn.
    loop {
        let stays = kernel.stores().filter(|store| !first.iter().any(|moved| moved.node == store.node));
        let roots =
            stays.map(|store| store.node).chain(kernel.recurrences.iter().chain(&kernel.results).copied());
        let (rest, before, mut tests) = (kernel.slice(graph, roots), first.len(), Vec::new());
        first.retain(|store| {
            may_precede(graph, kernel, &kernel.slice(graph, [store.node]), &rest, &mut tests)
        });
        if first.len() == before {
            let plan = Plan::new(graph, kernel, &first, &[]).ok()?;
            let stores = first.iter().map(|store| store.node).collect();
            return (tests.len() <= MAX_TESTS && pays(graph, kernel, &plan, &rest))
                .then_some(Split { stores, tests });
        }
    }
}

/// Whether all iterations of `first` may run before any of `rest`, given the tests that this adds.
fn may_precede(
    graph: &Graph,
    kernel: &Kernel,
    first: &HashSet<NodeId>,
    rest: &HashSet<NodeId>,
    tests: &mut Vec<Test>,
) -> bool {
    let streams = |slice| {
        kernel.streams.iter().enumerate().filter(move |(_, stream)| HashSet::contains(slice, &stream.node))
    };
    streams(first).all(|(position, a)| {
        streams(rest).all(|(other_position, b)| match relate(graph, a, b) {
            Relation::Independent => true,
            // `a` must be the one to reach each element first.
            Relation::Parallel(distance) if distance.as_constant().is_some() => {
                distance.constant < 0 || distance.constant == 0 && position < other_position
            }
            _ => {
                let Some(test) = Test::disjoint(graph, a, b) else { return false };
                if !tests.contains(&test) {
                    tests.push(test);
                }
                true
            }
        })
    })
}

/// While a recurrence waits for its own results the processor does other work for free, and splitting loses that.
fn pays(graph: &Graph, kernel: &Kernel, plan: &Plan, rest: &HashSet<NodeId>) -> bool {
    let rereads = |load: &&Stream| {
        let follows = |store| matches!(relate(graph, load, store), Relation::Parallel(ahead) if ahead.as_constant() > Some(0));
        !load.is_store && rest.contains(&load.node) && kernel.stores().any(follows)
    };
    let sources =
        kernel.streams.iter().filter(rereads).map(|load| load.node).chain(kernel.recurrences.iter().copied());
    let wait =
        sources.map(|source| latency(graph, &dependents(graph, kernel, rest, source))).max().unwrap_or(0);
    let together = iteration_cost(graph, &(rest | &plan.slice)).max(wait) * plan.length;
    let apart = iteration_cost(graph, rest).max(wait) * plan.length + plan.cost;
    plan.pays() && apart * 100 <= together * MAX_COST_PERCENT
}

fn apply(graph: &mut Graph, kernel: &Kernel, split: &Split) {
    let second = kernel.header;
    graph.inherit_origin(second);
    let general = clone_loop(graph, &Body::new(graph, second)).header;
    let mut preheader = Preheader::falling_back(graph, second, general);
    let back_edges = kernel.require_count(graph, &mut preheader, MIN_BACK_EDGES);
    split.tests.iter().for_each(|test| test.require(graph, &mut preheader, &back_edges));

    // The interpreter could resume at the top of neither half.
    graph.loop_state(second).into_iter().for_each(|state| graph.remove_control(state));
    graph.update_loop(second, |info| info.policy = LoopPolicy::Plain);
    let body = Body::new(graph, second);
    let first = clone_loop(graph, &body);
    [second, general].into_iter().for_each(|header| graph.mark(header, Mark::Vectorized));

    // The cloner joined the two exits. Instead, the first loop leads into the second.
    let exit = first.twin(body.exits[0]);
    let edge = graph.successor(exit).expect("the cloner joins the exits");
    graph.remove_predecessor(edge.user, edge.index());
    graph.set_input(second, ENTRY, exit);
    let [memory, left] =
        [second, exit].map(|node| graph.memory_defined_at(node).expect("loops and exits have memory"));
    graph.set_entry_value(memory, left);

    for store in kernel.stores().map(|store| store.node) {
        graph.remove_control(if split.stores.contains(&store) { store } else { first.twin(store) });
    }
}
