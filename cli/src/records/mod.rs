//! What the JIT's options ask to have written when the script ends, however it does.

mod dump;

use std::path::Path;

use moontide::jit::{Config, Log, Profile, Stats};
use moontide_platform::clock::process_time;
use serde_json::json;

use crate::failure::Failure;
use crate::options::{Detail, Options};
use crate::output::{self, Output, Outputs};
use crate::{profile, report};

/// A further record, for a tool that runs a script.
pub(crate) trait ToolRecord {
    fn path(&self) -> &Path;

    /// Has the JIT keep what [`ToolRecord::render`] needs.
    fn configure(&self, config: &mut Config);

    /// `error` is the message that the script ended with, if it failed.
    fn render(&self, log: &Log, profile: &Profile, error: Option<&str>) -> String;
}

pub(crate) struct Records {
    options: Options,
    outputs: Outputs,
    stats: Option<Output>,
    stacks: Option<Output>,
    tool: Option<(Output, Box<dyn ToolRecord>)>,
}

impl Records {
    /// Checks all paths, but writes no file yet.
    pub(crate) fn open(
        options: &Options,
        script: Option<&Path>,
        tool: Option<Box<dyn ToolRecord>>,
    ) -> Result<Records, Failure> {
        let mut outputs = Outputs::sparing(script);
        let stats = options.jit_stats.as_ref().map(|path| outputs.claim(path)).transpose()?;
        let stacks = options.profile.iter().flatten().next().map(|path| outputs.claim(path)).transpose()?;
        let tool = tool.map(|tool| outputs.claim(tool.path()).map(|output| (output, tool))).transpose()?;
        if !options.jit_dump.is_empty() {
            output::create_folder(&options.jit_dump_dir)?;
        }
        Ok(Records { options: options.clone(), outputs, stats, stacks, tool })
    }

    /// Has the JIT keep what these need.
    pub(crate) fn configure(&self, mut config: Config) -> Config {
        let Options { jit_report, jit_dump, profile, .. } = &self.options;
        config.detail = match jit_report {
            _ if !jit_dump.is_empty() => moontide::jit::Detail::Forms,
            Some(_) => moontide::jit::Detail::Events,
            None => moontide::jit::Detail::Nothing,
        };
        config.passes.remarks = *jit_report == Some(Detail::Full);
        config.profile = profile.is_some();
        if let Some((_, tool)) = &self.tool {
            tool.configure(&mut config);
        }
        config
    }

    pub(crate) fn write(
        mut self,
        stats: &Stats,
        log: &Log,
        profile: &Profile,
        error: Option<&str>,
    ) -> Result<(), Failure> {
        let options = &self.options;
        if let Some(detail) = options.jit_report {
            eprint!("{}", report::render(stats, log, process_time(), detail));
        }
        if stats.unlogged > 0 {
            eprintln!("moontide: the JIT's log was full, and lacks {} later entries", stats.unlogged);
        }
        if options.profile.is_some() {
            eprint!("{}", profile::render(profile));
        }
        if let Some(output) = self.stats {
            output.write(&format!("{:#}\n", stats_json(stats)))?;
        }
        if let Some(output) = self.stacks {
            let stacks = profile::export(profile, output.path());
            output.write(&stacks)?;
        }
        if let Some((output, tool)) = self.tool {
            output.write(&tool.render(log, profile, error))?;
        }
        if !options.jit_dump.is_empty() {
            let count = dump::write(log, &options.jit_dump, &options.jit_dump_dir, &mut self.outputs)?;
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
        "unlogged": stats.unlogged,
        "deopts": stats.deopts,
        "invalidations": stats.invalidations,
        "compile_ms": stats.compile_time.as_micros() as f64 / 1e3,
        "split_budget_hits": stats.split_budget_hits,
        "passes": stats.passes,
    })
}
