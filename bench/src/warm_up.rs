//! The warm-up curve: how the speed changes as a script is run again and again in one process.

use std::fs;

use crate::comparison::Comparison;
use crate::runner::{Job, Runner};
use crate::statistics::{SHORTEST_TIME, geometric_mean, median};
use crate::{Result, bundled};

/// A bundled program's work is cut into this many runs.
const SHORT_RUNS: u32 = 30;
/// Any other script is repeated whole.
const WHOLE_RUNS: u32 = 8;

pub(crate) struct Curve {
    pub engine: String,
    /// For each run, the speed as a multiple of the interpreter's typical one: a mean over the scripts.
    pub speeds: Vec<f64>,
}

/// Uses those of `jobs` that were compared successfully.
pub(crate) fn measure(runner: &mut Runner, jobs: &[Job], compared: &[Comparison]) -> Result<Vec<Curve>> {
    let jobs: Vec<&Job> =
        jobs.iter().filter(|job| compared.iter().any(|done| done.name == job.name)).collect();
    let count = if jobs.iter().all(|job| job.scale.is_some()) { SHORT_RUNS } else { WHOLE_RUNS };
    let interpreter = runner.engines.iter().position(|engine| !engine.has_jit && !engine.is_peer);
    let Some(interpreter) = interpreter else { return Ok(Vec::new()) };
    runner.progress.add_jobs(jobs.len());
    // Indexed by job, engine and run.
    let mut speeds: Vec<Vec<Vec<f64>>> = Vec::new();
    for job in jobs {
        runner.progress.expect_runs(runner.engines.len());
        let times = repeat(runner, job, count)?;
        if let Some(typical) = median(times[interpreter].iter().copied()) {
            speeds.push(times.iter().map(|runs| runs.iter().map(|time| typical / time).collect()).collect());
        }
        runner.progress.finish_job();
    }
    keep_common_jobs(&mut speeds, runner.engines.len());
    let mean = |engine: usize, run: usize| {
        geometric_mean(speeds.iter().filter_map(|job| job[engine].get(run).copied()))
    };
    let curves = runner.engines.iter().enumerate().map(|(index, engine)| Curve {
        engine: engine.name.clone(),
        speeds: (0..count as usize).map_while(|run| mean(index, run)).collect(),
    });
    Ok(curves.filter(|curve| !curve.speeds.is_empty()).collect())
}

/// The curves can be compared only if they are means over the same jobs. An engine that could repeat
/// none has no curve, and so no say.
fn keep_common_jobs(speeds: &mut Vec<Vec<Vec<f64>>>, engine_count: usize) {
    let with_curves: Vec<usize> =
        (0..engine_count).filter(|&engine| speeds.iter().any(|job| !job[engine].is_empty())).collect();
    speeds.retain(|job| with_curves.iter().all(|&engine| !job[engine].is_empty()));
}

/// Each engine's seconds per run, or none where the script cannot run twice in one process.
fn repeat(runner: &Runner, job: &Job, count: u32) -> Result<Vec<Vec<f64>>> {
    let (driver, times) = (bundled::WARM_UP.unpack(runner.folder())?, runner.folder().join("times"));
    let mut words = vec![driver.into(), (&times).into(), count.to_string().into()];
    words.extend(job.words_for(1.0 / f64::from(count)));
    let run = |engine| {
        if !runner.execute(&job.name, engine, &words)?.status.success() {
            return Ok(Vec::new());
        }
        fs::read_to_string(&times)?.lines().map(|line| Ok(line.parse::<f64>()?.max(SHORTEST_TIME))).collect()
    };
    runner.engines.iter().map(run).collect()
}
