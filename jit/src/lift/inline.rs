//! Inlining: lifting a callee in a scope of its own.

use std::hash::BuildHasher;

use moontide_heap::Proto;

use super::calls::Waiting;
use super::emit::{List, Val};
use super::guess::{CallContext, Inlining, Stage};
use super::{Flow, Lifter, Scope};

impl Lifter<'_> {
    /// Whether to inline a call. First-tier code counts the calls that it might have inlined.
    pub(super) fn chooses_to_inline(&mut self, proto: Proto, closure: Val, args: &List) -> Flow<bool> {
        // The varargs would start somewhere inside the pack.
        if proto.is_vararg && !self.can_skip(args, proto.params.into()) {
            return Ok(false);
        }
        let call = CallContext {
            frequency: self.state.frequency,
            passes_closure: args.values.iter().any(|&arg| self.known_proto(arg).is_some()),
            depth: self.callers.len(),
            polymorphic_depth: self.polymorphic_calls,
            activations: self
                .callers
                .iter()
                .chain([&self.scope])
                .filter(|scope| scope.proto == proto && !self.are_other_closures(scope.closure, closure))
                .count(),
            lifted_instructions: self.lifted_instructions,
        };
        match self.speculation.inlining(proto, &call) {
            Inlining::Now => Ok(true),
            Inlining::Never => Ok(false),
            Inlining::AfterTierUp => self.count_work(Stage::WORK_PER_CALL).map(|()| false),
        }
    }

    /// In a tree of closures, one calls another of the same function. That is no recursion, if both are known.
    fn are_other_closures(&self, a: Val, b: Val) -> bool {
        self.as_constant(a).zip(self.as_constant(b)).is_some_and(|(a, b)| !a.is_identical(b))
    }

    pub(super) fn inline(&mut self, proto: Proto, closure: Val, args: List, waiting: Waiting) -> Flow<List> {
        self.heap.hold(proto.into());
        let params = usize::from(proto.params);
        let mut registers = self.adjust(&args, params).into_vec();
        registers.resize(proto.registers.into(), self.emit.nil());
        let id =
            foldhash::fast::FixedState::default().hash_one((self.scope.id, self.scope.pc, proto.address()));
        let mut scope = Scope::new(id, proto, closure, waiting.want);
        if proto.is_vararg {
            scope.varargs = self.skip(&args, params);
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
        self.emit.set_origin(origin);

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
