//! `moontide opt`. The passes themselves are tested in the `ir` crate.

use crate::support::{Outcome, Run, moontide, run};

const SUM: &str = "graph
b0:
  jump b1
b1: loop b0, b2
  i = phi.i64 0, next
  sum = phi.i64 0, total
  more = lt i, p0
  branch more, b2, b3
b2:
  total = add sum, i
  next = add i, 1
  jump b1
b3:
  return sum, 0
";

fn opt(options: &[&str], graph: &str) -> Outcome {
    moontide().args(["opt", "-"]).args(options).run_on(graph)
}

#[test]
fn the_output_parses_back_and_means_the_same() {
    let result = opt(&["--passes=", "--eval=5"], SUM).success();
    assert!(result.starts_with("return") && result.contains("10"), "{result}");
    assert_eq!(opt(&["--passes=", "--eval=5"], &opt(&[], SUM).success()).success(), result);
}

#[test]
fn each_shows_the_stages_that_change_the_graph() {
    let output = opt(
        &["--passes=eliminate-exits,eliminate-exits", "--each"],
        &SUM.replace("graph", "graph with exit markers"),
    )
    .success();
    assert_eq!(
        output.lines().filter(|line| line.starts_with(';')).collect::<Vec<_>>(),
        ["; input", "; eliminate-exits"]
    );
}

#[test]
fn passes_are_listed() {
    assert!(
        run(&["opt", "--list-passes"]).success().lines().any(|line| line.starts_with("split-through-phi "))
    );
}

#[test]
fn bad_input_is_explained() {
    opt(&["--passes=peal"], SUM).fails_with("unknown pass 'peal' (known: ");
    opt(&[], "graph\nb0:\n  nonsense").fails_with("line 3");
    opt(&["--eval=1,2,3,4,5,6,7"], SUM).fails_with("at most 6 parameters");
    run(&["opt", "absent.ir"]).fails_with("cannot read absent.ir");
}
