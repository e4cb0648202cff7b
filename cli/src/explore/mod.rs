//! `moontide explore`: runs a script, and writes one page that follows each compilation through every pass.

mod graphs;
mod machine;
mod render;
mod sources;
mod timeline;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use render::{Architecture, Page};

use crate::arguments::Invocation;
use crate::failure::Failure;
use crate::options::{self, JitMode};
use crate::standalone;

/// Run a script, and write a page that follows each compilation through every pass
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The script to run
    script: PathBuf,

    /// Its arguments; put `--` before any that start with a hyphen
    arguments: Vec<OsString>,

    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "explore.html")]
    output: PathBuf,

    /// The architecture of the machine code shown, if not this machine's
    #[arg(long)]
    target: Option<Architecture>,

    /// Compile hot code, or everything at once
    #[arg(long, value_name = "MODE", default_value = "on")]
    jit: JitMode,

    /// Turn off these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    jit_disable: Vec<String>,

    /// Fixes hashing and math.random's first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// End the script after this time
    #[arg(long, value_name = "SECONDS", value_parser = options::parse_seconds)]
    timeout: Option<Duration>,
}

pub(crate) fn run(options: Options) -> Result<ExitCode, Failure> {
    let Options { script, arguments, output, target, jit, jit_disable, seed, timeout } = options;
    let page = Page { path: output, title: script.display().to_string(), architecture: target };
    let invocation = Invocation {
        words: ["moontide".into(), script.into()].into_iter().chain(arguments).collect(),
        script: Some(1),
        hides_traceback: true,
        options: options::Options { jit, jit_disable, seed: Some(seed), timeout, ..Default::default() },
        ..Invocation::default()
    };
    standalone::run(invocation, Some(Box::new(page)))
}
