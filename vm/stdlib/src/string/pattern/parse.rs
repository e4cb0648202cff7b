//! Pattern text to a list of items.
//!
//! A fault in the text becomes the last item, because Lua reports it only when a match gets that far.

use moontide_bytecode::Allowance;
use smallvec::SmallVec;

use super::set::ByteSet;
use super::{Item, MAX_CAPTURES, PatternError, Repeat, SPECIAL, Strategy, memory};

/// Few patterns have more.
const USUAL_ITEMS: usize = 6;
const STEPS_PER_CHECK: usize = 1024;

pub(super) struct Parsed {
    pub items: Vec<Item>,
    pub captures: usize,
    /// A bit for each capture that is never closed.
    pub unfinished: u32,
    /// A bit for each `()`.
    pub positions: u32,
}

pub(super) fn parse(text: &[u8], allowance: Allowance<'_>) -> Parsed {
    let items = Vec::with_capacity(text.len().min(USUAL_ITEMS));
    let parsed = Parsed { items, captures: 0, unfinished: 0, positions: 0 };
    let mut parser = Parser { text, rest: text, parsed, allowance, steps: 0 };
    while !parser.rest.is_empty() {
        if let Err(error) = parser.item() {
            parser.parsed.items.push(Item::Malformed(error));
            break;
        }
    }
    parser.parsed
}

struct Parser<'a> {
    text: &'a [u8],
    rest: &'a [u8],
    parsed: Parsed,
    allowance: Allowance<'a>,
    /// How many items and members of sets have been read.
    steps: usize,
}

impl<'a> Parser<'a> {
    fn step(&mut self) -> Result<(), PatternError> {
        self.steps += 1;
        let may_go_on = !self.steps.is_multiple_of(STEPS_PER_CHECK)
            || (self.allowance)(memory(&self.parsed.items, self.text));
        if may_go_on { Ok(()) } else { Err(PatternError::Interrupted) }
    }

    fn item(&mut self) -> Result<(), PatternError> {
        self.step()?;
        // Of a run of ordinary bytes, only the last may have a quantifier.
        let ordinary = self.rest.iter().take_while(|&&byte| byte != b')' && !SPECIAL.contains(byte)).count();
        if ordinary > 1 {
            self.push_literal(&self.rest[..ordinary - 1]);
            self.rest = &self.rest[ordinary - 1..];
        }
        let (item, rest) = match *self.rest {
            [b'(', b')', ref rest @ ..] => {
                let index = self.new_capture()?;
                self.parsed.positions |= 1 << index;
                (Item::Open(index), rest)
            }
            [b'(', ref rest @ ..] => {
                let index = self.new_capture()?;
                self.parsed.unfinished |= 1 << index;
                (Item::Open(index), rest)
            }
            [b')', ref rest @ ..] => {
                let innermost = self.parsed.unfinished.checked_ilog2().ok_or(PatternError::UnmatchedClose)?;
                self.parsed.unfinished ^= 1 << innermost;
                (Item::Close(innermost as u8), rest)
            }
            [b'$'] => (Item::End, &[][..]),
            [b'%', b'b', open, close, ref rest @ ..] => (Item::Balanced { open, close }, rest),
            [b'%', b'b', ..] => return Err(PatternError::BalanceArguments),
            [b'%', b'f', b'[', ref rest @ ..] => {
                let (set, rest) = self.bracketed(rest)?;
                (Item::Frontier(set), rest)
            }
            [b'%', b'f', ..] => return Err(PatternError::FrontierSet),
            [b'%', digit @ b'0'..=b'9', ref rest @ ..] => (self.back_reference(digit - b'0')?, rest),
            _ => return self.class_item(),
        };
        self.parsed.items.push(item);
        self.rest = rest;
        Ok(())
    }

    fn new_capture(&mut self) -> Result<u8, PatternError> {
        if self.parsed.captures == MAX_CAPTURES {
            return Err(PatternError::TooManyCaptures);
        }
        self.parsed.captures += 1;
        Ok(self.parsed.captures as u8 - 1)
    }

    fn back_reference(&self, number: u8) -> Result<Item, PatternError> {
        let Parsed { captures, unfinished, positions, .. } = self.parsed;
        match number.checked_sub(1).filter(|&index| usize::from(index) < captures) {
            // A position has no text, so nothing equals it.
            Some(index) if positions >> index & 1 != 0 => Ok(Item::One(ByteSet::EMPTY)),
            Some(index) if unfinished >> index & 1 == 0 => Ok(Item::BackReference(index)),
            _ => Err(PatternError::CaptureIndex(number)),
        }
    }

    /// A single-byte class and its quantifier, if any.
    fn class_item(&mut self) -> Result<(), PatternError> {
        let (set, rest) = match *self.rest {
            [] | [b'%'] => return Err(PatternError::EndsWithEscape),
            [b'%', letter, ref rest @ ..] => (ByteSet::escape(letter), rest),
            [b'[', ref rest @ ..] => self.bracketed(rest)?,
            [b'.', ref rest @ ..] => (ByteSet::ALL, rest),
            [byte, ref rest @ ..] => (ByteSet::single(byte), rest),
        };
        let repeat = |min, strategy| Item::Repeat(Repeat::new(set, min, strategy));
        let item = match rest.first() {
            Some(b'*') => repeat(0, Strategy::Longest),
            Some(b'+') => repeat(1, Strategy::Longest),
            Some(b'-') => repeat(0, Strategy::Shortest),
            Some(b'?') => Item::Optional { set, backtracks: true },
            _ => {
                match set.only_member() {
                    Some(byte) => self.push_literal(&[byte]),
                    None => self.parsed.items.push(Item::One(set)),
                }
                self.rest = rest;
                return Ok(());
            }
        };
        self.parsed.items.push(item);
        self.rest = &rest[1..];
        Ok(())
    }

    fn push_literal(&mut self, text: &[u8]) {
        match self.parsed.items.last_mut() {
            Some(Item::Literal(bytes)) => bytes.extend_from_slice(text),
            _ => self.parsed.items.push(Item::Literal(SmallVec::from_slice(text))),
        }
    }

    /// Reads a set from just after its `[`, and returns it with the text after its `]`.
    fn bracketed(&mut self, text: &'a [u8]) -> Result<(ByteSet, &'a [u8]), PatternError> {
        let (negated, text) = text.strip_prefix(b"^").map_or((false, text), |rest| (true, rest));
        // The first byte is a member even if it is `]`.
        let mut close = 0;
        while close == 0 || text.get(close) != Some(&b']') {
            close += if *text.get(close).ok_or(PatternError::MissingBracket)? == b'%' { 2 } else { 1 };
        }
        let mut set = ByteSet::EMPTY;
        let mut members = &text[..close];
        loop {
            self.step()?;
            let (more, rest) = match *members {
                [] => return Ok((if negated { set.complement() } else { set }, &text[close + 1..])),
                [b'%', letter, ref rest @ ..] => (ByteSet::escape(letter), rest),
                // Left over from `[a-%%]`, whose range took the first `%`: it escapes the bracket.
                [b'%'] => (ByteSet::single(b']'), &[][..]),
                [low, b'-', high, ref rest @ ..] => (ByteSet::ranges(&[low, high]), rest),
                [byte, ref rest @ ..] => (ByteSet::single(byte), rest),
            };
            set = set.union(more);
            members = rest;
        }
    }
}
