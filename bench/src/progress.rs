//! The progress bar, on standard error if that is a terminal.
//!
//! It is drawn just before a run starts and has no timer, so it takes no time from what is measured.

use std::cell::Cell;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Result;

/// Each job has this many steps of the bar. Its runs share them, since their number is known only when it starts.
const STEPS_PER_JOB: usize = 1000;

pub(crate) struct Progress {
    bar: ProgressBar,
    jobs: Cell<usize>,
    finished_jobs: Cell<usize>,
    /// Of the current job.
    expected_runs: Cell<usize>,
    started_runs: Cell<usize>,
}

impl Progress {
    pub(crate) fn new() -> Result<Progress> {
        let style = ProgressStyle::with_template("{bar:20} {percent:>3}% {wide_msg}")?;
        Ok(Progress {
            bar: ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear),
            jobs: Cell::new(0),
            finished_jobs: Cell::new(0),
            expected_runs: Cell::new(0),
            started_runs: Cell::new(0),
        })
    }

    pub(crate) fn add_jobs(&self, count: usize) {
        self.jobs.update(|jobs| jobs + count);
    }

    /// Says how many runs the current job has.
    pub(crate) fn expect_runs(&self, count: usize) {
        self.expected_runs.set(count);
        self.started_runs.set(0);
    }

    pub(crate) fn start_run(&self, job: &str, engine: &str) {
        let (done, expected) = (self.started_runs.get(), self.expected_runs.get());
        let mut position = self.finished_jobs.get() * STEPS_PER_JOB;
        let mut message = format!("{job} on {engine}");
        // Checks and other preparations are not counted.
        if done < expected {
            self.started_runs.set(done + 1);
            position += STEPS_PER_JOB * done / expected;
            message += &format!(", run {} of {expected}", done + 1);
        }
        self.bar.set_message(message);
        self.bar.update(|state| {
            state.set_len((self.jobs.get().max(1) * STEPS_PER_JOB) as u64);
            state.set_pos(position as u64);
        });
        // The bar skips updates that come in quick succession, but this one may have to last for minutes.
        self.bar.force_draw();
    }

    pub(crate) fn finish_job(&self) {
        self.finished_jobs.update(|jobs| jobs + 1);
        self.expect_runs(0);
    }
}
