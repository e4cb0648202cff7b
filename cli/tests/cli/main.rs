//! Tests of the `moontide` command. They share one binary, because linking is slow.

mod bench;
mod limits;
mod lua_command;
mod opt;
mod prompt;
mod records;
mod scripts;
mod support;
