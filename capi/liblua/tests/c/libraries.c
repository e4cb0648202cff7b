/* Opening the standard libraries one by one, and luaL_requiref. */

#include "support.h"

static const luaL_Reg libraries[] = {
    {LUA_GNAME, luaopen_base},         {LUA_LOADLIBNAME, luaopen_package}, {LUA_COLIBNAME, luaopen_coroutine},
    {LUA_TABLIBNAME, luaopen_table},   {LUA_IOLIBNAME, luaopen_io},        {LUA_OSLIBNAME, luaopen_os},
    {LUA_STRLIBNAME, luaopen_string},  {LUA_MATHLIBNAME, luaopen_math},    {LUA_UTF8LIBNAME, luaopen_utf8},
    {LUA_DBLIBNAME, luaopen_debug}};

/* For each library above, a chunk that uses it and no other. */
static const char *const uses[] = {
    "return _VERSION, _G == _ENV, select('#', pcall(error))",
    "package.preload.m = function(...) return ... end return require'm', package.loaded.package == package",
    "return coroutine.wrap(function() coroutine.yield(1) end)()",
    "return table.concat({1, 2}, '+')",
    "return io.type(io.stdout), io.write('written\\n') == io.stdout",
    "return os.date('!%Y', 0)",
    "return ('x'):rep(2), '1' + 1",
    "return math.max(1, 2), math.random(1)",
    "return utf8.char(228)",
    "return debug.getinfo(1).currentline"};

static void print_what_is_open(lua_State *L) {
    int top = lua_gettop(L);
    for (int i = 0; i < COUNT(libraries); i++) lua_getglobal(L, libraries[i].name);
    lua_getglobal(L, "print");
    lua_getglobal(L, "require");
    luaL_getmetatable(L, LUA_FILEHANDLE);
    lua_pushliteral(L, "");
    INT(lua_getmetatable(L, -1));
    print_stack(L, "open");
    lua_settop(L, top);
}

static int open_module(lua_State *L) {
    print_stack(L, "opening");
    lua_newtable(L);
    return 1;
}

static int open_nothing(lua_State *L) {
    print_stack(L, "opening");
    return 0;
}

static int requiring(lua_State *L) {
    CASE(luaL_requiref(L, "m", open_module, 0); lua_getglobal(L, "m"); luaL_requiref(L, "m", open_module, 1);
         INT(lua_rawequal(L, 1, 3)); eval(L, "require'm' == m"));
    CASE(apply(L, 0, "package.loaded.m = false"); luaL_requiref(L, "m", open_module, 0));
    CASE(luaL_requiref(L, "n", open_nothing, 1); luaL_requiref(L, "n", open_nothing, 1));
    CASE(luaL_requiref(L, "failing", lua_error, 1));
    CASE(lua_getfield(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE); lua_pushcfunction(L, open_module);
         lua_setfield(L, 1, "preloaded"); eval(L, "require'preloaded'"));
    CASE(lua_pushcfunction(L, luaopen_table); lua_call(L, 0, 1);
         apply(L, 1, "local t = ... return t == table, t.unpack{1}"));
    CASE(INT(luaopen_math(L)); lua_getfield(L, -1, "pi"); return 1);
    return 0;
}

void test_libraries(void) {
    for (int i = 0; i < COUNT(libraries); i++) {
        lua_State *L = luaL_newstate();
        luaL_requiref(L, libraries[i].name, libraries[i].func, 1);
        print_what_is_open(L);
        run(L, uses[i]);
        lua_close(L);
    }
    lua_State *L = new_state();
    print_what_is_open(L);
    each_case(L, requiring);
    lua_close(L);
}
