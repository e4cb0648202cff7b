//! Runs a compiled pattern, recursing only at the items that may backtrack.

use std::cell::Cell;
use std::ops::Range;

use super::optimize::Start;
use super::{Item, MAX_DEPTH, Pattern, PatternError, Repeat, Strategy};

/// Roughly how many bytes the matcher looks at between two polls.
const WORK_PER_POLL: usize = 1 << 16;

/// The end of a match, if there is one.
type Outcome = Result<Option<usize>, PatternError>;

#[derive(Debug, PartialEq)]
pub(in crate::string) enum Capture {
    Text(Range<usize>),
    /// Counted from zero.
    Position(usize),
}

/// One search of a subject.
struct Matcher<'a> {
    subject: &'a [u8],
    captures: &'a [[Cell<usize>; 2]],
    should_stop: &'a dyn Fn() -> bool,
    work: usize,
}

impl Pattern {
    /// The first match that starts at `from` or later, and does not end at `previous_end`: an empty
    /// match just after another does not count.
    #[inline(always)]
    pub(crate) fn find(
        &self,
        subject: &[u8],
        mut from: usize,
        previous_end: Option<usize>,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<Option<Range<usize>>, PatternError> {
        if let Start::Anchored(head, first) = &self.start
            && !(from <= subject.len() && head.admits(&subject[from..]) && first.admits(subject, from))
        {
            return Ok(None);
        }
        let mut matcher = Matcher { subject, captures: &self.captures, should_stop, work: 0 };
        while from <= subject.len() {
            let start = match &self.start {
                Start::Anchored(..) => return Ok(matcher.run(&self.items, from, 1)?.map(|end| from..end)),
                Start::Skip(run) => run.end(subject, from),
                Start::Prefix(finder) => match finder.find(&subject[from..]) {
                    Some(offset) => from + offset,
                    None => break,
                },
            };
            from = match (matcher.run(&self.items, start, 1)?, &self.leading_run) {
                (Some(end), _) if Some(end) != previous_end => return Ok(Some(start..end)),
                (None, Some(run)) => run.end(subject, start) + 1,
                _ => start + 1,
            };
        }
        Ok(None)
    }

    /// Capture `index` of the latest match, counted from zero. Any Lua code may start another match.
    #[inline]
    pub(crate) fn capture(&self, index: usize) -> Result<Capture, PatternError> {
        let [start, end] = &self.captures[index];
        if self.unfinished >> index & 1 != 0 {
            Err(PatternError::UnfinishedCapture)
        } else if self.positions >> index & 1 != 0 {
            Ok(Capture::Position(start.get()))
        } else {
            Ok(Capture::Text(start.get()..end.get()))
        }
    }
}

impl Matcher<'_> {
    fn run(&mut self, mut items: &[Item], mut at: usize, depth: usize) -> Outcome {
        if depth > MAX_DEPTH {
            return Err(PatternError::TooComplex);
        }
        self.work += items.len();
        self.poll_if_due()?;
        let subject = self.subject;
        while let [item, rest @ ..] = items {
            items = rest;
            match item {
                Item::Literal(bytes) => {
                    self.work += bytes.len();
                    // Most literals are a byte or two, for which a call to `memcmp` is too dear.
                    let found = subject.get(at..at + bytes.len());
                    if !found.is_some_and(|found| found.iter().zip(bytes).all(|(a, b)| a == b)) {
                        return Ok(None);
                    }
                    at += bytes.len();
                }
                Item::One(set) => match subject.get(at) {
                    Some(&byte) if set.contains(byte) => at += 1,
                    _ => return Ok(None),
                },
                Item::Optional { set, backtracks } => {
                    if subject.get(at).is_some_and(|&byte| set.contains(byte)) {
                        if !backtracks {
                            at += 1;
                        } else if let Some(end) = self.run(rest, at + 1, depth + 1)? {
                            return Ok(Some(end));
                        }
                    }
                }
                Item::Repeat(repeat) => {
                    let (least, end) = (at + repeat.min, self.consume(repeat, subject, at));
                    at = match repeat.strategy {
                        _ if end < least => return Ok(None),
                        Strategy::Whole => end,
                        Strategy::Longest => {
                            for stop in (least + 1..end + 1).rev() {
                                if let Some(end) = self.try_rest(repeat, rest, stop, depth)? {
                                    return Ok(Some(end));
                                }
                            }
                            self.poll_if_due()?;
                            least
                        }
                        Strategy::Shortest => {
                            let mut stop = end;
                            while subject.get(stop).is_some_and(|&byte| repeat.set.contains(byte)) {
                                if let Some(end) = self.try_rest(repeat, rest, stop, depth)? {
                                    return Ok(Some(end));
                                }
                                stop = self.consume(repeat, subject, stop + 1);
                            }
                            stop
                        }
                    };
                }
                Item::Open(index) => self.captures[usize::from(*index)][0].set(at),
                Item::Close(index) => self.captures[usize::from(*index)][1].set(at),
                Item::Balanced { open, close } => match self.balanced(&subject[at..], *open, *close) {
                    Some(length) => at += length,
                    None => return Ok(None),
                },
                Item::Frontier(set) => {
                    let byte = |position| subject.get(position).copied().unwrap_or(0);
                    if set.contains(byte(at.wrapping_sub(1))) || !set.contains(byte(at)) {
                        return Ok(None);
                    }
                }
                Item::BackReference(index) => {
                    let [start, end] = &self.captures[usize::from(*index)];
                    let text = &subject[start.get()..end.get()];
                    self.work += text.len();
                    if !subject[at..].starts_with(text) {
                        return Ok(None);
                    }
                    at += text.len();
                }
                Item::End => return Ok((at == subject.len()).then_some(at)),
                Item::Malformed(error) => return Err(*error),
            }
        }
        Ok(Some(at))
    }

    #[inline(always)]
    fn poll_if_due(&mut self) -> Result<(), PatternError> {
        if self.work > WORK_PER_POLL {
            self.work = 0;
            if (self.should_stop)() {
                return Err(PatternError::Interrupted);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn consume(&mut self, repeat: &Repeat, subject: &[u8], at: usize) -> usize {
        let end = repeat.run.end(subject, at);
        self.work += end - at;
        end
    }

    #[inline(always)]
    fn try_rest(&mut self, repeat: &Repeat, rest: &[Item], at: usize, depth: usize) -> Outcome {
        if repeat.next.admits(self.subject, at) { self.run(rest, at, depth + 1) } else { Ok(None) }
    }

    /// The length of the balanced text that `text` starts with.
    fn balanced(&mut self, text: &[u8], open: u8, close: u8) -> Option<usize> {
        let inside = text.strip_prefix(&[open])?;
        let mut depth = 1usize;
        let last = inside.iter().position(|&byte| {
            if byte == close {
                depth -= 1;
            } else if byte == open {
                depth += 1;
            }
            depth == 0
        });
        self.work += last.unwrap_or(inside.len());
        Some(last? + 2)
    }
}
