//! The two kinds of `for` loop.

use moontide_bytecode::number::Number;
use moontide_heap::object::Intrinsic;
use moontide_heap::profile::Feedback;
use moontide_heap::value::{Tag, Value};

use crate::error::Result;
use crate::machine::Machine;

/// The integer limit that a float stands for, unless the loop can have no iteration.
pub fn int_loop_limit(limit: f64, step: i64) -> Option<i64> {
    const RANGE: std::ops::Range<f64> = i64::MIN as f64..-(i64::MIN as f64);
    let rounded = if step > 0 { limit.floor() } else { limit.ceil() };
    if RANGE.contains(&rounded) {
        Some(rounded as i64)
    } else if limit > 0.0 {
        (step > 0).then_some(i64::MAX)
    } else {
        (step < 0).then_some(i64::MIN)
    }
}

impl Machine {
    /// Makes start, limit and step all integers or all floats. `None` if there is no iteration.
    pub fn prepare_loop(&mut self, [start, limit, step]: [Value; 3]) -> Result<Option<[Value; 3]>> {
        if let (Some(first), Some(stride)) = (start.as_int(), step.as_int()) {
            if stride == 0 {
                return Err(self.runtime_error("'for' step is zero"));
            }
            let last = match self.loop_operand(limit, "limit")? {
                Number::Int(last) => Some(last),
                Number::Float(limit) => int_loop_limit(limit, stride),
            };
            let last = last.filter(|&last| if stride > 0 { first <= last } else { first >= last });
            return Ok(last.map(|last| [start, last.into(), step]));
        }
        let last = self.loop_operand(limit, "limit")?.to_float();
        let stride = self.loop_operand(step, "step")?.to_float();
        let first = self.loop_operand(start, "initial value")?.to_float();
        if stride == 0.0 {
            return Err(self.runtime_error("'for' step is zero"));
        }
        let is_empty = if stride > 0.0 { last < first } else { first < last };
        Ok((!is_empty).then(|| [first.into(), last.into(), stride.into()]))
    }

    fn loop_operand(&mut self, value: Value, what: &str) -> Result<Number> {
        value.to_number().ok_or_else(|| {
            let message =
                [b"bad 'for' ", what.as_bytes(), b" (number expected, got ", self.shown_type(value), b")"]
                    .concat();
            self.runtime_error(message)
        })
    }

    /// One step of a loop over `pairs` or `ipairs`, without a call. `state` is the iterator's state,
    /// the control value and the closing value. Gives the key and value, or `None` if a call is needed.
    #[inline(always)]
    pub(super) fn iterate(
        &self,
        iterator: Intrinsic,
        state: &mut [Value; 3],
        feedback: &Feedback,
    ) -> Option<(Value, Value)> {
        let table = state[0].as_table()?;
        if iterator == Intrinsic::IpairsStep {
            let index = state[1].as_int()?.wrapping_add(1);
            let value = table.get_int(index);
            if !value.is_nil() {
                feedback.see(value.tag);
                return Some((index.into(), value));
            }
            let is_over = !table.has_metatable() || self.index_without_call(table, index.into())?.is_nil();
            return is_over.then_some((Value::NIL, Value::NIL));
        }
        let position = match state[2].tag {
            _ if iterator != Intrinsic::Next => return None,
            Tag::Cursor => state[2].bits,
            Tag::Nil => self.heap.position_after(table, state[1])?,
            _ => return None,
        };
        let Some((key, value, position)) = self.heap.entry_at(table, position) else {
            return Some((Value::NIL, Value::NIL));
        };
        state[2] = Value::cursor(position);
        feedback.see(value.tag);
        Some((key, value))
    }
}
