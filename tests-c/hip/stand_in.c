// A stand-in for AMD's runtime, with two GPUs. It runs no kernel, but holds each launch against the code object's own
// metadata, and ends the program where a real GPU would race, fault or spoil a capture. One thread at a time may use
// its streams.
//   STAND_IN_ARCH   the GPUs' architecture; the default is gfx90a
//   STAND_IN_CODE   a folder that gets each code object
#include <amd_comgr.h>
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition, ...) \
    if (!(condition)) fprintf(stderr, "stand-in: " __VA_ARGS__), fputc('\n', stderr), abort()

// For tests: allocations and events that are alive, and which call from now on is to fail.
atomic_long stand_in_live_objects, stand_in_calls_until_failure;
#define MAY_FAIL \
    if (--stand_in_calls_until_failure == 0) return hipErrorOutOfMemory

enum { MOST = 4096 };

struct ihipGraph {
    int references, count, owned_count;
    const void *pointers[MOST];
    struct Owned {
        void *data;
        void (*destroy)(void *);
    } *owned[MOST];
};

// Work has run as soon as it is enqueued, unless a callback holds the stream.
struct ihipStream_t {
    int device;
    atomic_bool is_held;
    hipGraph_t capture;
    unsigned long long capture_id;
};

struct ihipEvent_t {
    hipStream_t held;
};

typedef struct {
    char *start;
    size_t bytes;
    int device;
    hipStream_t held;  // its latest use may still be to come there
} Allocation;

static struct ihipStream_t default_stream;
static Allocation allocations[MOST];
static int captures;
static atomic_int held_streams;
static _Thread_local int current_device;
static _Thread_local hipStreamCaptureMode capture_mode;

static hipStream_t named(hipStream_t stream) {
    if ((size_t)stream <= 2) return &default_stream;
    REQUIRE(stream->device >= 0, "a stream is used after it was destroyed");
    return stream;
}

static Allocation *allocation_of(const void *pointer) {
    for (Allocation *it = allocations; it < allocations + MOST; it++)
        if ((size_t)((const char *)pointer - it->start) < it->bytes) return it;
    return NULL;
}

static void require_safe(const char *call) {
    REQUIRE(!captures || capture_mode == hipStreamCaptureModeRelaxed, "%s spoils a capture", call);
}

static void use(const void *pointer, hipStream_t stream, const char *user) {
    Allocation *it = allocation_of(pointer);
    REQUIRE(it && it->device == current_device, "%s gets %p, which is no memory of the current device", user, pointer);
    if (stream->capture) {
        REQUIRE(stream->capture->count < MOST, "the graph is too large");
        stream->capture->pointers[stream->capture->count++] = pointer;
        return;
    }
    REQUIRE(!it->held || it->held == stream || !it->held->is_held, "%s races with another stream for %p", user,
            pointer);
    it->held = stream->is_held ? stream : NULL;
}

static const char *architecture(void) { return getenv("STAND_IN_ARCH") ?: "gfx90a:sramecc+:xnack-"; }

hipError_t hipInit(unsigned) { return hipSuccess; }
hipError_t hipGetDeviceCount(int *count) { return *count = 2, hipSuccess; }
hipError_t hipGetDevice(int *device) { return *device = current_device, hipSuccess; }
hipError_t hipSetDevice(int device) { return current_device = device, hipSuccess; }
hipError_t hipRuntimeGetVersion(int *version) { return *version = 60300000, hipSuccess; }
hipError_t hipGetLastError(void) { return hipSuccess; }
const char *hipGetErrorName(hipError_t error) {
    return error == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipError";
}
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t) { return *bytes = 16ul << 30, hipSuccess; }
hipError_t hipDeviceGetName(char *name, int room, hipDevice_t) { return snprintf(name, room, "Stand-in"), hipSuccess; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int) {
    *properties = (hipDeviceProp_t){0};
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", architecture());
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int) {
    switch (attribute) {
        case hipDeviceAttributeClockRate: return *value = 1700000, hipSuccess;
        case hipDeviceAttributeMultiprocessorCount: return *value = 48, hipSuccess;
        case hipDeviceAttributeL2CacheSize: return *value = 8 << 20, hipSuccess;
        case hipDeviceAttributeMaxSharedMemoryPerBlock: return *value = 64 << 10, hipSuccess;
        case hipDeviceAttributeMaxThreadsPerBlock: return *value = 1024, hipSuccess;
        case hipDeviceAttributeWarpSize: return *value = strncmp(architecture(), "gfx9", 4) ? 32 : 64, hipSuccess;
        case hipDeviceAttributePageableMemoryAccessUsesHostPageTables: return *value = 0, hipSuccess;
        default: REQUIRE(false, "attribute %d is asked for", attribute);
    }
    return hipErrorInvalidValue;
}

