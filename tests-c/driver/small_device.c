// For LD_PRELOAD: gives the device less than it has, and refuses what goes beyond that.
//   DEVICE_GROUP, KERNEL_GROUP   the most work-items in a group, as the device and as each kernel report it
//   ADDRESS_BITS                 which bound the work-items in a launch
//   OLD_GPU                      if set, an OpenCL 1.1 GPU is listed first
//   SPIRV                        if set, the compiler lacks Clang's built-ins, like one that goes through SPIR-V
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define REAL(call) ((__typeof__(&call))dlsym(RTLD_NEXT, #call))

static size_t limit(const char *name) { return getenv(name) ? (size_t)atol(getenv(name)) : SIZE_MAX; }

static cl_device_id real_device;
static char old_gpu;

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
    if (!getenv("OLD_GPU")) return REAL(clGetDeviceIDs)(platform, type, room, ids, count);
    const cl_int code = REAL(clGetDeviceIDs)(platform, type, 1, &real_device, NULL);
    if (count) *count = 2;
    if (ids) ids[0] = (cl_device_id)&old_gpu, ids[1] = real_device;
    return code;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *to, size_t *got) {
    const int is_old = device == (cl_device_id)&old_gpu;
    const cl_int code = REAL(clGetDeviceInfo)(is_old ? real_device : device, name, size, to, got);
    if (code != CL_SUCCESS || !to) return code;
    if (is_old && name == CL_DEVICE_TYPE) *(cl_device_type *)to = CL_DEVICE_TYPE_GPU;
    if (is_old && name == CL_DEVICE_VERSION) memcpy(to, "OpenCL 1.1", strlen("OpenCL 1.1"));
    if (name == CL_DEVICE_MAX_WORK_GROUP_SIZE && getenv("DEVICE_GROUP")) *(size_t *)to = limit("DEVICE_GROUP");
    if (name == CL_DEVICE_ADDRESS_BITS && getenv("ADDRESS_BITS")) *(cl_uint *)to = (cl_uint)limit("ADDRESS_BITS");
    // The library knows that NVIDIA's kernels run larger groups than they report.
    char *const nvidia = name == CL_DEVICE_EXTENSIONS ? strstr(to, "cl_nv_device_attribute_query") : NULL;
    if (nvidia) *nvidia = '_';
    return code;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t size,
                                void *to, size_t *got) {
    const cl_int code = REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, to, got);
    if (name == CL_KERNEL_WORK_GROUP_SIZE && getenv("KERNEL_GROUP")) *(size_t *)to = limit("KERNEL_GROUP");
    return code;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *lengths,
                                     cl_int *code) {
    if (!getenv("SPIRV")) return REAL(clCreateProgramWithSource)(context, count, texts, lengths, code);
    const char *both[] = {"#define __SPIRV__ 1\n#define __builtin_prefetch lacking\n#define __builtin_expect lacking\n",
                          texts[0]};
    return REAL(clCreateProgramWithSource)(context, 2, both, (size_t[]){strlen(both[0]), lengths[0]}, code);
}

// The library sets a kernel's arguments in order. OpenCL promises room for 1 KiB of them.
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    static size_t total;
    total = index == 0 ? size : total + size;
    return total > 1024 ? CL_OUT_OF_RESOURCES : REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint count, const cl_event *after,
                              cl_event *event) {
    if (local[0] > limit("DEVICE_GROUP") || local[0] > limit("KERNEL_GROUP")) return CL_INVALID_WORK_GROUP_SIZE;
    if (getenv("ADDRESS_BITS") && global[0] * global[1] * global[2] >> limit("ADDRESS_BITS"))
        return CL_INVALID_GLOBAL_WORK_SIZE;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, global, local, count, after, event);
}
