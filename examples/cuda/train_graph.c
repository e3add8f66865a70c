// Trains a small network on cudaMalloc memory and a stream of its own. After one warm step, it captures the step in a
// CUDA graph and replays that. The network, a convolution and a ReLU, learns to imitate one with other weights.
#include <cuda_runtime_api.h>
#include <miopen/miopen.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                               \
    do {                                                          \
        if (call) fprintf(stderr, "%s failed\n", #call), exit(1); \
    } while (0)

enum { BATCH = 32, INPUTS = 16, OUTPUTS = 32, SIDE = 24, STEPS = 300 };
static const float ONE = 1, ZERO = 0, MINUS_ONE = -1, RATE = -3.0f / (BATCH * SIDE * SIDE);

typedef struct {
    miopenTensorDescriptor_t desc;
    void *data;
} Tensor;

// MIOpen takes a tensor as two arguments.
#define OF(tensor) (tensor).desc, (tensor).data

static miopenHandle_t handle;
static miopenConvolutionDescriptor_t convolution;
static miopenActivationDescriptor_t relu;
static miopenReduceTensorDescriptor_t norm;
static Tensor x, w, y, target, error, loss, dw;
static void *workspace;
static size_t workspace_bytes;

// Filled with floats from -range to range.
static Tensor new_tensor(int n, int c, int side, float range) {
    const size_t count = (size_t)n * c * side * side;
    float *values = malloc(count * sizeof *values);
    CHECK(!values);
    for (size_t i = 0; i < count; i++) values[i] = range * (2.0f * (float)rand() / (float)RAND_MAX - 1);
    Tensor tensor;
    CHECK(miopenCreateTensorDescriptor(&tensor.desc));
    CHECK(miopenSet4dTensorDescriptor(tensor.desc, miopenFloat, n, c, side, side));
    CHECK(cudaMalloc(&tensor.data, count * sizeof *values));
    CHECK(cudaMemcpy(tensor.data, values, count * sizeof *values, cudaMemcpyHostToDevice));
    free(values);
    return tensor;
}

static void forward(Tensor weights, Tensor output) {
    CHECK(miopenConvolutionForward(handle, &ONE, OF(x), OF(weights), convolution, miopenConvolutionFwdAlgoImplicitGEMM,
                                   &ZERO, OF(output), NULL, 0));
    CHECK(miopenActivationForward(handle, relu, &ONE, OF(output), &ZERO, OF(output)));
}

static void step(void) {
    forward(w, y);
    CHECK(miopenOpTensor(handle, miopenTensorOpAdd, &ONE, OF(y), &MINUS_ONE, OF(target), &ZERO, OF(error)));
    CHECK(miopenReduceTensor(handle, norm, NULL, 0, NULL, 0, &ONE, OF(error), &ZERO, OF(loss)));
    CHECK(miopenActivationBackward(handle, relu, &ONE, OF(y), OF(error), OF(y), &ZERO, OF(error)));
    CHECK(miopenConvolutionBackwardWeights(handle, &ONE, OF(error), OF(x), convolution,
                                           miopenConvolutionBwdWeightsAlgoImplicitGEMM, &ZERO, OF(dw), workspace,
                                           workspace_bytes));
    CHECK(miopenOpTensor(handle, miopenTensorOpAdd, &ONE, OF(w), &RATE, OF(dw), &ZERO, OF(w)));
}

static float read_loss(cudaStream_t stream) {
    float value;
    CHECK(cudaMemcpyAsync(&value, loss.data, sizeof value, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaStreamSynchronize(stream));
    return value;
}

int main(void) {
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    CHECK(miopenCreateWithStream(&handle, stream));
    CHECK(miopenCreateConvolutionDescriptor(&convolution));
    CHECK(miopenInitConvolutionDescriptor(convolution, miopenConvolution, 1, 1, 1, 1, 1, 1));
    CHECK(miopenCreateActivationDescriptor(&relu));
    CHECK(miopenSetActivationDescriptor(relu, miopenActivationRELU, 0, 0, 0));
    CHECK(miopenCreateReduceTensorDescriptor(&norm));
    CHECK(miopenSetReduceTensorDescriptor(norm, MIOPEN_REDUCE_TENSOR_NORM2, miopenFloat, MIOPEN_PROPAGATE_NAN,
                                          MIOPEN_REDUCE_TENSOR_NO_INDICES, MIOPEN_32BIT_INDICES));
    x = new_tensor(BATCH, INPUTS, SIDE, 1), loss = new_tensor(1, 1, 1, 0);
    w = new_tensor(OUTPUTS, INPUTS, 3, 0.1f), dw = new_tensor(OUTPUTS, INPUTS, 3, 0.1f);
    y = new_tensor(BATCH, OUTPUTS, SIDE, 0), target = new_tensor(BATCH, OUTPUTS, SIDE, 0);
    error = new_tensor(BATCH, OUTPUTS, SIDE, 0);
    CHECK(miopenConvolutionBackwardWeightsGetWorkSpaceSize(handle, y.desc, x.desc, convolution, w.desc,
                                                           &workspace_bytes));
    CHECK(cudaMalloc(&workspace, workspace_bytes));
    forward(dw, target);  // dw still holds random weights

    step();
    const float first = read_loss(stream);
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    step();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&replay, graph, 0));
    for (int i = 0; i < STEPS; i++) CHECK(cudaGraphLaunch(replay, stream));
    const float last = read_loss(stream);
    printf("the norm of the error went from %g to %g in %d replays\n", first, last, STEPS);

    CHECK(cudaGraphExecDestroy(replay));
    CHECK(cudaGraphDestroy(graph));
    CHECK(miopenDestroy(handle));
    return last < first / 100 ? 0 : 1;
}
