#include "special.h"

typedef struct {
    const char *name;
    miopenPoolingMode_t mode;
    miopenDataType_t type;
    Shape x;
    int window[3], pad[3], stride[3];
    Arrangement x_as, y_as;
    miopenIndexType_t index_type;
    bool counts_in_image, rounds_up, blends;
    unsigned single_axes;  // bit a: y has length 1 on spatial axis a, whatever the stride
} Case;

static void destroy_pooling(void *pooling) { CHECK_OK(miopenDestroyPoolingDescriptor(pooling)); }

static miopenPoolingDescriptor_t new_pooling(void) {
    miopenPoolingDescriptor_t pooling;
    CHECK_OK(miopenCreatePoolingDescriptor(&pooling));
    at_test_end(destroy_pooling, pooling);
    return pooling;
}

static miopenPoolingDescriptor_t describe(const Case *t) {
    const miopenPoolingDescriptor_t pooling = new_pooling();
    CHECK_OK(miopenSetNdPoolingDescriptor(pooling, t->mode, t->x.rank - 2, t->window, t->pad, t->stride));
    CHECK_OK(miopenSetPoolingIndexType(pooling, t->index_type));
    CHECK_OK(miopenSetPoolingWorkSpaceIndexMode(pooling, (miopenPoolingWorkspaceIndexMode_t)t->counts_in_image));
    return pooling;
}

static Shape output_shape(const Case *t) {
    Shape y = t->x;
    for (int axis = 0; axis < y.rank - 2; axis++) {
        const double steps = (t->x.lengths[axis + 2] + 2.0 * t->pad[axis] - t->window[axis]) / t->stride[axis];
        y.lengths[axis + 2] = (int)fmax(1, (t->rounds_up ? ceil(steps) : floor(steps)) + 1);
        if (t->single_axes >> axis & 1) y.lengths[axis + 2] = 1;
    }
    return y;
}

static size_t product(const int *numbers, int count) {
    return count ? (size_t)*numbers * product(numbers + 1, count - 1) : 1;
}

// The element of x under this tap of an output's window, or -1 in the padding.
static long element_under(const Case *t, const Shape *y, size_t output, size_t tap) {
    long element = 0, step = 1;
    for (int axis = y->rank - 3; axis >= 0; axis--) {
        const size_t outputs = (size_t)y->lengths[axis + 2], taps = (size_t)t->window[axis];
        const long at = (long)(output % outputs) * t->stride[axis] - t->pad[axis] + (long)(tap % taps);
        if (at < 0 || at >= t->x.lengths[axis + 2]) return -1;
        element += at * step, step *= t->x.lengths[axis + 2];
        output /= outputs, tap /= taps;
    }
    return element + (long)output * step;
}

typedef struct {
    Expected *y, *dx;
    uint64_t *indices;
} Reference;

// Of n terms, each is rounded in at most n - 1 additions, a division good to 2.5 ulps (5 roundoffs), and a scaling.
static void add_term(Expected *sum, double term, size_t terms) {
    sum->value += term;
    sum->bound += fabs(term) * (double)(terms + 6) * FLOAT_EPSILON;
}

static Reference reference(const Case *t, const Tensor *x, const Tensor *dy) {
    const Reference want = {expected_make(dy), expected_make(x), test_alloc(dy->count, sizeof(uint64_t))};
    const size_t taps = product(t->window, t->x.rank - 2), plane = product(t->x.lengths + 2, t->x.rank - 2);
    for (size_t output = 0; output < dy->count; output++) {
        long largest = -1;
        size_t inside = 0;
        for (size_t tap = 0; tap < taps; tap++) {
            const long at = element_under(t, &dy->shape, output, tap);
            inside += at >= 0;
            if (at < 0 || !(largest < 0 || x->values[at] > x->values[largest] || isnan(x->values[at]))) continue;
            largest = at, want.indices[output] = t->counts_in_image ? (size_t)at % plane : tap;
        }
        if (t->mode == miopenPoolingMax) {
            const double lowest = t->type == miopenFloat  ? -0x1.fffffep127
                                  : t->type == miopenHalf ? -65504
                                                          : -0x1.fep127;
            want.y[output].value = largest < 0 ? lowest : x->values[largest];
            if (largest >= 0) add_term(&want.dx[largest], dy->values[output], taps);
            continue;
        }
        const double divisor = (double)(t->mode == miopenPoolingAverage ? inside : taps);
        for (size_t tap = 0; tap < taps; tap++) {
            const long at = element_under(t, &dy->shape, output, tap);
            if (at < 0) continue;
            add_term(&want.y[output], x->values[at] / divisor, taps);
            add_term(&want.dx[at], dy->values[output] / divisor, taps);
        }
    }
    return want;
}

