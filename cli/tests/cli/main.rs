//! Tests of the `moontide` command. They share one binary, because linking is slow.

mod bench;
mod c_modules;
mod compile_limits;
mod explore;
mod files;
mod limits;
mod lua_command;
mod opt;
mod outputs;
mod passes;
mod profile;
mod prompt;
mod records;
mod report;
mod scripts;
mod speculation;
mod support;
mod system_memory;
mod terminal;
mod vectors;
