#include <limits.h>
#include <miopen/miopen_internal.h>

#include "tensor.h"

static void destroy_descriptor(void *desc) { CHECK_OK(miopenDestroyTensorDescriptor(desc)); }

static miopenTensorDescriptor_t new_descriptor(void) {
    miopenTensorDescriptor_t desc;
    CHECK_OK(miopenCreateTensorDescriptor(&desc));
    at_test_end(destroy_descriptor, desc);
    return desc;
}

static void check_descriptor(miopenTensorDescriptor_t desc, miopenDataType_t type, Shape shape, const int *strides,
                             size_t elements) {
    miopenDataType_t got_type;
    int rank, lengths[MAX_RANK + 1] = {0}, got_strides[MAX_RANK + 1] = {0};
    size_t bytes;
    CHECK_OK(miopenGetTensorDescriptorSize(desc, &rank));
    CHECK_OK(miopenGetTensorDescriptor(desc, &got_type, lengths, got_strides));
    CHECK_OK(miopenGetTensorNumBytes(desc, &bytes));
    CHECK_EQUAL(got_type, type);
    CHECK_EQUAL(rank, shape.rank);
    CHECK_EQUAL(bytes, elements * type_bytes(type));
    for (int axis = 0; axis <= MAX_RANK; axis++) {
        CHECK_EQUAL(lengths[axis], axis < shape.rank ? shape.lengths[axis] : 0);
        CHECK_EQUAL(got_strides[axis], axis < shape.rank ? strides[axis] : 0);
    }
}

static void a_new_descriptor_is_no_operand(void) {
    const miopenTensorDescriptor_t desc = new_descriptor();
    check_descriptor(desc, miopenFloat, (Shape){0}, NULL, 0);
    CHECK_REFUSED(miopenSetTensor(handle, desc, buffer_make(4)->mem, &ONE), "yDesc");
    CHECK_OK(miopenDestroyTensorDescriptor(NULL));
}

static void four_axes(void) {
    const miopenTensorDescriptor_t desc = new_descriptor();
    for (miopenDataType_t type = miopenHalf; type <= miopenDouble; type++) {
        test_case("%s", type_name(type));
        CHECK_OK(miopenSet4dTensorDescriptor(desc, type, 2, 4, 3, 5));
        check_descriptor(desc, type, (Shape)SHAPE(2, 4, 3, 5), (int[]){60, 15, 5, 1}, 120);
    }
    CHECK_OK(miopenSet4dTensorDescriptorEx(desc, miopenHalf, 2, 3, 4, 5, 100, 0, 16, 3));
    check_descriptor(desc, miopenHalf, (Shape)SHAPE(2, 3, 4, 5), (int[]){100, 0, 16, 3}, 161);
    miopenDataType_t type;
    int v[8];
    CHECK_OK(miopenGet4dTensorDescriptor(desc, &type, v, v + 1, v + 2, v + 3, v + 4, v + 5, v + 6, v + 7));
    CHECK(type == miopenHalf && !memcmp(v, (int[]){2, 3, 4, 5, 100, 0, 16, 3}, sizeof v), "read back wrongly");
    CHECK_OK(miopenGetTensorDescriptor(desc, NULL, NULL, NULL));
    CHECK_OK(miopenSet4dTensorDescriptor(desc, miopenFloat, 0, 3, 4, 5));
    check_descriptor(desc, miopenFloat, (Shape)SHAPE(0, 3, 4, 5), (int[]){60, 20, 5, 1}, 0);
    CHECK_OK(miopenSet4dTensorDescriptor(desc, miopenFloat, 1024, 1024, 1024, 1024));
    check_descriptor(desc, miopenFloat, (Shape)SHAPE(1024, 1024, 1024, 1024), (int[]){1 << 30, 1 << 20, 1024, 1},
                     1ul << 40);
}

static void any_rank(void) {
    const miopenTensorDescriptor_t desc = new_descriptor();
    const Shape eight = SHAPE(2, 1, 2, 1, 2, 1, 2, 3);
    CHECK_OK(miopenSetTensorDescriptor(desc, miopenInt8, 8, eight.lengths, NULL));
    check_descriptor(desc, miopenInt8, eight, (int[]){24, 24, 12, 12, 6, 6, 3, 1}, 48);
    CHECK_OK(miopenSetTensorDescriptor(desc, miopenDouble, 1, (int[]){5}, (int[]){3}));
    check_descriptor(desc, miopenDouble, (Shape)SHAPE(5), (int[]){3}, 13);
}

