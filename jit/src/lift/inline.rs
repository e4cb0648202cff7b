//! Inlining: lifting a callee in a scope of its own.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use moontide_heap::Proto;

use super::calls::{Waiting, Want};
use super::emit::{List, Val, Vals};
use super::guess::{CallContext, Inlining, Speculation, Stage};
use super::paths::{Path, State};
use super::{Flow, Lifter, Scope};
use crate::history::History;

/// The caller as it was when a call started.
pub(super) struct CallSite {
    origin: u32,
    state: State,
}

impl<'a> Lifter<'a> {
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
        // A coroutine runs in place only if all its calls are inlined.
        let stage = if self.coroutines.is_empty() { self.speculation.stage } else { Stage::Final };
        match (Speculation { stage, ..self.speculation }).inlining(proto, &call) {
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
        let (mut scope, params) =
            (self.callee_scope(proto, closure, waiting, None), usize::from(proto.params));
        let values = self.adjust(&args, params);
        if proto.is_vararg {
            scope.varargs = self.skip(&args, params);
        }
        self.lift_callee(scope, values, |lifter| lifter.run(0..proto.code.len(), Ok(())))
    }

    /// The scope for a callee of the current instruction, which has started already if it is `waiting_at` a call.
    pub(super) fn callee_scope(
        &mut self,
        proto: Proto,
        closure: Val,
        waiting: Waiting,
        waiting_at: Option<usize>,
    ) -> Scope<'a> {
        self.heap.hold(proto.into());
        if History::of(proto).is_inspected.get() {
            self.require_allocated(closure);
        }
        let id = FixedState::default().hash_one((self.scope.id, self.scope.pc, proto.address(), waiting_at));
        let scope = Scope::new(id, proto, closure, waiting.want);
        Scope {
            parent: waiting.state,
            is_tail_call: waiting.is_tail_call,
            caller: Some(self.origin),
            ..scope
        }
    }

    /// Has `body` lift the code of `scope`, whose first registers have `params`. Gives its results.
    pub(super) fn lift_callee(
        &mut self,
        scope: Scope<'a>,
        params: Vals,
        body: impl FnOnce(&mut Self),
    ) -> Flow<List> {
        let (call_site, want) = (self.call_site(), scope.want);
        self.scope.may_have_to_close = self.may_have_to_close();
        (self.state.registers, self.state.open) = (params.into_vec(), None);
        self.state.registers.resize(scope.proto.registers.into(), self.emit.nil());
        self.callers.push(std::mem::replace(&mut self.scope, scope));
        body(self);
        let caller = self.callers.pop().expect("it was just pushed");
        let returns = std::mem::replace(&mut self.scope, caller).returns;
        self.return_to(&call_site, returns, want)
    }

    pub(super) fn call_site(&self) -> CallSite {
        CallSite { origin: self.origin, state: self.state.clone() }
    }

    /// Joins paths from inside a callee, each with its results, and goes on after the call.
    pub(super) fn return_to(
        &mut self,
        call_site: &CallSite,
        mut arms: Vec<(Path, List)>,
        want: Want,
    ) -> Flow<List> {
        let CallSite { origin, ref state } = *call_site;
        self.origin = origin;
        self.emit.set_origin(origin);
        for (path, _) in &mut arms {
            (path.state.registers, path.state.open) = (state.registers.clone(), state.open.clone());
            // One from inside the callee would keep its frame's values alive.
            path.state.checkpoint.take_if(|checkpoint| Some(*checkpoint) != state.checkpoint);
        }
        let results = self.join_lists(arms, want)?;
        self.state.frequency = state.frequency;
        Ok(results)
    }
}
