//! The `string` library (manual §6.4), and the functions in it that need no pattern or format.

mod arithmetic;
mod format;
mod pack;
mod pattern;
mod replace;
mod search;

use moontide_vm::{Buffer, Call, Definition, Event, Intrinsic, Result, Return, Table, Vm};

use super::new_library;

/// The longest string that `rep` makes or `packsize` describes, as in PUC Lua.
const MAX_RESULT: usize = i32::MAX as usize;

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    let string = new_library(
        vm,
        &[
            ("byte", byte, Some(Intrinsic::Byte)),
            ("char", char, Some(Intrinsic::Char)),
            ("dump", dump, None),
            ("find", search::find, None),
            ("format", format::format, None),
            ("gmatch", search::gmatch, None),
            ("gsub", replace::gsub, None),
            ("len", len, Some(Intrinsic::StrLen)),
            ("lower", |call| transform(call, <[u8]>::make_ascii_lowercase), None),
            ("match", search::first_match, None),
            ("pack", pack::pack, None),
            ("packsize", pack::packsize, None),
            ("rep", rep, None),
            ("reverse", |call| transform(call, <[u8]>::reverse), None),
            ("sub", sub, Some(Intrinsic::Sub)),
            ("unpack", pack::unpack, None),
            ("upper", |call| transform(call, <[u8]>::make_ascii_uppercase), None),
        ],
    )?;
    let metatable = new_library(vm, arithmetic::METAMETHODS)?;
    vm.set_field(metatable, vm.event_name(Event::Index), string)?;
    let any_string = vm.intern("");
    vm.set_metatable(any_string, Some(metatable));
    Ok(string)
}

/// The offset of the first byte of a range that starts at Lua's `position`. It may be past the end.
#[inline]
fn start_offset(position: i64, length: usize) -> usize {
    if position >= 0 {
        (position as usize).saturating_sub(1)
    } else {
        length.saturating_add_signed(position as isize)
    }
}

/// The bytes from Lua's position `first` to `last`.
#[inline]
fn slice(bytes: &[u8], first: i64, last: i64) -> &[u8] {
    let end = match usize::try_from(last) {
        Ok(last) => last.min(bytes.len()),
        Err(_) => bytes.len().saturating_add_signed(last as isize + 1),
    };
    bytes.get(start_offset(first, bytes.len())..end).unwrap_or_default()
}

/// The first `%` of a format or a template. It is usually too near for `memchr` to pay.
#[inline(always)]
fn find_percent(text: &[u8]) -> Option<usize> {
    const NEAR: usize = 16;
    let near = text.iter().take(NEAR).position(|&byte| byte == b'%');
    near.or_else(|| Some(NEAR + memchr::memchr(b'%', text.get(NEAR..)?)?))
}

fn len(call: &mut Call<'_>) -> Result<Return> {
    let length = call.bytes(1)?.len();
    call.ret(length as i64)
}

fn sub(call: &mut Call<'_>) -> Result<Return> {
    let string = call.string(1)?;
    let part = slice(string.as_bytes(), call.int(2)?, call.optional(3, -1, Call::int)?);
    let part = if part.len() == string.len() { string } else { call.new_string(part)? };
    call.ret(part)
}

fn byte(call: &mut Call<'_>) -> Result<Return> {
    let (bytes, first) = (call.bytes(1)?, call.optional(2, 1, Call::int)?);
    let part = slice(bytes, first, call.optional(3, first, Call::int)?);
    if !call.has_stack_room(part.len()) {
        return Err(call.error("stack overflow (string slice too long)"));
    }
    let results = call.top();
    for &byte in part {
        call.push(i64::from(byte));
    }
    call.ret_from(results)
}

fn char(call: &mut Call<'_>) -> Result<Return> {
    let mut buffer = Buffer::take(call);
    buffer.reserve(call, call.arg_count())?;
    for index in 1..=call.arg_count() {
        buffer.push(call.int(index)?.try_into().map_err(|_| call.bad_arg(index, "value out of range"))?);
    }
    let string = buffer.finish(call)?;
    call.ret(string)
}

#[inline]
fn transform(call: &Call<'_>, change: impl Fn(&mut [u8])) -> Result<Return> {
    let bytes = call.bytes(1)?;
    let mut buffer = Buffer::take(call);
    buffer.add(call, bytes)?;
    change(&mut buffer);
    let string = buffer.finish(call)?;
    call.ret(string)
}

fn rep(call: &mut Call<'_>) -> Result<Return> {
    let (text, count) = (call.bytes(1)?, call.int(2)?.max(0) as usize);
    let separator = call.optional(3, &[][..], Call::bytes)?;
    let total = (text.len() + separator.len()).saturating_mul(count);
    // A length that a string could have, but that memory cannot hold, is the memory's fault.
    if i64::try_from(total).is_ok() {
        call.check_room(total)?;
    }
    if total > MAX_RESULT {
        return Err(call.error("resulting string too large"));
    }
    let mut buffer = Buffer::take(call);
    if total != 0 {
        let length = total - separator.len();
        buffer.reserve(call, total)?;
        buffer.extend_from_slice(text);
        buffer.extend_from_slice(separator);
        while buffer.len() < length {
            let more = buffer.len().min(length - buffer.len());
            buffer.extend_from_within(..more);
        }
        buffer.truncate(length);
    }
    let string = buffer.finish(call)?;
    call.ret(string)
}

fn dump(call: &mut Call<'_>) -> Result<Return> {
    let Some(closure) = call.function(1)?.as_closure() else {
        return Err(call.error("unable to dump given function"));
    };
    let Definition { chunk, index, .. } = closure.definition();
    let bytes = moontide_bytecode::dump::dump(chunk, index, call.arg(2).is_truthy());
    let string = call.new_string(bytes)?;
    call.ret(string)
}
