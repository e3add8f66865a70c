// Stands between the library and OpenCL: the test program defines the OpenCL calls itself, and passes them on.
#pragma once

#include <stdatomic.h>

#include "check.h"

typedef enum { CONTEXTS, QUEUES, BUFFERS, PROGRAMS, KERNELS, EVENTS, OBJECT_KINDS } ObjectKind;

typedef struct {
    long of[OBJECT_KINDS];
} References;

typedef struct {
    atomic_long calls_until_failure;  // 1 fails the next call; releases are not counted, and never fail
    int failure;
    const char *_Atomic failed_call;

    const char *source_suffix;   // appended to each program's source
    atomic_bool hold_builds;     // clBuildProgram does not return while this is set
    atomic_bool hold_one_build;  // the next clBuildProgram never returns
    const char *device_name;     // replaces CL_DEVICE_NAME
    bool refuse_builds;
    size_t largest_buffer;     // if not 0, a larger one cannot be made
    bool buffers_are_endless;  // replaces CL_MEM_SIZE; safe only while no kernel can be built or launched
    bool skips_launches;       // those that ask for no event succeed, and do nothing
    bool every_kernel_takes_1_ms;

    atomic_long from_source, from_binary, launches, launched_items, waits, buffers_made;
} Shim;

extern Shim shim;

// The references that the program and the library hold: creations and retains, less releases.
References references(void);
#define CHECK_REFERENCES(want) check_references(want, __FILE__, __LINE__)
bool check_references(References want, const char *file, int line);
