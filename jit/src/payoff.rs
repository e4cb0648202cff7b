//! How much of its code a typical run of a function or loop uses.
//!
//! Compiling costs in proportion to the instructions that have ever run, and each later run gains in
//! proportion to those that it executes. So a long chain of cases has to run many times as often as
//! straight code does before compiling it pays.

use std::ops::Range;

use moontide_bytecode::Instr;
use moontide_heap::Proto;
use moontide_heap::object::Op;

/// What a compilation costs besides its instructions, and what a run gains besides, both in instructions.
const FIXED_COST: f64 = 15.0;
const FIXED_GAIN: f64 = 8.0;

/// The ratio of cost to gain for typical code.
const TYPICAL: f64 = 1.6;

/// What compiling some code costs, and what each *run* of it then gains, in instructions. A run is one
/// call, or one iteration of the busiest loop.
#[derive(Clone, Copy, Default)]
pub(crate) struct Payoff {
    cost: f64,
    gain: f64,
}

impl Payoff {
    /// How many runs it takes to repay the compilation, as a multiple of what typical code takes.
    pub(crate) fn relative_payback(self, startup_cost: u32) -> f64 {
        (self.cost + f64::from(startup_cost)) / self.gain / TYPICAL
    }
}

/// Estimates the payoff of these instructions from their profile.
pub(crate) fn estimate(proto: Proto, instructions: Range<usize>) -> Payoff {
    // How often jumps have led to each instruction. Only the counts of conditional jumps and back edges are
    // known, and the others follow from them.
    let mut arrivals = vec![0.0; instructions.len()];
    for pc in instructions.clone() {
        let Op { instr, feedback } = &proto.code[pc];
        let header = instr.jump_target(pc).filter(|&target| (instructions.start..=pc).contains(&target));
        if let Some(header) = header {
            arrivals[header - instructions.start] += f64::from(feedback.back_edge().iterations());
        }
    }
    let first_branch = instructions.clone().find_map(|pc| branch_counts(proto, pc));
    let mut count = first_branch.map_or(1.0, |(taken, not_taken)| (taken + not_taken - arrivals[0]).max(1.0));
    let (mut reached, mut executed, mut runs) = (0.0, 0.0, 1.0_f64);
    for (index, pc) in instructions.clone().enumerate() {
        count += arrivals[index];
        (reached, executed, runs) = (reached + f64::from(count > 0.0), executed + count, runs.max(count));
        let Op { instr, feedback } = &proto.code[pc];
        let (leaving, staying) = match (instr, branch_counts(proto, pc)) {
            (Instr::ForLoop { .. }, _) => {
                (0.0, (count - f64::from(feedback.back_edge().iterations())).max(1.0))
            }
            (_, Some(counts)) => counts,
            (Instr::Jump { .. }, _) => (count, 0.0),
            _ => (0.0, if instr.falls_through() { count } else { 0.0 }),
        };
        let target = instr.jump_target(pc).and_then(|target| target.checked_sub(instructions.start));
        if let Some(arrivals) = target.and_then(|index| arrivals.get_mut(index)) {
            *arrivals += leaving;
        }
        count = staying;
    }
    Payoff { cost: reached + FIXED_COST, gain: executed / runs + FIXED_GAIN }
}

/// How often a conditional jump was taken, and how often not.
fn branch_counts(proto: Proto, pc: usize) -> Option<(f64, f64)> {
    let Op { instr, feedback } = &proto.code[pc];
    let is_conditional = instr.falls_through() && instr.jump_target(pc).is_some_and(|target| target > pc);
    is_conditional
        .then(|| feedback.branch().counts())
        .map(|(taken, not_taken)| (taken.into(), not_taken.into()))
}
