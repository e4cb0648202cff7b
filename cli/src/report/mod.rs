//! `--jit-report`: what slowed a script down and what was compiled, in a Lua programmer's words.

mod findings;

use std::collections::BTreeMap;

use moontide::jit::{Compilation, Log, Reason, Stats};

use crate::log::compilations;
use crate::options::Detail;
use findings::{Finding, Kind};

/// With these, the brief report fits a terminal of 24 lines.
const BRIEF_FINDINGS: usize = 9;
const BRIEF_ADVICE: usize = 2;
const BRIEF_COMPILED: usize = 5;
/// Fewer exits than this go with any recompilation, and are not mentioned beside one.
const NOTABLE_EXITS: u64 = 100;

pub(crate) fn render(stats: &Stats, log: &Log, detail: Detail) -> String {
    let mut lines = vec![summary(stats)];
    let findings = findings::gather(log);
    let shown = match detail {
        Detail::Brief => BRIEF_FINDINGS.min(findings.len()),
        Detail::Full => findings.len(),
    };
    if !findings.is_empty() {
        lines.push("\nWhere compiled code was deoptimized or could not be used, costliest first:".into());
        lines.extend(findings[..shown].iter().map(describe));
        lines.extend(rest(findings.len() - shown));
    }
    lines.extend(hints(&findings[..shown], detail));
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

fn summary(stats: &Stats) -> String {
    if stats.compilations == 0 {
        return "JIT report: nothing was compiled; the interpreter ran the whole script.".into();
    }
    let exits = match stats.deopts {
        0 => "never fell back to the interpreter".into(),
        count => format!("fell back to the interpreter {}", times(count)),
    };
    let (count, milliseconds) = (times(stats.compilations), stats.compile_time.as_secs_f64() * 1e3);
    format!("JIT report: compiled {count} in {milliseconds:.1} ms, and {exits}.")
}

fn describe(finding: &Finding) -> String {
    let mut effects = Vec::new();
    if finding.exits >= NOTABLE_EXITS || (finding.exits > 0 && finding.replaced.is_empty()) {
        effects.push(format!("fell back {}", times(finding.exits)));
    }
    match (finding.kind, finding.replaced.len()) {
        (Kind::Interpreted, _) => effects.push("stays interpreted".into()),
        (Kind::Invalidated, 0) => effects.push("compiled code dropped".into()),
        (_, 0) => {}
        (_, count) => effects.push(format!("recompiled {}", times(count as u64))),
    }
    let verdict = if finding.is_routine() { " (harmless)" } else { "" };
    format!("{}: {}; {}{verdict}", finding.position, finding.cause, effects.join(", "))
}

/// The advice for these findings, each piece once.
fn hints(findings: &[Finding], detail: Detail) -> Vec<String> {
    let mut hints = Vec::new();
    for advice in findings.iter().filter_map(|finding| advice(finding.kind)) {
        let hint = format!("  Hint: {advice}");
        if !hints.contains(&hint) {
            hints.push(hint);
        }
    }
    if detail == Detail::Brief {
        hints.truncate(BRIEF_ADVICE);
    }
    hints
}

fn advice(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Exit(Reason::Type | Reason::Arguments) => {
            "give each value one type: start a float as 0.0, not 0."
        }
        Kind::Exit(Reason::ArrayKind) => "an array is fastest when all its elements have one type.",
        Kind::Exit(Reason::Shape) => "give tables of one kind the same fields, in the same order.",
        Kind::Exit(Reason::Bounds) => "fill arrays in order from 1, and read only what is there.",
        Kind::Exit(Reason::Target) => "a call is fastest when it always reaches the same function.",
        Kind::Exit(_) | Kind::Invalidated | Kind::Interpreted => return None,
    })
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
    lines.push(format!("    changed by {}", changes.join(", ")));
    lines.extend(report.remarks.iter().map(|remark| {
        let place = origins.get(remark.origin as usize).map(|origin| format!(" at {}", origin.position));
        format!("    {}{}: {}", remark.pass, place.unwrap_or_default(), remark.text)
    }));
    lines
}