static void check_indices(const Buffer *workspace, const uint64_t *want, size_t count) {
    const unsigned char *bytes = buffer_read(workspace);
    for (size_t i = 0; i < count; i++) {
        uint64_t got = 0;
        memcpy(&got, bytes + i * (workspace->bytes / count), workspace->bytes / count);
        if (!CHECK(got == want[i], "index %zu is %zu, want %zu", i, (size_t)got, (size_t)want[i])) break;
    }
    CHECK_GUARDS(workspace);
}

static void check_both_directions(const Case *t, const Tensor *x, float alpha, float beta) {
    test_case("%s, beta %g", t->name, beta);
    const miopenPoolingDescriptor_t pooling = describe(t);
    const Tensor *y = tensor_make_output(t->type, output_shape(t), t->y_as, beta);
    const Tensor *dy = sometimes_special(tensor_make_random(t->type, y->shape, t->y_as)),
                 *dx = tensor_make_output(t->type, t->x, t->x_as, beta);
    const Reference want = reference(t, x, dy);
    size_t bytes;
    CHECK_OK(miopenPoolingGetWorkSpaceSizeV2(pooling, y->desc, &bytes));
    CHECK_EQUAL(bytes, t->mode == miopenPoolingMax ? y->count << t->index_type : 0);
    const Buffer *workspace = buffer_make(bytes);

    CHECK_OK(miopenPoolingForward(handle, pooling, &alpha, x->desc, x->mem, &beta, y->desc, y->mem, true,
                                  workspace->mem, bytes));
    CHECK_TENSOR(y, expected_blend(want.y, y, alpha, beta));
    if (bytes) check_indices(workspace, want.indices, y->count);
    CHECK_OK(miopenPoolingBackward(handle, pooling, &alpha, y->desc, NULL, dy->desc, dy->mem, x->desc, NULL, &beta,
                                   dx->desc, dx->mem, workspace->mem));
    CHECK_TENSOR(dx, expected_blend(want.dx, dx, alpha, beta));
}

#define MAX miopenPoolingMax
#define AVERAGE miopenPoolingAverage
#define INCLUSIVE miopenPoolingAverageInclusive
#define SQUARE(size, padding, step) .window = {size, size}, .pad = {padding, padding}, .stride = {step, step}
#define NHWC .x_as = CHANNELS_LAST, .y_as = CHANNELS_LAST

