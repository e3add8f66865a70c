// The host time of a warm convolution call beyond its launches.
#include <dlfcn.h>
#include <time.h>

#include "tensor.h"
#if MIOPEN_BACKEND_HIP
#include "gpu.h"
#endif

enum { ROUNDS = 200, CALLS = 100, BATCH = 2, CHANNELS = 64, SIDE = 14 };
static const double LIMIT_MICROSECONDS = 2;

static bool stubbed;

#if MIOPEN_BACKEND_OPENCL
// This program defines OpenCL's calls itself: they are passed on until the output has been checked, and then do
// nothing. Any other OpenCL call counts against the library.

#define REAL(call) ((__typeof__(&call))dlsym(RTLD_NEXT, #call))

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return stubbed ? CL_SUCCESS : REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue on, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint waits, const cl_event *list,
                              cl_event *event) {
    if (stubbed && !event) return CL_SUCCESS;
    return REAL(clEnqueueNDRangeKernel)(on, kernel, rank, offset, global, local, waits, list, event);
}

cl_int clGetMemObjectInfo(cl_mem mem, cl_mem_info name, size_t size, void *value, size_t *written) {
    if (stubbed && name == CL_MEM_SIZE) return *(size_t *)value = SIZE_MAX, CL_SUCCESS;
    if (stubbed && name == CL_MEM_CONTEXT) return *(cl_context *)value = context, CL_SUCCESS;
    if (stubbed) return memset(value, 0, size), CL_SUCCESS;
    return REAL(clGetMemObjectInfo)(mem, name, size, value, written);
}

#endif

typedef struct {
    miopenConvolutionDescriptor_t desc;
    Tensor *x, *w, *y;
    Buffer *space;
} Layer;

static miopenStatus_t forward(const Layer *l) {
    return miopenConvolutionForward(handle, &ONE, l->x->desc, l->x->mem, l->w->desc, l->w->mem, l->desc,
                                    miopenConvolutionFwdAlgoImplicitGEMM, &ZERO, l->y->desc, l->y->mem, l->space->mem,
                                    l->space->bytes);
}

static miopenStatus_t backward_data(const Layer *l) {
    return miopenConvolutionBackwardData(handle, &ONE, l->y->desc, l->y->mem, l->w->desc, l->w->mem, l->desc,
                                         miopenConvolutionBwdDataAlgoImplicitGEMM, &ZERO, l->x->desc, l->x->mem,
                                         l->space->mem, l->space->bytes);
}

static miopenStatus_t backward_weights(const Layer *l) {
    return miopenConvolutionBackwardWeights(handle, &ONE, l->y->desc, l->y->mem, l->x->desc, l->x->mem, l->desc,
                                            miopenConvolutionBwdWeightsAlgoImplicitGEMM, &ZERO, l->w->desc, l->w->mem,
                                            l->space->mem, l->space->bytes);
}

// The least of many short rounds, which other processes do not disturb.
static double microseconds_of(miopenStatus_t (*call)(const Layer *), const Layer *layer) {
    double least = INFINITY;
    int failures = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < CALLS; i++) failures += call(layer) != miopenStatusSuccess;
        clock_gettime(CLOCK_MONOTONIC, &end);
        CHECK_OK(miopenExtFinish(handle));
        least = fmin(least, 1e6 * (double)(end.tv_sec - start.tv_sec) + 1e-3 * (double)(end.tv_nsec - start.tv_nsec));
    }
    CHECK_EQUAL(failures, 0);
    return least / CALLS;
}

#if MIOPEN_BACKEND_OPENCL
static double launch_microseconds(miopenStatus_t (*call)(const Layer *), const Layer *layer) {
    return (void)call, (void)layer, 0;
}
#else
// On NVIDIA, a graph shows the call's launches, and they are then made again with no library between.
static struct {
    void *function;
    unsigned grid[3], block[3], local_bytes;
    void **parameters, **extra, *later[2];
} launches[8];
static size_t launch_count;
static int (*launch_kernel)();

