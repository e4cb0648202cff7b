//! `--jit-report`: what the JIT did, by source line.

use moontide::jit::{Compilation, Event, Log, Position, Stats, Subject};

use crate::options::Detail;

pub fn render(stats: &Stats, log: &Log, detail: Detail) -> String {
    let mut entries: Vec<(&Position, String)> =
        log.iter().map(|(_, event)| describe(event, detail)).collect();
    entries.sort_by_key(|(position, _)| (&position.source, position.line));
    let mut report = format!(
        "JIT: {} compiled in {:.1} ms, {} deoptimized, {} invalidated, {} left interpreted\n",
        stats.compilations,
        stats.compile_time.as_secs_f64() * 1e3,
        stats.deopts,
        stats.invalidations,
        stats.declined + stats.too_large,
    );
    report.extend(entries.iter().map(|(position, text)| format!("{position}: {text}\n")));
    report
}

fn kind(subject: &Subject) -> &'static str {
    if subject.is_loop { "loop" } else { "function" }
}

fn describe(event: &Event, detail: Detail) -> (&Position, String) {
    match event {
        Event::Compiled(compilation) => {
            let Compilation { number, subject, duration, code_size, .. } = &**compilation;
            let milliseconds = duration.as_secs_f64() * 1e3;
            let mut text =
                format!("{} compiled as #{number}, {code_size} bytes in {milliseconds:.1} ms", kind(subject));
            if detail == Detail::Full {
                text.extend(work_of_passes(compilation).map(|line| format!("\n    {line}")));
            }
            (&subject.position, text)
        }
        Event::Deoptimized { number, position, reason, count } => {
            (position, format!("#{number} deoptimized {count}x: {reason}"))
        }
        Event::Invalidated { number, subject, cause } => {
            (&subject.position, format!("#{number} invalidated: {cause}"))
        }
        Event::Refused { subject, cause } => {
            (&subject.position, format!("{} stays interpreted: {cause}", kind(subject)))
        }
    }
}

fn work_of_passes(compilation: &Compilation) -> impl Iterator<Item = String> {
    let changes: Vec<String> =
        compilation.report.changes.iter().map(|(pass, count)| format!("{pass} {count}x")).collect();
    let remarks = compilation.report.remarks.iter().map(|remark| {
        let origin = compilation.origins.get(remark.origin as usize);
        let place = origin.map(|origin| format!(" at {}", origin.position)).unwrap_or_default();
        format!("{}{place}: {}", remark.pass, remark.text)
    });
    [format!("changed by {}", changes.join(", "))].into_iter().chain(remarks)
}
