/* Seeded random sequences of valid API calls on several threads of one state.
 *
 *     random FIRST LAST [trace]
 *
 * runs the seeds from FIRST to LAST. After each step it prints a digest of all stacks, or with `trace` the
 * step and the stacks themselves. No call has two draws as arguments, since C leaves their order open. */

#include "support.h"

#include <stdint.h>

enum { THREADS = 3, STEPS = 300, DEEPEST = 12, DIGESTS_PER_LINE = 10 };

static uint64_t generator;
static int tracing;
static lua_State *threads[THREADS];

static const char prelude[] =
    "local function second(_, b) return b end\n"
    "local function first(a) return a end\n"
    "meta = {__add = second, __concat = second, __unm = first, __band = error, __lt = rawequal, __le = "
    "second,\n"
    "  __eq = second, __len = function() return 3 end, __index = second, __call = second,\n"
    "  __close = function() closed = closed + 1 end}\n"
    "closed = 0\n"
    "bodies = {\n"
    "  function(...) return ... end,\n"
    "  function(...) return select('#', ...), {...} end,\n"
    "  function(a) error(a, 0) end,\n"
    "  function(a, b) return a + b end,\n"
    "  function(a, b) return a[b] end,\n"
    "  function(...) local x <close> = setmetatable({}, meta) return coroutine.yield(...) end,\n"
    "  function(...) return pcall(function(...) error(coroutine.yield(...), 0) end, ...) end,\n"
    "  function(a) for i = 1, 3 do a = coroutine.yield(i, a) end end,\n"
    "  function(a) local n = 0 for i = 1, 200 do n = n + i end return n, a end,\n"
    "}\n";

/* A number below `bound`. */
static int draw(int bound) {
    generator = generator * 6364136223846793005u + 1442695040888963407u;
    return (int)((generator >> 33) % (unsigned)bound);
}

/* A valid index of a stack that is not empty, counted from either end. */
static int draw_index(lua_State *L) {
    int index = 1 + draw(lua_gettop(L));
    return draw(2) ? index : -index;
}

static void note(const char *what, long long detail) {
    if (tracing) printf("  %s %lld\n", what, detail);
}

static int return_all(lua_State *L, int status, lua_KContext context) {
    luaL_checkstack(L, 1, NULL);
    /* PUC Lua also says LUA_YIELD after a call that has caught an error and never yielded. */
    lua_pushinteger(L, (status == LUA_YIELD ? LUA_OK : status) + 10 * context);
    return lua_gettop(L);
}

static int yield_some(lua_State *L) {
    return lua_yieldk(L, draw(lua_gettop(L) + 1), 1, return_all);
}

