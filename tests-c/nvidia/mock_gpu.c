// For LD_PRELOAD: makes any device look like an NVIDIA GPU whose kernels are built by NVIDIA's own compiler and
// assembler. Arguments and launches are checked against the PTX, but no kernel runs.
//   NVVM, PTXAS   the paths of libnvidia-nvvm.so and ptxas
//   MOCK_ARCH     the compute capability, as 80 or 90
//   MOCK_FOLDER   gets each program's .cl, .ptx and .cubin, and the assembler's .log
//   MOCK_FAULT    "comments": the PTX comes without them; "binaries": none is accepted; "local": nor is over 48 KiB
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAL(call) ((__typeof__(&call))dlsym(RTLD_NEXT, #call))

struct _cl_program {
    char *source, *ptx, *log;
    cl_device_id device;
    char stem[4096];
};

struct _cl_kernel {
    char name[128], stem[4096];
    size_t group_size, parameters, parameter_bytes[64];
    bool has_run;
};

static const char *setting(const char *name) {
    if (getenv(name)) return getenv(name);
    fprintf(stderr, "mock_gpu: %s is not set\n", name);
    exit(1);
}

static bool has_fault(const char *fault) { return getenv("MOCK_FAULT") && !strcmp(getenv("MOCK_FAULT"), fault); }

static cl_int answer(const void *value, size_t bytes, size_t size, void *to, size_t *got) {
    if (to && size < bytes) return CL_INVALID_VALUE;
    if (to) memcpy(to, value, bytes);
    if (got) *got = bytes;
    return CL_SUCCESS;
}
#define TEXT(text) answer(text, strlen(text) + 1, size, to, got)
#define VALUE(type, value) answer(&(type){value}, sizeof(type), size, to, got)

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t size, void *to, size_t *got) {
    return name == CL_PLATFORM_NAME ? TEXT("NVIDIA CUDA") : REAL(clGetPlatformInfo)(platform, name, size, to, got);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *to, size_t *got) {
    switch (name) {
        case CL_DEVICE_NAME: return TEXT("NVIDIA mock");
        case CL_DRIVER_VERSION: return TEXT("580.00");
        case CL_DEVICE_EXTENSIONS: return TEXT("cl_khr_fp64 cl_nv_device_attribute_query");
        case CL_DEVICE_TYPE: return VALUE(cl_device_type, CL_DEVICE_TYPE_GPU);
        case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: return VALUE(cl_uint, atoi(setting("MOCK_ARCH")) / 10);
        case CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: return VALUE(cl_uint, atoi(setting("MOCK_ARCH")) % 10);
        case CL_DEVICE_WARP_SIZE_NV: return VALUE(cl_uint, 32);
        case CL_DEVICE_MAX_COMPUTE_UNITS: return VALUE(cl_uint, 132);
        case CL_DEVICE_MAX_CLOCK_FREQUENCY: return VALUE(cl_uint, 1980);
        case CL_DEVICE_GLOBAL_MEM_CACHE_SIZE: return VALUE(cl_ulong, 132 << 15);
        case CL_DEVICE_LOCAL_MEM_SIZE: return VALUE(cl_ulong, 48 << 10);
        case CL_DEVICE_MAX_PARAMETER_SIZE: return VALUE(size_t, 4352);
        case CL_DEVICE_MAX_WORK_GROUP_SIZE: return VALUE(size_t, 1024);
        case CL_DEVICE_MAX_WORK_ITEM_SIZES:
            return answer((size_t[]){1024, 1024, 64}, 3 * sizeof(size_t), size, to, got);
        default: return REAL(clGetDeviceInfo)(device, name, size, to, got);
    }
}

static cl_program new_program(char *source, char *ptx, cl_int *code) {
    static atomic_int count;
    cl_program program = calloc(1, sizeof *program);
    program->source = source, program->ptx = ptx;
    snprintf(program->stem, sizeof program->stem, "%s/%d-%d", setting("MOCK_FOLDER"), getpid(), ++count);
    *code = CL_SUCCESS;
    return program;
}

cl_program clCreateProgramWithSource(cl_context, cl_uint, const char **texts, const size_t *lengths, cl_int *code) {
    return new_program(strndup(texts[0], lengths[0]), NULL, code);
}

cl_program clCreateProgramWithBinary(cl_context, cl_uint, const cl_device_id *, const size_t *lengths,
                                     const unsigned char **binaries, cl_int *, cl_int *code) {
    // The checks need PTX, so a cubin is refused too.
    if (has_fault("binaries") || binaries[0][0] == 0x7f) return *code = CL_INVALID_BINARY, NULL;
    return new_program(NULL, strndup((const char *)binaries[0], lengths[0]), code);
}

cl_int clReleaseProgram(cl_program program) {
    free(program->source), free(program->ptx), free(program->log), free(program);
    return CL_SUCCESS;
}

typedef struct {
    char text[4200];
} Path;

static Path path_of(const char *stem, const char *extension) {
    Path path;
    snprintf(path.text, sizeof path.text, "%s.%s", stem, extension);
    return path;
}

static void save(cl_program program, const char *extension, const char *text) {
    FILE *file = fopen(path_of(program->stem, extension).text, "w");
    if (!file || fputs(text, file) < 0 || fclose(file)) perror(program->stem), exit(1);
}

static char *assembler_log(const char *stem) {
    FILE *file = fopen(path_of(stem, "log").text, "r");
    char *text = NULL;
    if (!file || getdelim(&text, &(size_t){0}, '\0', file) < 0) perror(stem), exit(1);
    fclose(file);
    return text;
}

static bool compile(cl_program program, const char *given) {
    static pthread_mutex_t alone = PTHREAD_MUTEX_INITIALIZER;
    void *library = dlopen(setting("NVVM"), RTLD_NOW);
    if (!library) fprintf(stderr, "mock_gpu: %s\n", dlerror()), exit(1);
    int (*run)(char **, unsigned, const size_t *, const char *, char **, char **) =
        dlsym(library, "NvCliCompileProgram");
    char options[256], *log = NULL, *ptx = NULL;
    snprintf(options, sizeof options, "%s -cl-nv-cstd=CL1.2 -nv-m64 -cl-nv-arch sm_%s", given, setting("MOCK_ARCH"));
    save(program, "cl", program->source);
    pthread_mutex_lock(&alone);
    const bool failed = run(&program->source, 1, &(size_t){strlen(program->source)}, options, &log, &ptx);
    pthread_mutex_unlock(&alone);
    program->log = strdup(log ? log : "");
    if (failed) return false;
    program->ptx = strdup(ptx);
    // The version that goes with the driver that is claimed above. The compiler may be an older driver's.
    memcpy(strstr(program->ptx, "\n.version "), "\n.version 9.0", strlen("\n.version 9.0"));
    for (char *at = program->ptx; has_fault("comments") && (at = strstr(at, "//"));) memset(at, ' ', strcspn(at, "\n"));
    return true;
}

static bool assemble(cl_program program) {
    save(program, "ptx", program->ptx);
    Path ptx = path_of(program->stem, "ptx"), cubin = path_of(program->stem, "cubin");
    char target[16] = "";
    sscanf(strstr(program->ptx, "\n.target "), " .target %15[a-z0-9_]", target);
    // Unlike the driver, ptxas links local arrays of over 48 KiB only for a target that ends in "a".
    char *const unlinked = strchr(target, 'a') ? NULL : "-c";
    char *const arguments[] = {
        (char *)setting("PTXAS"), "-v", "-arch", target, ptx.text, "-o", cubin.text, unlinked, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 2, path_of(program->stem, "log").text, O_WRONLY | O_CREAT, 0644);
    pid_t child;
    int status;
    if (posix_spawn(&child, arguments[0], &actions, NULL, arguments, (char *[]){NULL}) ||
        waitpid(child, &status, 0) < 0)
        fprintf(stderr, "mock_gpu: cannot run %s\n", arguments[0]), exit(1);
    posix_spawn_file_actions_destroy(&actions);
    if (status) free(program->log), program->log = assembler_log(program->stem);
    if (status || !has_fault("local")) return !status;
    char *log = assembler_log(program->stem), *at = strstr(log, " bytes smem");
    while (at && at[-1] != ' ') at--;
    const bool fits = !at || atoi(at) <= 48 << 10;
    free(log);
    return fits;
}

cl_int clBuildProgram(cl_program program, cl_uint, const cl_device_id *devices, const char *options,
                      void (*)(cl_program, void *), void *) {
    program->device = devices[0];
    return (program->ptx || compile(program, options)) && assemble(program) ? CL_SUCCESS : CL_BUILD_PROGRAM_FAILURE;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id, cl_program_build_info name, size_t size, void *to,
                             size_t *got) {
    return name == CL_PROGRAM_BUILD_LOG ? TEXT(program->log ? program->log : "") : CL_INVALID_VALUE;
}

cl_int clGetProgramInfo(cl_program program, cl_program_info name, size_t size, void *to, size_t *got) {
    switch (name) {
        case CL_PROGRAM_DEVICES: return VALUE(cl_device_id, program->device);
        case CL_PROGRAM_BINARY_SIZES: return VALUE(size_t, strlen(program->ptx) + 1);
        case CL_PROGRAM_BINARIES: return strcpy(*(char **)to, program->ptx), CL_SUCCESS;
        default: return CL_INVALID_VALUE;
    }
}

// Its parameters are lines such as ".param .u32 name," and ".param .align 8 .b8 name[536],".
cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *code) {
    char head[256];
    snprintf(head, sizeof head, ".entry %s(\n", name);
    const char *line = strstr(program->ptx, head);
    if (!line) return *code = CL_INVALID_KERNEL_NAME, NULL;
    cl_kernel kernel = calloc(1, sizeof *kernel);
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    strcpy(kernel->stem, program->stem);
    for (line += strlen(head); *line != ')'; line = strchr(line, '\n') + 1) {
        size_t *bytes = &kernel->parameter_bytes[kernel->parameters++], bits;
        if (sscanf(line, " .param .%*[bfsu]%zu", &bits) == 1) *bytes = bits / 8;
        else sscanf(line, "%*[^[][%zu", bytes);
    }
    sscanf(strstr(line, ".reqntid"), ".reqntid %zu", &kernel->group_size);
    *code = CL_SUCCESS;
    return kernel;
}

