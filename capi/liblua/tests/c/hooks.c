/* Hooks: their events, and errors and yields from them. */

#include "support.h"

#include <signal.h>
#include <sys/time.h>

#define PROGRAM                    \
    "function()\n"                 \
    "  local function add(a, b)\n" \
    "    return a + b, 'second'\n" \
    "  end\n"                      \
    "  local function tail(a)\n"   \
    "    return add(a, 1)\n"       \
    "  end\n"                      \
    "  local x = tail(1)\n"        \
    "  x = math.abs(-x)\n"         \
    "  return x\n"                 \
    "end"

#define LONG_LOOP "function() local sum = 0 for i = 1, 20000 do sum = sum + i end return sum end"

static void print_event(lua_State *L, lua_Debug *ar) {
    static const char *const names[] = {"call", "return", "line", "count", "tail call"};
    if (ar->event == LUA_HOOKLINE) {
        printf("  line %d\n", ar->currentline);
        return;
    }
    lua_getinfo(L, "nSr", ar);
    printf("  %s of %s function %s:", names[ar->event], ar->what, or_null(ar->name));
    for (int i = 0; i < ar->ntransfer; i++) {
        char text[100];
        lua_getlocal(L, ar, ar->ftransfer + i);
        describe(L, -1, text, sizeof text);
        printf(" %s", text);
        lua_pop(L, 1);
    }
    putchar('\n');
}

static int counted;

/* Also runs Lua code, which must not be hooked in turn. */
static void count_event(lua_State *L, lua_Debug *ar) {
    (void)ar;
    counted++;
    apply(L, 0, "local t = {}");
}

static void call_hooked(lua_State *L, const char *function, lua_Hook hook, int mask, int count) {
    eval(L, function);
    lua_sethook(L, hook, mask, count);
    int status = lua_pcall(L, 0, 1, 0);
    lua_sethook(L, NULL, 0, 0);
    STATUS(status);
}

static void print_hook(lua_State *L) {
    printf("  hooked %d, mask %d, count %d\n", lua_gethook(L) != NULL, lua_gethookmask(L),
           lua_gethookcount(L));
}

static int hook_lines(lua_State *L) {
    lua_sethook(L, print_event, LUA_MASKLINE, 0);
    return 0;
}

static int events(lua_State *L) {
    CASE(for (int mask = 0; mask < LUA_MASKCOUNT; mask++) call_hooked(L, PROGRAM, print_event, mask, 0));
    CASE(call_hooked(L, "function() local a, b = show(1, 2) end", print_event, LUA_MASKCALL | LUA_MASKRET,
                     0));
    CASE(counted = 0; call_hooked(L, LONG_LOOP, count_event, LUA_MASKCOUNT, 100);
         TRUTH(counted >= 100 && counted < 2000));
    CASE(print_hook(L); lua_sethook(L, count_event, LUA_MASKCOUNT, 1000); print_hook(L);
         TRUTH(lua_gethook(L) == count_event); eval(L, "debug.gethook()"); lua_sethook(L, count_event, 0, 0);
         print_hook(L); lua_sethook(L, NULL, LUA_MASKLINE, 0); print_hook(L));
    CASE(apply(L, 0, "debug.sethook(function() end, 'cl', 50)"); print_hook(L); lua_sethook(L, NULL, 0, 0);
         eval(L, "debug.gethook()"));
    /* A host saves the hook of `debug.sethook`, and puts it back. */
    CASE(apply(L, 0, "debug.sethook(function(event, line) lines = lines and lines + 1 end, 'l')");
         lua_Hook saved = lua_gethook(L); lua_sethook(L, NULL, 0, 0); apply(L, 0, "lines = 0");
         call_hooked(L, PROGRAM, saved, LUA_MASKLINE, 0); eval(L, "lines"));
    CASE(lua_register(L, "hook_lines", hook_lines);
         call_hooked(L, "function() for i = 1, 3000 do\nif i == 2999 then hook_lines() end x = i\nx = -i "
                        "end end",
                     NULL, 0, 0));
    return 0;
}

