/* The debug interface: frames, locals, upvalues and tracebacks. */

#include "support.h"

static void print_function(const lua_Debug *ar) {
    printf("  %s %s (%s/%zu) lines %d-%d, %d upvalues, %d parameters, vararg %d\n", ar->what, ar->short_src,
           ar->source, ar->srclen, ar->linedefined, ar->lastlinedefined, ar->nups, ar->nparams, ar->isvararg);
}

static void print_frames(lua_State *L) {
    lua_Debug ar;
    for (int level = 0; lua_getstack(L, level, &ar); level++) {
        lua_getinfo(L, "nSltur", &ar);
        printf("  level %d: %s '%s', line %d, tail call %d\n", level, ar.namewhat, or_null(ar.name),
               ar.currentline, ar.istailcall != 0);
        print_function(&ar);
    }
}

static int walk(lua_State *L) {
    print_frames(L);
    return 0;
}

/* Starts `function` in a new thread, where it runs until it yields or fails. */
static lua_State *start(lua_State *L, const char *function) {
    int results;
    lua_State *co = lua_newthread(L);
    eval(co, function);
    STATUS(lua_resume(co, L, 0, &results));
    return co;
}

static int frames(lua_State *L) {
    lua_Debug ar;
    CASE(INT(lua_getstack(L, -1, &ar)); INT(lua_getstack(L, 1, &ar));
         INT(lua_getstack(lua_newthread(L), 0, &ar)));
    CASE(lua_getstack(L, 0, &ar); TRUTH(lua_getinfo(L, "fL", &ar)); TRUTH(lua_tocfunction(L, 1) == frames);
         TRUTH(lua_getinfo(L, "", &ar)); TRUTH(lua_getinfo(L, "X", &ar)));
    CASE(lua_register(L, "walk", walk);
         apply(L, 0, "local t = {}\n"
                     "local function inner(a, b, ...) walk() end\n"
                     "function t.field() inner() end\n"
                     "function t:method() self.field() end\n"
                     "local function tail() return t:method() end\n"
                     "for _ in function() local _ = setmetatable({}, {__index = function() tail() end}).x "
                     "end do end"));
    CASE(print_frames(start(L, "function()\npcall(function()\ncoroutine.yield() end) end")));
    CASE(print_frames(start(L, "function()\nlocal x = nil + 1 end")));
    CASE(eval(L, "function(a, b) return show end"); TRUTH(lua_getinfo(L, ">Sulnf", &ar)); print_function(&ar);
         INT(ar.currentline); TEXT(ar.name));
    CASE(eval(L, "1"); lua_pushcclosure(L, walk, 1); lua_getinfo(L, ">Su", &ar); print_function(&ar));
    CASE(luaL_loadstring(L, "return 'a source that is too long to fit in the short form of its name'");
         lua_getinfo(L, ">Su", &ar); print_function(&ar));
    CASE(eval(L, "function()\nlocal a = 1\n\nreturn a\nend"); lua_getinfo(L, ">Lf", &ar);
         for (int line = 1; line <= 6; line++) lua_rawgeti(L, 2, line));
    return 0;
}

/* Prints the varargs and named locals of a frame, and doubles those that are integers. */
static void double_locals(lua_State *L, int level) {
    lua_Debug ar;
    lua_getstack(L, level, &ar);
    for (int n = -3; n <= 10; n++) {
        char text[100];
        const char *name = lua_getlocal(L, &ar, n);
        if (!name) continue;
        if (n < 0 || name[0] != '(') {
            describe(L, -1, text, sizeof text);
            printf("  local %d: %s = %s\n", n, name, text);
            if (lua_isinteger(L, -1)) {
                lua_pushinteger(L, 2 * lua_tointeger(L, -1));
                TEXT(lua_setlocal(L, &ar, n));
            }
        }
        lua_pop(L, 1);
    }
}

static int double_callers_locals(lua_State *L) {
    double_locals(L, 1);
    return 0;
}

