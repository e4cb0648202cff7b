//! Comparisons.

use moontide_bytecode::{CompareOp, Comparison, MAX_SHORT_STRING};
use moontide_heap::{Event, Tag, TagSet};
use moontide_ir::NodeId;

use super::arithmetic::EXACT_LIMIT;
use super::emit::layout::STRING_LENGTH;
use super::emit::{BARE, Val, Vm, helpers};
use super::paths::RARE;
use super::{Flow, Lifter};
use crate::reason::Reason;

/// The types whose values may have `__eq`.
const OBJECTS: TagSet = TagSet::of(Tag::Table).with(Tag::Userdata);

impl Lifter<'_> {
    pub(super) fn compare_and_jump(
        &mut self,
        Comparison { op, lhs, rhs, when, .. }: Comparison,
        target: usize,
    ) -> Flow {
        let (lhs, rhs) = (self.get(lhs), self.operand(rhs));
        let (op, lhs, rhs) = if matches!(op, CompareOp::Gt | CompareOp::Ge) {
            (op.mirrored(), rhs, lhs)
        } else {
            (op, lhs, rhs)
        };
        if op == CompareOp::Eq
            && let Some((val, tags)) = self.as_tag_test(lhs, rhs).or_else(|| self.as_tag_test(rhs, lhs))
        {
            return self.jump_on_tag(val, tags, when, target, None);
        }
        let seen = self.feedback().seen();
        self.require_reached(!seen.is_empty() || lhs.is_number() && rhs.is_number())?;
        let primitive = if op == CompareOp::Eq {
            self.plain_equality(lhs, rhs, seen)
        } else {
            self.plain_order(op, lhs, rhs, seen)
        }?;
        if let Some(holds) = primitive {
            let condition = if when { holds } else { self.emit.not(holds) };
            return self.jump_if(condition, target, |_, _, _| {});
        }
        let general =
            |lifter: &mut Self| lifter.operate(helpers::COMPARE, (Vm, [lhs, rhs], op), TagSet::EMPTY);
        let result = match op {
            CompareOp::Eq if lhs.may_be(Tag::Table) => {
                let tags = seen.without(TagSet::of(Tag::Closure)).intersection(
                    if self.guess().may_assume(Reason::Type) { TagSet::ANY } else { TagSet::EMPTY },
                );
                let (lhs, rhs) = self.narrow_operands(lhs, rhs, tags)?;
                if lhs.is(Tag::Table) && rhs.is(Tag::Table) {
                    let is_same = self.emit.eq(lhs.word(), rhs.word());
                    self.choose(
                        is_same,
                        0.1,
                        |lifter| Ok(lifter.constant(true)),
                        |lifter| lifter.binary_metamethod(Event::Eq, lhs, rhs, general),
                    )
                } else {
                    general(self)
                }
            }
            CompareOp::Eq => general(self),
            _ => self.binary_metamethod(
                if op == CompareOp::Lt { Event::Lt } else { Event::Le },
                lhs,
                rhs,
                general,
            ),
        }?;
        // The call cannot be repeated, so neither way may become a guard.
        let jumps_on = if when { result.tags.without(TagSet::FALSY) } else { TagSet::FALSY };
        let condition = self.emit.has_tag_in(result, jumps_on);
        self.when(condition, 0.5, |lifter| lifter.goto(target))
    }

    /// The tags for which `val == other`, if its tag decides: `other` is a boolean, or `val` comes from `type`.
    fn as_tag_test(&self, val: Val, other: Val) -> Option<(Val, TagSet)> {
        let constant = self.as_constant(other)?;
        if other.tags.is_within(BARE) {
            return Some((val, other.tags));
        }
        let (name, subject) =
            (constant.as_str()?, *self.type_names.get(&val.is(Tag::Str).then(|| val.word())?)?);
        let tags = TagSet::ANY.iter().filter(|tag| tag.type_name().as_bytes() == name.as_bytes());
        Some((self.refined(subject), tags.fold(TagSet::EMPTY, TagSet::with)))
    }

    /// The operands with the one tag, or the numeric ones, that the profile has seen.
    fn narrow_operands(&mut self, lhs: Val, rhs: Val, seen: TagSet) -> Flow<(Val, Val)> {
        let is_clear = self.guess().trusts_profile()
            && !seen.is_empty()
            && (seen.single().is_some() || seen == TagSet::NUMBER);
        let mut narrow = |val: Val| {
            if is_clear && val.tags.overlaps(seen) { self.expect(val, seen, Reason::Type) } else { Ok(val) }
        };
        Ok((narrow(lhs)?, narrow(rhs)?))
    }

    /// `lhs < rhs` or `lhs <= rhs`, if no metamethod can be involved.
    fn plain_order(&mut self, op: CompareOp, lhs: Val, rhs: Val, seen: TagSet) -> Flow<Option<NodeId>> {
        let (lhs, rhs) = self.narrow_operands(lhs, rhs, seen)?;
        if lhs.tags == TagSet::STRING && rhs.tags == TagSet::STRING {
            let order = self.emit.call_leaf(helpers::COMPARE_STRINGS, (lhs, rhs));
            return Ok(Some(if op == CompareOp::Lt {
                self.emit.lt(order, 0)
            } else {
                self.emit.le(order, 0)
            }));
        }
        if lhs.is_number() && rhs.is_number() { self.compare_numbers(op, lhs, rhs) } else { Ok(None) }
    }

    /// Compares two numbers, unless that takes an integer too big for a float, which has happened here.
    pub(super) fn compare_numbers(&mut self, op: CompareOp, lhs: Val, rhs: Val) -> Flow<Option<NodeId>> {
        if lhs.is(Tag::Int) && rhs.is(Tag::Int) {
            return Ok(Some(match op {
                CompareOp::Lt => self.emit.lt(lhs.word(), rhs.word()),
                CompareOp::Le => self.emit.le(lhs.word(), rhs.word()),
                _ => self.emit.eq(lhs.word(), rhs.word()),
            }));
        }
        let (a, b) = (self.emit.float_of(lhs), self.emit.float_of(rhs));
        // Rounding is monotonic, so it changes no comparison with a number that is small enough.
        let is_small = |float| self.emit.as_float(float).is_some_and(|float: f64| float.abs() < EXACT_LIMIT);
        if (lhs.may_be(Tag::Int) || rhs.may_be(Tag::Int)) && !is_small(a) && !is_small(b) {
            if !self.guess().may_assume(Reason::Range) {
                return Ok(None);
            }
            for val in [lhs, rhs].into_iter().filter(|val| val.may_be(Tag::Int)) {
                let is_int = self.emit.has_tag_in(val, TagSet::INT);
                let int = self.emit.select(is_int, val.word(), 0);
                let shifted = self.emit.add(int, EXACT_LIMIT as i64);
                let is_exact = self.emit.le_u(shifted, 2 * EXACT_LIMIT as i64);
                self.guard(is_exact, Reason::Range)?;
            }
        }
        Ok(Some(match op {
            CompareOp::Lt => self.emit.flt(a, b),
            CompareOp::Le => self.emit.fle(a, b),
            _ => self.emit.feq(a, b),
        }))
    }

    /// `lhs == rhs`, if no metamethod can be involved.
    fn plain_equality(&mut self, lhs: Val, rhs: Val, seen: TagSet) -> Flow<Option<NodeId>> {
        let (lhs, rhs) = self.narrow_operands(lhs, rhs, seen)?;
        if lhs.tags.intersection(rhs.tags).overlaps(OBJECTS) && !self.heap.is_unused(Event::Eq) {
            if seen.contains(Tag::Closure) || !self.guess().may_assume(Reason::Metatable) {
                return Ok(None);
            }
            for val in [lhs, rhs] {
                self.require_no_metamethod(val, Event::Eq)?;
            }
        }
        self.raw_equality(lhs, rhs, seen).map(Some)
    }

    /// Equality without metamethods. `seen` has the tags to expect, if it is not empty.
    pub(super) fn raw_equality(&mut self, lhs: Val, rhs: Val, seen: TagSet) -> Flow<NodeId> {
        if lhs.is_number()
            && rhs.is_number()
            && let Some(holds) = self.compare_numbers(CompareOp::Eq, lhs, rhs)?
        {
            return Ok(holds);
        }
        let (mut lhs, mut rhs) = (lhs, rhs);
        let has_floats = |lhs: Val, rhs: Val| {
            [(lhs, rhs), (rhs, lhs)]
                .iter()
                .any(|(a, b)| a.may_be(Tag::Float) && b.tags.overlaps(TagSet::NUMBER))
        };
        if has_floats(lhs, rhs)
            && !seen.is_empty()
            && !seen.contains(Tag::Float)
            && self.guess().trusts_profile()
        {
            let others = TagSet::ANY.without(TagSet::FLOAT);
            (lhs, rhs) = (self.expect(lhs, others, Reason::Type)?, self.expect(rhs, others, Reason::Type)?);
        }
        let ask = |lifter: &mut Self| lifter.emit.call_leaf(helpers::RAW_EQUALS, (lhs, rhs));
        let common = lhs.tags.intersection(rhs.tags);
        if has_floats(lhs, rhs) {
            return Ok(ask(self));
        }
        if common.is_empty() {
            return Ok(self.emit.bool(false));
        }
        let (same_tag, a, b) = (self.emit.eq(lhs.tag, rhs.tag), self.emit.bits(lhs), self.emit.bits(rhs));
        let (same_bits, is_bare) =
            (self.emit.eq(a, b), self.emit.has_tag_in(if lhs.tags.overlaps(BARE) { rhs } else { lhs }, BARE));
        let same_payload =
            if common.overlaps(BARE) { self.emit.bool_or(is_bare, same_bits) } else { same_bits };
        let is_identical = self.emit.bool_and(same_tag, same_payload);
        let is_short = |val| {
            self.as_constant(val).and_then(|value| value.as_str()).is_some_and(|string| string.is_short())
        };
        if !common.contains(Tag::Str) || is_short(lhs) || is_short(rhs) {
            return Ok(is_identical);
        }
        // Only long strings can be equal without being the same.
        let answer = self.either_tag(
            (lhs, TagSet::STRING),
            if seen.contains(Tag::Str) { 0.9 } else { RARE },
            |lifter, string| {
                let length = lifter.emit.load(string, STRING_LENGTH);
                let is_long = lifter.emit.lt(MAX_SHORT_STRING, length);
                let slowly = |lifter: &mut Self| {
                    let holds = ask(lifter);
                    Ok(lifter.emit.bool_val(holds))
                };
                lifter.choose(is_long, RARE, slowly, |lifter| Ok(lifter.emit.bool_val(is_identical)))
            },
            |lifter, _| Ok(lifter.emit.bool_val(is_identical)),
        )?;
        Ok(self.emit.has_tag_in(answer, TagSet::of(Tag::True)))
    }
}
