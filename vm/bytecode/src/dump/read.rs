//! Reads the body of a dump. Whether the result makes sense is for the verifier to say.

use super::code::{self, Arg, MAX_ARGS};
use super::{Loaded, kind};
use crate::allowance::Allowance;
use crate::{Capture, Chunk, Closable, Constant, Function, Instr, Local, Strings, Template, Upvalue};

/// How many bytes of list items are made between two looks at the allowance.
const BYTES_PER_CHECK: usize = 64 << 10;

pub(super) fn body(bytes: &[u8], allowance: Allowance<'_>) -> Loaded<Chunk> {
    let reader =
        Reader { rest: bytes, strings: Strings::default(), allowance, held: 0, next_check: BYTES_PER_CHECK };
    reader.chunk().ok_or("malformed chunk")
}

struct Reader<'a> {
    rest: &'a [u8],
    strings: Strings,
    allowance: Allowance<'a>,
    /// The bytes of all list items so far.
    held: usize,
    next_check: usize,
}

impl<'a> Reader<'a> {
    fn chunk(mut self) -> Option<Chunk> {
        let source = self.optional(Self::bytes)?.map(Box::from);
        let functions = self.list(Self::function)?;
        self.rest.is_empty().then_some(Chunk { source, strings: self.strings, functions })
    }

    /// Signed LEB128, which must fit in `T`.
    #[inline(always)]
    fn int<T: TryFrom<i64>>(&mut self) -> Option<T> {
        match *self.rest {
            [byte @ ..0x40, ref rest @ ..] => {
                self.rest = rest;
                i64::from(byte).try_into().ok()
            }
            _ => self.long_int()?.try_into().ok(),
        }
    }

    fn long_int(&mut self) -> Option<i64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.rest.split_off_first()?;
            if byte < 0x80 {
                let sign_extended = i64::from((byte << 1) as i8 >> 1);
                return Some(value | sign_extended << shift);
            }
            value |= i64::from(byte & 0x7f) << shift;
        }
        None
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.int::<usize>()?;
        self.rest.split_off(..length)
    }

    /// Reserves little in advance: each item takes a byte at least, so a false length soon fails.
    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let length = self.int::<u32>()? as usize;
        let mut items = Vec::with_capacity(length.min(BYTES_PER_CHECK / size_of::<T>()));
        for _ in 0..length {
            items.push(read(self)?);
            self.held += size_of::<T>();
            if self.held >= self.next_check {
                self.next_check = self.held + BYTES_PER_CHECK;
                (self.allowance)(self.held + self.strings.memory()).then_some(())?;
            }
        }
        items.shrink_to_fit();
        Some(items)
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
            templates: self.list(Self::template)?,
            functions: self.list(Self::int)?.into(),
            upvalues: self.list(Self::upvalue)?.into(),
            locals: self.list(Self::local)?,
            closables: self.list(Self::closable)?.into(),
        })
    }

    fn template(&mut self) -> Option<Template> {
        Some(Template { keys: self.list(Self::int)?.into(), items: self.int()? })
    }

    fn upvalue(&mut self) -> Option<Upvalue> {
        let place = if self.int()? { Capture::Local } else { Capture::Upvalue };
        Some(Upvalue { capture: place(self.int()?), name: self.optional(Self::string)? })
    }

    fn local(&mut self) -> Option<Local> {
        let name = self.optional(Self::string)?;
        Some(Local { name, reg: self.int()?, start: self.int()?, end: self.int()? })
    }

    fn closable(&mut self) -> Option<Closable> {
        Some(Closable { reg: self.int()?, start: self.int()?, end: self.int()? })
    }

    fn instruction(&mut self) -> Option<Instr> {
        let (op, count): (u8, usize) = (self.int()?, self.int()?);
        let mut args = [Arg::Nil; MAX_ARGS];
        let args = args.get_mut(..count)?;
        for arg in args.iter_mut() {
            *arg = Arg::from_bits(self.int()?)?;
        }
        code::decode(op, args)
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
