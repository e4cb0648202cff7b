//! `moontide bench`: times scripts on the tiers, without single passes, and on other Luas.
//!
//! Every run is a whole process, so start-up and compilation count. This crate knows nothing of the VM.

mod ablation;
mod bundled;
mod chart;
mod engine;
mod json;
mod process;
mod runner;
mod statistics;
mod table;
mod warm_up;
mod wide;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use engine::Engine;
use runner::{Comparison, Job, Runner};

/// Every failure is a message of one line.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Compare the tiers, the passes and other Luas
#[derive(clap::Args)]
pub struct Options {
    /// Lua files, or names of bundled programs (default: all of those); with --wide, parts of workloads' names
    scripts: Vec<PathBuf>,

    /// Arguments for every script
    #[arg(last = true, conflicts_with = "wide")]
    args: Vec<OsString>,

    /// Give every script this file as standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Also run this command, such as `luajit` or 'lua5.4 -W'; may be repeated
    #[arg(long, value_name = "CMD")]
    against: Vec<String>,

    /// Turn off each pass in turn, or only these, and show what it gains
    #[arg(long, value_name = "A,B", value_delimiter = ',', num_args = 0.., require_equals = true)]
    #[arg(conflicts_with_all = ["against", "interpreter"])]
    ablate: Option<Vec<String>>,

    /// Compare the interpreter alone with the other Luas
    #[arg(long)]
    interpreter: bool,

    /// Run a workload for every language feature and library area, at two sizes
    #[arg(long)]
    wide: bool,

    /// With --wide, the live heap on which the collector's pauses are measured; 0 skips that
    #[arg(long, value_name = "MIB", default_value_t = 256)]
    heap: u32,

    /// Multiply the work of the bundled programs and workloads
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,

    /// How often to run each script on each engine
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,

    /// Compare CPU time, which a busy machine disturbs less, instead of elapsed time
    #[arg(long)]
    cpu: bool,

    /// Compare runs even if their output differs
    #[arg(long)]
    no_check: bool,

    /// Write every measurement as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Draw the speed-ups and the warm-up curve
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

fn parse_scale(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&scale: &f64| scale > 0.0 && scale.is_finite())
        .ok_or("expected a positive number")
}

/// All that one invocation measured.
#[derive(Default)]
struct Results {
    comparisons: Vec<Comparison>,
    /// The wide benchmark's comparisons at a tenth of the size.
    small: Vec<Comparison>,
    start_up: Option<Comparison>,
    pauses: Vec<wide::Pauses>,
    warm_up: Vec<warm_up::Curve>,
}

/// Measures the `moontide` command at `executable`, and prints the results.
pub fn run(options: &Options, executable: &Path) -> Result<()> {
    if let Some(names) = &options.ablate {
        ablation::check_names(names)?;
    }
    let mut runner = Runner::new(options, engines(options, executable)?)?;
    runner.check_engines()?;
    let mut results = Results::default();
    if options.wide {
        wide::measure(&mut runner, &mut results)?;
    } else {
        let jobs = jobs(options, runner.folder())?;
        results.comparisons = runner.compare_all(&jobs)?;
        if options.svg.is_some() && options.ablate.is_none() {
            results.warm_up = warm_up::measure(&mut runner, &jobs, &results.comparisons)?;
        }
    }
    let failures = runner.finish();
    if !results.comparisons.is_empty() {
        print!("{}", table::render(&results, options));
        save(options.json.as_deref(), || Ok(json::render(&results, options)))?;
        save(options.svg.as_deref(), || chart::render(&results, options))?;
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\nmoontide: ").into()) }
}

/// The first one is the subject, which the others are compared with.
fn engines(options: &Options, executable: &Path) -> Result<Vec<Engine>> {
    let mut engines = Vec::new();
    if !options.interpreter {
        engines.push(Engine::jit(executable));
    }
    if options.ablate.is_none() {
        engines.push(Engine::interpreter(executable));
    }
    for command in &options.against {
        let peer = Engine::peer(command, &engines)?;
        engines.push(peer);
    }
    Ok(engines)
}

fn jobs(options: &Options, folder: &Path) -> Result<Vec<Job>> {
    let bundled = |program: &bundled::Script| {
        Ok(Job { scale: Some(options.scale), ..Job::new(program.name, [program.unpack(folder)?.into()]) })
    };
    let named =
        |path: &PathBuf| match bundled::PROGRAMS.iter().find(|program| path == Path::new(program.name)) {
            Some(program) if !path.is_file() => bundled(program),
            _ => {
                process::open(path)?;
                Ok(Job::new(&path.to_string_lossy(), [path.into()]))
            }
        };
    let mut jobs: Vec<Job> = if options.scripts.is_empty() {
        bundled::PROGRAMS.iter().map(bundled).collect::<Result<_>>()?
    } else {
        options.scripts.iter().map(named).collect::<Result<_>>()?
    };
    if !options.args.is_empty() {
        for job in &mut jobs {
            job.words.extend(options.args.iter().cloned());
            job.scale = None;
        }
    }
    Ok(jobs)
}

fn save(path: Option<&Path>, render: impl FnOnce() -> Result<String>) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    Ok(std::fs::write(path, render()?)
        .map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}
