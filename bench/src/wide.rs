//! The wide benchmark: every feature at two sizes, start-up, and the collector's pauses.

use std::ffi::OsString;

use crate::runner::{Job, Runner};
use crate::statistics::percentile;
use crate::{Result, Results, bundled};

/// The large size, as a multiple of the small one.
pub(crate) const GROWTH: u64 = 10;
/// Start-up is so short that it takes many runs to see it through the noise.
const START_UP_ROUNDS: u32 = 10;

/// How long the collector stopped a program on one engine, in seconds.
pub(crate) struct Pauses {
    pub engine: String,
    pub count: usize,
    pub percentile_99: f64,
    pub longest: f64,
    pub total: f64,
}

impl Pauses {
    /// `text` has a pause on each line.
    fn parse(engine: String, text: &str) -> Pauses {
        let pauses = || text.lines().filter_map(|line| line.parse::<f64>().ok());
        let [percentile_99, longest] = [99, 100].map(|percent| percentile(pauses(), percent).unwrap_or(0.0));
        Pauses { engine, count: pauses().count(), percentile_99, longest, total: pauses().sum() }
    }
}

pub(crate) fn measure(runner: &mut Runner, results: &mut Results) -> Result<()> {
    let options = runner.options;
    let (small, large) = jobs(runner)?;
    if large.is_empty() {
        let areas: Vec<_> = bundled::WORKLOADS.iter().map(|area| area.name).collect();
        return Err(format!("no workload has such a name (the areas are {})", areas.join(", ")).into());
    }
    results.comparisons = runner.compare_all(&large)?;
    if options.ablate.is_some() {
        return Ok(());
    }
    results.small = runner.compare_all(&small)?;
    if options.scripts.is_empty() {
        // Writing the JIT's counters would be a good part of such a short run.
        let mut engines = runner.engines.clone();
        engines.iter_mut().for_each(|engine| engine.has_jit = false);
        let nothing = Job::new("start-up", ["-e".into(), "".into()]);
        results.start_up =
            runner.compare(&nothing, &engines, options.runs.saturating_mul(START_UP_ROUNDS))?;
        if options.heap > 0 {
            results.pauses = pauses(runner)?;
        }
    }
    Ok(())
}

/// The chosen workloads at the small size and at the large one.
fn jobs(runner: &Runner) -> Result<(Vec<Job>, Vec<Job>)> {
    let (options, driver) = (runner.options, bundled::WIDE.unpack(runner.folder())?);
    let is_chosen = |name: &str| {
        options.scripts.is_empty()
            || options.scripts.iter().any(|part| name.contains(&*part.to_string_lossy()))
    };
    let (mut small, mut large) = (Vec::new(), Vec::new());
    for area in bundled::WORKLOADS {
        let words: [OsString; 2] = [(&driver).into(), area.unpack(runner.folder())?.into()];
        let listing = runner.execute(area.name, &runner.engines[0], &words)?.into_text()?;
        for (workload, size) in listing.lines().filter_map(|line| line.split_once('\t')) {
            let name = format!("{}/{workload}", area.name);
            if !is_chosen(&name) {
                continue;
            }
            let job = |size: u64| {
                Job::new(&name, words.iter().cloned().chain([workload.into(), size.to_string().into()]))
            };
            let size = (size.parse::<f64>()? * options.scale).ceil() as u64;
            small.push(job(size));
            large.push(job(size.saturating_mul(GROWTH)));
        }
    }
    Ok((small, large))
}

fn pauses(runner: &mut Runner) -> Result<Vec<Pauses>> {
    let words = [bundled::PAUSES.unpack(runner.folder())?.into(), runner.options.heap.to_string().into()];
    let mut all = Vec::new();
    for engine in runner.engines.clone() {
        match runner.execute("pauses", &engine, &words)?.into_text() {
            Ok(text) => all.push(Pauses::parse(engine.name, &text)),
            Err(problem) => runner.fail("pauses", &engine, &problem.to_string()),
        }
    }
    Ok(all)
}
