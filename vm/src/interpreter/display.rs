//! Values as text, the way `tostring` writes them.

use moontide_bytecode::number::{Number, write_number};
use moontide_heap::memory::OutOfMemory;
use moontide_heap::names::Event;
use moontide_heap::object::Str;
use moontide_heap::value::{Unpacked, Value};

use crate::error::Result;
use crate::machine::Machine;

impl Machine {
    #[inline]
    pub(crate) fn number_to_string(&mut self, number: Number) -> Str {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        write_number(number, &mut text);
        let string = self.heap.intern(&text);
        self.scratch = text;
        string
    }

    /// What `tostring` gives. It may call `__tostring`.
    pub(crate) fn display(&mut self, value: Value) -> Result<Str> {
        let handler = self.heap.metamethod(value, Event::ToString);
        if handler.is_nil() {
            return Ok(self.display_plainly(value)?);
        }
        match self.call_one(handler, &[value])? {
            shown if shown.as_str().is_some() || shown.as_number().is_some() => {
                Ok(self.display_plainly(shown)?)
            }
            _ => Err(self.error_at(1, "'__tostring' must return a string")),
        }
    }

    /// What `tostring` gives for a value without `__tostring`.
    #[inline]
    pub fn display_plainly(&mut self, value: Value) -> std::result::Result<Str, OutOfMemory> {
        match value.unpack() {
            Unpacked::Str(string) => Ok(string),
            Unpacked::Int(int) => Ok(self.number_to_string(Number::Int(int))),
            Unpacked::Float(float) => Ok(self.number_to_string(Number::Float(float))),
            Unpacked::Nil => Ok(self.heap.intern("nil")),
            Unpacked::Bool(value) => Ok(self.heap.intern(if value { "true" } else { "false" })),
            _ => self.display_address(value),
        }
    }

    /// Such as "table: 0x5f3a10". Programs use these as keys and identities, so this is hot enough to avoid `format!`.
    fn display_address(&mut self, value: Value) -> std::result::Result<Str, OutOfMemory> {
        let digits: [u8; 16] =
            std::array::from_fn(|index| b"0123456789abcdef"[(value.bits >> (60 - 4 * index)) as usize & 15]);
        let leading_zeros = (value.bits | 1).leading_zeros() as usize / 4;
        let name = self.custom_type_name(value).map_or(value.type_name().as_bytes(), |name| name.as_bytes());
        self.heap.join_strings(&[name, b": 0x", &digits[leading_zeros..]])
    }
}
