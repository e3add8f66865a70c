#include "special.h"

// The element of `part` that is repeated at element `index` of `whole`.
static double broadcast(const Tensor *part, const Tensor *whole, size_t index) {
    size_t at = 0, stride = 1;
    for (int axis = whole->shape.rank - 1; axis >= 0; axis--) {
        const size_t length = (size_t)whole->shape.lengths[axis], own = (size_t)part->shape.lengths[axis];
        at += index % length % own * stride;
        stride *= own;
        index /= length;
    }
    return part->values[at];
}

static Expected combined(miopenTensorOp_t op, double a, double b) {
    const double value = op == miopenTensorOpAdd   ? a + b
                         : op == miopenTensorOpMul ? a * b
                         : isnan(a) || isnan(b)    ? NAN
                         : op == miopenTensorOpMin ? fmin(a, b)
                                                   : fmax(a, b);
    return (Expected){value, 3 * FLOAT_EPSILON * (op == miopenTensorOpAdd ? fabs(a) + fabs(b) : fabs(value))};
}

static miopenStatus_t op_tensor(miopenTensorOp_t op, float alpha1, const Tensor *a, float alpha2, const Tensor *b,
                                float beta, const Tensor *c) {
    return miopenOpTensor(handle, op, &alpha1, a->desc, a->mem, &alpha2, b->desc, b->mem, &beta, c->desc, c->mem);
}

static void check_combination(miopenTensorOp_t op, const Tensor *a, const Tensor *b, float beta, const Tensor *c) {
    Expected *want = expected_make(c);
    for (size_t i = 0; i < c->count; i++) want[i] = combined(op, 0.5 * a->values[i], -3 * broadcast(b, c, i));
    CHECK_OK(op_tensor(op, 0.5f, a, -3, b, beta, c));
    CHECK_TENSOR(c, expected_blend(want, c, 1, beta));
}

static void op_tensor_combines(void) {
    static const struct Case {
        const char *name;
        miopenDataType_t type;
        Shape c, b;
        Arrangement a_as, b_as, c_as;
    } CASES[] = {
        {"an odd count, over several work-items", miopenFloat, SHAPE(3, 5, 31, 37), SHAPE(3, 5, 31, 37), 0, 0, 0},
        {"an odd count of halves", miopenHalf, SHAPE(4099), SHAPE(4099), 0, 0, 0},
        {"fewer than a vector", miopenBFloat16, SHAPE(3), SHAPE(3), 0, 0, 0},
        {"one element", miopenFloat, SHAPE(1, 1), SHAPE(1, 1), 0, 0, 0},
        {"one number for all", miopenFloat, SHAPE(3, 8), SHAPE(1, 1), 0, 0, 0},
        {"vectors that span planes", miopenHalf, SHAPE(3, 5, 7, 7), SHAPE(1, 5, 1, 1), 0, 0, 0},
        {"a repeated row", miopenFloat, SHAPE(2, 3, 4, 9), SHAPE(2, 1, 1, 9), 0, 0, 0},
        {"three arrangements", miopenFloat, SHAPE(2, 3, 4, 5), SHAPE(2, 3, 4, 5), CHANNELS_LAST, PACKED, GAPPED},
        {"inputs in other layouts", miopenFloat, SHAPE(2, 5, 4, 3), SHAPE(2, 5, 4, 3), GAPPED, PACKED, CHANNELS_LAST},
        {"rank 8, no axes merge", miopenFloat, SHAPE(2, 3, 2, 3, 2, 3, 2, 3), SHAPE(1, 3, 1, 3, 1, 3, 1, 3), 0, 0, 0},
        {"an empty batch", miopenFloat, SHAPE(0, 3, 4, 5), SHAPE(1, 3, 1, 1), 0, 0, 0},
    };
    EACH(struct Case, t, CASES) {
        for (miopenTensorOp_t op = miopenTensorOpAdd; op <= miopenTensorOpMax; op++) {
            for (float beta = 0; beta <= 2; beta += 2) {
                test_case("%s, op %d, beta %g", t->name, op, beta);
                const Tensor *a = with_special(tensor_make_random(t->type, t->c, t->a_as)),
                             *b = with_special(tensor_make_random(t->type, t->b, t->b_as));
                const Tensor *c = tensor_make_output(t->type, t->c, t->c_as, beta);
                check_combination(op, a, b, beta, c);
            }
        }
    }
}

