// What MIOPEN_COMPAT=2.1 changes in pooling and LRN.
#include "tensor.h"

static void pooling_sizes_round_up(void) {
    miopenPoolingDescriptor_t pooling;
    CHECK_OK(miopenCreatePoolingDescriptor(&pooling));
    CHECK_OK(miopenSet2dPoolingDescriptor(pooling, miopenPoolingMax, 3, 1, 0, 1, 2, 3));
    const Tensor *x = tensor_make(miopenFloat, (Shape)SHAPE(2, 3, 8, 3), PACKED);
    // The last column's window starts outside the input, and is kept.
    const int want[] = {2, 3, 4, 3};
    int plain[4], nd[4];
    CHECK_OK(miopenGetPoolingForwardOutputDim(pooling, x->desc, plain, plain + 1, plain + 2, plain + 3));
    CHECK_OK(miopenGetPoolingNdForwardOutputDim(pooling, x->desc, 4, nd));
    for (int axis = 0; axis < 4; axis++) CHECK_EQUAL(plain[axis], want[axis]), CHECK_EQUAL(nd[axis], want[axis]);

    // A window may pass the end by less than its stride of 2.
    x = tensor_make(miopenFloat, (Shape)SHAPE(2, 3, 2, 3), PACKED);
    CHECK_OK(miopenGetPoolingNdForwardOutputDim(pooling, x->desc, 4, nd));
    CHECK_EQUAL(nd[2], 1);
    x = tensor_make(miopenFloat, (Shape)SHAPE(2, 3, 1, 3), PACKED);
    CHECK_REFUSED(miopenGetPoolingNdForwardOutputDim(pooling, x->desc, 4, nd), "tensorDesc");
    CHECK_OK(miopenDestroyPoolingDescriptor(pooling));
}

// With n = 2, A = D, B = 1 and K = 1, a lone 1 makes S 2 in the windows that hold it, and leaves it 1 in the others.
static void check_even_window(miopenLRNMode_t mode, Shape shape, const double *want_scale, const double *want_dx) {
    miopenLRNDescriptor_t lrn;
    CHECK_OK(miopenCreateLRNDescriptor(&lrn));
    CHECK_OK(miopenSetLRNDescriptor(lrn, mode, 2, mode == miopenLRNCrossChannel ? 2 : 4, 1, 1));
    Tensor *x = tensor_fill(tensor_make(miopenFloat, shape, PACKED), 0);
    x->values[x->count / 2] = 1;
    const Tensor *y = tensor_make(miopenFloat, shape, PACKED), *scale = tensor_make(miopenFloat, shape, PACKED);
    Expected *want = expected_make(x);
    CHECK_OK(
        miopenLRNForward(handle, lrn, &ONE, x->desc, tensor_upload(x)->mem, &ZERO, y->desc, y->mem, true, scale->mem));
    for (size_t i = 0; i < x->count; i++) want[i].value = want_scale[i];
    CHECK_TENSOR(scale, want);

    // With the lone 1 as dy and ones elsewhere, dx is 1 - 2 at its place and -2 in the rest of its window.
    const Tensor *ones = tensor_fill(tensor_make(miopenFloat, shape, PACKED), 1), *dy = x, *dx = y;
    CHECK_OK(miopenLRNBackward(handle, lrn, &ONE, ones->desc, ones->mem, dy->desc, dy->mem, ones->desc, ones->mem,
                               &ZERO, dx->desc, dx->mem, ones->mem));
    for (size_t i = 0; i < x->count; i++) want[i] = (Expected){want_dx[i], 16 * FLOAT_EPSILON};
    CHECK_TENSOR(dx, want);
    CHECK_OK(miopenDestroyLRNDescriptor(lrn));
}

static void even_lrn_window_within_a_channel_reaches_back(void) {
    check_even_window(miopenLRNWithinChannel, (Shape)SHAPE(1, 1, 3, 3), (double[]){1, 1, 1, 1, 2, 2, 1, 2, 2},
                      (double[]){-2, -2, 0, -2, -1, 0, 0, 0, 0});
}

static void even_lrn_window_across_channels_still_reaches_forward(void) {
    check_even_window(miopenLRNCrossChannel, (Shape)SHAPE(1, 3, 1, 1), (double[]){2, 2, 1}, (double[]){0, -1, -2});
}

int main(int argc, char **argv) {
    static const Test TESTS[] = {TEST(pooling_sizes_round_up), TEST(even_lrn_window_within_a_channel_reaches_back),
                                 TEST(even_lrn_window_across_channels_still_reaches_forward)};
    setenv("MIOPEN_COMPAT", "2.1", 1);
    return run_tests(argc, argv, TESTS, COUNT(TESTS));
}
