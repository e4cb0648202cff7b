/* luaL_Buffer. Its macros touch the fields directly, so these cases also check its layout. */

#include "support.h"

static void add_letters(luaL_Buffer *buffer, size_t count) {
    for (size_t i = 0; i < count; i++) luaL_addchar(buffer, (char)('a' + i % 26));
}

/* Replaces the string on top by its length and a checksum. */
static void summarize(lua_State *L) {
    size_t length;
    unsigned sum = 0;
    const char *text = lua_tolstring(L, -1, &length);
    for (size_t i = 0; i <= length; i++) sum = sum * 31 + (unsigned char)text[i];
    lua_pop(L, 1);
    lua_pushfstring(L, "%I bytes, sum %I", (lua_Integer)length, (lua_Integer)sum);
}

static void finish(luaL_Buffer *buffer) {
    lua_State *L = buffer->L;
    luaL_pushresult(buffer);
    summarize(L);
}

/* Lets its argument supply pieces, while the buffer is past its inline size. */
static int gather(lua_State *L, int status, lua_KContext context) {
    luaL_Buffer *buffer = lua_touserdata(L, 2);
    (void)status;
    for (;;) {
        if (context > 0) luaL_addvalue(buffer);
        if (context++ == 3) break;
        lua_pushvalue(L, 1);
        lua_callk(L, 0, 1, context, gather);
    }
    finish(buffer);
    return 1;
}

static int start_gathering(lua_State *L) {
    luaL_Buffer *buffer = lua_newuserdata(L, sizeof *buffer);
    luaL_buffinit(L, buffer);
    add_letters(buffer, 5000);
    return gather(L, LUA_OK, 0);
}

static int buffers(lua_State *L) {
    luaL_Buffer b, inner;
    CASE(luaL_buffinit(L, &b); luaL_pushresult(&b));
    CASE(lua_pushliteral(L, "below"); luaL_buffinit(L, &b); luaL_addstring(&b, "one");
         luaL_addlstring(&b, "\0x", 2);
         luaL_addlstring(&b, NULL, 0); lua_pushnumber(L, 1.5); luaL_addvalue(&b);
         luaL_addgsub(&b, "a-b-", "-", "+=");
         luaL_buffsub(&b, 1); INT(luaL_bufflen(&b)); luaL_buffaddr(&b)[0] = 'O'; luaL_pushresult(&b));
    CASE(for (size_t size = LUAL_BUFFERSIZE - 1; size <= LUAL_BUFFERSIZE + 1; size++) {
        luaL_buffinit(L, &b);
        add_letters(&b, size);
        finish(&b);
    });
    CASE(luaL_buffinit(L, &b); for (int i = 0; i < 10; i++) {
        add_letters(&b, 30000);
        lua_gc(L, LUA_GCCOLLECT);
    } finish(&b));
    /* The buffer outgrows its inline space, and later its box, while a value is above it. */
    CASE(luaL_buffinit(L, &b); for (int i = 0; i < 3; i++) {
        add_letters(&b, 10);
        eval(L, "('xyz'):rep(4000)");
        luaL_addvalue(&b);
    } finish(&b));
    CASE(luaL_buffinit(L, &b); memset(luaL_prepbuffer(&b), 'p', LUAL_BUFFERSIZE);
         luaL_addsize(&b, LUAL_BUFFERSIZE);
         memset(luaL_prepbuffsize(&b, 100000), 'q', 100000); luaL_addsize(&b, 70000); finish(&b));
    CASE(memcpy(luaL_buffinitsize(L, &b, 3), "abc", 3); luaL_pushresultsize(&b, 2);
         memset(luaL_buffinitsize(L, &b, 9000), 'r', 9000); luaL_pushresultsize(&b, 9000); summarize(L));
    CASE(luaL_buffinit(L, &b); add_letters(&b, 3000); luaL_buffinit(L, &inner); add_letters(&inner, 4000);
         luaL_pushresult(&inner); luaL_addvalue(&b); finish(&b));
    CASE(luaL_buffinit(L, &b); add_letters(&b, 9000); luaL_error(L, "in mid-use"));
    CASE(luaL_buffinit(L, &b); add_letters(&b, 9000); lua_settop(L, 0); lua_pushliteral(L, "abandoned"));
    CASE(luaL_buffinit(L, &b); add_letters(&b, 9000); lua_pushliteral(L, "returned over it"); return 1);
    CASE(luaL_buffinit(L, &b); add_letters(&b, 10); luaL_prepbuffsize(&b, (size_t)-5));
    CASE(lua_pushcfunction(L, start_gathering); apply(L, 1, "drive(..., coroutine.yield)"));
    return 0;
}

void test_buffers(void) {
    lua_State *L = new_state();
    each_case(L, buffers);
    lua_close(L);
}
