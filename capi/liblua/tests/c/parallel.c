/* States on several threads of the operating system: side by side, and one state handed between them. */

#include "support.h"

#include <pthread.h>

struct job {
    lua_State *L;
    lua_Integer input, output;
};

static int pass_on(lua_State *L) {
    if (luaL_checkinteger(L, 1) % 100 == 0) return luaL_error(L, "round");
    return lua_yield(L, 1);
}

static lua_State *new_worker(void) {
    lua_State *L = new_state();
    lua_register(L, "pass_on", pass_on);
    apply(L, 0, "local source = coroutine.wrap(function() for i = 1, math.huge do pcall(pass_on, i) end "
                "end)\n"
                "local function depth(n) return n == 0 and 0 or 1 + depth(n - 1) end\n"
                "function work(n)\n"
                "  local sum = depth(5000)\n"
                "  for i = 1, 2000 do sum = sum + source() * n + #tostring(i) end\n"
                "  return sum\n"
                "end");
    return L;
}

static void *work(void *data) {
    struct job *job = data;
    if (!job->L) job->L = new_worker();
    lua_getglobal(job->L, "work");
    lua_pushinteger(job->L, job->input);
    lua_call(job->L, 1, 1);
    job->output = lua_tointeger(job->L, -1);
    lua_pop(job->L, 1);
    return NULL;
}

static pthread_t start(struct job *job) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 * 1024);
    if (pthread_create(&thread, &attributes, work, job) != 0) abort();
    pthread_attr_destroy(&attributes);
    return thread;
}

void test_parallel(void) {
    struct job jobs[4];
    pthread_t threads[COUNT(jobs)];
    for (int i = 0; i < COUNT(jobs); i++) jobs[i] = (struct job){NULL, i + 1, 0};
    /* In the second round, each state has outlived the thread that made it. */
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT(jobs); i++) threads[i] = start(&jobs[i]);
        for (int i = 0; i < COUNT(jobs); i++) {
            pthread_join(threads[i], NULL);
            INT(jobs[i].output);
        }
    }
    for (int i = 0; i < COUNT(jobs); i++) {
        work(&jobs[i]);
        INT(jobs[i].output);
        lua_close(jobs[i].L);
    }
}
