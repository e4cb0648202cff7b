//! Which calls to inline.

use moontide_heap::Proto;

use super::{Speculation, Stage};
use crate::history::History;

/// Functions up to this many instructions cost no more inlined than called.
pub(super) const TRIVIAL_SIZE: usize = 12;
/// The size of a callee that a call may have inlined if it runs once for each entry of the code.
/// Rarer calls get less, in proportion.
const HOT_SIZE: f64 = 160.0;
/// A function with a loop is worth inlining only if it is this small, or is given a closure to call.
const LOOPING_SIZE: usize = 60;
const RECURSIVE_SIZE: usize = 45;
/// No more is inlined once so many instructions have been lifted, except trivial functions.
const BUDGET: usize = 700;
const MAX_DEPTH: usize = 10;

/// What the lifter knows about a call.
pub(crate) struct CallContext {
    /// How often it is expected to run for each entry of the code.
    pub frequency: f64,
    /// Whether an argument is a closure whose function is known.
    pub passes_closure: bool,
    /// How many inlined calls it is inside, and how many calls with several targets.
    pub depth: usize,
    pub polymorphic_depth: usize,
    /// How many activations of the callee are being lifted already.
    pub activations: usize,
    pub lifted_instructions: usize,
}

pub(crate) enum Inlining {
    Now,
    /// It would pay if the code turns out hot, so the call counts towards tiering up.
    AfterTierUp,
    Never,
}

impl Speculation {
    pub(crate) fn inlining(self, callee: Proto, call: &CallContext) -> Inlining {
        let size = callee.code.len();
        let is_cheap =
            size <= TRIVIAL_SIZE || size <= 2 * TRIVIAL_SIZE && call.lifted_instructions < BUDGET / 6;
        if !self.may_guess || !self.may_inline || !is_worth_inlining(callee, call) {
            Inlining::Never
        } else if self.stage != Stage::Final && !is_cheap {
            Inlining::AfterTierUp
        } else {
            Inlining::Now
        }
    }
}

fn is_worth_inlining(callee: Proto, call: &CallContext) -> bool {
    let size = callee.code.len();
    if size > HOT_SIZE as usize {
        return false;
    }
    let structure = History::of(callee).structure(callee);
    // In a tree of closures or of objects, each level would multiply the cases of the one above.
    if structure.has_calls && call.polymorphic_depth > 1 {
        return false;
    }
    let limit = match call.activations {
        _ if call.lifted_instructions > BUDGET => TRIVIAL_SIZE,
        0 if !structure.loops.is_empty() && !call.passes_closure => LOOPING_SIZE,
        0 => HOT_SIZE as usize,
        1 => RECURSIVE_SIZE,
        2 => RECURSIVE_SIZE / 2,
        _ => 0,
    };
    let worth = ((HOT_SIZE * (4.0 * call.frequency).min(1.0)) as usize).max(TRIVIAL_SIZE);
    size <= limit.min(worth)
        && structure.is_regular
        && call.lifted_instructions <= 2 * BUDGET
        && call.depth < MAX_DEPTH
}
