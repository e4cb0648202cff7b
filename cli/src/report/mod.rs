//! `--jit-report`: what slowed a script down and what was compiled, in a Lua programmer's words.

mod advice;
mod findings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use moontide::jit::{Compilation, Log, Stats};

use crate::log::compilations;
use crate::options::Detail;
use advice::advise;
use findings::{Finding, Kind};

/// With these, the brief report fits a terminal of 24 lines. Findings with advice take two lines each.
const BRIEF_ADVISED: usize = 4;
const BRIEF_HARMLESS: usize = 2;
const BRIEF_COMPILED: usize = 4;
/// Fewer exits than this go with any recompilation, and are not mentioned beside one.
const NOTABLE_EXITS: u64 = 100;

/// `run_time` is the processor time of all threads.
pub(crate) fn render(stats: &Stats, log: &Log, run_time: Duration, detail: Detail) -> String {
    let mut lines = vec![summary(stats, run_time)];
    let (mut advised, mut harmless) = (Vec::new(), Vec::new());
    for finding in findings::gather(log) {
        match advise(&finding, run_time) {
            Some(advice) => advised.push(format!("{}\n{:11}{advice}", describe(&finding), "")),
            None => harmless.push(describe(&finding)),
        }
    }
    let verdict = if advised.is_empty() { "Nothing needs to change. These" } else { "The others" };
    for (heading, entries, most) in [
        ("Worth changing, by the estimated time lost:".into(), advised, BRIEF_ADVISED),
        (format!("{verdict} are part of warming up, or cost little:"), harmless, BRIEF_HARMLESS),
    ] {
        let left_out = if detail == Detail::Brief { entries.len().saturating_sub(most) } else { 0 };
        lines.extend((!entries.is_empty()).then(|| format!("\n{heading}")));
        lines.extend_from_slice(&entries[..entries.len() - left_out]);
        lines.extend(rest(left_out));
    }
    if stats.compilations > 0 {
        lines.push("\nCompiled:".into());
        match detail {
            Detail::Brief => lines.extend(list_compiled(log)),
            Detail::Full => lines.extend(compilations(log).flat_map(describe_passes)),
        }
    }
    lines.join("\n") + "\n"
}

fn times(count: u64) -> String {
    match count {
        1 => "once".into(),
        2 => "twice".into(),
        _ => format!("{count} times"),
    }
}

fn rest(count: usize) -> Option<String> {
    (count > 0).then(|| format!("  ... and {count} more, which --jit-report=full lists"))
}

fn summary(stats: &Stats, run_time: Duration) -> String {
    if stats.compilations == 0 {
        return "JIT report: nothing was compiled; the interpreter ran the whole script.".into();
    }
    let exits = match stats.deopts {
        0 => "never fell back to the interpreter".into(),
        count => format!("fell back to the interpreter {}", times(count)),
    };
    let (count, milliseconds) = (times(stats.compilations), stats.compile_time.as_secs_f64() * 1e3);
    let total = run_time.as_secs_f64() * 1e3;
    format!(
        "JIT report: compiled {count} in {milliseconds:.1} of {total:.0} ms of processor time, and {exits}."
    )
}

fn describe(finding: &Finding) -> String {
    let mut effects = Vec::new();
    if finding.exits >= NOTABLE_EXITS || (finding.exits > 0 && finding.replaced.is_empty()) {
        effects.push(format!("fell back {}", times(finding.exits)));
    }
    match (finding.kind, finding.replaced.len()) {
        (Kind::Uncompilable | Kind::BetterInterpreted, _) => effects.push("stays interpreted".into()),
        (Kind::Invalidated, 0) => effects.push("compiled code dropped".into()),
        (_, 0) => {}
        (_, count) => effects.push(format!("recompiled {}", times(count as u64))),
    }
    let lost = match finding.kind {
        Kind::Uncompilable => "?".into(),
        _ => format!("{:.1}", finding.time_lost.as_secs_f64() * 1e3),
    };
    format!("{lost:>6} ms  {}: {}; {}", finding.position, finding.cause, effects.join(", "))
}

/// Each function and loop once. What was compiled most often comes first.
fn list_compiled(log: &Log) -> Vec<String> {
    let mut counts = BTreeMap::new();
    for Compilation { subject, .. } in compilations(log) {
        counts.entry((&subject.position, subject.is_loop)).or_insert((0, subject)).0 += 1;
    }
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
    let shown = counts.iter().take(BRIEF_COMPILED).map(|&(count, subject)| match count {
        1 => format!("  {subject}"),
        _ => format!("  {subject}, {}", times(count)),
    });
    shown.chain(rest(counts.len().saturating_sub(BRIEF_COMPILED))).collect()
}

fn describe_passes(compilation: &Compilation) -> Vec<String> {
    let Compilation { number, subject, duration, code_size, report, origins, .. } = compilation;
    let milliseconds = duration.as_secs_f64() * 1e3;
    let mut lines = vec![format!("#{number} {subject}: {code_size} bytes in {milliseconds:.1} ms")];
    let mut calls: Vec<_> = origins
        .iter()
        .filter_map(|origin| Some(origins[origin.caller? as usize].position.to_string()))
        .collect();
    calls.sort();
    calls.dedup();
    if !calls.is_empty() {
        lines.push(format!("    inlined the calls at {}", calls.join(", ")));
    }
    let changes: Vec<&str> = report.changes.keys().copied().collect();
    if !changes.is_empty() {
        lines.push(format!("    changed by {}", changes.join(", ")));
    }
    // A pass that runs several times may decline a loop each time.
    let mut said = BTreeSet::new();
    let remarks =
        report.remarks.iter().filter(|it| !it.text.starts_with("not ") || said.insert((it.origin, &it.text)));
    lines.extend(remarks.map(|remark| {
        let place = origins.get(remark.origin as usize).map(|origin| format!(" at {}", origin.position));
        format!("    {}{}: {}", remark.pass, place.unwrap_or_default(), remark.text)
    }));
    lines
}
