//! The formats of `read` and `lines`.

use std::io;

use moontide_bytecode::number;
use moontide_vm::{Buffer, Call, Throw, Value, Vm};

use super::stream::Reader;

/// A longer numeral is not read as a number.
const MAX_NUMERAL: usize = 200;

pub(super) enum ReadError {
    Lua(Throw),
    System(io::Error),
}

impl From<Throw> for ReadError {
    fn from(throw: Throw) -> Self {
        Self::Lua(throw)
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    Line { keep_end: bool },
    Count(usize),
    Number,
    All,
}

impl Format {
    pub(super) const DEFAULT: Self = Self::Line { keep_end: false };

    /// Reads `value`, which errors call argument `index`.
    pub(super) fn parse(call: &Call<'_>, value: Value<'_>, index: usize) -> Result<Self, Throw> {
        let problem = match (value.as_number(), value.as_str()) {
            (Some(number), _) => match number.to_int() {
                Some(count) => return Ok(Self::Count(count.try_into().map_err(|_| Throw::OutOfMemory)?)),
                None => b"number has no integer representation".to_vec(),
            },
            // Before 5.3, formats began with `*`.
            (_, Some(name)) => match name.as_bytes().strip_prefix(b"*").unwrap_or(name.as_bytes()).first() {
                Some(b'l') => return Ok(Self::DEFAULT),
                Some(b'L') => return Ok(Self::Line { keep_end: true }),
                Some(b'n') => return Ok(Self::Number),
                Some(b'a') => return Ok(Self::All),
                _ => b"invalid format".to_vec(),
            },
            _ => [b"string expected, got ", call.shown_type(value)].concat(),
        };
        Err(call.bad_arg(index, problem))
    }

    /// Nil if there is nothing of this format to read.
    #[inline]
    pub(super) fn read<'a>(self, vm: &'a Vm, reader: &mut Reader<'_>) -> Result<Value<'a>, ReadError> {
        match self {
            Self::Number => read_number(vm, reader),
            Self::All => Ok(read_up_to(vm, reader, usize::MAX)?.finish(vm)?.into()),
            _ if reader.fill()?.is_empty() => Ok(Value::NIL),
            Self::Line { keep_end } => read_line(vm, reader, keep_end),
            Self::Count(count) if count <= reader.buffered().len() => {
                let string = vm.new_string(&reader.buffered()[..count])?;
                reader.consume(count);
                Ok(string.into())
            }
            Self::Count(count) => Ok(read_up_to(vm, reader, count)?.finish(vm)?.into()),
        }
    }
}

/// Reads `limit` bytes, or up to the end of the file. The blocks grow, so a small file takes little memory.
pub(super) fn read_up_to(vm: &Vm, reader: &mut Reader<'_>, limit: usize) -> Result<Buffer, ReadError> {
    const FIRST_BLOCK: usize = 4 << 10;
    const MAX_BLOCK: usize = 256 << 10;
    let mut buffer = Buffer::take(vm);
    loop {
        let block = buffer.len().clamp(FIRST_BLOCK, MAX_BLOCK).min(limit - buffer.len());
        buffer.reserve(vm, block)?;
        if !reader.read_block(&mut buffer, block)? || buffer.len() == limit {
            return Ok(buffer);
        }
        vm.check_interrupt()?;
    }
}

#[inline]
fn read_line<'a>(vm: &'a Vm, reader: &mut Reader<'_>, keep_end: bool) -> Result<Value<'a>, ReadError> {
    let mut buffer = Buffer::take(vm);
    loop {
        let chunk = reader.fill()?;
        let (kept, consumed) = match memchr::memchr(b'\n', chunk) {
            Some(end) => (&chunk[..end + usize::from(keep_end)], end + 1),
            None if chunk.is_empty() => (chunk, 0),
            None => {
                buffer.add(vm, chunk)?;
                reader.consume(reader.buffered().len());
                vm.check_interrupt()?;
                continue;
            }
        };
        // A line that lies within the stream's buffer is copied only once.
        let line = if buffer.is_empty() { vm.new_string(kept) } else { vm.join_strings(&[&buffer, kept]) };
        reader.consume(consumed);
        buffer.give_back(vm);
        return Ok(line?.into());
    }
}

/// Consumes the longest text that could begin a numeral, whether or not it turns out to be one.
fn read_number<'a>(vm: &'a Vm, reader: &mut Reader<'_>) -> Result<Value<'a>, ReadError> {
    while reader.fill()?.first().is_some_and(|&byte| number::is_space(byte)) {
        reader.consume(1);
        vm.check_interrupt()?;
    }
    let mut numeral = Numeral { reader, text: [0; _], length: 0, too_long: false };
    numeral.take_one(b"+-")?;
    let starts_with_zero = numeral.take_one(b"0")?;
    let is_hex = starts_with_zero && numeral.take_one(b"xX")?;
    let mut has_digits = numeral.take_digits(is_hex)? || starts_with_zero && !is_hex;
    if numeral.take_one(b".")? {
        has_digits |= numeral.take_digits(is_hex)?;
    }
    if has_digits && numeral.take_one(if is_hex { b"pP" } else { b"eE" })? {
        numeral.take_one(b"+-")?;
        numeral.take_digits(false)?;
    }
    Ok(number::parse(&numeral.text[..numeral.length]).filter(|_| !numeral.too_long).into())
}

struct Numeral<'a, 'b> {
    reader: &'a mut Reader<'b>,
    text: [u8; MAX_NUMERAL],
    length: usize,
    too_long: bool,
}

impl Numeral<'_, '_> {
    /// Moves the next `count` buffered bytes into the text, as far as they fit. Says whether all did.
    #[inline(always)]
    fn take(&mut self, count: usize) -> bool {
        let fitting = count.min(MAX_NUMERAL - self.length);
        self.text[self.length..][..fitting].copy_from_slice(&self.reader.buffered()[..fitting]);
        self.length += fitting;
        self.reader.consume(fitting);
        self.too_long |= fitting < count;
        fitting == count
    }

    #[inline(always)]
    fn take_one(&mut self, choices: &[u8]) -> io::Result<bool> {
        let is_wanted =
            self.reader.fill()?.first().is_some_and(|byte| choices.iter().any(|choice| choice == byte));
        Ok(is_wanted && self.take(1))
    }

    #[inline(always)]
    fn take_digits(&mut self, is_hex: bool) -> io::Result<bool> {
        let start = self.length;
        loop {
            let chunk = self.reader.fill()?;
            let is_digit = |byte: &&u8| byte.is_ascii_digit() || is_hex && byte.is_ascii_hexdigit();
            let count = chunk.iter().take_while(is_digit).count();
            let may_go_on = count != 0 && count == chunk.len();
            if !self.take(count) || !may_go_on {
                return Ok(self.length > start);
            }
        }
    }
}
