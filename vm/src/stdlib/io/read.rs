//! The formats of `read` and `lines`.

use std::io;

use super::stream::Stream;
use crate::heap::OutOfMemory;
use crate::number;
use crate::stdlib::buffer::Buffer;
use crate::{Call, Throw, Value, Vm};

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

impl From<OutOfMemory> for ReadError {
    fn from(error: OutOfMemory) -> Self {
        Self::Lua(error.into())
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
    pub(super) fn parse(call: &mut Call<'_>, value: Value, index: usize) -> Result<Self, Throw> {
        let problem = match (value.as_number(), value.as_str()) {
            (Some(number), _) => match number.to_int() {
                Some(count) => return Ok(Self::Count(count.try_into().map_err(|_| OutOfMemory)?)),
                None => "number has no integer representation".to_owned(),
            },
            // Before 5.3, formats began with `*`.
            (_, Some(name)) => match name.as_bytes().strip_prefix(b"*").unwrap_or(name.as_bytes()).first() {
                Some(b'l') => return Ok(Self::DEFAULT),
                Some(b'L') => return Ok(Self::Line { keep_end: true }),
                Some(b'n') => return Ok(Self::Number),
                Some(b'a') => return Ok(Self::All),
                _ => "invalid format".to_owned(),
            },
            _ => format!("string expected, got {}", call.type_name_of(value)),
        };
        Err(call.bad_arg(index, problem))
    }

    /// Nil if there is nothing of this format to read.
    #[inline]
    pub(super) fn read(self, vm: &mut Vm, stream: &mut Stream) -> Result<Value, ReadError> {
        match self {
            Self::Number => read_number(vm, stream),
            Self::All => Ok(read_all(vm, stream)?.finish(vm)?.into()),
            _ if stream.fill()?.is_empty() => Ok(Value::NIL),
            Self::Line { keep_end } => read_until(vm, stream, |chunk| {
                memchr::memchr(b'\n', chunk).map(|end| (end + usize::from(keep_end), end + 1))
            }),
            Self::Count(mut count) => read_until(vm, stream, |chunk| match count.checked_sub(chunk.len()) {
                None | Some(0) => Some((count, count)),
                Some(rest) => {
                    count = rest;
                    None
                }
            }),
        }
    }
}

pub(super) fn read_all(vm: &mut Vm, stream: &mut Stream) -> Result<Buffer, ReadError> {
    let mut buffer = Buffer::take(vm);
    while !stream.fill()?.is_empty() {
        take_buffered(vm, stream, &mut buffer)?;
    }
    Ok(buffer)
}

/// Moves all that was read ahead into `buffer`.
fn take_buffered(vm: &mut Vm, stream: &mut Stream, buffer: &mut Buffer) -> Result<(), Throw> {
    buffer.add(vm, stream.buffered())?;
    stream.consume(stream.buffered().len());
    vm.check_interrupt()
}

/// Reads up to the end of the file, or until `find_end` says how much of a chunk to keep and to consume.
#[inline]
fn read_until(
    vm: &mut Vm,
    stream: &mut Stream,
    mut find_end: impl FnMut(&[u8]) -> Option<(usize, usize)>,
) -> Result<Value, ReadError> {
    let mut buffer = Buffer::take(vm);
    loop {
        let chunk = stream.fill()?;
        let end = if chunk.is_empty() { Some((0, 0)) } else { find_end(chunk) };
        if let Some((kept, consumed)) = end {
            let kept = &chunk[..kept];
            let string =
                if buffer.is_empty() { vm.new_string(kept) } else { vm.join_strings(&[&buffer, kept]) };
            stream.consume(consumed);
            buffer.give_back(vm);
            return Ok(string?.into());
        }
        take_buffered(vm, stream, &mut buffer)?;
    }
}

/// Consumes the longest text that could begin a numeral, whether or not it turns out to be one.
fn read_number(vm: &mut Vm, stream: &mut Stream) -> Result<Value, ReadError> {
    while stream.fill()?.first().is_some_and(|&byte| number::is_space(byte)) {
        stream.consume(1);
        vm.check_interrupt()?;
    }
    let mut numeral = Numeral { stream, text: [0; _], length: 0, too_long: false };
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

struct Numeral<'a> {
    stream: &'a mut Stream,
    text: [u8; MAX_NUMERAL],
    length: usize,
    too_long: bool,
}

impl Numeral<'_> {
    #[inline]
    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> io::Result<bool> {
        let Some(byte) = self.stream.fill()?.first().copied().filter(wanted) else { return Ok(false) };
        self.too_long = self.length == MAX_NUMERAL;
        if !self.too_long {
            self.text[self.length] = byte;
            self.length += 1;
            self.stream.consume(1);
        }
        Ok(!self.too_long)
    }

    #[inline]
    fn take_one(&mut self, choices: &[u8]) -> io::Result<bool> {
        self.take(|byte| choices.iter().any(|choice| choice == byte))
    }

    fn take_digits(&mut self, is_hex: bool) -> io::Result<bool> {
        let start = self.length;
        while self.take(|byte| byte.is_ascii_digit() || is_hex && byte.is_ascii_hexdigit())? {}
        Ok(self.length > start)
    }
}
