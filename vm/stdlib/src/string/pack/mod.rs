//! `string.pack`, `string.packsize` and `string.unpack`.

mod layout;

use moontide_vm::{Buffer, Call, Result, Return, Throw, Value};

use layout::{Field, Kind, Layout, LayoutError, MAX_INT_SIZE};

use super::{MAX_RESULT, start_offset};

#[inline(always)]
fn next_field(call: &Call<'_>, layout: &mut Layout<'_>, offset: usize) -> Result<Option<Field>> {
    call.check_interrupt()?;
    layout.field(offset).map_err(|error| raise(call, error))
}

#[cold]
fn raise(call: &Call<'_>, error: LayoutError) -> Throw {
    match error {
        LayoutError::UnknownOption(letter) => {
            call.error([b"invalid format option '", &[letter][..], b"'"].concat())
        }
        LayoutError::MissingSize => call.error("missing size for format option 'c'"),
        LayoutError::IntSize(size) => {
            call.error(format!("integral size ({size}) out of limits [1,{MAX_INT_SIZE}]"))
        }
        LayoutError::NothingToAlignTo => call.bad_arg(1, "invalid next option for option 'X'"),
        LayoutError::Alignment => call.bad_arg(1, "format asks for alignment not power of 2"),
    }
}

#[cold]
fn too_big(call: &Call<'_>, size: usize) -> Throw {
    call.error(format!("{size}-byte integer does not fit into Lua Integer"))
}

pub(super) fn pack(call: &mut Call<'_>) -> Result<Return> {
    let mut layout = Layout::new(call.bytes(1)?);
    let mut out = Buffer::take(call);
    let mut index = 1;
    while let Some(field) = next_field(call, &mut layout, out.len())? {
        let start = out.len() + field.padding;
        // `Field::encode` writes a whole word before it cuts it to size.
        out.reserve(call, field.padding + field.size + size_of::<i64>())?;
        out.resize(start, 0);
        if field.kind != Kind::Filler {
            index += 1;
            if index > call.arg_count() {
                let is_text = matches!(field.kind, Kind::Fixed | Kind::Counted | Kind::ZeroTerminated);
                let expected = if is_text { "string" } else { "number" };
                return Err(call.bad_arg(index, format!("{expected} expected, got nil")));
            }
        }
        pack_value(call, field, index, &mut out)?;
    }
    let string = out.finish(call)?;
    call.ret(string)
}

/// Appends argument `index` as `field`, for whose fixed part `out` has room.
#[inline(always)]
fn pack_value(call: &Call<'_>, field: Field, index: usize, out: &mut Buffer) -> Result<()> {
    let end = out.len() + field.size;
    let fault = match field.kind {
        Kind::Signed | Kind::Unsigned => {
            let int = call.int(index)?;
            field.encode(int, out);
            let fault = if field.kind == Kind::Signed { "integer overflow" } else { "unsigned overflow" };
            (!field.holds(int)).then_some(fault)
        }
        Kind::Float => {
            field.encode((call.float(index)? as f32).to_bits().into(), out);
            None
        }
        Kind::Double => {
            field.encode(call.float(index)?.to_bits() as i64, out);
            None
        }
        Kind::Fixed => {
            let text = call.bytes(index)?;
            out.add(call, text)?;
            out.resize(end, 0);
            (text.len() > field.size).then_some("string longer than given size")
        }
        Kind::Counted => {
            let text = call.bytes(index)?;
            field.encode(text.len() as i64, out);
            out.add(call, text)?;
            (!field.holds(text.len() as i64)).then_some("string length does not fit in given size")
        }
        Kind::ZeroTerminated => {
            let text = call.bytes(index)?;
            out.add(call, text)?;
            out.add(call, &[0])?;
            text.contains(&0).then_some("string contains zeros")
        }
        Kind::Filler => {
            out.resize(end, 0);
            None
        }
    };
    fault.map_or(Ok(()), |fault| Err(call.bad_arg(index, fault)))
}

pub(super) fn packsize(call: &mut Call<'_>) -> Result<Return> {
    let mut layout = Layout::new(call.bytes(1)?);
    let mut total = 0;
    while let Some(field) = next_field(call, &mut layout, total)? {
        if matches!(field.kind, Kind::Counted | Kind::ZeroTerminated) {
            return Err(call.bad_arg(1, "variable-length format"));
        }
        total += field.padding + field.size;
        if total > MAX_RESULT {
            return Err(call.bad_arg(1, "format result too large"));
        }
    }
    call.ret(total as i64)
}

pub(super) fn unpack(call: &mut Call<'_>) -> Result<Return> {
    const TOO_SHORT: &str = "data string too short";
    let (mut layout, data) = (Layout::new(call.bytes(1)?), call.bytes(2)?);
    let mut offset = start_offset(call.optional(3, 1, Call::int)?, data.len());
    if offset > data.len() {
        return Err(call.bad_arg(3, "initial position out of string"));
    }
    let results = call.top();
    while let Some(field) = next_field(call, &mut layout, offset)? {
        let start = offset + field.padding;
        offset = start + field.size;
        let bytes = data.get(start..offset).ok_or_else(|| call.bad_arg(2, TOO_SHORT))?;
        let int = || {
            let size = field.size;
            field.decode(bytes).ok_or_else(|| too_big(call, size))
        };
        let value: Value<'_> = match field.kind {
            Kind::Signed | Kind::Unsigned => int()?.into(),
            Kind::Float => f64::from(f32::from_bits(int()? as u32)).into(),
            Kind::Double => f64::from_bits(int()? as u64).into(),
            Kind::Fixed => call.new_string(bytes)?.into(),
            Kind::Counted => {
                let text = data[offset..].get(..int()? as usize).ok_or_else(|| call.bad_arg(2, TOO_SHORT))?;
                offset += text.len();
                call.new_string(text)?.into()
            }
            Kind::ZeroTerminated => {
                let Some(length) = memchr::memchr(0, &data[start..]) else {
                    return Err(call.bad_arg(2, "unfinished string for format 'z'"));
                };
                offset += length + 1;
                call.new_string(&data[start..start + length])?.into()
            }
            Kind::Filler => continue,
        };
        if !call.has_stack_room(2) {
            return Err(call.error("stack overflow (too many results)"));
        }
        call.push(value);
    }
    call.push(offset as i64 + 1);
    call.ret_from(results)
}
