// Half tensors of more than 2^31 elements. The device needs 9 GB.
#include "tensor.h"

enum { IMAGES = 257, CHANNELS = 8, SIDE = 1024, TAIL = 64 };
static const size_t PLANE = (size_t)SIDE * SIDE, BYTES = 2 * (size_t)IMAGES * CHANNELS * SIDE * SIDE;

// The first image, the last one below 2^31, and the one beyond. The end of each of their planes is checked.
static const int WATCHED[] = {0, IMAGES - 2, IMAGES - 1};

static miopenTensorDescriptor_t desc;
static Memory x, y;

// Moves the watched elements between a huge buffer and a small tensor, which the usual checks then apply to.
static Tensor *copy_tails(Memory huge, Tensor *tails, bool to_huge) {
    for (size_t row = 0; row < COUNT(WATCHED) * CHANNELS; row++) {
        const size_t far = 2 * (((size_t)WATCHED[row / CHANNELS] * CHANNELS + row % CHANNELS + 1) * PLANE - TAIL);
        const size_t near = 2 * row * TAIL;
        char bytes[2 * TAIL];
        CHECK_OK(miopenExtRead(handle, to_huge ? tails->mem : huge, to_huge ? near : far, sizeof bytes, bytes));
        CHECK_OK(miopenExtWrite(handle, to_huge ? huge : tails->mem, to_huge ? far : near, sizeof bytes, bytes));
    }
    return tails;
}

static Tensor *new_tails(void) { return tensor_make(miopenHalf, (Shape)SHAPE(COUNT(WATCHED), CHANNELS, TAIL), PACKED); }

static void relu(const Tensor *input, Expected *want) {
    miopenActivationDescriptor_t mode;
    CHECK_OK(miopenCreateActivationDescriptor(&mode));
    CHECK_OK(miopenSetActivationDescriptor(mode, miopenActivationRELU, 0, 0, 0));
    CHECK_OK(miopenActivationForward(handle, mode, &ONE, desc, x, &ZERO, desc, y));
    CHECK_OK(miopenDestroyActivationDescriptor(mode));
    for (size_t i = 0; i < input->count; i++) want[i].value = fmax(input->values[i], 0);
}

static void add(const Tensor *input, Expected *want) {
    const Tensor *b = tensor_random_integers(tensor_make(miopenHalf, (Shape)SHAPE(1, CHANNELS, 1, 1), PACKED), -9, 9);
    CHECK_OK(miopenOpTensor(handle, miopenTensorOpAdd, &ONE, desc, x, &ONE, b->desc, b->mem, &ZERO, desc, y));
    for (size_t i = 0; i < input->count; i++) want[i].value = input->values[i] + b->values[i / TAIL % CHANNELS];
}

static void convolve(const Tensor *input, Expected *want) {
    const Shape filter = SHAPE(CHANNELS, CHANNELS, 1, 1);
    const Tensor *w = tensor_random_integers(tensor_make(miopenHalf, filter, PACKED), -3, 3);
    miopenConvolutionDescriptor_t convolution;
    CHECK_OK(miopenCreateConvolutionDescriptor(&convolution));
    CHECK_OK(miopenConvolutionForward(handle, &ONE, desc, x, w->desc, w->mem, convolution,
                                      miopenConvolutionFwdAlgoImplicitGEMM, &ZERO, desc, y, NULL, 0));
    CHECK_OK(miopenDestroyConvolutionDescriptor(convolution));
    for (size_t i = 0; i < input->count; i++) {
        const size_t k = i / TAIL % CHANNELS, first = i - k * TAIL;
        for (size_t c = 0; c < CHANNELS; c++)
            want[i].value += w->values[k * CHANNELS + c] * input->values[first + c * TAIL];
    }
}

static void right_at_the_far_end(void) {
    CHECK_OK(miopenCreateTensorDescriptor(&desc));
    CHECK_OK(miopenSet4dTensorDescriptor(desc, miopenHalf, IMAGES, CHANNELS, SIDE, SIDE));
    x = memory_make(BYTES), y = memory_make(BYTES);
    CHECK_OK(miopenSetTensor(handle, desc, x, type_scalar(miopenHalf, 100)));
    const Tensor *input = copy_tails(x, tensor_random_integers(new_tails(), -9, 9), true);

    void (*const operations[])(const Tensor *, Expected *) = {relu, add, convolve};
    for (size_t i = 0; i < COUNT(operations); i++) {
        test_case("operation %zu", i);
        Tensor *output = copy_tails(y, new_tails(), true);
        Expected *want = expected_make(output);
        operations[i](input, want);
        CHECK_TENSOR(copy_tails(y, output, false), want);
    }
    CHECK_OK(miopenDestroyTensorDescriptor(desc));
}

TEST_MAIN(TEST(right_at_the_far_end))
