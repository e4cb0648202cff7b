/* What the subjects share.
 *
 * A subject prints what the API does, and the test compares that between two implementations. So it may print
 * only what the manual fixes: no addresses, byte counts, instruction counts or order of traversal. */

#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* The words of the command line after the subject's name, ending in NULL. */
extern char **arguments;

/* A state with the standard library, and these globals:
 *   show(...)            prints its arguments without addresses;
 *   closer(name)         makes a value that reports its closing;
 *   drive(f, ...)        runs `f` as a coroutine to its end, and shows every yield;
 *   loud                 a table whose metamethods report their calls. */
lua_State *new_state(void);

/* Writes the value at `index` as text, without changing it or calling a metamethod. */
void describe(lua_State *L, int index, char *text, size_t size);
void print_stack(lua_State *L, const char *label);
const char *status_name(int status);

/* Runs `chunk` protected, prints its results or its error, and restores the stack. */
void run(lua_State *L, const char *chunk);
/* Pushes the values of a list of expressions. */
void eval(lua_State *L, const char *expressions);
/* Replaces the top `count` values by the results of `chunk`, which gets them as `...`. */
void apply(lua_State *L, int count, const char *chunk);

/* Print an expression and its value. */
#define INT(expression) printf("  %s = %lld\n", #expression, (long long)(expression))
#define TRUTH(expression) printf("  %s is %s\n", #expression, (expression) ? "true" : "false")
#define TEXT(expression) printf("  %s = %s\n", #expression, or_null(expression))
#define STATUS(expression) printf("  %s = %s\n", #expression, status_name(expression))
const char *or_null(const char *text);

/* `each_case` calls `cases` once for every CASE in it, protected and with an empty stack. Each call runs the
 * statements of one CASE, and prints the stack that they leave or the error that they raise. */
void each_case(lua_State *L, lua_CFunction cases);
int is_current_case(const char *file, int line);
#define CASE(...)                                  \
    do {                                           \
        if (is_current_case(__FILE__, __LINE__)) { \
            __VA_ARGS__;                           \
            return lua_gettop(L);                  \
        }                                          \
    } while (0)

#endif
