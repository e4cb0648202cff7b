//! Runs a program in PUC Lua, the reference.

use std::ffi::{CStr, c_int};

use mlua_sys::*;

use crate::transcript::{Printed, Transcript};

/// The program's transcript, or `None` if it is not valid Lua.
pub(crate) fn run(program: &str) -> Option<String> {
    let mut transcript = Transcript::default();
    // SAFETY: the calls follow the C API's stack discipline, and the state is closed while the
    // transcript, which its `print` points to, still lives.
    unsafe {
        let state = luaL_newstate();
        luaL_openlibs(state);
        lua_pushlightuserdata(state, (&raw mut transcript).cast());
        lua_pushcclosure(state, print, 1);
        lua_setglobal(state, c"print".as_ptr());
        lua_getglobal(state, c"math".as_ptr());
        lua_getfield(state, -1, c"fmod".as_ptr());
        lua_pushcclosure(state, fmod_from_the_left, 1);
        lua_setfield(state, -2, c"fmod".as_ptr());
        let is_valid =
            luaL_loadbuffer(state, program.as_ptr().cast(), program.len(), c"=case".as_ptr()) == LUA_OK;
        if is_valid && lua_pcall(state, 0, 0, 0) != LUA_OK {
            transcript.add_error(bytes_at(state, -1));
        }
        lua_close(state);
        is_valid.then_some(transcript.0)
    }
}

/// # Safety
///
/// `index` is valid, and its value stays on the stack while the bytes are used.
unsafe fn bytes_at<'a>(state: *mut lua_State, index: c_int) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: the caller's contract.
    unsafe {
        let start = lua_tolstring(state, index, &mut length);
        if start.is_null() { &[] } else { std::slice::from_raw_parts(start.cast(), length) }
    }
}

/// PUC Lua leaves it to the C compiler which of two bad arguments `math.fmod` blames.
unsafe extern "C-unwind" fn fmod_from_the_left(state: *mut lua_State) -> c_int {
    // SAFETY: `run` made the upvalue, and an error jumps over nothing that needs dropping.
    unsafe {
        luaL_checknumber(state, 1);
        lua_tocfunction(state, lua_upvalueindex(1)).expect("the upvalue is the library's function")(state)
    }
}

unsafe extern "C-unwind" fn print(state: *mut lua_State) -> c_int {
    // SAFETY: `run` made the upvalue, and the indices are those of the arguments.
    unsafe {
        let transcript = &mut *lua_touserdata(state, lua_upvalueindex(1)).cast::<Transcript>();
        for index in 1..=lua_gettop(state) {
            transcript.add(match lua_type(state, index) {
                LUA_TNUMBER if lua_isinteger(state, index) != 0 => {
                    Printed::Integer(lua_tointeger(state, index))
                }
                LUA_TNUMBER => Printed::Float(lua_tonumber(state, index)),
                LUA_TSTRING => Printed::String(bytes_at(state, index)),
                LUA_TBOOLEAN => {
                    Printed::Word(if lua_toboolean(state, index) != 0 { "true" } else { "false" })
                }
                other => {
                    Printed::Word(CStr::from_ptr(lua_typename(state, other)).to_str().unwrap_or_default())
                }
            });
        }
        transcript.end_line();
    }
    0
}
