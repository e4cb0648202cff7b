//! Gathers the JIT's events into one finding for each line and cause, and ranks them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use moontide::jit::{Compilation, Event, Log, Position, Reason};

use crate::log::compilations;

/// Roughly how many exits from compiled code cost as much as one compilation.
const EXITS_PER_COMPILATION: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Interpreted,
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
}

impl Finding<'_> {
    /// Whether it is part of any script's warming up, so that there is nothing to fix.
    pub(super) fn is_routine(&self) -> bool {
        matches!(self.kind, Kind::Exit(Reason::Unreached | Reason::Entry))
            && self.exits < EXITS_PER_COMPILATION
    }

    fn cost(&self) -> u64 {
        match self.kind {
            Kind::Interpreted => u64::MAX,
            _ => self.exits + self.replaced.len() as u64 * EXITS_PER_COMPILATION,
        }
    }
}

/// The costliest first.
pub(super) fn gather(log: &Log) -> Vec<Finding<'_>> {
    let replaced = replaced_compilations(log);
    let mut findings = BTreeMap::new();
    for (_, event) in log {
        let (position, kind, cause, number, exits) = match event {
            Event::Compiled(_) => continue,
            Event::Deoptimized { number, position, reason, cause, count } => {
                (position, Kind::Exit(*reason), cause, Some(number), *count)
            }
            Event::Invalidated { number, subject, cause } => {
                (&subject.position, Kind::Invalidated, cause, Some(number), 0)
            }
            Event::Refused { subject, cause } => (&subject.position, Kind::Interpreted, cause, None, 0),
        };
        let new = || Finding { position, kind, cause, exits: 0, replaced: BTreeSet::new() };
        // One change may invalidate code in many places.
        let place = (kind != Kind::Invalidated).then_some((&position.source, position.line));
        let finding = findings.entry((place, cause)).or_insert_with(new);
        finding.exits += exits;
        finding.replaced.extend(number.filter(|number| replaced.contains(number)));
    }
    let mut findings: Vec<Finding> = findings.into_values().collect();
    findings.sort_by_key(|finding| (finding.is_routine(), Reverse(finding.cost())));
    findings
}

/// The numbers of those whose function or loop was compiled again later.
fn replaced_compilations(log: &Log) -> BTreeSet<u32> {
    let mut newest = BTreeMap::new();
    let replace = |Compilation { subject, number, .. }: &Compilation| {
        newest.insert((subject.position.clone(), subject.is_loop), *number)
    };
    compilations(log).filter_map(replace).collect()
}
