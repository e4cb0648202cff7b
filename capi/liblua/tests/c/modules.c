/* A host that loads C modules: `modules SCRIPT FOLDER` runs modules/load.lua as the command would. */

#include "support.h"

void test_modules(void) {
    lua_State *L = new_state();
    int status = luaL_loadfile(L, arguments[0]);
    if (status == LUA_OK) {
        lua_pushstring(L, arguments[1]);
        status = lua_pcall(L, 1, 0, 0);
    }
    if (status != LUA_OK) {
        print_stack(L, status_name(status));
        exit(EXIT_FAILURE);
    }
    lua_close(L);
}
