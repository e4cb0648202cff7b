//! Running out of the memory that the system grants, with no `--max-memory`.

// An emulator needs address space of its own.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

use crate::support::{Run, root};

#[test]
fn every_kind_of_growth_ends_in_an_error_that_can_be_caught() {
    let script = root().join("tests/limits/memory.lua");
    let cases = "list array dictionary closures short_strings doubling gsub concat sparse_blocks \
                 ignored_errors coroutine_stacks";
    for case in cases.split_whitespace() {
        let mut limited = Command::new("sh");
        limited.args(["-c", r#"ulimit -v 400000 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_moontide")]);
        limited.arg(&script).arg(case).run().success();
    }
}
