//! The `..` operator, over any number of operands.

use moontide_bytecode::bytes;
use moontide_bytecode::number::write_number;
use moontide_heap::memory::OutOfMemory;
use moontide_heap::object::Str;
use moontide_heap::value::Value;
use smallvec::SmallVec;

use super::Outcome;
use crate::error::Result;
use crate::machine::Machine;

/// Up to this length, gathering the operands in a buffer is cheaper than listing them.
const MAX_COPIED_TWICE: usize = 512;

impl Machine {
    /// Joins the operands, if all are strings or numbers.
    #[inline]
    pub fn concat_text(&mut self, operands: &[Value]) -> Option<std::result::Result<Str, OutOfMemory>> {
        if let [lhs, rhs] = operands
            && let (Some(lhs), Some(rhs)) = (lhs.as_str(), rhs.as_str())
        {
            return Some(self.heap.join_strings(&[lhs.as_bytes(), rhs.as_bytes()]));
        }
        let mut string_bytes = 0;
        for operand in operands {
            string_bytes += operand.as_str().map(Str::len).or_else(|| operand.as_number().map(|_| 0))?;
        }
        if string_bytes > MAX_COPIED_TWICE {
            return Some(self.concat_long(operands));
        }
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        for operand in operands {
            match operand.as_str() {
                Some(string) => bytes::append(&mut text, string.as_bytes()),
                None => write_number(operand.as_number()?, &mut text),
            }
        }
        let joined = self.heap.new_string(&text);
        self.scratch = text;
        Some(joined)
    }

    #[inline(never)]
    fn concat_long(&mut self, operands: &[Value]) -> std::result::Result<Str, OutOfMemory> {
        let as_string =
            |operand: &Value| operand.as_str().or_else(|| Some(self.number_to_string(operand.as_number()?)));
        let parts: SmallVec<[&[u8]; 8]> = operands.iter().filter_map(as_string).map(Str::as_bytes).collect();
        self.heap.join_strings(&parts)
    }

    pub fn try_concat(&mut self, operands: &[Value]) -> Result<Outcome> {
        if let Some(joined) = self.concat_text(operands) {
            return Ok(Outcome::Done(joined?.into()));
        }
        let slot = self.push(self.operations.concat);
        self.push_all(operands);
        Ok(Outcome::Call(slot))
    }
}
