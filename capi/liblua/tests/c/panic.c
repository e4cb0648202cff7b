/* The panic function, which an error outside any protected call reaches. */

#include "support.h"

#include <setjmp.h>

static jmp_buf recovery;

static int leave(lua_State *L) {
    char text[200];
    describe(L, -1, text, sizeof text);
    printf("  panic: %s\n", text);
    longjmp(recovery, 1);
}

static void raise_directly(lua_State *L) {
    lua_pushinteger(L, 42);
    lua_error(L);
}

static void index_nil(lua_State *L) {
    lua_pushnil(L);
    lua_getfield(L, -1, "x");
}

static void fail_in_lua(lua_State *L) {
    apply(L, 0, "local x <close> = closer'x' string.gsub('a', '.', function() error('deep') end)");
}

static void fail_in_thread(lua_State *L) {
    apply(lua_newthread(L), 0, "error('in a thread')");
}

static void survive(lua_State *L, void (*fail)(lua_State *)) {
    if (setjmp(recovery) == 0) {
        fail(L);
        puts("  no panic");
    }
    /* The error left the thread dead. */
    lua_closethread(L, NULL);
    lua_settop(L, 0);
    run(L, "collectgarbage() return 'usable', pcall(error, 'caught')");
}

void test_panic(void) {
    lua_State *L = new_state();
    TRUTH(lua_atpanic(L, leave) != NULL);
    TRUTH(lua_atpanic(L, leave) == leave);
    survive(L, raise_directly);
    survive(L, index_nil);
    survive(L, fail_in_lua);
    survive(L, fail_in_thread);
    survive(L, fail_in_lua);
    lua_close(L);
}
