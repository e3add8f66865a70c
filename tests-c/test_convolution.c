// The numbers that every convolution solver gives. Each case runs through every solution that is listed for it.
//   CONV_RANDOM_SHAPES=n   takes n random shapes for each of float and the 16-bit types
//   CONV_MORE_FORMATS=1    also takes the formats marked MORE, which doubles the kernels to build
//   CONV_ALL_FORMATS=1     takes every row in every type and layout
// MIOPEN_DEBUG_FIND_ONLY_SOLVER narrows the run to one solver, and skips the cases that it declines.
#include <dlfcn.h>

#include "convolution.h"

#if MIOPEN_BACKEND_OPENCL
// Stands before OpenCL's own. A solver that does not build gives way to another, which would pass in its place.
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void(CL_CALLBACK *notify)(cl_program, void *), void *data) {
    __typeof__(clBuildProgram) *real = dlsym(RTLD_NEXT, "clBuildProgram");
    const cl_int code = real(program, count, devices, options, notify, data);
    CHECK(code == CL_SUCCESS, "a kernel does not build");
    return code;
}
#endif

static const ConvFormat FLOAT_NCHW = FORMAT(miopenFloat, PACKED);

typedef struct {
    ConvShape shape;
    unsigned formats;  // in which the default run takes it
} Row;

// Bit i stands for FORMATS[i].
enum { F = 1, F_LAST = 2, F_GAPS = 4, F_MIXED = 8, H = 16, H_LAST = 32, H_GAPS = 64, B = 128, B_LAST = 256 };
enum { FLOATS = F | F_LAST | F_GAPS | F_MIXED, SIXTEEN_BIT = H | H_LAST | H_GAPS | B | B_LAST };
#define MORE(formats) ((formats) << 16)
static const ConvFormat FORMATS[] = {
    FORMAT(miopenFloat, PACKED),
    FORMAT(miopenFloat, CHANNELS_LAST),
    FORMAT(miopenFloat, GAPPED),
    {miopenFloat, CHANNELS_LAST, PACKED, GAPPED},
    FORMAT(miopenHalf, PACKED),
    FORMAT(miopenHalf, CHANNELS_LAST),
    FORMAT(miopenHalf, GAPPED),
    FORMAT(miopenBFloat16, PACKED),
    FORMAT(miopenBFloat16, CHANNELS_LAST),
};