static void fail_once(lua_State *L, lua_Debug *ar) {
    lua_sethook(L, NULL, 0, 0);
    lua_pushfstring(L, "stopped by event %d", ar->event);
    lua_error(L);
}

static int errors(lua_State *L) {
    CASE(for (int event = LUA_HOOKCALL; event <= LUA_HOOKCOUNT; event++) {
        call_hooked(L, PROGRAM, fail_once, 1 << event, 1);
    });
    CASE(call_hooked(L, "function() local x <close> = closer'x' while true do end end", fail_once,
                     LUA_MASKCOUNT,
                     10000);
         call_hooked(L, "function() end", print_event, LUA_MASKLINE, 0));
    return 0;
}

static void yield(lua_State *L, lua_Debug *ar) {
    (void)ar;
    lua_yield(L, 0);
}

/* Runs `function` to its end in a thread whose hook yields, and returns the number of yields. */
static int slice(lua_State *L, const char *function, int mask, int count) {
    int results, status, slices = 0;
    lua_State *co = lua_newthread(L);
    eval(co, function);
    lua_sethook(co, yield, mask, count);
    for (; (status = lua_resume(co, L, 0, &results)) == LUA_YIELD && results == 0; slices++) {
        lua_Debug ar;
        if (mask != LUA_MASKLINE) continue;
        lua_getstack(co, 0, &ar);
        lua_getinfo(co, "l", &ar);
        printf("  suspended at line %d\n", ar.currentline);
        lua_gc(L, LUA_GCCOLLECT);
    }
    STATUS(status);
    lua_xmove(co, L, 1);
    return slices;
}

static int yields(lua_State *L) {
    CASE(INT(slice(L, PROGRAM, LUA_MASKLINE, 0)));
    CASE(TRUTH(slice(L, LONG_LOOP, LUA_MASKCOUNT, 100) > 100));
    CASE(TRUTH(slice(L, "function() return select('#', table.unpack{pcall(string.byte, 'abc', 1, -1)}) end",
                     LUA_MASKCOUNT | LUA_MASKLINE, 1) > 3));
    CASE(call_hooked(L, PROGRAM, yield, LUA_MASKLINE, 0));
    return 0;
}

static int inheritance(lua_State *L) {
    CASE(lua_State *before = lua_newthread(L); lua_sethook(L, count_event, LUA_MASKCOUNT | LUA_MASKRET, 77);
         lua_State *after = lua_newthread(L); lua_sethook(L, NULL, 0, 0); print_hook(before);
         print_hook(after);
         print_hook(lua_newthread(after)));
    CASE(call_hooked(L, "function() local function f()\nlocal x = 1\nend\ncoroutine.wrap(f)() end",
                     print_event, LUA_MASKLINE, 0));
    CASE(call_hooked(L, "coroutine.wrap(" PROGRAM ")", print_event, LUA_MASKLINE, 0));
    return 0;
}

static lua_State *volatile interrupted;

static void on_alarm(int signal) {
    (void)signal;
    lua_sethook(interrupted, fail_once, LUA_MASKCOUNT, 1);
}

/* Has a signal arrive soon, whose handler sets a hook on the calling thread. */
static int set_alarm(lua_State *L) {
    struct itimerval timer = {.it_value.tv_usec = 50000};
    interrupted = L;
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &timer, NULL);
    return 0;
}

static int signals(lua_State *L) {
    lua_register(L, "set_alarm", set_alarm);
    CASE(apply(L, 0, "set_alarm() while true do end"));
    CASE(apply(L, 0, "set_alarm() local x = 0.5 for i = 1, math.huge do x = math.abs(x - i) end"));
    CASE(apply(L, 0, "set_alarm() local function spin(n) return spin(n + 1) end spin(0)"));
    CASE(apply(L, 0, "drive(function() set_alarm() repeat local t = {} until false end)"));
    return 0;
}

void test_hooks(void) {
    lua_State *L = new_state();
    each_case(L, events);
    each_case(L, errors);
    each_case(L, yields);
    each_case(L, inheritance);
    each_case(L, signals);
    lua_close(L);
}
