/* Warnings, whole and in pieces. The default function writes to standard error, which is compared too. */

#include "support.h"

static void print_piece(void *label, const char *piece, int continues) {
    printf("  %s [%s] %d\n", (const char *)label, piece, continues);
}

/* How the library splits a message of its own is open, so this prints whole messages. */
static void print_joined(void *unused, const char *piece, int continues) {
    (void)unused;
    printf("%s%s", piece, continues ? "" : "\n");
}

void test_warnings(void) {
    lua_State *L = new_state();
    lua_warning(L, "off at first", 0);
    lua_warning(L, "@on", 0);
    lua_warning(L, "in ", 1);
    lua_warning(L, "pieces ", 1);
    lua_warning(L, "@off", 0);
    lua_warning(L, "@unknown", 0);
    lua_warning(L, "begun in C, ", 1);
    run(L, "warn('ended in ', 'Lua') warn('@off') warn('unseen')");

    lua_setwarnf(L, print_piece, "mine");
    lua_warning(L, "one", 1);
    lua_warning(lua_newthread(L), "", 0);
    run(L, "warn('@on') warn('a', 1, 'c') return pcall(warn, 'a', {})");

    lua_setwarnf(L, NULL, NULL);
    run(L, "warn('@on') warn('to nobody')");

    lua_setwarnf(L, print_joined, NULL);
    eval(L, "setmetatable({}, {__gc = function() error('in a finalizer') end})");
    lua_pop(L, 1);
    lua_gc(L, LUA_GCCOLLECT);
    run(L, "kept = setmetatable({}, {__gc = function() error({}) end})");
    lua_close(L);
}
