// Settings are read once per process, so a test of one starts this program again with another environment.
#pragma once

#include <sys/types.h>

#include "check.h"

typedef struct {
    pid_t id;
    FILE *files[2];
    int exit_code;    // 128 + the signal, if one ended it
    char *out, *err;  // all of stdout and stderr
} Child;

// Runs the tests in `children` whose names contain `name`. Each setting is "NAME=value", or "NAME" to unset it. Of this
// process's MIOPEN_ settings, the child gets only the device and its class. Nothing is stored unless a setting says so.
#define START_CHILD(name, ...) child_start(name, (const char *[]){__VA_ARGS__, NULL})
#define RUN_CHILD(name, ...) child_wait(START_CHILD(name, __VA_ARGS__))
Child *child_start(const char *name, const char *const *settings);
Child *child_wait(Child *child);

#define CHECK_PASSED(child) check_passed(child, __FILE__, __LINE__)
#define CHECK_COUNT(text, part, want) check_count(text, part, want, __FILE__, __LINE__)
bool check_passed(const Child *child, const char *file, int line);
bool check_count(const char *text, const char *part, int want, const char *file, int line);

// Like TEST_MAIN, for a program with an array of tests that run only in children.
#define TEST_MAIN_WITH_CHILDREN(children, ...)                                                                 \
    int main(int argc, char **argv) {                                                                          \
        static const Test tests[] = {__VA_ARGS__};                                                             \
        if (argc > 2 && !strcmp(argv[1], "--child")) return run_tests(2, argv + 1, children, COUNT(children)); \
        return run_tests(argc, argv, tests, COUNT(tests));                                                     \
    }

// Both are freed, the folder with all that it holds, when the running test ends.
__attribute__((format(printf, 1, 2))) char *test_format(const char *format, ...);
const char *test_folder(void);
