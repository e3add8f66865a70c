#include "shim.h"

#include <dlfcn.h>
#include <unistd.h>

Shim shim;
static atomic_long held[OBJECT_KINDS];

__attribute__((constructor)) static void watch_sources(void) { send_every_source_to_opencl(); }

References references(void) {
    References now;
    for (int kind = 0; kind < OBJECT_KINDS; kind++) now.of[kind] = held[kind];
    return now;
}

bool check_references(References want, const char *file, int line) {
    static const char *const NAMES[] = {"contexts", "queues", "buffers", "programs", "kernels", "events"};
    bool equal = true;
    for (int kind = 0; kind < OBJECT_KINDS; kind++)
        equal &= check_equal(held[kind], want.of[kind], NAMES[kind], file, line);
    return equal;
}

static bool fails(const char *call) {
    if (shim.calls_until_failure <= 0 || --shim.calls_until_failure != 0) return false;
    shim.failed_call = call;
    return true;
}

#define REAL(call)                                   \
    ({                                               \
        static void *_Atomic found;                  \
        if (!found) found = dlsym(RTLD_NEXT, #call); \
        (__typeof__(&call))found;                    \
    })
#define STATUS_OF(call, ...) (fails(#call) ? shim.failure : REAL(call)(__VA_ARGS__))
// `code` is the call's last parameter.
#define CREATED(kind, call, ...)                                   \
    ({                                                             \
        void *object = NULL;                                       \
        if (!fails(#call)) object = REAL(call)(__VA_ARGS__, code); \
        else if (code) *code = shim.failure;                       \
        held[kind] += object != NULL;                              \
        object;                                                    \
    })
// `event` is the call's last parameter.
#define ENQUEUED(call, ...)                                      \
    ({                                                           \
        const cl_int code = STATUS_OF(call, __VA_ARGS__, event); \
        held[EVENTS] += code == CL_SUCCESS && event;             \
        code;                                                    \
    })

#define COUNTED(kind, type, name)                              \
    cl_int clRetain##name(type object) {                       \
        const cl_int code = STATUS_OF(clRetain##name, object); \
        held[kind] += code == CL_SUCCESS;                      \
        return code;                                           \
    }                                                          \
    cl_int clRelease##name(type object) {                      \
        const cl_int code = REAL(clRelease##name)(object);     \
        held[kind]--;                                          \
        return code;                                           \
    }
COUNTED(CONTEXTS, cl_context, Context)
COUNTED(QUEUES, cl_command_queue, CommandQueue)
COUNTED(BUFFERS, cl_mem, MemObject)
COUNTED(PROGRAMS, cl_program, Program)
COUNTED(KERNELS, cl_kernel, Kernel)
COUNTED(EVENTS, cl_event, Event)

#define QUERY(call, type)                                                        \
    cl_int call(type object, cl_uint name, size_t size, void *to, size_t *got) { \
        return STATUS_OF(call, object, name, size, to, got);                     \
    }
QUERY(clGetPlatformInfo, cl_platform_id)
QUERY(clGetCommandQueueInfo, cl_command_queue)
QUERY(clGetProgramInfo, cl_program)
QUERY(clGetEventInfo, cl_event)

cl_int clGetMemObjectInfo(cl_mem buffer, cl_mem_info name, size_t size, void *to, size_t *got) {
    const cl_int code = STATUS_OF(clGetMemObjectInfo, buffer, name, size, to, got);
    if (shim.buffers_are_endless && name == CL_MEM_SIZE) *(size_t *)to = SIZE_MAX;
    return code;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void *to, size_t *got) {
    const cl_int code = STATUS_OF(clGetEventProfilingInfo, event, name, size, to, got);
    if (shim.every_kernel_takes_1_ms) *(cl_ulong *)to = name == CL_PROFILING_COMMAND_END ? 1000000 : 0;
    return code;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *ids, cl_uint *count) {
    return STATUS_OF(clGetPlatformIDs, room, ids, count);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
    return STATUS_OF(clGetDeviceIDs, platform, type, room, ids, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *to, size_t *got) {
    if (name != CL_DEVICE_NAME || !shim.device_name) return STATUS_OF(clGetDeviceInfo, device, name, size, to, got);
    if (got) *got = strlen(shim.device_name) + 1;
    if (to) snprintf(to, size, "%s", shim.device_name);
    return CL_SUCCESS;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *user, cl_int *code) {
    return CREATED(CONTEXTS, clCreateContext, properties, count, devices, notify, user);
}

cl_command_queue clCreateCommandQueue(cl_context owner, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int *code) {
    return CREATED(QUEUES, clCreateCommandQueue, owner, device, properties);
}

cl_mem clCreateBuffer(cl_context owner, cl_mem_flags flags, size_t bytes, void *host, cl_int *code) {
    shim.buffers_made++;
    if (shim.largest_buffer && bytes > shim.largest_buffer) return *code = CL_INVALID_BUFFER_SIZE, NULL;
    return CREATED(BUFFERS, clCreateBuffer, owner, flags, bytes, host);
}

cl_mem clCreateSubBuffer(cl_mem whole, cl_mem_flags flags, cl_buffer_create_type type, const void *part, cl_int *code) {
    return CREATED(BUFFERS, clCreateSubBuffer, whole, flags, type, part);
}

cl_event clCreateUserEvent(cl_context owner, cl_int *code) { return CREATED(EVENTS, clCreateUserEvent, owner); }

cl_program clCreateProgramWithSource(cl_context owner, cl_uint count, const char **texts, const size_t *lengths,
                                     cl_int *code) {
    shim.from_source++;
    if (shim.refuse_builds) return *code = CL_OUT_OF_HOST_MEMORY, NULL;
    if (!shim.source_suffix) return CREATED(PROGRAMS, clCreateProgramWithSource, owner, count, texts, lengths);
    const char *both[] = {texts[0], shim.source_suffix};
    const size_t both_lengths[] = {lengths[0], strlen(shim.source_suffix)};
    return CREATED(PROGRAMS, clCreateProgramWithSource, owner, 2, both, both_lengths);
}

cl_program clCreateProgramWithBinary(cl_context owner, cl_uint count, const cl_device_id *devices,
                                     const size_t *lengths, const unsigned char **binaries, cl_int *each,
                                     cl_int *code) {
    shim.from_binary++;
    return CREATED(PROGRAMS, clCreateProgramWithBinary, owner, count, devices, lengths, binaries, each);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
    const bool is_held = atomic_exchange(&shim.hold_one_build, false);
    while (shim.hold_builds || is_held) usleep(1000);
    return STATUS_OF(clBuildProgram, program, count, devices, options, notify, user);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info name, size_t size, void *to,
                             size_t *got) {
    return STATUS_OF(clGetProgramBuildInfo, program, device, name, size, to, got);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *code) {
    return CREATED(KERNELS, clCreateKernel, program, name);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t size,
                                void *to, size_t *got) {
    return STATUS_OF(clGetKernelWorkGroupInfo, kernel, device, name, size, to, got);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return STATUS_OF(clSetKernelArg, kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue on, cl_kernel kernel, cl_uint axes, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint count, const cl_event *after,
                              cl_event *event) {
    shim.launches++;
    shim.launched_items += global[0] * global[1] * global[2];
    if (global[0] * global[1] * global[2] > UINT32_MAX) return CL_INVALID_GLOBAL_WORK_SIZE;  // as AMD's runtime does
    if (shim.skips_launches && !event) return CL_SUCCESS;
    return ENQUEUED(clEnqueueNDRangeKernel, on, kernel, axes, offset, global, local, count, after);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue on, cl_uint count, const cl_event *after, cl_event *event) {
    return ENQUEUED(clEnqueueBarrierWithWaitList, on, count, after);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue on, cl_uint count, const cl_event *after, cl_event *event) {
    return ENQUEUED(clEnqueueMarkerWithWaitList, on, count, after);
}

cl_int clEnqueueReadBuffer(cl_command_queue on, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *to,
                           cl_uint count, const cl_event *after, cl_event *event) {
    shim.waits += blocks;
    return ENQUEUED(clEnqueueReadBuffer, on, buffer, blocks, offset, size, to, count, after);
}

cl_int clFlush(cl_command_queue on) { return STATUS_OF(clFlush, on); }

cl_int clFinish(cl_command_queue on) {
    shim.waits++;
    return STATUS_OF(clFinish, on);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    shim.waits++;
    return STATUS_OF(clWaitForEvents, count, events);
}
