//! From values on the stack to C.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use moontide_stdlib::stream_address;
use moontide_vm::{Result, Str, Tag, Unpacked, Value, Vm};

use crate::abi::{Out, Text, Type, pointer_of};
use crate::builtins::trampoline_for;
use crate::functions::c_code_of;
use crate::indices::Index;
use crate::state::State;

/// What `read` makes of the value at `index`, or of nil if there is none.
#[inline(always)]
fn read<T>(state: &State, index: Index, read: impl FnOnce(Value<'_>) -> T) -> T {
    read(state.find(index).unwrap_or_default())
}

#[unsafe(no_mangle)]
extern "C" fn lua_type(state: &State, index: Index) -> Type {
    state.find(index).map_or(Type::NONE, Type::of)
}

#[unsafe(no_mangle)]
extern "C" fn lua_typename(_: *const State, of: Type) -> *const c_char {
    of.name().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn lua_isnumber(state: &State, index: Index) -> c_int {
    read(state, index, |value| value.to_number().is_some().into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_isinteger(state: &State, index: Index) -> c_int {
    read(state, index, |value| value.as_int().is_some().into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_isstring(state: &State, index: Index) -> c_int {
    read(state, index, |value| value.is_text().into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_iscfunction(state: &State, index: Index) -> c_int {
    read(state, index, |value| value.as_host().is_some().into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_isuserdata(state: &State, index: Index) -> c_int {
    read(state, index, |value| matches!(value.tag(), Tag::Userdata | Tag::LightUserdata).into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_toboolean(state: &State, index: Index) -> c_int {
    read(state, index, |value| value.is_truthy().into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_tonumberx(state: &State, index: Index, is_number: Out<'_, c_int>) -> f64 {
    let float = read(state, index, |value| value.to_float());
    is_number.set(float.is_some().into());
    float.unwrap_or(0.0)
}

#[unsafe(no_mangle)]
extern "C" fn lua_tointegerx(state: &State, index: Index, is_integer: Out<'_, c_int>) -> i64 {
    let int = read(state, index, |value| value.to_int());
    is_integer.set(int.is_some().into());
    int.unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn lua_tolstring(state: &State, index: Index, length: Out<'_, usize>) -> Option<Text> {
    match state.find(index).unwrap_or_default() {
        value if value.as_number().is_none() => report_text(value.as_str(), length),
        _ => state.with(move |vm| Ok(report_text(string_at(vm, index)?, length))),
    }
}

/// The string at `index`. A number there is replaced by its text.
#[inline(always)]
pub(crate) fn string_at(vm: &mut Vm, index: Index) -> Result<Option<Str<'_>>> {
    if index.get(vm).as_number().is_some() {
        convert_to_string(vm, index)?;
    }
    Ok(index.get(vm).as_str())
}

#[inline(never)]
fn convert_to_string(vm: &mut Vm, index: Index) -> Result<()> {
    index.set(vm, index.get(vm).as_number().map(|number| vm.number_to_string(number)));
    vm.collect_if_due()
}

/// A string as C code gets it.
#[inline(always)]
pub(crate) fn report_text(string: Option<Str<'_>>, length: Out<'_, usize>) -> Option<Text> {
    length.set(string.map_or(0, Str::len));
    string.map(Text::of)
}

#[unsafe(no_mangle)]
extern "C" fn lua_rawlen(state: &State, index: Index) -> u64 {
    read(state, index, |value| match value.unpack() {
        Unpacked::Str(string) => string.len() as u64,
        Unpacked::Table(table) => table.raw_len() as u64,
        Unpacked::Userdata(userdata) => block_of(userdata).map_or(0, |block| block.len() as u64),
        _ => 0,
    })
}

/// The memory that C code may use. A Rust value has none, unless it is a file.
#[inline(always)]
fn block_of(userdata: moontide_vm::Userdata<'_>) -> Option<NonNull<[u8]>> {
    userdata.block().or_else(|| stream_address(userdata))
}

#[inline(always)]
pub(crate) fn userdata_address(value: Value<'_>) -> Option<NonNull<c_void>> {
    match value.unpack() {
        Unpacked::Userdata(userdata) => block_of(userdata).map(NonNull::cast),
        Unpacked::LightUserdata(_) => NonNull::new(pointer_of(value)),
        _ => None,
    }
}

#[unsafe(no_mangle)]
extern "C" fn lua_touserdata(state: &State, index: Index) -> Option<NonNull<c_void>> {
    read(state, index, userdata_address)
}

#[unsafe(no_mangle)]
extern "C" fn lua_tocfunction(state: &State, index: Index) -> Option<NonNull<c_void>> {
    read(state, index, |value| {
        value.as_host().and_then(|host| c_code_of(host).or_else(|| trampoline_for(host)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_tothread(state: &State, index: Index) -> Option<&State> {
    state.look(|vm| index.get(vm).as_thread().map(|thread| State::of(vm, thread)))
}

#[unsafe(no_mangle)]
extern "C" fn lua_topointer(state: &State, index: Index) -> *const c_void {
    state.look(|vm| {
        let value = index.get(vm);
        match (userdata_address(value), value.unpack()) {
            (Some(address), _) => address.as_ptr(),
            (_, Unpacked::Thread(thread)) => ptr::from_ref(State::of(vm, thread)).cast(),
            _ if value.is_reference() => pointer_of(value),
            _ => ptr::null(),
        }
    })
}