// Memory

hipError_t hipMalloc(void **pointer, size_t bytes) {
    require_safe("hipMalloc");
    MAY_FAIL;
    Allocation *it = allocations;
    while (it->start) REQUIRE(++it < allocations + MOST, "too many allocations");
    if (posix_memalign(pointer, 256, bytes)) return hipErrorOutOfMemory;
    *it = (Allocation){memset(*pointer, 0, bytes), bytes, current_device, NULL};
    return (void)stand_in_live_objects++, hipSuccess;
}

hipError_t hipFree(void *pointer) {
    require_safe("hipFree");
    Allocation *it = allocation_of(pointer);
    REQUIRE(it && it->start == pointer, "%p is freed, but was not allocated", pointer);
    while (held_streams) usleep(1000);
    free(pointer);
    *it = (Allocation){0};
    return (void)stand_in_live_objects--, hipSuccess;
}

hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
    const Allocation *it = allocation_of(pointer);
    if (!it || it->device != current_device) return hipErrorInvalidValue;
    if (attribute == HIP_POINTER_ATTRIBUTE_RANGE_SIZE) return *(size_t *)value = it->bytes, hipSuccess;
    if (attribute == HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR) return *(void **)value = it->start, hipSuccess;
    REQUIRE(attribute == HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, "pointer attribute %d is asked for", attribute);
    return *(void **)value = pointer, hipSuccess;
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t bytes, hipStream_t stream) {
    MAY_FAIL;
    return use((char *)to + bytes - 1, named(stream), "a copy"), memcpy(to, from, bytes), hipSuccess;
}

hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
    MAY_FAIL;
    return use((char *)from + bytes - 1, named(stream), "a copy"), memcpy(to, from, bytes), hipSuccess;
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t bytes, hipStream_t stream) {
    MAY_FAIL;
    return use((char *)to + bytes - 1, named(stream), "a fill"), memset(to, value, bytes), hipSuccess;
}

// Streams and events

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned) {
    *stream = calloc(1, sizeof **stream);
    return (*stream)->device = current_device, hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) { return stream->device = -1, hipSuccess; }
int hipGetStreamDeviceId(hipStream_t stream) { return stream->device; }

hipError_t hipStreamSynchronize(hipStream_t stream) {
    REQUIRE(!named(stream)->capture, "waiting spoils the capture");
    MAY_FAIL;
    while (named(stream)->is_held) usleep(1000);
    return hipSuccess;
}

typedef struct {
    hipStream_t stream;
    hipStreamCallback_t function;
    void *data;
} Callback;

static void *call_back(void *argument) {
    const Callback *it = argument;
    it->function(it->stream, hipSuccess, it->data);
    it->stream->is_held = false;
    held_streams--;
    return free(argument), NULL;
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t function, void *data, unsigned) {
    Callback *it = malloc(sizeof *it);
    *it = (Callback){named(stream), function, data};
    it->stream->is_held = true;
    held_streams++;
    pthread_t thread;
    return pthread_create(&thread, NULL, call_back, it) || pthread_detach(thread) ? hipErrorUnknown : hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) {
    MAY_FAIL;
    return *event = calloc(1, sizeof **event), (void)stand_in_live_objects++, hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    REQUIRE(!named(stream)->capture, "an event of a graph cannot be asked about");
    MAY_FAIL;
    return event->held = named(stream)->is_held ? named(stream) : NULL, hipSuccess;
}

