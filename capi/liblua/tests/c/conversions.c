/* Values crossing between C and Lua: predicates, conversions and formatted strings. */

#include "support.h"

#include <limits.h>
#include <math.h>

static void inspect(lua_State *L, int i) {
    int is_number = -1, is_integer = -1;
    size_t length = 99;
    lua_Number number = lua_tonumberx(L, i, &is_number);
    lua_Integer integer = lua_tointegerx(L, i, &is_integer);
    printf("  %d %s: is %d%d%d%d%d, to %d %.17g/%d %lld/%d %d%d%d%d", i, luaL_typename(L, i),
           lua_isnumber(L, i),
           lua_isstring(L, i), lua_isinteger(L, i), lua_iscfunction(L, i), lua_isuserdata(L, i),
           lua_toboolean(L, i), number, is_number, (long long)integer, is_integer, !!lua_touserdata(L, i),
           !!lua_tothread(L, i), !!lua_tocfunction(L, i), !!lua_topointer(L, i));
    printf(", length %llu", (unsigned long long)lua_rawlen(L, i));
    const char *text = lua_tolstring(L, i, &length);
    printf(", text %s/%zu, now %s\n", or_null(text), length, luaL_typename(L, i));
}

static void inspect_all(lua_State *L) {
    for (int i = 1; i <= lua_gettop(L) + 1; i++) inspect(L, i);
}

static int values(lua_State *L) {
    static int anchor;
    static const char *const numerals[] = {"10", " 0x10 ", "1e2", ".5", "0x.8p1", "9223372036854775808", "-0",
                                           "",   " ",      "1e",  "1 2", "inf",   "nan"};
    CASE(eval(L, "nil, false, true, {1, 2}, function() end, show, coroutine.create(show)"); inspect_all(L));
    CASE(eval(L, "0, -7, 3.0, 3.5, -0.0, 2^53, 2^63, -2^63, 1e100, 1/0, math.mininteger"); inspect_all(L));
    CASE(eval(L, "'', 'x', '10', ' 0x1F ', '3.0', '3.5', '1e2', '1\\0', '9223372036854775808'");
         inspect_all(L));
    CASE(lua_pushlightuserdata(L, &anchor); lua_pushlightuserdata(L, NULL); lua_newuserdata(L, 5);
         inspect_all(L));
    CASE(lua_pushboolean(L, 0); lua_pushboolean(L, 256); lua_pushboolean(L, -1); lua_pushnil(L));
    CASE(lua_pushinteger(L, LUA_MAXINTEGER); lua_pushnumber(L, 1); lua_pushnumber(L, NAN);
         lua_pushnumber(L, -NAN));
    CASE(lua_pushlightuserdata(L, (void *)-1); TRUTH(lua_touserdata(L, 1) == (void *)-1));
    CASE(lua_pushlightuserdata(L, &anchor); TRUTH(lua_topointer(L, 1) == &anchor);
         lua_pushlightuserdata(L, &anchor);
         apply(L, 2, "local a, b = ... return a == b, ({[a] = 1})[b], type(a)"));
    CASE(eval(L, "{}, {}, print, type"); TRUTH(lua_topointer(L, 1) == lua_topointer(L, 2));
         TRUTH(lua_topointer(L, 3) == lua_topointer(L, 4)); TRUTH(lua_iscfunction(L, 3)));
    CASE(lua_newtable(L); lua_pushfstring(L, "table: %p", lua_topointer(L, 1));
         apply(L, 2, "local t, text = ... return tostring(t) == text"));
    CASE(for (int i = 0; i < COUNT(numerals); i++) INT(lua_stringtonumber(L, numerals[i])));
    return 0;
}

