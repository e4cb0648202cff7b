/* luaL_Stream: files that C makes for `io`, and files that `io` makes for C. */

#include "support.h"

static int close_stream(lua_State *L) {
    luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    printf("  closef, marked closed: %d\n", stream->closef == NULL);
    fclose(stream->f);
    lua_pushliteral(L, "closed");
    lua_pushinteger(L, 2);
    return 2;
}

/* Stays open the first time, as the standard files do. */
static int refuse_once(lua_State *L) {
    luaL_Stream *stream = lua_touserdata(L, 1);
    stream->closef = close_stream;
    luaL_pushfail(L);
    lua_pushliteral(L, "refused");
    return 2;
}

/* The userdata is larger than a luaL_Stream, which the manual allows. */
static FILE *push_stream(lua_State *L, lua_CFunction closef) {
    luaL_Stream *stream = lua_newuserdatauv(L, sizeof *stream + 40, 0);
    stream->closef = NULL;
    luaL_setmetatable(L, LUA_FILEHANDLE);
    stream->f = closef ? tmpfile() : NULL;
    stream->closef = closef;
    return stream->f;
}

static int from_c(lua_State *L) {
    CASE(FILE *file = push_stream(L, close_stream); fputs("one\n2.5 three\nrest", file); rewind(file);
         apply(L, 1, "local f = ... show(io.type(f), f:read('l', 'n', 3))\n"
                     "for line in f:lines() do show(line) end\n"
                     "show(f:seek('end'), f:write('!') == f, f:close())\n"
                     "return io.type(f), tostring(f), pcall(f.close, f)"));
    CASE(push_stream(L, NULL); apply(L, 1, "local f = ... return io.type(f), pcall(f.read, f)"));
    CASE(push_stream(L, close_stream); apply(L, 1, "local f <close> = ... show('in scope')"));
    CASE(push_stream(L, close_stream); lua_pop(L, 1); lua_gc(L, LUA_GCCOLLECT));
    CASE(push_stream(L, refuse_once);
         apply(L, 1, "local f = ... show(f:close()) show(io.type(f)) return io.close(f)"));
    CASE(FILE *file = push_stream(L, close_stream); apply(L, 1, "io.output(...) io.write('a', 1)");
         INT(ftell(file));
         apply(L, 0, "show(io.close()) io.output(io.stdout)"));
    /* This one is left for `lua_close`. */
    CASE(push_stream(L, close_stream); lua_setglobal(L, "kept"));
    return 0;
}

static luaL_Stream *stream_of(lua_State *L, const char *expression) {
    eval(L, expression);
    return luaL_checkudata(L, -1, LUA_FILEHANDLE);
}

/* Closes the file at index 1 as `io` would. */
static int close_from_c(lua_State *L, luaL_Stream *stream) {
    lua_CFunction closef = stream->closef;
    stream->closef = NULL;
    return closef(L);
}

static int from_io(lua_State *L) {
    CASE(TRUTH(stream_of(L, "io.stdin")->f == stdin); TRUTH(stream_of(L, "io.stdout")->f == stdout);
         TRUTH(stream_of(L, "io.stderr")->f == stderr); TRUTH(lua_rawlen(L, 1) >= sizeof(luaL_Stream)));
    CASE(printf("  C, "); apply(L, 0, "io.write('io, ')"); printf("C, "); apply(L, 0, "print('print')"));
    CASE(luaL_Stream *stream = stream_of(L, "io.tmpfile():write('Lua ')"); fputs("and C", stream->f);
         rewind(stream->f); INT(getc(stream->f)); lua_pushvalue(L, 1);
         apply(L, 1, "local f = ... return f:read('a'), f:close()"); TRUTH(stream->closef == NULL));
    CASE(INT(close_from_c(L, stream_of(L, "io.tmpfile()"))); lua_pushvalue(L, 1);
         apply(L, 1, "return io.type(...)"));
    CASE(return close_from_c(L, stream_of(L, "io.popen('exit 3')")));
    CASE(luaL_Stream *stream = stream_of(L, "io.stdout"); int count = close_from_c(L, stream);
         TRUTH(stream->closef); return count);
    CASE(stream_of(L, "io.tmpfile()")->closef = close_stream; apply(L, 1, "return (...):close()"));
    return 0;
}

void test_streams(void) {
    lua_State *L = new_state();
    each_case(L, from_c);
    each_case(L, from_io);
    lua_close(L);
}
