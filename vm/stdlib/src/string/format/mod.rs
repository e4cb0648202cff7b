//! `string.format`.
//!
//! A format is read anew at each call: that costs about as much as finding it in a cache would.

mod float;
mod spec;

use std::io::Write;

use moontide_bytecode::number::write_int;
use moontide_vm::{Buffer, Call, Result, Return, Tag, Throw, Unpacked};

use spec::Spec;

use super::find_percent;

/// Enough for any conversion but `%s` and `%q`. The longest is `%.99f` of the greatest float.
const ITEM_ROOM: usize = 512;
/// A longer run of flags and digits is "too long" in PUC Lua.
const MAX_MODIFIERS: usize = 20;

pub(super) fn format(call: &mut Call<'_>) -> Result<Return> {
    let mut rest = call.bytes(1)?;
    let mut buffer = Buffer::take(call);
    let mut index = 1;
    while let Some(percent) = find_percent(rest) {
        call.check_interrupt()?;
        buffer.add(call, &rest[..percent])?;
        buffer.reserve(call, ITEM_ROOM)?;
        rest = &rest[percent + 1..];
        if let [b'%', after @ ..] = rest {
            buffer.push(b'%');
            rest = after;
            continue;
        }
        index += 1;
        if index > call.arg_count() {
            return Err(call.bad_arg(index, "no value"));
        }
        let is_modifier = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b' ' | b'#' | b'.');
        let (modifiers, after) = rest.split_at(rest.iter().take_while(is_modifier).count());
        let conversion = after.first().copied().unwrap_or(0);
        match (modifiers, conversion, call.arg(index).unpack()) {
            ([], b'd', Unpacked::Int(int)) => write_int(int, &mut buffer),
            _ => convert(call, index, modifiers, conversion, &mut buffer)?,
        }
        rest = &after[1..];
    }
    buffer.add(call, rest)?;
    let string = buffer.finish(call)?;
    call.ret(string)
}

fn convert(
    call: &mut Call<'_>,
    index: usize,
    modifiers: &[u8],
    conversion: u8,
    out: &mut Buffer,
) -> Result<()> {
    if modifiers.len() > MAX_MODIFIERS {
        return Err(call.error("invalid format (too long)"));
    }
    let spec = |call: &Call<'_>, allowed: &[u8]| {
        Spec::parse(modifiers, allowed)
            .ok_or_else(|| invalid(call, "specification: ", modifiers, conversion, ""))
    };
    match conversion {
        b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
            let int = call.int(index)?;
            let allowed: &[u8] = match conversion {
                b'd' | b'i' => b".-0+ ",
                b'u' => b".-0",
                _ => b".-0#",
            };
            spec(call, allowed)?.write_int(int, conversion, out);
        }
        b'a' | b'A' | b'e' | b'E' | b'f' | b'g' | b'G' => {
            let float = call.float(index)?;
            spec(call, b".-0+ #")?.write_float(float, conversion, out);
        }
        b's' => {
            let slot = call.arg_slot(index);
            let text = call.to_display(slot).map(|(vm, text)| vm.push(text))?;
            let text = call.take_slot(text).as_str().expect("it was just pushed").as_bytes();
            if modifiers.is_empty() {
                return out.add(call, text);
            }
            if text.contains(&0) {
                return Err(call.bad_arg(index, "string contains zeros"));
            }
            out.reserve(call, text.len())?;
            spec(call, b".-")?.write_text(text, out);
        }
        b'c' => spec(call, b"-")?.write_text(&[call.int(index)? as u8], out),
        b'p' => {
            let (spec, value) = (spec(call, b"-")?, call.arg(index));
            if value.is_reference() || value.tag() == Tag::LightUserdata {
                Spec { alternate: true, ..spec }.write_int(value.bits() as i64, b'x', out);
            } else {
                spec.write_text(b"(null)", out);
            }
        }
        b'q' if modifiers.is_empty() => write_literal(call, index, out)?,
        b'q' => return Err(call.error("specifier '%q' cannot have modifiers")),
        _ => return Err(invalid(call, "", modifiers, conversion, " to 'format'")),
    }
    Ok(())
}

#[cold]
fn invalid(call: &Call<'_>, before: &str, modifiers: &[u8], conversion: u8, after: &str) -> Throw {
    let conversion: &[u8] = if conversion == 0 { b"" } else { &[conversion] };
    let parts =
        [b"invalid conversion ", before.as_bytes(), b"'%", modifiers, conversion, b"'", after.as_bytes()];
    call.error(parts.concat())
}

/// `%q`: source text that gives the value back exactly.
fn write_literal(call: &Call<'_>, index: usize, out: &mut Buffer) -> Result<()> {
    match call.arg(index).unpack() {
        Unpacked::Str(string) => {
            let bytes = string.as_bytes();
            out.push(b'"');
            for (offset, &byte) in bytes.iter().enumerate() {
                call.check_interrupt()?;
                out.reserve(call, br#"\000""#.len())?;
                match byte {
                    b'"' | b'\\' | b'\n' => out.extend_from_slice(&[b'\\', byte]),
                    _ if byte.is_ascii_control() => {
                        let width = if bytes.get(offset + 1).is_some_and(u8::is_ascii_digit) { 3 } else { 1 };
                        write!(out, "\\{byte:0width$}").expect("a vector takes any write");
                    }
                    _ => out.push(byte),
                }
            }
            out.push(b'"');
        }
        // Its decimal digits would be read as a float.
        Unpacked::Int(i64::MIN) => out.extend_from_slice(b"0x8000000000000000"),
        Unpacked::Int(int) => write_int(int, out),
        Unpacked::Float(f64::INFINITY) => out.extend_from_slice(b"1e9999"),
        Unpacked::Float(f64::NEG_INFINITY) => out.extend_from_slice(b"-1e9999"),
        Unpacked::Float(float) if float.is_nan() => out.extend_from_slice(b"(0/0)"),
        Unpacked::Float(float) => Spec::default().write_float(float, b'a', out),
        Unpacked::Nil => out.extend_from_slice(b"nil"),
        Unpacked::Bool(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
        _ => return Err(call.bad_arg(index, "value has no literal form")),
    }
    Ok(())
}
