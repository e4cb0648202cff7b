//! Runs a script on several engines in turn, and checks that they agree.

use std::ffi::OsString;
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tempfile::TempDir;

use crate::engine::Engine;
use crate::process::{self, Finished, Usage};
use crate::statistics::{Times, median};
use crate::{Options, Result, ablation};

/// Something to time.
pub struct Job {
    pub name: String,
    /// What follows the engine's own words.
    pub words: Vec<OsString>,
    /// For a bundled program, the factor that it takes as its argument.
    pub scale: Option<f64>,
}

impl Job {
    pub fn new(name: &str, words: impl IntoIterator<Item = OsString>) -> Job {
        Job { name: name.into(), words: words.into_iter().collect(), scale: None }
    }

    /// The words for so much of the job's work, if it can be divided.
    pub fn words_for(&self, share: f64) -> Vec<OsString> {
        self.words.iter().cloned().chain(self.scale.map(|scale| (scale * share).to_string().into())).collect()
    }
}

/// The runs of one job on one engine. There is at least one.
pub struct Series {
    pub engine: String,
    pub runs: Vec<Usage>,
    pub times: Times,
    /// What `--jit-stats` wrote in each run, if the engine has a JIT.
    pub jit_stats: Vec<serde_json::Value>,
}

impl Series {
    pub fn peak_mib(&self) -> f64 {
        self.runs.iter().map(|run| run.peak_bytes).max().unwrap_or(0) as f64 / f64::from(1 << 20)
    }

    pub fn compile_ms(&self) -> Option<f64> {
        median(self.jit_stats.iter().filter_map(|stats| stats["compile_ms"].as_f64()))
    }
}

/// One job on the engines that can run it.
pub struct Comparison {
    pub name: String,
    pub subject: Series,
    pub others: Vec<Series>,
}

impl Comparison {
    pub fn all(&self) -> impl Iterator<Item = &Series> {
        [&self.subject].into_iter().chain(&self.others)
    }

    pub fn on(&self, engine: &str) -> Option<&Series> {
        self.all().find(|series| series.engine == engine)
    }

    /// How many times as fast as `engine` the subject is.
    pub fn speed_up(&self, engine: &str) -> Option<f64> {
        Some(self.on(engine)?.times.median / self.subject.times.median)
    }
}

/// The engines that any of the comparisons has besides the subject, each once.
pub fn other_engines(comparisons: &[Comparison]) -> Vec<&str> {
    let mut names = Vec::new();
    for series in comparisons.iter().flat_map(|comparison| &comparison.others) {
        if !names.contains(&series.engine.as_str()) {
            names.push(&series.engine);
        }
    }
    names
}

pub struct Runner<'a> {
    pub options: &'a Options,
    /// The subject comes first.
    pub engines: Vec<Engine>,
    folder: TempDir,
    /// It is drawn only between runs, and only on a terminal.
    pub progress: ProgressBar,
    /// A failing job does not stop the others.
    failures: Vec<String>,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options, engines: Vec<Engine>) -> Result<Runner<'a>> {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?;
        let progress = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        Ok(Runner { options, engines, folder: TempDir::new()?, progress, failures: Vec::new() })
    }

    /// Makes sure that each engine can run an empty script.
    pub fn check_engines(&self) -> Result<()> {
        let empty = tempfile::NamedTempFile::new_in(self.folder())?;
        self.engines.iter().try_for_each(|engine| {
            let problem = self.execute("check", engine, &[empty.path().into()])?.problem();
            problem
                .map_or(Ok(()), |problem| Err(format!("{} does not run Lua: {problem}", engine.name).into()))
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn fail(&mut self, job: &str, engine: &Engine, problem: &str) {
        self.failures.push(format!("{job}, on {}: {problem}", engine.name));
    }

    /// Gives the failures.
    pub fn finish(self) -> Vec<String> {
        self.failures
    }

    pub fn execute(&self, job: &str, engine: &Engine, words: &[OsString]) -> Result<Finished> {
        self.progress.set_message(format!("{job}: {}", engine.name));
        process::run(&[&engine.words, words].concat(), self.options.input.as_deref())
    }

    /// Leaves out the jobs that fail.
    pub fn compare_all(&mut self, jobs: &[Job]) -> Result<Vec<Comparison>> {
        self.progress.inc_length(jobs.len() as u64);
        let mut comparisons = Vec::new();
        for job in jobs {
            let mut engines = self.engines.clone();
            if let Some(chosen) = &self.options.ablate {
                let (_, stats) = self.run_once(job, &engines[0])?;
                let passes = ablation::passes(chosen, &stats.unwrap_or_default());
                engines.extend(passes.iter().map(|pass| self.engines[0].without(pass)));
            }
            comparisons.extend(self.compare(job, &engines, self.options.runs)?);
            self.progress.inc(1);
        }
        Ok(comparisons)
    }

    /// The engines take turns, so that a change in the machine's speed hits them alike.
    pub fn compare(&mut self, job: &Job, engines: &[Engine], rounds: u32) -> Result<Option<Comparison>> {
        let mut measured = vec![(Vec::new(), Vec::new()); engines.len()];
        let mut first_output = None;
        for _ in 0..rounds {
            for (engine, (runs, jit_stats)) in engines.iter().zip(&mut measured) {
                let (finished, stats) = self.run_once(job, engine)?;
                // An older Lua lacks features that our own scripts use.
                let is_ours = self.options.wide || job.scale.is_some();
                if is_ours && engine.is_peer && !finished.status.success() {
                    continue;
                }
                let output = finished.output_hash()?;
                let differs = *first_output.get_or_insert(output) != output && !self.options.no_check;
                let difference = || {
                    format!(
                        "the output differs from the first run on {} (--no-check allows that)",
                        engines[0].name
                    )
                };
                if let Some(problem) = finished.problem().or_else(|| differs.then(difference)) {
                    self.fail(&job.name, engine, &problem);
                    return Ok(None);
                }
                runs.push(finished.usage);
                jit_stats.extend(stats);
            }
        }
        let mut series = engines.iter().zip(measured).filter_map(|(engine, (runs, jit_stats))| {
            let seconds = |run: &Usage| if self.options.cpu { run.cpu_seconds } else { run.seconds };
            let times = Times::of(runs.iter().map(seconds))?;
            Some(Series { engine: engine.name.clone(), runs, times, jit_stats })
        });
        Ok(series.next().map(|subject| Comparison {
            name: job.name.clone(),
            subject,
            others: series.collect(),
        }))
    }

    fn run_once(&self, job: &Job, engine: &Engine) -> Result<(Finished, Option<serde_json::Value>)> {
        let mut words = job.words_for(1.0);
        if !engine.has_jit {
            return Ok((self.execute(&job.name, engine, &words)?, None));
        }
        let stats = tempfile::NamedTempFile::new_in(self.folder())?;
        words.splice(..0, ["--jit-stats".into(), stats.path().into()]);
        let finished = self.execute(&job.name, engine, &words)?;
        Ok((finished, serde_json::from_slice(&std::fs::read(stats.path())?).ok()))
    }
}
