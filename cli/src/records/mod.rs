//! What the JIT's options ask to have written when the script ends, however it does.

mod dump;
mod report;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use moontide::jit::{Log, Stats};
use serde_json::json;

use crate::Failure;
use crate::options::{Detail, Form, Options};

pub struct Records {
    stats: Option<(File, PathBuf)>,
    report: Option<Detail>,
    forms: Vec<Form>,
    dump_folder: PathBuf,
}

fn cannot_write(path: &Path, error: std::io::Error) -> Failure {
    format!("cannot write {}: {error}", path.display()).into()
}

impl Records {
    /// Makes the files now, so that a wrong path does not cost a whole run.
    pub fn open(options: &Options) -> Result<Records, Failure> {
        let create = |path: PathBuf| {
            File::create(&path).map_err(|error| cannot_write(&path, error)).map(|file| (file, path))
        };
        let dump_folder = options.jit_dump_dir.clone();
        if !options.jit_dump.is_empty() {
            fs::create_dir_all(&dump_folder).map_err(|error| cannot_write(&dump_folder, error))?;
        }
        let stats = options.jit_stats.clone().map(create).transpose()?;
        Ok(Records { stats, report: options.jit_report, forms: options.jit_dump.clone(), dump_folder })
    }

    /// How much the JIT has to log for these.
    pub fn detail(&self) -> moontide::jit::Detail {
        match self.report {
            _ if !self.forms.is_empty() => moontide::jit::Detail::Forms,
            Some(_) => moontide::jit::Detail::Events,
            None => moontide::jit::Detail::Nothing,
        }
    }

    pub fn write(&self, stats: &Stats, log: &Log) -> Result<(), Failure> {
        if let Some(detail) = self.report {
            eprint!("{}", report::render(stats, log, detail));
        }
        if let Some((file, path)) = &self.stats {
            let text = format!("{:#}\n", stats_json(stats));
            { file }.write_all(text.as_bytes()).map_err(|error| cannot_write(path, error))?;
        }
        if !self.forms.is_empty() {
            let count = dump::write(log, &self.forms, &self.dump_folder)?;
            eprintln!("moontide: wrote {count} files to {}", self.dump_folder.display());
        }
        Ok(())
    }
}

fn stats_json(stats: &Stats) -> serde_json::Value {
    json!({
        "compilations": stats.compilations,
        "declined": stats.declined,
        "too_large": stats.too_large,
        "deopts": stats.deopts,
        "invalidations": stats.invalidations,
        "compile_ms": stats.compile_time.as_micros() as f64 / 1e3,
        "split_budget_hits": stats.split_budget_hits,
        "passes": stats.passes,
    })
}
