// GLU, PReLU, RoPE, the margin losses and upsampling.
#include "activation.h"
#include "groups.h"
#include "special.h"

static miopenDataType_t type;
static Arrangement arrangement;

static Shape draw_problem(int least_rank, int most_rank) {
    type = draw_float_type(), arrangement = draw_arrangement("tensors");
    return draw_shape(least_rank, most_rank, 20000);
}

static Tensor *output(Shape shape) { return tensor_make(type, shape, arrangement); }
static Tensor *input(Shape shape) { return sometimes_special(tensor_make_random(type, shape, arrangement)); }
static Expected at(const Tensor *tensor, size_t i) { return exactly(tensor->values[i]); }

static size_t elements_after(Shape shape, int axis) {
    return axis + 1 < shape.rank ? (size_t)shape.lengths[axis + 1] * elements_after(shape, axis + 1) : 1;
}

static Expected logistic(Expected x) { return activated(&(Function){miopenActivationLOGISTIC, 0, 0, 0}, x); }

static void glu_problem(void) {
    const Shape shape = draw_problem(1, 4);
    const int axis = draw("dim", 0, shape.rank - 1);
    drawn();
    Shape doubled = shape;
    doubled.lengths[axis] *= 2;
    const Tensor *x = input(doubled), *y = output(shape), *dy = input(shape), *dx = output(doubled);
    Expected *want = expected_make(y), *gradients = expected_make(x);
    const size_t half = elements_after(shape, axis - 1);
    for (size_t i = 0; i < y->count; i++) {
        const size_t a = i + i / half * half, b = a + half;
        const Expected gate = logistic(at(x, b));
        want[i] = times(at(x, a), gate), gradients[a] = times(at(dy, i), gate);
        gradients[b] = times(times(gradients[a], minus(exactly(1), gate)), at(x, a));
    }
    CHECK_OK(miopenGLUForward(handle, PAIR(x), PAIR(y), (uint32_t)axis));
    CHECK_LOOSELY(y, want);
    CHECK_OK(miopenGLUBackward(handle, PAIR(x), PAIR(dy), PAIR(dx), (uint32_t)axis));
    CHECK_LOOSELY(dx, gradients);
}

static void prelu_problem(void) {
    const Shape shape = draw_problem(2, 5), weights = SHAPE(draw_flag("one_weight", 3) ? 1 : shape.lengths[1]);
    const bool in_place = draw_flag("in_place", 2);
    drawn();
    const Tensor *x = input(shape), *w = tensor_make_random(type, weights, PACKED), *dy = input(shape),
                 *dw = output(weights);
    const Tensor *dx = in_place ? dy : output(shape);
    Expected *want = expected_make(x), *sums = expected_make(w);
    for (size_t i = 0; i < x->count; i++) {
        const size_t channel = i / elements_after(shape, 1) % w->count;
        want[i] = x->values[i] > 0 ? at(dy, i) : times(at(w, channel), at(dy, i));
        if (!(x->values[i] > 0)) accumulate(sums + channel, times(at(x, i), at(dy, i)), x->count / w->count);
    }
    size_t bytes = 1;
    CHECK_OK(miopenGetPReLUBackwardWorkspaceSize(handle, x->desc, w->desc, &bytes));
    CHECK_OK(
        miopenPReLUBackward(handle, buffer_make(bytes)->mem, bytes, PAIR(x), PAIR(w), PAIR(dy), PAIR(dx), PAIR(dw)));
    CHECK_LOOSELY(dx, want);
    CHECK_LOOSELY(dw, sums);
}

static void rope_problem(void) {
    Shape shape = draw_problem(2, 4), table = {.rank = draw("table_rank", 1, shape.rank)};
    const bool in_place = draw_flag("in_place", 2);
    drawn();
    shape.lengths[shape.rank - 1] *= 2;
    memcpy(table.lengths, shape.lengths + shape.rank - table.rank, (size_t)table.rank * sizeof(int));
    const Tensor *cos = input(table), *sin = input(table);
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        const Tensor *x = input(shape), *y = in_place ? x : output(shape);
        Expected *want = expected_make(x);
        for (size_t i = 0; i < x->count; i++) {
            const Expected other = times(at(x, i ^ 1), at(sin, (is_backward ? i ^ 1 : i) % sin->count));
            want[i] = ((int)(i % 2) != is_backward ? plus : minus)(times(at(x, i), at(cos, i % cos->count)), other);
        }
        CHECK_OK(
            (is_backward ? miopenRoPEBackward : miopenRoPEForward)(handle, PAIR(x), PAIR(cos), PAIR(sin), PAIR(y)));
        CHECK_LOOSELY(y, want);
    }
}

