//! Arithmetic and bitwise operators.

use moontide_bytecode::number::{self, ArithOp};
use moontide_heap::{Tag, TagSet};
use moontide_ir::{NodeId, Op};

use super::paths::LIKELY;
use super::value::{Payload, Val};
use super::{Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;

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
        let needs_conversion =
            op.is_bitwise() && !(lhs.is(Tag::Int) && rhs.is(Tag::Int)) && !self.may_assume(Reason::Range);
        if needs_conversion || !are_numbers && (has_other || !may_be_numbers || !self.trusts_profile()) {
            return self.arithmetic_on_anything(
                op,
                lhs,
                rhs,
                may_be_numbers && !needs_conversion && !plain.is_empty(),
            );
        }
        let narrow = |lifter: &mut Self, val: Val, mixed: TagSet| {
            let seen = plain.union(mixed);
            let is_usable = val.tags.overlaps(seen) && lifter.trusts_profile();
            lifter.expect(
                val,
                if is_usable && !val.is_number() { seen } else { TagSet::NUMBER },
                Reason::Type,
            )
        };
        // The constant of a swapped instruction was profiled on the other side.
        let mixed = mixed.0.union(mixed.1);
        let (lhs, rhs) = (narrow(self, lhs, mixed)?, narrow(self, rhs, mixed)?);
        self.numeric(op, self.refined(lhs), rhs, if self.trusts_profile() { results } else { TagSet::EMPTY })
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
                lifter.operate(helper!(arith), &[lhs, rhs], Some(op as usize), TagSet::EMPTY)
            })
        };
        if !expects_numbers || op.is_bitwise() {
            return general(self);
        }
        let (left, right) = (self.has_tag_in(lhs, TagSet::NUMBER), self.has_tag_in(rhs, TagSet::NUMBER));
        let are_numbers = self.b.bool_and(left, right);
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
        let (left, right) = (self.has_tag_in(lhs, TagSet::INT), self.has_tag_in(rhs, TagSet::INT));
        self.b.bool_and(left, right)
    }

    /// One test for both, since the two tags of numbers share no bit.
    fn both_numbers_have(&mut self, tag: Tag, lhs: Val, rhs: Val) -> NodeId {
        const { assert!(Tag::Int as u8 & Tag::Float as u8 == 0) };
        let bits = self.or(lhs.tag, rhs.tag);
        self.eq(bits, tag)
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
            let (a, b) = (lifter.b.bits_to_float(lhs.word()), lifter.b.bits_to_float(rhs.word()));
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
            let (a, b) = (lifter.float_of(lhs), lifter.float_of(rhs));
            lifter.on_floats(op, a, b)
        };
        if matches!(op, ArithOp::Div | ArithOp::Pow) {
            return on_floats(self);
        }
        let are_ints = self.are_both_ints(lhs, rhs);
        match results {
            _ if self.b.as_bool(are_ints).is_some() => {}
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
            ArithOp::Add => self.add(a, b),
            ArithOp::Sub => self.sub(a, b),
            ArithOp::Mul => self.b.mul(a, b),
            ArithOp::Mod | ArithOp::IDiv => {
                let is_defined = self.ne(b, 0);
                let proof = self.guard(is_defined, Reason::Error)?;
                self.b.divide(
                    if op == ArithOp::Mod { Op::FloorMod } else { Op::FloorDiv },
                    a,
                    b,
                    proof.as_slice(),
                )
            }
            ArithOp::BAnd => self.and(a, b),
            ArithOp::BOr => self.or(a, b),
            ArithOp::BXor => self.xor(a, b),
            ArithOp::Shl | ArithOp::Shr => self.shift(op == ArithOp::Shl, a, b)?,
            ArithOp::Neg => self.sub(0, a),
            ArithOp::BNot => self.xor(a, -1),
            ArithOp::Div | ArithOp::Pow => unreachable!("they work on floats"),
        };
        Ok(self.int_val(result))
    }

    /// A negative count shifts the other way, and one of 64 or more gives zero.
    fn shift(&mut self, is_left: bool, value: NodeId, count: NodeId) -> Flow<NodeId> {
        let shift = |lifter: &mut Self, is_left, count| {
            if is_left { lifter.shl(value, count) } else { lifter.shr_u(value, count) }
        };
        let (is_small, forwards) = (self.lt_u(count, 64), shift(self, is_left, count));
        if self.b.as_int(count).is_none() && self.may_assume(Reason::Step) {
            self.guard(is_small, Reason::Step)?;
            return Ok(forwards);
        }
        let opposite = self.sub(0, count);
        let (is_small_opposite, backwards) = (self.lt_u(opposite, 64), shift(self, !is_left, opposite));
        let otherwise = self.select(is_small_opposite, backwards, 0);
        Ok(self.select(is_small, forwards, otherwise))
    }

    fn on_floats(&mut self, op: ArithOp, a: NodeId, b: NodeId) -> Flow<Val> {
        let result = match op {
            ArithOp::Add => self.b.fadd(a, b),
            ArithOp::Sub => self.b.fsub(a, b),
            ArithOp::Mul => self.b.fmul(a, b),
            ArithOp::Div => self.b.fdiv(a, b),
            ArithOp::IDiv => {
                let quotient = self.b.fdiv(a, b);
                self.b.ffloor(quotient)
            }
            ArithOp::Mod => return self.float_mod(a, b),
            ArithOp::Pow if self.b.as_float(b) == Some(2.0) => self.b.fmul(a, a),
            ArithOp::Pow => self.b.pure_call(helper!(float_pow) as u64, &[a, b]),
            ArithOp::Neg => self.b.fneg(a),
            _ => unreachable!("{op:?} works on integers"),
        };
        Ok(self.float_val(result))
    }

    /// `a - floor(a / b) * b` is exact for natural numbers that are small enough, and for any such
    /// `a` if `b` is a power of two. That is much quicker than `fmod`.
    fn float_mod(&mut self, a: NodeId, b: NodeId) -> Flow<Val> {
        let is_power_of_two = self.b.as_float(b).is_some_and(|b| b >= 1.0 && b.to_bits() << 12 == 0);
        let mut is_exact = self.b.bool(true);
        for (operand, least) in [(a, 0.0f64), (b, 1.0)] {
            // As unsigned words, floats from zero up are in order, and all others come after them.
            let bits = self.b.float_to_bits(operand);
            let above_least = self.sub(bits, least.to_bits());
            let is_in_range = self.lt_u(above_least, (EXACT_LIMIT / 2.0).to_bits() - least.to_bits());
            is_exact = self.b.bool_and(is_exact, is_in_range);
            if !is_power_of_two && self.b.graph().op(operand) != Op::IntToFloat {
                let floor = self.b.ffloor(operand);
                let is_integral = self.b.feq(floor, operand);
                is_exact = self.b.bool_and(is_exact, is_integral);
            }
        }
        let quickly = |lifter: &mut Self| {
            let quotient = lifter.b.fdiv(a, b);
            let quotient = lifter.b.ffloor(quotient);
            let multiple = lifter.b.fmul(quotient, b);
            let remainder = lifter.b.fsub(a, multiple);
            Ok(lifter.float_val(remainder))
        };
        self.choose(is_exact, LIKELY, quickly, |lifter| {
            let remainder = lifter.b.pure_call(helper!(float_mod) as u64, &[a, b]);
            Ok(lifter.float_val(remainder))
        })
    }

    /// A number as an integer, after a guard that it has an exact one.
    pub(super) fn exact_int(&mut self, number: Val) -> Flow<Val> {
        self.either_tag(
            (number, TagSet::INT),
            0.5,
            |_, int| Ok(int),
            |lifter, float| {
                let float = lifter.float_of(float);
                // Adding this leaves an integer of moderate size in the low bits, and rounds anything else.
                const SHIFTER: f64 = (3u64 << 51) as f64;
                let shifter = lifter.b.float(SHIFTER);
                let shifted = lifter.b.fadd(float, shifter);
                let bits = lifter.b.float_to_bits(shifted);
                // Taking only those bits keeps it so small that converting it back is exact.
                let raised = lifter.shl(bits, 13);
                let int = lifter.shr_s(raised, 13);
                let back = lifter.b.int_to_float(int);
                let is_exact = lifter.b.feq(back, float);
                lifter.guard(is_exact, Reason::Range)?;
                Ok(lifter.int_val(int))
            },
        )
    }

    /// A float that has been rounded, as an integer, after a guard that it is in range.
    pub(super) fn integral_float_to_int(&mut self, float: NodeId) -> Flow<Val> {
        let (magnitude, limit) = (self.b.fabs(float), self.b.float(-(i64::MIN as f64)));
        let fits = self.b.flt(magnitude, limit);
        self.guard(fits, Reason::Range)?;
        let int = self.b.float_to_int(float);
        Ok(self.int_val(int))
    }
}
