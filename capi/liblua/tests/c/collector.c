/* The options of lua_gc. */

#include "support.h"

static long bytes_in_use(lua_State *L) {
    return lua_gc(L, LUA_GCCOUNT) * 1024L + lua_gc(L, LUA_GCCOUNTB);
}

static int finishes_a_cycle(lua_State *L) {
    for (int step = 0; step < 100000; step++) {
        if (lua_gc(L, LUA_GCSTEP, 0)) return 1;
    }
    return 0;
}

static int options(lua_State *L) {
    CASE(INT(lua_gc(L, LUA_GCISRUNNING)); INT(lua_gc(L, LUA_GCSTOP)); INT(lua_gc(L, LUA_GCCOLLECT));
         INT(lua_gc(L, LUA_GCISRUNNING)); eval(L, "collectgarbage('isrunning')");
         INT(lua_gc(L, LUA_GCRESTART));
         INT(lua_gc(L, LUA_GCISRUNNING)));
    CASE(lua_gc(L, LUA_GCCOLLECT); long before = bytes_in_use(L); lua_newuserdata(L, 4000000);
         TRUTH(bytes_in_use(L) > before + 3000000); lua_pop(L, 1); lua_gc(L, LUA_GCCOLLECT);
         TRUTH(bytes_in_use(L) < before + 1000000); TRUTH((unsigned)lua_gc(L, LUA_GCCOUNTB) < 1024));
    CASE(TRUTH(finishes_a_cycle(L)); INT(lua_gc(L, LUA_GCSTEP, 1000000)));
    CASE(lua_gc(L, LUA_GCINC, 0, 0, 0); INT(lua_gc(L, LUA_GCGEN, 20, 100)); INT(lua_gc(L, LUA_GCGEN, 0, 0));
         eval(L, "collectgarbage('incremental')"); INT(lua_gc(L, LUA_GCINC, 160, 200, 13)));
    CASE(INT(lua_gc(L, LUA_GCSETPAUSE, 240)); INT(lua_gc(L, LUA_GCSETPAUSE, 200));
         INT(lua_gc(L, LUA_GCSETSTEPMUL, 400)); INT(lua_gc(L, LUA_GCSETSTEPMUL, 100)));
    CASE(INT(lua_gc(L, 1000)));
    /* Garbage that only the API makes must be collected as well. */
    CASE(long before = bytes_in_use(L); for (int i = 0; i < 20000; i++) {
        lua_newuserdata(L, 10000);
        lua_pop(L, 1);
    } TRUTH(bytes_in_use(L) < before + 100000000));
    return 0;
}

void test_collector(void) {
    lua_State *L = new_state();
    each_case(L, options);
    lua_close(L);
}
