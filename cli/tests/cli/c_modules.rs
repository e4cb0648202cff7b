//! C modules in the command. `capi/liblua/tests` tests the API itself.

#![cfg(target_os = "linux")]

use std::process::Command;

use crate::support::{Folder, Run};

/// It declares what it uses, so the test needs no headers.
const MODULE: &str = r#"
    typedef struct lua_State lua_State;
    long long luaL_checkinteger(lua_State *, int);
    void lua_pushinteger(lua_State *, long long);
    void lua_pushcclosure(lua_State *, int (*)(lua_State *), int);
    void lua_createtable(lua_State *, int, int);
    void lua_setfield(lua_State *, int, const char *);
    void lua_settop(lua_State *, int);
    void lua_rotate(lua_State *, int, int);
    int luaL_error(lua_State *, const char *, ...);

    static int halve(lua_State *L) {
        long long n = luaL_checkinteger(L, 1);
        if (n % 2) return luaL_error(L, "%I is %s, half is %f", n, "odd", n / 2.0);
        lua_pushinteger(L, n / 2);
        return 1;
    }

    static int make_garbage(lua_State *L) {
        for (;;) lua_createtable(L, 0, 0), lua_settop(L, 0);
    }

    static int make_chain(lua_State *L) {
        for (lua_createtable(L, 0, 0);; lua_setfield(L, -2, "next")) {
            lua_createtable(L, 0, 0);
            lua_rotate(L, -2, 1);
        }
    }

    int luaopen_native(lua_State *L) {
        lua_createtable(L, 0, 3);
        lua_pushcclosure(L, halve, 0), lua_setfield(L, -2, "halve");
        lua_pushcclosure(L, make_garbage, 0), lua_setfield(L, -2, "make_garbage");
        lua_pushcclosure(L, make_chain, 0), lua_setfield(L, -2, "make_chain");
        return 1;
    }
"#;

fn folder_with_module() -> Folder {
    let folder = Folder::with(&[("native.c", MODULE)]);
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).args(["native.so", "native.c"].map(|name| folder.path(name)));
    compiler.run().success();
    folder
}

#[test]
fn compiled_code_calls_a_module_without_leaving() {
    let folder = folder_with_module();
    let source = "local halve, sum = require'native'.halve, 0
        for i = 2, 20000, 2 do sum = sum + halve(i) end
        print(sum, pcall(halve, 3))";
    let printed = folder.run(&["--jit=eager", "--jit-stats=stats.json", "-e", source]).success();
    assert_eq!(printed, "50005000\tfalse\t3 is odd, half is 1.5\n");
    let stats = folder.json("stats.json");
    assert!(stats["compilations"].as_u64() > Some(0) && stats["deopts"].as_u64().unwrap() < 10, "{stats}");
}

#[test]
fn c_code_that_never_returns_is_held_to_the_limits() {
    let folder = folder_with_module();
    let outcome = folder.run(&["--timeout=0.2", "--max-memory=8M", "-e", "require'native'.make_garbage()"]);
    assert!(outcome.status.code() == Some(124) && outcome.stderr.contains("timed out"), "{outcome:?}");
    let outcome = folder.run(&["--max-memory=8M", "-e", "print(pcall(require'native'.make_chain))"]);
    assert_eq!(outcome.success(), "false\tnot enough memory\n");
}
