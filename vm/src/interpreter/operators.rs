//! Arithmetic, comparison and length on any values, with their metamethods and errors.

use moontide_bytecode::number::{self, ArithError, ArithOp};
use moontide_heap::names::Event;
use moontide_heap::profile::Feedback;
use moontide_heap::table::Table;
use moontide_heap::value::{Tag, Unpacked, Value};

use super::Outcome;
use crate::error::{Culprit, Result, Throw};
use crate::machine::Machine;

/// `lhs < rhs`, or `lhs <= rhs` if `or_equal`, for two numbers or two strings.
#[inline]
pub(crate) fn primitive_less(lhs: Value, rhs: Value, or_equal: bool) -> Option<bool> {
    Some(match (lhs.unpack(), rhs.unpack(), or_equal) {
        (Unpacked::Int(a), Unpacked::Int(b), false) => a < b,
        (Unpacked::Int(a), Unpacked::Int(b), true) => a <= b,
        (Unpacked::Float(a), Unpacked::Float(b), false) => a < b,
        (Unpacked::Float(a), Unpacked::Float(b), true) => a <= b,
        (Unpacked::Int(a), Unpacked::Float(b), false) => number::int_lt_float(a, b),
        (Unpacked::Int(a), Unpacked::Float(b), true) => number::int_le_float(a, b),
        (Unpacked::Float(a), Unpacked::Int(b), false) => number::float_lt_int(a, b),
        (Unpacked::Float(a), Unpacked::Int(b), true) => number::float_le_int(a, b),
        (Unpacked::Str(a), Unpacked::Str(b), false) => a.as_bytes() < b.as_bytes(),
        (Unpacked::Str(a), Unpacked::Str(b), true) => a.as_bytes() <= b.as_bytes(),
        _ => return None,
    })
}

impl Machine {
    /// The call of the first operand's handler for `event`, or else the second's.
    pub(super) fn push_binary_call(&mut self, event: Event, lhs: Value, rhs: Value) -> Option<usize> {
        let handler = [lhs, rhs]
            .into_iter()
            .map(|operand| self.heap.metamethod(operand, event))
            .find(|handler| !handler.is_nil())?;
        Some(self.push_all(&[handler, lhs, rhs]))
    }

    /// A unary operator takes its operand twice.
    pub fn try_arith(&mut self, op: ArithOp, lhs: Value, rhs: Value) -> Result<Outcome> {
        let (Some(a), Some(b)) = (lhs.as_number(), rhs.as_number()) else {
            let call = self.push_binary_call(op.into(), lhs, rhs);
            return call.map(Outcome::Call).ok_or_else(|| self.operand_error(op, lhs, rhs));
        };
        match number::arith(op, a, b) {
            Ok(result) => Ok(Outcome::Done(result.into())),
            Err(ArithError::DivideByZero) => Err(self.runtime_error("attempt to divide by zero")),
            Err(ArithError::ModuloByZero) => Err(self.runtime_error("attempt to perform 'n%0'")),
            Err(ArithError::NoIntegerRepresentation) => match self.push_binary_call(op.into(), lhs, rhs) {
                Some(slot) => Ok(Outcome::Call(slot)),
                None => Err(self.error_about(
                    Culprit::Operand(a.to_int().is_some().into()),
                    "number",
                    " has no integer representation",
                )),
            },
        }
    }

    fn operand_error(&mut self, op: ArithOp, lhs: Value, rhs: Value) -> Throw {
        let operation =
            if op.is_bitwise() { "perform bitwise operation on" } else { "perform arithmetic on" };
        let (value, position) = if lhs.as_number().is_some() { (rhs, 1) } else { (lhs, 0) };
        self.type_error(operation, value, Culprit::Operand(position))
    }

    /// The result counts by its truth.
    pub fn try_equals(&mut self, lhs: Value, rhs: Value) -> Outcome {
        let is_same = lhs.raw_equals(rhs);
        let may_ask = !is_same && self.may_have_equality_handler(lhs, rhs);
        let call = if may_ask { self.push_binary_call(Event::Eq, lhs, rhs) } else { None };
        call.map_or(Outcome::Done(is_same.into()), Outcome::Call)
    }

    /// `lhs < rhs`, or `lhs <= rhs` if `or_equal`. The result counts by its truth.
    pub fn try_less(&mut self, lhs: Value, rhs: Value, or_equal: bool) -> Result<Outcome> {
        if let Some(result) = primitive_less(lhs, rhs, or_equal) {
            return Ok(Outcome::Done(result.into()));
        }
        if let Some(slot) = self.push_binary_call(if or_equal { Event::Le } else { Event::Lt }, lhs, rhs) {
            return Ok(Outcome::Call(slot));
        }
        // Stock builds still take `not (b < a)` where there is no `__le`.
        if or_equal && let Some(slot) = self.push_binary_call(Event::Lt, rhs, lhs) {
            self.stack.insert(slot, self.operations.negate.into());
            return Ok(Outcome::Call(slot));
        }
        let (left, right) = (self.shown_type(lhs), self.shown_type(rhs));
        let message = if left == right {
            [b"attempt to compare two ", left, b" values"].concat()
        } else {
            [b"attempt to compare ", left, b" with ", right].concat()
        };
        Err(self.runtime_error(message))
    }

    /// Whether comparing two values that are not the same might call `__eq`.
    #[inline(always)]
    pub(super) fn may_have_equality_handler(&self, lhs: Value, rhs: Value) -> bool {
        let has_handler = |value| !self.heap.metamethod(value, Event::Eq).is_nil();
        lhs.tag == rhs.tag
            && matches!(lhs.tag, Tag::Table | Tag::Userdata)
            && (has_handler(lhs) || has_handler(rhs))
    }

    /// `#table`, unless it has `__len`.
    #[inline(always)]
    pub(super) fn plain_length(&self, table: Table, feedback: &Feedback) -> Option<i64> {
        if table.has_metatable() {
            feedback.operands().see(Tag::Table, Tag::Table);
            self.heap.metamethod(table, Event::Len).is_nil().then_some(())?;
        }
        feedback.see(Tag::Int);
        Some(table.raw_len())
    }

    pub fn try_length(&mut self, value: Value) -> Result<Outcome> {
        if let Some(string) = value.as_str() {
            return Ok(Outcome::Done((string.len() as i64).into()));
        }
        match (self.heap.metamethod(value, Event::Len), value.as_table()) {
            (handler, _) if !handler.is_nil() => Ok(Outcome::Call(self.push_all(&[handler, value, value]))),
            (_, Some(table)) => Ok(Outcome::Done(table.raw_len().into())),
            _ => Err(self.type_error("get length of", value, Culprit::Operand(0))),
        }
    }
}
