//! Loop headers and back edges.
//!
//! A header gives each register that the loop assigns the type that it has on entry. If a back edge
//! brings another, that is noted for the next round, so types widen until they hold.
//!
//! Loops that gotos enter and repeat at several places are *state machines*. Such a loop has one header
//! too, with a phi for the instruction to go on at.

use moontide_bytecode::{Instr, Reg};
use moontide_heap::{Event, TagSet};
use moontide_ir::{Groups, Label, LoopInfo, LoopPolicy, NodeId};

use super::emit::layout::Group;
use super::emit::{Form, Val, Vals, Vm, helpers};
use super::facts::Fact;
use super::numeric_for::Direction;
use super::paths::RARE;
use super::{Ended, Flow, Lifter};
use crate::reason::Reason;

/// A safepoint may install code and shrink the stacks of all coroutines.
pub(super) const SAFEPOINT_WRITES: Groups = Group::set(&[Group::Machine, Group::Coroutine]);
/// What an iteration counts as having allocated, in bytes, and how much is reported at once.
const DEBT_PER_ITERATION: i64 = 32;
const DEBT_PER_REPORT: i64 = 64 << 10;

/// A loop whose header has been lifted.
pub(super) struct OpenLoop {
    index: usize,
    header: Label,
    phis: Vec<(Reg, Form)>,
    pub direction: Direction,
    allocations_before: usize,
}

