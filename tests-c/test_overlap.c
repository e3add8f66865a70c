// Buffers that a call must refuse: an output that shares memory with another argument, and what is no cl_mem at all.
#include "convolution.h"

static const ConvShape LAYER = CONV("3x3", 1, 16, 16, {16, 16}, {3, 3}, {1, 1});

// The tensor's descriptor over part of another's memory.
static Tensor *placed_in(const Tensor *tensor, Memory whole, size_t offset) {
    Tensor *copy = memcpy(test_alloc(1, sizeof *copy), tensor, sizeof *copy);
    copy->mem = memory_part(whole, offset, tensor->buffer->bytes);
    return copy;
}

static void a_convolution_cannot_work_in_place(void) {
    static const char *const OUTPUTS[] = {"y", "dx", "dw"};
    EACH_DIRECTION(direction) {
        Conv conv = *conv_make(&LAYER, (ConvFormat)FORMAT(miopenFloat, PACKED), direction, RANDOM_REALS);
        CHECK_STATUS(conv_run(&conv, 0, 1, 0, conv.a->buffer), miopenStatusBadParm);
        conv.out = &(Tensor){.desc = conv.out->desc, .mem = conv.a->mem};
        CHECK_REFUSED(conv_run(&conv, 0, 1, 0, NULL), OUTPUTS[direction]);
        CHECK_STATUS(conv_immediate(&conv, FALLBACK_ID, NULL), miopenStatusBadParm);
        CHECK_UNCHANGED(conv.a);
    }
}

static void sub_buffers_are_judged_by_their_bytes(void) {
    Conv conv = *conv_make(&LAYER, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS);
    const size_t bytes = conv.x->buffer->bytes;
    Memory whole = memory_make(2 * bytes);
    const Tensor *y = conv.y;
    conv.x = placed_in(conv.x, whole, 0);
    conv.out = placed_in(y, whole, bytes / 2);
    CHECK_REFUSED(conv_run(&conv, 0, 1, 0, NULL), "y");
    conv.out = placed_in(y, whole, bytes);
    CHECK_OK(conv_run(&conv, 0, 1, 0, NULL));
}

static void in_place_needs_equal_strides(void) {
    const Tensor *x = tensor_make_random(miopenFloat, (Shape)SHAPE(2, 3, 4, 5), PACKED);
    const miopenTensorDescriptor_t last = tensor_make(miopenFloat, x->shape, CHANNELS_LAST)->desc;
    CHECK_REFUSED(miopenTransformTensor(handle, &ONE, x->desc, x->mem, &ZERO, last, x->mem), "y");
    CHECK_REFUSED(miopenSoftmaxForward(handle, &ONE, x->desc, x->mem, &ZERO, last, x->mem), "y");
    const miopenTensorDescriptor_t row = tensor_make(miopenFloat, (Shape)SHAPE(1, 1, 1, 5), PACKED)->desc;
    CHECK_REFUSED(
        miopenOpTensor(handle, miopenTensorOpAdd, &ONE, x->desc, x->mem, &ONE, row, x->mem, &ZERO, x->desc, x->mem),
        "C");
    CHECK_OK(miopenTransformTensor(handle, &ONE, x->desc, x->mem, &ZERO, x->desc, x->mem));
    CHECK_UNCHANGED(x);
}

static void pooling_cannot_work_in_place(void) {
    const Tensor *x = tensor_make_random(miopenFloat, (Shape)SHAPE(2, 3, 8, 8), PACKED);
    miopenPoolingDescriptor_t pooling;
    CHECK_OK(miopenCreatePoolingDescriptor(&pooling));
    CHECK_OK(miopenSet2dPoolingDescriptor(pooling, miopenPoolingAverage, 3, 3, 1, 1, 1, 1));
    CHECK_REFUSED(miopenPoolingForward(handle, pooling, &ONE, x->desc, x->mem, &ZERO, x->desc, x->mem, false, NULL, 0),
                  "y");
    CHECK_OK(miopenDestroyPoolingDescriptor(pooling));
    CHECK_UNCHANGED(x);
}

static void an_output_cannot_overlap_itself(void) {
    const Tensor *x = tensor_make_random(miopenFloat, (Shape)SHAPE(4, 5), PACKED);
    const Tensor *y = tensor_make(miopenFloat, x->shape, PACKED);
    CHECK_OK(miopenSetTensorDescriptor(y->desc, miopenFloat, 2, (int[]){4, 5}, (int[]){4, 1}));
    CHECK_REFUSED(miopenTransformTensor(handle, &ONE, x->desc, x->mem, &ZERO, y->desc, y->mem), "y");
}

#if MIOPEN_BACKEND_OPENCL
static void host_memory_is_no_buffer(void) {
    const Tensor *x = tensor_make_random(miopenFloat, (Shape)SHAPE(4, 5), PACKED);
    void *const wrong[] = {x->values, test_alloc(100, 1), (void *)&x->mem, (char *)x->values + 1};
    for (size_t i = 0; i < COUNT(wrong); i++) {
        CHECK_REFUSED(miopenTransformTensor(handle, &ONE, x->desc, wrong[i], &ZERO, x->desc, x->mem), "x");
        CHECK_REFUSED(miopenSetTensor(handle, x->desc, wrong[i], &ONE), "y");
        CHECK_REFUSED(miopenSetStream(handle, wrong[i]), "streamID");
    }
    CHECK_UNCHANGED(x);
}
#endif

TEST_MAIN(OPENCL_ONLY(TEST(host_memory_is_no_buffer)) TEST(a_convolution_cannot_work_in_place),
          TEST(sub_buffers_are_judged_by_their_bytes), TEST(in_place_needs_equal_strides),
          TEST(pooling_cannot_work_in_place), TEST(an_output_cannot_overlap_itself))