static void forward_and_backward(void) {
    static const Case CASES[] = {
        {"3 x 3 by 2, over several work-groups", MAX, miopenFloat, SHAPE(3, 5, 26, 30), SQUARE(3, 1, 2)},
        {"1-D", MAX, miopenFloat, SHAPE(2, 3, 41), {3}, {1}, {2}, .counts_in_image = true},
        {"1-D average", AVERAGE, miopenHalf, SHAPE(2, 8, 40), {2}, {0}, {2}, .x_as = CHANNELS_LAST},
        {"3 x 3 by 2, vectors of columns", MAX, miopenHalf, SHAPE(2, 3, 11, 16), SQUARE(3, 1, 2), .blends = true,
         .counts_in_image = true},
        {"3 x 3 by 2, vectors of columns, rounded up", MAX, miopenFloat, SHAPE(2, 3, 10, 12), SQUARE(3, 0, 2),
         .rounds_up = true, .index_type = miopenIndexUint32},
        {"average, vectors of columns", AVERAGE, miopenFloat, SHAPE(2, 3, 10, 12), SQUARE(3, 1, 2), .blends = true},
        {"3 x 3 by 2, indices in the image", MAX, miopenFloat, SHAPE(2, 3, 13, 14), SQUARE(3, 1, 2),
         .counts_in_image = true},
        {"3 x 3 by 2, narrower than the window", MAX, miopenFloat, SHAPE(2, 3, 5, 2), SQUARE(3, 2, 2),
         .counts_in_image = true},
        {"3 x 3 by 2, a window in the padding", MAX, miopenFloat, SHAPE(2, 3, 5, 2), SQUARE(3, 3, 2),
         .index_type = miopenIndexUint64, .counts_in_image = true},
        {"3 x 3 by 2, odd, rounded up", MAX, miopenHalf, SHAPE(2, 3, 12, 11), .window = {3, 3}, .pad = {0, 1},
         .stride = {2, 2}, .x_as = GAPPED, .rounds_up = true, .index_type = miopenIndexUint16},
        {"3 x 3 by 2, channels last", MAX, miopenBFloat16, SHAPE(2, 64, 9, 11), SQUARE(3, 1, 2), NHWC, .blends = true},
        {"2 x 2 by 2, a row left over", MAX, miopenFloat, SHAPE(2, 3, 9, 28), SQUARE(2, 0, 2)},
        {"3 x 3 by 1, channels last and odd", MAX, miopenFloat, SHAPE(2, 5, 6, 7), SQUARE(3, 1, 1), NHWC,
         .index_type = miopenIndexUint32, .counts_in_image = true},
        {"average, 3 x 3 by 2", AVERAGE, miopenFloat, SHAPE(2, 48, 8, 9), SQUARE(3, 1, 2), NHWC, .rounds_up = true},
        {"inclusive, 3 x 3 by 2", INCLUSIVE, miopenFloat, SHAPE(2, 16, 8, 9), SQUARE(3, 1, 2), NHWC, .rounds_up = true},
        {"oblong, with gaps between windows", MAX, miopenFloat, SHAPE(2, 3, 9, 11), .window = {4, 2}, .pad = {2, 0},
         .stride = {1, 3}, .x_as = CHANNELS_LAST, .y_as = GAPPED, .index_type = miopenIndexUint64},
        {"windows wholly in the padding", MAX, miopenFloat, SHAPE(1, 2, 3, 4), SQUARE(1, 2, 1),
         .index_type = miopenIndexUint64},
        {"a window larger than the image", MAX, miopenFloat, SHAPE(1, 2, 3, 4), SQUARE(20, 0, 1),
         .index_type = miopenIndexUint64},
        {"3-D, indices in the window",
         MAX,
         miopenHalf,
         SHAPE(2, 16, 5, 6, 7),
         {2, 3, 4},
         {1, 0, 2},
         {2, 1, 3},
         NHWC,
         .blends = true},
        {"3-D, indices in the image",
         MAX,
         miopenHalf,
         SHAPE(2, 16, 5, 6, 7),
         {3, 2, 2},
         {1, 1, 0},
         {1, 2, 2},
         NHWC,
         .blends = true,
         .counts_in_image = true},
        {"3-D average",
         AVERAGE,
         miopenBFloat16,
         SHAPE(2, 3, 5, 6, 7),
         {2, 3, 4},
         {2, 0, 2},
         {2, 2, 3},
         .rounds_up = true},
        {"3-D inclusive",
         INCLUSIVE,
         miopenBFloat16,
         SHAPE(2, 3, 5, 6, 7),
         {2, 3, 4},
         {2, 0, 2},
         {2, 2, 3},
         .rounds_up = true},
        {"an empty image", AVERAGE, miopenBFloat16, SHAPE(2, 3, 0, 4), SQUARE(2, 0, 2)},
        {"whole planes", AVERAGE, miopenFloat, SHAPE(3, 37, 7, 7), SQUARE(7, 0, 1), .blends = true},
        {"whole planes, channels last", INCLUSIVE, miopenHalf, SHAPE(2, 24, 7, 7), SQUARE(7, 0, 7), NHWC},
        {"an empty batch", MAX, miopenFloat, SHAPE(0, 3, 8, 8), SQUARE(2, 0, 2)},
    };
    EACH(Case, t, CASES) {
        Tensor *x = tensor_make(t->type, t->x, t->x_as);
        check_both_directions(t, with_special(tensor_random(x, -2, 1)), t->blends ? 0.5f : 1, t->blends ? 2 : 0);
        // Few distinct values make many ties.
        check_both_directions(t, with_special(tensor_random_integers(x, -3, 0)), t->blends ? 0.5f : 1, 0);
    }
}