hipError_t hipEventQuery(hipEvent_t event) {
    require_safe("hipEventQuery");
    return event->held && event->held->is_held ? hipErrorNotReady : hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t event) {
    while (hipEventQuery(event)) usleep(1000);
    return hipSuccess;
}

hipError_t hipEventElapsedTime(float *time, hipEvent_t, hipEvent_t) { return *time = 1, hipSuccess; }
hipError_t hipEventDestroy(hipEvent_t event) { return free(event), (void)stand_in_live_objects--, hipSuccess; }

// Graphs

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
    const hipStreamCaptureMode previous = capture_mode;
    return capture_mode = *mode, *mode = previous, hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode) {
    static unsigned long long latest_id;
    stream->capture = calloc(1, sizeof *stream->capture), stream->capture_id = ++latest_id;
    return stream->capture->references = 1, captures++, hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
    return *graph = stream->capture, stream->capture = NULL, captures--, hipSuccess;
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, hipStreamCaptureStatus *status, unsigned long long *id,
                                      hipGraph_t *graph, const hipGraphNode_t **, size_t *) {
    MAY_FAIL;
    *graph = named(stream)->capture, *id = named(stream)->capture_id;
    return *status = *graph ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone, hipSuccess;
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *executable, hipGraph_t graph, unsigned long long) {
    return graph->references++, *executable = (hipGraphExec_t)graph, hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
    const hipGraph_t graph = (hipGraph_t)executable;
    REQUIRE(graph->count, "the graph is empty");
    for (int i = 0; i < graph->count; i++) use(graph->pointers[i], named(stream), "a graph");
    return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
    if (--graph->references) return hipSuccess;
    for (int i = 0; i < graph->owned_count; i++) graph->owned[i]->destroy(graph->owned[i]->data), free(graph->owned[i]);
    return free(graph), hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) { return hipGraphDestroy((hipGraph_t)executable); }

// These two are younger than the header.
hipError_t hipUserObjectCreate(struct Owned **object, void *data, void (*destroy)(void *), unsigned, unsigned) {
    *object = malloc(sizeof **object);
    return **object = (struct Owned){data, destroy}, hipSuccess;
}

hipError_t hipGraphRetainUserObject(hipGraph_t graph, struct Owned *object, unsigned, unsigned) {
    return graph->owned[graph->owned_count++] = object, hipSuccess;
}

// Modules

typedef amd_comgr_metadata_node_t Node;

struct ihipModule_t {
    int device;
    Node kernels;
};

struct ihipModuleSymbol_t {
    int device;
    Node kernel;
    bool has_run;
};

static Node field(Node map, const char *key) {
    Node value;
    REQUIRE(!amd_comgr_metadata_lookup(map, key, &value), "the metadata lacks %s", key);
    return value;
}

static bool item(Node list, size_t index, Node *value) {
    size_t count = 0;
    return !amd_comgr_get_metadata_list_size(list, &count) && index < count &&
           !amd_comgr_index_list_metadata(list, index, value);
}

typedef struct {
    char is[256];
} Text;

static Text text(Node node) {
    Text text = {""};
    size_t size = 0;
    REQUIRE(!amd_comgr_get_metadata_string(node, &size, NULL) && size < sizeof text, "no text");
    amd_comgr_get_metadata_string(node, &size, text.is);
    return amd_comgr_destroy_metadata(node), text;
}

static size_t number(Node map, const char *key) { return strtoul(text(field(map, key)).is, NULL, 10); }

static void keep(const void *image, size_t bytes) {
    static atomic_int count;
    char path[4096];
    snprintf(path, sizeof path, "%s/%03d.co", getenv("STAND_IN_CODE"), count++);
    FILE *file = fopen(path, "w");
    REQUIRE(file && fwrite(image, 1, bytes, file) == bytes && !fclose(file), "%s cannot be written", path);
}