static void min_and_max_keep_nan_from_either_side(void) {
    static const double A[] = {NAN, 1, NAN, INFINITY, -INFINITY}, B[] = {1, NAN, NAN, INFINITY, INFINITY};
    static const miopenDataType_t TYPES[] = {miopenFloat, miopenHalf, miopenBFloat16, miopenDouble};
    const Shape shape = SHAPE(COUNT(A));
    EACH(miopenDataType_t, type, TYPES)
        for (miopenTensorOp_t op = miopenTensorOpMin; op <= miopenTensorOpMax; op++) {
            test_case("%s, op %d", type_name(*type), op);
            Tensor *a = tensor_make(*type, shape, PACKED), *b = tensor_make(*type, shape, PACKED);
            memcpy(a->values, A, sizeof A), memcpy(b->values, B, sizeof B);
            check_combination(op, tensor_upload(a), tensor_upload(b), 0, tensor_make_random(*type, shape, PACKED));
        }
}

static void op_tensor_pairs_packed_shapes_and_works_in_place(void) {
    const Tensor *a = tensor_make_random(miopenFloat, (Shape)SHAPE(24), PACKED);
    const Tensor *c = tensor_make_random(miopenFloat, (Shape)SHAPE(2, 3, 4), PACKED);
    Expected *want = expected_make(c);
    for (size_t i = 0; i < c->count; i++) want[i] = combined(miopenTensorOpMul, a->values[i], c->values[i]);
    CHECK_OK(op_tensor(miopenTensorOpMul, 1, a, 1, c, 0, c));
    CHECK_TENSOR(c, want);
}

// Small integers make every order of the sum exact.
static void op_tensor_sums_rows(void) {
    static const struct Case {
        const char *name;
        miopenDataType_t type;
        miopenTensorOp_t op;
        int rows, width;
        Arrangement arrangement;
    } CASES[] = {
        {"one pass", miopenFloat, miopenTensorOpMax, 2, 37, GAPPED},
        {"three passes, each with a short last part", miopenFloat, miopenTensorOpMul, 4163, 5, PACKED},
        {"one column", miopenFloat, miopenTensorOpAdd, 256, 1, PACKED},
        {"partial sums that a half cannot hold", miopenHalf, miopenTensorOpMul, 130, 48, PACKED},
        {"integers", miopenInt32, miopenTensorOpMin, 70, 3, PACKED},
    };
    EACH(struct Case, t, CASES) {
        test_case("%s", t->name);
        const Shape row = SHAPE(1, 1, t->width), rows = SHAPE(1, t->rows, t->width);
        const Tensor *a = tensor_random_integers(tensor_make(t->type, row, PACKED), -9, 9);
        const Tensor *b = tensor_random_integers(tensor_make(t->type, rows, t->arrangement), -4, 9);
        const Tensor *c = tensor_random_integers(tensor_make(t->type, row, t->arrangement), -9, 9);
        Expected *want = expected_make(c);
        for (size_t i = 0; i < b->count; i++)
            want[i % c->count].value += combined(t->op, 3 * a->values[i % c->count], -b->values[i]).value;
        for (size_t i = 0; i < c->count; i++) want[i].value += 2 * c->values[i];
        CHECK_OK(op_tensor(t->op, 3, a, -1, b, 2, c));
        CHECK_TENSOR(c, want);
    }
}

static void op_tensor_keeps_the_digits_of_other_types(void) {
    static const struct Case {
        miopenDataType_t type;
        int largest;
    } CASES[] = {{miopenInt8, 20}, {miopenInt32, 1 << 28}, {miopenDouble, 1 << 30}};
    const Shape shape = SHAPE(3, 11);
    EACH(struct Case, t, CASES) {
        test_case("%s", type_name(t->type));
        const Tensor *abc[3];
        for (int i = 0; i < 3; i++)
            abc[i] = tensor_random_integers(tensor_make(t->type, shape, PACKED), -t->largest, t->largest);
        Expected *want = expected_make(abc[2]);
        for (size_t i = 0; i < abc[2]->count; i++)
            want[i].value = 3 * abc[0]->values[i] - abc[1]->values[i] + 2 * abc[2]->values[i];
        CHECK_OK(op_tensor(miopenTensorOpAdd, 3, abc[0], -1, abc[1], 2, abc[2]));
        CHECK_TENSOR(abc[2], want);
    }
}

static void check_bias(const Tensor *y, Arrangement b_as, float alpha, float beta) {
    const Shape channels = {y->shape.rank, {1, y->shape.lengths[1], 1, 1, 1}};
    const Tensor *b = sometimes_special(tensor_make_random(y->type, channels, b_as));
    Expected *want = expected_make(y);
    for (size_t i = 0; i < y->count; i++) want[i] = combined(miopenTensorOpAdd, y->values[i], broadcast(b, y, i));
    CHECK_OK(miopenConvolutionForwardBias(handle, &alpha, b->desc, b->mem, &beta, y->desc, y->mem));
    CHECK_TENSOR(y, expected_blend(want, y, alpha, beta));
}

