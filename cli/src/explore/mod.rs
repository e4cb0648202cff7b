//! `moontide explore`: runs a script, and writes one page that follows each compilation through every pass.
//!
//! The page is `page/` with the data put in. An index of the run is plain JSON. Each compilation is
//! compressed by itself, and the page unpacks only the one that is shown. `page/data.js` describes both.

mod graphs;
mod machine;
mod sources;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::ValueEnum;
use moontide::jit::Target;
use moontide::jit::{Compilation, Event, Forms, Log, Position};
use serde_json::{Value, json};

use crate::arguments::Invocation;
use crate::options::{self, JitMode};
use crate::{Failure, records, standalone};
use graphs::Rows;
use sources::Sources;

/// Run a script, and write a page that follows each compilation through every pass
#[derive(clap::Args)]
pub struct Options {
    /// The script to run
    script: PathBuf,

    /// Its arguments; put `--` before any that start with a hyphen
    arguments: Vec<OsString>,

    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "explore.html")]
    output: PathBuf,

    /// The architecture of the machine code shown, if not this machine's
    #[arg(long)]
    target: Option<Architecture>,

    /// Compile hot code, or everything at once
    #[arg(long, value_name = "MODE", default_value = "on")]
    jit: JitMode,

    /// Turn off these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    jit_disable: Vec<String>,

    /// Fixes hashing and math.random's first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// End the script after this time
    #[arg(long, value_name = "SECONDS", value_parser = options::parse_seconds)]
    timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Architecture {
    #[value(name = "x86_64", aliases = ["x86-64", "x64", "x86_64-unknown-linux-gnu"])]
    X86_64,
    #[value(aliases = ["arm64", "aarch64-unknown-linux-gnu"])]
    Aarch64,
}

/// The page that a run is to leave.
#[derive(Clone, Debug)]
pub struct Page {
    pub path: PathBuf,
    title: String,
    architecture: Option<Architecture>,
}

pub fn run(options: Options) -> Result<ExitCode, Failure> {
    let Options { script, arguments, output, target, jit, jit_disable, seed, timeout } = options;
    // Before the page is created, so that a misspelt name does not wipe out the last one.
    script.metadata().map_err(|error| format!("cannot open {}: {error}", script.display()))?;
    if output.canonicalize().is_ok_and(|output| script.canonicalize().is_ok_and(|script| script == output)) {
        return Err("the page would overwrite the script".into());
    }
    let page = Some(Page { path: output, title: script.display().to_string(), architecture: target });
    standalone::run(Invocation {
        words: ["moontide".into(), script.into()].into_iter().chain(arguments).collect(),
        script: Some(1),
        hides_traceback: true,
        options: options::Options { jit, jit_disable, seed: Some(seed), timeout, page, ..Default::default() },
        ..Invocation::default()
    })
}

/// They share one scope, and `main.js` starts the page.
const SCRIPTS: [&str; 9] = [
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/steps.js"),
    include_str!("page/layout.js"),
    include_str!("page/drawing.js"),
    include_str!("page/listing.js"),
    include_str!("page/timeline.js"),
    include_str!("page/plot.js"),
    include_str!("page/main.js"),
];

impl Page {
    pub fn target(&self) -> Target {
        match self.architecture {
            None => Target::Host,
            Some(Architecture::X86_64) => Target::X86_64,
            Some(Architecture::Aarch64) => Target::Aarch64,
        }
    }

    fn is_for_arm(&self) -> bool {
        self.architecture.map_or(cfg!(target_arch = "aarch64"), |chosen| chosen == Architecture::Aarch64)
    }

