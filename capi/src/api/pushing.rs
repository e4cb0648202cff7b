//! From C to values on the stack.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::NonNull;

use moontide_bytecode::number;
use moontide_vm::{Result, Str, Value, Vm};

use crate::abi::{Text, counted_bytes, light_userdata};
use crate::functions::new_c_closure;
use crate::indices::{keep_last, last_slots};
use crate::state::State;

#[inline(always)]
fn push<'a>(state: &State, value: impl Into<Value<'a>>) {
    state.push(value.into());
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushnil(state: &State) {
    push(state, Value::NIL);
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushboolean(state: &State, is_true: c_int) {
    push(state, is_true != 0);
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushinteger(state: &State, int: i64) {
    push(state, int);
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushnumber(state: &State, float: f64) {
    push(state, float);
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushlightuserdata(state: &State, pointer: *const c_void) {
    push(state, light_userdata(pointer));
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushthread(state: &State) -> c_int {
    push(state, state.thread());
    (state.thread() == state.vm().main_thread()).into()
}

/// Pushes a string, and gives its text.
#[inline(always)]
pub(crate) fn push_text(vm: &Vm, string: Str<'_>) -> Text {
    vm.push(string);
    Text::of(string)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushlstring(state: &State, start: *const c_char, length: usize) -> Text {
    // SAFETY: the manual asks this of the caller.
    let bytes = unsafe { counted_bytes(start, length) };
    state.allocating(move |vm| Ok(push_text(vm, vm.new_string(bytes)?)))
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushstring(state: &State, text: Option<Text>) -> Option<Text> {
    let Some(text) = text else {
        lua_pushnil(state);
        return None;
    };
    Some(state.allocating(move |vm| Ok(push_text(vm, state.global().names.string(vm, text)?))))
}

#[unsafe(no_mangle)]
extern "C" fn lua_stringtonumber(state: &State, text: Text) -> usize {
    number::parse(text.bytes()).map_or(0, |number| {
        push(state, number);
        text.bytes().len() + 1
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushcclosure(state: &State, function: NonNull<c_void>, upvalues: c_int) {
    if upvalues == 0 {
        return state.look(|vm| _ = vm.push(state.global().light_function(vm, function)));
    }
    state.allocating(|vm| {
        check_upvalue_count(vm, upvalues)?;
        let first = last_slots(vm, upvalues);
        vm.push(new_c_closure(vm, function, first));
        Ok(keep_last(vm, first))
    });
}

pub(crate) fn check_upvalue_count(vm: &Vm, count: c_int) -> Result<()> {
    u8::try_from(count).map(drop).map_err(|_| vm.runtime_error("too many upvalues"))
}

#[unsafe(no_mangle)]
extern "C" fn lua_newuserdatauv(state: &State, size: usize, user_values: c_int) -> NonNull<u8> {
    state.allocating(move |vm| {
        let user_values = u16::try_from(user_values).map_err(|_| vm.runtime_error("too many user values"))?;
        push_block(vm, size, user_values)
    })
}

/// Pushes a new userdata, and gives its block.
#[inline(always)]
pub(crate) fn push_block(vm: &Vm, size: usize, user_values: u16) -> Result<NonNull<u8>> {
    /// A size beyond this is a mistake, rather than more than there is room for.
    const MAX_SIZE: usize = isize::MAX as usize - (1 << 20);
    if size > MAX_SIZE {
        return Err(vm.runtime_error("memory allocation error: block too big"));
    }
    let userdata = vm.new_block_userdata(size, user_values)?;
    vm.push(userdata);
    Ok(userdata.block().expect("it was made with one").cast())
}