static void named_layouts(void) {
    static const struct Case {
        miopenTensorLayout_t layout;
        Shape given, stored;
        int strides[5];
        size_t elements;
    } CASES[] = {
        {miopenTensorNCHW, SHAPE(2, 16, 3), SHAPE(2, 16, 3), {48, 3, 1}, 96},
        {miopenTensorNHWC, SHAPE(2, 16, 3, 5), SHAPE(2, 16, 3, 5), {240, 1, 80, 16}, 480},
        {miopenTensorCHWN, SHAPE(2, 16, 3, 5), SHAPE(2, 16, 3, 5), {1, 30, 10, 2}, 480},
        {miopenTensorNCHWc4, SHAPE(2, 16, 3, 5), SHAPE(2, 4, 3, 5), {240, 60, 20, 4}, 480},
        {miopenTensorNCHWc8, SHAPE(2, 16, 3, 5), SHAPE(2, 2, 3, 5), {240, 120, 40, 8}, 480},
        {miopenTensorCHWNc4, SHAPE(2, 16, 3, 5), SHAPE(4, 3, 5, 2), {120, 40, 8, 4}, 480},
        {miopenTensorCHWNc8, SHAPE(2, 16, 3, 5), SHAPE(2, 3, 5, 2), {240, 80, 16, 8}, 480},
        {miopenTensorNCDHW, SHAPE(2, 3, 4, 5, 6), SHAPE(2, 3, 4, 5, 6), {360, 120, 30, 6, 1}, 720},
        {miopenTensorNDHWC, SHAPE(2, 3, 4, 5, 6), SHAPE(2, 3, 4, 5, 6), {360, 1, 90, 18, 3}, 720},
    };
    const miopenTensorDescriptor_t desc = new_descriptor();
    EACH(struct Case, t, CASES) {
        test_case("layout %d", t->layout);
        CHECK_OK(miopenSetNdTensorDescriptorWithLayout(desc, miopenHalf, t->layout, t->given.lengths, t->given.rank));
        check_descriptor(desc, miopenHalf, t->stored, t->strides, t->elements);
    }
}

static void refusals(void) {
    const miopenTensorDescriptor_t desc = new_descriptor(), huge = new_descriptor();
    const int lengths[] = {2, 6, 3, 5, 1, 1, 1, 1, 1}, negative[] = {1, -1};
    miopenDataType_t type = miopenDouble;
    int v[8] = {0};
    CHECK_OK(miopenSetTensorDescriptor(desc, miopenHalf, 2, lengths, NULL));
    CHECK_REFUSED(miopenCreateTensorDescriptor(NULL), "tensorDesc");
    CHECK_REFUSED(miopenSet4dTensorDescriptor(NULL, miopenFloat, 1, 1, 1, 1), "tensorDesc");
    CHECK_REFUSED(miopenSet4dTensorDescriptor(desc, (miopenDataType_t)10, 1, 1, 1, 1), "dataType");
    CHECK_STATUS(miopenSet4dTensorDescriptor(desc, miopenFloat8_fnuz, 1, 1, 1, 1), miopenStatusNotImplemented);
    CHECK_STATUS(miopenSetTensorCastType(desc, miopenBFloat8_fnuz), miopenStatusNotImplemented);
    CHECK_REFUSED(miopenSet4dTensorDescriptor(desc, miopenFloat, 1, 1, -1, 1), "h");
    CHECK_REFUSED(miopenSet4dTensorDescriptor(desc, miopenFloat, INT_MAX, INT_MAX, INT_MAX, 1), "n, c, h, w");
    CHECK_REFUSED(miopenSet4dTensorDescriptorEx(desc, miopenFloat, 1, 1, 1, 1, 1, -1, 1, 1), "cStride");
    CHECK_REFUSED(miopenSetTensorDescriptor(desc, miopenFloat, 0, lengths, NULL), "nbDims");
    CHECK_REFUSED(miopenSetTensorDescriptor(desc, miopenFloat, 9, lengths, NULL), "nbDims");
    CHECK_REFUSED(miopenSetTensorDescriptor(desc, miopenFloat, 2, NULL, NULL), "dimsA");
    CHECK_REFUSED(miopenSetTensorDescriptor(desc, miopenFloat, 2, lengths, negative), "stridesA");
    CHECK_REFUSED(miopenSetNdTensorDescriptorWithLayout(desc, miopenFloat, (miopenTensorLayout_t)9, lengths, 4),
                  "tensorLayout");
    CHECK_REFUSED(miopenSetNdTensorDescriptorWithLayout(desc, miopenFloat, miopenTensorNHWC, lengths, 5), "lens");
    CHECK_REFUSED(miopenSetNdTensorDescriptorWithLayout(desc, miopenFloat, miopenTensorNCHWc4, lengths, 4), "lens");
    CHECK_REFUSED(miopenGet4dTensorDescriptor(desc, &type, v, v, v, v, v, v, v, v), "tensorDesc");
    CHECK_REFUSED(miopenGetTensorDescriptorSize(desc, NULL), "size");
    CHECK_REFUSED(miopenGetTensorNumBytes(desc, NULL), "numBytes");
    check_descriptor(desc, miopenHalf, (Shape)SHAPE(2, 6), (int[]){6, 1}, 12);

    CHECK_OK(miopenSet4dTensorDescriptor(desc, miopenFloat, 1, 2, 3, 4));
    CHECK_REFUSED(miopenGet4dTensorDescriptor(desc, &type, v, v, v, v, v, v, v, NULL), "wStride");
    // The batch's stride does not fit an int.
    CHECK_OK(miopenSet4dTensorDescriptor(huge, miopenFloat, 2, 2048, 1024, 1024));
    CHECK_REFUSED(miopenGetTensorDescriptor(huge, &type, v, v + 4), "tensorDesc");
    CHECK(type == miopenDouble && v[0] == 0, "a refused call wrote a result");
}

