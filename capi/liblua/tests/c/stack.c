/* The stack: indices, moving values, growth and pseudo-indices. */

#include "support.h"

static void push_range(lua_State *L, int count) {
    for (int i = 1; i <= count; i++) lua_pushinteger(L, i);
}

static int indices(lua_State *L) {
    CASE(push_range(L, 3); INT(lua_absindex(L, -1)); INT(lua_absindex(L, -3)); INT(lua_absindex(L, 7)));
    CASE(INT(lua_absindex(L, LUA_REGISTRYINDEX)); INT(lua_absindex(L, lua_upvalueindex(2))));
    CASE(push_range(L, 3); lua_settop(L, 1); lua_settop(L, 4));
    CASE(push_range(L, 3); lua_settop(L, -1); lua_settop(L, -2));
    CASE(push_range(L, 3); lua_pop(L, 3));
    CASE(push_range(L, 3); lua_pushvalue(L, 1); lua_pushvalue(L, -2); lua_pushvalue(L, 10));
    CASE(push_range(L, 4); lua_copy(L, 1, -1); lua_copy(L, -2, 2); lua_copy(L, 1, 1));
    CASE(push_range(L, 4); lua_insert(L, 1); lua_insert(L, -1); lua_remove(L, 2); lua_replace(L, 1));
    CASE(for (int by = -4; by <= 4; by++) {
        push_range(L, 5);
        lua_rotate(L, 2, by);
        print_stack(L, "rotated");
        lua_settop(L, 0);
    });
    CASE(push_range(L, 3); lua_pop(L, 2); INT(lua_type(L, 2)); INT(lua_isnoneornil(L, LUA_MINSTACK)));
    CASE(for (int type = LUA_TNONE; type < LUA_NUMTYPES; type++) TEXT(lua_typename(L, type)));
    CASE(lua_pushnumber(L, lua_version(L)); lua_pushnumber(L, lua_version(NULL)); luaL_checkversion(L));
    CASE(TRUTH(strstr(lua_ident, "$LuaVersion: ")); lua_setcstacklimit(L, 200));
    return 0;
}

static int growth(lua_State *L) {
    CASE(push_range(L, LUA_MINSTACK));
    CASE(INT(lua_checkstack(L, 0)); INT(lua_checkstack(L, 100000000)); INT(lua_checkstack(L, 0x7fffffff)));
    CASE(luaL_checkstack(L, 100000000, "no room"));
    CASE(luaL_checkstack(L, 100000000, NULL));
    /* A collection must not take back the room that was promised. */
    CASE(INT(lua_checkstack(L, 50010)); lua_gc(L, LUA_GCCOLLECT); push_range(L, 50000);
         apply(L, 50000, "return select('#', ...), select(-1, ...)"));
    CASE(eval(L, "string.byte(('x'):rep(5000), 1, -1)"); INT(lua_gettop(L)); lua_settop(L, 2));
    CASE(lua_pushliteral(L, "below");
         eval(L, "(function() local function f(n) return n == 0 and 0 or 1 + f(n - 1) end return f(20000) "
                 "end)()"));
    return 0;
}

static int counter(lua_State *L) {
    lua_pushinteger(L, lua_tointeger(L, lua_upvalueindex(1)) + 1);
    lua_copy(L, -1, lua_upvalueindex(1));
    lua_pushinteger(L, lua_type(L, lua_upvalueindex(2)));
    lua_pushinteger(L, lua_type(L, lua_upvalueindex(256)));
    return 3;
}

static int last_upvalue(lua_State *L) {
    TEXT(lua_tostring(L, lua_upvalueindex(255)));
    lua_pushvalue(L, lua_upvalueindex(255));
    lua_pushvalue(L, lua_upvalueindex(254));
    return 2;
}

/* Returns the field `x` of its upvalue, which it replaces by its argument. */
static int exchange(lua_State *L) {
    lua_getfield(L, lua_upvalueindex(1), "x");
    lua_insert(L, 1);
    lua_replace(L, lua_upvalueindex(1));
    return 1;
}

static int pseudo_indices(lua_State *L) {
    CASE(INT(lua_type(L, LUA_REGISTRYINDEX)); INT(lua_type(L, lua_upvalueindex(1))));
    CASE(lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD); TRUTH(lua_tothread(L, 1) == L));
    CASE(lua_pushglobaltable(L); lua_pushvalue(L, LUA_REGISTRYINDEX);
         apply(L, 2, "local g, r = ... return g == _G, r == debug.getregistry(), r._LOADED == "
                     "package.loaded"));
    CASE(lua_pushinteger(L, 10); lua_pushcclosure(L, counter, 1);
         apply(L, 1, "local f = ... f() f() return f()"));
    CASE(luaL_checkstack(L, 260, NULL); push_range(L, 255); lua_pushcclosure(L, last_upvalue, 255);
         lua_call(L, 0, 2));
    CASE(eval(L, "{x = 0}"); lua_pushcclosure(L, exchange, 1);
         apply(L, 1, "local f, sum = ..., 0\n"
                     "for i = 1, 20 do collectgarbage('step') sum = sum + f{x = i} collectgarbage('step') "
                     "end\n"
                     "return sum"));
    /* The globals of the API and of new chunks are whatever the registry says. */
    CASE(lua_pushglobaltable(L); eval(L, "{x = 'other globals'}");
         lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS); lua_getglobal(L, "x"); eval(L, "x");
         lua_pushvalue(L, 1); lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS));
    return 0;
}

void test_stack(void) {
    lua_State *L = new_state();
    each_case(L, indices);
    each_case(L, growth);
    each_case(L, pseudo_indices);
    lua_close(L);
}