static const Row ROWS[] = {
    {CONV("odd sizes", 3, 5, 7, {9, 11}, {3, 3}, {1, 1}), F | F_MIXED | H | MORE(F_LAST | F_GAPS | B)},
    {CONV("1-D", 2, 16, 24, {50}, {3}, {1}, {2}), F | H_LAST},
    {CONV("1-D, transposed", 2, 6, 4, {20}, {4}, {1}, {2}, .transposed = true), MORE(F | H)},
    {CONV("one element", 1, 1, 1, {1, 1}, {1, 1}), MORE(F)},
    {CONV("one past a tile edge", 1, 17, 65, {9, 9}, {3, 3}, {1, 1}), F},
    {CONV("whole vectors, 1x1", 2, 32, 64, {8, 8}, {1, 1}), F | F_LAST | B_LAST | MORE(H | H_LAST)},
    {CONV("whole vectors, 3x3", 2, 32, 64, {8, 16}, {3, 3}, {1, 1}), F | H_LAST | MORE(F_LAST | H)},
    {CONV("whole vectors, strided", 2, 16, 24, {16, 16}, {3, 3}, {1, 1}, {2, 2}), F | H | MORE(H_LAST)},
    {CONV("strided rows of a vector and a half", 4, 48, 16, {9, 13}, {3, 3}, {1, 1}, {2, 2}), F | MORE(H)},
    {CONV("multiples of 4 but not of 8", 3, 12, 20, {6, 6}, {1, 1}), F | MORE(H_LAST)},
    {CONV("past 128 on every side of the product", 3, 136, 144, {7, 7}, {3, 3}, {1, 1}), F | H_LAST},
    {CONV("past 256 in whole vectors", 2, 264, 272, {12, 12}, {1, 1}), MORE(F | H)},
    {CONV("planes that end within a box", 3, 72, 40, {12, 14}, {1, 1}), H},
    {CONV("rows longer than a tile", 2, 8, 16, {2, 264}, {1, 3}, {0, 1}), MORE(H | H_LAST)},
    {CONV("a stride skips whole vectors", 4, 32, 48, {10, 14}, {1, 1}, {0, 0}, {2, 2}), MORE(H | H_LAST)},
    {CONV("more tiles than compute units", 24, 16, 24, {40, 40}, {1, 1}), MORE(H | H_LAST)},
    {CONV("enough pixels to split the weights beforehand", 4, 72, 136, {12, 12}, {1, 1}), F | MORE(F_LAST)},
    {CONV("the same in groups, with a stride", 4, 36, 136, {24, 24}, {3, 3}, {1, 1}, {2, 2}, .groups = 2), MORE(F)},
    {CONV("deep sums over channels", 1, 1024, 16, {4, 4}, {3, 3}, {1, 1}), F | MORE(H_LAST)},
    {CONV("deep sums over pixels", 8, 8, 8, {56, 56}, {3, 3}, {1, 1}), F | MORE(H)},
    {CONV("a first layer", 2, 3, 16, {32, 32}, {7, 7}, {3, 3}, {2, 2}), F | H | MORE(H_LAST)},
    {CONV("patches, with a remainder", 5, 3, 40, {18, 27}, {8, 8}, {0, 0}, {8, 8}), F | MORE(F_LAST | H)},
    {CONV("a stride skips inputs", 2, 3, 4, {8, 8}, {1, 1}, {0, 0}, {3, 3}), F},
    {CONV("a stride leaves the last row unread", 2, 5, 3, {10, 9}, {3, 2}, {0, 0}, {2, 3}), F},
    {CONV("dilation", 2, 5, 6, {13, 11}, {3, 3}, {2, 3}, {1, 1}, {2, 3}), F},
    {CONV("dilation shares a factor with the stride", 1, 3, 5, {17, 15}, {3, 3}, {1, 2}, {2, 4}, {2, 6}), F},
    {CONV("the shortest sums for 4x4 tiles, cut on both sides", 3, 64, 65, {6, 34}, {3, 3}, {1, 1}),
     F | MORE(F_LAST | F_GAPS)},
    {CONV("whole 4x4 tiles", 9, 64, 64, {8, 8}, {3, 3}, {1, 1}), F_LAST | MORE(F)},
    {CONV("4x4 tiles with padding that crops the gradient", 4, 64, 64, {11, 9}, {3, 3}, {3, 2}), MORE(F | F_MIXED)},
    {CONV("5x5 in 2x2 tiles", 6, 24, 25, {9, 19}, {5, 5}, {2, 1}), F | MORE(F_LAST)},
    {CONV("3x3 with no padding", 2, 19, 21, {10, 7}, {3, 3}), MORE(F)},
    {CONV("3x3 with padding that crops the gradient", 3, 16, 18, {5, 18}, {3, 3}, {2, 3}), F_MIXED},
    {CONV("padding beyond the filter's reach", 1, 3, 5, {5, 5}, {3, 1}, {4, 2}), F},
    {CONV("only the first window", 2, 3, 5, {4, 4}, {3, 3}, .output = {1, 1}), F},
    {CONV("only the first window of each column", 2, 16, 16, {6, 9}, {3, 3}, {1, 1}, .output = {1}), F | MORE(H_LAST)},
    {CONV("the same, depthwise", 2, 8, 8, {9, 6}, {3, 3}, {1, 1}, .groups = 8, .output = {0, 1}), F},
    {CONV("the filter covers the input", 5, 6, 7, {5, 5}, {5, 5}), F},
    {CONV("padding and stride near 2^31", 2, 3, 5, {3, 3}, {3, 3}, {2000000000, 1}, {2000000000, 1}), F},
    {CONV("groups", 2, 15, 21, {7, 9}, {3, 3}, {1, 1}, .groups = 3), F | MORE(F_LAST)},
    {CONV("groups of four, strided", 3, 16, 24, {12, 16}, {3, 3}, {1, 1}, {2, 2}, .groups = 4),
     F | H_LAST | MORE(H | F_LAST)},
    {CONV("groups of two in 3-D", 2, 6, 3, {4, 5, 6}, {2, 3, 3}, {1, 1, 1}, .groups = 3), MORE(F)},
    {CONV("groups of whole vectors", 2, 32, 64, {8, 8}, {3, 3}, {1, 1}, .groups = 4), MORE(F | H_LAST)},
    {CONV("depthwise", 2, 24, 24, {14, 14}, {3, 3}, {1, 1}, .groups = 24), F | F_LAST | MORE(H)},
    {CONV("depthwise, strided", 3, 7, 7, {15, 13}, {3, 3}, {1, 1}, {2, 2}, .groups = 7), F},
    {CONV("depthwise with a multiplier", 2, 5, 15, {9, 9}, {5, 5}, {2, 2}, .groups = 5), F},
    {CONV("depthwise, halving whole vectors", 5, 8, 8, {20, 48}, {3, 3}, {1, 1}, {2, 2}, .groups = 8),
     B | MORE(H_LAST)},
    {CONV("depthwise on many small planes", 9, 50, 50, {7, 7}, {3, 3}, {1, 1}, .groups = 50), F},
    {CONV("depthwise, too tall to unroll", 2, 3, 3, {23, 12}, {7, 2}, {4, 1}, {2, 3}, {3, 2}, .groups = 3), F_GAPS},
    {CONV("depthwise in 3-D", 2, 4, 4, {5, 6, 8}, {3, 3, 3}, {1, 1, 1}, {2, 1, 1}, .groups = 4), MORE(F_LAST)},
    {CONV("3-D", 2, 3, 5, {5, 6, 7}, {3, 2, 3}, {1, 0, 1}, {2, 1, 2}, {1, 2, 1}), F | MORE(F_LAST)},
    {CONV("3-D in whole vectors", 1, 16, 16, {4, 8, 8}, {3, 3, 3}, {1, 1, 1}), MORE(H_LAST)},
    {CONV("transposed, cut by its padding", 1, 4, 3, {9, 9}, {1, 1}, {2, 2}, .transposed = true), F},
    {CONV("transposed, doubling", 2, 16, 8, {8, 8}, {4, 4}, {1, 1}, {2, 2}, .transposed = true), F | MORE(H_LAST)},
    {CONV("transposed in groups, with output padding", 2, 6, 9, {5, 4}, {3, 3}, {1, 0}, {2, 3}, .groups = 3,
          .transposed = true, .output_pad = {1, 2}),
     F},
    {CONV("transposed, with positions that share a window", 2, 16, 8, {3, 9}, {2, 8}, {0, 2}, {2, 4},
          .transposed = true),
     F_LAST | H_LAST},
    {CONV("transposed 3-D", 1, 3, 2, {3, 4, 5}, {2, 3, 2}, {0, 1, 0}, {2, 2, 1}, .transposed = true), F},
    {CONV("transposed, padded down to one element", 2, 3, 4, {7, 7}, {1, 1}, {3, 3}, .transposed = true), F},
};

