//! The costliest functions and lines, as tables for the terminal.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use moontide::jit::{CallSite, Callee, Profile};

use super::name;
use super::tally::{Tally, percent};

const SHOWN_ROWS: usize = 10;
/// A row names the activities that took at least this percentage of its time.
const LEAST_SHARE: f64 = 10.0;

/// The text of a row, and the time that it stands for.
type Row = (String, Tally);

pub(crate) fn render(profile: &Profile) -> String {
    if profile.samples == 0 {
        return "Profile: the script ended before the first sample.\n".into();
    }
    let mut whole = Tally::default();
    profile.stacks.iter().for_each(|((_, activity), &time)| whole.add(*activity, time));
    format!(
        "Profile: {:.2} s of processor time in {} samples\n{}\n\n{}\n{}",
        whole.total().as_secs_f64(),
        profile.samples,
        whole.shares(0.0),
        table("  self  total  function", &function_rows(profile, whole.total())),
        table("  self  line, with its library calls", &line_rows(profile, whole.total())),
    )
}

fn function_rows(profile: &Profile, whole: Duration) -> Vec<Row> {
    let mut with_callees = vec![Duration::ZERO; profile.functions.len()];
    for ((stack, _), &time) in &profile.stacks {
        // A recursive function counts once.
        let distinct: BTreeSet<usize> = stack.iter().map(|call| call.function).collect();
        distinct.into_iter().for_each(|function| with_callees[function] += time);
    }
    let rows = costliest(profile, |call| Some(call.function)).map(|(function, tally)| {
        let (own, total) = (percent(tally.total(), whole), percent(with_callees[function], whole));
        (format!("{own:5.1}% {total:5.1}%  {}", name(&profile.functions[function])), tally)
    });
    rows.collect()
}

fn line_rows(profile: &Profile, whole: Duration) -> Vec<Row> {
    let line_of = |call: &CallSite| match &profile.functions[call.function] {
        Callee::Lua(function) => Some((function, call.line)),
        Callee::Host(_) => None,
    };
    let rows = costliest(profile, line_of).map(|((function, line), tally)| {
        let own = percent(tally.total(), whole);
        (format!("{own:5.1}%  {}:{line} in {}", function.file(), function.short()), tally)
    });
    rows.collect()
}

/// Counts each stack for the newest of its calls that has a key.
fn costliest<K: Ord>(
    profile: &Profile,
    key_of: impl Fn(&CallSite) -> Option<K>,
) -> impl Iterator<Item = (K, Tally)> {
    let mut tallies = BTreeMap::<K, Tally>::new();
    for ((stack, activity), &time) in &profile.stacks {
        if let Some(key) = stack.iter().rev().find_map(&key_of) {
            tallies.entry(key).or_default().add(*activity, time);
        }
    }
    let mut rows = Vec::from_iter(tallies);
    rows.sort_by_key(|(_, tally)| Reverse(tally.total()));
    rows.into_iter().take(SHOWN_ROWS)
}

fn table(heading: &str, rows: &[Row]) -> String {
    let width = rows.iter().map(|(text, _)| text.chars().count()).fold(heading.len(), usize::max);
    let mut table = format!("{heading:width$}  spent in\n");
    for (text, tally) in rows {
        table += &format!("{text:width$}  {}\n", tally.shares(LEAST_SHARE));
    }
    table
}
