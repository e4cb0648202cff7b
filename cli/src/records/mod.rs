//! What the JIT's options ask to have written when the script ends, however it does.

mod dump;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use moontide::jit::{Compilation, Config, Event, Forms, Log, Profile, Stats};
use moontide_ir::Graph;
use serde_json::json;

use crate::options::{Detail, Options};
use crate::{Failure, profile, report};

pub(crate) struct Records {
    options: Options,
    stats: Option<Output>,
    stacks: Option<Output>,
    page: Option<Output>,
}

/// A file that is made before the script runs, so that a wrong path does not cost a whole run.
struct Output {
    file: File,
    path: PathBuf,
}

impl Output {
    fn create(path: &Path) -> Result<Output, Failure> {
        let file = File::create(path).map_err(|error| cannot_write(path, error))?;
        Ok(Output { file, path: path.into() })
    }

    fn write(&self, text: &str) -> Result<(), Failure> {
        (&self.file).write_all(text.as_bytes()).map_err(|error| cannot_write(&self.path, error))
    }
}

fn cannot_write(path: &Path, error: std::io::Error) -> Failure {
    format!("cannot write {}: {error}", path.display()).into()
}

pub(crate) fn compilations(log: &Log) -> impl Iterator<Item = &Compilation> {
    log.iter().filter_map(|(_, event)| match event {
        Event::Compiled(compilation) => Some(&**compilation),
        _ => None,
    })
}

/// The graph after the last pass, from which the code was made.
pub(crate) fn optimized_graph(forms: &Forms) -> &Graph {
    forms.stages.last().map_or(&forms.lifted, |(_, graph)| graph)
}

impl Records {
    pub(crate) fn open(options: &Options) -> Result<Records, Failure> {
        if !options.jit_dump.is_empty() {
            let folder = &options.jit_dump_dir;
            fs::create_dir_all(folder).map_err(|error| cannot_write(folder, error))?;
        }
        Ok(Records {
            stats: options.jit_stats.as_deref().map(Output::create).transpose()?,
            stacks: options.profile.as_ref().and_then(Option::as_deref).map(Output::create).transpose()?,
            page: options.page.as_ref().map(|page| Output::create(&page.path)).transpose()?,
            options: options.clone(),
        })
    }

    /// Has the JIT keep what these need.
    pub(crate) fn configure(&self, mut config: Config) -> Config {
        let Options { jit_report, jit_dump, profile, page, .. } = &self.options;
        config.detail = match jit_report {
            _ if page.is_some() || !jit_dump.is_empty() => moontide::jit::Detail::Forms,
            Some(_) => moontide::jit::Detail::Events,
            None => moontide::jit::Detail::Nothing,
        };
        config.passes.remarks = page.is_some() || *jit_report == Some(Detail::Full);
        config.profile = profile.is_some();
        if let Some(page) = page {
            (config.synchronous, config.shown_target) = (true, page.target());
        }
        config
    }

    pub(crate) fn write(&self, stats: &Stats, log: &Log, profile: &Profile) -> Result<(), Failure> {
        let options = &self.options;
        if let Some(detail) = options.jit_report {
            eprint!("{}", report::render(stats, log, detail));
        }
        if options.profile.is_some() {
            eprint!("{}", profile::render(profile));
        }
        if let Some(output) = &self.stats {
            output.write(&format!("{:#}\n", stats_json(stats)))?;
        }
        if let Some(output) = &self.stacks {
            output.write(&profile::export(profile, &output.path))?;
        }
        if let Some((page, output)) = options.page.as_ref().zip(self.page.as_ref()) {
            output.write(&page.render(log))?;
        }
        if !options.jit_dump.is_empty() {
            let count = dump::write(log, &options.jit_dump, &options.jit_dump_dir)?;
            eprintln!("moontide: wrote {count} files to {}", options.jit_dump_dir.display());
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