static miopenStatus_t launch_alone(const Layer *unused) {
    int failed = 0;
    for (__auto_type it = launches; it < launches + launch_count; it++) {
        // CUlaunchConfig, with the attribute that the library sets.
        const struct {
            unsigned grid[3], block[3], local_bytes;
            void *stream;
            const uint64_t *attributes;
            unsigned attribute_count;
        } config = {{it->grid[0], it->grid[1], it->grid[2]},
                    {it->block[0], 1, 1},
                    it->local_bytes,
                    queue,
                    (uint64_t[9]){6, 1},
                    1};
        failed |= launch_kernel(&config, it->function, it->parameters, it->extra);
    }
    return (void)unused, failed;
}

static double launch_microseconds(miopenStatus_t (*call)(const Layer *), const Layer *layer) {
    Stream stream = stream_make();
    void *graph, *nodes[COUNT(launches)];
    CHECK_OK(miopenSetStream(handle, stream));
    capture_begin(stream);
    CHECK_OK(call(layer));
    GPU("cuStreamEndCapture", "", stream, &graph);
    CHECK_OK(miopenSetStream(handle, queue));
    GPU("cuGraphGetNodes", "", graph, nodes, (launch_count = COUNT(nodes), &launch_count));
    for (size_t i = 0; i < launch_count; i++) GPU("cuGraphKernelNodeGetParams_v2", "", nodes[i], &launches[i]);
    launch_kernel = gpu_function("cuLaunchKernelEx", "");
    return microseconds_of(launch_alone, layer);
}
#endif

// With inputs of 1, the mean of the output is the number of products over the number of its elements.
static void measure(const char *name, miopenStatus_t (*call)(const Layer *), const Layer *layer, Tensor *output) {
    Tensor *const tensors[] = {layer->x, layer->w, layer->y};
    for (size_t i = 0; i < COUNT(tensors); i++) tensor_fill(tensors[i], tensors[i] == output ? NAN : 1);
    CHECK_OK(call(layer));
    const double *got = tensor_read(output), products = (double)layer->y->count * (double)layer->w->count / CHANNELS;
    double sum = 0;
    for (size_t i = 0; i < output->count; i++) sum += got[i];
    if (!CHECK(fabs(sum / products - 1) < 1e-4, "%s sums to %g, want %g", name, sum, products)) return;

    stubbed = true;
    const double launching = launch_microseconds(call, layer), microseconds = microseconds_of(call, layer) - launching;
    stubbed = false;
    const int filter = layer->w->shape.lengths[2];
    printf("%dx%d %-17s %6.3f us, %4.2f of the limit, beside %.3f us of launches\n", filter, filter, name, microseconds,
           microseconds / LIMIT_MICROSECONDS, launching);
}

static void warm_convolutions(void) {
    for (int filter = 1; filter <= 3; filter += 2) {
        Layer layer = {
            .x = tensor_make(miopenFloat, (Shape)SHAPE(BATCH, CHANNELS, SIDE + filter - 1, SIDE + filter - 1), PACKED),
            .w = tensor_make(miopenFloat, (Shape)SHAPE(CHANNELS, CHANNELS, filter, filter), PACKED),
            .y = tensor_make(miopenFloat, (Shape)SHAPE(BATCH, CHANNELS, SIDE, SIDE), PACKED),
            .space = buffer_make(1 << 22),
        };
        CHECK_OK(miopenCreateConvolutionDescriptor(&layer.desc));
        CHECK_OK(miopenInitConvolutionDescriptor(layer.desc, miopenConvolution, 0, 0, 1, 1, 1, 1));
        measure("forward", forward, &layer, layer.y);
        measure("backward data", backward_data, &layer, layer.x);
        measure("backward weights", backward_weights, &layer, layer.w);
        CHECK_OK(miopenDestroyConvolutionDescriptor(layer.desc));
    }
}

TEST_MAIN(TEST(warm_convolutions))
