/* Full userdata: memory, user values, named types and finalizers. */

#include "support.h"

#include <stdint.h>

static void check_blocks(lua_State *L) {
    static const size_t sizes[] = {0, 1, 7, 8, 9, 24, 100, 1000, 4096, 70000, 5000000};
    unsigned char *blocks[COUNT(sizes)];
    for (int i = 0; i < COUNT(sizes); i++) {
        blocks[i] = lua_newuserdatauv(L, sizes[i], i % 4);
        memset(blocks[i], i, sizes[i]);
    }
    apply(L, 0, "for i = 1, 2000 do local t = {tostring(i)} end collectgarbage()");
    for (int i = 0; i < COUNT(sizes); i++) {
        size_t intact = 0;
        while (intact < sizes[i] && blocks[i][intact] == i) intact++;
        printf("  length %zu, intact %zu, aligned %d, in place %d\n", (size_t)lua_rawlen(L, i + 1), intact,
               (uintptr_t)blocks[i] % sizeof(lua_Number) == 0,
               blocks[i] && lua_touserdata(L, i + 1) == blocks[i] && lua_topointer(L, i + 1) == blocks[i]);
    }
}

static int blocks(lua_State *L) {
    CASE(check_blocks(L));
    CASE(void *first = lua_newuserdatauv(L, 0, 0); TRUTH(first == lua_newuserdatauv(L, 0, 0));
         INT(lua_rawequal(L, 1, 2)));
    CASE(lua_newuserdatauv(L, (size_t)-1, 0));
    return 0;
}

static int user_values(lua_State *L) {
    CASE(lua_newuserdatauv(L, 1, 2); for (int n = 0; n <= 3; n++) {
        INT(lua_getiuservalue(L, 1, n));
        lua_pushfstring(L, "value %d", n);
        INT(lua_setiuservalue(L, 1, n));
        lua_gc(L, LUA_GCCOLLECT);
        INT(lua_getiuservalue(L, 1, n));
    });
    CASE(lua_newuserdatauv(L, 0, 0); INT(lua_getuservalue(L, 1)); INT(lua_setuservalue(L, -2)));
    CASE(lua_newuserdatauv(L, 0, 1000); eval(L, "'last'"); lua_setiuservalue(L, 1, 1000);
         lua_getiuservalue(L, 1, 1000));
    CASE(lua_newuserdatauv(L, 8, 2); lua_pushvalue(L, 1);
         apply(L, 1, "local u = ...\n"
                     "for n = 0, 3 do show(debug.setuservalue(u, n, n)) show(debug.getuservalue(u, n)) end\n"
                     "show(debug.getuservalue(u)) show(debug.getuservalue(1)) "
                     "show(pcall(debug.setuservalue, 1, 1))");
         lua_getiuservalue(L, 1, 2));
    /* An old userdata holds the only reference to a young table. */
    CASE(lua_newuserdatauv(L, 0, 1); lua_gc(L, LUA_GCCOLLECT); eval(L, "{'young'}"); lua_setuservalue(L, 1);
         apply(L, 0, "for i = 1, 3 do collectgarbage('step') for i = 1, 500 do junk = {i} end end");
         lua_getuservalue(L, 1); lua_geti(L, -1, 1));
    return 0;
}

static void push_point(lua_State *L) {
    *(int *)lua_newuserdata(L, sizeof(int)) = 7;
    luaL_setmetatable(L, "Point");
}

static int types(lua_State *L) {
    CASE(INT(luaL_newmetatable(L, "Point")); INT(luaL_newmetatable(L, "Point")); INT(lua_rawequal(L, 1, 2));
         lua_getfield(L, 1, "__name"); INT(luaL_getmetatable(L, "Absent")));
    CASE(push_point(L); INT(*(int *)luaL_checkudata(L, -1, "Point")); TRUTH(luaL_testudata(L, 1, "Absent")));
    CASE(lua_newuserdata(L, 1); lua_newtable(L); luaL_setmetatable(L, "Point");
         for (int i = 1; i <= 3; i++) TRUTH(luaL_testudata(L, i, "Point")));
    CASE(push_point(L); luaL_checkudata(L, 1, "Line"));
    CASE(lua_pushlightuserdata(L, L); luaL_checkudata(L, 1, "Point"));
    CASE(push_point(L);
         apply(L, 1, "local p = ... show(tostring(p):match('^Point: 0x'), type(p), io.type(p))\n"
                                    "show(pcall(string.rep, p)) show(pcall(function() return p < p end))\n"
                                    "return p + 1"));
    CASE(push_point(L); lua_newuserdata(L, 0); eval(L, "getmetatable(loud)"); lua_setmetatable(L, 2);
         apply(L, 2, "local p, u = ... u.x = 1 return u == p, u.y, #u, -u, u .. 1, u <= p, u(1)"));
    return 0;
}

static int finalize(lua_State *L) {
    printf("  finalizing %d\n", *(int *)lua_touserdata(L, 1));
    lua_getuservalue(L, 1);
    print_stack(L, "with");
    lua_settop(L, 1);
    lua_setglobal(L, "revived");
    return 0;
}

static void push_finalized(lua_State *L, int number) {
    *(int *)lua_newuserdata(L, sizeof(int)) = number;
    lua_pushfstring(L, "user value %d", number);
    lua_setuservalue(L, -2);
    luaL_newmetatable(L, "Finalized");
    lua_pushcfunction(L, finalize);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
}

static int finalizers(lua_State *L) {
    CASE(for (int i = 1; i <= 4; i++) push_finalized(L, i); lua_settop(L, 0); lua_gc(L, LUA_GCCOLLECT);
         lua_gc(L, LUA_GCCOLLECT); lua_getglobal(L, "revived"); INT(*(int *)lua_touserdata(L, 1)));
    /* A finalizer that arrives after the metatable does not count. */
    CASE(lua_newuserdata(L, 0); lua_newtable(L); lua_pushvalue(L, 2); lua_setmetatable(L, 1); eval(L, "show");
         lua_setfield(L, 2, "__gc"); lua_settop(L, 0); lua_gc(L, LUA_GCCOLLECT));
    /* These are left for `lua_close`. */
    CASE(push_finalized(L, 10); eval(L, "setmetatable({}, {__gc = show})"); push_finalized(L, 11);
         apply(L, 3, "kept = {...}"));
    return 0;
}

void test_userdata(void) {
    lua_State *L = new_state();
    each_case(L, blocks);
    each_case(L, user_values);
    each_case(L, types);
    each_case(L, finalizers);
    lua_close(L);
}