static void random_problem(void) {
    Case t = {.mode = draw_flag("max", 2) ? MAX : draw_flag("inclusive", 2) ? INCLUSIVE : AVERAGE};
    t.type = draw_float_type(), t.x = draw_shape(3, 4 + draw_flag("may_be_3-D", 2), 20000);
    t.x_as = draw_arrangement("x"), t.y_as = draw_arrangement_near("y", t.x_as);
    const bool whole = draw_flag("whole_planes", 8), square = !whole && draw_flag("square", 2);
    for (int axis = 0; axis < t.x.rank - 2; axis++) {
        const bool repeats = square && axis > 0;
        if (whole) t.window[axis] = t.x.lengths[axis + 2];
        else t.window[axis] = repeats ? t.window[0] : draw("window", square ? 2 : 1, square ? 3 : 5);
        t.pad[axis] = whole ? 0 : repeats ? t.pad[0] : draw("pad", 0, square ? 1 : 3);
        t.stride[axis] = repeats ? t.stride[0] : draw("stride", 1, square ? 2 : 4);
    }
    t.counts_in_image = draw_flag("counts_in_image", 2), t.rounds_up = draw_flag("rounds_up", 3);
    const size_t positions = product(t.counts_in_image ? t.x.lengths + 2 : t.window, t.x.rank - 2);
    t.index_type = (miopenIndexType_t)draw("index_type", positions > UINT8_MAX, miopenIndexUint64);
    const bool blends = draw_flag("blends", 2), ties = draw_flag("ties", 2);
    t.single_axes = draw_flag("has_single_axes", 8) ? (unsigned)draw("single_axes", 1, 7) : 0;
    t.name = drawn();
    Tensor *x = tensor_make(t.type, t.x, t.x_as);
    ties ? tensor_random_integers(x, -3, 0) : tensor_random(x, -2, 1);
    check_both_directions(&t, with_special(x), blends ? 0.5f : 1, blends ? 2 : 0);
}

