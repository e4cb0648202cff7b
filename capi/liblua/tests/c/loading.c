/* Loading chunks from readers, strings and files, and dumping them. */

#include "support.h"

/* Hands out its text a byte at a time, always in the same place. */
struct trickle {
    const char *next;
    size_t left;
    char byte;
};

static const char *read_byte(lua_State *L, void *data, size_t *size) {
    struct trickle *trickle = data;
    (void)L;
    if (trickle->left == 0) return NULL;
    trickle->left--;
    trickle->byte = *trickle->next++;
    *size = 1;
    return &trickle->byte;
}

/* Gets its pieces from the Lua function `piece`. */
static const char *read_from_lua(lua_State *L, void *data, size_t *size) {
    (void)data;
    lua_getglobal(L, "piece");
    lua_call(L, 0, 1);
    const char *text = lua_tolstring(L, -1, size);
    lua_setglobal(L, "anchor");
    lua_gc(L, LUA_GCCOLLECT);
    return text;
}

static void call_if_loaded(lua_State *L, int status) {
    STATUS(status);
    if (status == LUA_OK) lua_call(L, 0, LUA_MULTRET);
}

static void load_slowly(lua_State *L, const char *text, size_t size, const char *name, const char *mode) {
    struct trickle trickle = {text, size, 0};
    call_if_loaded(L, lua_load(L, read_byte, &trickle, name, mode));
}

static void load_pieces(lua_State *L, const char *function) {
    eval(L, function);
    lua_setglobal(L, "piece");
    call_if_loaded(L, lua_load(L, read_from_lua, NULL, "=pieces", "t"));
}

static int readers(lua_State *L) {
    CASE(load_slowly(L, "return 1 + 2, 'a\0b'", 19, "=slow", NULL));
    CASE(load_slowly(L, "", 0, "=empty", "bt"));
    CASE(load_slowly(L, "x =", 3, NULL, "t"); load_slowly(L, "x =", 3, "@file.lua", "t");
         load_slowly(L, "x =", 3, "two\nlines", "t"));
    CASE(load_slowly(L, "return", 6, "=text", "b"));
    CASE(load_pieces(L, "('return \"a\" .. 12, {}'):gmatch('..?')"));
    CASE(load_pieces(L, "coroutine.wrap(function() coroutine.yield('return 1') coroutine.yield('') error() "
                        "end)"));
    CASE(load_pieces(L, "function() error('from the reader') end"));
    CASE(call_if_loaded(L, luaL_loadstring(L, "return ..."));
         call_if_loaded(L, luaL_loadstring(L, "return +")));
    CASE(call_if_loaded(L, luaL_loadbufferx(L, "return 12345", 9, "=part", "t")));
    CASE(INT(luaL_dostring(L, "return 1, 2")); INT(luaL_dostring(L, "error('x')")));
    return 0;
}

/* Writes the string that `contents` evaluates to into a file of the working folder, and loads that. */
static void load_file(lua_State *L, const char *contents, const char *mode) {
    eval(L, contents);
    apply(L, 1, "io.open('loaded.lua', 'wb'):write((...)):close()");
    int status = luaL_loadfilex(L, "loaded.lua", mode);
    remove("loaded.lua");
    call_if_loaded(L, status);
}

static int files(lua_State *L) {
    CASE(load_file(L, "'return debug.getinfo(1).source'", NULL));
    CASE(load_file(L, "'\\xEF\\xBB\\xBF#!lua\\nerror(\"second line\")'", "t"));
    CASE(load_file(L, "'# only a comment'", NULL));
    CASE(load_file(L, "'#!lua\\n' .. string.dump(function() return 'dumped' end)", "b"));
    CASE(load_file(L, "string.dump(function() end)", "t"));
    CASE(load_file(L, "'return return'", NULL));
    CASE(STATUS(luaL_loadfile(L, "absent.lua")));
    CASE(STATUS(luaL_loadfile(L, ".")); lua_pop(L, 1));
    /* The test gives an empty standard input. */
    CASE(STATUS(luaL_loadfile(L, NULL)); apply(L, 1, "return debug.getinfo(...).source"));
    return 0;
}

struct dump {
    char bytes[10000];
    size_t size;
};

static int append(lua_State *L, const void *bytes, size_t size, void *data) {
    struct dump *dump = data;
    (void)L;
    if (size > sizeof dump->bytes - dump->size) return 1;
    if (size > 0) memcpy(dump->bytes + dump->size, bytes, size);
    dump->size += size;
    return 0;
}

static int refuse(lua_State *L, const void *bytes, size_t size, void *calls) {
    (void)L, (void)bytes, (void)size;
    ++*(int *)calls;
    return 42;
}

static void dump_function(lua_State *L, const char *function, int strip, struct dump *dump) {
    eval(L, function);
    dump->size = 0;
    INT(lua_dump(L, append, dump, strip));
}

static int dumps(lua_State *L) {
    static struct dump dump;
    CASE(for (int strip = 0; strip <= 1; strip++) {
        dump_function(L, "function() return type(1.5), (function() return 'inner' end)() end", strip, &dump);
        load_slowly(L, dump.bytes, dump.size, "=dump", "b");
    });
    CASE(dump_function(L, "function()\nerror('line') end", 0, &dump); INT(dump.bytes[0]);
         load_slowly(L, dump.bytes, dump.size, "=dump", NULL));
    /* The first upvalue becomes the globals, and the others are fresh. */
    CASE(dump_function(L, "(function(a, b) return function() return a, b end end)(1, 2)", 0, &dump);
         load_slowly(L, dump.bytes, dump.size, "=dump", NULL));
    CASE(dump_function(L, "function() end", 0, &dump); load_slowly(L, dump.bytes, dump.size, "=dump", "t");
         STATUS(luaL_loadbuffer(L, dump.bytes, dump.size / 2, "=half")); lua_pop(L, 1));
    CASE(dump_function(L, "function() return 7 end", 1, &dump); lua_pushlstring(L, dump.bytes, dump.size);
         apply(L, 2, "local f, dump = ... return dump == string.dump(f, true), load(dump)()"));
    CASE(dump_function(L, "show", 0, &dump); dump_function(L, "{}", 0, &dump); INT(dump.size));
    CASE(int calls = 0; eval(L, "function() end"); INT(lua_dump(L, refuse, &calls, 0)); INT(calls));
    return 0;
}

void test_loading(void) {
    lua_State *L = new_state();
    each_case(L, readers);
    each_case(L, files);
    each_case(L, dumps);
    lua_close(L);
}
