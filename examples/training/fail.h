#pragma once

#include <stdio.h>
#include <stdlib.h>

#define FAIL(...) (fprintf(stderr, "error: " __VA_ARGS__), fputc('\n', stderr), exit(1))

// For MIOpen and OpenCL alike, where 0 is success. MIOpen prints the cause itself.
#define CHECK(call)                                                                        \
    do {                                                                                   \
        const int failure = (call);                                                        \
        if (failure) FAIL("%s:%d: status %d from %s", __FILE__, __LINE__, failure, #call); \
    } while (0)