static void random_problems(void) { check_random_problems(2, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void forward_and_backward_with_special_values(void) { for_each_special(forward_and_backward); }

static void maximum_keeps_nan_and_infinity(void) {
    static const Case CASES[] = {
        {"one window", MAX, miopenFloat, SHAPE(8, 8, 2, 2), SQUARE(2, 0, 2)},
        {"unrolled", MAX, miopenFloat, SHAPE(2, 3, 13, 13), SQUARE(3, 1, 2)},
        {"padding of 2", MAX, miopenFloat, SHAPE(2, 3, 5, 2), SQUARE(3, 2, 2), .counts_in_image = true},
        {"vectors of columns", MAX, miopenHalf, SHAPE(2, 3, 11, 16), SQUARE(3, 1, 2), .blends = true},
        {"vectors of columns, rounded up", MAX, miopenFloat, SHAPE(2, 3, 10, 12), SQUARE(3, 0, 2), .rounds_up = true,
         .index_type = miopenIndexUint32},
        {"vectors of channels", MAX, miopenBFloat16, SHAPE(2, 64, 9, 11), SQUARE(3, 1, 2), NHWC, .blends = true},
        {"any window", MAX, miopenFloat, SHAPE(2, 3, 10, 12), SQUARE(4, 1, 2), .index_type = miopenIndexUint64},
        {"3-D",
         MAX,
         miopenHalf,
         SHAPE(2, 16, 5, 6, 7),
         {3, 2, 2},
         {1, 1, 0},
         {1, 2, 2},
         NHWC,
         .blends = true,
         .counts_in_image = true},
    };
    // The chances, in eighths, of NaN and of -Inf. Windows of nothing else meet the padding too.
    static const struct Mix {
        int nans, infinities;
    } MIXES[] = {{1, 0}, {8, 0}, {0, 8}, {1, 6}};
    EACH(Case, t, CASES)
        EACH(struct Mix, mix, MIXES) {
            Tensor *x = tensor_make(t->type, t->x, t->x_as);
            for (size_t i = 0; i < x->count; i++) {
                const int eighth = random_int(0, 7);
                x->values[i] = eighth < mix->nans ? NAN : eighth < mix->nans + mix->infinities ? -INFINITY : eighth;
            }
            check_both_directions(t, tensor_upload(x), t->blends ? 0.5f : 1, 0);
        }
}

static void an_axis_of_length_1_gets_the_first_window(void) {
    static const Case CASES[] = {
        {"7 x 7 on 8 x 8", AVERAGE, miopenFloat, SHAPE(2, 3, 8, 8), SQUARE(7, 0, 1), .single_axes = 3},
        {"maximum, one row", MAX, miopenFloat, SHAPE(2, 3, 8, 8), SQUARE(7, 0, 1), .single_axes = 1,
         .index_type = miopenIndexUint64},
        {"unrolled", MAX, miopenFloat, SHAPE(2, 3, 9, 9), SQUARE(2, 0, 2), .single_axes = 3},
        {"unrolled, one row of vectors", AVERAGE, miopenFloat, SHAPE(2, 3, 10, 12), SQUARE(3, 1, 2), .single_axes = 1},
    };
    EACH(Case, t, CASES) check_both_directions(t, tensor_make_random(t->type, t->x, t->x_as), 0.5f, 2);
}

static void a_size_query_with_no_output_is_refused(void) {
    static const Case CASES[] = {
        {"too few rows", MAX, miopenFloat, SHAPE(1, 2, 2, 8), SQUARE(3, 0, 2)},
        {"too few columns, even with padding", AVERAGE, miopenFloat, SHAPE(1, 2, 8, 2), SQUARE(5, 1, 1)},
        {"an empty image", MAX, miopenFloat, SHAPE(1, 2, 0, 8), SQUARE(1, 0, 1)},
        {"too few slices", MAX, miopenFloat, SHAPE(1, 2, 1, 8, 8), {2, 2, 2}, {0, 0, 0}, {2, 2, 2}, .blends = false},
    };
    EACH(Case, t, CASES) {
        test_case("%s", t->name);
        const miopenTensorDescriptor_t x = tensor_make(t->type, t->x, PACKED)->desc;
        int v[5] = {0};
        CHECK_REFUSED(miopenGetPoolingNdForwardOutputDim(describe(t), x, t->x.rank, v), "tensorDesc");
        if (t->x.rank == 4)
            CHECK_REFUSED(miopenGetPoolingForwardOutputDim(describe(t), x, v, v + 1, v + 2, v + 3), "tensorDesc");
        CHECK(!memcmp(v, (int[5]){0}, sizeof v), "a length was written");
    }
}

static void inference_needs_no_workspace(void) {
    // The image has more positions than uint8 indices could count.
    static const Case t = {
        "2 x 2", MAX, miopenFloat, SHAPE(2, 16, 18, 18), SQUARE(2, 0, 2), NHWC, .counts_in_image = true};
    Tensor *x = tensor_make_random(t.type, t.x, t.x_as);
    x->values[0] = x->values[3] = x->values[22] = x->values[25] = NAN;  // at each place in a window
    x->values[8] = x->values[9] = x->values[26] = x->values[27] = -INFINITY;
    const Tensor *y = tensor_make(t.type, output_shape(&t), t.y_as);
    CHECK_OK(miopenPoolingForward(handle, describe(&t), &ONE, x->desc, tensor_upload(x)->mem, &ZERO, y->desc, y->mem,
                                  false, NULL, 0));
    CHECK_TENSOR(y, reference(&t, x, y).y);
}

static void descriptors(void) {
    const miopenPoolingDescriptor_t pooling = new_pooling();
    miopenPoolingMode_t mode;
    miopenIndexType_t index_type;
    miopenPoolingWorkspaceIndexMode_t index_mode;
    int v[9] = {0}, count;
    const Tensor *x = tensor_make(miopenFloat, (Shape)SHAPE(2, 3, 8, 2), PACKED);
    CHECK_REFUSED(miopenGetPoolingForwardOutputDim(pooling, x->desc, v, v + 1, v + 2, v + 3), "poolDesc");

    CHECK_OK(miopenSetPoolingIndexType(pooling, miopenIndexUint32));
    CHECK_OK(miopenGetPoolingIndexType(pooling, &index_type));
    CHECK_EQUAL(index_type, miopenIndexUint32);
    CHECK_OK(miopenSetNdPoolingDescriptor(pooling, MAX, 3, (int[]){1, 2, 3}, (int[]){4, 5, 6}, (int[]){7, 8, 9}));
    CHECK_OK(miopenGetPoolingIndexType(pooling, &index_type));
    CHECK_OK(miopenGetPoolingWorkSpaceIndexMode(pooling, &index_mode));
    CHECK(index_type == miopenIndexUint8 && index_mode == miopenPoolingWorkspaceIndexImage,
          "the indices were not reset");
    CHECK_OK(miopenGetNdPoolingDescriptor(pooling, 2, &mode, &count, v, v + 3, v + 6));
    CHECK(mode == MAX && count == 3 && !memcmp(v, (int[]){1, 2, 0, 4, 5, 0, 7, 8, 0}, sizeof v), "wrong axes");
    CHECK_OK(miopenGetNdPoolingDescriptor(pooling, 3, NULL, NULL, NULL, NULL, NULL));
    CHECK_REFUSED(miopenGet2dPoolingDescriptor(pooling, &mode, v, v, v, v, v, v), "poolDesc");
    CHECK_REFUSED(miopenGetPoolingNdForwardOutputDim(pooling, x->desc, 4, v), "tensorDesc");
    CHECK_OK(miopenGetPoolingNdForwardOutputDim(
        pooling, tensor_make(miopenFloat, (Shape)SHAPE(2, 3, 7, 9, 1), PACKED)->desc, 5, v));
    CHECK(!memcmp(v, (int[]){2, 3, 3, 3, 2}, 5 * sizeof *v), "wrong 3-D output lengths");

    CHECK_OK(miopenSet2dPoolingDescriptor(pooling, AVERAGE, 3, 4, 0, 1, 2, 4));
    CHECK_REFUSED(miopenSet2dPoolingDescriptor(pooling, (miopenPoolingMode_t)3, 1, 1, 0, 0, 1, 1), "mode");
    CHECK_REFUSED(miopenSet2dPoolingDescriptor(pooling, MAX, 1, 0, 0, 0, 1, 1), "windowWidth");
    CHECK_REFUSED(miopenSet2dPoolingDescriptor(pooling, MAX, 1, 1, -1, 0, 1, 1), "pad_h");
    CHECK_REFUSED(miopenSet2dPoolingDescriptor(pooling, MAX, 1, 1, 0, 0, 1, 0), "stride_w");
    CHECK_REFUSED(miopenSetNdPoolingDescriptor(pooling, MAX, 4, v, v, v), "nbDims");
    CHECK_REFUSED(miopenSetNdPoolingDescriptor(pooling, MAX, 2, v, v, NULL), "stridesA");
    CHECK_REFUSED(miopenSetPoolingIndexType(pooling, (miopenIndexType_t)4), "index_type");
    CHECK_REFUSED(miopenSetPoolingWorkSpaceIndexMode(pooling, (miopenPoolingWorkspaceIndexMode_t)2), "workspace_index");
    CHECK_OK(miopenGetPoolingWorkSpaceIndexMode(pooling, &index_mode));
    CHECK_EQUAL(index_mode, miopenPoolingWorkspaceIndexMask);
    CHECK_OK(miopenGet2dPoolingDescriptor(pooling, &mode, v, v + 1, v + 2, v + 3, v + 4, v + 5));
    CHECK(mode == AVERAGE && !memcmp(v, (int[]){3, 4, 0, 1, 2, 4}, 6 * sizeof *v), "wrong 2-D descriptor");
    CHECK_OK(miopenGetPoolingForwardOutputDim(pooling, x->desc, v, v + 1, v + 2, v + 3));
    CHECK(!memcmp(v, (int[]){2, 3, 3, 1}, 4 * sizeof *v), "lengths must be rounded down");
    CHECK_REFUSED(miopenGetPoolingNdForwardOutputDim(pooling, x->desc, 5, v), "dims");
    size_t bytes;
    CHECK_OK(miopenPoolingGetWorkSpaceSize(x->desc, &bytes));
    CHECK_EQUAL(bytes, x->count);
}

static miopenStatus_t forward(const Case *t, const Tensor *x, const Tensor *y, Memory workspace, size_t bytes) {
    return miopenPoolingForward(handle, describe(t), &ONE, x->desc, x->mem, &ZERO, y->desc, y->mem, true, workspace,
                                bytes);
}

static miopenStatus_t backward(const Case *t, const Tensor *y, const Tensor *dy, const Tensor *dx, Memory workspace) {
    return miopenPoolingBackward(handle, describe(t), &ONE, y->desc, NULL, dy->desc, dy->mem, dx->desc, NULL, &ZERO,
                                 dx->desc, dx->mem, workspace);
}

static void refusals(void) {
    use_known_sizes();
    Case t = {"2 x 2", MAX, miopenFloat, SHAPE(1, 2, 16, 16), SQUARE(2, 0, 2)};
    const Tensor *x = tensor_make_random(t.type, t.x, PACKED),
                 *y = tensor_make_random(t.type, output_shape(&t), PACKED);
    const Tensor *too_wide = tensor_make(t.type, (Shape)SHAPE(1, 2, 8, 9), PACKED);
    const Tensor *integers = tensor_make(miopenInt32, t.x, PACKED);
    const Memory workspace = buffer_make(128)->mem, short_workspace = buffer_make(127)->mem;
    CHECK_REFUSED(forward(&t, x, too_wide, workspace, 128), "yDesc");
    CHECK_REFUSED(forward(&t, x, tensor_make(miopenHalf, y->shape, PACKED), workspace, 128), "yDesc");
    CHECK_REFUSED(forward(&t, integers, y, workspace, 128), "xDesc");
    CHECK_REFUSED(forward(&t, x, y, workspace, 127), "workSpaceSize");
    CHECK_REFUSED(forward(&t, x, y, short_workspace, 128), "workSpace");
    CHECK_REFUSED(forward(&t, x, y, NULL, 128), "workSpace");
    CHECK_REFUSED(backward(&t, y, y, x, NULL), "workSpace");
    CHECK_REFUSED(backward(&t, y, too_wide, x, workspace), "dyDesc");
    CHECK_REFUSED(backward(&t, too_wide, y, x, workspace), "yDesc");
    // 256 positions are one too many for uint8.
    t.counts_in_image = true;
    CHECK_REFUSED(forward(&t, x, y, workspace, 128), "poolDesc");
    CHECK_REFUSED(backward(&t, y, y, x, workspace), "poolDesc");
    CHECK_UNCHANGED(x);
    CHECK_UNCHANGED(y);
}

// As MIOpen's own driver calls it.
static void a_workspace_size_of_0_stands_for_the_buffer(void) {
    use_known_sizes();
    const Case t = {"size 0", MAX, miopenFloat, SHAPE(2, 3, 8, 8), SQUARE(2, 0, 2)};
    const Tensor *x = tensor_make_random(t.type, t.x, PACKED), *y = tensor_make(t.type, output_shape(&t), PACKED);
    CHECK_REFUSED(forward(&t, x, y, buffer_make(y->count - 1)->mem, 0), "workSpace");
    CHECK_UNCHANGED(y);
    CHECK_OK(forward(&t, x, y, buffer_make(y->count)->mem, 0));
    CHECK_TENSOR(y, reference(&t, x, y).y);
}

TEST_MAIN(TEST(forward_and_backward), TEST(inference_needs_no_workspace), TEST(descriptors), TEST(refusals),
          TEST(random_problems), TEST(random_problems_with_special_values),
          TEST(forward_and_backward_with_special_values), TEST(maximum_keeps_nan_and_infinity),
          TEST(an_axis_of_length_1_gets_the_first_window), TEST(a_size_query_with_no_output_is_refused),
          TEST(a_workspace_size_of_0_stands_for_the_buffer))
