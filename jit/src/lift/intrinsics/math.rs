//! The `math` library.

use moontide_bytecode::CompareOp;
use moontide_bytecode::number::ArithOp;
use moontide_heap::{Intrinsic, Tag, TagSet};
use moontide_ir::Op;

use super::or_call;
use crate::lift::emit::{Val, helpers};
use crate::lift::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    pub(super) fn unary_math(&mut self, function: Intrinsic, argument: Val) -> Flow<Option<Val>> {
        let number = or_call!(self.assume(argument, TagSet::NUMBER)?);
        let float = self.emit.float_of(number);
        let mut call = |helper| self.emit.call_pure(helper, (float,));
        let result = match function {
            Intrinsic::Sin => call(helpers::SIN),
            Intrinsic::Cos => call(helpers::COS),
            Intrinsic::Tan => call(helpers::TAN),
            Intrinsic::Exp => call(helpers::EXP),
            Intrinsic::Log => call(helpers::LOG),
            Intrinsic::Sqrt => self.emit.fsqrt(float),
            _ => return self.type_keeping_math(function, number),
        };
        Ok(Some(self.emit.float_val(result)))
    }

    /// The functions that treat integers and floats differently.
    fn type_keeping_math(&mut self, function: Intrinsic, number: Val) -> Flow<Option<Val>> {
        if !number.is(Tag::Int) && !self.guess().may_assume(Reason::Range) {
            return Ok(None);
        }
        let on_int = |lifter: &mut Self, int: Val| {
            Ok(match function {
                Intrinsic::Abs => {
                    let (is_negative, negated) =
                        (lifter.emit.lt(int.word(), 0), lifter.emit.sub(0, int.word()));
                    let magnitude = lifter.emit.select(is_negative, negated, int.word());
                    lifter.emit.int_val(magnitude)
                }
                Intrinsic::MathType => lifter.name("integer"),
                _ => int,
            })
        };
        let on_float = |lifter: &mut Self, number: Val| {
            let float = lifter.emit.float_of(number);
            let rounded = match function {
                Intrinsic::Abs => {
                    let magnitude = lifter.emit.fabs(float);
                    return Ok(lifter.emit.float_val(magnitude));
                }
                Intrinsic::MathType => return Ok(lifter.name("float")),
                Intrinsic::ToInteger => return lifter.exact_int(number),
                Intrinsic::Ceil => lifter.emit.fceil(float),
                _ => lifter.emit.ffloor(float),
            };
            lifter.integral_float_to_int(rounded)
        };
        self.either_tag((number, TagSet::INT), 0.5, on_int, on_float).map(Some)
    }

    fn name(&mut self, name: &str) -> Val {
        let name = self.heap.intern(name);
        self.constant(name)
    }

    pub(super) fn extremum(&mut self, is_max: bool, first: Val, rest: &[Val]) -> Flow<Option<Val>> {
        let mut best = or_call!(self.assume(first, TagSet::NUMBER)?);
        for &other in rest {
            let other = or_call!(self.assume(other, TagSet::NUMBER)?);
            let (lhs, rhs) = if is_max { (best, other) } else { (other, best) };
            let is_better = or_call!(self.compare_numbers(CompareOp::Lt, lhs, rhs)?);
            best = match best.tags.single().filter(|_| best.tags == other.tags) {
                Some(Tag::Int) => {
                    let int = self.emit.select(is_better, other.word(), best.word());
                    self.emit.int_val(int)
                }
                Some(_) => {
                    let (new, old) = (self.emit.float_of(other), self.emit.float_of(best));
                    let float = self.emit.select(is_better, new, old);
                    self.emit.float_val(float)
                }
                None => self.choose(is_better, 0.5, |_| Ok(other), |_| Ok(best))?,
            };
        }
        Ok(Some(best))
    }

    pub(super) fn pow(&mut self, base: Val, exponent: Val) -> Flow<Option<Val>> {
        let (base, exponent) =
            (or_call!(self.assume(base, TagSet::NUMBER)?), or_call!(self.assume(exponent, TagSet::NUMBER)?));
        self.numeric(ArithOp::Pow, base, exponent, TagSet::EMPTY).map(Some)
    }

    /// For integers that are not negative, `math.fmod` is `%`.
    pub(super) fn fmod(&mut self, lhs: Val, rhs: Val) -> Flow<Option<Val>> {
        if !lhs.is(Tag::Int) || !rhs.is(Tag::Int) || !self.guess().may_assume(Reason::Range) {
            return Ok(None);
        }
        let (is_natural, is_positive) = (self.emit.le(0, lhs.word()), self.emit.lt(0, rhs.word()));
        self.guard(is_natural, Reason::Range)?;
        let proof = self.guard(is_positive, Reason::Range)?;
        let remainder = self.emit.divide(Op::FloorMod, lhs.word(), rhs.word(), proof.as_slice());
        Ok(Some(self.emit.int_val(remainder)))
    }
}
