#include "special.h"

static miopenStatus_t transform(miopenDataType_t scalars, double alpha, const Tensor *x, double beta, const Tensor *y) {
    return miopenTransformTensor(handle, type_scalar(scalars, alpha), x->desc, x->mem, type_scalar(scalars, beta),
                                 y->desc, y->mem);
}

static void check_transform(const Tensor *x, const Tensor *y, float alpha, float beta) {
    Expected *want = expected_make(y);
    for (size_t i = 0; i < y->count; i++) want[i].value = x->values[i];
    CHECK_OK(transform(x->type == y->type ? x->type : miopenFloat, alpha, x, beta, y));
    CHECK_TENSOR(y, expected_blend(want, y, alpha, beta));
}

static void layouts_convert_both_ways(void) {
    static const struct Case {
        const char *name;
        miopenDataType_t type;
        Shape shape;
        Arrangement other;
        bool blends;
    } CASES[] = {
        {"too small for a tile", miopenFloat, SHAPE(2, 3, 4, 5), PACKED, true},
        {"partial tiles of whole vectors", miopenFloat, SHAPE(2, 72, 14, 14), PACKED, true},
        {"odd on both sides", miopenFloat, SHAPE(2, 131, 3, 45), PACKED, true},
        {"rows with gaps", miopenFloat, SHAPE(2, 35, 3, 9), GAPPED, true},
        {"whole vectors of halves", miopenHalf, SHAPE(2, 80, 8, 9), PACKED, false},
        {"planes of half vectors", miopenHalf, SHAPE(2, 72, 14, 14), PACKED, false},
        {"7 x 7 planes end to end", miopenBFloat16, SHAPE(3, 136, 7, 7), PACKED, true},
        {"3 x 3 filters", miopenHalf, SHAPE(3, 520, 3, 3), PACKED, false},
        {"three channels", miopenHalf, SHAPE(2, 3, 40, 41), PACKED, false},
        {"two channels", miopenBFloat16, SHAPE(1, 2, 3, 40, 41), PACKED, true},
        {"rows longer than a tile's edge", miopenHalf, SHAPE(2, 136, 11, 11), PACKED, false},
        {"an empty batch", miopenFloat, SHAPE(0, 72, 14, 14), PACKED, false},
    };
    EACH(struct Case, t, CASES) {
        const Arrangement sides[] = {t->other, CHANNELS_LAST};
        for (int from = 0; from < 2; from++) {
            test_case("%s, %s channels last", t->name, from ? "from" : "to");
            const Tensor *x = with_special(tensor_make_random(t->type, t->shape, sides[from]));
            check_transform(x, tensor_make(t->type, t->shape, sides[!from]), 1, 0);
            if (t->blends) check_transform(x, tensor_make_random(t->type, t->shape, sides[!from]), 0.5f, 2);
        }
    }
}

static void any_axes_change_places(void) {
    const Shape shape = SHAPE(20, 2, 3, 2, 17);
    const Tensor *x = tensor_make_random(miopenFloat, shape, PACKED);
    check_transform(x, tensor_make_strided(miopenFloat, shape, (int[]){1, 20, 40, 120, 240}), 1, 0);
}

static void every_half_survives_a_copy(void) {
    const Shape shape = SHAPE(2, 31, 1024);
    Tensor *x = tensor_make(miopenHalf, shape, PACKED);
    for (size_t i = 0; i < x->count; i++) {
        const int exponent = (int)(i / 1024 % 31), fraction = (int)(i % 1024);
        x->values[i] =
            (i < x->count / 2 ? 1 : -1) * (exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24));
    }
    x->values[0] = INFINITY, x->values[x->count / 2] = NAN;
    check_transform(tensor_upload(x), tensor_fill(tensor_make(miopenHalf, shape, PACKED), 1), 1, 0);
    check_transform(x, tensor_make_random(miopenHalf, shape, PACKED), 0.5f, 0);
}

