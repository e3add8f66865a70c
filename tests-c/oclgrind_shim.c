// Preloaded before Oclgrind 21.10.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>

// This width is also the number of dropout states, and a simulator takes minutes to seed 2,048 of them.
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *to, size_t *got) {
    __typeof__(&clGetDeviceInfo) real = dlsym(RTLD_NEXT, "clGetDeviceInfo");
    const cl_int code = real(device, name, size, to, got);
    if (code == CL_SUCCESS && name == CL_DEVICE_IMAGE3D_MAX_WIDTH && to) *(size_t *)to = 256;
    return code;
}

// After the host has written part of a buffer, which is also how it fills one, Oclgrind takes the rest for
// uninitialised whatever kernels then write there.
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
