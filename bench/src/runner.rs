//! Runs a script on several engines in turn, and checks that they agree.

use std::ffi::OsString;
use std::path::Path;

use tempfile::TempDir;

use crate::comparison::{Comparison, Series};
use crate::engine::Engine;
use crate::process::{self, Finished, Usage};
use crate::progress::Progress;
use crate::statistics::Times;
use crate::{Options, Result, ablation};

/// Something to time.
pub(crate) struct Job {
    pub name: String,
    /// What follows the engine's own words.
    pub words: Vec<OsString>,
    /// For a bundled program, the factor that it takes as its argument.
    pub scale: Option<f64>,
}

impl Job {
    pub(crate) fn new(name: &str, words: impl IntoIterator<Item = OsString>) -> Job {
        Job { name: name.into(), words: words.into_iter().collect(), scale: None }
    }

    /// The words for so much of the job's work, if it can be divided.
    pub(crate) fn words_for(&self, share: f64) -> Vec<OsString> {
        self.words.iter().cloned().chain(self.scale.map(|scale| (scale * share).to_string().into())).collect()
    }
}

/// The runs of one job on one engine so far.
#[derive(Clone, Default)]
struct Measured {
    runs: Vec<Usage>,
    jit_stats: Vec<serde_json::Value>,
}

impl Measured {
    /// None without a run.
    fn into_series(self, engine: &Engine, uses_cpu_time: bool) -> Option<Series> {
        let Measured { runs, jit_stats } = self;
        let seconds = runs.iter().map(|run| if uses_cpu_time { run.cpu_seconds } else { run.seconds });
        Some(Series { engine: engine.name.clone(), times: Times::of(seconds)?, runs, jit_stats })
    }
}

pub(crate) struct Runner<'a> {
    pub options: &'a Options,
    /// The subject comes first.
    pub engines: Vec<Engine>,
    folder: TempDir,
    pub progress: Progress,
    /// A failing job does not stop the others.
    failures: Vec<String>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(options: &'a Options, engines: Vec<Engine>) -> Result<Runner<'a>> {
        let progress = Progress::new()?;
        Ok(Runner { options, engines, folder: TempDir::new()?, progress, failures: Vec::new() })
    }

    /// Makes sure that each engine can run an empty script.
    pub(crate) fn check_engines(&self) -> Result<()> {
        let empty = tempfile::NamedTempFile::new_in(self.folder())?;
        for engine in &self.engines {
            if let Some(problem) = self.execute("check", engine, &[empty.path().into()])?.problem() {
                return Err(format!("{} does not run Lua: {problem}", engine.name).into());
            }
        }
        Ok(())
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn fail(&mut self, job: &str, engine: &Engine, problem: &str) {
        self.failures.push(format!("{job}, on {}: {problem}", engine.name));
    }

    /// Gives the failures.
    pub(crate) fn finish(self) -> Vec<String> {
        self.failures
    }

    pub(crate) fn execute(&self, job: &str, engine: &Engine, words: &[OsString]) -> Result<Finished> {
        self.progress.start_run(job, &engine.name);
        process::run(&[&engine.words, words].concat(), self.options.input.as_deref())
    }

    /// Leaves out the jobs that fail.
    pub(crate) fn compare_all(&mut self, jobs: &[Job]) -> Result<Vec<Comparison>> {
        self.progress.add_jobs(jobs.len());
        let mut comparisons = Vec::new();
        for job in jobs {
            let mut engines = self.engines.clone();
            if let Some(chosen) = &self.options.ablate {
                let (_, stats) = self.run_once(job, &engines[0])?;
                let passes = ablation::passes(chosen, &stats.unwrap_or_default());
                engines.extend(passes.iter().map(|pass| self.engines[0].without(pass)));
            }
            comparisons.extend(self.compare(job, &engines, self.options.runs)?);
            self.progress.finish_job();
        }
        Ok(comparisons)
    }

    /// The engines take turns, so that a change in the machine's speed hits them alike.
    pub(crate) fn compare(
        &mut self,
        job: &Job,
        engines: &[Engine],
        rounds: u32,
    ) -> Result<Option<Comparison>> {
        let mut measured = vec![Measured::default(); engines.len()];
        let mut first_output = None;
        // An older Lua lacks features that our own scripts use.
        let peers_may_fail = self.options.wide || job.scale.is_some();
        self.progress.expect_runs(rounds as usize * engines.len());
        for _ in 0..rounds {
            for (engine, measured) in engines.iter().zip(&mut measured) {
                let (finished, stats) = self.run_once(job, engine)?;
                if peers_may_fail && engine.is_peer && !finished.status.success() {
                    continue;
                }
                if let Some(problem) = self.judge(&finished, &mut first_output)? {
                    self.fail(&job.name, engine, &problem);
                    return Ok(None);
                }
                measured.runs.push(finished.usage);
                measured.jit_stats.extend(stats);
            }
        }
        let all = measured.into_iter().zip(engines);
        let mut series = all.filter_map(|(measured, engine)| measured.into_series(engine, self.options.cpu));
        let Some(subject) = series.next() else { return Ok(None) };
        Ok(Some(Comparison { name: job.name.clone(), subject, others: series.collect() }))
    }

    /// What is wrong with a run, if anything. The first run leaves the hash of its output for the others.
    fn judge(&self, finished: &Finished, first_output: &mut Option<u64>) -> Result<Option<String>> {
        if let Some(problem) = finished.problem() {
            return Ok(Some(problem));
        }
        let output = finished.output_hash()?;
        if self.options.no_check || output == *first_output.get_or_insert(output) {
            return Ok(None);
        }
        let subject = &self.engines[0].name;
        Ok(Some(format!("the output differs from the first run on {subject} (--no-check allows that)")))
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
