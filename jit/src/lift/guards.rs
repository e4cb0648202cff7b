//! Checking guesses: guards, exits, and the frame states that they leave to.

use moontide_bytecode::{Instr, RegSet};
use moontide_heap::{Tag, TagSet};
use moontide_ir::{NodeId, Nodes};

use super::emit::{Incoming, List, Payload, Val};
use super::facts::Fact;
use super::{Ended, Flow, Lifter, Stage};
use crate::failure::stage_failure;
use crate::reason::Reason;
use crate::unit::{Encoding, Exit, ListLayout, StateLayout};

impl Lifter<'_> {
    /// The number of an exit for the current instruction.
    pub(super) fn exit_id(&mut self, reason: Reason) -> u32 {
        let known = self.guess().mistakes();
        self.tables.exits.push(Exit {
            reason,
            source: self.origin,
            known,
            entry_guess: None,
            logged_at: Default::default(),
        });
        self.tables.exits.len() as u32 - 1
    }

    /// Leaves the code unless `condition` holds, and returns the proof that it does. The current
    /// instruction must not have had any effect yet.
    pub(super) fn guard(&mut self, condition: NodeId, reason: Reason) -> Flow<Option<NodeId>> {
        if self.emit.as_bool(condition) == Some(true) {
            return Ok(None);
        }
        let state = self.checkpoint();
        self.guard_with(condition, reason, state)
    }

    pub(super) fn guard_with(
        &mut self,
        condition: NodeId,
        reason: Reason,
        state: NodeId,
    ) -> Flow<Option<NodeId>> {
        let id = self.exit_id(reason);
        if self.emit.as_bool(condition) == Some(false) {
            self.emit.deopt(id, state);
            return Err(Ended);
        }
        Ok(Some(self.emit.guard(condition, id, state)))
    }

    pub(super) fn guard_not(&mut self, condition: NodeId, reason: Reason) -> Flow<Option<NodeId>> {
        let opposite = self.emit.not(condition);
        self.guard(opposite, reason)
    }

    /// Leaves the current instruction to the interpreter.
    pub(super) fn exit(&mut self, reason: Reason) -> Ended {
        let (state, id) = (self.checkpoint(), self.exit_id(reason));
        self.emit.deopt(id, state);
        Ended
    }

    /// Has the interpreter go on at `pc`.
    pub(super) fn exit_at(&mut self, pc: usize, reason: Reason) -> Ended {
        let (state, id) = (self.state_at(pc, false), self.exit_id(reason));
        self.emit.deopt(id, state);
        Ended
    }

    /// Leaves the code if the current instruction has never run.
    pub(super) fn require_reached(&mut self, has_run: bool) -> Flow {
        if has_run || !self.guess().trusts_profile() { Ok(()) } else { Err(self.exit(Reason::Unreached)) }
    }

    /// `val`, after a guard that its tag is one of `tags`.
    pub(super) fn expect(&mut self, val: Val, tags: TagSet, reason: Reason) -> Flow<Val> {
        let val = self.refined(val);
        if val.tags.is_within(tags) {
            return Ok(val);
        }
        let condition = self.emit.has_tag_in(val, tags);
        let guard = self.guard(condition, reason)?;
        Ok(self.after_guard(val, tags, guard))
    }

    /// `val`, which `test` has shown to have one of `tags`. Loads through it then depend on that test.
    pub(super) fn after_guard(&mut self, val: Val, tags: TagSet, test: Option<NodeId>) -> Val {
        if val.tags.is_within(tags) || !val.tags.overlaps(tags) {
            return val;
        }
        let narrow = self.emit.narrowed(val, tags, test);
        self.learn(Fact::Is(val, narrow));
        narrow
    }

    pub(super) fn expect_tag(&mut self, val: Val, tag: Tag) -> Flow<Val> {
        self.expect(val, TagSet::of(tag), Reason::Type)
    }

    /// `val` with one of `tags`, if it has one or may be assumed to.
    pub(super) fn assume(&mut self, val: Val, tags: TagSet) -> Flow<Option<Val>> {
        let val = self.refined(val);
        let is_plausible =
            val.tags.is_within(tags) || val.tags.overlaps(tags) && self.guess().may_assume(Reason::Type);
        is_plausible.then(|| self.expect(val, tags, Reason::Type)).transpose()
    }

    pub(super) fn assume_tag(&mut self, val: Val, tag: Tag) -> Flow<Option<Val>> {
        self.assume(val, TagSet::of(tag))
    }

    /// A result of the current instruction, checked against what its profile has seen.
    pub(super) fn as_profiled(&mut self, val: Val) -> Flow<Val> {
        // A boolean is tested next, which costs no more without the check.
        match self.guess().expected_tags(self.feedback().seen()).filter(|&tags| tags != TagSet::BOOLEAN) {
            Some(tags) if val.tags.single().is_none() => self.expect(val, tags, Reason::Type),
            _ => Ok(val),
        }
    }

    /// Declares a side effect, which the interpreter must not be made to repeat.
    pub(super) fn note_effect(&mut self) {
        self.state.checkpoint = None;
    }

    pub(super) fn note_store(&mut self, object: Val) {
        if !self.state.fresh.contains(&object.word()) {
            self.note_effect();
        }
    }

    pub(super) fn set_checkpoint(&mut self, state: NodeId) {
        self.state.checkpoint = Some(state);
        self.state.fresh.clear();
    }

    pub(super) fn checkpoint(&mut self) -> NodeId {
        self.state.checkpoint.unwrap_or_else(|| {
            // The interpreter will run the current instruction again, and count it.
            let again = i32::from(self.emit.addresses.hook_counter.is_some());
            self.state.count.uncounted -= again;
            let state = self.state_at(self.scope.pc, false);
            self.state.count.uncounted += again;
            self.set_checkpoint(state);
            state
        })
    }

    /// The state that goes on at `pc` with the current registers.
    pub(super) fn state_at(&mut self, pc: usize, is_safepoint: bool) -> NodeId {
        self.lua_state(pc, self.scope.structure.liveness.live_in(pc), true, is_safepoint)
    }

    /// The state of the current frame while its instruction waits for a call.
    pub(super) fn state_in_call(&mut self) -> NodeId {
        let keeps_open = !matches!(self.instr(), Instr::Call { .. } | Instr::TailCall { .. });
        self.lua_state(self.scope.pc + 1, self.live_in_call(), keeps_open, false)
    }

    /// The registers that are live while the current instruction waits for a call.
    pub(super) fn live_in_call(&self) -> RegSet {
        let live = self.scope.structure.liveness.live_in(self.scope.pc);
        match self.instr() {
            Instr::Call { func, .. } | Instr::TailCall { func, .. } => live & RegSet::range(0..func.into()),
            _ => live,
        }
    }

    fn lua_state(&mut self, pc: usize, live: RegSet, keeps_open: bool, is_safepoint: bool) -> NodeId {
        let mut values = Nodes::new();
        let closure = self.encode(self.scope.closure, &mut values);
        let varargs = self.encode_list(&self.scope.varargs.clone(), &mut values);
        let count = self.state.registers.len();
        let registers = live
            .iter()
            .take_while(|&reg| usize::from(reg) < count)
            .map(|reg| (reg, self.encode(self.get(reg), &mut values)));
        let registers = registers.collect();
        let open = self
            .state
            .open
            .clone()
            .filter(|_| keeps_open)
            .map(|(start, list)| (start.into(), self.encode_list(&list, &mut values)));
        let (proto, is_tail_call, uncounted) =
            (self.scope.proto, self.scope.is_tail_call, self.state.count.uncounted);
        self.frame_state(
            StateLayout::Lua {
                proto,
                closure,
                pc,
                is_tail_call,
                is_safepoint,
                uncounted,
                varargs,
                registers,
                open,
            },
            &values,
            self.scope.parent,
        )
    }

    pub(super) fn frame_state(
        &mut self,
        layout: StateLayout,
        values: &[NodeId],
        parent: Option<NodeId>,
    ) -> NodeId {
        self.tables.states.push(layout);
        self.emit.frame_state(self.tables.states.len() as u32 - 1, values, parent)
    }

    pub(super) fn encode(&mut self, val: Val, values: &mut Nodes) -> Encoding {
        if let Some(value) = self.as_constant(val) {
            return Encoding::Constant(value);
        }
        let (encoding, nodes): (_, &[NodeId]) = match (val.tags.single(), val.payload) {
            (Some(tag), Payload::Bits(payload) | Payload::Float(payload)) => {
                (Encoding::Typed(tag), &[payload])
            }
            (_, Payload::Number { int, float }) => (Encoding::Number, &[val.tag, int, float]),
            _ => (Encoding::Tagged, &self.emit.halves(val)),
        };
        values.extend_from_slice(nodes);
        encoding
    }

    fn encode_list(&mut self, list: &List, values: &mut Nodes) -> ListLayout {
        let encodings = list.values.iter().chain(&list.pack).map(|&val| self.encode(val, values)).collect();
        ListLayout { values: encodings, ends_in_pack: list.pack.is_some() }
    }

    /// Counts work towards tiering up, and leaves the code when it is time to ask.
    pub(super) fn count_work(&mut self, work: i64) -> Flow {
        let left = self.emit.count_down(self.root.entry_point().work_left.as_ptr() as usize, work);
        let may_stay = self.emit.lt(0, left);
        self.guard(may_stay, Reason::Hot).map(drop)
    }

    /// Counts an entry or an iteration, if the code has not had all passes.
    pub(super) fn count_run(&mut self) -> Flow {
        if self.speculation.stage == Stage::Quick { self.count_work(Stage::WORK_PER_RUN) } else { Ok(()) }
    }

    /// Under [`Stress`](crate::Stress), makes some instructions count down to an exit, or panics.
    pub(super) fn stress(&mut self) -> Flow {
        if self.stress.panic && self.random.borrow_mut().chance(1) {
            stage_failure();
        }
        if !self.stress.deopt || !self.random.borrow_mut().chance(15) {
            return Ok(());
        }
        let left = self.emit.count_down(self.emit.addresses.stress_countdown, 1);
        let may_stay = self.emit.lt(0, left);
        self.guard(may_stay, Reason::Stress).map(drop)
    }

    /// Guards what is expected of `incoming`.
    pub(super) fn check_incoming(&mut self, incoming: &mut Incoming, reason: Reason, state: NodeId) -> Flow {
        if incoming.has_expectations() {
            let masked = self.emit.and(incoming.tags, incoming.mask);
            let is_expected = self.emit.eq(masked, incoming.expected);
            incoming.proof = self.guard_with(is_expected, reason, state)?;
        }
        Ok(())
    }
}
