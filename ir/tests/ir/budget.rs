//! Work on a graph can be stopped at any point.

use std::sync::atomic::{AtomicUsize, Ordering};

use moontide_ir::{Budget, Graph, Options, Schedule, Stop, optimize};

use crate::random_graphs;

/// The budget that is left after all the passes and the scheduler.
fn compile(graph: &Graph, budget: Budget, verify: bool) -> Budget {
    let (mut graph, mut options) = (graph.clone(), Options::default());
    (graph.budget, options.verify) = (budget, verify);
    optimize(&mut graph, &options, None);
    if !graph.must_stop() {
        Schedule::new(&graph);
    }
    graph.budget
}

#[test]
fn every_pass_gives_up_soon_and_without_a_panic() {
    for seed in 0..40 {
        let graph = random_graphs::graph(seed);
        let needed = compile(&graph, Budget::default(), false).spent();
        for limit in (1..40).map(|part| needed * part / 50) {
            let budget = compile(&graph, Budget::new(limit), false);
            assert_eq!(budget.check(), Err(Stop::OverBudget), "seed {seed}");
            assert!(budget.spent() < limit + needed / 3, "seed {seed}: {} of {limit}", budget.spent());
        }
    }
}

#[test]
fn cancelling_is_final() {
    let questions = AtomicUsize::new(0);
    let budget = Budget::default().until(move || questions.fetch_add(1, Ordering::Relaxed) == 0);
    let budget = compile(&random_graphs::graph(0), budget, true);
    assert_eq!(budget.check(), Err(Stop::Cancelled));
    assert!(budget.spent() < 100);
}
