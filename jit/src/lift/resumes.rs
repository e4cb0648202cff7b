//! Inlining a resume: running a coroutine *in place*, without switching to it.
//!
//! The profile says at which [`Suspension`]s the coroutine has been found. For each of those, the code
//! loads the registers from the coroutine's stack and goes on with its calls, which become inlined
//! calls of the resumer. A yield stores the registers that have changed, and jumps back.
//!
//! ```text
//! for v in generator do             loop
//!   sum = sum + v                     if thread.suspension == A
//! end                                   i = thread.slots[3] + 1
//!                                       thread.slots[3], v = i, i * i
//! function()                          else
//!   for i = 1, n do                     v = call generator
//!     yield(i * i)                    sum = sum + v
//! ```
//!
//! Meanwhile the VM takes the resumer to be running, so nothing may ask it. A resume is therefore inlined
//! only if the coroutine makes no real call up to its next yield. An exit, also one for a signal, moves the
//! frames to the coroutine and makes the switch after all.

use hashbrown::HashMap;
use moontide_bytecode::{Instr, Reg};
use moontide_heap::object::Frame;
use moontide_heap::profile::ValueCount;
use moontide_heap::{Intrinsic, Tag, TagSet};
use moontide_ir::{NodeId, Nodes};
use moontide_vm::tier::{Suspension, WaitingCall};

use super::calls::{Return, Waiting, Want};
use super::emit::layout::{INTRINSIC, SLOTS, SUSPENSION};
use super::emit::{List, Val, Vals, Vm, helpers};
use super::parking::{Parked, SLOT_TAGS, slot_place};
use super::paths::{LIKELY, Path};
use super::protected::Catch;
use super::{Ended, Flow, Lifter, ScopeId};
use crate::coroutines::{MAX_SUSPENSIONS, ResumeProfile, SeenSuspension};
use crate::reason::Reason;
use crate::unit::StateLayout;

/// A real call that follows fewer of the resumes than this becomes an exit, and does not prevent inlining.
const RARE_CALL: f64 = 0.005;

/// A coroutine whose code is being lifted in place.
pub(super) struct InlinedCoroutine {
    /// The call that resumes it.
    site: (ScopeId, usize),
    /// How often that is expected to run.
    frequency: f64,
    thread: Val,
    /// Those that the call looks for, and the id of the one that is being continued.
    known: Vec<Suspension>,
    current: u64,
    /// Its first slot, and the test that makes the loads safe.
    slots: NodeId,
    proof: Option<NodeId>,
    /// What has been loaded from each slot.
    loaded: HashMap<usize, Val>,
    /// The paths that have yielded, with their values.
    yields: Vec<(Path, List)>,
}

