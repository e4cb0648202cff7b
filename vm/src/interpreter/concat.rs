//! The `..` operator, over any number of operands.

use smallvec::SmallVec;

use super::{Continuation, Outcome, Step};
use crate::error::{Culprit, Result};
use crate::heap::OutOfMemory;
use crate::host::write_number;
use crate::names::Event;
use crate::object::Str;
use crate::value::{Tag, Value};
use crate::vm::Vm;

#[inline(always)]
fn is_text(value: &Value) -> bool {
    matches!(value.tag, Tag::Str | Tag::Int | Tag::Float)
}

impl Vm {
    /// Joins the operands, if all are strings or numbers.
    #[inline]
    pub fn concat_text(&mut self, operands: &[Value]) -> Option<std::result::Result<Str, OutOfMemory>> {
        if let [lhs, rhs] = operands
            && let (Some(lhs), Some(rhs)) = (lhs.as_str(), rhs.as_str())
        {
            return Some(self.join_strings(&[lhs.as_bytes(), rhs.as_bytes()]));
        }
        operands.iter().all(is_text).then(|| {
            let mut digits = std::mem::take(&mut self.scratch);
            digits.clear();
            let mut ends = SmallVec::<[usize; 8]>::new();
            for number in operands.iter().filter_map(|operand| operand.as_number()) {
                write_number(number, &mut digits);
                ends.push(digits.len());
            }
            let (mut ends, mut start) = (ends.into_iter(), 0);
            let mut next_number =
                || ends.next().map_or(&[][..], |end| &digits[std::mem::replace(&mut start, end)..end]);
            let parts: SmallVec<[&[u8]; 8]> = operands
                .iter()
                .map(|operand| operand.as_str().map_or_else(&mut next_number, Str::as_bytes))
                .collect();
            let joined = self.join_strings(&parts);
            drop(parts);
            self.scratch = digits;
            joined
        })
    }

    pub fn try_concat(&mut self, operands: &[Value]) -> Result<Outcome> {
        if let Some(joined) = self.concat_text(operands) {
            return Ok(Outcome::Done(joined?.into()));
        }
        let slot = self.push(Continuation::Concat.as_callee());
        self.push_all(operands);
        Ok(Outcome::Call(slot))
    }

    /// Joins the operands in the newest frame from the right, until it is done or needs `__concat`.
    pub(super) fn continue_concat(&mut self) -> Result<Step> {
        let base = self.stack.frame().base as usize;
        let texts = self.slots_from(base).iter().rev().take_while(|value| is_text(value)).count();
        if texts >= 2 {
            let first = self.stack.top - texts;
            let operands = self.slots_from(first).to_vec();
            let joined = self.concat_text(&operands).transpose()?;
            self.stack.top = first;
            self.push(joined);
        }
        let &[.., lhs, rhs] = self.slots_from(base) else { return self.return_from(base) };
        self.stack.top -= 2;
        let kept = self.stack.top - base;
        self.stack.frame().extra = kept as u32;
        match self.push_binary_call(Event::Concat, lhs, rhs) {
            Some(slot) => Ok(Step::Call(slot as u32)),
            None if is_text(&lhs) => {
                Err(self.type_error("concatenate", rhs, Culprit::Operand(kept as u8 + 1)))
            }
            None => Err(self.type_error("concatenate", lhs, Culprit::Operand(kept as u8))),
        }
    }
}
