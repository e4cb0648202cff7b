//! What was measured of one job.

use crate::process::Usage;
use crate::statistics::{Times, median};

/// The runs of one job on one engine. There is at least one.
pub(crate) struct Series {
    pub engine: String,
    pub runs: Vec<Usage>,
    pub times: Times,
    /// What `--jit-stats` wrote in each run, if the engine has a JIT.
    pub jit_stats: Vec<serde_json::Value>,
}

impl Series {
    pub(crate) fn peak_mib(&self) -> f64 {
        self.runs.iter().map(|run| run.peak_bytes).max().unwrap_or(0) as f64 / f64::from(1 << 20)
    }

    /// How many times as fast as `other` this is.
    pub(crate) fn speed_up_over(&self, other: &Series) -> f64 {
        other.times.median / self.times.median
    }

    pub(crate) fn compile_ms(&self) -> Option<f64> {
        median(self.jit_stats.iter().filter_map(|stats| stats["compile_ms"].as_f64()))
    }
}

/// One job on the engines that can run it.
pub(crate) struct Comparison {
    pub name: String,
    pub subject: Series,
    pub others: Vec<Series>,
}

impl Comparison {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Series> {
        [&self.subject].into_iter().chain(&self.others)
    }

    pub(crate) fn on(&self, engine: &str) -> Option<&Series> {
        self.all().find(|series| series.engine == engine)
    }

    /// How many times as fast as `engine` the subject is.
    pub(crate) fn speed_up(&self, engine: &str) -> Option<f64> {
        Some(self.subject.speed_up_over(self.on(engine)?))
    }
}

/// The engines that any of the comparisons has besides the subject, each once.
pub(crate) fn other_engines(comparisons: &[Comparison]) -> Vec<&str> {
    let mut names = Vec::new();
    for series in comparisons.iter().flat_map(|comparison| &comparison.others) {
        if !names.contains(&series.engine.as_str()) {
            names.push(&series.engine);
        }
    }
    names
}
