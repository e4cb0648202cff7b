//! The `utf8` library (manual §6.5). Its lax mode takes any value below 2^31, which `std` does not.

use moontide_bytecode::compiler::write_utf8;
use moontide_vm::{Buffer, Call, HostFn, Result, Return, Table, Value, Vm};

use super::new_library;

const MAX_LENGTH: usize = 6;
const INVALID: &str = "invalid UTF-8 code";

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    let utf8 = new_library(
        vm,
        &[("char", char, None), ("codepoint", codepoint, None), ("len", len, None), ("offset", offset, None)],
    )?;
    let steps: [HostFn; 2] = [|call| codes_step(call, false), |call| codes_step(call, true)];
    let steps = steps.map(|step| vm.new_function(step).into());
    let codes = vm.new_function_with(codes, &steps);
    vm.set_named(utf8, "codes", codes)?;
    let pattern = vm.intern(b"[\0-\x7f\xc2-\xfd][\x80-\xbf]*");
    vm.set_named(utf8, "charpattern", pattern)?;
    Ok(utf8)
}

fn is_continuation(bytes: &[u8], offset: usize) -> bool {
    bytes.get(offset).is_some_and(|byte| byte & 0xc0 == 0x80)
}

/// The code that `bytes` start with, and its length.
#[inline]
fn decode(bytes: &[u8], lax: bool) -> Option<(i64, usize)> {
    /// The least code that needs each length.
    const LEAST: [u32; MAX_LENGTH + 1] = [0, 0, 0x80, 0x800, 0x1_0000, 0x20_0000, 0x400_0000];
    let first = *bytes.first()?;
    let length = match first.leading_ones() as usize {
        0 => return Some((first.into(), 1)),
        length @ 2..=MAX_LENGTH => length,
        _ => return None,
    };
    let mut code = u32::from(first & 0x7f >> length);
    for offset in 1..length {
        code = code << 6 | is_continuation(bytes, offset).then(|| u32::from(bytes[offset] & 0x3f))?;
    }
    (code >= LEAST[length] && (lax || char::from_u32(code).is_some())).then_some((code.into(), length))
}

/// Argument `index` as a position counted from the start, which may be out of bounds.
fn position(call: &Call<'_>, index: usize, default: i64, bytes: &[u8]) -> Result<usize> {
    let position = call.optional(index, default, Call::int)?;
    Ok(usize::try_from(position).unwrap_or((bytes.len() + 1).saturating_add_signed(position as isize)))
}

fn char(call: &mut Call<'_>) -> Result<Return> {
    let mut buffer = Buffer::take(call);
    buffer.reserve(call, MAX_LENGTH * call.arg_count())?;
    for index in 1..=call.arg_count() {
        match call.int(index)? {
            code @ 0..0x8000_0000 => write_utf8(code as u32, &mut buffer),
            _ => return Err(call.bad_arg(index, "value out of range")),
        }
    }
    let string = buffer.finish(call)?;
    call.ret(string)
}

fn len(call: &mut Call<'_>) -> Result<Return> {
    let bytes = call.bytes(1)?;
    let (first, last) = (position(call, 2, 1, bytes)?, position(call, 3, -1, bytes)?);
    if !(1..=bytes.len() + 1).contains(&first) {
        return Err(call.bad_arg(2, "initial position out of bounds"));
    }
    if last > bytes.len() {
        return Err(call.bad_arg(3, "final position out of bounds"));
    }
    let (mut offset, mut count, lax) = (first - 1, 0, call.arg(4).is_truthy());
    if let Some(Ok(text)) = bytes.get(offset..last).map(str::from_utf8) {
        return call.ret(text.chars().count() as i64);
    }
    while offset < last {
        let Some((_, length)) = decode(&bytes[offset..], lax) else {
            return call.ret_all(&[Value::NIL, (offset as i64 + 1).into()]);
        };
        (offset, count) = (offset + length, count + 1);
    }
    call.ret(count)
}

fn codepoint(call: &mut Call<'_>) -> Result<Return> {
    let bytes = call.bytes(1)?;
    let first = position(call, 2, 1, bytes)?;
    let last = position(call, 3, first as i64, bytes)?;
    if first == 0 || last > bytes.len() {
        return Err(call.bad_arg(if first == 0 { 2 } else { 3 }, "out of bounds"));
    }
    let (mut offset, results, lax) = (first - 1, call.top(), call.arg(4).is_truthy());
    if !call.has_stack_room(last.saturating_sub(offset)) {
        return Err(call.error("stack overflow (string slice too long)"));
    }
    while offset < last {
        let (code, length) = decode(&bytes[offset..], lax).ok_or_else(|| call.error(INVALID))?;
        call.push(code);
        offset += length;
    }
    call.ret_from(results)
}

fn offset(call: &mut Call<'_>) -> Result<Return> {
    let (bytes, count) = (call.bytes(1)?, call.int(2)?);
    let default = if count >= 0 { 1 } else { bytes.len() as i64 + 1 };
    let from = position(call, 3, default, bytes)?.wrapping_sub(1);
    if from > bytes.len() {
        return Err(call.bad_arg(3, "position out of bounds"));
    }
    if count != 0 && is_continuation(bytes, from) {
        return Err(call.error("initial position is a continuation byte"));
    }
    let is_start = |&offset: &usize| offset == 0 || !is_continuation(bytes, offset);
    let found = match count {
        1.. => (from..=bytes.len()).filter(is_start).nth(count as usize - 1),
        _ => (0..=from).rev().filter(is_start).nth(count.unsigned_abs() as usize),
    };
    call.ret(found.map(|offset| offset as i64 + 1))
}

/// Its upvalues are the strict iterator and the lax one.
fn codes(call: &mut Call<'_>) -> Result<Return> {
    let string = call.string(1)?;
    if is_continuation(string.as_bytes(), 0) {
        return Err(call.bad_arg(1, INVALID));
    }
    call.ret_all(&[call.upvalue(call.arg(2).is_truthy().into()), string.into(), 0.into()])
}

#[inline]
fn codes_step(call: &Call<'_>, lax: bool) -> Result<Return> {
    let bytes = call.bytes(1)?;
    let previous = call.arg(2).to_int().unwrap_or(0) as usize;
    let Some(offset) = (previous..bytes.len()).find(|&offset| !is_continuation(bytes, offset)) else {
        return call.ret_none();
    };
    match decode(&bytes[offset..], lax) {
        Some((code, length)) if !is_continuation(bytes, offset + length) => {
            call.ret_all(&[(offset as i64 + 1).into(), code.into()])
        }
        _ => Err(call.error(INVALID)),
    }
}
