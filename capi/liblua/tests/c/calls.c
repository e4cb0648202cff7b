/* C functions as values, calls in both directions, errors and message handlers. */

#include "support.h"

static int identity(lua_State *L) {
    return lua_gettop(L);
}

static int last_two(lua_State *L) {
    (void)L;
    return 2;
}

static int raise_top(lua_State *L) {
    return lua_error(L);
}

static int recurse(lua_State *L) {
    lua_pushcfunction(L, recurse);
    lua_call(L, 0, 0);
    return 0;
}

/* Calls its first argument with the others. */
static int call(lua_State *L) {
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

static int functions(lua_State *L) {
    CASE(lua_pushcfunction(L, identity); lua_gc(L, LUA_GCCOLLECT); lua_pushcfunction(L, identity);
         lua_pushcfunction(L, last_two); INT(lua_rawequal(L, 1, 2)); INT(lua_rawequal(L, 1, 3));
         TRUTH(lua_topointer(L, 1) == lua_topointer(L, 2)); TRUTH(lua_tocfunction(L, 1) == identity);
         apply(L, 3, "local a, b, c = ... local t = {[a] = 1} return a == b, t[b], t[c]"));
    CASE(for (int i = 0; i < 2; i++) {
        lua_pushnil(L);
        lua_pushcclosure(L, identity, 1);
    } INT(lua_rawequal(L, 1, 2)); TRUTH(lua_tocfunction(L, 2) == identity));
    /* A light function is a value and no object, so a weak table keeps it. */
    CASE(eval(L, "setmetatable({}, {__mode = 'v'})"); lua_pushcfunction(L, last_two); lua_rawseti(L, 1, 1);
         lua_pushnil(L); lua_pushcclosure(L, last_two, 1); lua_rawseti(L, 1, 2); lua_gc(L, LUA_GCCOLLECT);
         lua_rawgeti(L, 1, 1); lua_rawgeti(L, 1, 2));
    return 0;
}

static int calls(lua_State *L) {
    CASE(for (int results = LUA_MULTRET; results <= 4; results++) {
        eval(L, "'below', function(...) return ... end, 1, 2, 3");
        lua_call(L, 3, results);
        lua_pushcfunction(L, identity);
        eval(L, "4, 5, 6");
        lua_call(L, 3, results);
        print_stack(L, "results");
        lua_settop(L, 0);
    });
    CASE(lua_pushcfunction(L, last_two); apply(L, 1, "return (...)(1, 2, 3, 4)"));
    CASE(eval(L, "loud, 1"); lua_call(L, 1, LUA_MULTRET));
    CASE(lua_pushcfunction(L, identity);
         apply(L, 1, "return setmetatable({}, {__call = ..., __index = ...})");
         lua_getfield(L, 1, "x"); lua_call(L, 1, LUA_MULTRET));
    CASE(eval(L, "42"); lua_call(L, 0, 0));
    CASE(lua_pushcfunction(L, call);
         apply(L, 1, "local call = ... local function f(n) return n == 0 and 0 or 1 + call(f, n - 1) end\n"
                     "return f(150)"));
    CASE(lua_pushcfunction(L, call);
         apply(L, 1, "local t = {3, 1, 2} local call = ...\n"
                     "table.sort(t, function(a, b) return call(math.ult, a, b) end)\n"
                     "return table.concat(t), ('ab'):gsub('.', function(c) return call(string.upper, c) "
                     "end)"));
    return 0;
}

/* Calls `function` with the message handler `handler`. */
static void handle(lua_State *L, const char *handler, const char *function) {
    eval(L, handler);
    eval(L, function);
    STATUS(lua_pcall(L, 0, 2, -2));
}

static void keep_overflow_only(lua_State *L) {
    TRUTH(strstr(lua_tostring(L, -1), "stack overflow"));
    lua_pop(L, 1);
}

static int errors(lua_State *L) {
    CASE(lua_pushcfunction(L, raise_top);
         apply(L, 1, "for _, value in ipairs{'text', 1, 2.5, false, {}} do show(pcall(..., value)) end\n"
                     "return pcall(..., nil)"));
    CASE(eval(L, "'below', error, 'oops'"); STATUS(lua_pcall(L, 1, 3, 0)));
    CASE(eval(L, "nil"); STATUS(lua_pcall(L, 0, 0, 0)));
    CASE(handle(L, "function(m) return 'handled ' .. m, 2 end", "function() error('oops') end"));
    CASE(handle(L, "show", "function() return 1 end"));
    CASE(handle(L, "show", "function() return pcall(error, 'inner') end"));
    CASE(handle(L, "function() return debug.getinfo(2, 'l').currentline end",
                "function()\n\nreturn #nil end"));
    CASE(handle(L, "error", "error"); lua_pop(L, 1));
    CASE(handle(L, "function(m) return m end", "function() local function f() return 1 + f() end f() end");
         keep_overflow_only(L));
    CASE(lua_pushcfunction(L, recurse); STATUS(lua_pcall(L, 0, 0, 0)); keep_overflow_only(L));
    CASE(lua_pushcfunction(L, call);
         apply(L, 1, "return xpcall(..., function(m) return m .. '!' end, error, 'x')"));
    return 0;
}

void test_calls(void) {
    lua_State *L = new_state();
    each_case(L, functions);
    each_case(L, calls);
    each_case(L, errors);
    lua_close(L);
}