static Expected *reduced(Expected *losses, size_t count, miopenLossReductionMode_t reduction) {
    if (reduction == MIOPEN_LOSS_REDUCTION_NONE) return losses;
    Expected sum = {0, 0};
    for (size_t i = 0; i < count; i++) accumulate(&sum, losses[i], count);
    losses[0] = reduction == MIOPEN_LOSS_REDUCTION_MEAN ? over(sum, exactly((double)count)) : sum;
    return losses;
}

static void soft_margin_problem(void) {
    const Shape shape = draw_problem(1, 5), one = SHAPE(1);
    const miopenLossReductionMode_t reduction = (miopenLossReductionMode_t)draw("reduction", 0, 2);
    drawn();
    const Tensor *x = input(shape), *target = tensor_random_integers(output(shape), -1, 1), *dx = output(shape);
    const Tensor *loss = output(reduction ? one : shape), *dy = input(loss->shape);
    Expected *want = expected_make(x), *gradients = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        const Expected z = exactly(-x->values[i] * target->values[i]);
        want[i] = activated(&(Function){miopenActivationSOFTRELU, 0, 0, 0}, z);
        gradients[i] = times(times(logistic(z), exactly(-target->values[i])), at(dy, i % dy->count));
        if (reduction == MIOPEN_LOSS_REDUCTION_MEAN) gradients[i] = over(gradients[i], exactly((double)x->count));
    }
    size_t bytes = 1;
    CHECK_OK(miopenGetSoftMarginLossForwardWorkspaceSize(handle, x->desc, target->desc, loss->desc, reduction, &bytes));
    CHECK_OK(miopenSoftMarginLossForward(handle, PAIR(x), PAIR(target), PAIR(loss), reduction, buffer_make(bytes)->mem,
                                         bytes));
    CHECK_LOOSELY(loss, reduced(want, x->count, reduction));
    CHECK_OK(miopenSoftMarginLossBackward(handle, PAIR(x), PAIR(target), PAIR(dy), PAIR(dx), reduction));
    CHECK_LOOSELY(dx, gradients);
}

static void multi_margin_problem(void) {
    const Shape shape = draw_problem(2, 2), samples = SHAPE(shape.lengths[0]);
    const miopenLossReductionMode_t reduction = (miopenLossReductionMode_t)draw("reduction", 0, 2);
    const long p = draw("p", 1, 2);
    drawn();
    const size_t classes = (size_t)shape.lengths[1];
    const Tensor *x = input(shape), *w = input((Shape)SHAPE(shape.lengths[1])),
                 *loss = output(reduction ? (Shape)SHAPE(1) : samples);
    const Tensor *target = tensor_random_integers(tensor_make(miopenInt64, samples, PACKED), 0, shape.lengths[1] - 1);
    Expected *want = expected_make(target);
    for (size_t n = 0; n < target->count; n++) {
        const size_t label = (size_t)target->values[n];
        for (size_t c = 0; c < classes; c++) {
            const Expected excess = plus(minus(exactly(0.5), at(x, n * classes + label)), at(x, n * classes + c));
            const Expected hinge = activated(&(Function){miopenActivationRELU, 0, 0, 0}, excess);
            if (c != label) accumulate(want + n, p == 2 ? times(hinge, hinge) : hinge, classes);
        }
        want[n] = over(times(want[n], at(w, label)), exactly((double)classes));
    }
    size_t bytes = 1;
    CHECK_OK(miopenGetMultiMarginLossForwardWorkspaceSize(handle, x->desc, target->desc, w->desc, loss->desc, p, 0.5f,
                                                          reduction, &bytes));
    CHECK_OK(miopenMultiMarginLossForward(handle, PAIR(x), PAIR(target), PAIR(w), PAIR(loss), p, 0.5f, reduction,
                                          buffer_make(bytes)->mem, bytes));
    CHECK_LOOSELY(loss, reduced(want, target->count, reduction));
}

// The input that is the first or the second neighbour of output i, and its weight.
static size_t neighbour(miopenExtUpsampleMode_t mode, int inputs, int outputs, size_t i, int side, Expected *weight) {
    const double place = mode == miopenExtUpsampleNearest ? (double)(i * (size_t)inputs / (size_t)outputs)
                         : mode == miopenExtUpsampleBilinear
                             ? fmin(fmax(((double)i + 0.5) * inputs / outputs - 0.5, 0), inputs - 1)
                             : (double)i * (inputs - 1) / fmax(outputs - 1, 1);
    const double fraction = place - floor(place);
    *weight = (Expected){side ? fraction : 1 - fraction, fraction ? 6 * FLOAT_EPSILON : 0};
    return (size_t)place + (size_t)side;
}