static int number_from_environment(const char *name, int fallback) {
    const char *text = getenv(name);
    return text ? atoi(text) : fallback;
}

// A forced solver may decline a case, but not all of a test's.
static size_t solutions_listed;

static size_t list_solutions(const Conv *conv, miopenConvSolution_t *solutions) {
    size_t count = 0;
    CHECK_OK(conv_solutions(conv, MOST_SOLUTIONS, &count, solutions));
    CHECK(count > 0 || getenv("MIOPEN_DEBUG_FIND_ONLY_SOLVER"), "no solution is listed");
    solutions_listed += count;
    return count;
}

static void check_that_cases_ran(void) {
    test_case("all cases");
    CHECK(solutions_listed > 0, "the forced solver took none");
    solutions_listed = 0;
}

// Every byte of the output and of the workspace starts as 0xff.
static bool run_solution(const Conv *conv, uint64_t id, const Buffer *workspace) {
    test_case("%s, %s, workspace %zu", conv->text, solver_name(id), workspace ? workspace->bytes : 0);
    const Buffer *out = conv->out->buffer;
    buffer_write(out, memset(test_alloc(out->bytes, 1), 0xff, out->bytes));
    return CHECK_OK(conv_immediate(conv, id, workspace)) && (!workspace || CHECK_GUARDS(workspace));
}

