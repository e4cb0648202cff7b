//! Selects, vectorization and distribution, on graphs lifted from Lua.

use crate::support::{Run, moontide, root};

/// What a pass said about each line of a script, as sorted and distinct `line: remark`.
fn remarks(script: &str, pass: &str, options: &[&str]) -> Vec<String> {
    let mut command = moontide();
    command.current_dir(root()).args(["--jit=eager", "--jit-report=full"]).args(options);
    let outcome = command.args([script, "0.01"]).run();
    assert!(outcome.status.success(), "{outcome:#?}");
    let prefix = format!("{pass} at ");
    let found = outcome
        .stderr
        .lines()
        .filter_map(|line| Some(line.trim().strip_prefix(&prefix)?.split_once(".lua:")?.1));
    let mut remarks: Vec<String> = found.map(String::from).collect();
    remarks.sort();
    remarks.dedup();
    remarks
}

fn vectorized_lines(script: &str, options: &[&str]) -> Vec<u32> {
    let remarks = remarks(script, "vectorize", options);
    let lines = remarks.iter().filter_map(|remark| remark.split_once(": vectorized"));
    let mut lines: Vec<u32> = lines.map(|(line, _)| line.parse().unwrap()).collect();
    lines.sort_unstable();
    lines
}

#[test]
fn independent_selects_share_a_diamond_and_dependent_ones_do_not() {
    assert_eq!(
        remarks("programs/random_walk.lua", "lower-selects", &[]),
        [
            "25: 2 selects share a diamond",
            "38: a select has a diamond to itself",
            "41: a select has a diamond to itself"
        ]
    );
}

#[test]
fn maps_and_counts_are_vectorized_once_their_checks_are_gone() {
    assert_eq!(vectorized_lines("programs/audio_mix.lua", &[]), [14, 21, 29]);
    let unpredicated = remarks("programs/audio_mix.lua", "vectorize", &["--jit-disable=predicate,version"]);
    assert!(unpredicated.contains(&"14: not vectorized: a check remains in it".into()), "{unpredicated:?}");
}

#[test]
fn a_recurrence_blocks_vectors_unless_it_is_split_off() {
    assert_eq!(vectorized_lines("programs/flight_path.lua", &[]), [18]);
    let whole = remarks("programs/flight_path.lua", "vectorize", &["--jit-disable=distribute"]);
    let expected = "18: not vectorized: it stores a value that depends on the iteration before";
    assert!(whole.contains(&expected.into()), "{whole:?}");
}

/// The script checks the results; this checks that it tests what it means to.
#[test]
fn every_kind_of_kernel_is_vectorized() {
    let lines = vectorized_lines("tests/lua/edge/vector_loops_at_every_length.lua", &[]);
    assert_eq!(lines, [5, 6, 7, 8, 9, 10, 11, 14, 23, 24, 25, 26, 27, 31, 32]);
    let lines = vectorized_lines("tests/lua/edge/vector_loops_down_and_conditional.lua", &[]);
    assert_eq!(lines, Vec::from_iter(5..=16));
}