    pub fn render(&self, log: &Log) -> String {
        let mut sources = Sources::default();
        let (mut compilations, mut packs) = (Vec::new(), String::new());
        for compilation in records::compilations(log) {
            let Some(forms) = &compilation.forms else { continue };
            let details = self.details(compilation, forms, &mut sources);
            compilations.push(json!({
                "number": compilation.number,
                "title": compilation.subject.to_string(),
                "nodes": forms.lifted.node_count(),
                "bytes": compilation.code_size,
                "milliseconds": compilation.duration.as_secs_f64() * 1e3,
                "runsAway": details["study"]["runsAway"] == true,
            }));
            let packed = miniz_oxide::deflate::compress_to_vec(details.to_string().as_bytes(), 4);
            let (number, packed) = (compilation.number, BASE64_STANDARD.encode(packed));
            packs += &format!("<script type=\"text/plain\" id=\"pack-{number}\">{packed}</script>\n");
        }
        let index = json!({
            "title": self.title,
            "target": if self.is_for_arm() { "aarch64" } else { "x86_64" },
            "passes": Value::from_iter(moontide_ir::passes().map(|pass| (pass.name, pass.summary))),
            "sources": sources.into_texts(),
            "compilations": compilations,
            "events": Value::from_iter(log.iter().map(|(time, event)| describe_event(*time, event))),
        });
        // Without a `<`, nothing from the script can end the element that holds it.
        let index = index.to_string().replace('<', "\\u003c");
        let (style, scripts) = (include_str!("page/style.css"), SCRIPTS.concat());
        format!(
            "{}<style>\n{style}</style>\n<script type=\"application/json\" id=\"index\">{index}</script>\n\
             {packs}<script type=\"module\">\n{scripts}</script>\n",
            include_str!("page/frame.html"),
        )
    }

    fn details(&self, compilation: &Compilation, forms: &Forms, sources: &mut Sources) -> Value {
        let functions = forms.bytecode.iter().map(|function| {
            let rows = function.instructions.iter().map(|row| json!([row.text, row.line, row.profile]));
            json!({ "name": function.name.to_string(), "source": sources.number(function), "rows": Value::from_iter(rows) })
        });
        let functions = Value::from_iter(functions);
        let origins = compilation.origins.iter().map(|origin| {
            let Position { source, function: index, pc, .. } = &origin.position;
            let function =
                forms.bytecode.iter().position(|it| it.index == *index && it.name.source == *source);
            json!([function, pc, origin.caller])
        });
        let remarks =
            compilation.report.remarks.iter().map(|remark| json!([remark.pass, remark.origin, remark.text]));
        let mut rows = Rows::default();
        let steps = rows.steps(&forms.stages);
        let study = rows.study_splitting(&forms.stages);
        let lowered = forms.stages.last().map_or(&forms.lifted, |(_, graph)| graph);
        json!({
            "functions": functions,
            "origins": Value::from_iter(origins),
            "remarks": Value::from_iter(remarks),
            "steps": steps,
            "study": study,
            "rows": rows.into_json(),
            "clif": machine::clif(&forms.listing.clif, lowered),
            "assembly": machine::disassemble(forms, lowered, self.is_for_arm()),
        })
    }
}

fn describe_event(time: Duration, event: &Event) -> Value {
    let (kind, number, position, text) = match event {
        Event::Compiled(compilation) => {
            let Compilation { number, subject, code_size, .. } = &**compilation;
            let place = if subject.is_loop { "a loop in " } else { "" };
            let text = format!("{place}{}, {code_size} bytes", subject.function.short());
            ("compiled", Some(number), &subject.position, text)
        }
        Event::Deoptimized { number, position, cause, count, .. } => {
            let times = if *count > 1 { format!(" ({count} times)") } else { String::new() };
            ("deoptimized", Some(number), position, format!("{cause}{times}"))
        }
        Event::Invalidated { number, subject, cause } => {
            ("invalidated", Some(number), &subject.position, cause.clone())
        }
        Event::Refused { subject, cause } => ("refused", None, &subject.position, cause.clone()),
    };
    json!({
        "milliseconds": time.as_secs_f64() * 1e3,
        "kind": kind,
        "number": number,
        "source": position.source,
        "line": position.line,
        "text": text,
    })
}
