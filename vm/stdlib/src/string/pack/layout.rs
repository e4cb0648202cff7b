//! The format strings of `string.pack` (manual §6.4.2), and its integer encoding.

use super::super::MAX_RESULT;

pub(super) const MAX_INT_SIZE: usize = 16;
const WORD: usize = size_of::<i64>();

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Signed,
    Unsigned,
    Float,
    Double,
    /// A string of exactly the field's size.
    Fixed,
    /// A string after its length. The field's size is that of the length.
    Counted,
    ZeroTerminated,
    /// Takes no value: `x`, `X` and the settings.
    Filler,
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub kind: Kind,
    pub size: usize,
    /// The zeros that align the field.
    pub padding: usize,
    pub little_endian: bool,
}

#[derive(Clone, Copy)]
pub(super) enum LayoutError {
    UnknownOption(u8),
    MissingSize,
    IntSize(u32),
    NothingToAlignTo,
    Alignment,
}

pub(super) struct Layout<'a> {
    rest: &'a [u8],
    little_endian: bool,
    max_alignment: usize,
}

impl<'a> Layout<'a> {
    pub(super) fn new(format: &'a [u8]) -> Self {
        Self { rest: format, little_endian: cfg!(target_endian = "little"), max_alignment: 1 }
    }

    /// The next field, if it is to follow `offset` bytes.
    #[inline(always)]
    pub(super) fn field(&mut self, offset: usize) -> Result<Option<Field>, LayoutError> {
        let Some(letter) = self.letter() else { return Ok(None) };
        let (kind, size) = self.option(letter)?;
        let mut alignment = if kind == Kind::Fixed { 1 } else { size };
        if letter == b'X' {
            alignment = match self.letter().map(|letter| self.option(letter)).transpose()? {
                Some((kind, size @ 1..)) if kind != Kind::Fixed => size,
                _ => return Err(LayoutError::NothingToAlignTo),
            };
        }
        let alignment = alignment.clamp(1, self.max_alignment);
        if !alignment.is_power_of_two() {
            return Err(LayoutError::Alignment);
        }
        let padding = offset.wrapping_neg() & (alignment - 1);
        Ok(Some(Field { kind, size, padding, little_endian: self.little_endian }))
    }

    /// As in C, a zero byte ends the format.
    fn letter(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied().filter(|&letter| letter != 0)
    }

    #[inline(always)]
    fn option(&mut self, letter: u8) -> Result<(Kind, usize), LayoutError> {
        let integer = if letter.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
        Ok(match letter {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'i' | b'I' => (integer, self.int_size(4)?),
            b'l' | b'L' | b'j' | b'J' | b'T' => (integer, WORD),
            b'f' => (Kind::Float, 4),
            b'd' | b'n' => (Kind::Double, 8),
            b's' => (Kind::Counted, self.int_size(WORD)?),
            b'z' => (Kind::ZeroTerminated, 0),
            b'c' => match self.number() {
                Some(size) => (Kind::Fixed, size),
                None => return Err(LayoutError::MissingSize),
            },
            b'x' => (Kind::Filler, 1),
            _ => {
                match letter {
                    b'X' | b' ' => {}
                    b'<' | b'>' => self.little_endian = letter == b'<',
                    b'=' => self.little_endian = cfg!(target_endian = "little"),
                    b'!' => self.max_alignment = self.int_size(WORD)?,
                    _ => return Err(LayoutError::UnknownOption(letter)),
                }
                (Kind::Filler, 0)
            }
        })
    }

    /// Reads digits for as long as the number is sure to stay a valid size.
    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest
            && number.unwrap_or(0) <= (MAX_RESULT - 9) / 10
        {
            number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
            self.rest = rest;
        }
        number
    }

    fn int_size(&mut self, default: usize) -> Result<usize, LayoutError> {
        match self.number().unwrap_or(default) {
            size @ 1..=MAX_INT_SIZE => Ok(size),
            size => Err(LayoutError::IntSize(size as u32)),
        }
    }
}

impl Field {
    /// `int` cut to the field's size, and extended again.
    fn truncate(&self, int: i64) -> i64 {
        let unused = 8 * WORD.saturating_sub(self.size);
        if self.kind == Kind::Signed {
            int << unused >> unused
        } else {
            ((int as u64) << unused >> unused) as i64
        }
    }

    /// What fills the bytes beyond those of a Lua integer.
    fn extension(&self, int: i64) -> u8 {
        if self.kind == Kind::Signed && int < 0 { 0xff } else { 0 }
    }

    pub(super) fn holds(&self, int: i64) -> bool {
        self.truncate(int) == int
    }

    #[inline(always)]
    pub(super) fn encode(&self, int: i64, out: &mut Vec<u8>) {
        // A copy of constant length needs no call.
        let start = out.len();
        out.extend_from_slice(&int.to_le_bytes());
        out.resize(start + self.size, self.extension(int));
        if !self.little_endian {
            out[start..].reverse();
        }
    }

    /// The integer in the field's `bytes`, unless it is too big for Lua.
    #[inline(always)]
    pub(super) fn decode(&self, bytes: &[u8]) -> Option<i64> {
        let append = |int: i64, &byte: &u8| int << 8 | i64::from(byte);
        let extra = bytes.len().saturating_sub(WORD);
        let (int, beyond) = if self.little_endian {
            (bytes.iter().rfold(0, append), &bytes[bytes.len() - extra..])
        } else {
            (bytes.iter().fold(0, append), &bytes[..extra])
        };
        beyond.iter().all(|&byte| byte == self.extension(int)).then(|| self.truncate(int))
    }
}
