//! `string.find`, `string.match` and `string.gmatch`.

use std::ops::Range;

use super::pattern::{self, Capture, Caret, Matcher, Pattern, PatternError};
use super::start_offset;
use crate::{Call, Result, Return, Str, Throw, Value};

/// A pattern at work on a subject, which the caller keeps alive.
pub(super) struct Search<'a> {
    pub subject: Str,
    pub pattern: &'a Pattern,
    pub matcher: Matcher<'a>,
}

impl<'a> Search<'a> {
    #[inline(always)]
    pub fn new(subject: Str, pattern: &'a Pattern) -> Self {
        Self { subject, pattern, matcher: Matcher::new(pattern) }
    }

    /// See [`Matcher::find`].
    #[inline]
    pub fn next(
        &mut self,
        call: &mut Call<'_>,
        from: usize,
        previous_end: Option<usize>,
    ) -> Result<Option<Range<usize>>> {
        let found = self.matcher.find(self.subject.as_bytes(), from, previous_end, &|| call.should_stop());
        found.map_err(|error| raise(call, error))
    }

    /// A pattern without captures gives the whole match as its first.
    #[inline]
    pub fn capture(&self, call: &mut Call<'_>, whole: &Range<usize>, index: usize) -> Result<Capture> {
        match index {
            _ if index < self.pattern.captures() => self.matcher.capture(index),
            0 => Ok(Capture::Text(whole.clone())),
            _ => Err(PatternError::CaptureIndex(index as u8 + 1)),
        }
        .map_err(|error| raise(call, error))
    }

    #[inline]
    pub fn capture_value(&self, call: &mut Call<'_>, whole: &Range<usize>, index: usize) -> Result<Value> {
        Ok(match self.capture(call, whole, index)? {
            Capture::Position(offset) => (offset as i64 + 1).into(),
            Capture::Text(range) if range.len() == self.subject.len() => self.subject.into(),
            Capture::Text(range) => call.new_string(&self.subject.as_bytes()[range])?.into(),
        })
    }

    #[inline]
    fn push_captures(&self, call: &mut Call<'_>, whole: &Range<usize>, count: usize) -> Result<()> {
        for index in 0..count {
            let value = self.capture_value(call, whole, index)?;
            call.push(value);
        }
        Ok(())
    }

    #[inline]
    fn return_captures(&self, call: &mut Call<'_>, whole: &Range<usize>) -> Result<Return> {
        let results = call.top();
        self.push_captures(call, whole, self.pattern.captures().max(1))?;
        call.ret_from(results)
    }
}

#[cold]
fn raise(call: &mut Call<'_>, error: PatternError) -> Throw {
    call.check_interrupt().err().unwrap_or_else(|| call.error(error.to_string()))
}

/// The subject, the pattern and the offset to start from.
#[inline(always)]
fn arguments<'a>(call: &mut Call<'_>) -> Result<(Str, &'a [u8], usize)> {
    let (subject, pattern) = (call.string(1)?, call.string(2)?);
    Ok((subject, pattern.as_bytes(), start_offset(call.optional(3, 1, Call::int)?, subject.len())))
}

pub(super) fn find(call: &mut Call<'_>) -> Result<Return> {
    let (subject, text, from) = arguments(call)?;
    if call.arg(4).is_truthy() || pattern::is_plain(text) {
        let offset = subject.as_bytes().get(from..).and_then(|rest| match *text {
            [byte] => memchr::memchr(byte, rest),
            _ => memchr::memmem::find(rest, text),
        });
        let Some(offset) = offset else { return call.ret(Value::NIL) };
        return call
            .ret_all(&[(from + offset + 1) as i64, (from + offset + text.len()) as i64].map(Value::from));
    }
    let pattern = call.library.patterns.get(text, Caret::Anchors);
    let mut search = Search::new(subject, &pattern);
    let Some(whole) = search.next(call, from, None)? else { return call.ret(Value::NIL) };
    let results = call.push(whole.start as i64 + 1);
    call.push(whole.end as i64);
    search.push_captures(call, &whole, pattern.captures())?;
    call.ret_from(results)
}

pub(super) fn first_match(call: &mut Call<'_>) -> Result<Return> {
    let (subject, text, from) = arguments(call)?;
    let pattern = call.library.patterns.get(text, Caret::Anchors);
    let mut search = Search::new(subject, &pattern);
    match search.next(call, from, None)? {
        Some(whole) => search.return_captures(call, &whole),
        None => call.ret(Value::NIL),
    }
}

// The upvalues of a `gmatch` iterator. The last is the offset of the next search, complemented
// until the first match, which alone may be empty at that offset.
const SUBJECT: usize = 0;
const PATTERN: usize = 1;
const OFFSET: usize = 2;

pub(super) fn gmatch(call: &mut Call<'_>) -> Result<Return> {
    let (subject, _, from) = arguments(call)?;
    let upvalues = [subject.into(), call.string(2)?.into(), (!(from as i64)).into()];
    let iterator = call.new_function_with(gmatch_step, &upvalues);
    call.ret(iterator)
}

fn gmatch_step(call: &mut Call<'_>) -> Result<Return> {
    // Only `debug.setupvalue` can make these fail.
    let (Some(subject), Some(text), Some(offset)) =
        (call.upvalue(SUBJECT).as_str(), call.upvalue(PATTERN).as_str(), call.upvalue(OFFSET).as_int())
    else {
        return call.ret_none();
    };
    let previous_end = usize::try_from(offset).ok();
    let pattern = call.library.patterns.get(text.as_bytes(), Caret::Literal);
    let mut search = Search::new(subject, &pattern);
    match search.next(call, previous_end.unwrap_or(!offset as usize), previous_end)? {
        Some(whole) => {
            call.set_upvalue(OFFSET, whole.end as i64);
            search.return_captures(call, &whole)
        }
        None => call.ret_none(),
    }
}
