//! The `moontide` command.

fn main() {}
