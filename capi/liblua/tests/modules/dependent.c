/* A C module that needs a symbol of sample.c, and is not linked to it. */

#include <lua.h>

int sample_answer(void);

int luaopen_dependent(lua_State *L) {
    lua_pushinteger(L, sample_answer());
    return 1;
}
