/* Runs the subject that the first argument names. They share one executable, because linking is slow. */

#include "support.h"

#define SUBJECTS(X)                                                                                       \
    X(allocator) X(auxiliary) X(buffers) X(calls) X(closing) X(collector) X(continuations) X(conversions) \
    X(debug) X(hooks) X(hot) X(libraries) X(loading) X(modules) X(operators) X(panic) X(parallel)         \
    X(random) X(stack) X(streams) X(tables) X(threads) X(turns) X(userdata) X(warnings)

#define DECLARE(name) void test_##name(void);
SUBJECTS(DECLARE)

#define ENTRY(name) {#name, test_##name},
static const struct {
    const char *name;
    void (*test)(void);
} subjects[] = {SUBJECTS(ENTRY)};

char **arguments;

int main(int argc, char **argv) {
    /* After a crash, the last line of the output says where it happened. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; argc > 1 && i < COUNT(subjects); i++) {
        if (strcmp(argv[1], subjects[i].name) == 0) {
            arguments = argv + 2;
            subjects[i].test();
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "usage: %s SUBJECT [ARGUMENT...]\n", argv[0]);
    return EXIT_FAILURE;
}