static int swap_upvalue(lua_State *L) {
    lua_settop(L, 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_copy(L, 1, lua_upvalueindex(1));
    return 1;
}

static void push_function(lua_State *L);

static int call_another(lua_State *L) {
    int count = lua_gettop(L);
    push_function(L);
    lua_insert(L, 1);
    if (draw(2)) return return_all(L, lua_pcallk(L, count, LUA_MULTRET, 0, 2, return_all), 2);
    lua_callk(L, count, draw(3), 3, return_all);
    return return_all(L, LUA_OK, 3);
}

static void push_function(lua_State *L) {
    switch (draw(6)) {
    case 0: lua_pushcfunction(L, yield_some); break;
    case 1: lua_pushcfunction(L, call_another); break;
    case 2:
        lua_pushinteger(L, draw(100));
        lua_pushcclosure(L, swap_upvalue, 1);
        break;
    default:
        lua_getglobal(L, "bodies");
        lua_rawgeti(L, -1, 1 + draw((int)lua_rawlen(L, -1)));
        lua_remove(L, -2);
    }
}

static void push_value(lua_State *L) {
    static const char *const strings[] = {"", "a", "key", "10", "0x2", "1.5",
                                          "a string that is too long to be one of the short ones"};
    switch (draw(12)) {
    case 0: lua_pushnil(L); break;
    case 1: lua_pushboolean(L, draw(2)); break;
    case 2: lua_pushnumber(L, draw(17) / 4.0 - 2); break;
    case 3: lua_pushinteger(L, draw(2) ? LUA_MAXINTEGER : LUA_MININTEGER); break;
    case 4: lua_pushlightuserdata(L, &threads[draw(THREADS)]); break;
    case 5: push_function(L); break;
    case 6:
    case 7: lua_pushstring(L, strings[draw(COUNT(strings))]); break;
    case 8:
    case 9:
        if (draw(3)) lua_createtable(L, draw(4), 1);
        else lua_newuserdatauv(L, (size_t)draw(40), 2);
        if (draw(2)) {
            lua_getglobal(L, "meta");
            lua_setmetatable(L, -2);
        }
        break;
    default: lua_pushinteger(L, draw(8) - 2);
    }
}

/* The text of a NaN has a sign that is open, and strings that double would grow without bound. */
static int may_become_text(lua_State *L, int index) {
    lua_Number number = lua_tonumber(L, index);
    return number == number && !(lua_type(L, index) == LUA_TSTRING && lua_rawlen(L, index) > 500);
}

/* Does something that may fail to its three arguments. */
static int operate(lua_State *L) {
    int operation = draw(13);
    note("operation", operation);
    switch (operation) {
    case 0:
    case 1: lua_arith(L, draw(LUA_OPBNOT + 1)); break;
    case 2: lua_pushboolean(L, lua_compare(L, 1, 2, draw(3))); break;
    case 3:
        if (may_become_text(L, 1) && may_become_text(L, 2) && may_become_text(L, 3)) lua_concat(L, draw(4));
        break;
    case 4: lua_pushinteger(L, lua_gettable(L, 1)); break;
    case 5: lua_settable(L, 1); break;
    case 6: lua_geti(L, 1, draw(4)); break;
    case 7: lua_seti(L, 1, draw(4)); break;
    case 8: lua_getfield(L, 1, "key"); break;
    case 9: lua_setfield(L, 1, "key"); break;
    case 10:
        /* The border of a table with holes is open. */
        if (!lua_istable(L, 1)) lua_len(L, 1);
        break;
    case 11: lua_pushinteger(L, luaL_checkinteger(L, 2)); break;
    case 12:
        lua_toclose(L, 3);
        if (lua_toboolean(L, 3) && draw(2)) lua_closeslot(L, 3);
        lua_getglobal(L, "closed");
    }
    return lua_gettop(L) - 1 + draw(2);
}

/* Reads or writes a table or userdata without metamethods. */
static void access_raw(lua_State *L, int index) {
    int key = draw(4), writes = draw(2);
    if (writes) push_value(L);
    if (lua_istable(L, index)) {
        if (writes) lua_rawseti(L, index, key);
        else lua_rawgeti(L, index, key);
    } else if (lua_type(L, index) == LUA_TUSERDATA) {
        lua_pushinteger(L, writes ? lua_setiuservalue(L, index, key) : lua_getiuservalue(L, index, key));
    }
}

/* Resumes the coroutine in the registry with values from `L`, after giving it a function if it needs one. */
static void resume(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, "coroutine");
    lua_State *co = lua_tothread(L, -1);
    lua_pop(L, 1);
    if (lua_status(co) == LUA_YIELD && draw(6) == 0) lua_closethread(co, L);
    luaL_checkstack(co, LUA_MINSTACK, NULL);
    if (lua_status(co) == LUA_OK) push_function(co);
    int results, count = draw(3);
    lua_xmove(L, co, count);
    int status = lua_resume(co, L, count, &results);
    if (status > LUA_YIELD) {
        lua_closethread(co, L);
        results = 1;
    }
    luaL_checkstack(L, results + 1, NULL);
    lua_xmove(co, L, results);
    lua_pushinteger(L, status);
}

