//! How much effort a compilation is worth.
//!
//! Most compiled code spends its time in calls and lookups, which no pass makes quicker, and never
//! runs long enough to repay more than a quick compilation. So first code inlines only small functions,
//! and counts the *work* that a better compilation would save. Code that counts enough *tiers up*, and
//! by then its profile has settled too.

use moontide_bytecode::Instr;
use moontide_heap::Proto;
use moontide_heap::profile::Target;

use super::inlining::TRIVIAL_SIZE;
use crate::history::History;
use crate::unit::{Entry, Root};

/// The most instructions in code that gets every pass at once.
const MAX_KERNEL_SIZE: usize = 400;
/// The share of the iterations of all its loops that must be those of tight ones.
const TIGHT_SHARE: f64 = 0.5;
/// Each entry must bring at least so many of those iterations.
const MIN_TIGHT_ITERATIONS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// First code that gets the quick pipeline. It counts entries, iterations and calls.
    Quick,
    /// First code that lives in tight loops, and so gets every pass. It counts only calls.
    Kernel,
    /// It inlines all that is worthwhile, gets every pass, and counts nothing.
    Final,
}

impl Stage {
    /// The work that an entry or an iteration counts, and a call that might have been inlined.
    pub(crate) const WORK_PER_RUN: i64 = 1;
    pub(crate) const WORK_PER_CALL: i64 = 8;

    /// The stage of the first code for `root`.
    pub(crate) fn first(root: Root) -> Stage {
        let (proto, history) = (root.proto, History::of(root.proto));
        let loops = &history.structure(proto).loops;
        let range = root.instructions();
        if range.len() > MAX_KERNEL_SIZE {
            return Stage::Quick;
        }
        let (mut all, mut tight) = (0, 0);
        for found in loops.iter().filter(|found| range.contains(&found.header) && range.contains(&found.last))
        {
            let iterations = u32::from(proto.code[found.end].feedback.back_edge().iterations());
            all += iterations;
            if !found.instructions().any(|pc| calls_often(proto, pc, iterations)) {
                tight += iterations;
            }
        }
        // The counts of a loop are halved before they saturate, so this can only underestimate.
        let is_long =
            root.entry != Entry::Start || tight / history.calls.get().max(1) >= MIN_TIGHT_ITERATIONS;
        if is_long && f64::from(tight) >= TIGHT_SHARE * f64::from(all) { Stage::Kernel } else { Stage::Quick }
    }
}

/// Whether the instruction at `pc` makes a call in a good part of so many iterations, and that call will
/// stay one. The loop passes can move next to nothing across it.
fn calls_often(proto: Proto, pc: usize, iterations: u32) -> bool {
    const OFTEN: u32 = 8;
    let is_call = matches!(proto.code[pc].instr, Instr::Call { .. } | Instr::ForInCall { .. });
    let vanishes = |target| match target {
        Target::Lua(callee) => callee.code.len() <= 2 * TRIVIAL_SIZE,
        Target::Host(host) => host.intrinsic().is_some(),
        Target::Other => false,
    };
    is_call && {
        let site = proto.call_site(pc);
        site.calls() > iterations / OFTEN && !site.targets().all().is_some_and(|mut all| all.all(vanishes))
    }
}
