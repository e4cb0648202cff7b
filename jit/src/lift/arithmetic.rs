//! Arithmetic and bitwise operators.

use moontide_bytecode::number::{self, ArithOp};
use moontide_heap::{Tag, TagSet};
use moontide_ir::{NodeId, Op};

use super::emit::{Payload, Val, Vm, helpers};
use super::paths::LIKELY;
use super::{Flow, Lifter};
use crate::reason::Reason;

/// Floats below this in magnitude convert to integers and back exactly.
pub(super) const EXACT_LIMIT: f64 = (1u64 << 53) as f64;

impl Lifter<'_> {
    pub(super) fn arithmetic(&mut self, op: ArithOp, lhs: Val, rhs: Val) -> Flow<Val> {
        let numbers = [lhs, rhs].map(|val| self.as_constant(val).and_then(|value| value.as_number()));
        if let [Some(a), Some(b)] = numbers
            && let Ok(result) = number::arith(op, a, b)
        {
            return Ok(self.constant(result));
        }
        let (results, mixed) = (self.feedback().seen(), self.feedback().operands().seen());
        let are_numbers = lhs.is_number() && rhs.is_number();
        self.require_reached(are_numbers || !results.is_empty() || !mixed.0.is_empty())?;
        // The interpreter notes the operands only where they do not both have the result's tag.
        let plain = if matches!(op, ArithOp::Div | ArithOp::Pow) && !mixed.0.is_empty() {
            TagSet::FLOAT
        } else {
            results.intersection(TagSet::NUMBER)
        };
        let has_other = !mixed.0.union(mixed.1).is_within(TagSet::NUMBER);
        let may_be_numbers = lhs.tags.overlaps(TagSet::NUMBER) && rhs.tags.overlaps(TagSet::NUMBER);
        let needs_conversion = op.is_bitwise()
            && !(lhs.is(Tag::Int) && rhs.is(Tag::Int))
            && !self.guess().may_assume(Reason::Range);
        if needs_conversion
            || !are_numbers && (has_other || !may_be_numbers || !self.guess().trusts_profile())
        {
            return self.arithmetic_on_anything(
                op,
                lhs,
                rhs,
                may_be_numbers && !needs_conversion && !plain.is_empty(),
            );
        }
        let narrow = |lifter: &mut Self, val: Val, mixed: TagSet| {
            let seen = plain.union(mixed);
            let is_usable = val.tags.overlaps(seen) && lifter.guess().trusts_profile();
            lifter.expect(
                val,
                if is_usable && !val.is_number() { seen } else { TagSet::NUMBER },
                Reason::Type,
            )
        };
        // The constant of a swapped instruction was profiled on the other side.
        let mixed = mixed.0.union(mixed.1);
        let (lhs, rhs) = (narrow(self, lhs, mixed)?, narrow(self, rhs, mixed)?);
        self.numeric(
            op,
            self.refined(lhs),
            rhs,
            if self.guess().trusts_profile() { results } else { TagSet::EMPTY },
        )
    }

    fn arithmetic_on_anything(
        &mut self,
        op: ArithOp,
        lhs: Val,
        rhs: Val,
        expects_numbers: bool,
    ) -> Flow<Val> {
        let general = |lifter: &mut Self| {
            lifter.binary_metamethod(op.into(), lhs, rhs, |lifter| {
                lifter.operate(helpers::ARITH, (Vm, [lhs, rhs], op), TagSet::EMPTY)
            })
        };
        if !expects_numbers || op.is_bitwise() {
            return general(self);
        }
        let (left, right) =
            (self.emit.has_tag_in(lhs, TagSet::NUMBER), self.emit.has_tag_in(rhs, TagSet::NUMBER));
        let are_numbers = self.emit.bool_and(left, right);
        let numeric = |lifter: &mut Self| {
            let (lhs, rhs) = (lifter.in_arm(lhs, TagSet::NUMBER), lifter.in_arm(rhs, TagSet::NUMBER));
            lifter.numeric(op, lhs, rhs, TagSet::EMPTY)
        };
        self.choose(are_numbers, 0.5, numeric, general)
    }

    pub(super) fn are_both_ints(&mut self, lhs: Val, rhs: Val) -> NodeId {
        if lhs.tags == TagSet::NUMBER && rhs.tags == TagSet::NUMBER {
            return self.both_numbers_have(Tag::Int, lhs, rhs);
        }
        let (left, right) = (self.emit.has_tag_in(lhs, TagSet::INT), self.emit.has_tag_in(rhs, TagSet::INT));
        self.emit.bool_and(left, right)
    }

    /// One test for both, since the two tags of numbers share no bit.
    fn both_numbers_have(&mut self, tag: Tag, lhs: Val, rhs: Val) -> NodeId {
        const { assert!(Tag::Int as u8 & Tag::Float as u8 == 0) };
        let bits = self.emit.or(lhs.tag, rhs.tag);
        self.emit.eq(bits, tag)
    }

    /// `lhs op rhs` on two numbers. `results` is the tags to expect, if not empty.
    pub(super) fn numeric(&mut self, op: ArithOp, lhs: Val, rhs: Val, results: TagSet) -> Flow<Val> {
        let is_undecided = |val: Val| val.tags == TagSet::NUMBER && matches!(val.payload, Payload::Bits(_));
        if op.is_bitwise() || results == TagSet::INT || !is_undecided(lhs) || !is_undecided(rhs) {
            return self.numeric_by_cases(op, lhs, rhs, results);
        }
        // Where both kinds mix in memory, the integers tend to be a few initial values.
        let are_floats = self.both_numbers_have(Tag::Float, lhs, rhs);
        let on_floats = |lifter: &mut Self| {
            let (a, b) = (lifter.emit.bits_to_float(lhs.word()), lifter.emit.bits_to_float(rhs.word()));
            lifter.on_floats(op, a, b)
        };
        self.choose(are_floats, 0.8, on_floats, |lifter| lifter.numeric_by_cases(op, lhs, rhs, results))
    }

    fn numeric_by_cases(&mut self, op: ArithOp, lhs: Val, rhs: Val, results: TagSet) -> Flow<Val> {
        if op.is_bitwise() {
            let (a, b) = (self.exact_int(lhs)?, self.exact_int(rhs)?);
            return self.on_ints(op, a.word(), b.word());
        }
        let on_floats = |lifter: &mut Self| {
            let (a, b) = (lifter.emit.float_of(lhs), lifter.emit.float_of(rhs));
            lifter.on_floats(op, a, b)
        };
        if matches!(op, ArithOp::Div | ArithOp::Pow) {
            return on_floats(self);
        }
        let are_ints = self.are_both_ints(lhs, rhs);
        match results {
            _ if self.emit.as_bool(are_ints).is_some() => {}
            TagSet::INT => {
                let (a, b) = (self.expect_tag(lhs, Tag::Int)?, self.expect_tag(rhs, Tag::Int)?);
                return self.on_ints(op, a.word(), b.word());
            }
            TagSet::FLOAT => {
                self.guard_not(are_ints, Reason::Type)?;
                return on_floats(self);
            }
            _ => {}
        }
        self.choose(are_ints, 0.5, |lifter| lifter.on_ints(op, lhs.word(), rhs.word()), on_floats)
    }

    fn on_ints(&mut self, op: ArithOp, a: NodeId, b: NodeId) -> Flow<Val> {
        let result = match op {
            ArithOp::Add => self.emit.add(a, b),
            ArithOp::Sub => self.emit.sub(a, b),
            ArithOp::Mul => self.emit.mul(a, b),
            ArithOp::Mod | ArithOp::IDiv => {
                let is_defined = self.emit.ne(b, 0);
                let proof = self.guard(is_defined, Reason::Error)?;
                self.emit.divide(
                    if op == ArithOp::Mod { Op::FloorMod } else { Op::FloorDiv },
                    a,
                    b,
                    proof.as_slice(),
                )
            }
            ArithOp::BAnd => self.emit.and(a, b),
            ArithOp::BOr => self.emit.or(a, b),
            ArithOp::BXor => self.emit.xor(a, b),
            ArithOp::Shl | ArithOp::Shr => self.shift(op == ArithOp::Shl, a, b)?,
            ArithOp::Neg => self.emit.sub(0, a),
            ArithOp::BNot => self.emit.xor(a, -1),
            ArithOp::Div | ArithOp::Pow => unreachable!("they work on floats"),
        };
        Ok(self.emit.int_val(result))
    }

    /// A negative count shifts the other way, and one of 64 or more gives zero.
    fn shift(&mut self, is_left: bool, value: NodeId, count: NodeId) -> Flow<NodeId> {
        let shift = |lifter: &mut Self, is_left, count| {
            if is_left { lifter.emit.shl(value, count) } else { lifter.emit.shr_u(value, count) }
        };
        let (is_small, forwards) = (self.emit.lt_u(count, 64), shift(self, is_left, count));
        if self.emit.as_int(count).is_none() && self.guess().may_assume(Reason::Step) {
            self.guard(is_small, Reason::Step)?;
            return Ok(forwards);
        }
        let opposite = self.emit.sub(0, count);
        let (is_small_opposite, backwards) = (self.emit.lt_u(opposite, 64), shift(self, !is_left, opposite));
        let otherwise = self.emit.select(is_small_opposite, backwards, 0);
        Ok(self.emit.select(is_small, forwards, otherwise))
    }

    fn on_floats(&mut self, op: ArithOp, a: NodeId, b: NodeId) -> Flow<Val> {
        let result = match op {
            ArithOp::Add => self.emit.fadd(a, b),
            ArithOp::Sub => self.emit.fsub(a, b),
            ArithOp::Mul => self.emit.fmul(a, b),
            ArithOp::Div => self.emit.fdiv(a, b),
            ArithOp::IDiv => {
                let quotient = self.emit.fdiv(a, b);
                self.emit.ffloor(quotient)
            }
            ArithOp::Mod => return self.float_mod(a, b),
            ArithOp::Pow if self.emit.as_float(b) == Some(2.0) => self.emit.fmul(a, a),
            ArithOp::Pow => self.emit.call_pure(helpers::FLOAT_POW, (a, b)),
            ArithOp::Neg => self.emit.fneg(a),
            _ => unreachable!("{op:?} works on integers"),
        };
        Ok(self.emit.float_val(result))
    }

    /// `a - floor(a / b) * b` is exact for natural numbers that are small enough, and for any such
    /// `a` if `b` is a power of two. With such a `b`, a positive result is right for any `a` at all.
    /// That is much quicker than `fmod`.
    fn float_mod(&mut self, a: NodeId, b: NodeId) -> Flow<Val> {
        let is_power_of_two = self.emit.as_float(b).is_some_and(|b| b >= 1.0 && b.to_bits() << 12 == 0);
        let mut is_exact = self.emit.bool(true);
        for (operand, least) in [(a, 0.0f64), (b, 1.0)] {
            // As unsigned words, floats from zero up are in order, and all others come after them.
            let bits = self.emit.float_to_bits(operand);
            let above_least = self.emit.sub(bits, least.to_bits());
            let is_in_range = self.emit.lt_u(above_least, (EXACT_LIMIT / 2.0).to_bits() - least.to_bits());
            is_exact = self.emit.bool_and(is_exact, is_in_range);
            if !is_power_of_two && self.emit.graph().op(operand) != Op::IntToFloat {
                let floor = self.emit.ffloor(operand);
                let is_integral = self.emit.feq(floor, operand);
                is_exact = self.emit.bool_and(is_exact, is_integral);
            }
        }
        let quotient = self.emit.fdiv(a, b);
        let quotient = self.emit.ffloor(quotient);
        let multiple = self.emit.fmul(quotient, b);
        let remainder = self.emit.fsub(a, multiple);
        if is_power_of_two {
            let zero = self.emit.float(0.0);
            let is_positive = self.emit.flt(zero, remainder);
            is_exact = self.emit.bool_or(is_positive, is_exact);
        }
        let quickly = |lifter: &mut Self| Ok(lifter.emit.float_val(remainder));
        self.choose(is_exact, LIKELY, quickly, |lifter| {
            let remainder = lifter.emit.call_pure(helpers::FLOAT_MOD, (a, b));
            Ok(lifter.emit.float_val(remainder))
        })
    }

    /// A number as an integer, after a guard that it has an exact one.
    pub(super) fn exact_int(&mut self, number: Val) -> Flow<Val> {
        self.either_tag(
            (number, TagSet::INT),
            0.5,
            |_, int| Ok(int),
            |lifter, float| {
                let float = lifter.emit.float_of(float);
                // Adding this leaves an integer of moderate size in the low bits, and rounds anything else.
                const SHIFTER: f64 = (3u64 << 51) as f64;
                let shifter = lifter.emit.float(SHIFTER);
                let shifted = lifter.emit.fadd(float, shifter);
                let bits = lifter.emit.float_to_bits(shifted);
                // Taking only those bits keeps it so small that converting it back is exact.
                let raised = lifter.emit.shl(bits, 13);
                let int = lifter.emit.shr_s(raised, 13);
                let back = lifter.emit.int_to_float(int);
                let is_exact = lifter.emit.feq(back, float);
                lifter.guard(is_exact, Reason::Range)?;
                Ok(lifter.emit.int_val(int))
            },
        )
    }

    /// A float that has been rounded, as an integer, after a guard that it is in range.
    pub(super) fn integral_float_to_int(&mut self, float: NodeId) -> Flow<Val> {
        let (magnitude, limit) = (self.emit.fabs(float), self.emit.float(-(i64::MIN as f64)));
        let fits = self.emit.flt(magnitude, limit);
        self.guard(fits, Reason::Range)?;
        let int = self.emit.float_to_int(float);
        Ok(self.emit.int_val(int))
    }
}
