//! Lua patterns (manual §6.4.1), compiled once and matched against byte slices.
//!
//! A pattern has no alternation, so it is a flat list of items, and which captures it makes is known
//! before it runs. Backtracking therefore undoes nothing: a retry overwrites the later captures.

mod matcher;
mod optimize;
mod parse;
mod set;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::BuildHasher;
use std::rc::Rc;

use hashbrown::HashTable;

pub(super) use matcher::{Capture, Matcher};
use optimize::{Lookahead, Start};
use set::{ByteSet, Run};

const MAX_CAPTURES: usize = 32;
/// How many items may be waiting to backtrack. This bounds the matcher's recursion.
const MAX_DEPTH: usize = 200;

#[derive(Debug)]
pub(super) struct Pattern {
    items: Vec<Item>,
    start: Start,
    leading_run: Option<Run>,
    captures: usize,
    unfinished: u32,
    positions: u32,
}

#[derive(Debug)]
enum Item {
    /// At least one byte.
    Literal(Vec<u8>),
    One(ByteSet),
    Optional {
        set: ByteSet,
        backtracks: bool,
    },
    Repeat(Repeat),
    Open(u8),
    Close(u8),
    Balanced {
        open: u8,
        close: u8,
    },
    Frontier(ByteSet),
    BackReference(u8),
    End,
    Malformed(PatternError),
}

#[derive(Debug)]
struct Repeat {
    set: ByteSet,
    /// The members that are consumed without trying the rest of the pattern first.
    run: Run,
    min: usize,
    strategy: Strategy,
    /// What the rest of the pattern needs.
    next: Lookahead,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Strategy {
    /// Takes the whole run and gives nothing back.
    Whole,
    Longest,
    Shortest,
}

impl Repeat {
    fn new(set: ByteSet, min: usize, strategy: Strategy) -> Self {
        let run = Run::new(if strategy == Strategy::Shortest { ByteSet::EMPTY } else { set });
        Self { set, run, min, strategy, next: Lookahead::ANYTHING }
    }
}

/// What a leading `^` means. In `gmatch` it stands for itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caret {
    Anchors,
    Literal,
}

impl Pattern {
    pub fn new(text: &[u8], caret: Caret) -> Self {
        let anchored = text.strip_prefix(b"^").filter(|_| caret == Caret::Anchors);
        let parse::Parsed { mut items, captures, unfinished, positions } =
            parse::parse(anchored.unwrap_or(text));
        let first = optimize::remove_backtracking(&mut items);
        let start = if anchored.is_some() { Start::Anchored } else { optimize::start(&items, first) };
        Self { leading_run: optimize::leading_run(&items), items, start, captures, unfinished, positions }
    }

    pub fn captures(&self) -> usize {
        self.captures
    }

    pub fn is_anchored(&self) -> bool {
        matches!(self.start, Start::Anchored)
    }
}

/// Whether `string.find` may look for `text` as it is.
pub(super) fn is_plain(text: &[u8]) -> bool {
    const SPECIAL: ByteSet = ByteSet::ranges(b"^^$%*+??-.(([[");
    !text.iter().any(|&byte| SPECIAL.contains(byte))
}

/// Compiled patterns by their text. It refers to nothing in the heap, so the collector ignores it.
#[derive(Default)]
pub(in crate::stdlib) struct PatternCache {
    entries: HashTable<(Box<[u8]>, Caret, Rc<Pattern>)>,
    hasher: foldhash::fast::RandomState,
    /// A measure of the entries' memory.
    weight: usize,
}

impl PatternCache {
    const ENTRY_WEIGHT: usize = 16;
    const MAX_WEIGHT: usize = 32 << 10;

    #[inline]
    pub(super) fn get(&mut self, text: &[u8], caret: Caret) -> Rc<Pattern> {
        let hash = self.hasher.hash_one(text);
        match self.entries.find(hash, |entry| *entry.0 == *text && entry.1 == caret) {
            Some(entry) => Rc::clone(&entry.2),
            None => self.insert(hash, text, caret),
        }
    }

    #[cold]
    fn insert(&mut self, hash: u64, text: &[u8], caret: Caret) -> Rc<Pattern> {
        // Only a program that makes up patterns as it goes fills the cache, and it would gain
        // nothing from a finer policy.
        if self.weight > Self::MAX_WEIGHT {
            self.entries.clear();
            self.weight = 0;
        }
        self.weight += Self::ENTRY_WEIGHT + text.len();
        let pattern = Rc::new(Pattern::new(text, caret));
        let entry = (text.into(), caret, Rc::clone(&pattern));
        self.entries.insert_unique(hash, entry, |entry| self.hasher.hash_one(&*entry.0));
        pattern
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PatternError {
    EndsWithEscape,
    MissingBracket,
    BalanceArguments,
    FrontierSet,
    UnmatchedClose,
    UnfinishedCapture,
    CaptureIndex(u8),
    TooManyCaptures,
    TooComplex,
    /// The caller's poll asked to stop.
    Interrupted,
}

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EndsWithEscape => "malformed pattern (ends with '%')",
            Self::MissingBracket => "malformed pattern (missing ']')",
            Self::BalanceArguments => "malformed pattern (missing arguments to '%b')",
            Self::FrontierSet => "missing '[' after '%f' in pattern",
            Self::UnmatchedClose => "invalid pattern capture",
            Self::UnfinishedCapture => "unfinished capture",
            Self::CaptureIndex(number) => return write!(f, "invalid capture index %{number}"),
            Self::TooManyCaptures => "too many captures",
            Self::TooComplex => "pattern too complex",
            Self::Interrupted => "interrupted!",
        })
    }
}
