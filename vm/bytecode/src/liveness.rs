//! Which registers hold a value that may still be needed.

use super::{Function, Reg, RegSet};

/// The live registers before each instruction of one function.
///
/// A local in scope counts as live even after its last use, because `debug.getlocal` can see it
/// and it keeps its value from being collected. [`OPEN`](super::OPEN) values are not included.
#[derive(Clone, Debug)]
pub struct Liveness {
    live_in: Vec<RegSet>,
    is_complete: bool,
}

/// Hand-made bytecode could otherwise need a pass for each of its back edges.
const MAX_PASSES: usize = 8;

impl Liveness {
    /// Analyzes a valid function.
    pub fn new(function: &Function) -> Self {
        let scopes = function.locals.iter().map(|local| (local.reg, local.start, local.end));
        let mut live_in = Vec::new();
        registers_in_scope(function.code.len(), scopes, &mut live_in);
        let mut is_loop_head = vec![false; live_in.len()];
        // The compiler keeps only locals across a back edge, so for its code one pass is enough.
        let (mut is_stale, mut passes) = (true, 0..MAX_PASSES);
        while is_stale && passes.next().is_some() {
            is_stale = false;
            for (pc, instr) in function.code.iter().enumerate().rev() {
                let access = function.access(pc);
                let mut live = live_in[pc] | access.reads;
                if instr.falls_through() {
                    live |= live_in[pc + 1] - access.writes;
                }
                if let Some(target) = instr.jump_target(pc) {
                    live |= live_in[target] - access.writes_on_jump;
                    is_loop_head[target] |= target <= pc;
                }
                is_stale |= is_loop_head[pc] && live != live_in[pc];
                live_in[pc] = live;
            }
        }
        Self { live_in, is_complete: !is_stale }
    }

    /// Whether the analysis came to its end, as it does for all that the compiler writes. If not, some
    /// live registers are missing.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The registers that are live just before the instruction at `pc`.
    #[inline]
    pub fn live_in(&self, pc: usize) -> RegSet {
        self.live_in[pc]
    }
}

/// Puts in `sets`, for each of `length` instructions, the registers whose `(reg, start, end)` covers it.
/// The ranges of one register do not overlap.
pub(super) fn registers_in_scope(
    length: usize,
    scopes: impl Iterator<Item = (Reg, u32, u32)>,
    sets: &mut Vec<RegSet>,
) {
    // First mark where each register enters or leaves scope, then accumulate the changes.
    let toggle = |set: RegSet, changes: RegSet| (set | changes) - (set & changes);
    sets.clear();
    sets.resize(length + 1, RegSet::EMPTY);
    for (reg, start, end) in scopes {
        for pc in [start as usize, end as usize] {
            sets[pc] = toggle(sets[pc], RegSet::single(reg));
        }
    }
    sets.pop();
    for pc in 1..length {
        sets[pc] = toggle(sets[pc - 1], sets[pc]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::compile;

    fn live(source: &str) -> String {
        let function = compile(source.as_bytes(), b"=test").unwrap().functions.pop().unwrap();
        let liveness = Liveness::new(&function);
        let digits = |pc| liveness.live_in(pc).iter().map(|reg| reg.to_string()).collect::<String>();
        (0..function.code.len()).map(digits).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn a_local_lives_to_the_end_of_its_scope_and_a_temporary_to_its_use() {
        assert_eq!(live("do local a = 1; x = 2 end y = 3"), "|0|01||0|");
    }

    #[test]
    fn open_lists_keep_only_their_fixed_part() {
        assert_eq!(live("f(1, ...)"), "|0|01|01|");
    }

    #[test]
    fn a_loop_variable_is_dead_between_iterations() {
        assert_eq!(live("for i = 1, 2 do x = i end"), "|0|01|012|0123|012|");
    }
}
