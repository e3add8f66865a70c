// The convolution descriptor, integer types and vector layouts, hints, and what the convolution calls refuse.
#include "convolution.h"

static const ConvShape PLAIN = CONV("plain", 2, 8, 16, {5, 6}, {3, 3}, {1, 1});
static const ConvFormat NCHW = FORMAT(miopenFloat, PACKED);

static void check_2d(miopenConvolutionDescriptor_t desc, miopenConvolutionMode_t want_mode, const int *want) {
    miopenConvolutionMode_t mode;
    int got[6];
    CHECK_OK(miopenGetConvolutionDescriptor(desc, &mode, &got[0], &got[1], &got[2], &got[3], &got[4], &got[5]));
    CHECK(mode == want_mode && !memcmp(got, want, sizeof got), "the descriptor reads back otherwise");
}

static void descriptor_reads_back(void) {
    miopenConvolutionDescriptor_t desc;
    CHECK_OK(miopenCreateConvolutionDescriptor(&desc));
    check_2d(desc, miopenConvolution, (int[]){0, 0, 1, 1, 1, 1});
    CHECK_OK(miopenInitConvolutionDescriptor(desc, miopenDepthwise, 1, 2, 3, 4, 5, 6));
    CHECK_REFUSED(miopenInitConvolutionDescriptor(desc, 4, 0, 0, 1, 1, 1, 1), "c_mode");
    CHECK_REFUSED(miopenInitConvolutionDescriptor(desc, miopenTranspose, 0, -1, 1, 1, 1, 1), "pad_w");
    CHECK_REFUSED(miopenInitConvolutionDescriptor(desc, miopenTranspose, 0, 0, 0, 1, 1, 1), "stride_h");
    CHECK_REFUSED(miopenInitConvolutionDescriptor(desc, miopenTranspose, 0, 0, 1, 1, 1, 0), "dilation_w");
    CHECK_REFUSED(miopenSetConvolutionGroupCount(desc, 0), "groupCount");
    CHECK_REFUSED(miopenSetTransposeConvOutputPadding(desc, -1, 0), "adj_h");
    check_2d(desc, miopenConvolution, (int[]){1, 2, 3, 4, 5, 6});

    const int pads[] = {0, 1, 2}, strides[] = {3, 4, 5}, dilations[] = {6, 7, 8};
    CHECK_REFUSED(miopenInitConvolutionNdDescriptor(desc, 4, pads, strides, dilations, miopenTranspose), "spatialDim");
    CHECK_REFUSED(miopenInitConvolutionNdDescriptor(desc, 3, pads, pads, dilations, miopenTranspose), "strideA");
    CHECK_OK(miopenInitConvolutionNdDescriptor(desc, 3, pads, strides, dilations, miopenTranspose));
    int axes = 0, got[3][3] = {0};
    miopenConvolutionMode_t mode;
    CHECK_OK(miopenGetConvolutionSpatialDim(desc, &axes));
    CHECK_EQUAL(axes, 3);
    CHECK_OK(miopenGetConvolutionNdDescriptor(desc, 2, NULL, got[0], got[1], got[2], NULL));
    CHECK(!memcmp(got, (int[]){0, 1, 0, 3, 4, 0, 6, 7, 0}, sizeof got), "two axes were requested");
    CHECK_OK(miopenGetConvolutionNdDescriptor(desc, 3, got[0], &got[0][0], got[1], got[2], &mode));
    CHECK(got[0][0] == 3 && got[2][2] == 8 && mode == miopenTranspose, "three axes were requested");
    CHECK_REFUSED(miopenGetConvolutionNdDescriptor(desc, 4, NULL, got[0], got[1], got[2], NULL), "requestedSpatialDim");
    CHECK_REFUSED(miopenGetConvolutionDescriptor(desc, &mode, &axes, &axes, &axes, &axes, &axes, &axes), "convDesc");
    CHECK_REFUSED(miopenSetTransposeConvOutputPadding(desc, 0, 0), "convDesc");
    CHECK_REFUSED(miopenSetTransposeConvNdOutputPadding(desc, 2, pads), "spatialDim");
    CHECK_OK(miopenDestroyConvolutionDescriptor(desc));
}

