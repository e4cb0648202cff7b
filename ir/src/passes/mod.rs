//! The passes, and the order in which they run.

mod driver;
mod eliminate_exits;
mod interleave;
mod peel;
mod predicate;
mod reduce_strength;
mod rotate;
mod selects;
mod split_through_phi;
mod thin_polls;
mod unroll;
mod vectors;
mod version;

pub use driver::{
    Context, Observer, Options, Pass, Remark, Report, Stage, UnknownName, optimize, run_passes,
};

/// Each pass's file defines its `PASS`. A pass may come more than once.
const PIPELINE: &[Pass] = &[
    rotate::PASS,
    predicate::PASS,
    unroll::PASS,
    version::PASS,
    split_through_phi::PASS,
    peel::PASS,
    predicate::PASS,
    split_through_phi::PASS,
    selects::form::PASS,
    vectors::distribute::PASS,
    vectors::vectorize::PASS,
    interleave::PASS,
    reduce_strength::PASS,
    thin_polls::PASS,
    eliminate_exits::PASS,
    selects::lower::PASS,
];

/// What can be disabled besides passes. The front end reads `inline`.
const SWITCHES: &[&str] = &["inline", "split-progress-rule"];

/// Every pass once, in the order of their first runs.
pub fn passes() -> impl Iterator<Item = &'static Pass> {
    let is_first =
        |&(index, pass): &(usize, &Pass)| PIPELINE[..index].iter().all(|other| other.name != pass.name);
    PIPELINE.iter().enumerate().filter(is_first).map(|(_, pass)| pass)
}
