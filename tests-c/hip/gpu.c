#include "gpu.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <unistd.h>

bool is_nvidia(void) { return strstr(device_info.platform, "NVIDIA"); }

static void *runtime(void) {
    static const char *const NAMES[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libcuda.so.1"};
    static void *library;
    for (size_t i = is_nvidia() ? 3 : 0; !library && i < COUNT(NAMES); i++)
        library = dlopen(NAMES[i], RTLD_LAZY | RTLD_NOLOAD);
    if (!CHECK(library, "no GPU's runtime is loaded")) exit(1);
    return library;
}

bool gpu_computes(void) { return !dlsym(runtime(), "stand_in_live_objects"); }

void *gpu_function(const char *cuda, const char *hip) {
    void *function = dlsym(runtime(), is_nvidia() ? cuda : hip);
    if (!CHECK(function, "%s", dlerror())) exit(1);
    return function;
}

void require_gpu(int code, const char *name, int line) {
    if (code && !CHECK(false, "%s failed with %d, at line %d", name, code, line)) exit(1);
}

// As CUDA's runtime does for a thread's first call.
static void use_primary_context(void) {
    void *context = NULL;
    if (!is_nvidia()) return;
    GPU("cuDevicePrimaryCtxRetain", "", &context, (int)device_info.device);
    GPU("cuCtxSetCurrent", "", context);
}

Stream stream_make(void) {
    enum { NON_BLOCKING = 1 };
    Stream made;
    use_primary_context();
    GPU("cuStreamCreate", "hipStreamCreateWithFlags", &made, NON_BLOCKING);
    return made;
}

void stream_destroy(Stream stream) { GPU("cuStreamDestroy_v2", "hipStreamDestroy", stream); }

struct Gate {
    sem_t opened;
};

static void wait_at(Stream stream, int status, void *gate) {
    (void)stream, (void)status;
    while (sem_wait(&((Gate *)gate)->opened)) continue;
    free(gate);
}

Gate *gate_close(Stream stream) {
    Gate *gate = malloc(sizeof *gate);
    sem_init(&gate->opened, 0, 0);
    GPU("cuStreamAddCallback", "hipStreamAddCallback", stream, wait_at, gate, 0);
    alarm(60);
    return gate;
}

void gate_open(Gate *gate) {
    alarm(0);
    sem_post(&gate->opened);
}

// In the global mode, which forbids most.
void capture_begin(Stream stream) { GPU("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0); }

void *capture_end(Stream stream) {
    void *graph, *executable;
    GPU("cuStreamEndCapture", "hipStreamEndCapture", stream, &graph);
    GPU("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", &executable, graph, 0ull);
    GPU("cuGraphDestroy", "hipGraphDestroy", graph);
    return executable;
}

void graph_launch(void *graph, Stream stream) { GPU("cuGraphLaunch", "hipGraphLaunch", graph, stream); }
void graph_destroy(void *graph) { GPU("cuGraphExecDestroy", "hipGraphExecDestroy", graph); }
