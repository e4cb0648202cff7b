/* Arithmetic, comparison, concatenation and length, with their coercions and metamethods. */

#include "support.h"

static int arith(lua_State *L) {
    int op = (int)lua_tointeger(L, 3);
    lua_settop(L, op == LUA_OPUNM || op == LUA_OPBNOT ? 1 : 2);
    lua_arith(L, op);
    return lua_gettop(L);
}

static int compare(lua_State *L) {
    lua_pushboolean(L, lua_compare(L, 1, -2, (int)lua_tointeger(L, 3)));
    lua_pushboolean(L, lua_rawequal(L, -4, 2));
    return 2;
}

/* Tries the operators up to `last` on pairs of operands. */
static void sweep(lua_State *L, lua_CFunction operate, int last) {
    lua_pushcfunction(L, operate);
    lua_pushinteger(L, last);
    apply(L, 2, "local operate, last = ...\n"
                "local twin = setmetatable({}, getmetatable(loud))\n"
                "for _, pair in ipairs{{7, 2}, {-7, 2}, {7, 0}, {7.5, -2}, {2.0, 2}, {1, 64}, {0/0, 1},\n"
                "    {math.mininteger, -1}, {math.maxinteger, 2^63}, {'10', 3}, {'a', 'b'}, {nil, 1}, {{}, "
                "{}},\n"
                "    {loud, 1}, {1, loud}, {loud, loud}, {loud, twin}} do\n"
                "  for op = 0, last do show(op, pair[1], pair[2], pcall(operate, pair[1], pair[2], op)) end\n"
                "end");
}

static int operators(lua_State *L) {
    CASE(sweep(L, arith, LUA_OPBNOT));
    CASE(sweep(L, compare, LUA_OPLE));
    CASE(lua_pushnil(L); INT(lua_compare(L, 1, 2, LUA_OPEQ)); INT(lua_compare(L, 2, 3, LUA_OPLT));
         INT(lua_rawequal(L, 1, 2)); INT(lua_rawequal(L, 2, 2)));
    CASE(lua_concat(L, 0));
    CASE(eval(L, "12"); lua_concat(L, 1); eval(L, "{}"); lua_concat(L, 1));
    CASE(eval(L, "'kept', 'a', 1, 2.0, '', 'z\\0'"); lua_concat(L, 5));
    CASE(eval(L, "'', 1"); lua_concat(L, 2));
    CASE(eval(L, "'a', 'b', loud, 'c', 4"); lua_concat(L, 5));
    CASE(eval(L, "'a', {}, 'b'"); lua_concat(L, 3));
    CASE(eval(L, "'abc', {1, 2}, loud"); lua_len(L, 1); lua_len(L, 2); lua_len(L, -3); INT(lua_rawlen(L, 3)));
    CASE(eval(L, "1"); lua_len(L, 1));
    CASE(eval(L, "setmetatable({}, {__len = function() return '4' end})"); INT(luaL_len(L, -1)));
    CASE(eval(L, "loud"); luaL_len(L, 1));
    return 0;
}

void test_operators(void) {
    lua_State *L = new_state();
    each_case(L, operators);
    lua_close(L);
}
