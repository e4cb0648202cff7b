//! The start of compiled code: taking over arguments, or the registers of a running function.

use moontide_bytecode::{Reg, RegSet};
use moontide_heap::profile::ValueCount;
use moontide_heap::{Tag, TagSet, Value};
use moontide_ir::NodeId;
use moontide_vm::tier::{Packed, Transfer};

use super::emit::layout::Group;
use super::emit::{Incoming, Place, Proofs, Val, Vm, helpers};
use super::facts::Fact;
use super::loops::SAFEPOINT_WRITES;
use super::parking::{REENTRY_COST, SLOT_TAGS};
use super::paths::RARE;
use super::{Flow, Lifter, OsrFrame};
use crate::reason::Reason;
use crate::unit::{EntryGuess, StateLayout};

/// Code is specialized to a number of varargs up to this.
const MAX_FIXED_VARARGS: u8 = 8;

impl Lifter<'_> {
    pub(super) fn enter_function_code(&mut self) -> Flow {
        self.move_to(0);
        let words: [NodeId; 5] = std::array::from_fn(|index| self.emit.param(index as u8 + 1));
        let [closure, tags, a, b, c] = words;
        self.scope.closure = self.emit.with_tag(Tag::Closure, closure);
        let (proto, history) = (self.scope.proto, self.scope.history);
        let params = usize::from(proto.params);
        let varargs = match history.varargs.get() {
            _ if !proto.is_vararg => Some(0),
            ValueCount::Always(count) if count <= MAX_FIXED_VARARGS && self.guess().trusts_profile() => {
                Some(usize::from(count))
            }
            _ => None,
        };
        let on_entry = self.frame_state(StateLayout::Arguments, &words, None);
        let mut incoming = Incoming::new(tags, &[a, b, c]);
        for (index, &seen) in history.params.borrow().iter().enumerate() {
            if let Some(tag) = self.guess().expected_tags(seen).and_then(TagSet::single) {
                incoming.expect_tag(index, tag);
            }
        }
        match varargs {
            Some(0) if proto.is_vararg => {
                let count = self.emit.incoming_count(&incoming);
                let has_none = self.emit.le(count, params);
                self.guard_with(has_none, Reason::Arguments, on_entry)?;
            }
            Some(count @ 1..) if params + count < Packed::MANY => incoming.expect_count(params + count),
            _ => {}
        }
        self.check_incoming(&mut incoming, Reason::Arguments, on_entry)?;
        (0..params)
            .for_each(|index| self.state.registers[index] = self.emit.incoming_value(&incoming, index));
        if let Some(count) = varargs.filter(|&count| count == 0 || params + count < Packed::MANY) {
            self.scope.varargs.values =
                (params..params + count).map(|index| self.emit.incoming_value(&incoming, index)).collect();
        } else if let Some(bound) =
            self.guess().bound(history.varargs.get()).filter(|bound| params + bound < Packed::MANY)
        {
            self.scope.varargs =
                self.receive_bounded(&incoming, (params, bound), Reason::Arguments, on_entry)?;
        } else {
            // Packing one value takes about as long as interpreting one instruction.
            self.cost_of_varargs = match history.varargs.get() {
                ValueCount::Unknown => 0.0,
                ValueCount::Always(count) => count.into(),
                ValueCount::AtMost(count) => f64::from(count) / 2.0,
                ValueCount::Many => u8::MAX.into(),
            };
            let pack = self.emit.call_leaf(helpers::PACK_ARGUMENTS, (Vm, tags, a, b, c, params));
            self.scope.varargs.pack = Some(self.made_pack(pack, on_entry)?);
        }
        self.check_stack()?;
        self.count_run()
    }

    /// One comparison finds both a full native stack and a pending signal.
    fn check_stack(&mut self) -> Flow {
        let state = self.state_at(self.scope.pc, true);
        self.set_checkpoint(state);
        let frame = self.emit.frame_address();
        let [limit, end] = [self.emit.addresses.stack_limit, self.emit.addresses.stack_end]
            .map(|address| self.emit.global(Group::Machine, address));
        let limit = self.emit.load_at(limit, &[]);
        let must_stop = self.emit.lt_u(frame, limit);
        self.when(must_stop, RARE, |lifter| {
            lifter.stack_check = Some(lifter.emit.arm());
            let end = lifter.emit.load_at(end, &[]);
            let has_room = lifter.emit.le_u(end, frame);
            lifter.guard(has_room, Reason::Stack)?;
            lifter.emit.safepoint(SAFEPOINT_WRITES, state);
            Ok(())
        })
    }

    /// Only at the end is it known whether any call is left after inlining.
    pub(super) fn drop_needless_stack_check(&mut self) {
        if let Some(arm) = self.stack_check.filter(|_| !self.makes_calls) {
            self.emit.rule_out(arm);
        }
    }

    pub(super) fn enter_by_osr(&mut self, frame: OsrFrame<'_>) -> Flow {
        let structure = self.scope.structure;
        let found = self.root.loop_index().map(|index| &structure.loops[index]);
        let assigned = found.map_or(RegSet::EMPTY, |found| found.assigned);
        self.tables.first_pc = frame.pc;
        // Wrong guesses about the entry count against the back edge or the call that it is taken from.
        self.move_to(found.map_or_else(|| frame.pc - 1, |found| found.end));
        let [closure, registers, varargs] = [1, 2, 3].map(|index| self.emit.param(index));
        self.scope.closure = self.emit.with_tag(Tag::Closure, closure);
        if self.scope.proto.is_vararg {
            self.scope.varargs.pack = Some(self.emit.with_tag(Tag::Table, varargs));
        }
        let live: Vec<Reg> = structure
            .liveness
            .live_in(frame.pc)
            .iter()
            .take_while(|&reg| reg < self.scope.proto.registers)
            .collect();
        for &reg in &live {
            let classes = (Group::Machine.class(u32::MAX), Group::Machine.class(u32::MAX - 1));
            let place = Place::at(registers, Transfer::value_fields(reg.into()), classes, Proofs::new());
            let val = self.emit.load_value(&place, SLOT_TAGS);
            self.set(reg, val);
        }
        let state = self.state_at(frame.pc, found.is_some());
        self.set_checkpoint(state);
        let may_specialize = frame.is_only_call && self.guess().may_assume(Reason::Entry);
        let varying = *self.root.entry_point().varying_registers.borrow();
        for reg in live {
            let (val, value) = (self.get(reg), frame.registers[usize::from(reg)]);
            // Once that has been wrong, only the registers that the loop leaves alone keep their type.
            let reason = if self.guess().may_assume(Reason::Entry) { Reason::Entry } else { Reason::Type };
            let keeps_type = self.guess().may_assume(reason)
                && !varying.contains(reg)
                && (reason == Reason::Entry || !assigned.contains(reg));
            let first_exit = self.tables.exits.len();
            let val = match self.guess().expected_tags(TagSet::of(value.tag())) {
                Some(tags) if keeps_type => self.expect(val, tags, reason)?,
                _ => val,
            };
            self.label_exits(first_exit, EntryGuess::Type(reg, value.tag()));
            let is_fixed = may_specialize && !assigned.contains(reg) && is_worth_knowing(value);
            let val = if is_fixed { self.expect_constant(val, value, Reason::Entry)? } else { val };
            self.label_exits(first_exit, EntryGuess::Identity(reg));
            self.set(reg, val);
        }
        if may_specialize {
            self.scope.closure =
                self.expect_constant(self.scope.closure, frame.closure.into(), Reason::Entry)?;
        }
        let Some(index) = self.root.loop_index() else {
            self.cost_of_yields += REENTRY_COST;
            return self.guess_steps_of_enclosing_loops().and_then(|()| self.count_run());
        };
        self.move_to(frame.pc);
        self.scope.first_loop = index;
        self.check_stack()?;
        Err(self.enter_loop_later(index, frame.pc))
    }

    /// Notes, for the log, what the exits from `first` on check, unless they have a note already.
    fn label_exits(&mut self, first: usize, guess: EntryGuess) {
        for exit in &mut self.tables.exits[first..] {
            exit.entry_guess.get_or_insert(guess);
        }
    }

    /// `value`, after a guard that `val` is that object.
    pub(super) fn expect_constant(&mut self, val: Val, value: Value, reason: Reason) -> Flow<Val> {
        let (val, constant) = (self.expect(val, TagSet::of(value.tag()), reason)?, self.constant(value));
        let is_same = self.emit.eq(val.word(), constant.word());
        self.guard(is_same, reason)?;
        self.learn(Fact::Is(val, constant));
        Ok(constant)
    }
}

/// Whether knowing this very object saves more than knowing its type.
fn is_worth_knowing(value: Value) -> bool {
    matches!(value.tag(), Tag::Cell | Tag::Closure | Tag::Host)
        || value.as_table().is_some_and(|table| table.is_singleton())
}
