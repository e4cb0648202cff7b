//! Tables, metatables and user values.

use std::ffi::{c_int, c_void};

use moontide_vm::{Result, Str, Value, Vm};

use crate::abi::{Text, Type, light_userdata};
use crate::indices::{Index, last_slots, pop, push_typed, replace_operands};
use crate::state::State;

#[unsafe(no_mangle)]
extern "C" fn lua_createtable(state: &State, items: c_int, fields: c_int) {
    state.allocating(move |vm| Ok(vm.push(vm.new_table_for(items.max(0) as usize, fields.max(0) as usize)?)));
}

/// Replaces the last `operands` values by `object[key]`, where `access` gives those two.
#[inline(always)]
pub(crate) fn get(
    vm: &mut Vm,
    operands: usize,
    access: impl FnOnce(&Vm) -> Result<(Value<'_>, Value<'_>)>,
) -> Result<Type> {
    let (object, key) = access(vm)?;
    if let Some(table) = object.as_table() {
        let value = vm.raw_get(table, key);
        if !value.is_nil() || !table.has_metatable() {
            vm.truncate(vm.top() - operands);
            return Ok(push_typed(vm, value));
        }
    }
    let operation = vm.index(object, key)?;
    replace_operands(vm, operands, operation)
}

#[unsafe(no_mangle)]
extern "C" fn lua_gettable(state: &State, index: Index) -> Type {
    state.with(move |vm| get(vm, 1, |vm| Ok((index.get(vm), Index::TOP.get(vm)))))
}

#[unsafe(no_mangle)]
extern "C" fn lua_getfield(state: &State, index: Index, name: Text) -> Type {
    state.with(move |vm| get(vm, 0, |vm| Ok((index.get(vm), state.global().names.string(vm, name)?.into()))))
}

#[unsafe(no_mangle)]
extern "C" fn lua_getglobal(state: &State, name: Text) -> Type {
    state.with(move |vm| {
        get(vm, 0, |vm| Ok((vm.globals().into(), state.global().names.string(vm, name)?.into())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_geti(state: &State, index: Index, key: i64) -> Type {
    state.with(move |vm| get(vm, 0, |vm| Ok((index.get(vm), key.into()))))
}

#[unsafe(no_mangle)]
extern "C" fn lua_rawget(state: &State, index: Index) -> Type {
    state.with(move |vm| Ok(push_typed(vm, vm.raw_get(index.table(vm)?, pop(vm)))))
}

#[unsafe(no_mangle)]
extern "C" fn lua_rawgeti(state: &State, index: Index, key: i64) -> Type {
    state.with(move |vm| Ok(push_typed(vm, vm.get_int(index.table(vm)?, key))))
}

#[unsafe(no_mangle)]
extern "C" fn lua_rawgetp(state: &State, index: Index, key: *const c_void) -> Type {
    state.with(move |vm| Ok(push_typed(vm, vm.raw_get(index.table(vm)?, light_userdata(key)))))
}

#[unsafe(no_mangle)]
extern "C" fn lua_settable(state: &State, index: Index) {
    state.with(move |vm| {
        let operands = last_slots(vm, 2);
        vm.set_index(index.get(vm), vm.slot(operands), vm.slot(operands + 1))?.run(vm)?;
        vm.truncate(operands);
        Ok(())
    });
}

/// Pops a value into `object.name`, where `access` gives those two.
#[inline(always)]
pub(crate) fn set_field(vm: &mut Vm, access: impl FnOnce(&Vm) -> Result<(Value<'_>, Str<'_>)>) -> Result<()> {
    let (object, name) = access(vm)?;
    match object.as_table() {
        _ if !name.is_short() => vm.set_index(object, name, pop(vm))?.run(vm),
        Some(table) if !table.has_metatable() => vm.set_field(table, name, pop(vm)),
        _ => vm.set_index_field(object, name, pop(vm))?.run(vm),
    }
}

#[unsafe(no_mangle)]
extern "C" fn lua_setfield(state: &State, index: Index, name: Text) {
    state.with(move |vm| set_field(vm, |vm| Ok((index.get(vm), state.global().names.string(vm, name)?))));
}

#[unsafe(no_mangle)]
extern "C" fn lua_setglobal(state: &State, name: Text) {
    state.with(move |vm| {
        set_field(vm, |vm| Ok((vm.globals().into(), state.global().names.string(vm, name)?)))
    });
}

#[unsafe(no_mangle)]
extern "C" fn lua_seti(state: &State, index: Index, key: i64) {
    state.with(move |vm| {
        let object = index.get(vm);
        match object.as_table() {
            Some(table) if !table.has_metatable() => vm.set_int(table, key, pop(vm)),
            _ => vm.set_index(object, key, pop(vm))?.run(vm),
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn lua_rawset(state: &State, index: Index) {
    state.with(move |vm| {
        let (table, value, key) = (index.table(vm)?, pop(vm), pop(vm));
        vm.raw_set(table, key, value)
    });
}

#[unsafe(no_mangle)]
extern "C" fn lua_rawseti(state: &State, index: Index, key: i64) {
    state.with(move |vm| vm.set_int(index.table(vm)?, key, pop(vm)));
}

#[unsafe(no_mangle)]
extern "C" fn lua_rawsetp(state: &State, index: Index, key: *const c_void) {
    state.with(move |vm| vm.raw_set(index.table(vm)?, light_userdata(key), pop(vm)));
}

#[unsafe(no_mangle)]
extern "C" fn lua_next(state: &State, index: Index) -> c_int {
    state.with(move |vm| {
        let Some((key, value)) = vm.next(index.table(vm)?, pop(vm))? else { return Ok(0) };
        vm.push(key);
        vm.push(value);
        Ok(1)
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_getmetatable(state: &State, index: Index) -> c_int {
    state.look(move |vm| vm.metatable(index.get(vm)).map(|metatable| vm.push(metatable)).is_some().into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_setmetatable(state: &State, index: Index) -> c_int {
    state.look(move |vm| vm.set_metatable(index.get(vm), pop(vm).as_table()));
    1
}

#[unsafe(no_mangle)]
extern "C" fn lua_getiuservalue(state: &State, index: Index, n: c_int) -> Type {
    state.look(move |vm| {
        let value = index.get(vm).as_userdata().and_then(|userdata| vm.user_value(userdata, n.into()));
        vm.push(value);
        value.map_or(Type::NONE, Type::of)
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_setiuservalue(state: &State, index: Index, n: c_int) -> c_int {
    state.look(move |vm| {
        let (userdata, value) = (index.get(vm).as_userdata(), pop(vm));
        userdata.is_some_and(|userdata| vm.set_user_value(userdata, n.into(), value)).into()
    })
}
