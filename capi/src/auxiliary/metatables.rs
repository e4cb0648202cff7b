//! Named metatables, and the functions that consult a value's metatable.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use moontide_vm::{Event, Result, Value, Vm};

use super::arguments::wrong_type;
use crate::abi::{Out, Text, Type};
use crate::api::reading::{report_text, userdata_address};
use crate::indices::{Index, keep_last, push_typed};
use crate::state::State;

/// What the registry has under a type's name.
#[inline(always)]
fn registered<'a>(state: &State, vm: &'a Vm, name: Text) -> Result<Value<'a>> {
    Ok(vm.raw_get(vm.registry(), state.global().names.string(vm, name)?))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_newmetatable(state: &State, name: Text) -> c_int {
    state.allocating(|vm| {
        let known = registered(state, vm, name)?;
        if !known.is_nil() {
            vm.push(known);
            return Ok(0);
        }
        let (metatable, name) = (vm.new_table(), vm.new_string(name.bytes())?);
        vm.set_field(metatable, vm.event_name(Event::Name), name)?;
        vm.raw_set(vm.registry(), name, metatable)?;
        vm.push(metatable);
        Ok(1)
    })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_setmetatable(state: &State, name: Text) {
    state.with(move |vm| {
        registered(state, vm, name)
            .map(|metatable| vm.set_metatable(Index::TOP.get(vm), metatable.as_table()))
    });
}

#[inline(always)]
fn userdata_of_type(state: &State, vm: &Vm, index: Index, name: Text) -> Result<Option<NonNull<c_void>>> {
    let (value, wanted) = (index.get(vm), registered(state, vm, name)?.as_table());
    Ok(userdata_address(value).filter(|_| wanted.is_some() && vm.metatable(value) == wanted))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_testudata(state: &State, index: Index, name: Text) -> Option<NonNull<c_void>> {
    state.with(move |vm| userdata_of_type(state, vm, index, name))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_checkudata(state: &State, index: Index, name: Text) -> NonNull<c_void> {
    state.with(move |vm| {
        userdata_of_type(state, vm, index, name)?.ok_or_else(|| wrong_type(vm, index, name.bytes()))
    })
}

/// The field `name` of the value's metatable, unless that is nil.
fn metafield<'a>(state: &State, vm: &'a Vm, value: Value<'_>, name: Text) -> Result<Option<Value<'a>>> {
    let Some(metatable) = vm.metatable(value) else { return Ok(None) };
    Ok(Some(vm.raw_get(metatable, state.global().names.string(vm, name)?)).filter(|field| !field.is_nil()))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_getmetafield(state: &State, index: Index, name: Text) -> Type {
    state.with(move |vm| {
        Ok(metafield(state, vm, index.get(vm), name)?.map_or(Type::NIL, |field| push_typed(vm, field)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_callmeta(state: &State, index: Index, name: Text) -> c_int {
    state.with(|vm| {
        let Some(method) = metafield(state, vm, index.get(vm), name)? else { return Ok(0) };
        vm.prepare_call(method, &[index.get(vm)]).push(vm).map(|_| 1)
    })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_len(state: &State, index: Index) -> i64 {
    state.with(move |vm| {
        let length = vm.length(index.get(vm))?.value(vm)?.to_int();
        length.ok_or_else(|| vm.error_at(1, "object length is not an integer"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_tolstring(state: &State, index: Index, length: Out<'_, usize>) -> Option<Text> {
    state.allocating(|vm| {
        let slot = vm.push(index.get(vm));
        let (vm, text) = vm.to_display(slot)?;
        vm.push(text);
        keep_last(vm, slot);
        Ok(report_text(Some(text), length))
    })
}
