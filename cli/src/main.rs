//! The `moontide` command: a replacement for `lua`, and the entry to the tools.

#![deny(unsafe_code)]

mod arguments;
mod bench;
mod console;
mod explore;
mod failure;
#[allow(unsafe_code)]
mod inherited;
mod log;
mod opt;
mod options;
mod output;
mod profile;
mod prompt;
mod records;
mod report;
mod session;
#[allow(unsafe_code)]
mod signals;
mod standalone;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use arguments::Invocation;
use failure::Failure;

#[derive(Parser)]
#[command(name = "moontide")]
enum Tool {
    Bench(moontide_bench::Options),
    Explore(explore::Options),
    Opt(opt::Options),
}

impl Tool {
    /// A script of such a name runs as `./bench`.
    const NAMES: &[&str] = &["bench", "explore", "opt"];

    fn run(self) -> Result<ExitCode, Failure> {
        match self {
            Tool::Bench(options) => bench::run(&options)?,
            Tool::Explore(options) => return explore::run(options),
            Tool::Opt(options) => opt::run(&options)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    inherited::restore_sigpipe();
    run(std::env::args_os().collect()).unwrap_or_else(|failure| {
        eprintln!("moontide: {failure}");
        ExitCode::FAILURE
    })
}

fn run(words: Vec<OsString>) -> Result<ExitCode, Failure> {
    start_logging()?;
    if words.get(1).is_some_and(|word| Tool::NAMES.iter().any(|name| word == name)) {
        return Tool::parse_from(words).run();
    }
    standalone::run(Invocation::parse(words)?, None)
}

/// Shows the `tracing` events that `MOONTIDE_LOG` selects on standard error.
fn start_logging() -> Result<(), Failure> {
    use tracing_subscriber::{filter::Targets, fmt, prelude::*};

    let Ok(filter) = std::env::var("MOONTIDE_LOG") else { return Ok(()) };
    let targets: Targets = filter.parse().map_err(|error| format!("MOONTIDE_LOG: {error}"))?;
    let printer = fmt::layer().with_writer(std::io::stderr).with_timer(fmt::time::uptime());
    Ok(tracing_subscriber::registry().with(printer).with(targets).try_init()?)
}
