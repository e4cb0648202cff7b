//! Removes backtracking that cannot succeed, and finds where a match can start.
//!
//! One backward walk works out, for each item, what the rest of the pattern needs to see next.
//! In `%w+=`, the rest needs `=`, which `%w` never consumed, so giving bytes back is useless.

use memchr::memmem::Finder;

use super::set::{ByteSet, Run};
use super::{Item, MAX_DEPTH, Strategy};

/// A necessary condition for some items to match at a position.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lookahead {
    bytes: ByteSet,
    at_end: bool,
}

impl Lookahead {
    pub(super) const ANYTHING: Self = Self { bytes: ByteSet::ALL, at_end: true };

    fn byte_in(bytes: ByteSet) -> Self {
        Self { bytes, at_end: false }
    }

    fn or_byte_in(self, bytes: ByteSet) -> Self {
        Self { bytes: self.bytes.union(bytes), ..self }
    }

    fn excludes(&self, set: ByteSet) -> bool {
        self.bytes.intersection(set) == ByteSet::EMPTY
    }

    #[inline(always)]
    pub(super) fn admits(&self, subject: &[u8], position: usize) -> bool {
        subject.get(position).map_or(self.at_end, |&byte| self.bytes.contains(byte))
    }
}

/// The literal bytes that a match starts with, up to a word of them. A lexer or a router tries many
/// anchored patterns in turn, and most fail on these.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Head {
    bytes: u64,
    mask: u64,
}

impl Head {
    pub(super) fn of(items: &[Item]) -> Head {
        let Some(Item::Literal(literal)) = first_consumer(items) else { return Head::default() };
        let add = |Head { bytes, mask }, &byte| Head {
            bytes: bytes << 8 | u64::from(byte),
            mask: mask << 8 | 0xff,
        };
        literal.iter().take(size_of::<u64>()).rev().fold(Head::default(), add)
    }

    #[inline(always)]
    pub(super) fn admits(&self, text: &[u8]) -> bool {
        text.first_chunk().is_none_or(|&word| u64::from_le_bytes(word) & self.mask == self.bytes)
    }
}

/// How a search gets to the next position that is worth an attempt.
#[derive(Debug)]
pub(super) enum Start {
    Anchored(Head, Lookahead),
    Prefix(Box<Finder<'static>>),
    /// Passes over bytes that cannot begin a match.
    Skip(Run),
}

/// Chooses each item's strategy, and returns what the first byte of a match must be.
pub(super) fn remove_backtracking(items: &mut [Item]) -> Lookahead {
    // A pattern this long must still fail with "pattern too complex".
    if items.len() >= MAX_DEPTH {
        return Lookahead::ANYTHING;
    }
    let mut next = Lookahead::ANYTHING;
    let mut rest_can_fail = false;
    for item in items.iter_mut().rev() {
        (next, rest_can_fail) = match item {
            Item::Open(_) | Item::Close(_) => continue,
            Item::Literal(bytes) => (Lookahead::byte_in(ByteSet::single(bytes[0])), true),
            Item::One(set) => (Lookahead::byte_in(*set), true),
            Item::Balanced { open, .. } => (Lookahead::byte_in(ByteSet::single(*open)), true),
            Item::End => (Lookahead { bytes: ByteSet::EMPTY, at_end: true }, true),
            Item::Frontier(set) => (Lookahead { bytes: next.bytes.intersection(*set), ..next }, true),
            Item::BackReference(_) | Item::Malformed(_) => (Lookahead::ANYTHING, true),
            Item::Optional { set, backtracks } => {
                *backtracks = rest_can_fail && !next.excludes(*set);
                (next.or_byte_in(*set), rest_can_fail)
            }
            Item::Repeat(repeat) => {
                let set = repeat.set;
                if next.excludes(set) || !rest_can_fail && repeat.strategy == Strategy::Longest {
                    (repeat.strategy, repeat.run) = (Strategy::Whole, Run::new(set));
                } else if repeat.strategy == Strategy::Shortest {
                    repeat.run = Run::new(set.intersection(next.bytes.complement()));
                }
                repeat.next = next;
                if repeat.min == 0 {
                    (next.or_byte_in(set), rest_can_fail)
                } else {
                    (Lookahead::byte_in(set), true)
                }
            }
        };
    }
    next
}

fn first_consumer(items: &[Item]) -> Option<&Item> {
    items.iter().find(|item| !matches!(item, Item::Open(_) | Item::Close(_)))
}

pub(super) fn start(items: &[Item], first: Lookahead) -> Start {
    match first_consumer(items) {
        Some(Item::Literal(bytes)) if bytes.len() > 1 => {
            Start::Prefix(Box::new(Finder::new(bytes).into_owned()))
        }
        _ => Start::Skip(Run::new(first.bytes.complement())),
    }
}

/// The run that a search may pass over after a failed attempt, which keeps `%s+$` and `(.-)\n` linear.
///
/// A leading repeat has tried the rest of the pattern all along its run. Starting later in the run
/// would try the same places, with the same outcome unless a back reference looks at the start.
pub(super) fn leading_run(items: &[Item]) -> Option<Run> {
    let refers_back = items.iter().any(|item| matches!(item, Item::BackReference(_)));
    match first_consumer(items) {
        Some(Item::Repeat(repeat)) if !refers_back => Some(Run::new(repeat.set)),
        _ => None,
    }
}
