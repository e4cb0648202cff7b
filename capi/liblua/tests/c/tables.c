/* Tables: access with and without metamethods, traversal, metatables and references. */

#include "support.h"

static int access(lua_State *L) {
    static int key;
    CASE(eval(L, "{10, x = 'y', [true] = {}}, true"); INT(lua_gettable(L, -2)); INT(lua_getfield(L, 1, "x"));
         INT(lua_geti(L, 1, 1)); INT(lua_geti(L, 1, LUA_MININTEGER)); INT(lua_rawgeti(L, 1, 1)));
    CASE(eval(L, "loud, 1.5"); lua_gettable(L, 1); lua_getfield(L, 1, "x"); lua_geti(L, 1, 2));
    CASE(eval(L, "loud, 'k'"); INT(lua_rawget(L, 1)); INT(lua_rawgeti(L, 1, 1));
         INT(lua_rawgetp(L, 1, &key)));
    CASE(eval(L, "loud, 1, 2, 'k', 3"); lua_settable(L, 1); lua_setfield(L, -3, "x"); lua_seti(L, -2, 7));
    CASE(eval(L, "setmetatable({}, getmetatable(loud)), 'p', 'i', 2.0, 'v'"); lua_rawset(L, 1);
         lua_rawseti(L, 1, 1); lua_rawsetp(L, -2, &key); lua_geti(L, 1, 2); lua_rawgetp(L, 1, &key);
         lua_pushlightuserdata(L, &key); lua_gettable(L, 1); INT(lua_rawlen(L, 1)));
    CASE(eval(L, "'text'"); INT(lua_getfield(L, 1, "len")));
    CASE(eval(L, "nil"); lua_getfield(L, 1, "x"));
    CASE(eval(L, "1, 2"); lua_seti(L, 1, 1));
    CASE(eval(L, "{}, nil, 1"); lua_settable(L, 1));
    CASE(eval(L, "{}, 0/0, 1"); lua_rawset(L, 1));
    CASE(eval(L, "{}, nil"); INT(lua_rawget(L, 1)));
    CASE(lua_createtable(L, 1000, 1000); INT(lua_rawlen(L, 1)); lua_pushnil(L); INT(lua_next(L, 1)));
    /* One buffer holds different names in turn. */
    CASE(char name[] = "a"; eval(L, "{a = 1, b = 2}"); lua_getfield(L, 1, name); name[0] = 'b';
         lua_getfield(L, 1, name));
    CASE(lua_pushinteger(L, 5); lua_setglobal(L, "five"); INT(lua_getglobal(L, "five")); eval(L, "five"));
    CASE(apply(L, 0, "setmetatable(_G, getmetatable(loud))"); lua_getglobal(L, "absent");
         lua_setglobal(L, "absent"); apply(L, 0, "setmetatable(_G, nil)"));
    return 0;
}

/* Sums the values of the table at index 1, and clears them on the way. */
static lua_Integer drain(lua_State *L) {
    lua_Integer sum = 0;
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
        sum += lua_tointeger(L, -1);
        lua_pushvalue(L, -2);
        lua_pushnil(L);
        lua_rawset(L, 1);
        lua_gc(L, LUA_GCCOLLECT);
    }
    return sum;
}

static int traversal(lua_State *L) {
    CASE(eval(L, "{1, 2, 4, a = 8, b = 16, [{}] = 32, [0.5] = 64, [100] = 128}"); INT(drain(L));
         INT(drain(L)));
    CASE(eval(L, "{x = 1}, nil"); TRUTH(lua_next(L, -2)));
    CASE(eval(L, "{x = 1}, 'y'"); lua_next(L, 1));
    return 0;
}

static int metatables(lua_State *L) {
    CASE(eval(L, "{}, 1, 'text'"); INT(lua_getmetatable(L, 1)); INT(lua_getmetatable(L, 2));
         INT(lua_getmetatable(L, 3)); INT(lua_getmetatable(L, 9)));
    CASE(eval(L, "setmetatable({}, {__metatable = 'locked'})"); INT(lua_getmetatable(L, 1)); lua_pushnil(L);
         lua_setmetatable(L, 1); INT(lua_getmetatable(L, 1)));
    CASE(eval(L, "nil, true, 1, show, coroutine.create(show)"); lua_pushlightuserdata(L, L);
         for (int i = 1; i <= 6; i++) {
             eval(L, "getmetatable(loud)");
             lua_setmetatable(L, i);
             lua_getfield(L, i, "x");
             lua_pushnil(L);
             lua_setmetatable(L, i);
         });
    return 0;
}

/* Frees and takes references at random, and counts those that lost their value. */
static int churn_references(lua_State *L, int table) {
    int references[50], wrong = 0;
    for (int i = 0; i < COUNT(references); i++) references[i] = LUA_NOREF;
    for (int step = 0; step < 2000; step++) {
        int slot = (step * step + step / 7) % COUNT(references);
        if (references[slot] != LUA_NOREF) {
            lua_rawgeti(L, table, references[slot]);
            wrong += !lua_isstring(L, -1) || lua_tointeger(L, -1) != slot;
            lua_pop(L, 1);
        }
        luaL_unref(L, table, references[slot]);
        references[slot] = LUA_NOREF;
        if (step % 3 == 0) continue;
        lua_pushfstring(L, "%d", slot);
        references[slot] = luaL_ref(L, table);
        wrong += references[slot] <= 0 || references[slot] > 2 * COUNT(references);
    }
    return wrong;
}

static int references(lua_State *L) {
    CASE(eval(L, "{}, nil"); INT(luaL_ref(L, 1)); luaL_unref(L, 1, LUA_REFNIL);
         lua_rawgeti(L, 1, LUA_REFNIL));
    CASE(eval(L, "{}, 'v'"); int reference = luaL_ref(L, -2); lua_rawgeti(L, 1, reference);
         luaL_unref(L, -2, reference));
    CASE(lua_newtable(L); INT(churn_references(L, 1)));
    CASE(INT(churn_references(L, LUA_REGISTRYINDEX)); lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
         lua_pushglobaltable(L));
    CASE(eval(L, "setmetatable({}, {__gc = function() show('released') end})");
         int reference = luaL_ref(L, LUA_REGISTRYINDEX); lua_gc(L, LUA_GCCOLLECT); puts("  held");
         luaL_unref(L, LUA_REGISTRYINDEX, reference); lua_gc(L, LUA_GCCOLLECT));
    return 0;
}

void test_tables(void) {
    lua_State *L = new_state();
    each_case(L, access);
    each_case(L, traversal);
    each_case(L, metatables);
    each_case(L, references);
    lua_close(L);
}
