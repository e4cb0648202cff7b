//! Reads the body of a dump. Whether the result makes sense is for the verifier to say.

use super::code::{self, Arg, Args};
use super::{Loaded, kind};
use crate::bytecode::{Capture, Chunk, Closable, Constant, Function, Instr, Local, Template, Upvalue};

pub(super) fn body(bytes: &[u8]) -> Loaded<Chunk> {
    Reader { rest: bytes, strings: Vec::new() }.chunk().ok_or("malformed chunk")
}

struct Reader<'a> {
    rest: &'a [u8],
    strings: Vec<Box<[u8]>>,
}

impl Reader<'_> {
    fn chunk(mut self) -> Option<Chunk> {
        let source = self.optional(Self::bytes)?;
        let functions = self.list(Self::function)?;
        self.rest.is_empty().then_some(Chunk { source, strings: self.strings, functions })
    }

    /// Signed LEB128, which must fit in `T`.
    fn int<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.rest.split_off_first()?;
            if byte < 0x80 {
                let sign_extended = i64::from((byte << 1) as i8 >> 1);
                return (value | sign_extended << shift).try_into().ok();
            }
            value |= i64::from(byte & 0x7f) << shift;
        }
        None
    }

    fn bytes(&mut self) -> Option<Box<[u8]>> {
        let length = self.int::<usize>()?;
        Some(self.rest.split_off(..length)?.into())
    }

    /// Reserves nothing in advance: each item takes a byte at least, so a false length soon fails.
    fn list<T, C: FromIterator<T>>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<C> {
        (0..self.int::<u32>()?).map(|_| read(self)).collect()
    }

    fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.int()? { read(self).map(Some) } else { Some(None) }
    }

    fn string(&mut self) -> Option<u32> {
        let number: u32 = self.int()?;
        if number as usize == self.strings.len() {
            let text = self.bytes()?;
            self.strings.push(text);
        }
        Some(number)
    }

    fn function(&mut self) -> Option<Function> {
        let (params, is_vararg, registers) = (self.int()?, self.int()?, self.int()?);
        let (first_line, last_line): (u32, _) = (self.int()?, self.int()?);
        let mut line = first_line;
        Some(Function {
            params,
            is_vararg,
            registers,
            first_line,
            last_line,
            code: self.list(Self::instruction)?,
            lines: self.list(|reader| {
                line = line.checked_add_signed(reader.int()?)?;
                Some(line)
            })?,
            constants: self.list(Self::constant)?,
            templates: self
                .list(|reader| Some(Template { keys: reader.list(Self::int)?, items: reader.int()? }))?,
            functions: self.list(Self::int)?,
            upvalues: self.list(|reader| {
                let place = if reader.int()? { Capture::Local } else { Capture::Upvalue };
                Some(Upvalue { capture: place(reader.int()?), name: reader.optional(Self::string)? })
            })?,
            locals: self.list(|reader| {
                let name = reader.optional(Self::string)?;
                Some(Local { name, reg: reader.int()?, start: reader.int()?, end: reader.int()? })
            })?,
            closables: self.list(|reader| {
                Some(Closable { reg: reader.int()?, start: reader.int()?, end: reader.int()? })
            })?,
        })
    }

    fn instruction(&mut self) -> Option<Instr> {
        let op = self.int()?;
        let args: Args = self.list(|reader| Arg::from_bits(reader.int()?))?;
        code::decode(op, &args)
    }

    fn constant(&mut self) -> Option<Constant> {
        Some(match self.int()? {
            kind::FALSE => Constant::Bool(false),
            kind::TRUE => Constant::Bool(true),
            kind::INT => Constant::Int(self.int()?),
            kind::FLOAT => Constant::Float(f64::from_bits(self.int::<i64>()? as u64)),
            kind::STRING => Constant::Str(self.string()?),
            _ => return None,
        })
    }
}
