// Three blocks of convolution, batch norm, ReLU and max pooling; then a dense layer and softmax.
#include "network.h"

#include <miopen/miopen_ext.h>
#include <math.h>

#include "data_set.h"
#include "fail.h"
#include "team.h"

enum { BLOCKS = 3 };
static const int CHANNELS[BLOCKS] = {16, 32, 64};
static const float MOMENTUM = 0.9f;
static const double EPSILON = 1e-5, AVERAGING = 0.1;  // of batch norm

typedef struct {
    miopenTensorDescriptor_t desc;
    int n, c, side;
    size_t count;
    void *value, *gradient, *velocity;  // only parameters have a velocity
} Tensor;

typedef struct {
    miopenConvolutionDescriptor_t desc;
    Tensor *x, *w, *y;
} Convolution;

typedef struct {
    Convolution convolution;
    Tensor *scale, *shift, *running_mean, *running_variance, *mean, *inverse_deviation, *normalised, *pooled;
    void *positions;  // of the maxima
    size_t position_bytes;
} Block;

static miopenHandle_t handle;
static miopenActivationDescriptor_t relu;
static miopenPoolingDescriptor_t pooling;
static void *workspace;
static size_t workspace_bytes;
static float one = 1, zero = 0;

static Tensor tensors[64], *end_of_tensors = tensors, *input, *bias, *target;
static Block blocks[BLOCKS];
static Convolution dense;

// MIOpen takes a tensor as two arguments.
#define VALUE(tensor) (tensor)->desc, (tensor)->value
#define GRADIENT(tensor) (tensor)->desc, (tensor)->gradient
#define VELOCITY(tensor) (tensor)->desc, (tensor)->velocity

static void *new_buffer(size_t bytes) {
    void *buffer;
    CHECK(miopenExtAllocate(handle, bytes, &buffer));
    return buffer;
}

static void upload(void *to, const float *from, size_t count) {
    CHECK(miopenExtWrite(handle, to, 0, count * sizeof(float), from));
}

static void download(float *to, void *from, size_t count) {
    CHECK(miopenExtRead(handle, from, 0, count * sizeof(float), to));
}

static Tensor *new_tensor(int n, int c, int side, float fill) {
    Tensor *t = end_of_tensors++;
    *t = (Tensor){.n = n, .c = c, .side = side, .count = (size_t)n * c * side * side};
    CHECK(miopenCreateTensorDescriptor(&t->desc));
    CHECK(miopenSet4dTensorDescriptor(t->desc, miopenFloat, n, c, side, side));
    t->value = new_buffer(t->count * sizeof(float));
    t->gradient = new_buffer(t->count * sizeof(float));
    CHECK(miopenSetTensor(handle, VALUE(t), &fill));
    return t;
}

static Tensor *learned(Tensor *t) {
    t->velocity = new_buffer(t->count * sizeof(float));
    CHECK(miopenSetTensor(handle, VELOCITY(t), &zero));
    return t;
}

static void need_workspace(size_t bytes) { workspace_bytes = bytes > workspace_bytes ? bytes : workspace_bytes; }

static Convolution new_convolution(Tensor *x, int channels, int filter, int pad) {
    Convolution c = {.x = x, .w = learned(new_tensor(channels, x->c, filter, 0))};
    c.y = new_tensor(x->n, channels, x->side + 2 * pad - filter + 1, 0);
    CHECK(miopenCreateConvolutionDescriptor(&c.desc));
    CHECK(miopenInitConvolutionDescriptor(c.desc, miopenConvolution, pad, pad, 1, 1, 1, 1));

    float *weights = malloc(c.w->count * sizeof *weights);
    for (size_t i = 0; i < c.w->count; i++) weights[i] = (float)((2 * drand48() - 1) / sqrt(x->c * filter * filter));
    upload(c.w->value, weights, c.w->count);
    free(weights);

    size_t bytes;
    CHECK(miopenConvolutionForwardGetWorkSpaceSize(handle, c.w->desc, x->desc, c.desc, c.y->desc, &bytes));
    need_workspace(bytes);
    CHECK(miopenConvolutionBackwardDataGetWorkSpaceSize(handle, c.y->desc, c.w->desc, c.desc, x->desc, &bytes));
    need_workspace(bytes);
    CHECK(miopenConvolutionBackwardWeightsGetWorkSpaceSize(handle, c.y->desc, x->desc, c.desc, c.w->desc, &bytes));
    need_workspace(bytes);
    return c;
}

