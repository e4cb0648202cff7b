//! Running out of the memory that the system grants, with no `--max-memory`.

// An emulator needs address space of its own.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

use crate::support::{Run, root};

fn run_with_address_space(case: &str, kilobytes: u32) {
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"ulimit -v "$0" && exec "$@""#,
        &kilobytes.to_string(),
        env!("CARGO_BIN_EXE_moontide"),
    ]);
    limited.arg(root().join("tests/limits/memory.lua")).arg(case).run().success();
}

#[test]
fn every_kind_of_growth_ends_in_an_error_that_can_be_caught() {
    let cases = "list array dictionary closures short_strings doubling gsub concat sparse_blocks \
                 ignored_errors coroutine_stacks";
    for case in cases.split_whitespace() {
        run_with_address_space(case, 400_000);
    }
}

#[test]
fn blocks_that_are_mostly_empty_count_too() {
    for kilobytes in [107_000, 128_000, 149_000, 212_000] {
        run_with_address_space("sparse_blocks", kilobytes);
    }
}
