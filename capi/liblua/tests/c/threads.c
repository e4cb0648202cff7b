/* Threads: their stacks while they are not running, resuming, closing and reuse. */

#include "support.h"

/* A new thread whose stack holds the values of `expressions`. It is anchored on the stack of `L`. */
static lua_State *thread_with(lua_State *L, const char *expressions) {
    lua_State *co = lua_newthread(L);
    eval(co, expressions);
    return co;
}

/* Resumes `co`, prints what it yields, returns or raises, and takes results off its stack. */
static int resume(lua_State *co, lua_State *L, int count) {
    int results, status = lua_resume(co, L, count, &results);
    printf("  resume gives %s, status %s\n", status_name(status), status_name(lua_status(co)));
    lua_State *scratch = lua_newthread(L);
    lua_xmove(co, scratch, status <= LUA_YIELD ? results : 1);
    print_stack(scratch, "values");
    lua_pop(L, 1);
    return status;
}

static int call_on_main(lua_State *co) {
    lua_rawgeti(co, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *L = lua_tothread(co, -1);
    eval(L, "select(2, coroutine.running())");
    lua_xmove(L, co, 1);
    return 1;
}

static int idle(lua_State *L) {
    lua_State *co;
    CASE(co = lua_newthread(L); INT(lua_gettop(co)); STATUS(lua_status(co)); TRUTH(lua_tothread(L, 1) == co);
         INT(lua_pushthread(L)); INT(lua_pushthread(co)); lua_xmove(co, L, 1); INT(lua_rawequal(L, 1, 3));
         INT(lua_isyieldable(L)); INT(lua_isyieldable(co)));
    CASE(co = thread_with(L, "1, 'two', {}"); lua_xmove(co, L, 0); lua_xmove(co, co, 2); lua_xmove(co, L, 2);
         print_stack(co, "left"));
    CASE(co = thread_with(L, "loud, 1"); lua_getfield(co, 1, "x"); lua_concat(co, 3);
         lua_gc(co, LUA_GCCOLLECT);
         print_stack(co, "thread"));
    CASE(co = thread_with(L, "coroutine.running"); lua_call(co, 0, 2); TRUTH(lua_tothread(co, 1) == co);
         print_stack(co, "thread"));
    CASE(co = thread_with(L, "'below', error, 'oops'"); STATUS(lua_pcall(co, 1, 0, 0));
         STATUS(lua_status(co));
         print_stack(co, "thread"));
    CASE(co = thread_with(L, "coroutine.yield"); STATUS(lua_pcall(co, 0, 0, 0)); print_stack(co, "thread"));
    CASE(co = lua_newthread(L); lua_pushvalue(L, 1); apply(L, 1, "return coroutine.status(...)");
         eval(co, "show");
         lua_pushvalue(L, 1); apply(L, 1, "return coroutine.status(...), coroutine.resume(..., 1)"));
    CASE(lua_pushcfunction(L, call_on_main); apply(L, 1, "drive(...)"));
    /* An old thread holds the only reference to a young table. */
    CASE(co = lua_newthread(L); lua_gc(L, LUA_GCCOLLECT); lua_newtable(co);
         lua_pushfstring(co, "young %d", 1);
         lua_rawseti(co, 1, 1); apply(L, 0, "for i = 1, 3 do collectgarbage('step') junk = {i} end");
         lua_rawgeti(co, 1, 1); print_stack(co, "thread"));
    /* Every new thread starts with a copy of the main thread's extra space. */
    CASE(*(long *)lua_getextraspace(L) = 11; co = lua_newthread(L); INT(*(long *)lua_getextraspace(co));
         *(long *)lua_getextraspace(co) = 22; INT(*(long *)lua_getextraspace(lua_newthread(co)));
         eval(L, "coroutine.create(show)"); INT(*(long *)lua_getextraspace(lua_tothread(L, -1)));
         *(long *)lua_getextraspace(L) = 33; INT(*(long *)lua_getextraspace(co)));
    return 0;
}

static int resume_self(lua_State *L) {
    int results;
    lua_pushinteger(L, lua_resume(L, L, 0, &results));
    return 2;
}

static int resuming(lua_State *L) {
    lua_State *co;
    CASE(co = thread_with(L, "function(...) return 'end', coroutine.yield(coroutine.yield(...)) end, 1, 2");
         resume(co, L, 2); lua_pushliteral(co, "a"); resume(co, L, 1); resume(co, L, 0); INT(lua_gettop(co));
         resume(co, L, 0); eval(co, "math.abs, -1"); resume(co, L, 1));
    CASE(int results; co = thread_with(L, "function() return 1, 2 end");
         STATUS(lua_resume(co, NULL, 0, &results)); INT(results); print_stack(co, "thread"));
    CASE(co = thread_with(L, "function() local x <close> = closer'x'\nerror('oops') end"); resume(co, L, 0);
         luaL_traceback(L, co, NULL, 0); resume(co, L, 0));
    CASE(co = thread_with(L, "42"); resume(co, L, 0));
    CASE(co = thread_with(L, "loud, 1"); resume(co, L, 1));
    CASE(co = lua_newthread(L); lua_pushcfunction(co, resume_self); resume(co, L, 0));
    /* C and Lua take turns in resuming one coroutine. */
    CASE(eval(L, "coroutine.create(function() for i = 1, 3 do show(coroutine.yield(i)) end end)");
         co = lua_tothread(L, 1); resume(co, L, 0); lua_pushvalue(L, 1);
         apply(L, 1, "return coroutine.resume(..., 'from Lua')"); STATUS(lua_status(co));
         lua_pushliteral(co, "from C"); resume(co, L, 1));
    /* A suspended thread has a usable stack. */
    CASE(co = thread_with(L, "function() return coroutine.yield() end"); resume(co, L, 0);
         INT(lua_checkstack(co, 5000)); lua_newtable(co); lua_pushinteger(co, 1); lua_setfield(co, -2, "x");
         lua_getfield(co, -1, "x"); lua_gc(L, LUA_GCCOLLECT); resume(co, L, 2));
    return 0;
}

static void close_and_reuse(lua_State *L, const char *body) {
    lua_State *co = thread_with(L, body);
    resume(co, L, 0);
    STATUS(lua_closethread(co, L));
    STATUS(lua_status(co));
    print_stack(co, "closed");
    lua_settop(co, 0);
    eval(co, "function() coroutine.yield('reused') error('again', 0) end");
    while (resume(co, L, 0) == LUA_YIELD) {}
}

static int resetting(lua_State *L) {
    lua_State *co;
    CASE(co = thread_with(L, "1, 2"); STATUS(lua_resetthread(co)); INT(lua_gettop(co)));
    CASE(co = thread_with(L, "closer'slot'"); lua_toclose(co, 1); STATUS(lua_closethread(co, NULL)));
    CASE(close_and_reuse(L, "function() return 1 end"));
    CASE(close_and_reuse(L, "function() local x <close> = closer'x' xpcall(coroutine.yield, show) end"));
    CASE(close_and_reuse(L, "function() local x <close> = setmetatable({}, {__close = function() "
                            "error('late') end})\n"
                            "coroutine.yield() end"));
    CASE(int results; co = thread_with(L, "function() local x <close> = closer'x' error('oops') end");
         STATUS(lua_resume(co, L, 0, &results)); STATUS(lua_closethread(co, L)); print_stack(co, "closed");
         lua_settop(co, 0); eval(co, "show, 'reused'"); resume(co, L, 1));
    /* Closing any thread of a state closes the state. */
    CASE(lua_State *other = new_state(); apply(other, 0, "kept = setmetatable({}, {__gc = show})");
         lua_close(lua_newthread(other)));
    return 0;
}

void test_threads(void) {
    lua_State *L = new_state();
    each_case(L, idle);
    each_case(L, resuming);
    each_case(L, resetting);
    lua_close(L);
}