hipError_t hipModuleLoadDataEx(hipModule_t *module, const void *image, unsigned, hipJitOption *, void **) {
    require_safe("hipModuleLoadDataEx");
    MAY_FAIL;
    const Elf64_Ehdr *elf = image;
    if (memcmp(elf->e_ident, ELFMAG, SELFMAG) || elf->e_machine != EM_AMDGPU) return hipErrorInvalidImage;
    const size_t bytes = elf->e_shoff + (size_t)elf->e_shnum * elf->e_shentsize;
    if (getenv("STAND_IN_CODE")) keep(image, bytes);
    amd_comgr_data_t data;
    Node root;
    REQUIRE(!amd_comgr_create_data(AMD_COMGR_DATA_KIND_EXECUTABLE, &data) && !amd_comgr_set_data(data, bytes, image) &&
                !amd_comgr_get_data_metadata(data, &root),
            "the code object has no metadata");
    const Text target = text(field(root, "amdhsa.target"));
    REQUIRE(strstr(target.is, architecture()), "the code object is for %s", target.is);
    *module = malloc(sizeof **module);
    return **module = (struct ihipModule_t){current_device, field(root, "amdhsa.kernels")}, hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    MAY_FAIL;
    Node kernel;
    for (size_t i = 0; item(module->kernels, i, &kernel); i++) {
        if (strcmp(text(field(kernel, ".name")).is, name)) continue;
        *function = malloc(sizeof **function);
        return **function = (struct ihipModuleSymbol_t){module->device, kernel, false}, hipSuccess;
    }
    return hipErrorNotFound;
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t function) {
    const bool is_size = attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
    REQUIRE(is_size || attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, "attribute %d is asked for", attribute);
    return *value = (int)number(function->kernel, is_size ? ".max_flat_workgroup_size" : ".group_segment_fixed_size"),
           hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned threads,
                                 unsigned rows, unsigned planes, unsigned local_bytes, hipStream_t stream, void **list,
                                 void **extra) {
    MAY_FAIL;
    const Text name = text(field(function->kernel, ".name"));
    REQUIRE(function->device == current_device, "%s belongs to another device", name.is);
    REQUIRE(named(stream) == &default_stream || stream->device == current_device, "the stream is another device's");
    REQUIRE(!list && extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE &&
                extra[4] == HIP_LAUNCH_PARAM_END,
            "%s gets no block of arguments", name.is);
    Node node;
    REQUIRE(item(field(function->kernel, ".reqd_workgroup_size"), 0, &node) &&
                threads == strtoul(text(node).is, NULL, 10) && rows * planes == 1 && !local_bytes,
            "%s gets work-groups of %u", name.is, threads);
    REQUIRE(x && y && z && (size_t)x * threads <= UINT32_MAX, "%s gets %u x %u x %u work-groups", name.is, x, y, z);

    // An argument at a wrong offset shows as data in the padding, as a bad pointer, or in the block's size.
    const unsigned char *block = extra[1];
    const size_t bytes = *(size_t *)extra[3];
    const Node arguments = field(function->kernel, ".args");
    size_t end = 0;
    for (size_t i = 0; item(arguments, i, &node); i++) {
        const Text kind = text(field(node, ".value_kind"));
        if (!strncmp(kind.is, "hidden", 6)) break;
        const size_t offset = number(node, ".offset"), size = number(node, ".size");
        REQUIRE(offset + size <= bytes, "%s gets %zu bytes, which end before argument %zu", name.is, bytes, i);
        while (end < offset) REQUIRE(!block[end++], "%s gets data in the padding before argument %zu", name.is, i);
        end += size;
        void *pointer = NULL;
        if (!strcmp(kind.is, "global_buffer")) memcpy(&pointer, block + offset, sizeof pointer);
        else REQUIRE(!strcmp(kind.is, "by_value"), "%s has an argument of the kind %s", name.is, kind.is);
        if (pointer) use(pointer, named(stream), name.is);
    }
    REQUIRE(end == bytes, "%s gets %zu bytes, but takes %zu", name.is, bytes, end);
    if (!function->has_run)
        fprintf(stderr, "launched %s: %zu registers, %zu spilled\n", name.is, number(function->kernel, ".vgpr_count"),
                number(function->kernel, ".vgpr_spill_count"));
    return function->has_run = true, hipSuccess;
}
