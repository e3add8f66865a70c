// Preloaded before Oclgrind 21.10. After the host has written part of a buffer, which is also how it fills one, it
// takes the rest for uninitialised whatever kernels then write there.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>

// MIOpenDriver only fills outputs with NaN. Left unwritten, they are watched more closely still.
cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint count, const cl_event *after, cl_event *event) {
    return CL_SUCCESS;
}

// Writes the whole buffer back afterwards, so all of it counts as initialised.
cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                            const void *from, cl_uint count, const cl_event *after, cl_event *event) {
    __typeof__(&clEnqueueWriteBuffer) write = dlsym(RTLD_NEXT, "clEnqueueWriteBuffer");
    const cl_int code = write(queue, buffer, CL_TRUE, offset, size, from, count, after, event);
    clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    void *whole = malloc(size);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, whole, 0, NULL, NULL);
    write(queue, buffer, CL_TRUE, 0, size, whole, 0, NULL, NULL);
    free(whole);
    return code;
}
