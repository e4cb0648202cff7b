//! The numeric `for` loop.

use moontide_bytecode::{Instr, Reg};
use moontide_heap::{Tag, TagSet};
use moontide_ir::NodeId;

use super::emit::{Val, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

/// What is known about the step of a loop over integers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    /// The step has this sign, and adding it to any index in range does not wrap around.
    Up,
    Down,
    /// The step is 1 or -1.
    ByOne,
    Unknown,
}

impl Lifter<'_> {
    pub(super) fn loop_operands(&self, base: Reg) -> [Val; 3] {
        [0, 1, 2].map(|index| self.get(base + index))
    }

    pub(super) fn for_prep(&mut self, base: Reg, exit: usize) -> Flow {
        let (skipped, entered) = self.feedback().branch().counts();
        self.require_reached(skipped != 0 || entered != 0)?;
        let (has_iteration, operands) = match self.prepare_numbers(base, exit)? {
            Some(prepared) => prepared,
            None => {
                let operands = self.loop_operands(base);
                let has_iteration = self.operate(helpers::PREPARE_LOOP, (Vm, operands), TagSet::EMPTY)?;
                let operands = [0, 1, 2].map(|index| {
                    let place = self.emit.transfer_place(index);
                    self.emit.load_value(&place, TagSet::NUMBER)
                });
                (self.emit.eq(has_iteration.tag, Tag::True), operands)
            }
        };
        let probability = (f64::from(entered) + 1.0) / (f64::from(entered) + f64::from(skipped) + 1.01);
        let enter = |lifter: &mut Self| {
            (0..4).for_each(|index| lifter.set(base + index, operands[usize::from(index) % 3]));
            Ok(())
        };
        self.branch(has_iteration, probability, enter, |lifter| lifter.goto(exit))
    }

    /// Whether the loop has an iteration, and its operands in one type, if their types are clear.
    fn prepare_numbers(&mut self, base: Reg, exit: usize) -> Flow<Option<(NodeId, [Val; 3])>> {
        let [start, limit, step] = self.loop_operands(base);
        let (seen, seen_limit) = (self.feedback().seen(), self.scope.proto.code[exit - 1].feedback.seen());
        if !self.guess().trusts_profile() || !seen.union(seen_limit).is_within(TagSet::NUMBER) {
            return Ok(None);
        }
        let is_float = |val: Val| val.is(Tag::Float);
        if seen == TagSet::INT && !is_float(start) && !is_float(step) {
            let (start, step) = (self.expect_tag(start, Tag::Int)?, self.expect_tag(step, Tag::Int)?);
            let is_stepping = self.emit.ne(step.word(), 0);
            self.guard(is_stepping, Reason::Error)?;
            let is_up = self.emit.lt(0, step.word());
            let limit = match self.expect(
                limit,
                if seen_limit.is_within(TagSet::INT) && !is_float(limit) {
                    TagSet::INT
                } else {
                    TagSet::NUMBER
                },
                Reason::Type,
            )? {
                limit if limit.is(Tag::Int) => limit,
                _ if !self.guess().may_assume(Reason::Range) => return Ok(None),
                limit => self.either_tag(
                    (limit, TagSet::INT),
                    0.5,
                    |_, limit| Ok(limit),
                    |lifter, limit| {
                        let limit = lifter.emit.float_of(limit);
                        let (below, above) = (lifter.emit.ffloor(limit), lifter.emit.fceil(limit));
                        let rounded = lifter.emit.select(is_up, below, above);
                        lifter.clamp_loop_limit(rounded, is_up)
                    },
                )?,
            };
            let (rises, falls) =
                (self.emit.le(start.word(), limit.word()), self.emit.le(limit.word(), start.word()));
            let has_iteration = if self.emit.as_bool(is_up).is_none() && self.may_assume_upwards(exit - 1) {
                self.guard(is_up, Reason::Step)?;
                rises
            } else {
                self.emit.select(is_up, rises, falls)
            };
            return Ok(Some((has_iteration, [start, limit, step])));
        }
        let [start, limit, step] = [
            self.assume(start, TagSet::NUMBER)?,
            self.assume(limit, TagSet::NUMBER)?,
            self.assume(step, TagSet::NUMBER)?,
        ];
        let (Some(start), Some(limit), Some(step)) = (start, limit, step) else { return Ok(None) };
        if !is_float(start) && !is_float(step) {
            if !self.guess().may_assume(Reason::Range) {
                return Ok(None);
            }
            let are_ints = self.are_both_ints(start, step);
            self.guard_not(are_ints, Reason::Range)?;
        }
        let [start, limit, step] = [start, limit, step].map(|val| self.emit.float_of(val));
        let zero = self.emit.float(0.0);
        let is_still = self.emit.feq(step, zero);
        self.guard_not(is_still, Reason::Error)?;
        let (is_up, ends_below, ends_above) =
            (self.emit.flt(zero, step), self.emit.flt(limit, start), self.emit.flt(start, limit));
        let is_empty = self.emit.select(is_up, ends_below, ends_above);
        Ok(Some((self.emit.not(is_empty), [start, limit, step].map(|float| self.emit.float_val(float)))))
    }

    /// A rounded float limit as an integer. One that is out of range must be so in the loop's direction.
    fn clamp_loop_limit(&mut self, rounded: NodeId, is_up: NodeId) -> Flow<Val> {
        if let (Some(limit), Some(is_up)) = (self.emit.as_float(rounded), self.emit.as_bool(is_up))
            && let Some(limit) = moontide_vm::tier::int_loop_limit(limit, if is_up { 1 } else { -1 })
        {
            return Ok(self.emit.int_val(limit));
        }
        self.integral_float_to_int(rounded)
    }

    /// Both the loop's start and its head guess this, and either may have been wrong.
    fn may_assume_upwards(&self, back_edge: usize) -> bool {
        let prep = self.scope.structure.loops[self.scope.structure.loop_of_back_edge(back_edge)].header - 1;
        self.speculation.may_guess
            && [prep, back_edge].iter().all(|&pc| !self.guess().at(pc).mistakes().has(Reason::Step))
    }

    /// The constant that the only way to a loop's `ForPrep` loads as its step. This is a guess, to be
    /// guarded: `debug.setlocal` can change a step.
    fn likely_step(&self, base: Reg, header: usize) -> Option<i32> {
        match self.scope.proto.code[header.checked_sub(2)?].instr {
            Instr::LoadInt { dst, value } if dst == base + 2 && !self.scope.structure.is_join(header - 1) => {
                Some(value)
            }
            _ => None,
        }
    }

    /// Before a numeric loop's header: finds out, or guesses, how it counts.
    pub(super) fn choose_direction(&mut self, base: Reg, header: usize) -> Flow<Direction> {
        let [index, limit, mut step] = self.loop_operands(base);
        if ![index, limit, step].iter().all(|val| val.is(Tag::Int)) || !self.may_assume_upwards(self.scope.pc)
        {
            return Ok(Direction::Unknown);
        }
        // Entered while it runs, the loop has its step in a register even if that never varies.
        if let Some(value) = self.likely_step(base, header).filter(|_| self.as_constant(step).is_none()) {
            let is_as_guessed = self.emit.eq(step.word(), value);
            self.guard(is_as_guessed, Reason::Step)?;
            step = self.emit.int_val(value);
            self.set(base + 2, step);
        }
        let (constant, limit, step) = (self.emit.as_int(step.word()), limit.word(), step.word());
        let direction = if constant.is_some_and(|step| step < 0) { Direction::Down } else { Direction::Up };
        if matches!(constant, Some(1 | -1)) {
            return Ok(Direction::ByOne);
        }
        let edge = self.emit.sub(if direction == Direction::Up { i64::MAX } else { i64::MIN }, step);
        let has_room = if direction == Direction::Up {
            let is_up = self.emit.lt(0, step);
            self.guard(is_up, Reason::Step)?;
            self.emit.le(limit, edge)
        } else {
            self.emit.le(edge, limit)
        };
        self.guard(has_room, Reason::Step)?;
        Ok(direction)
    }

    pub(super) fn for_loop(&mut self, base: Reg) -> Flow {
        let direction = self.closed_loop().map_or(Direction::Unknown, |open| open.direction);
        let trips = f64::from(self.trips(self.scope.structure.loop_of_back_edge(self.scope.pc)).max(2));
        let [index, limit, step] = self.loop_operands(base);
        let repeat = |lifter: &mut Self, (continues, next): (NodeId, Val)| {
            lifter.when(continues, 1.0 - 1.0 / trips, |lifter| {
                lifter.set(base, next);
                lifter.set(base + 3, next);
                lifter.back_edge()
            })
        };
        // Like the interpreter, this goes by the step's tag alone, whatever `debug` did to the others.
        let is_int = self.emit.has_tag_in(step, TagSet::INT);
        self.branch(
            is_int,
            0.5,
            |lifter| {
                let [index, limit, step] = [index, limit, step].map(|val| lifter.emit.bits(val));
                let stepped = lifter.step_int(direction, index, limit, step);
                repeat(lifter, stepped)
            },
            |lifter| {
                let [index, limit, step] = [index, limit, step].map(|val| {
                    let bits = lifter.emit.bits(val);
                    lifter.emit.bits_to_float(bits)
                });
                let (next, zero) = (lifter.emit.fadd(index, step), lifter.emit.float(0.0));
                let (is_up, below, above) =
                    (lifter.emit.flt(zero, step), lifter.emit.fle(next, limit), lifter.emit.fle(limit, next));
                let stepped = (lifter.emit.select(is_up, below, above), lifter.emit.float_val(next));
                repeat(lifter, stepped)
            },
        )
    }

    /// Whether there is another iteration, and its index.
    fn step_int(
        &mut self,
        direction: Direction,
        index: NodeId,
        limit: NodeId,
        step: NodeId,
    ) -> (NodeId, Val) {
        let next = self.emit.add(index, step);
        let continues = match (self.emit.as_int(step), direction) {
            (Some(1), _) => self.emit.lt(index, limit),
            (Some(-1), _) => self.emit.lt(limit, index),
            (_, Direction::Up) => self.emit.le(next, limit),
            (_, Direction::Down) => self.emit.le(limit, next),
            (_, Direction::ByOne | Direction::Unknown) => {
                // The distance to the limit cannot wrap around when it is taken as unsigned.
                let (is_up, ahead, behind, back) = (
                    self.emit.lt(0, step),
                    self.emit.sub(limit, index),
                    self.emit.sub(index, limit),
                    self.emit.sub(0, step),
                );
                let (distance, stride) =
                    (self.emit.select(is_up, ahead, behind), self.emit.select(is_up, step, back));
                self.emit.le_u(stride, distance)
            }
        };
        (continues, self.emit.int_val(next))
    }
}