static void upsample_problem(void) {
    Shape from = draw_problem(3, 4), to = from;
    const miopenExtUpsampleMode_t mode = (miopenExtUpsampleMode_t)draw("mode", 0, 2);
    const bool doubles = draw_flag("doubles", 2);
    for (int axis = 2; axis < to.rank; axis++)
        to.lengths[axis] = doubles ? 2 * from.lengths[axis] : draw("length", 1, 3 * from.lengths[axis]);
    drawn();
    const Tensor *x = input(from), *y = output(to), *dy = input(to), *dx = output(from);
    Expected *want = expected_make(y), *gradients = expected_make(x), down, across;
    const int widths[] = {from.lengths[to.rank - 1], to.lengths[to.rank - 1]};
    const int heights[] = {to.rank == 4 ? from.lengths[2] : 1, to.rank == 4 ? to.lengths[2] : 1};
    for (size_t i = 0; i < y->count; i++)
        for (int corner = 0; corner < 4; corner++) {
            const size_t line = i / (size_t)widths[1],
                         column = neighbour(mode, widths[0], widths[1], i % (size_t)widths[1], corner % 2, &across);
            const size_t row = neighbour(mode, heights[0], heights[1], line % (size_t)heights[1], corner / 2, &down);
            const size_t source = (line / (size_t)heights[1] * (size_t)heights[0] + row) * (size_t)widths[0] + column;
            if (down.value * across.value == 0) continue;
            accumulate(want + i, times(times(down, across), at(x, source)), 4);
            accumulate(gradients + source, times(times(down, across), at(dy, i)), 36);
        }
    CHECK_OK(miopenExtUpsampleForward(handle, mode, PAIR(x), PAIR(y)));
    CHECK_LOOSELY(y, want);
    CHECK_OK(miopenExtUpsampleBackward(handle, mode, PAIR(dy), PAIR(dx)));
    CHECK_LOOSELY(dx, gradients);
}

RANDOM_TESTS(glu, 2)
RANDOM_TESTS(prelu, 2)
RANDOM_TESTS(rope, 2)
RANDOM_TESTS(soft_margin, 3)
RANDOM_TESTS(multi_margin, 2)
RANDOM_TESTS(upsample, 4)

static void refuses_bad_arguments(void) {
    use_known_sizes();
    type = miopenFloat, arrangement = PACKED;
    const Tensor *x = input((Shape)SHAPE(2, 4, 3)), *y = output(x->shape), *line = output((Shape)SHAPE(3));
    CHECK_REFUSED(miopenGLUForward(handle, PAIR(x), PAIR(y), 1), "outputDesc");
    CHECK_REFUSED(miopenGLUForward(handle, PAIR(x), PAIR(y), 3), "dim");
    CHECK_REFUSED(miopenGLUForward(handle, PAIR(x), PAIR(y), 2), "inputDesc");
    CHECK_REFUSED(miopenPReLUBackward(handle, NULL, 0, PAIR(x), PAIR(line), PAIR(x), PAIR(y), NULL, NULL),
                  "weightDesc");
    CHECK_REFUSED(miopenRoPEForward(handle, PAIR(x), PAIR(line), PAIR(line), PAIR(y)), "xDesc");
    CHECK_REFUSED(miopenSoftMarginLossForward(handle, PAIR(x), PAIR(line), PAIR(y), 0, NULL, 0), "targetDesc");
    CHECK_REFUSED(miopenSoftMarginLossForward(handle, PAIR(x), PAIR(x), PAIR(y), 1, NULL, 0), "outputDesc");
    CHECK_REFUSED(miopenMultiMarginLossForward(handle, PAIR(x), PAIR(line), NULL, NULL, PAIR(y), 1, 1, 0, NULL, 0),
                  "inputDesc");
    CHECK_REFUSED(miopenExtUpsampleForward(handle, 3, PAIR(x), PAIR(y)), "mode");
    CHECK_REFUSED(miopenExtUpsampleForward(handle, 0, PAIR(x), PAIR(line)), "yDesc");
    CHECK_UNCHANGED(y);
    CHECK_UNCHANGED(line);
}

TEST_MAIN(BOTH(glu), BOTH(prelu), BOTH(rope), BOTH(soft_margin), BOTH(multi_margin), BOTH(upsample),
          TEST(refuses_bad_arguments))