static void internal_readers(void) {
    const miopenTensorDescriptor_t desc = new_descriptor();
    int v[10] = {0};
    size_t width;
    CHECK_EQUAL(miopenGetTensorDescriptorElementSize(desc), -1);
    CHECK_OK(miopenSet4dTensorDescriptorEx(desc, miopenHalf, 2, 3, 4, 5, 400, 100, 16, 3));
    CHECK_REFUSED(miopenGet5dTensorDescriptorLengths(desc, v, v, v, v, v), "tensorDesc");
    CHECK_REFUSED(miopenGet4dTensorDescriptorStrides(desc, v, v, NULL, v), "hStride");
    CHECK_REFUSED(miopenGetNdTensorDescriptorVectorLength(desc, NULL), "vectorLength");
    CHECK_EQUAL(v[0], 0);
    CHECK_OK(miopenGet4dTensorDescriptorLengths(desc, v, v + 1, v + 2, v + 3));
    CHECK_OK(miopenGet4dTensorDescriptorStrides(desc, v + 4, v + 5, v + 6, v + 7));
    CHECK(!memcmp(v, (int[10]){2, 3, 4, 5, 400, 100, 16, 3}, sizeof v), "rank 4 reads back wrongly");
    CHECK_OK(miopenGetNdTensorDescriptorVectorLength(desc, &width));
    CHECK_EQUAL(width, 1);
    CHECK_EQUAL(miopenGetTensorDescriptorElementSize(desc), 120);
    CHECK_EQUAL(miopenGetTensorIndex(desc, (int[]){1, 2, 3, 4}, 4), 660);
    CHECK_EQUAL(miopenGetTensorIndex(desc, (int[]){1, 2}, 2), 600);
    CHECK_EQUAL(miopenGetTensorIndex(desc, v, 5), -1);
    CHECK_EQUAL(miopenGetTensorIndex(desc, (int[]){-1}, 1), -1);
    CHECK_EQUAL(miopenGetTensorIndex(desc, (int[]){INT_MAX}, 1), -1);
    CHECK_EQUAL(miopenGetTensorIndex(desc, NULL, 1), -1);
    CHECK_EQUAL(miopenGetTensorIndex(NULL, v, 1), -1);

    CHECK_OK(miopenSetNdTensorDescriptorWithLayout(desc, miopenFloat, miopenTensorNDHWC, (int[]){2, 3, 4, 5, 6}, 5));
    CHECK_REFUSED(miopenGet4dTensorDescriptorLengths(desc, v, v, v, v), "tensorDesc");
    CHECK_OK(miopenGet5dTensorDescriptorLengths(desc, v, v + 1, v + 2, v + 3, v + 4));
    CHECK_OK(miopenGet5dTensorDescriptorStrides(desc, v + 5, v + 6, v + 7, v + 8, v + 9));
    CHECK(!memcmp(v, (int[]){2, 3, 4, 5, 6, 360, 1, 90, 18, 3}, sizeof v), "rank 5 reads back wrongly");

    // The strides of C / 8, H, W and N are 240, 80, 16 and 8.
    CHECK_OK(miopenSetNdTensorDescriptorWithLayout(desc, miopenHalf, miopenTensorCHWNc8, (int[]){2, 16, 3, 5}, 4));
    CHECK_OK(miopenGetNdTensorDescriptorVectorLength(desc, &width));
    CHECK_EQUAL(width, 8);
    CHECK_EQUAL(miopenGetTensorDescriptorElementSize(desc), 480);
    CHECK_EQUAL(miopenGetTensorIndex(desc, (int[]){7, 1, 0, 2, 3}, 5), 7 + 8 + 2 * 80 + 3 * 16);
}

static void lengths_of_64_bits(void) {
    const miopenTensorDescriptor_t desc = new_descriptor();
    size_t bytes = 0;
    CHECK_OK(miopenSetTensorDescriptorV2(desc, miopenInt64, 2, (size_t[]){3, 1ULL << 33}, NULL));
    CHECK_REFUSED(miopenSetTensorDescriptorV2(desc, miopenFloat, 2, (size_t[]){SIZE_MAX, 2}, NULL), "dimsA");
    CHECK_OK(miopenSetTensorCastType(desc, miopenInt64));
    CHECK_OK(miopenGetTensorNumBytes(desc, &bytes));
    CHECK_EQUAL(bytes, 3ULL << 36);
}

TEST_MAIN(TEST(lengths_of_64_bits), TEST(a_new_descriptor_is_no_operand), TEST(four_axes), TEST(any_rank),
          TEST(named_layouts), TEST(refusals), TEST(internal_readers))
