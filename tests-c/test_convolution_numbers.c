// Whatever the data and the solver, each output is as good as a direct sum of its own terms.
#include "convolution.h"
#include "special.h"

static const ConvFormat FLOAT_NCHW = FORMAT(miopenFloat, PACKED);
static const ConvShape LAYER = CONV("a ResNet layer", 1, 64, 64, {56, 56}, {3, 3}, {1, 1});
// Winograd's four methods, on few tiles, of which some overhang.
static const ConvShape TILED[] = {
    CONV("3x3", 3, 64, 64, {14, 18}, {3, 3}, {1, 1}),
    CONV("5x5", 6, 24, 25, {9, 19}, {5, 5}, {2, 1}),
    CONV("5x5, which TMA can take as halves", 4, 32, 48, {17, 15}, {5, 5}, {2, 2}),
};

static size_t winograd_solutions(const Conv *conv, miopenConvSolution_t *solutions) {
    size_t count = 0, kept = 0;
    CHECK_OK(conv_solutions(conv, MOST_SOLUTIONS, &count, solutions));
    for (size_t i = 0; i < count; i++)
        if (solutions[i].algorithm == miopenConvolutionAlgoWinograd) solutions[kept++] = solutions[i];
    CHECK(kept > 0, "Winograd is not listed");
    return kept;
}

static void check_winograd(const Conv *conv) {
    const Expected *want = conv_own_terms(conv);
    miopenConvSolution_t solutions[MOST_SOLUTIONS];
    for (size_t i = winograd_solutions(conv, solutions); i-- > 0;) {
        test_case("%s, %s", conv->text, solver_name(solutions[i].solution_id));
        const Buffer *workspace = buffer_make(solutions[i].workspace_size);
        tensor_fill(conv->out, NAN);
        CHECK_OK(conv_immediate(conv, solutions[i].solution_id, workspace));
        CHECK_TENSOR(conv->out, want);
        CHECK_GUARDS(workspace);
    }
}

#define EACH_TILED(conv)          \
    EACH(ConvShape, shape, TILED) \
        EACH_DIRECTION(direction) \
            for (const Conv *conv = conv_make(shape, FLOAT_NCHW, direction, RANDOM_REALS); conv; conv = NULL)

static void one_among(Tensor *tensor, double one, double others) {
    for (size_t i = 0; i < tensor->count; i++) tensor->values[i] = others;
    // Away from the edges of its plane.
    tensor->values[5 * tensor->shape.lengths[3] + 6] = one;
    tensor_upload(tensor);
}

static const struct {
    double one, others, weights;
} LONE_VALUES[] = {{1e6, 1e-3, 1}, {1, 0, 1}, {INFINITY, 0, 1}, {NAN, 1, 1}, {1e38, 1, 0.01}, {1e-20, 1e-30, 1}};

static void check_lone_values(const Conv *conv, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const void *scope = test_scope();
        one_among(conv->a, LONE_VALUES[i].one, LONE_VALUES[i].others);
        tensor_random(conv->b, 0.5 * LONE_VALUES[i].weights, 1.5 * LONE_VALUES[i].weights);
        check_winograd(conv);
        end_test_scope(scope);
    }
}

static void one_value_leaves_its_neighbours_alone(void) {
    check_lone_values(conv_make(&LAYER, FLOAT_NCHW, FORWARD, RANDOM_REALS), 3);
    EACH_TILED(conv) check_lone_values(conv, COUNT(LONE_VALUES));
}

// The outputs before an image's first row that is not zero must be exactly 0, and later rows must not disturb them.
static void a_causal_filter_sees_no_future(void) {
    EACH_TILED(conv) {
        if (direction == BACKWARD_WEIGHTS) continue;
        const int side = shape->filter[0], *lengths = conv->a->shape.lengths;
        for (size_t i = 0; i < conv->w->count; i++)
            if ((int)i % (side * side) > side * side / 2) conv->w->values[i] = 0;
        tensor_upload(conv->w);
        check_winograd(conv);
        for (size_t i = 0; i < conv->a->count; i++)
            conv->a->values[i] *= (int)i / lengths[3] % lengths[2] < 6 ? 1e-6 : 1;
        tensor_upload(conv->a);
        check_winograd(conv);
    }
}

static void make_faint(Tensor *tensor, double factor) {
    const int *lengths = tensor->shape.lengths;
    for (size_t i = 0; i < tensor->count; i++) {
        const int plane = (int)i / (lengths[2] * lengths[3]);
        if (plane / lengths[1] == 1 || plane % lengths[1] == 1) tensor->values[i] = (float)(factor * tensor->values[i]);
    }
    tensor_upload(tensor);
}

