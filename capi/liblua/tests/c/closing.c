/* To-be-closed slots, and every way of leaving them. */

#include "support.h"

#define FAILING \
    "setmetatable({}, {__close = function(_, err) show('failing', err) error('from __close', 0) end})"
#define YIELDING "setmetatable({}, {__close = function(_, err) show(coroutine.yield('closing', err)) end})"

static void mark(lua_State *L, const char *expression) {
    eval(L, expression);
    lua_toclose(L, -1);
}

static int slots(lua_State *L) {
    CASE(mark(L, "closer'a'"); mark(L, "nil"); mark(L, "false"); mark(L, "closer'b'"); eval(L, "1, 2"));
    CASE(mark(L, "closer'a'"); return 0);
    CASE(mark(L, "closer'a'"); eval(L, "'only result'"); return 1);
    CASE(mark(L, "closer'a'"); mark(L, "closer'b'"); mark(L, "closer'c'"); lua_pop(L, 1); puts("  popped");
         lua_settop(L, 5); lua_settop(L, 0); puts("  emptied"));
    CASE(mark(L, "closer'a'"); eval(L, "'above'"); lua_closeslot(L, 1); print_stack(L, "after"));
    CASE(eval(L, "closer'a', 1, 2"); lua_toclose(L, 1); lua_gc(L, LUA_GCCOLLECT); lua_closeslot(L, -3));
    CASE(mark(L, "closer'a'"); mark(L, "closer'b'"); luaL_error(L, "raised"));
    CASE(mark(L, "closer'a'"); mark(L, FAILING));
    CASE(mark(L, "closer'a'"); mark(L, FAILING); luaL_error(L, "replaced"));
    CASE(mark(L, "closer'a'"); mark(L, FAILING); lua_settop(L, 0); puts("  not reached"));
    CASE(mark(L, FAILING); lua_closeslot(L, 1));
    CASE(mark(L, "closer'a'"); eval(L, "error, 'caught above'"); STATUS(lua_pcall(L, 1, 0, 0)));
    CASE(mark(L, "{}"));
    CASE(mark(L, "42"));
    return 0;
}

/* Marks its second argument, and leaves in the way that the first names. */
static int leave(lua_State *L) {
    static const char *const ways[] = {"return", "error", "settop", "closeslot", "yield", NULL};
    int way = luaL_checkoption(L, 1, NULL, ways);
    lua_toclose(L, 2);
    mark(L, "closer'inner'");
    lua_pushliteral(L, "first");
    lua_pushliteral(L, "second");
    switch (way) {
    case 1: return lua_error(L);
    case 2: lua_settop(L, 1); return 1;
    case 3: lua_closeslot(L, 3); lua_closeslot(L, 2); break;
    case 4: return lua_yield(L, 1);
    }
    return 2;
}

void test_closing(void) {
    lua_State *L = new_state();
    each_case(L, slots);
    lua_register(L, "leave", leave);
    run(L, "for _, way in ipairs{'return', 'error', 'settop', 'closeslot', 'yield'} do\n"
           "  drive(pcall, leave, way, closer(way))\n"
           "  drive(pcall, leave, way, " YIELDING ")\n"
           "end");
    run(L, "local co = coroutine.create(leave)\n"
           "show(coroutine.resume(co, 'yield', closer'suspended')) return coroutine.close(co)");
    run(L, "local co = coroutine.create(leave)\n"
           "show(coroutine.resume(co, 'error', closer'dead')) return coroutine.close(co)");
    mark(L, "closer'by lua_close'");
    mark(L, "closer'by the host'");
    lua_pop(L, 1);
    lua_close(L);
}
