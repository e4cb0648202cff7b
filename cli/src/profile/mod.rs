//! `--profile`: where the time went, as tables for the terminal or as stacks for a viewer.

mod flame;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use moontide::jit::{Activity, CallSite, Callee, Profile};

const SHOWN_ROWS: usize = 10;

/// A stack's frames, outermost first, and what ran at its top.
type NamedStacks = BTreeMap<(Vec<String>, Activity), Duration>;

const ACTIVITIES: [(Activity, &str); 5] = [
    (Activity::Compiled, "compiled"),
    (Activity::Interpreter, "interpreter"),
    (Activity::Library, "library"),
    (Activity::Collector, "collector"),
    (Activity::Compiler, "compiler"),
];

/// Time by activity.
#[derive(Default)]
struct Tally(BTreeMap<Activity, Duration>);

impl Tally {
    fn add(&mut self, activity: Activity, time: Duration) {
        *self.0.entry(activity).or_default() += time;
    }

    fn total(&self) -> Duration {
        self.0.values().sum()
    }

    /// The activities with at least `least` percent of the time, the largest first.
    fn shares(&self, least: f64) -> String {
        let share = |&(activity, name)| {
            (percent(self.0.get(&activity).copied().unwrap_or_default(), self.total()), name)
        };
        let mut shares: Vec<(f64, &str)> =
            ACTIVITIES.iter().map(share).filter(|&(share, _)| share >= least).collect();
        shares.sort_by(|a, b| b.0.total_cmp(&a.0));
        match shares[..] {
            [(_, only)] => only.into(),
            _ => shares
                .iter()
                .map(|(share, name)| format!("{name} {share:.0}%"))
                .collect::<Vec<_>>()
                .join(", "),
        }
    }
}

fn percent(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() { 0.0 } else { part.div_duration_f64(whole) * 100.0 }
}

fn name(callee: &Callee) -> String {
    match callee {
        Callee::Lua(function) => function.to_string(),
        Callee::Host(name) => name.clone().unwrap_or("a library iterator or method".into()),
    }
}

fn costliest<K>(tallies: BTreeMap<K, Tally>) -> Vec<(K, Tally)> {
    let mut rows = Vec::from_iter(tallies);
    rows.sort_by_key(|(_, tally)| Reverse(tally.total()));
    rows.truncate(SHOWN_ROWS);
    rows
}

pub fn render(profile: &Profile) -> String {
    if profile.samples == 0 {
        return "Profile: the script ended before the first sample.\n".into();
    }
    let lua_function = |call: &CallSite| match &profile.functions[call.function] {
        Callee::Lua(function) => Some(function),
        Callee::Host(_) => None,
    };
    let mut whole = Tally::default();
    let (mut functions, mut lines) = (BTreeMap::<_, Tally>::new(), BTreeMap::<_, Tally>::new());
    let mut with_callees = vec![Duration::ZERO; profile.functions.len()];
    for ((stack, activity), &time) in &profile.stacks {
        whole.add(*activity, time);
        if let Some(call) = stack.last() {
            functions.entry(call.function).or_default().add(*activity, time);
        }
        if let Some(line) = stack.iter().rev().find_map(|call| Some((lua_function(call)?, call.line))) {
            lines.entry(line).or_default().add(*activity, time);
        }
        let distinct: BTreeSet<usize> = stack.iter().map(|call| call.function).collect();
        distinct.into_iter().for_each(|function| with_callees[function] += time);
    }

    let share = |time| format!("{:5.1}%", percent(time, whole.total()));
    let functions = costliest(functions).into_iter().map(|(function, tally)| {
        let shares = format!("{} {}", share(tally.total()), share(with_callees[function]));
        (format!("{shares}  {}", name(&profile.functions[function])), tally)
    });
    let lines = costliest(lines).into_iter().map(|((function, line), tally)| {
        (format!("{}  {}:{line} in {}", share(tally.total()), function.file(), function.short()), tally)
    });
    let (seconds, samples) = (whole.total().as_secs_f64(), profile.samples);
    format!(
        "Profile: {seconds:.2} s of processor time in {samples} samples\n{}\n\n{}\n{}",
        whole.shares(0.0),
        table("  self  total  function", functions.collect()),
        table("  self  line, with its library calls", lines.collect()),
    )
}

fn table(heading: &str, rows: Vec<(String, Tally)>) -> String {
    let width = rows.iter().map(|(text, _)| text.chars().count()).fold(heading.len(), usize::max);
    let rows = rows.iter().map(|(text, tally)| format!("{text:width$}  {}\n", tally.shares(10.0)));
    [format!("{heading:width$}  spent in\n")].into_iter().chain(rows).collect()
}

/// A flame graph if `path` ends in `.svg`, and else collapsed stacks in microseconds.
pub fn export(profile: &Profile, path: &Path) -> String {
    let mut stacks = NamedStacks::new();
    for ((stack, activity), &time) in &profile.stacks {
        let mut frames: Vec<String> =
            stack.iter().map(|call| name(&profile.functions[call.function])).collect();
        match activity {
            Activity::Collector => frames.push("[collector]".into()),
            Activity::Compiler => frames.push("[compiler]".into()),
            _ if frames.is_empty() => frames.push("[host]".into()),
            _ => {}
        }
        *stacks.entry((frames, *activity)).or_default() += time;
    }
    if path.extension().is_some_and(|extension| extension == "svg") {
        return flame::draw(&stacks);
    }
    let line = |((frames, _), time): (&(Vec<String>, Activity), &Duration)| {
        let frames: Vec<String> = frames.iter().map(|frame| frame.replace(';', ",")).collect();
        format!("{} {}\n", frames.join(";"), time.as_micros())
    };
    stacks.iter().map(line).collect()
}
