// Preloaded into MIOpenDriver, it makes every result wrong in one element: in each buffer that is read, it flips the
// bits DAMAGE_BITS of the byte that lies DAMAGE_FROM_END before the end.
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           void *to, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    __typeof__(clEnqueueReadBuffer) *real = dlsym(RTLD_NEXT, "clEnqueueReadBuffer");
    const cl_int code = real(queue, buffer, blocking, offset, size, to, waits, wait_list, event);
    const size_t from_end = strtoul(getenv("DAMAGE_FROM_END"), NULL, 0);
    if (blocking && size >= from_end) ((unsigned char *)to)[size - from_end] ^= strtoul(getenv("DAMAGE_BITS"), NULL, 0);
    return code;
}
