//! The evaluator: runs a graph in a mock [`World`], and decides whether one graph may stand for another.
//!
//! Each floating node is run at its earliest legal place, which is the graph's meaning, or where the scheduler
//! puts it. The first finds a missing dependency; comparing the two finds a wrong schedule.

mod heap;
mod machine;
mod world;

use std::fmt;

pub use heap::{Snapshot, Value};
pub use world::{Random, World};

use crate::{Graph, HOISTED};
use machine::Program;

/// How many nodes a run may execute before it is taken never to end: on its own, and in a comparison.
const FULL_FUEL: u64 = 100_000_000;
const FUEL: u64 = 20_000;
/// A rewritten graph may run this much longer, since nodes at their earliest place also run on other paths.
const SLACK: u64 = 16;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Return,
    TailCall,
    Deopt {
        reason: u32,
    },
    OutOfFuel,
    /// The graph did something that has no meaning.
    Fault(&'static str),
}

/// Everything that a run showed to the outside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// What each call saw: its target, arguments and state, and the memory that it reads.
    pub calls: Vec<Snapshot>,
    pub end: End,
    /// The results or the frame state, and memory.
    pub last: Snapshot,
}

impl Run {
    /// Whether the run came to a proper end.
    pub(crate) fn is_defined(&self) -> bool {
        !matches!(self.end, End::OutOfFuel | End::Fault(_))
    }

    /// Whether it left through a guard that was hoisted out of a loop.
    pub fn left_early(&self) -> bool {
        matches!(self.end, End::Deopt { reason } if reason & HOISTED != 0)
    }

    fn allows(&self, other: &Run) -> bool {
        // Of several guards with one state, any may take the blame.
        let both_deopt = matches!((&self.end, &other.end), (End::Deopt { .. }, End::Deopt { .. }));
        (self.end == other.end || both_deopt)
            && self.last.allows(&other.last)
            && self.calls.len() == other.calls.len()
            && self.calls.iter().zip(&other.calls).all(|(a, b)| a.allows(b))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.calls.iter().try_for_each(|call| writeln!(f, "call {call}"))?;
        match self.end {
            End::Return => write!(f, "return {}", self.last),
            End::TailCall => write!(f, "tail call {}", self.last),
            End::Deopt { reason } if self.left_early() => {
                write!(f, "early deopt {} {}", reason & !HOISTED, self.last)
            }
            End::Deopt { reason } => write!(f, "deopt {reason} {}", self.last),
            End::OutOfFuel => f.write_str("no end in sight"),
            End::Fault(what) => write!(f, "fault: {what}"),
        }
    }
}

/// Runs a graph that passes the verifier.
pub fn evaluate(graph: &Graph, world: &World) -> Run {
    Program::earliest(graph).run(world, FULL_FUEL, None)
}

/// Checks that `after` behaves like `before` in each world, and returns the runs of `after`. Worlds in which
/// `before` faults or never ends prove nothing and are left out.
///
/// A hoisted guard may end a run early, but only in a state that `before` has at the top of some iteration,
/// with the same memory and after the same calls. Resuming there goes on exactly as `before` does.
pub fn check_equivalent(before: &Graph, after: &Graph, worlds: &[World]) -> Result<Vec<Run>, String> {
    let reference = Program::earliest(before);
    let placements = [("earliest", Program::earliest(after)), ("scheduled", Program::scheduled(after))];
    let mut runs = Vec::new();
    for world in worlds {
        let expected = reference.run(world, FUEL, None);
        if !expected.is_defined() {
            continue;
        }
        for (index, (placement, program)) in placements.iter().enumerate() {
            let actual = program.run(world, FUEL * SLACK, None);
            let resumes = || actual.left_early() && reference.run(world, FUEL, Some(&actual)).allows(&actual);
            if !expected.allows(&actual) && !resumes() {
                let params = world.params;
                return Err(format!(
                    "with parameters {params:?} and nodes at their {placement} places,\n\
                     expected: {expected}\nfound: {actual}"
                ));
            }
            if index == 0 {
                runs.push(actual);
            }
        }
    }
    Ok(runs)
}
