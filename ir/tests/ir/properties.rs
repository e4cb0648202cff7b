//! Random graphs with loop nests verify and evaluate alike before and after each pass and the whole pipeline.
//!
//! `MOONTIDE_SEEDS=1000..20000` runs other seeds than the usual few hundred.

use std::collections::BTreeMap;
use std::ops::Range;

use moontide_ir::{
    Graph, Options, Report, Stage, World, check_equivalent, optimize, optimize_quickly, passes, run_passes,
};

use crate::random_graphs;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("MOONTIDE_SEEDS") else { return 0..300 };
    let (start, end) = range.split_once("..").expect("a range such as 0..1000");
    start.parse().unwrap()..end.parse().unwrap()
}

fn options() -> Options {
    let mut options = Options::default();
    options.verify = true;
    options
}

/// Names the seed if anything panics, the verifier included.
struct Case {
    seed: u64,
    graph: Graph,
    worlds: Vec<World>,
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the seed was {}", self.seed);
        }
    }
}

/// What the runs exercised, so that a generator that has gone blunt fails the test.
#[derive(Debug, Default)]
struct Coverage {
    changes: BTreeMap<&'static str, u32>,
    runs: usize,
    early_deopts: usize,
}

impl Case {
    fn new(seed: u64) -> Self {
        let worlds = (0..6).map(|index| random_graphs::world(seed * 6 + index)).collect();
        let mut case = Self { seed, graph: Graph::new(), worlds };
        case.graph = random_graphs::graph(seed);
        case
    }

    /// Compares each graph that the passes produce with the original.
    fn check(
        &self,
        coverage: &mut Coverage,
        run: impl FnOnce(&mut Graph, &mut dyn FnMut(Stage, &Graph)) -> Report,
    ) {
        let mut last = self.graph.clone();
        let mut observer = |stage: Stage, graph: &Graph| {
            if stage.changed && stage.pass != "input" {
                let runs = check_equivalent(&self.graph, graph, &self.worlds)
                    .unwrap_or_else(|error| panic!("{stage:?}: {error}\nbefore: {last:#}\nafter: {graph:#}"));
                coverage.runs += runs.len();
                coverage.early_deopts += runs.iter().filter(|run| run.left_early()).count();
                last = graph.clone();
            }
        };
        let report = run(&mut self.graph.clone(), &mut observer);
        assert_eq!(report.split_budget_hits, 0);
        for (pass, count) in report.changes {
            *coverage.changes.entry(pass).or_default() += count;
        }
    }
}

#[test]
fn each_pass_alone_keeps_the_meaning() {
    let mut coverage = Coverage::default();
    for case in seeds().map(Case::new) {
        for pass in passes() {
            case.check(&mut coverage, |graph, observer| {
                run_passes(graph, &[pass.name], &options(), Some(observer)).unwrap()
            });
        }
    }
    for pass in [
        "rotate",
        "predicate",
        "version",
        "peel",
        "unroll",
        "interleave",
        "reduce-strength",
        "split-through-phi",
    ] {
        assert!(coverage.changes.get(pass) > Some(&20), "{pass} is hardly tested: {coverage:?}");
    }
}

#[test]
fn the_pipeline_keeps_the_meaning_at_every_stage() {
    let mut coverage = Coverage::default();
    for case in seeds().map(Case::new) {
        case.check(&mut coverage, |graph, observer| optimize(graph, &options(), Some(observer)));
    }
    assert!(coverage.early_deopts > 20 && coverage.early_deopts < coverage.runs / 4, "{coverage:?}");
}

#[test]
fn so_does_the_quick_pipeline() {
    for case in seeds().map(Case::new) {
        case.check(&mut Coverage::default(), |graph, observer| {
            optimize_quickly(graph, &options(), Some(observer))
        });
    }
}

#[test]
fn passes_keep_the_meaning_in_any_order() {
    let names: Vec<&str> = passes().filter(|pass| pass.optional).map(|pass| pass.name).collect();
    for case in seeds().map(Case::new) {
        let mut random = moontide_ir::Random(case.seed);
        let order: Vec<&str> = (0..8).map(|_| random.pick(&names)).collect();
        case.check(&mut Coverage::default(), |graph, observer| {
            run_passes(graph, &order, &options(), Some(observer)).unwrap()
        });
    }
}

/// With the rule, splitting ends by itself. Without it, the same graphs run into the budget.
#[test]
fn the_progress_rule_ends_splitting_without_a_budget() {
    let (mut unbounded, mut unruly) = (options(), options());
    unbounded.split_budget = usize::MAX;
    unruly.split_budget = 12;
    unruly.disable("split-progress-rule").unwrap();
    let mut runaways = 0;
    for case in seeds().map(Case::new) {
        let mut graph = case.graph.clone();
        run_passes(&mut graph, &["split-through-phi"], &unbounded, None).unwrap();
        assert!(graph.node_count() < 2 * case.graph.node_count());

        let mut graph = case.graph.clone();
        runaways += run_passes(&mut graph, &["split-through-phi"], &unruly, None).unwrap().split_budget_hits;
        check_equivalent(&case.graph, &graph, &case.worlds).unwrap();
    }
    assert!(runaways > 10, "only {runaways} graphs needed the rule");
}
