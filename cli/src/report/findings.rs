//! Gathers the JIT's events into one finding for each line and cause, and estimates the time that each cost.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use moontide::jit::{Event, Log, Position, Reason};

use crate::log::successors;

/// What is assumed for leaving compiled code once, and interpreting until it is next entered.
const TIME_PER_EXIT: Duration = Duration::from_micros(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Hot code that could not be compiled. What that cost is not known.
    Uncompilable,
    /// Hot code that is quicker in the interpreter.
    BetterInterpreted,
    Exit(Reason),
    Invalidated,
}

pub(super) struct Finding<'a> {
    pub position: &'a Position,
    pub kind: Kind,
    pub cause: &'a str,
    /// How often compiled code was left for it.
    pub exits: u64,
    /// The compilations that it hit and that were replaced later.
    pub replaced: BTreeSet<u32>,
    /// Its exits, and its part of the time for compiling those replacements.
    pub time_lost: Duration,
}

/// The costliest first, after those whose cost is not known.
pub(super) fn gather(log: &Log) -> Vec<Finding<'_>> {
    let successors = successors(log);
    // The events that hit one compilation share the blame for its replacement, by how often each happened.
    let mut all_blows = BTreeMap::<u32, u64>::new();
    for (number, count) in log.iter().filter_map(|(_, event)| blows(event)) {
        *all_blows.entry(number).or_default() += count;
    }
    let mut findings = BTreeMap::new();
    for (_, event) in log {
        let (position, kind, cause, exits) = match event {
            Event::Compiled(_) => continue,
            Event::Deoptimized { position, reason, cause, count, .. } => {
                (position, Kind::Exit(*reason), cause, *count)
            }
            Event::Invalidated { subject, cause, culprit, .. } => {
                let position = culprit.as_ref().map_or(&subject.position, |culprit| &culprit.position);
                (position, Kind::Invalidated, cause, 0)
            }
            Event::Refused { subject, cause, is_quicker } => {
                let kind = if *is_quicker { Kind::BetterInterpreted } else { Kind::Uncompilable };
                (&subject.position, kind, cause, 0)
            }
        };
        // A change whose place is not known may have invalidated code in many places.
        let has_place = !matches!(event, Event::Invalidated { culprit: None, .. });
        let place = has_place.then_some((&position.source, position.line));
        let new = || Finding {
            position,
            kind,
            cause,
            exits: 0,
            replaced: BTreeSet::new(),
            time_lost: Duration::ZERO,
        };
        let finding = findings.entry((place, cause)).or_insert_with(new);
        finding.exits += exits;
        finding.time_lost += TIME_PER_EXIT.mul_f64(exits as f64);
        if let Some((number, count)) = blows(event)
            && let Some(successor) = successors.get(&number)
        {
            finding.replaced.insert(number);
            finding.time_lost += successor.duration.mul_f64(count as f64 / all_blows[&number] as f64);
        }
    }
    let mut findings: Vec<Finding> = findings.into_values().collect();
    findings.sort_by_key(|finding| Reverse((finding.kind == Kind::Uncompilable, finding.time_lost)));
    findings
}

/// The compilation that an event hit, and how often.
fn blows(event: &Event) -> Option<(u32, u64)> {
    match *event {
        Event::Deoptimized { number, count, .. } => Some((number, count)),
        Event::Invalidated { number, .. } => Some((number, 1)),
        Event::Compiled(_) | Event::Refused { .. } => None,
    }
}
