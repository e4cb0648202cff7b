//! A short campaign. It runs as a command, because it forks.

use std::process::Command;

#[test]
fn random_programs_agree_in_every_mode_and_exercise_the_jit() {
    let variable = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", std::env::consts::ARCH.to_uppercase());
    let runner = std::env::var(variable).unwrap_or_default();
    let mut words = runner.split_whitespace().chain([env!("CARGO_BIN_EXE_differential")]);
    let mut command = Command::new(words.next().unwrap());
    let output = command.args(words).args(["run", "--count", "150"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    for event in
        ["compile", "deoptimize", "invalidate", "inline", "escape", "predicate", "unroll", "vectorize"]
    {
        assert!(report.contains(&format!("% {event}\n")), "no program got to {event}:\n{report}");
    }
}
