//! Runs passes on a graph in text form.

use expect_test::Expect;
use moontide_ir::{Graph, Options, World, check_equivalent, parse, run_passes};

pub(crate) fn graph(text: &str) -> Graph {
    parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub(crate) fn worlds(graph: &Graph) -> Vec<World> {
    (0..40).map(|seed| World::for_graph(graph, seed)).collect()
}

/// Runs the passes, or only the peepholes if there are none, and checks that the result evaluates alike
/// and parses back.
pub(crate) fn run(passes: &[&str], text: &str) -> Graph {
    let mut options = Options::default();
    options.verify = true;
    let mut result = graph(text);
    run_passes(&mut result, passes, &options, None).unwrap();
    let original = graph(text);
    if let Err(error) = check_equivalent(&original, &result, &worlds(&original)) {
        panic!("{error}\n{result}");
    }
    assert_eq!(graph(&result.to_string()).to_string(), result.to_string());
    result
}

pub(crate) fn check(passes: &[&str], text: &str, expected: Expect) {
    expected.assert_eq(&run(passes, text).to_string());
}

/// Checks that the passes do nothing that the peepholes alone would not.
pub(crate) fn check_unchanged(passes: &[&str], text: &str) {
    assert_eq!(run(passes, text).to_string(), run(&[], text).to_string());
}
