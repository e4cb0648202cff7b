//! Lua patterns (manual §6.4.1), compiled once and matched against byte slices.
//!
//! A pattern has no alternation, so it is a flat list of items, and which captures it makes is known
//! before it runs. Backtracking therefore undoes nothing: a retry overwrites the later captures.

mod cache;
mod matcher;
mod optimize;
mod parse;
mod set;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::fmt;

use moontide_bytecode::Allowance;
use moontide_vm::Reservation;
use smallvec::SmallVec;

pub(super) use cache::compiled;
pub(super) use matcher::Capture;
use optimize::{Head, Lookahead, Start};
use set::{ByteSet, Run};

const MAX_CAPTURES: usize = 32;
/// How many items may be waiting to backtrack. This bounds the matcher's recursion.
const MAX_DEPTH: usize = 200;

pub(super) struct Pattern {
    items: Vec<Item>,
    start: Start,
    leading_run: Option<Run>,
    /// The start and end of each capture in the latest match. Kept here, they cost a search no setup.
    captures: SmallVec<[[Cell<usize>; 2]; 2]>,
    /// A bit for each capture that is never closed.
    unfinished: u32,
    /// A bit for each `()`.
    positions: u32,
    /// Callbacks can nest searches deeply, so a large pattern counts against the memory limit.
    reservation: Option<Reservation>,
}

#[derive(Debug)]
enum Item {
    /// At least one byte.
    Literal(SmallVec<[u8; 64]>),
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
    /// If the allowance refuses, the result is only a part of the pattern.
    pub(super) fn new(text: &[u8], caret: Caret, allowance: Allowance<'_>) -> Self {
        let anchored = text.strip_prefix(b"^").filter(|_| caret == Caret::Anchors);
        let parse::Parsed { mut items, captures, unfinished, positions } =
            parse::parse(anchored.unwrap_or(text), allowance);
        let first = optimize::remove_backtracking(&mut items);
        let start = if anchored.is_some() {
            Start::Anchored(Head::of(&items), first)
        } else {
            optimize::start(&items, first)
        };
        let captures = (0..captures).map(|_| Default::default()).collect();
        let leading_run = optimize::leading_run(&items);
        Self { items, start, leading_run, captures, unfinished, positions, reservation: None }
    }

    /// About how many bytes it takes, if it was compiled from `text`.
    pub(super) fn memory(&self, text: &[u8]) -> usize {
        memory(&self.items, text)
    }

    pub(super) fn captures(&self) -> usize {
        self.captures.len()
    }

    pub(super) fn is_anchored(&self) -> bool {
        matches!(self.start, Start::Anchored(..))
    }
}

/// A literal, the searcher for it and the cache may each hold a copy of the text.
fn memory(items: &[Item], text: &[u8]) -> usize {
    size_of_val(items) + 3 * text.len()
}

/// The bytes `^$%*+?-.([`.
const SPECIAL: ByteSet = ByteSet::ranges(b"^^$%*+??-.(([[");

/// Whether `string.find` may look for `text` as it is.
#[inline]
pub(super) fn is_plain(text: &[u8]) -> bool {
    !text.iter().any(|&byte| SPECIAL.contains(byte))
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