static void check_every_solution(const Conv *conv, ConvData data) {
    const Expected *reference = conv_reference(conv);
    miopenConvSolution_t solutions[MOST_SOLUTIONS];
    const size_t count = list_solutions(conv, solutions);
    // With too little workspace any of them may run.
    uint64_t loosest = WINOGRAD_ID;
    for (size_t i = 0; i < count; i++)
        if (solutions[i].algorithm == miopenConvolutionAlgoWinograd && solutions[i].solution_id != WINOGRAD_ID)
            loosest = solutions[i].solution_id;
    const Expected *any = conv_expected(conv, reference, data, loosest);
    for (const miopenConvSolution_t *s = solutions; s < solutions + count; s++) {
        const Buffer *workspace = buffer_make(s->workspace_size);
        if (!run_solution(conv, s->solution_id, workspace)) continue;
        if (!CHECK_TENSOR(conv->out, conv_expected(conv, reference, data, s->solution_id))) continue;
        if (data == RANDOM_REALS) {
            const void *first = buffer_read(conv->out->buffer);
            run_solution(conv, s->solution_id, workspace);
            CHECK(!memcmp(first, buffer_read(conv->out->buffer), conv->out->buffer->bytes), "two runs differ");
        } else if (s->workspace_size > 0) {
            if (run_solution(conv, s->solution_id, buffer_make(s->workspace_size - 1))) CHECK_TENSOR(conv->out, any);
            if (run_solution(conv, s->solution_id, NULL)) CHECK_TENSOR(conv->out, any);
        }
    }
    if (count == 0) return;

    const Buffer *workspace = conv_workspace(conv);
    // With beta 1, a data gradient leaves alone the elements that its strides skip.
    for (float beta = conv->direction == BACKWARD_DATA ? 1 : 2; beta <= 2; beta++) {
        test_case("%s, no Find, alpha 0.5, beta %g", conv->text, beta);
        tensor_random_integers(conv->out, -9, 9);
        Expected *want = conv_expected(conv, reference, data, solutions[0].solution_id);
        CHECK_OK(conv_run(conv, 0, 0.5f, beta, workspace));
        CHECK_TENSOR(conv->out, expected_blend(want, conv->out, 0.5f, beta));
    }
    CHECK_GUARDS(workspace);
    CHECK_UNCHANGED(conv->a);
    CHECK_UNCHANGED(conv->b);
}

static void check_shape(const ConvShape *shape, ConvFormat format) {
    EACH_DIRECTION(direction)
        for (ConvData data = SMALL_INTEGERS; data <= RANDOM_REALS; data++) {
            const void *scope = test_scope();
            check_every_solution(conv_make(shape, format, direction, data), data);
            end_test_scope(scope);
        }
}

static unsigned formats_of(const Row *row) {
    if (number_from_environment("CONV_ALL_FORMATS", 0)) return FLOATS | SIXTEEN_BIT;
    return row->formats | (number_from_environment("CONV_MORE_FORMATS", 0) ? row->formats >> 16 : 0);
}

static void check_rows(unsigned formats) {
    EACH(Row, row, ROWS)
        for (size_t i = 0; i < COUNT(FORMATS); i++)
            if ((formats & formats_of(row)) >> i & 1) check_shape(&row->shape, FORMATS[i]);
    check_that_cases_ran();
}

static void rows_in_float(void) { check_rows(FLOATS); }
static void rows_in_16_bits(void) { check_rows(SIXTEEN_BIT); }

// The default run keeps to the first of the formats, which the rows have built most kernels for.
static void check_random_shapes(int default_count, size_t first_format, size_t format_count) {
    const int count = number_from_environment("CONV_RANDOM_SHAPES", default_count);
    for (int i = 0; i < count || (solutions_listed == 0 && i < 100); i++) {
        ConvShape shape = conv_draw_shape();
        putchar('\n');
        shape.name = "random";
        check_shape(&shape, FORMATS[first_format + (i < default_count ? 0 : (size_t)i % format_count)]);
    }
    check_that_cases_ran();
}

static void random_shapes_in_float(void) { check_random_shapes(6, 0, 4); }
static void random_shapes_in_16_bits(void) { check_random_shapes(1, 4, 5); }

static void poison(Tensor *tensor) {
    tensor->values[0] = INFINITY;
    tensor->values[tensor->count / 3] = NAN;
    tensor->values[tensor->count - 1] = -INFINITY;
    tensor_upload(tensor);
}