static void attributes(void) {
    static const struct {
        miopenConvolutionAttrib_t attribute;
        int least;  // and the default
    } ATTRIBUTES[] = {{MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL, -1}, {MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC, 0}};
    const miopenConvolutionDescriptor_t desc = conv_make(&PLAIN, NCHW, FORWARD, SMALL_INTEGERS)->desc;
    for (size_t i = 0; i < COUNT(ATTRIBUTES); i++) {
        const miopenConvolutionAttrib_t attribute = ATTRIBUTES[i].attribute;
        int value;
        CHECK_OK(miopenSetConvolutionAttribute(desc, attribute, 1));
        CHECK_REFUSED(miopenSetConvolutionAttribute(desc, attribute, 2), "value");
        CHECK_REFUSED(miopenSetConvolutionAttribute(desc, attribute, ATTRIBUTES[i].least - 1), "value");
        CHECK_OK(miopenGetConvolutionAttribute(desc, attribute, &value));
        CHECK_EQUAL(value, 1);
        CHECK_OK(miopenInitConvolutionDescriptor(desc, miopenConvolution, 0, 0, 1, 1, 1, 1));
        CHECK_OK(miopenGetConvolutionAttribute(desc, attribute, &value));
        CHECK_EQUAL(value, ATTRIBUTES[i].least);
    }
    CHECK_REFUSED(miopenSetConvolutionAttribute(desc, 3, 0), "attr");
}

static void output_lengths(void) {
    static const struct {
        ConvShape shape;
        Shape want;
    } CASES[] = {
        {CONV("rounds down", 2, 6, 4, {10, 11}, {3, 3}, {1, 0}, {2, 3}, {1, 2}, .groups = 2), SHAPE(2, 4, 5, 3)},
        {CONV("the filter just fits", 2, 3, 4, {5, 3}, {7, 3}, {1, 0}, {2, 2}), SHAPE(2, 4, 1, 1)},
        {CONV("3-D", 1, 2, 3, {4, 5, 6}, {2, 2, 2}, {0, 1, 0}, {1, 1, 2}), SHAPE(1, 3, 3, 6, 3)},
        {CONV("transposed", 1, 4, 3, {9, 9}, {1, 1}, {2, 2}, .transposed = true), SHAPE(1, 3, 5, 5)},
        {CONV("output padding", 2, 6, 9, {5, 4}, {3, 3}, {1, 0}, {2, 3}, .groups = 3, .transposed = true,
              .output_pad = {1, 2}),
         SHAPE(2, 9, 10, 14)},
    };
    for (size_t i = 0; i < COUNT(CASES); i++) {
        const Conv *conv = conv_make(&CASES[i].shape, NCHW, FORWARD, SMALL_INTEGERS);
        Shape got = {0}, plain = {4, {0}};
        int *p = plain.lengths;
        CHECK_OK(
            miopenGetConvolutionNdForwardOutputDim(conv->desc, conv->x->desc, conv->w->desc, &got.rank, got.lengths));
        CHECK(!memcmp(&got, &CASES[i].want, sizeof got), "the Nd query gives other lengths");
        const miopenStatus_t status =
            miopenGetConvolutionForwardOutputDim(conv->desc, conv->x->desc, conv->w->desc, p, p + 1, p + 2, p + 3);
        CHECK(got.rank == 4 ? !memcmp(&got, &plain, sizeof got) : status == miopenStatusBadParm,
              "the 2-D query differs");
    }
}

