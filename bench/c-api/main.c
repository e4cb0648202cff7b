/* Times short uses of the C API. It prints each case's name and its nanoseconds of CPU for one operation. */

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

enum { ROUNDS = 15, TABLE = 1 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Prints the best round of `statements`, which do `count` operations. */
#define ROUND(name, count, ...)                                                                              \
    do {                                                                                                     \
        double best = INFINITY;                                                                              \
        for (int round = 0; round < ROUNDS; round++) {                                                       \
            double start = now();                                                                            \
            __VA_ARGS__;                                                                                     \
            best = fmin(best, now() - start);                                                                \
        }                                                                                                    \
        printf("%s\t%.1f\n", name, best / count);                                                            \
    } while (0)

/* A case whose loop is in C, with the counter `i`. */
#define IN_C(name, count, ...) ROUND(name, count, for (long i = 0; i < count; i++) { __VA_ARGS__; })

/* A case whose loop is in Lua. */
#define IN_LUA(name, count, setup, body) ROUND(name, count, run(L, setup " for i = 1, " #count " do " body " end"))

static void run(lua_State *L, const char *source) {
    if (luaL_dostring(L, source)) lua_error(L);
}

static int add(lua_State *L) {
    lua_pushnumber(L, luaL_checknumber(L, 1) + luaL_checknumber(L, 2));
    return 1;
}

static int fail(lua_State *L) { return luaL_error(L, "bad %d", 3); }

static int yield(lua_State *L) { return lua_yield(L, 1); }

static void push_sum_call(lua_State *L, long i) {
    lua_getglobal(L, "sum");
    lua_pushinteger(L, i);
    lua_pushinteger(L, 1);
}

static void push_record(lua_State *L, long i) {
    static const char *const names[] = {"a", "b", "c"};
    lua_createtable(L, 0, 3);
    for (int field = 0; field < 3; field++) {
        lua_pushinteger(L, i);
        lua_setfield(L, -2, names[field]);
    }
}

int main(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "add", add);
    lua_register(L, "yield", yield);
    run(L, "function sum(a, b) return a + b end "
           "function count() while true do coroutine.yield(1) end end "
           "return {x = 1, y = 2, 1, 2, 3, 4, 5, 6}");
    lua_State *counter = lua_newthread(L);
    lua_getglobal(counter, "count");
    int results;

    IN_C("push, read and pop an integer", 500000, lua_pushinteger(L, i); lua_tointeger(L, -1); lua_pop(L, 1));
    IN_C("`lua_getfield`", 500000, lua_getfield(L, TABLE, "x"); lua_pop(L, 1));
    IN_C("`lua_setfield`", 500000, lua_pushinteger(L, i); lua_setfield(L, TABLE, "y"));
    IN_C("`lua_next` over eight entries", 50000, lua_pushnil(L); while (lua_next(L, TABLE)) lua_pop(L, 1));
    IN_C("a new table of three fields", 100000, push_record(L, i); lua_pop(L, 1));
    IN_C("a new string", 200000, lua_pushlstring(L, (char *)&i, sizeof i); lua_pop(L, 1));
    IN_C("a new userdata", 200000, lua_newuserdata(L, 24); lua_pop(L, 1));
    IN_C("`lua_call` of a global that adds", 200000, push_sum_call(L, i); lua_call(L, 2, 1); lua_pop(L, 1));
    IN_C("`lua_pcall` of the same", 200000, push_sum_call(L, i); lua_pcall(L, 2, 1, 0); lua_pop(L, 1));
    IN_C("`luaL_error` under `lua_pcall`", 30000, lua_pushcfunction(L, fail); lua_pcall(L, 0, 0, 0); lua_pop(L, 1));
    IN_C("`lua_resume`", 100000, lua_resume(counter, L, 0, &results); lua_pop(counter, results));
    IN_C("a new coroutine, run to its end", 20000,
         lua_State *thread = lua_newthread(L); push_sum_call(thread, i); lua_resume(thread, L, 2, &results); lua_pop(L, 1));
    IN_LUA("Lua calls C", 1000000, "local add, total = add, 0", "total = add(total, 1)");
    IN_LUA("C yields", 100000, "local step = coroutine.wrap(function() while true do yield(1) end end)", "step()");
    IN_C("`luaL_dostring` of one statement", 5000, run(L, "local x = 1"));
    IN_C("a new state with its libraries", 100, lua_State *other = luaL_newstate(); luaL_openlibs(other); lua_close(other));
    lua_close(L);
}