static int locals(lua_State *L) {
    lua_Debug ar;
    CASE(lua_register(L, "double", double_callers_locals);
         eval(L, "(function(a, ...) local b = 'b' do local gone end local c = 3 double() return a, c, ... "
                 "end)(1, 8, 9)"));
    CASE(apply(L, 0, "local sum = 0 for i = 1, 3000 do sum = sum + i if i == 2900 then double() end end "
                     "return sum"));
    CASE(int results; lua_State *co = start(L, "function() local x = 21 coroutine.yield() return x end");
         double_locals(co, 1); lua_resume(co, L, 0, &results); print_stack(co, "returned"));
    CASE(eval(L, "function(a, b) local c end"); for (int n = 0; n <= 3; n++) TEXT(lua_getlocal(L, NULL, n)));
    CASE(eval(L, "show"); TEXT(lua_getlocal(L, NULL, 1)));
    CASE(eval(L, "'mine'"); lua_getstack(L, 0, &ar); TEXT(lua_getlocal(L, &ar, 1));
         TEXT(lua_getlocal(L, &ar, 50));
         TEXT(lua_setlocal(L, &ar, 50)));
    return 0;
}

static int upvalues(lua_State *L) {
    const char *two_closures = "local a, b = 1, 2 return function() return a, b end, function() return b end";
    CASE(apply(L, 0, two_closures); for (int n = 0; n <= 3; n++) TEXT(lua_getupvalue(L, 1, n)));
    CASE(apply(L, 0, two_closures); eval(L, "'unused', 'new'"); TEXT(lua_setupvalue(L, 1, 2));
         TEXT(lua_setupvalue(L, 1, 3)); lua_pushvalue(L, 2); lua_call(L, 0, 1));
    CASE(apply(L, 0, two_closures); TRUTH(lua_upvalueid(L, 1, 2) == lua_upvalueid(L, 2, 1));
         TRUTH(lua_upvalueid(L, 1, 1) == lua_upvalueid(L, 2, 1)); TRUTH(lua_upvalueid(L, 1, 3));
         lua_upvaluejoin(L, -1, 1, -2, 1); TRUTH(lua_upvalueid(L, 1, 1) == lua_upvalueid(L, 2, 1));
         lua_call(L, 0, 1));
    CASE(eval(L, "1, 2"); lua_pushcclosure(L, walk, 2); eval(L, "'new'"); TEXT(lua_setupvalue(L, 1, 2));
         for (int n = 0; n <= 3; n++) TEXT(lua_getupvalue(L, 1, n));
         TRUTH(lua_upvalueid(L, 1, 1) == lua_upvalueid(L, 1, 2)); TRUTH(lua_upvalueid(L, 1, 3));
         lua_pushvalue(L, 1); lua_pushlightuserdata(L, lua_upvalueid(L, 1, 2));
         apply(L, 2, "local f, id = ... return debug.upvalueid(f, 2) == id, debug.getupvalue(f, 2)"));
    CASE(eval(L, "show, 1"); TEXT(lua_getupvalue(L, 1, 1)); TEXT(lua_getupvalue(L, 2, 1));
         TRUTH(lua_upvalueid(L, 1, 1)));
    CASE(luaL_loadstring(L, "return x"); eval(L, "{x = 'sandboxed'}"); TEXT(lua_setupvalue(L, 1, 1));
         lua_call(L, 0, 1));
    return 0;
}

static int trace(lua_State *L) {
    luaL_traceback(L, L, lua_tostring(L, 1), (int)luaL_optinteger(L, 2, 1));
    puts(lua_tostring(L, -1));
    return 0;
}

static int tracebacks(lua_State *L) {
    CASE(lua_register(L, "trace", trace);
         apply(L, 0, "local function f() trace('message', 0) trace(nil, 2) trace('', 50) end\n"
                     "function global() return f() end\n"
                     "string.gsub('x', '.', function() global() end)"));
    CASE(apply(L, 0, "local function f(n) if n == 0 then trace() else f(n - 1) end end f(40)"));
    CASE(lua_pushcfunction(L, trace); eval(L, "function() error('oops') end"); lua_pcall(L, 0, 0, 1));
    CASE(luaL_traceback(L, start(L, "function() coroutine.yield() end"), "suspended", 0);
         luaL_traceback(L, lua_newthread(L), "new", 0));
    return 0;
}

void test_debug(void) {
    lua_State *L = new_state();
    each_case(L, frames);
    each_case(L, locals);
    each_case(L, upvalues);
    each_case(L, tracebacks);
    lua_close(L);
}
