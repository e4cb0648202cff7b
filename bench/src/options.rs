//! The options of `moontide bench`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Compare the tiers, the passes and other Luas
#[derive(clap::Args)]
pub struct Options {
    /// Lua files, or names of bundled programs (default: all of those); with --wide, parts of workloads' names
    pub(crate) scripts: Vec<PathBuf>,

    /// Arguments for every script
    #[arg(last = true, conflicts_with = "wide")]
    pub(crate) args: Vec<OsString>,

    /// Give every script this file as standard input
    #[arg(long, value_name = "FILE")]
    pub(crate) input: Option<PathBuf>,

    /// Also run this command, such as `luajit` or 'lua5.4 -W'; may be repeated
    #[arg(long, value_name = "CMD")]
    pub(crate) against: Vec<String>,

    /// Turn off each pass in turn, or only these, and show what it gains
    #[arg(long, value_name = "A,B", value_delimiter = ',', num_args = 0.., require_equals = true)]
    #[arg(conflicts_with_all = ["against", "interpreter"])]
    pub(crate) ablate: Option<Vec<String>>,

    /// Compare the interpreter alone with the other Luas
    #[arg(long)]
    pub(crate) interpreter: bool,

    /// Run a workload for every language feature and library area, at two sizes
    #[arg(long)]
    pub(crate) wide: bool,

    /// With --wide, the live heap on which the collector's pauses are measured; 0 skips that
    #[arg(long, value_name = "MIB", default_value_t = 256)]
    pub(crate) heap: u32,

    /// Multiply the work of the bundled programs and workloads
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = parse_scale)]
    pub(crate) scale: f64,

    /// How often to run each script on each engine
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) runs: u32,

    /// Compare CPU time, which a busy machine disturbs less, instead of elapsed time
    #[arg(long)]
    pub(crate) cpu: bool,

    /// Compare runs even if their output differs
    #[arg(long)]
    pub(crate) no_check: bool,

    /// Write every measurement as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// Draw the speed-ups and the warm-up curve
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
}

impl Options {
    /// The files that the runs read, and that no report may therefore replace.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.scripts.iter().chain(&self.input).map(PathBuf::as_path)
    }
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&scale: &f64| scale > 0.0 && scale.is_finite())
        .ok_or("expected a positive number")
}
