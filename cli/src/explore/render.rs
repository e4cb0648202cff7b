//! Makes the page: the files of `page/` with the data put in.
//!
//! An index of the run is plain JSON. Each compilation is compressed by itself, and the page unpacks
//! only the one that is shown. `page/data.js` describes both.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::ValueEnum;
use moontide::jit::{Compilation, Config, Detail, Event, Forms, Log, Position, Target};
use serde_json::{Value, json};

use super::graphs::Rows;
use super::machine;
use super::sources::Sources;
use crate::log::{self, optimized_graph};
use crate::records::ToolRecord;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Architecture {
    #[value(name = "x86_64", aliases = ["x86-64", "x64", "x86_64-unknown-linux-gnu"])]
    X86_64,
    #[value(aliases = ["arm64", "aarch64-unknown-linux-gnu"])]
    Aarch64,
}

/// The page that a run is to leave.
#[derive(Clone, Debug)]
pub(super) struct Page {
    pub path: PathBuf,
    pub title: String,
    pub architecture: Option<Architecture>,
}

/// They share one scope, and `main.js` starts the page.
const SCRIPTS: [&str; 11] = [
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/steps.js"),
    include_str!("page/layout.js"),
    include_str!("page/painter.js"),
    include_str!("page/drawing.js"),
    include_str!("page/listing.js"),
    include_str!("page/timeline.js"),
    include_str!("page/plot.js"),
    include_str!("page/explorer.js"),
    include_str!("page/main.js"),
];

/// Of 10. A long run has hundreds of compilations, so the time counts too.
const COMPRESSION_LEVEL: u8 = 4;

impl ToolRecord for Page {
    fn path(&self) -> &Path {
        &self.path
    }

    fn configure(&self, config: &mut Config) {
        (config.detail, config.passes.remarks, config.synchronous) = (Detail::Forms, true, true);
        config.shown_target = match self.architecture {
            None => Target::Host,
            Some(Architecture::X86_64) => Target::X86_64,
            Some(Architecture::Aarch64) => Target::Aarch64,
        };
    }

    fn render(&self, log: &Log) -> String {
        let mut sources = Sources::default();
        let (mut compilations, mut packs) = (Vec::new(), String::new());
        for compilation in log::compilations(log) {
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
            let packed =
                miniz_oxide::deflate::compress_to_vec(details.to_string().as_bytes(), COMPRESSION_LEVEL);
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
}

impl Page {
    fn is_for_arm(&self) -> bool {
        self.architecture.map_or(cfg!(target_arch = "aarch64"), |chosen| chosen == Architecture::Aarch64)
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
                forms.bytecode.iter().position(|text| text.index == *index && text.name.source == *source);
            json!([function, pc, origin.caller])
        });
        let remarks =
            compilation.report.remarks.iter().map(|remark| json!([remark.pass, remark.origin, remark.text]));
        let mut rows = Rows::default();
        let steps = rows.steps(&forms.stages);
        let study = rows.study_splitting(&forms.stages);
        let lowered = optimized_graph(forms);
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