static void wide_types_keep_their_digits(void) {
    const Shape shape = SHAPE(2, 20, 4, 4);
    static const miopenDataType_t TYPES[] = {miopenInt32, miopenDouble};
    EACH(miopenDataType_t, type, TYPES) {
        for (Arrangement arrangement = PACKED; arrangement <= CHANNELS_LAST; arrangement++) {
            test_case("%s, arrangement %d", type_name(*type), arrangement);
            Tensor *x = tensor_random_integers(tensor_make(*type, shape, PACKED), -(1 << 28), 1 << 28);
            // As a float's bits, these are a signalling NaN and a subnormal.
            x->values[0] = -0x7fffff, x->values[1] = 1;
            const Tensor *y = tensor_make(*type, shape, arrangement);
            check_transform(tensor_upload(x), y, 1, 0);
            Expected *want = expected_make(y);
            for (size_t i = 0; i < y->count; i++) want[i].value = 5 * x->values[i];
            CHECK_OK(transform(*type, 3, x, 2, y));
            CHECK_TENSOR(y, want);
        }
    }
}

// Where a tensor of bytes keeps position p of channel c.
static size_t byte_at(const Tensor *tensor, int n, int c, int p) {
    const int channels = tensor->shape.lengths[1], positions = tensor->shape.lengths[2] * tensor->shape.lengths[3];
    const int within = tensor->type == miopenInt8x4 ? c / 4 * 4 * positions + 4 * p + c % 4 : c * positions + p;
    return (size_t)(n * channels * positions + within);
}

typedef struct {
    const char *name;
    miopenDataType_t from, to;
    int x_channels, y_channels, edge;
} Repacking;

static void check_repacking(const Repacking *t, int beta) {
    test_case("%s, beta %d", t->name, beta);
    const Shape x_shape = SHAPE(2, t->x_channels, t->edge, t->edge),
                y_shape = SHAPE(2, t->y_channels, t->edge, t->edge);
    const Tensor *x = tensor_random_integers(tensor_make(t->from, x_shape, PACKED), -128, 127);
    const Tensor *y = tensor_random_integers(tensor_make(t->to, y_shape, PACKED), -128, 127);
    Expected *want = expected_make(y);
    for (int n = 0; n < 2; n++)
        for (int c = 0; c < t->x_channels && c < t->y_channels; c++)
            for (int p = 0; p < t->edge * t->edge; p++) {
                const size_t at = byte_at(y, n, c, p);
                const double sum = (1 + beta) * x->values[byte_at(x, n, c, p)] + beta * y->values[at];
                want[at].value = fmin(fmax(sum, -128), 127);
            }
    CHECK_OK(transform(miopenFloat, 1 + beta, x, beta, y));
    CHECK_TENSOR(y, want);
}

static void bytes_are_repacked(void) {
    static const Repacking CASES[] = {
        {"padded", miopenInt8, miopenInt8, 5, 8, 3},
        {"cut", miopenInt8, miopenInt8, 12, 6, 3},
        {"unchanged", miopenInt8, miopenInt8, 3, 3, 3},
        {"interleaved and padded", miopenInt8, miopenInt8x4, 7, 8, 3},
        {"interleaved in tiles", miopenInt8, miopenInt8x4, 8, 8, 12},
        {"taken apart and cut", miopenInt8x4, miopenInt8, 8, 5, 3},
    };
    EACH(Repacking, t, CASES)
        for (int beta = 0; beta <= 1; beta++) check_repacking(t, beta);
}

static void random_repacking(void) {
    const int channels = draw_length("channels", 40), padded = (channels + 3) / 4 * 4;
    const miopenDataType_t wide = draw_flag("interleaved", 2) ? miopenInt8x4 : miopenInt8;
    const int edge = draw_length("edge", 24), beta = draw("beta", 0, 1);
    if (draw_flag("pads", 2)) check_repacking(&(Repacking){drawn(), miopenInt8, wide, channels, padded, edge}, beta);
    else check_repacking(&(Repacking){drawn(), wide, miopenInt8, padded, channels, edge}, beta);
}

