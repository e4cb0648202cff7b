/* Threads of the operating system that share one state under a lock, and release that while they wait in C.
 * Their calls end in another order than they began. */

#include "support.h"

#include <pthread.h>

enum { PLAYERS = 4, ROUNDS = 300 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_has_changed = PTHREAD_COND_INITIALIZER;
static int turn;
static int has_finished[PLAYERS];
static lua_State *states[PLAYERS];

static void await_turn(int player) {
    while (turn != player) pthread_cond_wait(&turn_has_changed, &lock);
}

static void pass_turn(void) {
    for (int skipped = 0; skipped < PLAYERS; skipped++) {
        turn = (turn + 1) % PLAYERS;
        if (!has_finished[turn]) break;
    }
    pthread_cond_broadcast(&turn_has_changed);
}

/* Lets all others have a turn, and then ends in one of the ways that a C function can. */
static int wait_for_others(lua_State *L) {
    int player = (int)lua_tointeger(L, 1);
    lua_Integer round = lua_tointeger(L, 2);
    pass_turn();
    await_turn(player);
    switch (round % 5) {
    case 0: return luaL_error(L, "round %d", (int)round);
    case 1: lua_call(L, 0, 1); return 1;
    case 2:
        /* The next player is waiting too, unless it has finished. */
        luaL_traceback(L, states[(player + 1) % PLAYERS], NULL, 0);
        lua_pushinteger(L, strstr(lua_tostring(L, -1), "'wait'") != NULL);
        return 1;
    case 3:
        if (lua_isyieldable(L)) return lua_yield(L, 0);
        /* fall through */
    default: lua_pushinteger(L, round); return 1;
    }
}

/* The first player has the main state. The others call or resume coroutines. */
static void *play(void *data) {
    int player = (int)(size_t)data, status, results;
    lua_State *L = states[player];
    pthread_mutex_lock(&lock);
    await_turn(player);
    for (int game = 0; game < 2; game++) {
        lua_getglobal(L, "play");
        lua_pushinteger(L, player);
        lua_pushinteger(L, ROUNDS / (1 + (player + game) % 3));
        if (player % 2 == 0) {
            status = lua_pcall(L, 2, 1, 0);
        } else {
            status = lua_resume(L, NULL, 2, &results);
            while (status == LUA_YIELD) status = lua_resume(L, NULL, 0, &results);
        }
        printf("  player %d: %s, %s\n", player, status_name(status), lua_tostring(L, -1));
        lua_pop(L, 1);
    }
    has_finished[player] = 1;
    pass_turn();
    pthread_mutex_unlock(&lock);
    return NULL;
}

void test_turns(void) {
    lua_State *L = states[0] = new_state();
    pthread_t threads[PLAYERS];
    lua_register(L, "wait", wait_for_others);
    apply(L, 0, "local function round(player, n, kept)\n"
                "  local ok, value = pcall(wait, player, n, function() return #kept end)\n"
                "  if n % 37 == 0 then collectgarbage() end\n"
                "  return (ok and (value or 7) or #value) + #kept[1]\n"
                "end\n"
                "function play(player, rounds)\n"
                "  local sum = 0\n"
                "  for n = 1, rounds do sum = sum + round(player, n, { 'x' .. n }) end\n"
                "  return sum\n"
                "end");
    for (int i = 1; i < PLAYERS; i++) states[i] = lua_newthread(L);
    /* The main state goes first in one game, and comes in while the others wait in the next. */
    for (int first = 0; first < 2; first++) {
        turn = first;
        memset(has_finished, 0, sizeof has_finished);
        for (size_t i = 0; i < PLAYERS; i++)
            if (pthread_create(&threads[i], NULL, play, (void *)i) != 0) abort();
        for (int i = 0; i < PLAYERS; i++) pthread_join(threads[i], NULL);
        INT(lua_gettop(L));
    }
    lua_close(L);
}
