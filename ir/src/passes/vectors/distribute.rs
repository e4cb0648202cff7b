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
//!
//! In the example, the store to `b` kept `a[i]` from being taken from the register that had just been stored. So
//! `split-through-phi` runs again after such a split.

use foldhash::HashSet;

use super::dependence::{MAX_TESTS, Relation, Test, relate};
use super::kernel::{Kernel, Stream};
use super::plan::{Plan, dependents, iteration_cost, latency};
use super::vectorize::plan_whole;
use crate::loops::{Body, ENTRY, Mark, Preheader, clone_loop, marked_loops};
use crate::passes::{Context, Pass, split_through_phi};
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
    let mut frees_a_recurrence = false;
    for id in cfg.hot_innermost_loops() {
        if graph.must_stop() {
            return;
        }
        let origin = graph.origin(cfg[id].node);
        match distribute(graph, &cfg, id) {
            Some(Ok(split)) => {
                context.remark(origin, || {
                    format!("split off {} of its stores, to be vectorized", split.stores.len())
                });
                context.changed();
                frees_a_recurrence |= split.frees_a_recurrence;
            }
            Some(Err(reason)) => context.remark(origin, || format!("not split: {reason}")),
            None => {}
        }
    }
    if frees_a_recurrence && context.options.is_enabled(split_through_phi::PASS.name) {
        context.end_round(graph, 0);
        if !graph.must_stop() {
            (split_through_phi::PASS.run)(graph, context);
        }
    }
}

/// The stores that go into the first loop, and what must hold for that.
struct Split {
    stores: Vec<NodeId>,
    tests: Vec<Test>,
    /// Whether the second loop can now keep an element in a register from one iteration to the next.
    frees_a_recurrence: bool,
}

/// Gives the split or the reason for making none, unless the loop is not one that needs a split.
fn distribute(graph: &mut Graph, cfg: &Cfg, id: LoopId) -> Option<Result<Split, &'static str>> {
    let body =
        Kernel::body(graph, cfg, id).ok().filter(|body| !graph.is_marked(body.header, Mark::Vectorized))?;
    let mut kernel = Kernel::new(graph, cfg, id, &body).ok()?;
    if plan_whole(graph, &kernel).is_ok() {
        return None;
    }
    let split = if kernel.polls {
        Err("it polls for signals, as no array bounds it")
    } else {
        find_split(graph, &kernel)
    };
    Some(split.inspect(|split| {
        kernel.invariance.release_loads(graph);
        apply(graph, &kernel, split);
    }))
}

fn find_split(graph: &Graph, kernel: &Kernel) -> Result<Split, &'static str> {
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
        if first.len() < before {
            continue;
        }
        let plan = Plan::new(graph, kernel, &first, &[]).ok().filter(|_| !first.is_empty());
        let plan =
            plan.ok_or("each of its stores needs the iteration before, or is needed by one that does")?;
        let frees_a_recurrence =
            rereads(graph, kernel, &rest).any(|load| can_forward(graph, kernel, &rest, load));
        return if tests.len() > MAX_TESTS {
            Err("too many of its arrays might be the same")
        } else if !pays(graph, kernel, &plan, &rest) {
            Err("two loops would not be faster")
        } else {
            Ok(Split { stores: first.iter().map(|store| store.node).collect(), tests, frees_a_recurrence })
        };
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

/// The loads among `rest` that read what an earlier iteration has stored.
fn rereads<'k>(
    graph: &Graph,
    kernel: &'k Kernel,
    rest: &HashSet<NodeId>,
) -> impl Iterator<Item = &'k Stream> {
    kernel.streams.iter().filter(move |load| {
        let follows = |store| matches!(relate(graph, load, store), Relation::Parallel(ahead) if ahead.as_constant() > Some(0));
        !load.is_store && rest.contains(&load.node) && kernel.stores().any(follows)
    })
}

/// Whether the only store among `rest` that a load may see is one to its element in the iteration before.
fn can_forward(graph: &Graph, kernel: &Kernel, rest: &HashSet<NodeId>, load: &Stream) -> bool {
    kernel.stores().filter(|store| rest.contains(&store.node)).all(|store| match relate(graph, load, store) {
        Relation::Independent => true,
        Relation::Parallel(ahead) => ahead.is(load.element_size()),
        Relation::Unknown => false,
    })
}

/// While a recurrence waits for its own results the processor does other work for free, and splitting loses that.
/// But a recurrence through memory gets shorter if the split lets it stay in a register.
fn pays(graph: &Graph, kernel: &Kernel, plan: &Plan, rest: &HashSet<NodeId>) -> bool {
    let wait = |is_split: bool| {
        let loads = rereads(graph, kernel, rest)
            .map(|load| (load.node, is_split && can_forward(graph, kernel, rest, load)));
        let waits =
            loads.chain(kernel.recurrences.iter().map(|&phi| (phi, false))).map(|(source, is_forwarded)| {
                let mut chain = dependents(graph, kernel, rest, source);
                chain.retain(|&node| node != source || !is_forwarded);
                latency(graph, &chain)
            });
        waits.max().unwrap_or(0)
    };
    let together = iteration_cost(graph, &(rest | &plan.slice)).max(wait(false)) * plan.length;
    let apart = iteration_cost(graph, rest).max(wait(true)) * plan.length + plan.cost;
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