static void forward_bias(void) {
    static const struct Case {
        const char *name;
        miopenDataType_t type;
        Shape y;
        Arrangement arrangement;
    } CASES[] = {
        {"NCHW", miopenFloat, SHAPE(2, 5, 3, 4), PACKED},
        {"NHWC", miopenFloat, SHAPE(2, 5, 3, 4), CHANNELS_LAST},
        {"fewer channels than a vector", miopenFloat, SHAPE(2, 3, 3, 4), CHANNELS_LAST},
        {"7 x 7 planes", miopenHalf, SHAPE(2, 9, 7, 7), PACKED},
        {"NDHWC in whole vectors", miopenBFloat16, SHAPE(2, 16, 2, 3, 4), CHANNELS_LAST},
        {"an empty batch", miopenFloat, SHAPE(0, 5, 3, 4), PACKED},
    };
    static const float BLENDS[][2] = {{1, 0}, {1, 1}, {0.5f, 2}};
    EACH(struct Case, t, CASES) {
        for (size_t blend = 0; blend < COUNT(BLENDS); blend++) {
            const float alpha = BLENDS[blend][0], beta = BLENDS[blend][1];
            test_case("%s, alpha %g, beta %g", t->name, alpha, beta);
            check_bias(tensor_make_random(t->type, t->y, t->arrangement), PACKED, alpha, beta);
        }
    }
}

static void check_set_and_scale(miopenDataType_t type, Shape shape, Arrangement as, double value, bool scales) {
    const void *alpha = type_scalar(type, value);
    const Tensor *set = tensor_make(type, shape, as);
    Expected *want = expected_make(set);
    for (size_t i = 0; i < set->count; i++) want[i].value = value;
    CHECK_OK(miopenSetTensor(handle, set->desc, set->mem, alpha));
    CHECK_TENSOR(set, want);

    const Tensor *scaled = with_special(tensor_random_integers(tensor_make(type, shape, as), -100, 100));
    for (size_t i = 0; i < set->count; i++) want[i].value = scaled->values[i] * (scales ? value : 1);
    if (scales) CHECK_OK(miopenScaleTensor(handle, scaled->desc, scaled->mem, alpha));
    else CHECK_REFUSED(miopenScaleTensor(handle, scaled->desc, scaled->mem, alpha), "yDesc");
    CHECK_TENSOR(scaled, want);
}

static void set_and_scale(void) {
    static const struct Case {
        miopenDataType_t type;
        Arrangement arrangement;
        double value;
        bool scales;
    } CASES[] = {
        {miopenFloat, PACKED, -1.5, true},       {miopenFloat, GAPPED, 0, true},
        {miopenHalf, CHANNELS_LAST, 0.75, true}, {miopenBFloat16, GAPPED, 3, true},
        {miopenInt8, PACKED, -7, false},         {miopenInt8x4, PACKED, 100, false},
        {miopenInt32, GAPPED, 16777217, true},   {miopenDouble, GAPPED, 1 + 0x1p-40, true},
    };
    const Shape shape = SHAPE(2, 3, 5, 7);
    EACH(struct Case, t, CASES) {
        test_case("%s, %g", type_name(t->type), t->value);
        check_set_and_scale(t->type, shape, t->arrangement, t->value, t->scales);
    }
    const Tensor *empty = tensor_make(miopenFloat, (Shape)SHAPE(0, 3), PACKED);
    CHECK_OK(miopenSetTensor(handle, empty->desc, empty->mem, &ONE));
    CHECK_OK(miopenScaleTensor(handle, empty->desc, empty->mem, &ONE));
}

static void random_combination(miopenDataType_t type, Arrangement c_as) {
    const Shape shape = draw_shape(1, MAX_RANK, 40000);
    const int op = draw("op", miopenTensorOpAdd, miopenTensorOpMax);
    const int repeated = draw_flag("broadcasts", 2) ? draw("axes", 1, (1 << shape.rank) - 1) : 0;
    Shape b_shape = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (repeated >> axis & 1) b_shape.lengths[axis] = 1;
    const Arrangement a_as = draw_arrangement_near("a", c_as), b_as = draw_arrangement_near("b", c_as);
    const float beta = draw_flag("blends", 2) ? 2 : 0;
    const bool in_place = draw_flag("in_place", 3);
    drawn();
    const Tensor *a = with_special(tensor_make_random(type, shape, a_as)),
                 *b = sometimes_special(tensor_make_random(type, b_shape, b_as));
    check_combination((miopenTensorOp_t)op, a, b, beta, in_place ? a : tensor_make_output(type, shape, c_as, beta));
}