static Block new_block(Tensor *x, int channels) {
    Block b = {.convolution = new_convolution(x, channels, 3, 1)};
    b.scale = learned(new_tensor(1, channels, 1, 1));
    b.shift = learned(new_tensor(1, channels, 1, 0));
    b.running_mean = new_tensor(1, channels, 1, 0);
    b.running_variance = new_tensor(1, channels, 1, 1);
    b.mean = new_tensor(1, channels, 1, 0);
    b.inverse_deviation = new_tensor(1, channels, 1, 0);
    b.normalised = new_tensor(x->n, channels, x->side, 0);
    b.pooled = new_tensor(x->n, channels, x->side / 2, 0);
    CHECK(miopenPoolingGetWorkSpaceSizeV2(pooling, b.pooled->desc, &b.position_bytes));
    b.positions = new_buffer(b.position_bytes);
    return b;
}

void network_create(miopenHandle_t on, int batch) {
    handle = on;
    CHECK(miopenCreateActivationDescriptor(&relu));
    CHECK(miopenSetActivationDescriptor(relu, miopenActivationRELU, 0, 0, 0));
    CHECK(miopenCreatePoolingDescriptor(&pooling));
    CHECK(miopenSet2dPoolingDescriptor(pooling, miopenPoolingMax, 2, 2, 0, 0, 2, 2));

    Tensor *x = input = new_tensor(batch, 1, SIDE, 0);
    for (int i = 0; i < BLOCKS; i++) x = (blocks[i] = new_block(x, CHANNELS[i])).pooled;
    dense = new_convolution(x, CLASSES, x->side, 0);  // a filter as large as its input
    bias = learned(new_tensor(1, CLASSES, 1, 0));
    target = new_tensor(batch, CLASSES, 1, 0);
    workspace = new_buffer(workspace_bytes + 1);
}

// The algorithm is only a hint, and no Find is needed: the library picks the kernel.
static void convolve(const Convolution *c) {
    CHECK(miopenConvolutionForward(handle, &one, VALUE(c->x), VALUE(c->w), c->desc,
                                   miopenConvolutionFwdAlgoImplicitGEMM, &zero, VALUE(c->y), workspace,
                                   workspace_bytes));
}

static void convolve_backward(const Convolution *c) {
    CHECK(miopenConvolutionBackwardWeights(handle, &one, GRADIENT(c->y), VALUE(c->x), c->desc,
                                           miopenConvolutionBwdWeightsAlgoImplicitGEMM, &zero, GRADIENT(c->w),
                                           workspace, workspace_bytes));
    if (c->x == input) return;
    CHECK(miopenConvolutionBackwardData(handle, &one, GRADIENT(c->y), VALUE(c->w), c->desc,
                                        miopenConvolutionBwdDataAlgoImplicitGEMM, &zero, GRADIENT(c->x), workspace,
                                        workspace_bytes));
}

// ReLU and max pooling commute, and after the pooling there is a quarter of the data.
static void block_forward(const Block *b, bool training) {
    convolve(&b->convolution);
    if (training)
        CHECK(miopenBatchNormalizationForwardTraining(handle, miopenBNSpatial, &one, &zero, VALUE(b->convolution.y),
                                                      VALUE(b->normalised), VALUE(b->scale), b->shift->value, AVERAGING,
                                                      b->running_mean->value, b->running_variance->value, EPSILON,
                                                      b->mean->value, b->inverse_deviation->value));
    else
        CHECK(miopenBatchNormalizationForwardInference(handle, miopenBNSpatial, &one, &zero, VALUE(b->convolution.y),
                                                       VALUE(b->normalised), VALUE(b->scale), b->shift->value,
                                                       b->running_mean->value, b->running_variance->value, EPSILON));
    CHECK(miopenPoolingForward(handle, pooling, &one, VALUE(b->normalised), &zero, VALUE(b->pooled), training,
                               b->positions, b->position_bytes));
    CHECK(miopenActivationForward(handle, relu, &one, VALUE(b->pooled), &zero, VALUE(b->pooled)));
}