static void a_convolution_with_no_output_is_refused(void) {
    static const ConvShape SHAPES[] = {
        CONV("the padding cuts all away", 1, 3, 4, {5, 5}, {2, 2}, {3, 3}, .transposed = true, .output = {1, 1}),
        CONV("the filter is too large", 2, 3, 4, {2, 4}, {7, 3}, .output = {1, 2}),
        CONV("by less than the stride", 2, 3, 4, {4, 2}, {3, 3}, {0, 0}, {2, 2}, .output = {1, 1}),
        CONV("once it is dilated", 2, 3, 4, {4, 4}, {3, 3}, .dilation = {2, 1}, .output = {1, 2}),
    };
    EACH(ConvShape, shape, SHAPES) {
        const Conv *conv = conv_make(shape, NCHW, FORWARD, SMALL_INTEGERS);
        int rank = -1, l[4] = {-1, -1, -1, -1};
        CHECK_REFUSED(miopenGetConvolutionNdForwardOutputDim(conv->desc, conv->x->desc, conv->w->desc, &rank, l),
                      "inputTensorDesc");
        CHECK_REFUSED(
            miopenGetConvolutionForwardOutputDim(conv->desc, conv->x->desc, conv->w->desc, l, l + 1, l + 2, l + 3),
            "inputTensorDesc");
        CHECK((rank & l[0] & l[1] & l[2] & l[3]) == -1, "a refused query wrote a length");
        CHECK_REFUSED(conv_run(conv, 0, 1, 0, NULL), "xDesc");
        CHECK_UNCHANGED(conv->y);
    }
}

static void a_transposed_run_needs_no_output_padding(void) {
    const ConvShape shape =
        CONV("transposed", 2, 3, 4, {5, 4}, {3, 3}, {1, 0}, {2, 3}, .transposed = true, .output_pad = {1, 2});
    const Conv *conv = conv_make(&shape, NCHW, FORWARD, RANDOM_REALS);
    CHECK_OK(miopenSetTransposeConvOutputPadding(conv->desc, 2, 0));
    CHECK_REFUSED(conv_run(conv, 0, 1, 0, NULL), "convDesc");
    CHECK_OK(miopenSetTransposeConvOutputPadding(conv->desc, 0, 0));
    CHECK_OK(conv_run(conv, 0, 1, 0, NULL));
    CHECK_TENSOR(conv->y, conv_reference(conv));
}

static const Expected *exact(const Conv *conv) {
    return conv_expected(conv, conv_reference(conv), SMALL_INTEGERS, FALLBACK_ID);
}

static void a_weight_gradient_may_be_float(void) {
    static const ConvShape SHAPES[] = {
        CONV("dense", 4, 16, 24, {12, 12}, {3, 3}, {1, 1}),
        CONV("depthwise", 4, 16, 16, {12, 12}, {3, 3}, {1, 1}, .groups = 16),
        CONV("transposed", 2, 3, 4, {5, 4}, {3, 3}, {1, 0}, {2, 3}, .transposed = true),
    };
    EACH(ConvShape, shape, SHAPES) {
        const ConvFormat format =
            FORMAT(shape->groups ? miopenHalf : miopenBFloat16, shape->groups ? PACKED : CHANNELS_LAST);
        Conv *conv = conv_make(shape, format, BACKWARD_WEIGHTS, SMALL_INTEGERS);
        tensor_random_integers(conv->x, 1, 100);
        conv->w = conv->out = tensor_make(miopenFloat, conv->w->shape, format.w);
        CHECK(conv_check_every_solution(conv, exact(conv)) > 0, "there is no solution");
        conv->direction = FORWARD, conv->out = conv->y;
        CHECK_REFUSED(conv_run(conv, 0, 1, 0, NULL), "wDesc");
    }
}

static void the_tuning_policy_belongs_to_the_handle(void) {
    miopenTuningPolicy_t policy = miopenTuningPolicySearch;
    CHECK(!miopenGetTuningPolicy(handle, &policy) && policy == miopenTuningPolicyNone, "it starts as %d", policy);
    CHECK_OK(miopenSetTuningPolicy(handle, miopenTuningPolicyDbClean));
    CHECK_REFUSED(miopenSetTuningPolicy(handle, 6), "newValue");
    CHECK(!miopenGetTuningPolicy(handle, &policy) && policy == miopenTuningPolicyDbClean, "it is %d", policy);
    CHECK_OK(miopenSetTuningPolicy(handle, miopenTuningPolicyNone));
}