/* However a string came to be, it ends in NUL and stays where it is while it is anchored. */
static void check_pointers(lua_State *L) {
    enum { LONGEST = 300 };
    const char *pointers[LONGEST];
    int intact = 0;
    lua_newtable(L);
    for (int length = 0; length < LONGEST; length++) {
        lua_pushinteger(L, length);
        apply(L, 1, "local n, s = ..., ''\n"
                    "if n % 4 == 0 then return ('x'):rep(n) end\n"
                    "if n % 4 == 1 then return ('x'):rep(400):sub(1, n) end\n"
                    "if n % 4 == 2 then return table.concat{('x'):rep(n - 1), 'x'} end\n"
                    "for i = 1, n do s = s .. 'x' end\n"
                    "return s");
        pointers[length] = lua_tostring(L, -1);
        lua_rawseti(L, 1, length + 1);
    }
    lua_pushvalue(L, 1);
    apply(L, 1, "for _, s in ipairs(...) do for i = 1, 50 do s = s .. 'y' end end collectgarbage()");
    for (int length = 0; length < LONGEST; length++) {
        intact += (int)strlen(pointers[length]) == length && (int)strspn(pointers[length], "x") == length;
    }
    INT(intact);
}

static int strings(lua_State *L) {
    char text[] = "a\0b";
    CASE(TEXT(lua_pushstring(L, NULL)); TEXT(lua_pushlstring(L, NULL, 0)); TEXT(lua_pushstring(L, "")));
    CASE(const char *copy = lua_pushlstring(L, text, 3); text[0] = 'z'; TEXT(copy); INT(copy[2]);
         INT(copy[3]));
    CASE(const char *copy = lua_pushstring(L, text); TRUTH(copy == text); TRUTH(copy == lua_tostring(L, 1)));
    CASE(lua_pushnumber(L, 1.5); const char *digits = lua_tostring(L, 1); lua_gc(L, LUA_GCCOLLECT);
         TEXT(digits));
    CASE(check_pointers(L));
    return 0;
}

static const char *push_formatted(lua_State *L, const char *format, ...) {
    va_list list;
    va_start(list, format);
    const char *text = lua_pushvfstring(L, format, list);
    va_end(list);
    return text;
}

static int formats(lua_State *L) {
    CASE(TEXT(lua_pushfstring(L, "")); TEXT(lua_pushfstring(L, "100%% %s|%s", "sure", (char *)NULL)));
    CASE(lua_pushfstring(L, "%d %d %I %I", INT_MIN, -1, (lua_Integer)LUA_MININTEGER, (lua_Integer)1 << 40));
    CASE(lua_pushfstring(L, "%f %f %f %f %f", 1.0, -0.0, 0.1, 1e100, HUGE_VAL));
    CASE(lua_pushfstring(L, "%c%c%c", 'a', 0, 255));
    CASE(lua_pushfstring(L, "%U %U %U %U %U", 0x41L, 0xe9L, 0x20acL, 0x10ffffL, 0x7fffffffL));
    CASE(char text[32]; snprintf(text, sizeof text, "%p", (void *)L);
         INT(strcmp(text, lua_pushfstring(L, "%p", (void *)L))); lua_pop(L, 1));
    /* More arguments of both classes than travel in registers. */
    CASE(lua_pushfstring(L, "%d %f %d %f %d %f %d %f %d %f %d %f %d %f %d %f %d %f %s %f", 1, 1.5, 2, 2.5, 3,
                         3.5,
                         4, 4.5, 5, 5.5, 6, 6.5, 7, 7.5, 8, 8.5, 9, 9.5, "ten", 10.5));
    CASE(TEXT(push_formatted(L, "%s %d %f %d %d %d %d %d %d %c", "list", 1, 2.5, 3, 4, 5, 6, 7, 8, '!')));
    CASE(eval(L, "('ab'):rep(2000)"); lua_pushfstring(L, "<%s|%s>", lua_tostring(L, 1), lua_tostring(L, 1)));
    CASE(lua_pushfstring(L, "%x", 1));
    CASE(lua_pushfstring(L, "%5d", 1));
    return 0;
}

void test_conversions(void) {
    lua_State *L = new_state();
    each_case(L, values);
    each_case(L, strings);
    each_case(L, formats);
    lua_close(L);
}