impl Lifter<'_> {
    /// Starts the loops whose first instruction is at `pc`, for the current path if `flow` has one.
    pub(super) fn open_loops(&mut self, pc: usize, flow: Flow) -> Flow {
        // A checkpoint from within a loop that has ended would keep the old values of its variables alive.
        if self.scope.loops.iter().any(|open| self.scope.structure.loops[open.index].last + 1 == pc) {
            self.state.checkpoint = None;
        }
        self.scope.loops.retain(|open| self.scope.structure.loops[open.index].last >= pc);
        let starting = self.scope.structure.loops_at(pc);
        (starting.start.max(self.scope.first_loop)..starting.end).fold(flow, |flow, index| {
            let entry = self.join_entering(index, flow)?;
            self.open_loop(index, entry)
        })
    }

    /// Sets the path aside until a loop's header is lifted. It will then go on at `entry`.
    pub(super) fn enter_loop_later(&mut self, index: usize, entry: usize) -> Ended {
        let path = self.suspend();
        self.scope.entering.entry(index).or_default().push((path, entry));
        Ended
    }

    /// Joins all paths that enter a loop, and gives the entry that they go on at.
    fn join_entering(&mut self, index: usize, flow: Flow) -> Flow<Val> {
        let mut entering = self.scope.entering.remove(&index).unwrap_or_default();
        entering.extend(flow.ok().map(|()| (self.suspend(), self.scope.structure.loops[index].header)));
        if entering.len() > 1 {
            entering.iter_mut().for_each(|(path, entry)| self.clear_dead_registers(path, *entry));
        }
        let arms =
            entering.into_iter().map(|(path, entry)| (path, Vals::from_slice(&[self.emit.int_val(entry)])));
        let arms = arms.collect();
        Ok(self.join(arms)?[0])
    }

    pub(super) fn trips(&self, index: usize) -> u32 {
        self.guess().trips(index, &self.emit.graph().budget)
    }

    /// Lifts a loop's header. A state machine then goes on at `entry`.
    fn open_loop(&mut self, index: usize, entry: Val) -> Flow {
        let (structure, proto) = (self.scope.structure, self.scope.proto);
        let found = &structure.loops[index];
        // Guesses about the whole loop are kept with its back edge, but leave to its head. A state
        // machine has no one instruction to leave to, so nothing is guessed there.
        let is_machine = found.is_state_machine();
        self.store_count();
        if !is_machine {
            let state = self.state_at(found.header, true);
            self.set_checkpoint(state);
        }
        self.move_to(found.end);
        let (direction, copy) = match (proto.code[found.end].instr, proto.code[found.header].instr) {
            (Instr::ForLoop { base, .. }, _) if found.is_counted => {
                (self.choose_direction(base, found.header)?, Some((base + 3, base)))
            }
            (_, Instr::ForInCall { base, .. }) => {
                (self.prepare_cursor(base, found.header).map(|()| Direction::Unknown)?, None)
            }
            _ => (Direction::Unknown, None),
        };
        let policy = if is_machine { LoopPolicy::Plain } else { self.guess().loop_policy() };
        let trips = if self.speculation.trusts_trip_counts { self.trips(index) } else { 0 };
        let info = LoopInfo { id: self.exit_id(Reason::Hoisted), policy, trips, marks: 0 };

        let mut changing = found.assigned;
        if let Instr::ForInCall { base, .. } = proto.code[found.header].instr {
            changing.insert(base + 3);
        }
        let phis: Vec<(Reg, Form)> = (changing & structure.live_at_entries(found))
            .iter()
            .filter(|&reg| reg < proto.registers && copy.is_none_or(|(variable, _)| reg != variable))
            .map(|reg| {
                let widened =
                    self.findings.loop_tags.get(&(self.scope.id, index, reg)).copied().unwrap_or_default();
                (reg, Form(self.get(reg).tags.union(widened)))
            })
            .collect();
        let forms = phis.iter().map(|&(_, form)| form).chain(is_machine.then_some(Form(TagSet::INT)));
        let header = self.emit.loop_header(&forms.clone().flat_map(Form::types).collect::<Vec<_>>(), info);
        self.jump_to_header(header, &phis, is_machine.then_some(entry));
        self.emit.switch_to(header);
        // What is known about the other registers should outlast the facts that the loop adds.
        (0..proto.registers).for_each(|reg| self.set(reg, self.get(reg)));
        let received = self.emit.parameters(header, forms);
        phis.iter().zip(&received).for_each(|(&(reg, _), &val)| self.set(reg, val));
        if let Some((variable, counter)) = copy {
            self.set(variable, self.get(counter));
        }
        if is_machine {
            self.note_effect();
        } else {
            let state = self.state_at(found.header, true);
            self.emit.loop_state(state);
            self.set_checkpoint(state);
        }
        for &(reg, _) in &phis {
            let val = self.anchored(self.state.registers[usize::from(reg)]);
            self.set(reg, val);
        }
        self.learn(Fact::ShapesUnknown);
        self.state.frequency *= f64::from(self.trips(index).clamp(1, 1000));
        let entry = received.get(phis.len()).map(|entry| entry.word());
        self.scope.loops.push(OpenLoop {
            index,
            header,
            phis,
            direction,
            allocations_before: self.allocations,
        });
        self.move_to(found.header);
        match entry {
            Some(entry) => self.go_to_entry(entry, &found.entries),
            None => self.count_run(),
        }
    }

    /// In the header of a state machine: finds `entry` among `entries` by bisection, and goes on there.
    fn go_to_entry(&mut self, entry: NodeId, entries: &[usize]) -> Flow {
        if let &[only] = entries {
            return if only == self.scope.pc { Ok(()) } else { self.goto(only) };
        }
        let (low, high) = entries.split_at(entries.len() / 2);
        let (is_low, probability) = (self.emit.lt(entry, high[0]), low.len() as f64 / entries.len() as f64);
        self.branch(
            is_low,
            probability,
            |lifter| lifter.go_to_entry(entry, low),
            |lifter| lifter.go_to_entry(entry, high),
        )
    }

    fn jump_to_header(&mut self, header: Label, phis: &[(Reg, Form)], entry: Option<Val>) {
        let values: Vec<_> = phis.iter().map(|&(reg, form)| (self.get(reg), form)).collect();
        self.emit.jump_with(header, values.into_iter().chain(entry.map(|entry| (entry, Form(TagSet::INT)))));
    }

    /// Whether `reg` has the hidden state of a `for` loop around the current instruction.
    pub(super) fn controls_enclosing_loop(&self, reg: Reg) -> bool {
        let (structure, code) = (self.scope.structure, &self.scope.proto.code);
        structure.loops_around(self.scope.pc).map(|index| &structure.loops[index]).any(|found| {
            matches!(code[found.end].instr, Instr::ForLoop { base, .. } if (base..base + 3).contains(&reg))
                || matches!(code[found.header].instr, Instr::ForInCall { base, .. } if reg == base + 3)
        })
    }

    /// For code that starts in the middle of numeric loops, which then have their steps in registers.
    pub(super) fn guess_steps_of_enclosing_loops(&mut self) -> Flow {
        let (structure, pc) = (self.scope.structure, self.scope.pc);
        for found in structure.loops_around(pc).map(|index| &structure.loops[index]) {
            if let Instr::ForLoop { base, .. } = self.scope.proto.code[found.end].instr {
                self.move_to(found.end);
                self.choose_direction(base, found.header)?;
                self.move_to(pc);
            }
        }
        Ok(())
    }

    /// The loop that the current instruction closes, unless its header is not in this code.
    pub(super) fn closed_loop(&self) -> Option<&OpenLoop> {
        let index = self.scope.structure.loop_of_back_edge(self.scope.pc);
        self.scope.loops.iter().rfind(|open| open.index == index)
    }

    /// Prepares to go on at `target`. A checkpoint from inside a loop must not serve after it: that would keep
    /// the last values of its variables alive next to the new ones, in every iteration.
    pub(super) fn leave_loops(&mut self, target: usize) {
        let (structure, pc) = (self.scope.structure, self.scope.pc);
        let mut loops = self.scope.loops.iter().map(|open| &structure.loops[open.index]);
        if loops.rfind(|found| found.contains(pc)).is_some_and(|found| !found.contains(target)) {
            self.note_effect();
        }
    }

    /// Takes the back edge at the current instruction.
    pub(super) fn back_edge(&mut self) -> Flow {
        let index = self.scope.structure.loop_of_back_edge(self.scope.pc);
        let found = &self.scope.structure.loops[index];
        let target = self.instr().jump_target(self.scope.pc).expect("a back edge is a jump");
        let Some(open) = self.closed_loop() else {
            let is_lifted_later = self.scope.starts_midway;
            return Err(if is_lifted_later {
                self.enter_loop_later(index, target)
            } else {
                self.exit_at(target, Reason::LoopLeft)
            });
        };
        let (header, phis, allocates) =
            (open.header, open.phis.clone(), open.allocations_before != self.allocations);
        let live = self.scope.structure.liveness.live_in(target);
        for &(reg, form) in phis.iter().filter(|&&(reg, _)| live.contains(reg)) {
            self.widen(index, reg, form, self.get(reg).tags);
        }
        if allocates && !found.is_counted {
            self.keep_collector_going()?;
        }
        let entry = found.is_state_machine().then(|| self.emit.int_val(target));
        if entry.is_some() {
            self.count_run()?;
        }
        self.store_count();
        let state = self.state_at(target, true);
        self.emit.safepoint(SAFEPOINT_WRITES, state);
        self.jump_to_header(header, &phis, entry);
        Err(Ended)
    }

    /// Has the next round give a register's phi the tags that are `arriving` on a back edge, if its form lacks any.
    pub(super) fn widen(&mut self, index: usize, reg: Reg, Form(tags): Form, arriving: TagSet) {
        if !arriving.is_within(tags) {
            let widened = self.findings.loop_tags.entry((self.scope.id, index, reg)).or_default();
            *widened = widened.union(arriving);
            self.needs_another_round = true;
        }
    }

    /// `repeat local t = {} until collected` must end even if the table is never allocated. Only
    /// finalizers and weak tables can tell.
    pub(super) fn keep_collector_going(&mut self) -> Flow {
        if [Event::Gc, Event::Mode].into_iter().all(|event| self.heap.is_unused(event)) {
            return Ok(());
        }
        let address = self.emit.addresses.allocation_countdown;
        let left = self.emit.count_down(address, DEBT_PER_ITERATION);
        let is_due = self.emit.lt(left, 0);
        self.when(is_due, RARE, |lifter| {
            lifter.emit.count_down(address, -DEBT_PER_REPORT);
            lifter.emit.call_leaf(helpers::ADVANCE_COLLECTOR, (Vm, DEBT_PER_REPORT));
            Ok(())
        })
    }
}
