//! The passes, and the order in which they run.

mod choose_registers;
mod driver;
mod eliminate_conditions;
mod eliminate_exits;
mod eliminate_loads;
mod eliminate_stores;
mod escape;
mod interleave;
mod merge_guards;
mod peel;
mod predicate;
mod reduce_division;
mod reduce_strength;
mod rotate;
mod selects;
mod sink_copies;
mod split_through_phi;
mod thin_polls;
mod thread_branches;
mod unroll;
mod vectors;
mod version;

use driver::Context;
pub use driver::{
    Observer, Options, Pass, Remark, Report, Stage, UnknownName, optimize, optimize_quickly, run_passes,
};

/// Each pass's file defines its `PASS`. A pass may come more than once.
const PIPELINE: &[Pass] = &[
    // Shrink the graph before anything copies parts of it.
    eliminate_loads::PASS,
    merge_guards::PASS,
    eliminate_conditions::PASS,
    thread_branches::PASS,
    escape::PASS,
    // Escape analysis leaves loads pinned where they were, and tests of what were fields.
    eliminate_loads::PASS,
    eliminate_conditions::PASS,
    // A load can be split through a loop's phi once the guards that it needs have left the loop.
    predicate::PASS,
    split_through_phi::PASS,
    // A `while` loop's checks can move once it is sure to run. So can those of the new phis.
    rotate::PASS,
    predicate::PASS,
    unroll::PASS,
    version::PASS,
    peel::PASS,
    // The peeled iteration makes loads and tests in the loop redundant, and may give a phi a fresh object.
    escape::PASS,
    eliminate_loads::PASS,
    eliminate_conditions::PASS,
    predicate::PASS,
    split_through_phi::PASS,
    thread_branches::PASS,
    choose_registers::PASS,
    selects::form::PASS,
    vectors::distribute::PASS,
    vectors::vectorize::PASS,
    interleave::PASS,
    reduce_strength::PASS,
    thin_polls::PASS,
    eliminate_exits::PASS,
    eliminate_loads::PASS,
    merge_guards::PASS,
    eliminate_conditions::PASS,
    eliminate_stores::PASS,
    // Late, because ranges and the loop passes understand a division better than its expansion.
    reduce_division::PASS,
    selects::lower::PASS,
    sink_copies::PASS,
];

/// What a front end can afford for code that may not run long. These passes shrink the graph, and so
/// win back in the back end much of the time that they take.
const QUICK_PIPELINE: &[Pass] =
    &[eliminate_exits::PASS, eliminate_loads::PASS, eliminate_conditions::PASS, escape::PASS];

/// What can be disabled besides passes. The front end reads `inline`.
const SWITCHES: &[&str] = &["inline", "split-progress-rule"];

/// Every pass once, in the order of their first runs.
pub fn passes() -> impl Iterator<Item = &'static Pass> {
    let is_first =
        |&(index, pass): &(usize, &Pass)| PIPELINE[..index].iter().all(|other| other.name != pass.name);
    PIPELINE.iter().enumerate().filter(is_first).map(|(_, pass)| pass)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last run of the first pass comes before the last run of the second, for this reason.
    const ORDER: &[(Pass, Pass, &str)] = &[
        (peel::PASS, eliminate_exits::PASS, "cloning needs exit markers"),
        (version::PASS, eliminate_exits::PASS, "cloning needs exit markers"),
        (predicate::PASS, eliminate_exits::PASS, "hoisted guards need the loop's state"),
        (escape::PASS, eliminate_loads::PASS, "rebuilding an object pins the loads of its classes"),
        (predicate::PASS, vectors::vectorize::PASS, "a loop with guards cannot be vectorized"),
        (vectors::distribute::PASS, vectors::vectorize::PASS, "distribution only serves vectorizing"),
        (thread_branches::PASS, selects::lower::PASS, "threading would take shared diamonds apart"),
        (merge_guards::PASS, eliminate_conditions::PASS, "it leaves the later guard for that to remove"),
        (eliminate_loads::PASS, sink_copies::PASS, "it would merge the copies again"),
        (predicate::PASS, reduce_division::PASS, "a division's range is known, that of its expansion is not"),
    ];

    #[test]
    fn the_pipeline_respects_every_ordering_constraint() {
        let last_run = |pass: &Pass| PIPELINE.iter().rposition(|other| other.name == pass.name).unwrap();
        for (earlier, later, why) in ORDER {
            assert!(
                last_run(earlier) < last_run(later),
                "{} must precede {}: {why}",
                earlier.name,
                later.name
            );
        }
    }
}