static void int8_sums_are_exact(void) {
    static const ConvShape SHAPES[] = {
        CONV("odd sizes", 2, 5, 7, {6, 7}, {3, 3}, {1, 1}, {2, 1}),
        CONV("sums beyond a float's 24 bits", 1, 301, 5, {4, 4}, {3, 3}),
        CONV("transposed", 2, 3, 4, {5, 4}, {3, 3}, {1, 0}, {2, 3}, .transposed = true),
    };
    EACH(ConvShape, shape, SHAPES) {
        Conv *conv = conv_make(shape, (ConvFormat)FORMAT(miopenInt8, PACKED), FORWARD, SMALL_INTEGERS);
        const bool is_deep = shape->c > 100;
        tensor_random_integers(conv->x, -128, is_deep ? -100 : 127);
        tensor_random_integers(conv->w, is_deep ? 100 : -128, 127);
        CHECK_OK(conv_run(conv, 0, 1, 0, conv_workspace(conv)));
        CHECK_TENSOR(conv->y, exact(conv));
        conv->y = conv->out = tensor_make(miopenFloat, conv->y->shape, PACKED);
        CHECK_OK(conv_run(conv, 0, 1, 0, NULL));
        CHECK_TENSOR(conv->y, exact(conv));
        conv->direction = BACKWARD_DATA, conv->out = conv->x;
        CHECK_REFUSED(conv_run(conv, 0, 1, 0, NULL), "dxDesc");
    }
}

// The loops for tensor cores take channels in pairs, and keep their sums as integers.
static void int8_in_every_solver(void) {
    static const ConvShape SHAPES[] = {
        CONV("sums beyond a float's 24 bits", 2, 176, 72, {5, 6}, {3, 3}, {1, 1}),
        CONV("groups, and odd outputs", 1, 32, 14, {6, 7}, {3, 3}, {1, 0}, {2, 1}, .groups = 2),
    };
    static const ConvFormat FORMATS[] = {FORMAT(miopenInt8, CHANNELS_LAST), FORMAT(miopenInt8, PACKED)};
    EACH(ConvShape, shape, SHAPES)
        EACH(ConvFormat, format, FORMATS) {
            Conv *conv = conv_make(shape, *format, FORWARD, SMALL_INTEGERS);
            tensor_random_integers(conv->x, -128, shape->groups ? 127 : -100);
            tensor_random_integers(conv->w, shape->groups ? -128 : 100, 127);
            CHECK(conv_check_every_solution(conv, exact(conv)) > 0, "no solver takes it");
            if (format != FORMATS) continue;
            conv->y = conv->out = tensor_make(miopenFloat, conv->y->shape, CHANNELS_LAST);
            conv_check_every_solution(conv, exact(conv));
        }
}

// The same values in a buffer whose channels lie in vectors of `width`: a tensor of N, C / width, width, H, W.
static Tensor *in_vectors(const Tensor *plain, miopenDataType_t type, miopenTensorLayout_t layout, int width) {
    const int *l = plain->shape.lengths, n = l[0], c = l[1] / width, h = l[2], w = l[3];
    const int batch_first[] = {c * h * w * width, h * w * width, 1, w * width, width};
    const int batch_last[] = {width, h * w * n * width, 1, w * n * width, n * width};
    const bool is_last = layout == miopenTensorCHWN || layout == miopenTensorCHWNc4 || layout == miopenTensorCHWNc8;
    Tensor *tensor = tensor_make_strided(type, (Shape)SHAPE(n, c, width, h, w), is_last ? batch_last : batch_first);
    memcpy(tensor->values, plain->values, plain->count * sizeof(double));
    CHECK_OK(miopenSetNdTensorDescriptorWithLayout(tensor->desc, type, layout, l, 4));
    return tensor_upload(tensor);
}

