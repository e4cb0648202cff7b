//! Makes the page: the files of `page/` with the data put in.
//!
//! An index of the run is plain JSON. Each compilation is compressed by itself, and the page unpacks
//! only the one that is shown. `page/data.js` describes both.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::ValueEnum;
use moontide::jit::{Activity, Compilation, Config, Detail, Forms, Log, Position, Profile, Target};
use serde_json::{Value, json};

use super::graphs::Rows;
use super::sources::Sources;
use super::{machine, timeline};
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
const SCRIPTS: &[&str] = &[
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/address.js"),
    include_str!("page/selection.js"),
    include_str!("page/match.js"),
    include_str!("page/steps.js"),
    include_str!("page/layout.js"),
    include_str!("page/painter.js"),
    include_str!("page/drawing.js"),
    include_str!("page/wrap.js"),
    include_str!("page/listing.js"),
    include_str!("page/picker.js"),
    include_str!("page/timeline.js"),
    include_str!("page/plot.js"),
    include_str!("page/explorer.js"),
    include_str!("page/controls.js"),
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
        config.profile = true;
        config.shown_target = match self.architecture {
            None => Target::Host,
            Some(Architecture::X86_64) => Target::X86_64,
            Some(Architecture::Aarch64) => Target::Aarch64,
        };
    }

    fn render(&self, log: &Log, profile: &Profile, error: Option<&str>) -> String {
        let predecessors =
            HashMap::from_iter(log::successors(log).into_iter().map(|(old, new)| (new.number, old)));
        let mut sources = Sources::default();
        let (mut compilations, mut packs) = (Vec::new(), String::new());
        for compilation in log::compilations(log) {
            let Some(forms) = &compilation.forms else { continue };
            let details = self.details(compilation, forms, &mut sources);
            compilations.push(json!({
                "number": compilation.number,
                "title": compilation.subject.to_string(),
                "bytes": forms.code.len(),
                "share": share_of_time(profile, compilation.number),
                "replaces": predecessors.get(&compilation.number),
                "milliseconds": compilation.duration.as_secs_f64() * 1e3,
                "runsAway": details["study"]["runsAway"] == true,
            }));
            let packed =
                miniz_oxide::deflate::compress_to_vec(details.to_string().as_bytes(), COMPRESSION_LEVEL);
            let (number, packed) = (compilation.number, BASE64_STANDARD.encode(packed));
            packs += &format!("<script type=\"text/plain\" id=\"pack-{number}\">{packed}</script>\n");
        }
        let events = timeline::describe(log, &predecessors, &mut sources);
        let index = json!({
            "error": error,
            "title": self.title,
            "target": if self.is_for_arm() { "aarch64" } else { "x86_64" },
            "passes": Value::from_iter(moontide_ir::passes().map(|pass| (pass.name, pass.summary))),
            "sources": sources.into_texts(),
            "compilations": compilations,
            "events": events,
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
            json!({ "name": function.name.to_string(), "source": sources.number(&function.chunk_name, &function.name.source), "rows": Value::from_iter(rows) })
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

/// Of the script's own time. Compiling is left out, since here it stops the script and keeps every graph.
fn share_of_time(profile: &Profile, number: u32) -> f64 {
    let Some(time) = profile.compilations.get(&number) else { return 0.0 };
    let running = profile.stacks.iter().filter(|((_, activity), _)| *activity != Activity::Compiler);
    time.div_duration_f64(running.map(|(_, time)| time).sum::<Duration>().max(Duration::from_nanos(1)))
}