// A padded or masked lane that is multiplied by 0, and not left out, spreads these to unrelated outputs.
static void check_non_finite_inputs(const ConvShape *shape, ConvFormat format) {
    EACH_DIRECTION(direction) {
        const Conv *conv = conv_make(shape, format, direction, SMALL_INTEGERS);
        poison(conv->a);
        if (direction == BACKWARD_WEIGHTS) poison(conv->b);
        const Expected *reference = conv_reference(conv);
        miopenConvSolution_t solutions[MOST_SOLUTIONS];
        const size_t count = list_solutions(conv, solutions);
        for (const miopenConvSolution_t *s = solutions; s < solutions + count; s++)
            if (run_solution(conv, s->solution_id, buffer_make(s->workspace_size)))
                CHECK_TENSOR(conv->out, conv_expected(conv, reference, SMALL_INTEGERS, s->solution_id));
    }
}

static void check_non_finite_rows(unsigned formats) {
    EACH(Row, row, ROWS)
        for (size_t i = 0; i < COUNT(FORMATS); i++) {
            const void *scope = test_scope();
            const bool is_small = row->shape.c * row->shape.k <= 2048;
            if (is_small && (formats & formats_of(row)) >> i & 1) check_non_finite_inputs(&row->shape, FORMATS[i]);
            end_test_scope(scope);
        }
    check_that_cases_ran();
}

static void inf_and_nan_in_float(void) { check_non_finite_rows(FLOATS); }
static void inf_and_nan_in_16_bits(void) { check_non_finite_rows(SIXTEEN_BIT); }

static void empty_tensors(void) {
    static const ConvShape SHAPES[] = {
        CONV("no images", 0, 3, 4, {5, 5}, {3, 3}),
        CONV("no input channels", 2, 0, 4, {5, 5}, {3, 3}),
        CONV("no output channels", 2, 3, 0, {5, 5}, {3, 3}),
        CONV("no rows", 2, 3, 4, {0, 5}, {3, 3}, {1, 1}),
        CONV("no rows but the padding's", 2, 3, 4, {0, 5}, {3, 3}, {2, 1}),
    };
    EACH(ConvShape, shape, SHAPES)
        EACH_DIRECTION(direction) {
            const Conv *conv = conv_make(shape, FLOAT_NCHW, direction, SMALL_INTEGERS);
            miopenConvAlgoPerf_t result;
            int count = 0;
            CHECK_OK(conv_find(conv, 1, &count, &result, NULL, true));
            CHECK_EQUAL(count, 1);
            check_every_solution(conv, SMALL_INTEGERS);
        }
    check_that_cases_ran();
}

static size_t rejected(const Conv *conv, const Expected *want, const Expected *computed) {
    size_t count = 0;
    for (size_t i = 0; i < conv->out->count; i++)
        count += !expected_holds(miopenFloat, want[i], type_round(miopenFloat, computed[i].value));
    return count;
}

static void the_bound_rejects_near_misses(void) {
    static const ConvShape SHAPES[] = {
        CONV("deep sums over channels", 1, 512, 512, {3, 3}, {3, 3}, {1, 1}),
        CONV("deep sums over pixels", 32, 4, 4, {56, 56}, {3, 3}, {1, 1}),
    };
    EACH(ConvShape, shape, SHAPES)
        EACH_DIRECTION(direction) {
            const Conv *conv = conv_make(shape, FLOAT_NCHW, direction, RANDOM_REALS);
            double *dropped = &conv->a->values[conv->a->count / 2];
            *dropped = 0.5;
            const Expected *want = conv_reference(conv);
            CHECK_EQUAL(rejected(conv, want, want), 0);
            *dropped = 0;
            CHECK(rejected(conv, want, conv_reference(conv)) > 0, "sums that lack one term pass");
            *dropped = 0.5;
            // TF32 has half's 11 digits. The factor keeps these numbers clear of half's subnormal range.
            for (size_t i = 0; i < conv->a->count; i++)
                conv->a->values[i] = type_round(miopenHalf, conv->a->values[i] * 4096) / 4096;
            for (size_t i = 0; i < conv->b->count; i++)
                conv->b->values[i] = type_round(miopenHalf, conv->b->values[i] * 4096) / 4096;
            CHECK(rejected(conv, want, conv_reference(conv)) > 0, "inputs rounded to TF32 pass");
        }
}

TEST_MAIN(TEST(rows_in_float), TEST(rows_in_16_bits), TEST(random_shapes_in_float), TEST(random_shapes_in_16_bits),
          TEST(inf_and_nan_in_float), TEST(inf_and_nan_in_16_bits), TEST(empty_tensors),
          TEST(the_bound_rejects_near_misses))
