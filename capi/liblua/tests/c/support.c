/* The helpers of support.h. */

#include "support.h"

static const char prelude[] =
    "function closer(name)\n"
    "  return setmetatable({}, {__close = function(_, err) show('closing', name, err) end})\n"
    "end\n"
    "function drive(f, ...)\n"
    "  local co, turn = coroutine.create(f), 0\n"
    "  show('resumed', coroutine.resume(co, ...))\n"
    "  while coroutine.status(co) == 'suspended' do\n"
    "    turn = turn + 1\n"
    "    collectgarbage()\n"
    "    show('resumed', coroutine.resume(co, 'turn', turn))\n"
    "  end\n"
    "end\n"
    "local events = {}\n"
    "for name in ('add sub mul mod pow div idiv band bor bxor shl shr eq lt le concat index newindex call')\n"
    "    :gmatch('%a+') do\n"
    "  events['__' .. name] = function(...) show(name, ...) return name, 'second' end\n"
    "end\n"
    "for name in ('unm bnot len'):gmatch('%a+') do\n"
    "  events['__' .. name] = function(operand) show(name, operand) return name, 'second' end\n"
    "end\n"
    "loud = setmetatable({}, events)\n";

static int show(lua_State *L) {
    print_stack(L, "show");
    return 0;
}

lua_State *new_state(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "show", show);
    apply(L, 0, prelude);
    return L;
}

/* Quotes as much of a string as fits, and gives its length. */
static void describe_string(lua_State *L, int index, char *text, size_t size) {
    enum { ROOM_FOR_LENGTH = 32 };
    size_t length, used = 0;
    const char *bytes = lua_tolstring(L, index, &length);
    text[used++] = '"';
    for (size_t i = 0; i < length && used + ROOM_FOR_LENGTH < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        used += (size_t)sprintf(text + used, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    sprintf(text + used, "\"#%zu", length);
}

void describe(lua_State *L, int index, char *text, size_t size) {
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        describe_string(L, index, text, size);
    } else if (lua_isinteger(L, index)) {
        snprintf(text, size, "%lld", (long long)lua_tointeger(L, index));
    } else if (type == LUA_TNUMBER) {
        /* The sign of a NaN depends on the processor and on how it was computed. */
        lua_Number number = lua_tonumber(L, index);
        snprintf(text, size, number != number ? "nan" : "%.17gf", number);
    } else if (type == LUA_TBOOLEAN) {
        snprintf(text, size, "%s", lua_toboolean(L, index) ? "true" : "false");
    } else {
        snprintf(text, size, "%s%s", type == LUA_TLIGHTUSERDATA ? "light " : "", lua_typename(L, type));
    }
}

static void print_from(lua_State *L, int first, const char *label) {
    printf("  %s:", label);
    for (int index = first; index <= lua_gettop(L); index++) {
        char text[400];
        describe(L, index, text, sizeof text);
        printf(" %s", text);
    }
    putchar('\n');
}

void print_stack(lua_State *L, const char *label) {
    print_from(L, 1, label);
}

const char *status_name(int status) {
    static const char *const names[] = {"OK", "YIELD", "ERRRUN", "ERRSYNTAX", "ERRMEM", "ERRERR", "ERRFILE"};
    return status >= 0 && status < COUNT(names) ? names[status] : "no status";
}

const char *or_null(const char *text) {
    return text ? text : "NULL";
}

static void load(lua_State *L, const char *chunk) {
    if (luaL_loadbuffer(L, chunk, strlen(chunk), "=chunk") != LUA_OK) {
        fprintf(stderr, "%s in\n%s\n", lua_tostring(L, -1), chunk);
        exit(EXIT_FAILURE);
    }
}

void run(lua_State *L, const char *chunk) {
    int top = lua_gettop(L);
    printf("run %.*s\n", (int)strcspn(chunk, "\n"), chunk);
    load(L, chunk);
    print_from(L, top + 1, status_name(lua_pcall(L, 0, LUA_MULTRET, 0)));
    lua_settop(L, top);
}

void apply(lua_State *L, int count, const char *chunk) {
    load(L, chunk);
    lua_insert(L, -count - 1);
    lua_call(L, count, LUA_MULTRET);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
}

void eval(lua_State *L, const char *expressions) {
    char chunk[1000];
    snprintf(chunk, sizeof chunk, "return %s", expressions);
    apply(L, 0, chunk);
}

static int wanted_case, cases_seen;

int is_current_case(const char *file, int line) {
    if (cases_seen++ != wanted_case) return 0;
    const char *slash = strrchr(file, '/');
    printf("%s:%d\n", slash ? slash + 1 : file, line);
    return 1;
}

void each_case(lua_State *L, lua_CFunction cases) {
    int top = lua_gettop(L);
    for (wanted_case = 0;; wanted_case++) {
        cases_seen = 0;
        lua_pushcfunction(L, cases);
        int status = lua_pcall(L, 0, LUA_MULTRET, 0);
        if (cases_seen <= wanted_case) return;
        print_from(L, top + 1, status_name(status));
        lua_settop(L, top);
    }
}