cl_int clReleaseKernel(cl_kernel kernel) { return free(kernel), CL_SUCCESS; }

// NVIDIA's driver reports 256 for every kernel, and runs larger work-groups all the same.
cl_int clGetKernelWorkGroupInfo(cl_kernel, cl_device_id, cl_kernel_work_group_info name, size_t size, void *to,
                                size_t *got) {
    return name == CL_KERNEL_WORK_GROUP_SIZE ? VALUE(size_t, 256) : VALUE(cl_ulong, 227 << 10);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *) {
    if (index >= kernel->parameters) return CL_INVALID_ARG_INDEX;
    return size == kernel->parameter_bytes[index] ? CL_SUCCESS : CL_INVALID_ARG_SIZE;
}

// Prints what the assembler said of a kernel, on one line.
static void report(cl_kernel kernel) {
    char *log = assembler_log(kernel->stem), head[256], target[16] = "";
    snprintf(head, sizeof head, "Compiling entry function '%s' for '", kernel->name);
    const char *own = strstr(log, head) + strlen(head), *frame = strstr(own, "Function properties");
    const char *used = strstr(own, "Used ") + strlen("Used ");
    sscanf(own, "%15[^']", target);
    frame = strchr(frame, '\n') + 1, frame += strspn(frame, " ");
    fprintf(stderr, "assembled %s for %s: %zu work-items, %.*s, %.*s%s (%s.ptx)\n", kernel->name, target,
            kernel->group_size, (int)strcspn(used, "\n"), used, (int)strcspn(frame, "\n"), frame,
            strstr(log, "Performance Loss") ? ", serialised" : "", kernel->stem);
    free(log);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint, const size_t *, const size_t *,
                              const size_t *local, cl_uint count, const cl_event *after, cl_event *event) {
    if (local[0] != kernel->group_size) return CL_INVALID_WORK_GROUP_SIZE;
    if (!kernel->has_run) report(kernel);
    kernel->has_run = true;
    return clEnqueueMarkerWithWaitList(queue, count, after, event);
}
