//! Checking a C function's arguments.

use std::ffi::c_int;

use moontide_vm::{Result, Str, Throw, Vm};

use crate::abi::{Out, Text, Type};
use crate::api::reading::{report_text, string_at};
use crate::indices::Index;
use crate::state::State;

#[cold]
fn bad_argument(vm: &Vm, index: Index, problem: &[u8]) -> Throw {
    vm.bad_arg(index.0.into(), problem)
}

#[cold]
pub(super) fn wrong_type(vm: &Vm, index: Index, expected: &[u8]) -> Throw {
    vm.type_mismatch(index.0.into(), expected, index.find(vm))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_argerror(state: &State, index: Index, problem: Option<Text>) -> ! {
    state.with(|vm| Err(bad_argument(vm, index, problem.as_ref().map_or(b"(null)", Text::bytes))))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_typeerror(state: &State, index: Index, expected: Text) -> ! {
    state.with(|vm| Err(wrong_type(vm, index, expected.bytes())))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_checkany(state: &State, index: Index) {
    state.with(move |vm| index.find(vm).map(drop).ok_or_else(|| bad_argument(vm, index, b"value expected")));
}

#[unsafe(no_mangle)]
extern "C" fn luaL_checktype(state: &State, index: Index, expected: Type) {
    state.with(move |vm| {
        if index.type_of(vm) == expected {
            Ok(())
        } else {
            Err(wrong_type(vm, index, expected.name().to_bytes()))
        }
    });
}

#[inline(always)]
fn float(vm: &Vm, index: Index) -> Result<f64> {
    index.get(vm).to_float().ok_or_else(|| wrong_type(vm, index, b"number"))
}

#[inline(always)]
fn int(vm: &Vm, index: Index) -> Result<i64> {
    index.get(vm).to_int().ok_or_else(|| no_integer(vm, index))
}

#[cold]
fn no_integer(vm: &Vm, index: Index) -> Throw {
    float(vm, index).err().unwrap_or_else(|| bad_argument(vm, index, b"number has no integer representation"))
}

#[inline(always)]
fn string(vm: &mut Vm, index: Index) -> Result<Option<Str<'_>>> {
    if index.get(vm).is_text() { string_at(vm, index) } else { Err(wrong_type(vm, index, b"string")) }
}

#[unsafe(no_mangle)]
extern "C" fn luaL_checknumber(state: &State, index: Index) -> f64 {
    state.with(move |vm| float(vm, index))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_optnumber(state: &State, index: Index, default: f64) -> f64 {
    state.with(move |vm| if index.get(vm).is_nil() { Ok(default) } else { float(vm, index) })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_checkinteger(state: &State, index: Index) -> i64 {
    state.with(move |vm| int(vm, index))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_optinteger(state: &State, index: Index, default: i64) -> i64 {
    state.with(move |vm| if index.get(vm).is_nil() { Ok(default) } else { int(vm, index) })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_checklstring(state: &State, index: Index, length: Out<'_, usize>) -> Option<Text> {
    state.with(move |vm| Ok(report_text(string(vm, index)?, length)))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_optlstring(
    state: &State,
    index: Index,
    default: Option<Text>,
    length: Out<'_, usize>,
) -> Option<Text> {
    if state.look(move |vm| !index.get(vm).is_nil()) {
        return luaL_checklstring(state, index, length);
    }
    length.set(default.map_or(0, |text| text.bytes().len()));
    default
}

/// # Safety
///
/// A null ends the `options`.
#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checkoption(
    state: &State,
    index: Index,
    default: Option<Text>,
    options: *const Option<Text>,
) -> c_int {
    let name = luaL_optlstring(state, index, default, Out::UNWANTED);
    state.with(|vm| {
        let name = name.ok_or_else(|| wrong_type(vm, index, b"string"))?;
        // SAFETY: the caller's contract.
        let mut options = (0..).map_while(|n| unsafe { options.add(n).read() });
        let position =
            options.position(|option| option.bytes() == name.bytes()).map(|position| position as c_int);
        position.ok_or_else(|| bad_argument(vm, index, &[b"invalid option '", name.bytes(), b"'"].concat()))
    })
}
