//! Inlining: which calls, and lifting the callee in a scope of its own.

use std::hash::BuildHasher;

use moontide_heap::Proto;

use super::calls::Waiting;
use super::value::{List, Val};
use super::{Flow, Lifter, Scope};
use crate::history::History;
use crate::reason::Reason;

/// Functions up to this many instructions cost no more inlined than called.
const TRIVIAL_SIZE: usize = 12;
/// The size of a callee that a call may have inlined if it runs once for each entry of the code.
/// Rarer calls get less, in proportion.
const HOT_SIZE: f64 = 160.0;
/// A function with a loop is worth inlining only if it is this small, or is given a closure to call.
const LOOPING_SIZE: usize = 60;
const RECURSIVE_SIZE: usize = 45;
/// No more is inlined once so many instructions have been lifted, except trivial functions.
const BUDGET: usize = 700;
const MAX_DEPTH: usize = 10;

impl Lifter<'_> {
    /// Whether to inline a call. First-tier code counts the calls that it might have inlined.
    pub(super) fn chooses_to_inline(&mut self, proto: Proto, args: &List) -> Flow<bool> {
        let size = proto.code.len();
        let is_cheap =
            size <= TRIVIAL_SIZE || size <= 2 * TRIVIAL_SIZE && self.lifted_instructions < BUDGET / 6;
        let is_worthwhile = self.is_worth_inlining(proto, args);
        if is_worthwhile && self.is_first_tier && !is_cheap {
            let left = self.count_down(self.root.entry_point().calls_left.as_ptr() as usize, 1);
            let may_stay = self.lt(0, left);
            return self.guard(may_stay, Reason::Hot).map(|_| false);
        }
        Ok(is_worthwhile)
    }

    fn is_worth_inlining(&self, proto: Proto, args: &List) -> bool {
        let size = proto.code.len();
        if size > HOT_SIZE as usize {
            return false;
        }
        let structure = History::of(proto).structure(proto);
        let takes_closure = args.values.iter().any(|&arg| self.known_proto(arg).is_some());
        // In a tree of closures or of objects, each level would multiply the cases of the one above.
        if structure.has_calls && self.polymorphic_calls > 1 {
            return false;
        }
        let activations =
            self.callers.iter().chain([&self.scope]).filter(|scope| scope.proto == proto).count();
        let limit = match activations {
            _ if self.lifted_instructions > BUDGET => TRIVIAL_SIZE,
            0 if !structure.loops.is_empty() && !takes_closure => LOOPING_SIZE,
            0 => HOT_SIZE as usize,
            1 => RECURSIVE_SIZE,
            2 => RECURSIVE_SIZE / 2,
            _ => 0,
        };
        let worth = ((HOT_SIZE * (4.0 * self.state.frequency).min(1.0)) as usize).max(TRIVIAL_SIZE);
        size <= limit.min(worth)
            && structure.is_regular
            && self.lifted_instructions <= 2 * BUDGET
            && self.callers.len() < MAX_DEPTH
            && self.may_guess
            && (args.pack.is_none() || !proto.is_vararg || args.values.len() >= proto.params.into())
            && self.jit.config().passes.is_enabled("inline")
    }

    pub(super) fn inline(&mut self, proto: Proto, closure: Val, args: List, waiting: Waiting) -> Flow<List> {
        self.hold(proto.into());
        let params = usize::from(proto.params);
        let mut registers = self.adjust(&args, params).into_vec();
        registers.resize(proto.registers.into(), self.nil());
        let id =
            foldhash::fast::FixedState::default().hash_one((self.scope.id, self.scope.pc, proto.address()));
        let mut scope = Scope::new(id, proto, closure, waiting.want);
        if proto.is_vararg {
            scope.varargs =
                List { values: args.values.iter().skip(params).copied().collect(), pack: args.pack };
        }
        (scope.parent, scope.is_tail_call, scope.caller) =
            (waiting.state, waiting.is_tail_call, Some(self.origin));

        let (origin, checkpoint, frequency) = (self.origin, self.state.checkpoint, self.state.frequency);
        let (registers, open) =
            (std::mem::replace(&mut self.state.registers, registers), self.state.open.take());
        self.callers.push(std::mem::replace(&mut self.scope, scope));
        self.run(0..proto.code.len(), Ok(()));
        let caller = self.callers.pop().expect("it was just pushed");
        let mut returns = std::mem::replace(&mut self.scope, caller).returns;
        self.origin = origin;
        self.b.set_origin(origin);

        for (path, _) in &mut returns {
            (path.state.registers, path.state.open) = (registers.clone(), open.clone());
            // One from inside the callee would keep its frame's values alive.
            path.state.checkpoint.take_if(|state| Some(*state) != checkpoint);
        }
        let results = self.join_lists(returns, waiting.want)?;
        self.state.frequency = frequency;
        Ok(results)
    }
}
