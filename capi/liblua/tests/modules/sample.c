/* A C module with several entry points, for load.lua. */

#include <stdio.h>

#include <lauxlib.h>
#include <lua.h>

/* Used by dependent.c, which can be loaded only after this library's symbols have been made global. */
int sample_answer(void) {
    return 42;
}

static int add(lua_State *L) {
    lua_Integer first = luaL_checkinteger(L, 1);
    lua_pushinteger(L, first + luaL_checkinteger(L, 2));
    return 1;
}

static int finalize(lua_State *L) {
    printf("finalizing %s\n", luaL_typename(L, 1));
    fflush(stdout);
    return 0;
}

/* An object whose finalizer is in this library, which must therefore stay loaded until the object is gone. */
static int object(lua_State *L) {
    lua_newuserdata(L, 1);
    luaL_newmetatable(L, "sample.object");
    lua_pushcfunction(L, finalize);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    return 1;
}

/* Returns a text that names the entry point and the arguments of the loader. */
static int introduce(lua_State *L, const char *entry) {
    lua_pushfstring(L, "%s(%s, %s)", entry, lua_tostring(L, 1), lua_tostring(L, 2));
    return 1;
}

int luaopen_sample(lua_State *L) {
    static const luaL_Reg functions[] = {{"add", add}, {"object", object}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}

int luaopen_sample_part(lua_State *L) {
    return introduce(L, __func__);
}

int luaopen_versioned(lua_State *L) {
    return introduce(L, __func__);
}

int luaopen_sample_silent(lua_State *L) {
    (void)L;
    return 0;
}

int luaopen_sample_failing(lua_State *L) {
    return luaL_error(L, "cannot open");
}
