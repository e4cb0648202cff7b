//! `moontide bench`: times scripts on the tiers, without single passes, and on other Luas.
//!
//! Every run is a whole process, so start-up and compilation count. This crate knows nothing of the VM.

#![deny(unsafe_code)]

mod ablation;
mod bundled;
mod chart;
mod comparison;
mod engine;
mod json;
mod options;
#[allow(unsafe_code)]
mod process;
mod progress;
mod runner;
mod statistics;
mod table;
mod warm_up;
mod wide;

use std::path::Path;

use comparison::Comparison;
use engine::Engine;
pub use options::Options;
use runner::{Job, Runner};

/// Every failure is a message of one line.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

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

/// What [`run`] has found, in each of the forms that it can be shown in.
pub struct Report<'a> {
    options: &'a Options,
    results: Results,
    /// One line for each script that could not be measured.
    pub failures: Vec<String>,
}

impl Report<'_> {
    /// Whether anything was measured. If not, there is nothing to show.
    pub fn has_results(&self) -> bool {
        !self.results.comparisons.is_empty()
    }

    /// The tables for a terminal.
    pub fn table(&self) -> String {
        table::render(&self.results, self.options)
    }

    /// Every measurement.
    pub fn json(&self) -> String {
        json::render(&self.results, self.options)
    }

    /// The speed-ups and the warm-up curve, as SVG.
    pub fn chart(&self) -> Result<String> {
        chart::render(&self.results, self.options)
    }
}

/// Measures the `moontide` command at `executable`.
pub fn run<'a>(options: &'a Options, executable: &Path) -> Result<Report<'a>> {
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
    Ok(Report { options, results, failures: runner.finish() })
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
    let bundled_job = |program: &bundled::Script| {
        Ok(Job { scale: Some(options.scale), ..Job::new(program.name, [program.unpack(folder)?.into()]) })
    };
    let mut jobs = Vec::new();
    if options.scripts.is_empty() {
        jobs = bundled::PROGRAMS.iter().map(bundled_job).collect::<Result<_>>()?;
    }
    for path in &options.scripts {
        // A file of the same name comes first.
        let program = bundled::PROGRAMS.iter().find(|program| path == program.name && !path.is_file());
        jobs.push(match program {
            Some(program) => bundled_job(program)?,
            None => process::open(path).map(|_| Job::new(&path.to_string_lossy(), [path.into()]))?,
        });
    }
    if !options.args.is_empty() {
        for job in &mut jobs {
            job.words.extend(options.args.iter().cloned());
            job.scale = None;
        }
    }
    Ok(jobs)
}
