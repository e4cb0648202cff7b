//! A function that calls itself in a tail call is a loop.
//!
//! The first such call is inlined, with a loop header at its start. The same call in that copy is the back
//! edge. So the original frame and the tail-called ones, which `debug` tells apart, each have their own code.

use moontide_heap::{Proto, TagSet};
use moontide_ir::{Label, LoopInfo};

use super::calls::Return;
use super::emit::{Form, List, Val, Vals};
use super::facts::Fact;
use super::loops::SAFEPOINT_WRITES;
use super::{Ended, Flow, Lifter};
use crate::reason::Reason;

/// The copy doubles the code, which a larger function does not repay.
const MAX_SIZE: usize = 80;
/// Stands for such a loop among the indices of loops, and for its closure among the registers.
const TAIL_LOOP: usize = usize::MAX;
const CLOSURE: u8 = u8::MAX;

/// The header of a scope that is such a loop.
#[derive(Clone)]
pub(super) struct TailLoop {
    header: Label,
    /// One for each parameter, and one more for the closure if that varies.
    forms: Vec<Form>,
    allocations_before: usize,
}

impl Lifter<'_> {
    /// Whether a call of `proto` should start or repeat such a loop.
    pub(super) fn is_tail_loop(&self, proto: Proto, to: Return) -> bool {
        matches!(to, Return::ToCaller)
            && proto == self.scope.proto
            && (self.scope.tail_loop.is_some()
                || !proto.is_vararg
                    && proto.code.len() <= MAX_SIZE
                    && self.speculation.may_guess
                    && self.speculation.may_inline)
    }

    pub(super) fn call_in_tail_loop(&mut self, closure: Val, args: &List) -> Flow<List> {
        let (proto, mut values) = (self.scope.proto, self.adjust(args, self.scope.proto.params.into()));
        if let Some(open) = self.scope.tail_loop.clone() {
            values.push(closure);
            return Err(self.repeat_tail_loop(&open, &values));
        }
        let waiting = self.waiting(Return::ToCaller, true);
        let scope = self.callee_scope(proto, closure, waiting, None);
        self.lift_callee(scope, values, |lifter| {
            let flow = lifter.open_tail_loop();
            lifter.run(0..proto.code.len(), flow);
        })
    }

    fn open_tail_loop(&mut self) -> Flow {
        self.move_to(0);
        self.store_count();
        let (id, params) = (self.scope.id, self.scope.proto.params);
        let widened = |reg| self.findings.loop_tags.get(&(id, TAIL_LOOP, reg)).copied();
        let mut phis: Vec<(Val, Form)> = (0..params)
            .map(|reg| (self.get(reg), Form(self.get(reg).tags.union(widened(reg).unwrap_or_default()))))
            .collect();
        phis.extend(widened(CLOSURE).map(|_| (self.scope.closure, Form(self.scope.closure.tags))));
        let forms: Vec<Form> = phis.iter().map(|&(_, form)| form).collect();

        let info = LoopInfo {
            id: self.exit_id(Reason::Hoisted),
            policy: self.guess().loop_policy(),
            trips: 0,
            marks: 0,
        };
        let header =
            self.emit.loop_header(&forms.iter().flat_map(|form| form.types()).collect::<Vec<_>>(), info);
        self.emit.jump_with(header, phis.into_iter());
        self.emit.switch_to(header);
        let received = self.emit.parameters(header, forms.iter().copied());
        self.set_parameters(&received);
        let state = self.state_at(0, true);
        self.emit.loop_state(state);
        self.set_checkpoint(state);
        let anchored: Vals = received.into_iter().map(|val| self.anchored(val)).collect();
        self.set_parameters(&anchored);
        self.learn(Fact::ShapesUnknown);
        self.scope.tail_loop = Some(TailLoop { header, forms, allocations_before: self.allocations });
        self.count_run()
    }

    /// `values` has the parameters, and then perhaps the closure.
    fn set_parameters(&mut self, values: &[Val]) {
        let (params, closure) = values.split_at(self.scope.proto.params.into());
        self.state.registers[..params.len()].copy_from_slice(params);
        self.scope.closure = closure.first().copied().unwrap_or(self.scope.closure);
    }

    /// `values` has the parameters and the closure.
    fn repeat_tail_loop(&mut self, open: &TailLoop, values: &[Val]) -> Ended {
        let (params, own_closure) = (self.scope.proto.params, self.scope.closure);
        (0..params)
            .zip(values)
            .zip(&open.forms)
            .for_each(|((reg, val), &form)| self.widen(TAIL_LOOP, reg, form, val.tags));
        let closure = values[usize::from(params)];
        if open.forms.len() < values.len() && closure.word() != own_closure.word() {
            self.widen(TAIL_LOOP, CLOSURE, Form(TagSet::EMPTY), closure.tags);
        }
        if open.allocations_before != self.allocations && self.keep_collector_going().is_err() {
            return Ended;
        }
        self.set_parameters(values);
        self.state.open = None;
        self.store_count();
        let state = self.state_at(0, true);
        self.emit.safepoint(SAFEPOINT_WRITES, state);
        self.emit.jump_with(open.header, values.iter().copied().zip(open.forms.iter().copied()));
        self.scope.closure = own_closure;
        Ended
    }
}