static void vector_layouts(void) {
    static const struct {
        miopenTensorLayout_t data, weights;
        int width;
    } LAYOUTS[] = {{miopenTensorCHWN, miopenTensorCHWN, 1},
                   {miopenTensorNCHWc4, miopenTensorCHWNc4, 4},
                   {miopenTensorCHWNc8, miopenTensorNCHWc8, 8}};
    for (size_t i = 0; i < COUNT(LAYOUTS); i++)
        EACH_DIRECTION(direction) {
            Conv *conv = conv_make(&PLAIN, NCHW, direction, SMALL_INTEGERS);
            const Expected *want = conv_expected(conv, conv_reference(conv), SMALL_INTEGERS, WINOGRAD_ID);
            const int width = LAYOUTS[i].width;
            test_case("%s, vectors of %d", conv->text, width);
            conv->x = in_vectors(conv->x, miopenFloat, LAYOUTS[i].data, width);
            conv->w = in_vectors(conv->w, miopenFloat, LAYOUTS[i].weights, width);
            conv->y = in_vectors(conv->y, miopenFloat, LAYOUTS[i].data, width);
            conv->out = direction == FORWARD ? conv->y : direction == BACKWARD_DATA ? conv->x : conv->w;
            CHECK_OK(conv_run(conv, 0, 1, 0, NULL));
            CHECK_TENSOR(conv->out, want);
            int n, k, h, w;
            CHECK_OK(miopenGetConvolutionForwardOutputDim(conv->desc, conv->x->desc, conv->w->desc, &n, &k, &h, &w));
            CHECK(n == 2 && k == 16 / width && h == 5 && w == 6, "the output is %d x %d x %d x %d", n, k, h, w);
        }
}

static void int8x4(void) {
    Conv *conv = conv_make(&PLAIN, (ConvFormat)FORMAT(miopenInt8, PACKED), FORWARD, SMALL_INTEGERS);
    const Expected *want = exact(conv);
    conv->x = in_vectors(conv->x, miopenInt8x4, miopenTensorNCHW, 4);
    conv->w = in_vectors(conv->w, miopenInt8x4, miopenTensorNCHW, 4);
    CHECK_OK(conv_run(conv, 0, 1, 0, NULL));
    CHECK_TENSOR(conv->y, want);
    const ConvShape odd = CONV("channels that do not come in fours", 1, 6, 4, {3, 3}, {1, 1});
    CHECK_REFUSED(
        conv_run(conv_make(&odd, (ConvFormat)FORMAT(miopenInt8x4, PACKED), FORWARD, SMALL_INTEGERS), 0, 1, 0, NULL),
        "xDesc");
}

static void any_algorithm_of_the_direction_runs(void) {
    static const char *const VALUES[] = {"012356", "012345", "0135"};
    EACH_DIRECTION(direction)
        for (int algorithm = -1; algorithm <= 7; algorithm++) {
            const Conv *conv = conv_make(&PLAIN, NCHW, direction, RANDOM_REALS);
            if (!strchr(VALUES[direction], '0' + algorithm))
                CHECK_REFUSED(conv_run(conv, algorithm, 1, 0, NULL), "algo");
            else if (CHECK_OK(conv_run(conv, algorithm, 1, 0, NULL))) CHECK_TENSOR(conv->out, conv_reference(conv));
        }
}

static void immediate_mode_lists_and_compiles(void) {
    EACH_DIRECTION(direction) {
        const Conv *conv = conv_make(&PLAIN, NCHW, direction, RANDOM_REALS);
        miopenConvSolution_t all[MOST_SOLUTIONS], first[2] = {0};
        size_t count = 0, listed = 0, bytes, most_bytes = conv_workspace(conv)->bytes;
        CHECK_OK(conv_solution_count(conv, &count));
        CHECK_OK(conv_solutions(conv, MOST_SOLUTIONS, &listed, all));
        if (!CHECK(count >= 2 && listed == count, "%zu are counted and %zu listed", count, listed)) continue;
        CHECK(!strcmp(solver_name(all[count - 1].solution_id), "ConvDirectFallback"), "the fallback is not last");
        CHECK(most_bytes <= 2 * (conv->x->buffer->bytes + conv->w->buffer->bytes + conv->y->buffer->bytes),
              "a large workspace");
        for (size_t i = 0; i < count; i++) {
            CHECK(all[i].time > 0 && all[i].time >= all[i ? i - 1 : 0].time, "time %zu is %g", i, all[i].time);
            CHECK_OK(conv_solution_workspace_size(conv, all[i].solution_id, &bytes));
            CHECK(bytes == all[i].workspace_size && bytes <= most_bytes, "the workspace sizes disagree");
        }
        CHECK_OK(conv_solutions(conv, 1, NULL, first));
        CHECK(first[0].solution_id == all[0].solution_id && !first[1].solution_id, "one was requested");
        CHECK_OK(conv_solutions(conv, 1, &listed, NULL));
        CHECK_EQUAL(listed, 1);
        CHECK_OK(conv_compile(conv, all[0].solution_id));

        // None, unknown, and the 16-bit tensor cores.
        static const uint64_t BAD_IDS[] = {0, UINT64_MAX, 4};
        EACH(uint64_t, id, BAD_IDS) {
            CHECK_REFUSED(conv_solution_workspace_size(conv, *id, &bytes), "solution_id");
            CHECK_REFUSED(conv_compile(conv, *id), "solution_id");
            CHECK_REFUSED(conv_immediate(conv, *id, NULL), "solution_id");
        }
        CHECK_UNCHANGED(conv->out);
    }
    const char *name;
    CHECK_REFUSED(miopenExtGetSolverName(0, &name), "solverId");
}

