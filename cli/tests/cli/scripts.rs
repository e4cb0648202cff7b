//! Runs the Lua files of `programs/` and `tests/lua/` in every mode of the JIT.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Run, moontide, root};

/// The share of its full work that a program does here. `programs/expected/` has the output for it.
const SCALE: &str = "0.1";

/// The Lua files in a folder and below it.
fn scripts(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(scripts(&path));
        } else if path.extension().is_some_and(|extension| extension == "lua") {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// Runs each script from its own folder, and reports all that fail or do not print what `expected` gives.
fn check_all(folder: &str, options: &[&str], args: &[&str], expected: impl Fn(&Path) -> Option<String>) {
    let scripts = scripts(&root().join(folder));
    assert!(!scripts.is_empty());
    let fault = |script: &PathBuf| {
        let mut command = moontide();
        command.current_dir(script.parent().unwrap()).arg("--timeout=300").args(options);
        let outcome = command.arg(script.file_name().unwrap()).args(args).run();
        let is_right =
            outcome.status.success() && expected(script).is_none_or(|expected| expected == outcome.stdout);
        (!is_right).then(|| {
            format!("{}: {}\n{}{}", script.display(), outcome.status, outcome.stdout, outcome.stderr)
        })
    };
    let faults: Vec<String> = scripts.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{} wrong with {options:?}:\n\n{}", faults.len(), faults.join("\n"));
}

fn check_programs(options: &[&str]) {
    check_all("programs", options, &[SCALE], |script| {
        let path = script.with_file_name("expected").join(script.file_name().unwrap()).with_extension("out");
        Some(fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())))
    });
}

/// A test checks itself with `assert`, or has its output in a `.out` file beside it.
fn check_tests(folder: &str, options: &[&str]) {
    check_all(folder, options, &[], |script| {
        fs::read(script.with_extension("out")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    });
}

#[test]
fn programs_interpreted() {
    check_programs(&["--jit=off"]);
}

#[test]
fn programs_compiled() {
    check_programs(&["--jit=on"]);
}

#[test]
fn programs_compiled_eagerly() {
    check_programs(&["--jit=eager"]);
}

#[test]
fn tests_interpreted() {
    check_tests("tests/lua", &["--jit=off"]);
}

#[test]
fn tests_compiled() {
    check_tests("tests/lua", &["--jit=on"]);
}

#[test]
fn tests_compiled_eagerly() {
    check_tests("tests/lua", &["--jit=eager"]);
}

#[test]
fn edge_cases_under_deopt_stress() {
    check_tests("tests/lua/edge", &["--jit=eager", "--jit-stress=deopt"]);
}

#[test]
fn edge_cases_under_gc_stress() {
    check_tests("tests/lua/edge", &["--jit=eager", "--jit-stress=gc"]);
}

#[test]
fn the_language_under_gc_stress() {
    check_tests("tests/lua/language", &["--jit=eager", "--jit-stress=gc", "--seed=1"]);
}

#[test]
fn the_library_under_gc_stress() {
    check_tests("tests/lua/stdlib", &["--jit=on", "--jit-stress=gc", "--seed=1"]);
}

#[test]
fn edge_cases_and_regressions_under_both_stresses() {
    check_tests("tests/lua/edge", &["--jit=eager", "--jit-stress=deopt,gc", "--seed=1"]);
    check_tests("tests/lua/regressions", &["--jit=eager", "--jit-stress=deopt,gc", "--seed=1"]);
}

#[test]
fn programs_under_both_stresses() {
    check_programs(&["--jit=eager", "--jit-stress=deopt,gc", "--seed=1"]);
}