impl Lifter<'_> {
    /// Where the current instruction has found the coroutines that it resumes, if it should run them in place.
    pub(super) fn resume_profile(&self) -> Option<ResumeProfile> {
        let site = (self.scope.id, self.scope.pc);
        let mut profile = self.resumes.profile_of(self.scope.proto, self.scope.pc)?;
        profile.seen.extend(self.findings.suspensions.get(&site).into_iter().flatten().cloned());
        // The coroutine's instructions must not count for the resumer's hook.
        let is_counting = self.emit.addresses.hook_counter.is_some();
        let may_inline =
            self.speculation.may_inline && self.guess().may_assume(Reason::Target) && !is_counting;
        (may_inline && !self.findings.real_resumes.contains(&site)).then_some(profile)
    }

    /// Calls `callee`, which is expected to resume a coroutine.
    pub(super) fn resume_in_place(
        &mut self,
        profile: &ResumeProfile,
        callee: Val,
        args: List,
        to: Return,
    ) -> Flow<List> {
        let callee = self.expect(callee, TagSet::of(Tag::Host), Reason::Target)?;
        let (thread, passed) = self.resumed_thread(callee, &args, profile.is_wrapped)?;
        let known = self.keep_suspensions(profile.seen.iter().map(|seen| seen.suspension.clone()).collect());
        let id = self.suspension_of(thread, &known)?;

        let (call_site, want) = (self.call_site(), self.want(to));
        let mut values = Nodes::new();
        let [function, encoded_thread] = [callee, thread].map(|val| self.encode(val, &mut values));
        let layout = StateLayout::Resume { function, thread: encoded_thread, is_wrapped: profile.is_wrapped };
        let resumer = self.waiting(to, false).state;
        let state = self.frame_state(layout, &values, resumer);
        let wanted_of_thread = match want {
            Want::Fixed { .. } if profile.is_wrapped => want,
            Want::Fixed { .. } => want.after_status(),
            _ => Want::Open { counts: ValueCount::Many, seen: TagSet::EMPTY },
        };
        let waiting = Waiting { state: Some(state), want: wanted_of_thread, is_tail_call: false };

        let mut arms = Vec::new();
        for (index, seen) in profile.seen.iter().enumerate() {
            let is_there = self.emit.eq(id, seen.suspension.id());
            let left = profile.seen.len() - index;
            let others = self.fork(is_there, LIKELY / left as f64);
            arms.extend(self.run_in_place(thread, seen, &known, waiting, &passed));
            self.resume(others);
        }
        if !profile.is_wrapped {
            let status = self.constant(true);
            arms.iter_mut().for_each(|(_, list)| list.values.insert(0, status));
        }
        // A coroutine in place cannot switch to another. If that is needed after all, neither is inlined next time.
        let switched = if self.coroutines.is_empty() {
            let waiting = self.waiting(to, false);
            self.call_in_vm(callee, &args, waiting)
        } else {
            Err(self.exit(Reason::Target))
        };
        arms.extend(switched.ok().map(|results| (self.suspend(), results)));
        self.return_to(&call_site, arms, want)
    }

    /// The coroutine and the values for it, after guards that `callee` is the function to resume one.
    fn resumed_thread(&mut self, callee: Val, args: &List, is_wrapped: bool) -> Flow<(Val, List)> {
        let expected = if is_wrapped { Intrinsic::ResumeWrapped } else { Intrinsic::Resume };
        let intrinsic = self.emit.load(callee, INTRINSIC);
        let is_expected = self.emit.eq(intrinsic, expected as usize);
        let proof = self.guard(is_expected, Reason::Target)?;
        let (thread, passed) = match args.values.first() {
            _ if is_wrapped => (self.emit.load_upvalue_of_intrinsic(callee, proof), args.clone()),
            Some(&thread) => (thread, self.skip(args, 1)),
            None => return Err(self.exit(Reason::Target)),
        };
        let thread = self.expect(thread, TagSet::of(Tag::Thread), Reason::Target)?;
        // A coroutine that runs in place still looks suspended.
        for running in self.coroutines.iter().map(|it| it.thread).collect::<Vals>() {
            let is_other = self.emit.ne(thread.word(), running.word());
            self.guard(is_other, Reason::Target)?;
        }
        Ok((thread, passed))
    }

    /// The id of the suspension that `thread` is in, if that is one of the `known`. Its stack is then open.
    fn suspension_of(&mut self, thread: Val, known: &[Suspension]) -> Flow<NodeId> {
        let (id, mut is_open) = (self.emit.load(thread, SUSPENSION), self.emit.bool(false));
        for suspension in known {
            let is_there = self.emit.eq(id, suspension.id());
            is_open = self.emit.bool_or(is_open, is_there);
        }
        let ask = |lifter: &mut Self| {
            let id = lifter.emit.call_leaf(helpers::RECOGNIZE, (Vm, thread, known));
            Ok(lifter.emit.int_val(id))
        };
        Ok(self.choose(is_open, LIKELY, |lifter| Ok(lifter.emit.int_val(id)), ask)?.word())
    }

    /// Lifts what a coroutine does from one suspension on. Gives the paths on which it yields or returns.
    fn run_in_place(
        &mut self,
        thread: Val,
        seen: &SeenSuspension,
        known: &[Suspension],
        waiting: Waiting,
        passed: &List,
    ) -> Vec<(Path, List)> {
        let proof = Some(self.emit.arm());
        let slots = self.emit.load(thread, SLOTS);
        self.coroutines.push(InlinedCoroutine {
            site: (self.scope.id, self.scope.pc),
            frequency: self.state.frequency,
            thread,
            known: known.to_vec(),
            current: seen.suspension.id(),
            slots,
            proof,
            loaded: HashMap::new(),
            yields: Vec::new(),
        });
        self.catches.push(Catch::BARRIER);
        if let Ok(results) = self.continue_calls(seen, 0, waiting, passed) {
            self.emit.call_leaf(helpers::FINISH_IN_PLACE, (Vm, thread));
            self.return_to_resumer(results);
        }
        self.catches.pop();
        self.coroutines.pop().expect("it was just pushed").yields
    }

    fn coroutine(&mut self) -> &mut InlinedCoroutine {
        self.coroutines.last_mut().expect("a coroutine is being lifted")
    }

    /// Lifts the rest of the waiting call at `index`, which is the first of those after it. Gives its results.
    fn continue_calls(
        &mut self,
        seen: &SeenSuspension,
        index: usize,
        waiting: Waiting,
        passed: &List,
    ) -> Flow<List> {
        let Some(&call) = seen.suspension.calls().get(index) else { return Ok(passed.clone()) };
        let frame = seen.suspension.frames()[index];
        let WaitingCall::Lua { proto, pc, is_tail_call, .. } = call else {
            let function = self.load_slot(frame.func as usize);
            let handler = (call == WaitingCall::Protected { has_handler: true })
                .then(|| self.load_slot(frame.base as usize));
            let state = Some(self.protected_state(function, handler, false, waiting.state));
            let waiting = Waiting { state, want: waiting.want.after_status(), is_tail_call: false };
            let mut results = self.continue_calls(seen, index + 1, waiting, passed)?;
            results.values.insert(0, self.constant(true));
            return self.bounded_in_place(results);
        };
        let closure = self.load_slot(frame.func as usize);
        let closure = self.emit.with_tag(Tag::Closure, closure.word());
        self.coroutine().loaded.insert(frame.func as usize, closure);
        let mut scope = self.callee_scope(proto, closure, Waiting { is_tail_call, ..waiting }, Some(pc));
        scope.varargs.values = frame.varargs().map(|slot| self.load_slot(slot)).collect();
        scope.varargs.values.iter_mut().for_each(|val| val.tags = TagSet::ANY);
        self.lift_callee(scope, Vals::new(), |lifter| {
            lifter.move_to(pc);
            let flow = lifter.load_waiting_registers(frame, seen).and_then(|()| {
                let (first, count) = match lifter.instr() {
                    Instr::Call { func, results, .. } => (func, results),
                    Instr::ForInCall { base, results } => (base + 4, results),
                    _ => {
                        let waiting = lifter.waiting(Return::ToCaller, false);
                        let results = lifter.continue_calls(seen, index + 1, waiting, passed)?;
                        return lifter.return_values(results);
                    }
                };
                let waiting = lifter.waiting(Return::Here(Want::at(proto, pc, count)), false);
                let results = lifter.continue_calls(seen, index + 1, waiting, passed)?;
                lifter.set_results(first, count, results)
            });
            lifter.run_after(pc, flow);
        })
    }

    fn load_slot(&mut self, slot: usize) -> Val {
        let &mut InlinedCoroutine { slots, proof, .. } = self.coroutine();
        let val = self.emit.load_value(&slot_place(slots, slot, proof), SLOT_TAGS);
        self.coroutine().loaded.insert(slot, val);
        val
    }

    /// Loads the registers of the current scope, which waits in a call.
    fn load_waiting_registers(&mut self, frame: Frame, seen: &SeenSuspension) -> Flow {
        let (structure, live) = (self.scope.structure, self.live_in_call());
        let live: Vec<Reg> = live.iter().take_while(|&reg| reg < self.scope.proto.registers).collect();
        for reg in live {
            let slot = frame.base as usize + usize::from(reg);
            let mut val = self.load_slot(slot);
            // Most values are checked where they are used, or never. But a loop needs the types of its variables.
            let controls_loop = self.controls_enclosing_loop(reg);
            let reason = if controls_loop { Reason::Type } else { Reason::Entry };
            if let Some(tags) = seen.tags.get(slot).and_then(|&tags| self.guess().expected_tags(tags))
                && (controls_loop || structure.loops.iter().any(|found| found.assigned.contains(reg)))
                && self.guess().may_assume(reason)
            {
                val = self.expect(val, tags, reason)?;
                self.coroutine().loaded.insert(slot, val);
            }
            self.set(reg, val);
        }
        self.guess_steps_of_enclosing_loops()
    }

    /// A yield by a coroutine that runs in place. If this returns, it cannot run so.
    pub(super) fn yield_in_place(&mut self, function: Val, args: &List, to: Return) -> Flow {
        let parked = self.parked_calls(function, to).filter(|_| self.emit.bound(args).is_some());
        let Some(Parked { suspension, values }) = parked else { return Ok(()) };
        let suspension = self.known_suspension(suspension, &values);
        let &mut InlinedCoroutine { thread, current, mut slots, .. } = self.coroutine();
        if suspension.id() != current {
            let kept = self.keep_suspensions(vec![suspension]);
            slots = self.emit.call_leaf(helpers::SUSPEND_ELSEWHERE, (Vm, thread, &kept[0]));
        }
        for (slot, val) in values {
            let (place, halves) = (slot_place(slots, slot, None), self.emit.halves(val));
            let loaded = self.coroutine().loaded.get(&slot).copied();
            match loaded.map(|loaded| self.refined(loaded)).map(|loaded| self.emit.halves(loaded)) {
                Some(old) if old == halves => {}
                Some([tag, _]) if tag == val.tag => self.emit.store_payload(&place, val),
                _ => self.emit.store_value(&place, val),
            }
        }
        Err(self.return_to_resumer(args.clone()))
    }

    /// The equal of `suspension` among those that the resume looks for. If there is none, the next round adds it.
    fn known_suspension(&mut self, suspension: Suspension, values: &[(usize, Val)]) -> Suspension {
        let InlinedCoroutine { site, known, .. } =
            self.coroutines.last_mut().expect("a coroutine is being lifted");
        if let Some(equal) = known.iter().find(|it| it.calls() == suspension.calls()) {
            return equal.clone();
        }
        let found = self.findings.suspensions.entry(*site).or_default();
        let is_new = found.iter().all(|it| it.suspension.calls() != suspension.calls());
        if is_new && known.len().max(found.len()) < MAX_SUSPENSIONS {
            let mut tags = vec![TagSet::EMPTY; suspension.callee_slot() + 1];
            values
                .iter()
                .for_each(|&(slot, val)| tags.get_mut(slot).into_iter().for_each(|it| *it = val.tags));
            found.push(SeenSuspension { suspension: suspension.clone(), tags });
            self.needs_another_round = true;
        }
        suspension
    }

    /// Joining lists of unknown length takes a guard, which cannot come after a coroutine has moved on.
    fn bounded_in_place(&mut self, values: List) -> Flow<List> {
        if self.emit.bound(&values).is_some() { Ok(values) } else { Err(self.give_up_inlining_resume()) }
    }

    fn return_to_resumer(&mut self, values: List) -> Ended {
        if let Ok(values) = self.bounded_in_place(values) {
            self.note_effect();
            let path = self.suspend();
            self.coroutine().yields.push((path, values));
        }
        Ended
    }

    /// Before a real call, which the current instruction has not had any effect for. No coroutine may be in place.
    pub(super) fn require_real_thread(&mut self) -> Flow {
        match self.coroutines.first() {
            None => Ok(()),
            Some(outermost) if self.state.frequency < RARE_CALL * outermost.frequency => {
                Err(self.exit(Reason::Signal))
            }
            Some(_) => Err(self.give_up_inlining_resume()),
        }
    }

    fn give_up_inlining_resume(&mut self) -> Ended {
        let site = self.coroutine().site;
        self.findings.real_resumes.insert(site);
        self.needs_another_round = true;
        self.exit(Reason::Signal)
    }
}
