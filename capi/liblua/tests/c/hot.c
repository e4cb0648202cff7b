/* Loops that run long enough to be compiled, with calls, errors and yields crossing between Lua and C.
 * Many change their behaviour late, when compiled code has come to rely on the early one. */

#include "support.h"

enum { ROUNDS = 10000 };

static int add(lua_State *L) {
    lua_settop(L, 2);
    luaL_checknumber(L, 1);
    lua_arith(L, LUA_OPADD);
    return 1;
}

static int range(lua_State *L) {
    int count = (int)luaL_checkinteger(L, 1);
    luaL_checkstack(L, count, NULL);
    for (int i = 1; i <= count; i++) lua_pushinteger(L, i);
    return count;
}

static int set(lua_State *L) {
    lua_settable(L, 1);
    return 0;
}

static int set_upvalue(lua_State *L) {
    lua_setupvalue(L, 1, 1);
    return 0;
}

static int callers_line(lua_State *L) {
    lua_Debug ar;
    lua_getstack(L, 1, &ar);
    lua_getinfo(L, "l", &ar);
    lua_pushinteger(L, ar.currentline);
    return 1;
}

static int return_all(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    return lua_gettop(L);
}

static int call(lua_State *L) {
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

static int try(lua_State *L) {
    return return_all(L, lua_pcallk(L, lua_gettop(L) - 1, 1, 0, 0, return_all), 0);
}

static int yield(lua_State *L) {
    return lua_yieldk(L, 1, 0, return_all);
}

static int box(lua_State *L) {
    *(lua_Integer *)lua_newuserdatauv(L, sizeof(lua_Integer), 0) = luaL_checkinteger(L, 1);
    luaL_setmetatable(L, "Box");
    return 1;
}

static int unbox(lua_State *L) {
    lua_pushinteger(L, *(lua_Integer *)luaL_checkudata(L, 1, "Box"));
    return 1;
}

/* Runs `body` in a loop over `i`, where `late` is true near the end, and prints `sum`. */
static void loop_in_lua(lua_State *L, const char *setup, const char *body) {
    run(L, lua_pushfstring(L, "-- %s\nlocal sum = 0 %s\nfor i = 1, %d do local late = i > %d\n%s\nend "
                              "return sum",
                           body, setup, ROUNDS, ROUNDS - 10, body));
    lua_pop(L, 1);
}

static void loop_in_c(lua_State *L, const char *function) {
    lua_Number sum = 0;
    int errors = 0;
    eval(L, function);
    for (int i = 1; i <= ROUNDS; i++) {
        lua_pushvalue(L, 1);
        if (i < ROUNDS - 10) lua_pushinteger(L, i);
        else lua_pushnumber(L, i + 0.5);
        errors += lua_pcall(L, 1, 2, 0) != LUA_OK;
        for (; lua_gettop(L) > 1; lua_pop(L, 1)) sum += lua_tonumber(L, -1);
    }
    printf("%s\n  sum %.1f, errors %d\n", function, sum, errors);
    lua_pop(L, 1);
}

static void resume_in_c(lua_State *L, const char *function) {
    int results;
    lua_Integer sum = 0;
    lua_State *co = lua_newthread(L);
    eval(co, function);
    for (int i = 1; i <= ROUNDS; i++) {
        lua_pushinteger(co, i);
        if (lua_resume(co, L, 1, &results) != LUA_YIELD) break;
        sum += lua_tointeger(co, -1);
        lua_pop(co, results);
    }
    printf("%s\n  sum %lld, %s\n", function, (long long)sum, status_name(lua_status(co)));
    lua_pop(L, 1);
}

void test_hot(void) {
    static const luaL_Reg functions[] = {
        {"add", add}, {"range", range}, {"set", set}, {"set_upvalue", set_upvalue}, {"callers_line",
                                                                                     callers_line},
        {"call", call}, {"try", try}, {"yield", yield}, {"box", box}, {"unbox", unbox}, {NULL, NULL}};
    lua_State *L = new_state();
    lua_pushglobaltable(L);
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, "Box");
    lua_settop(L, 0);

    loop_in_lua(L, "", "sum = add(sum, late and 0.5 or i)");
    loop_in_lua(L, "", "sum = add(late and {} or sum, i)");
    loop_in_lua(L, "", "sum = sum + select('#', range(late and 5000 or i % 4)) + (range(i % 2) or 7)");
    loop_in_lua(L, "", "sum = sum + (late and range or add)(1, i)");
    loop_in_lua(L, "", "local t = {x = 1} set(t, 'x', i) sum = sum + t.x");
    loop_in_lua(L, "step = 1", "if late then set(_G, 'step', 100) end sum = sum + step");
    loop_in_lua(L, "local k = 1 local function f() return k end",
                "if late then set_upvalue(f, 9) end sum = sum + f()");
    loop_in_lua(L, "local function f() return (callers_line()) end", "sum = sum + f() + callers_line()");
    loop_in_lua(L, "local function f(n) sum = sum + n end", "call(call, f, late and 0.5 or i)");
    loop_in_lua(L, "", "local t = {i} if i % 1000 == 0 then call(collectgarbage) end sum = sum + t[1]");
    loop_in_lua(L, "", "sum = sum + (pcall(add, i % 7 == 0 and 'x' or i, 1) and 1 or 100)");
    loop_in_lua(L, "local function f(n) return n % 5 == 0 and error(n) or 1 end",
                "sum = sum + try(call, f, i)");
    loop_in_lua(L, "local m = getmetatable(box(0)) m.__index = {get = unbox} m.__len = unbox",
                "local b = box(i) sum = sum + b:get() + #b");
    loop_in_lua(L, "local f = coroutine.wrap(function(n) while true do n = call(yield, n + 1) end end)",
                "sum = sum + f(late and 0.5 or i)");

    loop_in_c(L, "function(n) return n * 2 end");
    loop_in_c(L, "function(...) return select('#', ...), ..., 3 end");
    loop_in_c(L, "function(n) if n % 3 == 0 then error(n) end return n | 1 end");
    loop_in_c(L, "function(n) local t = {n, n} for i = 1, 10 do t[1] = add(t[1], i) end return add(t[1], "
                 "t[2]) end");
    resume_in_c(L, "function(n) while true do n = coroutine.yield(n * 2) end end");
    resume_in_c(L, "function(n) while n < 9990 do n = try(function() error(yield(n), 0) end) end error() "
                   "end");
    lua_close(L);
}