// Under TMA, a whole tensor is scaled into a half's range. That must serve any magnitude, and must not cost a faint
// image, channel or filter its digits.
static void halves_keep_the_digits_of_faint_parts(void) {
    static const struct {
        double a, b, faint;
    } SCALES[] = {{1e-9, 1e-3, 1}, {1e9, 1e-8, 1}, {1, 1, 1e-3}, {1, 1, 1e-5}, {1e4, 1, 1e-8}};
    EACH_DIRECTION(direction) {
        const Conv *conv = conv_make(&TILED[2], FLOAT_NCHW, direction, RANDOM_REALS);
        for (size_t i = 0; i < 2 * COUNT(SCALES); i++) {
            const void *scope = test_scope();
            tensor_random(conv->a, -SCALES[i / 2].a, SCALES[i / 2].a);
            tensor_random(conv->b, -SCALES[i / 2].b, SCALES[i / 2].b);
            make_faint(i % 2 ? conv->b : conv->a, SCALES[i / 2].faint);
            check_winograd(conv);
            end_test_scope(scope);
        }
    }
}

// Several tiles and steps of the GEMM, of which the last are partly empty.
static void halves_in_both_layouts(void) {
    static const ConvShape SHAPE = CONV("5x5", 8, 48, 144, {13, 22}, {5, 5}, {2, 2});
    static const ConvFormat FORMATS[] = {FORMAT(miopenFloat, PACKED), FORMAT(miopenFloat, CHANNELS_LAST)};
    EACH(ConvFormat, format, FORMATS)
        EACH_DIRECTION(direction) check_winograd(conv_make(&SHAPE, *format, direction, RANDOM_REALS));
}

static void special_values(void) {
    EACH_TILED(conv) {
        with_special(conv->a);
        check_winograd(conv);
    }
}

static void special_values_in_every_method(void) { for_each_special(special_values); }

// The guard decides before anything is written, so beta reads the caller's own output.
static void giving_way_keeps_alpha_and_beta(void) {
    EACH_TILED(conv)
        EACH_SPECIAL(kind) {
            tensor_add_special(tensor_random(conv->a, -1, 1), kind);
            if (direction == BACKWARD_WEIGHTS) tensor_add_special(tensor_random(conv->b, -1, 1), kind);
            tensor_random(conv->out, -1, 1);
            CHECK_OK(conv_run(conv, miopenConvolutionAlgoWinograd, 0.5f, 2, conv_workspace(conv)));
            CHECK_TENSOR(conv->out, expected_blend(conv_own_terms(conv), conv->out, 0.5f, 2));
        }
}

// One NaN makes the whole call give way. If the outputs far from it then change their last bits, it had not before.
static void winograd_runs_on_ordinary_data(void) {
    EACH_TILED(conv) {
        miopenConvSolution_t solutions[MOST_SOLUTIONS];
        for (size_t i = winograd_solutions(conv, solutions); i-- > 0;) {
            test_case("%s, %s", conv->text, solver_name(solutions[i].solution_id));
            const Buffer *workspace = buffer_make(solutions[i].workspace_size);
            tensor_random(conv->a, -1, 1);
            CHECK_OK(conv_immediate(conv, solutions[i].solution_id, workspace));
            const double *ordinary = tensor_read(conv->out);
            conv->a->values[0] = NAN;
            tensor_upload(conv->a);
            CHECK_OK(conv_immediate(conv, solutions[i].solution_id, workspace));
            const double *direct = tensor_read(conv->out);
            size_t changed = 0;
            for (size_t j = 0; j < conv->out->count; j++) changed += !isnan(direct[j]) && direct[j] != ordinary[j];
            CHECK(changed > conv->out->count / 2, "only %zu outputs changed", changed);
        }
    }
}

static void random_convolution(void) {
    const ConvFormat format = conv_draw_format();
    const Direction direction = (Direction)draw("direction", FORWARD, BACKWARD_WEIGHTS);
    ConvShape shape = conv_draw_shape();
    shape.name = drawn();
    const Conv *conv = conv_make(&shape, format, direction, RANDOM_REALS);
    with_special(conv->a);
    // A weight that is not finite may also meet the padding's zeros.
    if (direction == BACKWARD_WEIGHTS) sometimes_special(conv->b);
    else tensor_add_special(conv->w, random_int(0, 1) ? OUTLIERS : ZEROS);
    CHECK(conv_check_every_solution(conv, conv_own_terms(conv)) > 0, "no solution is listed");
}

static void random_problems(void) { check_random_problems(2, random_convolution); }
static void random_problems_with_special_values(void) { for_each_special(random_problems); }

TEST_MAIN(TEST(one_value_leaves_its_neighbours_alone), TEST(a_causal_filter_sees_no_future),
          TEST(halves_keep_the_digits_of_faint_parts), TEST(halves_in_both_layouts),
          TEST(special_values_in_every_method), TEST(giving_way_keeps_alpha_and_beta),
          TEST(winograd_runs_on_ordinary_data), TEST(random_problems_with_special_values))