static void check_refused_everywhere(Conv conv, const char *argument) {
    size_t size;
    int count;
    miopenConvAlgoPerf_t result;
    conv.out = conv.y;
    CHECK_REFUSED(conv_workspace_size(&conv, &size), argument);
    CHECK_REFUSED(conv_solution_count(&conv, &size), argument);
    CHECK_REFUSED(conv_find(&conv, 1, &count, &result, NULL, false), argument);
    CHECK_REFUSED(conv_run(&conv, 0, 1, 0, NULL), argument);
    CHECK_UNCHANGED(conv.y);
}

static void refusals(void) {
    const Conv good = *conv_make(&PLAIN, NCHW, FORWARD, RANDOM_REALS);
    Conv bad;
#define WITH(field, type, ...) (bad = good, bad.field = tensor_make(type, (Shape)SHAPE(__VA_ARGS__), PACKED), bad)
    check_refused_everywhere(WITH(y, miopenFloat, 2, 16, 5, 5), "yDesc");
    check_refused_everywhere(WITH(y, miopenFloat, 3, 16, 5, 6), "yDesc");
    check_refused_everywhere(WITH(y, miopenFloat, 2, 16, 30), "yDesc");
    check_refused_everywhere(WITH(y, miopenHalf, 2, 16, 5, 6), "yDesc");
    check_refused_everywhere(WITH(x, miopenFloat, 2, 7, 5, 6), "xDesc");
    check_refused_everywhere(WITH(x, miopenFloat, 2, 8, 1, 5, 6), "xDesc");
    check_refused_everywhere(WITH(x, miopenDouble, 2, 8, 5, 6), "xDesc");
    check_refused_everywhere(WITH(w, miopenHalf, 16, 8, 3, 3), "wDesc");

    bad = WITH(x, miopenFloat, 2, 8, 5, 6);
    bad.x->mem = buffer_make(16)->mem;
    CHECK_REFUSED(conv_run(&bad, 0, 1, 0, NULL), "x");
    Buffer overstated = *buffer_make(16);
    overstated.bytes = 1 << 20;
    CHECK_REFUSED(conv_run(&good, 0, 1, 0, &overstated), "workSpace");
    int count;
    miopenConvAlgoPerf_t result;
    CHECK_REFUSED(conv_find(&good, 0, &count, &result, NULL, false), "requestAlgoCount");
    CHECK_REFUSED(conv_find(&good, 1, NULL, &result, NULL, false), "returnedAlgoCount");
    CHECK_REFUSED(conv_find(&good, 1, &count, NULL, NULL, false), "perfResults");
    CHECK_OK(miopenSetConvolutionGroupCount(good.desc, 3));
    check_refused_everywhere(good, "wDesc");
    CHECK_OK(miopenSetConvolutionGroupCount(good.desc, 2));
    check_refused_everywhere(good, "xDesc");
}

TEST_MAIN(TEST(a_weight_gradient_may_be_float), TEST(the_tuning_policy_belongs_to_the_handle),
          TEST(descriptor_reads_back), TEST(attributes), TEST(output_lengths),
          TEST(a_convolution_with_no_output_is_refused),

          TEST(a_transposed_run_needs_no_output_padding), TEST(int8_sums_are_exact), TEST(int8_in_every_solver),
          TEST(vector_layouts), TEST(int8x4), TEST(any_algorithm_of_the_direction_runs),
          TEST(immediate_mode_lists_and_compiles), TEST(refusals))
