// Random convolutions whose three tensors each have any order of axes and any gaps, through every listed solution.
#include "convolution.h"

static void random_convolution(void) {
    const ConvFormat format = conv_draw_format();
    const Direction direction = (Direction)draw("direction", FORWARD, BACKWARD_WEIGHTS);
    ConvShape shape = conv_draw_shape();
    shape.name = drawn();
    const Conv *conv = conv_make(&shape, format, direction, SMALL_INTEGERS);
    const Expected *reference = conv_reference(conv);
    miopenConvSolution_t solutions[MOST_SOLUTIONS];
    size_t count = 0;
    CHECK_OK(conv_solutions(conv, MOST_SOLUTIONS, &count, solutions));
    CHECK(count > 0, "no solution is listed");
    for (const miopenConvSolution_t *s = solutions; s < solutions + count; s++) {
        test_case("%s, %s", conv->text, solver_name(s->solution_id));
        const Buffer *workspace = buffer_make(s->workspace_size);
        tensor_fill(conv->out, NAN);
        CHECK_OK(conv_immediate(conv, s->solution_id, workspace));
        CHECK_TENSOR(conv->out, conv_expected(conv, reference, SMALL_INTEGERS, s->solution_id));
        CHECK_GUARDS(workspace);
    }
}

static void random_problems(void) { check_random_problems(2, random_convolution); }

TEST_MAIN(TEST(random_problems))