static void random_change_of_layout(void) {
    const miopenDataType_t type = draw_float_type();
    const Shape shape = draw_shape(2, 5, 100000);
    const Arrangement x_as = draw_arrangement("x"), y_as = draw_arrangement("y");
    const float beta = draw_flag("blends", 3) ? 2 : 0;
    drawn();
    const Tensor *x = with_special(tensor_make_random(type, shape, x_as));
    check_transform(x, tensor_make_output(type, shape, y_as, beta), beta ? 0.5f : 1, beta);
}

static void random_problem(void) { draw_flag("bytes", 5) ? random_repacking() : random_change_of_layout(); }

static void random_problems(void) { check_random_problems(5, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void layouts_convert_with_special_values(void) { for_each_special(layouts_convert_both_ways); }

static void cast_problem(void) {
    const int from = draw("from", 0, 2), to = (from + draw("step", 1, 2)) % 3;
    const Shape shape = draw_shape(1, 5, 40000);
    const Arrangement x_as = draw_arrangement("x"), y_as = draw_arrangement_near("y", x_as);
    drawn();
    const Tensor *x = with_special(tensor_make_random(FLOAT_TYPES[from], shape, x_as));
    check_transform(x, tensor_make(FLOAT_TYPES[to], shape, y_as), 1, 0);
    check_transform(x, tensor_make_random(FLOAT_TYPES[to], shape, y_as), 0.3f, 2);
}

RANDOM_TESTS(cast, 3)

static void refusals(void) {
    static const struct Case {
        const char *name, *blamed;
        miopenDataType_t from, to;
        Shape x, y;
        Arrangement y_as;
    } CASES[] = {
        {"another type", "yDesc", miopenFloat, miopenInt32, SHAPE(2, 3), SHAPE(2, 3), PACKED},
        {"other lengths", "yDesc", miopenFloat, miopenFloat, SHAPE(2, 3), SHAPE(3, 2), PACKED},
        {"bytes of rank 2", "xDesc", miopenInt8, miopenInt8, SHAPE(2, 3), SHAPE(2, 4), PACKED},
        {"bytes with gaps", "yDesc", miopenInt8, miopenInt8, SHAPE(2, 3, 5), SHAPE(2, 4, 5), GAPPED},
        {"another width", "yDesc", miopenInt8, miopenInt8, SHAPE(2, 3, 5), SHAPE(2, 4, 6), PACKED},
        {"too much padding", "yDesc", miopenInt8, miopenInt8, SHAPE(2, 3, 5), SHAPE(2, 8, 5), PACKED},
        {"cutting what was not padded", "xDesc", miopenInt8, miopenInt8, SHAPE(2, 7, 5), SHAPE(2, 5, 5), PACKED},
        {"a short group of four", "yDesc", miopenInt8, miopenInt8x4, SHAPE(2, 3, 5), SHAPE(2, 3, 5), PACKED},
        {"a spare group of four", "xDesc", miopenInt8x4, miopenInt8, SHAPE(2, 8, 5), SHAPE(2, 3, 5), PACKED},
    };
    EACH(struct Case, t, CASES) {
        test_case("%s", t->name);
        const Tensor *y = tensor_make_random(t->to, t->y, t->y_as);
        CHECK_REFUSED(transform(miopenFloat, 1, tensor_make_random(t->from, t->x, PACKED), 0, y), t->blamed);
        CHECK_UNCHANGED(y);
    }
}

TEST_MAIN(BOTH(cast), TEST(layouts_convert_both_ways), TEST(any_axes_change_places), TEST(every_half_survives_a_copy),
          TEST(wide_types_keep_their_digits), TEST(bytes_are_repacked), TEST(refusals), TEST(random_problems),
          TEST(random_problems_with_special_values), TEST(layouts_convert_with_special_values))