static void block_backward(const Block *b) {
    CHECK(miopenActivationBackward(handle, relu, &one, VALUE(b->pooled), GRADIENT(b->pooled), VALUE(b->pooled), &zero,
                                   GRADIENT(b->pooled)));
    CHECK(miopenPoolingBackward(handle, pooling, &one, VALUE(b->pooled), GRADIENT(b->pooled), VALUE(b->normalised),
                                &zero, GRADIENT(b->normalised), b->positions));
    CHECK(miopenBatchNormalizationBackward(handle, miopenBNSpatial, &one, &zero, &one, &zero, VALUE(b->convolution.y),
                                           GRADIENT(b->normalised), GRADIENT(b->convolution.y), VALUE(b->scale),
                                           b->scale->gradient, b->shift->gradient, EPSILON, b->mean->value,
                                           b->inverse_deviation->value));
    convolve_backward(&b->convolution);
}

void network_forward(const float *images, bool training, float *probabilities) {
    upload(input->value, images, input->count);
    for (int i = 0; i < BLOCKS; i++) block_forward(&blocks[i], training);
    convolve(&dense);
    CHECK(miopenConvolutionForwardBias(handle, &one, VALUE(bias), &zero, VALUE(dense.y)));
    CHECK(miopenSoftmaxForward(handle, &one, VALUE(dense.y), &zero, VALUE(dense.y)));
    download(probabilities, dense.y->value, dense.y->count);
}

static void share_gradient(const Tensor *t) {
    float *gradient = malloc(t->count * sizeof *gradient);
    download(gradient, t->gradient, t->count);
    team_average(gradient, t->count);
    upload(t->gradient, gradient, t->count);
    free(gradient);
}

void network_learn(const float *targets, float rate) {
    // The gradient of the mean cross-entropy before the softmax is (probabilities - targets) / batch.
    const float share = 1.0f / (float)input->n, minus_share = -share, step = -rate;
    upload(target->value, targets, target->count);
    CHECK(miopenOpTensor(handle, miopenTensorOpAdd, &share, VALUE(dense.y), &minus_share, VALUE(target), &zero,
                         GRADIENT(dense.y)));
    CHECK(miopenConvolutionBackwardBias(handle, &one, GRADIENT(dense.y), &zero, GRADIENT(bias)));
    convolve_backward(&dense);
    for (int i = BLOCKS - 1; i >= 0; i--) block_backward(&blocks[i]);

    for (const Tensor *t = tensors; t < end_of_tensors; t++) {
        if (!t->velocity) continue;
        if (team_size > 1) share_gradient(t);
        CHECK(miopenOpTensor(handle, miopenTensorOpAdd, &MOMENTUM, VELOCITY(t), &one, GRADIENT(t), &zero, VELOCITY(t)));
        CHECK(miopenOpTensor(handle, miopenTensorOpAdd, &one, VALUE(t), &step, VELOCITY(t), &zero, VALUE(t)));
    }
}

void network_destroy(void) {
    for (const Tensor *t = tensors; t < end_of_tensors; t++) {
        miopenDestroyTensorDescriptor(t->desc);
        miopenExtFree(handle, t->value);
        miopenExtFree(handle, t->gradient);
        miopenExtFree(handle, t->velocity);
    }
    for (const Block *b = blocks; b < blocks + BLOCKS; b++) {
        miopenDestroyConvolutionDescriptor(b->convolution.desc);
        miopenExtFree(handle, b->positions);
    }
    miopenDestroyConvolutionDescriptor(dense.desc);
    miopenDestroyActivationDescriptor(relu);
    miopenDestroyPoolingDescriptor(pooling);
    miopenExtFree(handle, workspace);
}