static void step(lua_State *L) {
    if (lua_gettop(L) > DEEPEST) lua_settop(L, DEEPEST / 2);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    while (lua_gettop(L) < 3) push_value(L);
    int action = draw(24), a = draw_index(L), b = draw_index(L);
    if (tracing) printf("  action %d on %d and %d\n", action, a, b);
    switch (action) {
    case 0: lua_pushvalue(L, a); break;
    case 1: lua_copy(L, a, b); break;
    case 2: lua_rotate(L, a, draw(2) ? 1 : -1); break;
    case 3: lua_remove(L, a); break;
    case 4: lua_settop(L, draw(lua_gettop(L) + 2)); break;
    case 5: {
        lua_State *other = threads[draw(THREADS)];
        luaL_checkstack(other, 3, NULL);
        lua_xmove(L, other, draw(4));
        break;
    }
    case 6:
        if (may_become_text(L, a)) lua_tolstring(L, a, NULL);
        break;
    case 7: lua_pushinteger(L, lua_rawequal(L, a, b) ? -1 : lua_tointeger(L, a)); break;
    case 8: access_raw(L, lua_absindex(L, a)); break;
    case 9: lua_setglobal(L, "global"); break;
    case 10: lua_getglobal(L, "global"); break;
    case 11:
        if (draw(2)) lua_gc(L, LUA_GCCOLLECT);
        else lua_gc(L, LUA_GCSTEP, 0);
        break;
    case 12:
    case 13: resume(L); break;
    case 14:
    case 15: {
        int count = draw(3);
        if (draw(4)) push_function(L);
        else lua_pushvalue(L, a);
        lua_insert(L, -count - 1);
        int status = lua_pcall(L, count, draw(4) - 1, 0);
        luaL_checkstack(L, 1, NULL);
        lua_pushinteger(L, status);
        break;
    }
    case 16:
    case 17:
    case 18:
    case 19:
        a = lua_absindex(L, a);
        b = lua_absindex(L, b);
        lua_pushcfunction(L, operate);
        lua_pushvalue(L, a);
        lua_pushvalue(L, b);
        push_value(L);
        note("status", lua_pcall(L, 3, LUA_MULTRET, 0));
        break;
    default: push_value(L);
    }
}

static uint32_t digest(void) {
    uint32_t hash = 0;
    for (int i = 0; i < THREADS; i++) {
        hash = hash * 31 + (uint32_t)lua_gettop(threads[i]);
        for (int index = 1; index <= lua_gettop(threads[i]); index++) {
            char text[200];
            describe(threads[i], index, text, sizeof text);
            for (const char *c = text; *c; c++) hash = hash * 31 + (unsigned char)*c;
        }
    }
    return hash;
}

static void run_seed(long seed) {
    lua_State *L = threads[0] = new_state();
    generator = (uint64_t)seed * 0x9e3779b97f4a7c15u;
    apply(L, 0, prelude);
    for (int i = 1; i < THREADS; i++) {
        threads[i] = lua_newthread(L);
        luaL_ref(L, LUA_REGISTRYINDEX);
    }
    lua_newthread(L);
    lua_setfield(L, LUA_REGISTRYINDEX, "coroutine");
    for (int i = 0; i < STEPS; i++) {
        int thread = draw(THREADS);
        if (tracing) {
            printf("seed %ld, step %d, thread %d\n", seed, i, thread);
            step(threads[thread]);
            for (int t = 0; t < THREADS; t++) print_stack(threads[t], "stack");
        } else {
            if (i % DIGESTS_PER_LINE == 0) printf("seed %ld, step %d:", seed, i);
            step(threads[thread]);
            printf(" %08x%s", digest(), (i + 1) % DIGESTS_PER_LINE ? "" : "\n");
        }
    }
    lua_close(L);
}

void test_random(void) {
    if (!arguments[0] || !arguments[1]) {
        fputs("usage: random FIRST LAST [trace]\n", stderr);
        exit(EXIT_FAILURE);
    }
    tracing = arguments[2] != NULL;
    for (long seed = atol(arguments[0]); seed <= atol(arguments[1]); seed++) run_seed(seed);
}
