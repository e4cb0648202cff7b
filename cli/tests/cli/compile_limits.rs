//! The bounds on one compilation, and on the log.

use crate::support::{Folder, Outcome, root, run};

fn run_shape(options: &[&str], arguments: &[&str]) -> Outcome {
    let script = root().join("tests/limits/hard_to_compile.lua").display().to_string();
    run(&[options, &[&script], arguments].concat())
}

#[test]
fn code_that_is_hard_to_compile_gives_the_right_result() {
    let shapes = run_shape(&[], &[]).success();
    assert!(shapes.lines().count() > 5);
    for shape in shapes.lines() {
        for size in ["15", "150"] {
            let result = |mode| run_shape(&[mode], &[shape, size, "12"]).success();
            assert_eq!(result("--jit=eager"), result("--jit=off"), "{shape} {size}");
        }
    }
}

#[test]
fn code_past_a_bound_stays_interpreted_and_is_not_tried_again() {
    for (shape, size, cause) in [
        ("loop_nest", "30", "nest too deeply"),
        ("widening", "600", "takes too long to compile"),
        ("polymorphic", "1200", "too large"),
    ] {
        let refusals = |rounds| {
            let folder = Folder::with(&[]);
            let stats = format!("--jit-stats={}", folder.path("stats").display());
            let outcome = run_shape(&["--jit=eager", "--jit-report", &stats], &[shape, size, rounds]);
            let says_why = |line: &str| line.contains(cause) && line.ends_with("stays interpreted");
            assert!(outcome.status.success() && outcome.stderr.lines().any(says_why), "{outcome:#?}");
            folder.json("stats")["too_large"].as_u64().unwrap()
        };
        assert_eq!(refusals("2000"), refusals("4000"), "{shape}");
    }
}

#[test]
fn a_timeout_is_noticed_while_code_is_being_compiled() {
    for shape in ["state_machine", "polymorphic", "many_loops"] {
        for mode in ["--jit=on", "--jit=eager"] {
            let outcome = run_shape(&[mode, "--timeout=0.2"], &[shape, "1200", "1000000000"]);
            // The last resort, for a script that does not notice, gives no traceback.
            let was_noticed = outcome.stderr.contains("timed out\nstack traceback");
            assert!(outcome.status.code() == Some(124) && was_noticed, "{shape} {mode}: {outcome:#?}");
        }
    }
}

#[test]
fn the_log_keeps_only_its_first_events() {
    // Each function is refused at once, which is the cheapest event.
    let source = "local nest = ('while x do '):rep(25) .. ('end '):rep(25)
        for _ = 1, 100100 do local f = load(nest, '=nest') f() f() f() end";
    let folder = Folder::with(&[]);
    let outcome = folder.run(&["--jit=eager", "--jit-report", "--jit-stats=stats", "-e", source]);
    assert!(outcome.status.success() && outcome.stderr.contains("log was full"), "{outcome:#?}");
    assert!((100..200).contains(&folder.json("stats")["unlogged"].as_u64().unwrap()));
}
