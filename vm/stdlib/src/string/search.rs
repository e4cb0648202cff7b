//! `string.find`, `string.match` and `string.gmatch`.

use std::ops::Range;
use std::rc::Rc;

use moontide_vm::{Call, Result, Return, Str, Throw, Value, Vm};

use super::pattern::{self, Capture, Caret, Pattern, PatternError};
use super::start_offset;

/// A pattern at work on a subject.
pub(super) struct Search<'a> {
    pub subject: Str<'a>,
    pub pattern: Rc<Pattern>,
}

impl<'a> Search<'a> {
    #[inline(always)]
    pub(super) fn new(vm: &Vm, subject: Str<'a>, pattern: Str<'_>, caret: Caret) -> Result<Self> {
        Ok(Self { subject, pattern: pattern::compiled(vm, pattern, caret)? })
    }

    /// See [`Pattern::find`].
    #[inline(always)]
    pub(super) fn next(
        &self,
        call: &Call<'_>,
        from: usize,
        previous_end: Option<usize>,
    ) -> Result<Option<Range<usize>>> {
        let found = self.pattern.find(self.subject.as_bytes(), from, previous_end, &|| call.should_stop());
        found.map_err(|error| raise(call, error))
    }

    /// A pattern without captures gives the whole match as its first.
    #[inline]
    pub(super) fn capture(&self, call: &Call<'_>, whole: &Range<usize>, index: usize) -> Result<Capture> {
        match index {
            _ if index < self.pattern.captures() => self.pattern.capture(index),
            0 => Ok(Capture::Text(whole.clone())),
            _ => Err(PatternError::CaptureIndex(index as u8 + 1)),
        }
        .map_err(|error| raise(call, error))
    }

    #[inline]
    pub(super) fn capture_value<'v>(
        &'v self,
        call: &'v Call<'_>,
        whole: &Range<usize>,
        index: usize,
    ) -> Result<Value<'v>> {
        Ok(match self.capture(call, whole, index)? {
            Capture::Position(offset) => (offset as i64 + 1).into(),
            Capture::Text(range) if range.len() == self.subject.len() => self.subject.into(),
            Capture::Text(range) => call.new_string(&self.subject.as_bytes()[range])?.into(),
        })
    }

    #[inline]
    pub(super) fn push_captures(&self, call: &Call<'_>, whole: &Range<usize>, count: usize) -> Result<()> {
        for index in 0..count {
            let value = self.capture_value(call, whole, index)?;
            call.push(value);
        }
        Ok(())
    }

    #[inline]
    fn return_captures(&self, call: &Call<'_>, whole: &Range<usize>) -> Result<Return> {
        let results = call.top();
        self.push_captures(call, whole, self.pattern.captures().max(1))?;
        call.ret_from(results)
    }
}

#[cold]
fn raise(call: &Call<'_>, error: PatternError) -> Throw {
    call.check_interrupt().err().unwrap_or_else(|| call.error(error.to_string()))
}

/// The subject, the pattern and the offset to start from.
#[inline(always)]
fn arguments<'a>(call: &Call<'a>) -> Result<(Str<'a>, Str<'a>, usize)> {
    let (subject, pattern) = (call.string(1)?, call.string(2)?);
    Ok((subject, pattern, start_offset(call.optional(3, 1, Call::int)?, subject.len())))
}

pub(super) fn find(call: &mut Call<'_>) -> Result<Return> {
    let (subject, text, from) = arguments(call)?;
    if call.arg(4).is_truthy() || pattern::is_plain(text.as_bytes()) {
        let offset = subject.as_bytes().get(from..).and_then(|rest| find_plain(rest, text.as_bytes()));
        let Some(offset) = offset else { return call.ret(Value::NIL) };
        return call
            .ret_all(&[(from + offset + 1) as i64, (from + offset + text.len()) as i64].map(Value::from));
    }
    let search = Search::new(call, subject, text, Caret::Anchors)?;
    let Some(whole) = search.next(call, from, None)? else { return call.ret(Value::NIL) };
    let results = call.push(whole.start as i64 + 1);
    call.push(whole.end as i64);
    search.push_captures(call, &whole, search.pattern.captures())?;
    call.ret_from(results)
}

/// Looks for the first byte until that has misled a few times, for `memmem` is slow to set up.
fn find_plain(subject: &[u8], text: &[u8]) -> Option<usize> {
    const FALSE_STARTS: usize = 8;
    let Some((&first, rest)) = text.split_first() else { return Some(0) };
    let mut from = 0;
    for _ in 0..FALSE_STARTS {
        from += memchr::memchr(first, &subject[from..])? + 1;
        if subject.get(from..from + rest.len())?.iter().zip(rest).all(|(a, b)| a == b) {
            return Some(from - 1);
        }
    }
    Some(from + memchr::memmem::find(&subject[from..], text)?)
}

pub(super) fn first_match(call: &mut Call<'_>) -> Result<Return> {
    let (subject, text, from) = arguments(call)?;
    let search = Search::new(call, subject, text, Caret::Anchors)?;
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
    let (subject, text, from) = arguments(call)?;
    let upvalues = [subject.into(), text.into(), (!(from as i64)).into()];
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
    let search = Search::new(call, subject, text, Caret::Literal)?;
    match search.next(call, previous_end.unwrap_or(!offset as usize), previous_end)? {
        Some(whole) => {
            call.set_upvalue(OFFSET, whole.end as i64);
            search.return_captures(call, &whole)
        }
        None => call.ret_none(),
    }
}
