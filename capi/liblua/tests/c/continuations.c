/* Yields across C functions: lua_yieldk, lua_callk and lua_pcallk, in every nesting. */

#include "support.h"

#include <stdint.h>

static int report(lua_State *L, int status, lua_KContext context) {
    /* After a call that has caught an error PUC Lua says LUA_YIELD, even if nothing has yielded. */
    luaL_checkstack(L, 1, NULL);
    lua_getglobal(L, "has_not_yielded");
    if (status == LUA_YIELD && lua_toboolean(L, -1)) status = LUA_OK;
    lua_pop(L, 1);
    printf("  continuing with %s, context %lld, yieldable %d\n", status_name(status), (long long)context,
           lua_isyieldable(L));
    lua_pushvalue(L, lua_upvalueindex(1));
    print_stack(L, "stack");
    return lua_gettop(L) > 2 ? 3 : lua_gettop(L);
}

/* The innermost functions. Each keeps one value on its stack and yields another. */

static void push_two(lua_State *L) {
    lua_pushliteral(L, "kept");
    lua_pushliteral(L, "yielded");
}

static int yield(lua_State *L) {
    push_two(L);
    return lua_yield(L, 1);
}

static int yieldk(lua_State *L) {
    push_two(L);
    return lua_yieldk(L, 1, INTPTR_MIN, report);
}

static int raise_top(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    return lua_error(L);
}

static int yield_then_fail(lua_State *L) {
    push_two(L);
    return lua_yieldk(L, 1, 0, raise_top);
}

static int yield_again(lua_State *L, int status, lua_KContext left) {
    return left == 0 ? report(L, status, left) : lua_yieldk(L, 1, left - 1, yield_again);
}

static int yield_twice(lua_State *L) {
    push_two(L);
    return yield_again(L, LUA_OK, 2);
}

/* The layers. Each calls its first argument with the others. */

static int call(lua_State *L) {
    lua_call(L, lua_gettop(L) - 1, 1);
    return report(L, LUA_OK, 1);
}

static int callk(lua_State *L) {
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 2, report);
    return report(L, LUA_OK, 2);
}

static int pcall(lua_State *L) {
    return report(L, lua_pcall(L, lua_gettop(L) - 1, 1, 0), 3);
}

static int pcallk(lua_State *L) {
    return report(L, lua_pcallk(L, lua_gettop(L) - 1, 3, 0, 4, report), 4);
}

static int xpcallk(lua_State *L) {
    lua_getglobal(L, "handler");
    lua_insert(L, 1);
    return report(L, lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 1, 5, report), 5);
}

/* The error of a continuation is not caught by the protected call that it continues. */
static int pcallk_then_fail(lua_State *L) {
    return raise_top(L, lua_pcallk(L, lua_gettop(L) - 1, 1, 0, 0, raise_top), 0);
}

static int getfield(lua_State *L) {
    lua_getfield(L, 1, "x");
    return 1;
}

void test_continuations(void) {
    static const luaL_Reg functions[] = {
        {"yield", yield},     {"yieldk", yieldk},     {"yield_then_fail", yield_then_fail},
        {"call", call},       {"callk", callk},       {"yield_twice", yield_twice},
        {"pcall", pcall},     {"pcallk", pcallk},     {"pcallk_then_fail", pcallk_then_fail},
        {"xpcallk", xpcallk}, {"getfield", getfield}, {NULL, NULL}};
    lua_State *L = new_state();
    eval(L, "{}, 'upvalue'");
    luaL_setfuncs(L, functions, 1);
    lua_setglobal(L, "c");
    run(L, "function handler(message) return 'handled ' .. tostring(message) end\n"
           "function c.lua(f, ...) local x <close> = closer'layer' return 'lua', f(...) end\n"
           "function c.fail() error('failed', 0) end\n"
           "c.lua_pcall, c.lua_yield, c.plain = pcall, coroutine.yield, os.setlocale\n"
           "local layers = {'call', 'callk', 'pcall', 'pcallk', 'xpcallk', 'pcallk_then_fail', 'lua', "
           "'lua_pcall'}\n"
           "local cores = {'yield', 'yieldk', 'yield_then_fail', 'yield_twice', 'lua_yield', 'fail', "
           "'plain'}\n"
           "for _, outer in ipairs(layers) do\n"
           "  for _, core in ipairs(cores) do\n"
           "    has_not_yielded = core == 'fail'\n"
           "    print('main thread', outer, core)\n"
           "    show(pcall(c[outer], c[core]))\n"
           "    for _, inner in ipairs(layers) do\n"
           "      print(outer, inner, core)\n"
           "      drive(c[outer], c[inner], c[core])\n"
           "    end\n"
           "  end\n"
           "end");
    run(L, "drive(c.call, drive, c.callk, c.yieldk)");
    run(L, "drive(c.getfield, setmetatable({}, {__index = c.yieldk}))");
    run(L, "drive(function() -- C functions that yield as metamethods, an iterator and a tail call\n"
           "  local t <close> = setmetatable({}, {__index = c.yieldk, __add = c.yield, __lt = c.yieldk,\n"
           "    __concat = c.yieldk, __close = c.yield})\n"
           "  show(t.x, t + 1, t < t, 'a' .. t .. 'b')\n"
           "  for a, b in c.yieldk do show(a, b) break end\n"
           "  return (function() return c.yieldk() end)()\n"
           "end)");
    run(L, "drive(c.pcallk, function() -- a yield while an error unwinds to lua_pcallk\n"
           "  local t <close> = setmetatable({}, {__close = c.yield}) error('unwinding', 0)\n"
           "end)");
    run(L, "local co = coroutine.create(c.pcallk) -- closing runs no continuation\n"
           "coroutine.resume(co, c.lua, c.callk, c.yieldk) return coroutine.close(co)");
    lua_close(L);
}
