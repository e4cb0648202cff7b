//! `string.gsub`.

use std::ops::Range;

use moontide_bytecode::number::Number;
use moontide_vm::{Buffer, Call, Result, Return, Tag, Value};

use super::find_percent;
use super::pattern::{Capture, Caret};
use super::search::Search;

enum Replacement<'a> {
    Plain(&'a [u8]),
    /// A string with `%` in it.
    Template(&'a [u8]),
    Table(Value<'a>),
    Function(Value<'a>),
}

pub(super) fn gsub(call: &mut Call<'_>) -> Result<Return> {
    let (subject, text) = (call.string(1)?, call.string(2)?);
    let mut limit = call.optional(4, i64::MAX, Call::int)?;
    let replacement = match call.arg(3).tag() {
        Tag::Table => Replacement::Table(call.arg(3)),
        Tag::Closure | Tag::Host => Replacement::Function(call.arg(3)),
        Tag::Str | Tag::Int | Tag::Float => match call.bytes(3)? {
            template if template.contains(&b'%') => Replacement::Template(template),
            plain => Replacement::Plain(plain),
        },
        _ => return Err(call.bad_type(3, "string/function/table")),
    };
    let (search, bytes) = (Search::new(call, subject, text, Caret::Anchors)?, subject.as_bytes());
    if search.pattern.is_anchored() {
        limit = limit.min(1);
    }
    let mut buffer = Buffer::take(call);
    // The subject before `copied` is accounted for in the buffer.
    let (mut count, mut copied, mut previous_end) = (0, 0, None);
    while count < limit
        && let Some(whole) = search.next(call, previous_end.unwrap_or(0), previous_end)?
    {
        call.check_interrupt()?;
        (count, previous_end) = (count + 1, Some(whole.end));
        let slot = call.top();
        match replacement {
            Replacement::Plain(_) | Replacement::Template(_) => _ = call.push(true),
            Replacement::Table(table) => {
                _ = call.index(table, search.capture_value(call, &whole, 0)?)?.push(call)?
            }
            Replacement::Function(function) => {
                call.push(function);
                search.push_captures(call, &whole, search.pattern.captures().max(1))?;
                call.call(slot)?;
            }
        }
        let value = call.take_slot(slot);
        if value.is_truthy() {
            buffer.add(call, &bytes[copied..whole.start])?;
            copied = whole.end;
            match replacement {
                Replacement::Plain(plain) => buffer.add(call, plain)?,
                Replacement::Template(template) => expand(call, &search, &whole, template, &mut buffer)?,
                _ if buffer.add_value(call, value)? => {}
                _ => return Err(call.error(format!("invalid replacement value (a {})", value.type_name()))),
            }
        }
    }
    let result = if copied == 0 && buffer.is_empty() {
        buffer.give_back(call);
        subject
    } else {
        buffer.add(call, &bytes[copied..])?;
        buffer.finish(call)?
    };
    call.ret_all(&[result.into(), count.into()])
}

fn expand(
    call: &Call<'_>,
    search: &Search<'_>,
    whole: &Range<usize>,
    mut template: &[u8],
    buffer: &mut Buffer,
) -> Result<()> {
    let subject = search.subject.as_bytes();
    while let Some(percent) = find_percent(template) {
        call.check_interrupt()?;
        buffer.add(call, &template[..percent])?;
        match template.get(percent + 1) {
            Some(b'%') => buffer.add(call, b"%")?,
            Some(b'0') => buffer.add(call, &subject[whole.clone()])?,
            Some(digit @ b'1'..=b'9') => match search.capture(call, whole, usize::from(digit - b'1'))? {
                Capture::Text(range) => buffer.add(call, &subject[range])?,
                Capture::Position(offset) => buffer.add_number(call, Number::Int(offset as i64 + 1))?,
            },
            _ => return Err(call.error("invalid use of '%' in replacement string")),
        }
        template = &template[percent + 2..];
    }
    buffer.add(call, template)
}
