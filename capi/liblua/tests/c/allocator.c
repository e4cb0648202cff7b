/* A host's allocator, which counts and refuses. How much an implementation needs is never printed. */

#include "support.h"

#include <stddef.h>
#include <stdint.h>

enum { MEGABYTE = 1 << 20 };

struct account {
    size_t used, bound;
    int wrong_sizes;
};

/* Precedes each block, so that the old size that Lua passes can be checked. */
union header {
    size_t size;
    max_align_t alignment;
};

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
    struct account *account = data;
    union header *header = block ? (union header *)block - 1 : NULL;
    size_t held = header ? header->size : 0;
    account->wrong_sizes += header && held != old_size;
    if (size == 0) {
        free(header);
        account->used -= held;
        return NULL;
    }
    if (size > held && account->used + (size - held) > account->bound) return NULL;
    header = realloc(header, sizeof *header + size);
    if (!header) return NULL;
    header->size = size;
    account->used += size - held;
    return header + 1;
}

static int forwarded;

static void *forward(void *data, void *block, size_t old_size, size_t size) {
    forwarded++;
    return allocate(data, block, old_size, size);
}

static int open_libraries(lua_State *L) {
    luaL_openlibs(L);
    return 0;
}

static int refusals(lua_State *L) {
    luaL_Buffer buffer;
    CASE(lua_newuserdata(L, 64 * MEGABYTE));
    CASE(lua_createtable(L, 16 * MEGABYTE, 0));
    CASE(luaL_buffinit(L, &buffer);
         for (;;) luaL_addstring(&buffer, "until the memory is used up, and then on"));
    CASE(apply(L, 0, "local s = ('x'):rep(1000) while true do s = s .. s end"));
    CASE(apply(L, 0, "local t = {} for i = 1, math.huge do t[i] = i end"));
    CASE(apply(L, 0, "local list while true do list = {list} end"));
    CASE(eval(L, "pcall(string.rep, 'x', 1 << 26)"));
    CASE(eval(L, "function() return 'no handler runs' end, string.rep, 'x', 1 << 26");
         STATUS(lua_pcall(L, 2, 1, 1)));
    CASE(int results; lua_State *co = lua_newthread(L); eval(co, "string.rep, 'x', 1 << 26");
         STATUS(lua_resume(co, L, 2, &results)); STATUS(lua_status(co)); lua_xmove(co, L, 1));
    /* Garbage does not count: several times the bound passes through. */
    CASE(apply(L, 0, "for i = 1, 200 do local s = ('x'):rep(100000) .. i end return 'recovered'"));
    return 0;
}

/* Whatever the bound, each step succeeds or reports a lack of memory, and closing gives everything back. */
static int behaves_within(size_t bound) {
    struct account account = {0, bound, 0};
    int status = LUA_ERRMEM;
    lua_State *L = lua_newstate(allocate, &account);
    if (L) {
        lua_pushcfunction(L, open_libraries);
        status = lua_pcall(L, 0, 0, 0);
        if (status == LUA_OK) status = luaL_loadstring(L,
                                                       "local t = {} for i = 1, 500 do t[i] = {i .. 'x'} "
                                                       "end");
        if (status == LUA_OK) status = lua_pcall(L, 0, 0, 0);
        lua_close(L);
    }
    return (status == LUA_OK || status == LUA_ERRMEM) && account.used == 0 && account.wrong_sizes == 0;
}

void test_allocator(void) {
    struct account account = {0, 0, 0};
    void *data;
    TRUTH(lua_newstate(allocate, &account) == NULL);
    account.bound = SIZE_MAX;
    lua_State *L = lua_newstate(allocate, &account);
    TRUTH(lua_getallocf(L, &data) == allocate && data == &account);
    TRUTH(lua_atpanic(L, NULL) == NULL);
    luaL_openlibs(L);
    account.bound = account.used + 4 * MEGABYTE;
    each_case(L, refusals);

    account.bound = SIZE_MAX;
    lua_setallocf(L, forward, &account);
    TRUTH(lua_getallocf(L, NULL) == forward);
    lua_newuserdata(L, 8 * MEGABYTE);
    TRUTH(forwarded > 0 && account.used >= 8 * MEGABYTE);
    lua_close(L);
    INT(account.used);
    INT(account.wrong_sizes);

    for (size_t bound = 100; bound < 4 * MEGABYTE; bound += bound / 4) TRUTH(behaves_within(bound));

    /* Modules borrow the default allocator for their own blocks. */
    L = luaL_newstate();
    lua_Alloc borrowed = lua_getallocf(L, &data);
    char *block = strcpy(borrowed(data, NULL, 0, 6), "block");
    block = borrowed(data, block, 6, 100000);
    TEXT(block);
    TRUTH(borrowed(data, block, 100000, 0) == NULL);
    lua_close(L);
}
