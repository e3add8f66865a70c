// The host time of a warm convolution call beyond its OpenCL calls. This program defines those calls itself: they are
// passed on until the output has been checked, and then do nothing. Any other OpenCL call counts against the library.
#include <dlfcn.h>
#include <time.h>

#include "tensor.h"

enum { ROUNDS = 200, CALLS = 500, BATCH = 2, CHANNELS = 64, SIDE = 14 };
static const double LIMIT_MICROSECONDS = 2;

static bool stubbed;
static long opencl_calls, launches;

#define REAL(call) ((__typeof__(&call))dlsym(RTLD_NEXT, #call))

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    opencl_calls++;
    return stubbed ? CL_SUCCESS : REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue on, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint waits, const cl_event *list,
                              cl_event *event) {
    opencl_calls++, launches++;
    if (stubbed && !event) return CL_SUCCESS;
    return REAL(clEnqueueNDRangeKernel)(on, kernel, rank, offset, global, local, waits, list, event);
}

cl_int clGetMemObjectInfo(cl_mem mem, cl_mem_info name, size_t size, void *value, size_t *written) {
    opencl_calls++;
    if (stubbed && name == CL_MEM_SIZE) return *(size_t *)value = SIZE_MAX, CL_SUCCESS;
    if (stubbed && name == CL_MEM_CONTEXT) return *(cl_context *)value = context, CL_SUCCESS;
    return REAL(clGetMemObjectInfo)(mem, name, size, value, written);
}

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
        least = fmin(least, 1e6 * (double)(end.tv_sec - start.tv_sec) + 1e-3 * (double)(end.tv_nsec - start.tv_nsec));
    }
    CHECK_EQUAL(failures, 0);
    return least / CALLS;
}

// With inputs of 1, the mean of the output is the number of products over the number of its elements.
static void measure(const char *name, miopenStatus_t (*call)(const Layer *), const Layer *layer, Tensor *output) {
    Tensor *const tensors[] = {layer->x, layer->w, layer->y};
    for (size_t i = 0; i < COUNT(tensors); i++) tensor_fill(tensors[i], tensors[i] == output ? NAN : 1);
    CHECK_OK(call(layer));
    const double *got = tensor_read(output), products = (double)layer->y->count * (double)layer->w->count / CHANNELS;
    double sum = 0;
    for (size_t i = 0; i < output->count; i++) sum += got[i];
    if (!CHECK(fabs(sum / products - 1) < 1e-4, "%s sums to %g, want %g", name, sum, products)) return;

    stubbed = true, opencl_calls = launches = 0;
    const double microseconds = microseconds_of(call, layer);
    stubbed = false;
    const int filter = layer->w->shape.lengths[2];
    printf("%dx%d %-17s %6.3f us, %4.2f of the limit, beside %ld OpenCL calls, %ld launches\n", filter, filter, name,
           microseconds, microseconds / LIMIT_MICROSECONDS, opencl_calls / ROUNDS / CALLS, launches / ROUNDS / CALLS);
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
