//! `lua_pushfstring`.

use std::ffi::c_int;
use std::ptr;

use moontide_bytecode::compiler::write_utf8;
use moontide_bytecode::number::Number;
use moontide_vm::{Buffer, Result, Vm};

use super::pushing::push_text;
use crate::abi::Text;
use crate::state::State;
use crate::variadic::{Arguments, forward_variadic};

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn lua_pushfstring() {
    forward_variadic!(push_formatted)
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushvfstring(state: &State, format: Text, arguments: &mut Arguments) -> Text {
    push_formatted(state, format, arguments)
}

extern "C" fn push_formatted(state: &State, format: Text, arguments: &mut Arguments) -> Text {
    state.allocating(|vm| Ok(push_text(vm, formatted(vm, format.bytes(), arguments)?.finish(vm)?)))
}

/// `arguments` have come from C with this format.
pub(crate) fn formatted(vm: &Vm, mut format: &[u8], arguments: &mut Arguments) -> Result<Buffer> {
    let mut text = Buffer::take(vm);
    while let Some(percent) = memchr::memchr(b'%', format) {
        text.add(vm, &format[..percent])?;
        let letter = format.get(percent + 1).copied().unwrap_or(0);
        // SAFETY: each conversion has an argument of its type.
        let mut take = || unsafe { arguments.take(letter == b'f') };
        match letter {
            b'%' => text.add(vm, b"%")?,
            b'c' => text.add(vm, &[take() as u8])?,
            b'd' => text.add_number(vm, Number::Int((take() as c_int).into()))?,
            b'I' => text.add_number(vm, Number::Int(take() as i64))?,
            b'f' => text.add_number(vm, Number::Float(f64::from_bits(take())))?,
            b'U' => write_utf8(take() as u32, &mut text),
            b'p' => match take() {
                0 => text.add(vm, b"(nil)")?,
                address => text.add(vm, format!("{address:#x}").as_bytes())?,
            },
            b's' => {
                // SAFETY: as above.
                let string = unsafe { Text::new(ptr::with_exposed_provenance(take() as usize)) };
                text.add(vm, string.as_ref().map_or(b"(null)", Text::bytes))?;
            }
            _ => {
                return Err(vm.runtime_error(
                    [b"invalid option '%", &[letter][..], b"' to 'lua_pushfstring'"].concat(),
                ));
            }
        }
        format = &format[percent + 2..];
    }
    text.add(vm, format)?;
    Ok(text)
}
