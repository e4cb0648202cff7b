//! Loop headers and back edges.
//!
//! A header gives each register that the loop assigns the type that it has on entry. If a back edge
//! brings another, that is noted for the next round, so types widen until they hold.

use moontide_bytecode::{Instr, Reg};
use moontide_heap::Event;
use moontide_ir::{Groups, Label, LoopInfo};

use super::emit::layout::Group;
use super::emit::{Form, Vm, helpers};
use super::facts::Fact;
use super::numeric_for::Direction;
use super::paths::RARE;
use super::{Ended, Flow, Lifter};
use crate::reason::Reason;

/// A safepoint may install code and shrink the interpreter's stack.
pub(super) const SAFEPOINT_WRITES: Groups = Group::set(&[Group::Machine]);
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
    /// Starts the loops whose first instruction is at `pc`.
    pub(super) fn open_loops(&mut self, pc: usize) -> Flow {
        // A checkpoint from within a loop that has ended would keep the old values of its variables alive.
        if self.scope.loops.iter().any(|open| self.scope.structure.loops[open.index].last + 1 == pc) {
            self.state.checkpoint = None;
        }
        self.scope.loops.retain(|open| self.scope.structure.loops[open.index].last >= pc);
        let outermost = self.root.loop_index.filter(|_| self.callers.is_empty()).unwrap_or(0);
        self.scope
            .structure
            .loops_at(pc)
            .filter(|&index| index >= outermost)
            .try_for_each(|index| self.open_loop(index))
    }

    pub(super) fn trips(&self, index: usize) -> u32 {
        self.guess().trips(index, &self.emit.graph().budget)
    }

    fn open_loop(&mut self, index: usize) -> Flow {
        let (structure, proto) = (self.scope.structure, self.scope.proto);
        let found = &structure.loops[index];
        // Guesses about the whole loop are kept with its back edge, but leave to its head.
        let entry = self.state_at(found.header, true);
        self.set_checkpoint(entry);
        self.move_to(found.end);
        let (direction, copy) = match (proto.code[found.end].instr, proto.code[found.header].instr) {
            (Instr::ForLoop { base, .. }, _) => {
                (self.choose_direction(base, found.header)?, Some((base + 3, base)))
            }
            (_, Instr::ForInCall { base, .. }) => {
                (self.prepare_cursor(base, found.header).map(|()| Direction::Unknown)?, None)
            }
            _ => (Direction::Unknown, None),
        };
        let policy = self.guess().loop_policy();
        let trips = if self.speculation.trusts_trip_counts { self.trips(index) } else { 0 };
        let info = LoopInfo { id: self.exit_id(Reason::Hoisted), policy, trips, marks: 0 };

        let mut changing = found.assigned;
        if let Instr::ForInCall { base, .. } = proto.code[found.header].instr {
            changing.insert(base + 3);
        }
        let phis: Vec<(Reg, Form)> = (changing & structure.liveness.live_in(found.header))
            .iter()
            .filter(|&reg| reg < proto.registers && copy.is_none_or(|(variable, _)| reg != variable))
            .map(|reg| {
                let widened =
                    self.findings.loop_tags.get(&(self.scope.id, index, reg)).copied().unwrap_or_default();
                (reg, Form(self.get(reg).tags.union(widened)))
            })
            .collect();
        let header =
            self.emit.loop_header(&phis.iter().flat_map(|(_, form)| form.types()).collect::<Vec<_>>(), info);
        self.jump_to_header(header, &phis);
        self.emit.switch_to(header);
        // What is known about the other registers should outlast the facts that the loop adds.
        (0..proto.registers).for_each(|reg| self.set(reg, self.get(reg)));
        let received = self.emit.parameters(header, phis.iter().map(|&(_, form)| form));
        phis.iter().zip(received).for_each(|(&(reg, _), val)| self.set(reg, val));
        if let Some((variable, counter)) = copy {
            self.set(variable, self.get(counter));
        }
        let state = self.state_at(found.header, true);
        self.emit.loop_state(state);
        self.set_checkpoint(state);
        for &(reg, _) in &phis {
            let val = self.anchored(self.state.registers[usize::from(reg)]);
            self.set(reg, val);
        }
        self.learn(Fact::ShapesUnknown);
        self.state.frequency *= f64::from(self.trips(index).clamp(1, 1000));
        self.scope.loops.push(OpenLoop {
            index,
            header,
            phis,
            direction,
            allocations_before: self.allocations,
        });
        self.move_to(found.header);
        self.count_run()
    }

    fn jump_to_header(&mut self, header: Label, phis: &[(Reg, Form)]) {
        let values: Vec<_> = phis.iter().map(|&(reg, form)| (self.get(reg), form)).collect();
        self.emit.jump_with(header, values.into_iter());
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
        let Some(open) = self.closed_loop() else { return Err(self.exit_at(found.header, Reason::LoopLeft)) };
        let (header, phis, allocates) =
            (open.header, open.phis.clone(), open.allocations_before != self.allocations);
        for &(reg, Form(tags)) in &phis {
            let arriving = self.get(reg).tags;
            if !arriving.is_within(tags) {
                let widened = self.findings.loop_tags.entry((self.scope.id, index, reg)).or_default();
                *widened = widened.union(arriving);
                self.needs_another_round = true;
            }
        }
        if allocates && !found.is_counted {
            self.keep_collector_going()?;
        }
        let state = self.state_at(found.header, true);
        self.emit.safepoint(SAFEPOINT_WRITES, state);
        self.jump_to_header(header, &phis);
        Err(Ended)
    }

    /// `repeat local t = {} until collected` must end even if the table is never allocated. Only
    /// finalizers and weak tables can tell.
    fn keep_collector_going(&mut self) -> Flow {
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
