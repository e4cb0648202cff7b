/* The auxiliary library's checks of arguments, error reports and small helpers. */

#include "support.h"

#include <errno.h>

/* Checks argument 2 in the way that argument 1 names. */
static int check(lua_State *L) {
    static const char *const ways[] = {
        "any",       "integer",   "number",  "string",    "table", "optinteger",
        "optnumber", "optstring", "optnull", "optoption", NULL};
    size_t length = 99;
    const char *text;
    switch (luaL_checkoption(L, 1, NULL, ways)) {
    case 0: luaL_checkany(L, 2); break;
    case 1: lua_pushinteger(L, luaL_checkinteger(L, 2)); break;
    case 2: lua_pushnumber(L, luaL_checknumber(L, 2)); break;
    case 3: text = luaL_checklstring(L, 2, &length); lua_pushlstring(L, text, length); break;
    case 4: luaL_checktype(L, 2, LUA_TTABLE); break;
    case 5: lua_pushinteger(L, luaL_optinteger(L, 2, -1)); break;
    case 6: lua_pushnumber(L, luaL_optnumber(L, 2, -1.5)); break;
    case 7: text = luaL_optlstring(L, 2, "default", &length); lua_pushlstring(L, text, length); break;
    case 8:
        lua_pushstring(L, luaL_optlstring(L, 2, NULL, &length));
        lua_pushinteger(L, (lua_Integer)length);
        break;
    case 9: lua_pushinteger(L, luaL_checkoption(L, 2, "table", ways)); break;
    }
    return lua_gettop(L);
}

static int blame(lua_State *L) {
    return luaL_argerror(L, (int)lua_tointeger(L, lua_gettop(L)), "blamed");
}

static int checks(lua_State *L) {
    CASE(lua_register(L, "check", check);
         apply(L, 0, "for way in ('any integer number string table optinteger optnumber optstring optnull "
                     "\\z\n"
                     "    optoption unknown'):gmatch('%a+') do\n"
                     "  local values = table.pack(nil, false, 3, 3.0, 3.5, '4', '4.5', 'any', {}, "
                     "io.stdout)\n"
                     "  show(pcall(check, way))\n"
                     "  for i = 1, values.n do show(pcall(check, way, values[i])) end\n"
                     "end"));
    CASE(lua_pushcfunction(L, blame);
         apply(L, 1, "local f = ... local t = setmetatable({m = f}, {__index = f, __add = f})\n"
                     "show(pcall(f, 1)) show(pcall(function() f(2) end)) show(pcall(function() t.m(1) end))\n"
                     "show(pcall(function() t:m(1) end)) show(pcall(function() t:m(2) end))\n"
                     "show(pcall(function() return t[1] end)) show(pcall(function() return t + 2 end))\n"
                     "show(pcall(function() for _ in f, nil, 1 do end end))\n"
                     "package.loaded.module = {member = f} show(pcall(f, 1)) package.loaded.module = nil"));
    CASE(luaL_typeerror(L, 1, "thing"));
    CASE(luaL_argcheck(L, 1, 1, "fine"); luaL_argexpected(L, 0, 3, "thing"));
    CASE(luaL_checkversion_(L, 503, LUAL_NUMSIZES));
    CASE(luaL_checkversion_(L, LUA_VERSION_NUM, 1));
    return 0;
}

static int where(lua_State *L) {
    for (int level = 0; level <= 3; level++) luaL_where(L, level);
    luaL_where(L, 100);
    return 5;
}

static int fail(lua_State *L) {
    return luaL_error(L, "%s %d %f %d %d %d %d %d %c", "failed", 1, 2.5, 3, 4, 5, 6, 7, '!');
}

static int reports(lua_State *L) {
    CASE(lua_pushcfunction(L, where); apply(L, 1, "local f = ...\nlocal function g()\nshow(f())\nend\ng()"));
    CASE(fail(L));
    CASE(lua_pushcfunction(L, fail); apply(L, 1, "local f = ...\nf()"));
    CASE(INT(luaL_fileresult(L, 1, "name")));
    CASE(errno = ENOENT; luaL_fileresult(L, 0, "name"); errno = EACCES; luaL_fileresult(L, 0, NULL));
    CASE(errno = 0; INT(luaL_fileresult(L, 0, NULL)));
    /* The statuses of `wait` for success, exit code 3 and signal 9. */
    CASE(errno = 0; luaL_execresult(L, 0); errno = 0; luaL_execresult(L, 3 << 8); errno = 0;
         luaL_execresult(L, 9));
    CASE(errno = ECHILD; INT(luaL_execresult(L, -1)));
    return 0;
}

static int upvalues(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, lua_upvalueindex(2));
    return 2;
}

static int helpers(lua_State *L) {
    static const luaL_Reg functions[] = {{"a", upvalues}, {"b", upvalues}, {"placeholder", NULL},
                                         {NULL, NULL}};
    CASE(eval(L, "nil, true, 1, -0.0, 1e15, 'a\\0b', setmetatable({}, {__tostring = function() return "
                 "'mine' end})");
         for (int i = 0; i < 7; i++) {
             size_t length;
             TEXT(luaL_tolstring(L, -7, &length));
             INT(length);
         });
    CASE(eval(L, "setmetatable({}, {__name = 'Named'})");
         INT(strncmp(luaL_tolstring(L, -1, NULL), "Named: 0x", 9));
         lua_pop(L, 1));
    CASE(eval(L, "setmetatable({}, {__tostring = function() return {} end})"); luaL_tolstring(L, 1, NULL));
    CASE(eval(L, "loud, {}"); INT(luaL_getmetafield(L, 1, "__add")); INT(luaL_getmetafield(L, 1, "absent"));
         INT(luaL_getmetafield(L, 2, "__add")));
    CASE(eval(L, "loud"); INT(luaL_callmeta(L, -1, "__call")); INT(luaL_callmeta(L, 1, "absent")));
    CASE(eval(L, "{x = 1}"); INT(luaL_getsubtable(L, -1, "x")); INT(luaL_getsubtable(L, 1, "x"));
         INT(lua_rawequal(L, 2, 3)));
    CASE(eval(L, "loud"); INT(luaL_getsubtable(L, 1, "x")));
    CASE(TEXT(luaL_gsub(L, "a.b..c.", ".", "::")); luaL_gsub(L, "aaa", "aa", ""); luaL_gsub(L, "", "x", "y"));
    CASE(luaL_newlib(L, functions); apply(L, 1, "local t = ... return t.a == t.b, t.placeholder, t.a()"));
    CASE(eval(L, "{}, 'first', 2"); luaL_setfuncs(L, functions, 2);
         apply(L, 1, "local t = ... debug.setupvalue(t.a, 1, 'changed') return t.a == t.b, t.a(), t.b()"));
    return 0;
}

void test_auxiliary(void) {
    lua_State *L = new_state();
    each_case(L, checks);
    each_case(L, reports);
    each_case(L, helpers);
    lua_close(L);
}
