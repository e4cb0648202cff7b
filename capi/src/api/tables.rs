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

/// `object[key]`, if that is a table and its metatable has no say.
#[inline(always)]
fn own_value<'a>(vm: &'a Vm, object: Value<'_>, key: Value<'_>) -> Option<Value<'a>> {
    let table = object.as_table()?;
    Some(vm.raw_get(table, key)).filter(|value| !value.is_nil() || !table.has_metatable())
}

/// Pushes `object.name`, where `object` gives that.
#[inline(always)]
fn get_named(state: &State, name: Text, object: impl Fn(&Vm) -> Value<'_> + Copy) -> Type {
    #[inline(never)]
    fn generally(state: &State, name: Text, object: impl Fn(&Vm) -> Value<'_>) -> Type {
        state.with(move |vm| get(vm, 0, |vm| Ok((object(vm), state.global().names.string(vm, name)?.into()))))
    }
    let found = state.try_quickly(
        #[inline(always)]
        |vm| Some(push_typed(vm, own_value(vm, object(vm), state.global().names.recent(vm, name)?.into())?)),
    );
    found.unwrap_or_else(|| generally(state, name, object))
}

/// Replaces the last `operands` values by `object[key]`, where `access` gives those two.
#[inline(always)]
pub(crate) fn get(
    vm: &mut Vm,
    operands: usize,
    access: impl FnOnce(&Vm) -> Result<(Value<'_>, Value<'_>)>,
) -> Result<Type> {
    let (object, key) = access(vm)?;
    if let Some(value) = own_value(vm, object, key) {
        vm.truncate(vm.top() - operands);
        return Ok(push_typed(vm, value));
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
    get_named(state, name, move |vm| index.get(vm))
}

#[unsafe(no_mangle)]
extern "C" fn lua_getglobal(state: &State, name: Text) -> Type {
    get_named(state, name, |vm| vm.globals().into())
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
    #[inline(never)]
    fn generally(state: &State, index: Index, key: i64) -> Type {
        state.with(move |vm| Ok(push_typed(vm, vm.get_int(index.table(vm)?, key))))
    }
    let found = state.try_quickly(|vm| Some(push_typed(vm, vm.element(index.get(vm).as_table()?, key)?)));
    found.unwrap_or_else(|| generally(state, index, key))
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
    #[inline(never)]
    fn generally(state: &State, index: Index, name: Text) {
        state.with(move |vm| set_field(vm, |vm| Ok((index.get(vm), state.global().names.string(vm, name)?))));
    }
    let done = state.try_quickly(|vm| {
        let (table, last) =
            (index.get(vm).as_table().filter(|table| !table.has_metatable())?, vm.top().wrapping_sub(1));
        vm.overwrite_field(table, state.global().names.recent(vm, name)?, vm.slot(last))
            .then(|| vm.truncate(last))
    });
    done.unwrap_or_else(|| generally(state, index, name));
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
    #[inline(never)]
    fn generally(state: &State, index: Index) -> c_int {
        state.with(move |vm| {
            let Some((key, value)) = vm.next(index.table(vm)?, pop(vm))? else { return Ok(0) };
            vm.push(key);
            vm.push(value);
            Ok(1)
        })
    }
    // A traversal takes the items of a list first, and in order.
    let found = state.try_quickly(|vm| {
        let (last, key) = (vm.top().wrapping_sub(1), Index::TOP.get(vm));
        let next = if key.is_nil() { 1 } else { key.as_int().filter(|&key| key > 0)?.wrapping_add(1) };
        let value = vm.element(index.get(vm).as_table()?, next).filter(|value| !value.is_nil())?;
        vm.set_slot(last, next);
        vm.push(value);
        Some(1)
    });
    found.unwrap_or_else(|| generally(state, index))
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
