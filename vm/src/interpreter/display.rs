//! Values as text, the way `tostring` writes them.

use moontide_bytecode::number::{Number, write_number};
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
        let shown = if handler.is_nil() { value } else { self.call_one(handler, &[value])? };
        match shown.unpack() {
            Unpacked::Str(string) => Ok(string),
            Unpacked::Int(int) => Ok(self.number_to_string(Number::Int(int))),
            Unpacked::Float(float) => Ok(self.number_to_string(Number::Float(float))),
            _ if !handler.is_nil() => Err(self.error_at(1, "'__tostring' must return a string")),
            Unpacked::Nil => Ok(self.heap.intern("nil")),
            Unpacked::Bool(value) => Ok(self.heap.intern(if value { "true" } else { "false" })),
            _ => {
                let text = [self.shown_type(value), format!(": {:#x}", value.bits).as_bytes()].concat();
                Ok(self.heap.new_string(text)?)
            }
        }
    }
}