static void random_problem(void) {
    const miopenDataType_t type = draw_float_type();
    const Arrangement output_as = draw_arrangement("output");
    if (draw_flag("bias", 5)) {
        Tensor *y = tensor_make_random(type, draw_shape(4, 5, 40000), output_as);
        const Arrangement b_as = draw_arrangement("b");
        drawn();
        check_bias(with_special(y), b_as, 0.5f, 2);
    } else if (draw_flag("set_and_scale", 5)) {
        const Shape shape = draw_shape(1, MAX_RANK, 40000);
        drawn();
        check_set_and_scale(type, shape, output_as, -1.5, true);
    } else {
        random_combination(type, output_as);
    }
}

static void random_problems(void) { check_random_problems(5, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void op_tensor_with_special_values(void) { for_each_special(op_tensor_combines); }

static void refusals(void) {
    use_known_sizes();
    const Shape shape = SHAPE(2, 3, 4);
    const Tensor *c = tensor_make_random(miopenFloat, shape, PACKED),
                 *half = tensor_make_random(miopenHalf, shape, PACKED);
    const Tensor *narrow = tensor_make_random(miopenFloat, (Shape)SHAPE(2, 1, 4), PACKED);
    const Tensor *uneven = tensor_make_random(miopenFloat, (Shape)SHAPE(2, 2, 4), PACKED);
    const Tensor *flat = tensor_make_random(miopenFloat, (Shape)SHAPE(3, 4), PACKED);
    const Tensor *reshaped = tensor_make_random(miopenFloat, (Shape)SHAPE(4, 3, 2), GAPPED);
    const Tensor *integers = tensor_make_random(miopenInt32, shape, PACKED);
    const Tensor *repeating = tensor_make_strided(miopenFloat, shape, (int[]){4, 0, 1});
    const miopenTensorOp_t add = miopenTensorOpAdd;
    CHECK_REFUSED(op_tensor((miopenTensorOp_t)4, 1, c, 1, c, 0, c), "tensorOp");
    CHECK_REFUSED(op_tensor(add, 1, half, 1, c, 0, c), "aDesc");
    CHECK_REFUSED(op_tensor(add, 1, narrow, 1, c, 0, c), "aDesc");
    CHECK_REFUSED(op_tensor(add, 1, reshaped, 1, c, 0, c), "aDesc");
    CHECK_REFUSED(op_tensor(add, 1, c, 1, half, 0, c), "bDesc");
    CHECK_REFUSED(op_tensor(add, 1, c, 1, uneven, 0, c), "bDesc");
    CHECK_REFUSED(op_tensor(add, 1, c, 1, flat, 0, c), "bDesc");
    CHECK_REFUSED(op_tensor(add, 1, c, 1, c, 0, repeating), "C");
    CHECK_REFUSED(op_tensor(add, 1, integers, 0.5f, integers, 0, integers), "alpha2");
    CHECK_REFUSED(miopenOpTensor(handle, add, &ONE, c->desc, c->mem, &ONE, c->desc, flat->mem, &ONE, c->desc, c->mem),
                  "B");
    CHECK_REFUSED(miopenOpTensor(handle, add, &ONE, c->desc, c->mem, &ONE, c->desc, c->mem, NULL, c->desc, c->mem),
                  "beta");
    CHECK_REFUSED(miopenConvolutionForwardBias(handle, &ONE, uneven->desc, uneven->mem, &ONE, c->desc, c->mem),
                  "bDesc");
    CHECK_REFUSED(miopenConvolutionForwardBias(handle, &ONE, narrow->desc, NULL, &ONE, c->desc, c->mem), "b");
    CHECK_REFUSED(miopenSetTensor(handle, c->desc, c->mem, NULL), "alpha");
    CHECK_REFUSED(miopenSetTensor(handle, c->desc, flat->mem, &ONE), "y");
    CHECK_REFUSED(miopenScaleTensor(NULL, c->desc, c->mem, &ONE), "handle");
    CHECK_UNCHANGED(c);
    CHECK_UNCHANGED(flat);
    CHECK_UNCHANGED(integers);
}

TEST_MAIN(TEST(op_tensor_combines), TEST(op_tensor_pairs_packed_shapes_and_works_in_place), TEST(op_tensor_sums_rows),
          TEST(op_tensor_keeps_the_digits_of_other_types), TEST(forward_bias), TEST(set_and_scale), TEST(refusals),
          TEST(random_problems), TEST(random_problems_with_special_values), TEST(op_tensor_with_special_values),
          TEST(min_and_max_keep_nan_from_either_side))
