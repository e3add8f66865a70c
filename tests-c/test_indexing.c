// Concatenation, the gradient of indexing, and the reductions along one axis.
#include "arithmetic.h"
#include "groups.h"
#include "special.h"

static miopenDataType_t type;
static Arrangement arrangement;
static int axis;

static Shape draw_problem(int least_rank) {
    type = draw_float_type(), arrangement = draw_arrangement("tensors");
    const Shape shape = draw_shape(least_rank, 5, 20000);
    axis = draw("dim", 0, shape.rank - 1);
    return shape;
}

static size_t elements_from(Shape shape, int first) {
    return first < shape.rank ? (size_t)shape.lengths[first] * elements_from(shape, first + 1) : 1;
}

static Shape with_length(Shape shape, int length) { return shape.lengths[axis] = length, shape; }

static Shape without_axis(Shape shape) {
    memmove(shape.lengths + axis, shape.lengths + axis + 1, (size_t)(--shape.rank - axis) * sizeof(int));
    return shape;
}

static void cat_problem(void) {
    enum { MOST = 10 };
    const Shape shape = draw_problem(1);
    const int count = draw("inputs", 1, MOST);
    drawn();
    const Tensor *xs[MOST];
    miopenTensorDescriptor_t descs[MOST];
    const void *mems[MOST];
    int length = 0;
    for (int i = 0; i < count; i++) {
        xs[i] = with_special(
            tensor_make_random(type, with_length(shape, i % 4 == 3 ? 0 : shape.lengths[axis] + i % 2), arrangement));
        descs[i] = xs[i]->desc, mems[i] = xs[i]->mem, length += xs[i]->shape.lengths[axis];
    }
    const Tensor *y = tensor_make(type, with_length(shape, length), arrangement);
    Expected *want = expected_make(y);
    for (size_t at = 0, outer = 0; at < y->count; outer++)
        for (int i = 0; i < count; i++)
            for (size_t run = elements_from(xs[i]->shape, axis), j = 0; j < run; j++)
                want[at++].value = xs[i]->values[outer * run + j];
    CHECK_OK(miopenCatForward(handle, count, descs, mems, PAIR(y), axis));
    CHECK_TENSOR(y, want);
}

static void getitem_problem(void) {
    const Shape shape = draw_problem(1);
    const int count = draw("indices", 1, 9), axes = axis + 1 < shape.rank && draw_flag("two_axes", 2) ? 2 : 1;
    const miopenDataType_t index_type = draw_flag("64_bits", 2) ? miopenInt64 : miopenInt32;
    drawn();
    const Tensor *dx = tensor_make_random(type, shape, arrangement),
                 *error = tensor_fill(tensor_make(miopenInt32, (Shape)SHAPE(axes), PACKED), 0);
    const Tensor *dy = with_special(
        tensor_make_random(type, with_length(axes == 2 ? without_axis(shape) : shape, count), arrangement));
    const Tensor *indices[2];
    for (int i = 0; i < 2; i++) {
        const int length = shape.lengths[axis + i % axes];
        indices[i] =
            tensor_random_integers(tensor_make(index_type, (Shape)SHAPE(count), PACKED), -length, length - !!i);
    }
    Expected *want = expected_make(dx), *errors = expected_make(error);
    for (size_t i = 0; i < dx->count; i++) accumulate(want + i, exactly(dx->values[i]), (size_t)count + 1);
    const size_t run = elements_from(shape, axis + axes);
    for (size_t i = 0; i < dy->count; i++) {
        size_t place = i / run / (size_t)count;
        bool is_inside = true;
        for (int which = 0; which < axes; which++) {
            const int index = (int)indices[which]->values[i / run % (size_t)count],
                      length = shape.lengths[axis + which];
            place = place * (size_t)length + (size_t)(index < 0 ? index + length : index);
            if (index == length) is_inside = false, errors[which].value = -1;
        }
        if (is_inside) accumulate(want + place * run + i % run, exactly(dy->values[i]), (size_t)count + 1);
    }
    const miopenTensorDescriptor_t descs[] = {indices[0]->desc, indices[1]->desc};
    const void *mems[] = {indices[0]->mem, indices[1]->mem};
    size_t bytes = 1;
    CHECK_OK(miopenGetGetitemWorkspaceSize(handle, (uint32_t)axes, descs, &bytes));
    CHECK_OK(miopenGetitemBackward(handle, buffer_make(bytes)->mem, bytes, PAIR(dy), (uint32_t)axes, descs, mems,
                                   PAIR(dx), PAIR(error), (uint32_t)axes, (int32_t[]){axis, axis + 1}, 0, NULL, 0));
    CHECK_LOOSELY(dx, want);
    CHECK_TENSOR(error, errors);
}

static void a_slice_comes_before_the_indexing(void) {
    const Tensor *dx = tensor_fill(tensor_make(miopenFloat, (Shape)SHAPE(3, 5), PACKED), 0);
    const Tensor *dy = tensor_fill(tensor_make(miopenFloat, (Shape)SHAPE(2, 2), PACKED), 1);
    const Tensor *index = tensor_fill(tensor_make(miopenInt32, (Shape)SHAPE(2), PACKED), 2);
    const void *mem = index->mem;
    CHECK_OK(miopenGetitemBackward(handle, NULL, 0, PAIR(dy), 1, &index->desc, &mem, PAIR(dx), NULL, NULL, 1,
                                   (int32_t[]){0}, 1, (int32_t[]){1, 1, 5, 2}, 0));
    CHECK_TENSOR(dx, ((Expected[15]){[11] = {2, 0}, [13] = {2, 0}}));
}

static void calculation_problem(void) {
    const Shape shape = draw_problem(2);
    const bool multiplies = draw_flag("multiplies", 2), skips_nan = draw_flag("skips_nan", 2);
    drawn();
    // A product of factors near 1 stays in range in any order.
    Tensor *x = tensor_random(tensor_make(type, shape, arrangement), multiplies ? 0.99 : -2, 1.01);
    if (!multiplies) with_special(x);
    if (skips_nan) tensor_add_special(x, NANS);
    const Groups groups = groups_make(x, 1u << axis);
    const Tensor *y = tensor_make(type, without_axis(shape), PACKED);
    Expected *want = expected_make(y);
    for (size_t g = 0; g < groups.count; g++) {
        want[g].value = multiplies;
        EACH_MEMBER(i, groups, g) {
            if (skips_nan && isnan(x->values[i])) continue;
            if (multiplies) want[g] = times(want[g], exactly(x->values[i]));
            else accumulate(want + g, exactly(x->values[i]), groups.size);
        }
    }
    const miopenReduceCalculationOp_t op = multiplies ? MIOPEN_REDUCE_CALCULATION_PROD : MIOPEN_REDUCE_CALCULATION_SUM;
    size_t bytes = 1;
    CHECK_OK(miopenGetReduceCalculationWorkspaceSize(handle, x->desc, axis, op, y->desc, &bytes));
    CHECK_OK(
        miopenReduceCalculationForward(handle, skips_nan, buffer_make(bytes)->mem, bytes, PAIR(x), axis, op, PAIR(y)));
    CHECK_LOOSELY(y, want);
}

static void extreme_problem(void) {
    const Shape shape = draw_problem(2);
    const miopenReduceExtremeOp_t op = (miopenReduceExtremeOp_t)draw("op", 1, 4);
    drawn();
    const Tensor *x = with_special(tensor_random_integers(tensor_make(type, shape, arrangement), -9, 9));
    const Tensor *y = tensor_make(type, without_axis(shape), arrangement),
                 *index = tensor_make(miopenInt32, y->shape, arrangement);
    const Groups groups = groups_make(x, 1u << axis);
    Expected *want = expected_make(y), *places = expected_make(y);
    for (size_t g = 0; g < groups.count; g++)
        EACH_MEMBER(i, groups, g) {
            const double value = x->values[i], best = want[g].value;
            if (i_position == 0 || (isnan(value) ? !isnan(best) : op % 2 ? value < best : value > best))
                want[g].value = value, places[g].value = (double)i_position;
        }
    CHECK_OK(miopenReduceExtremeForward(handle, PAIR(x), axis, op, PAIR(op >= MIOPEN_REDUCE_EXTREME_MIN ? y : NULL),
                                        PAIR(index)));
    CHECK_TENSOR(y, op >= MIOPEN_REDUCE_EXTREME_MIN ? want : NULL);
    CHECK_TENSOR(index, places);
}

static int ascending(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static void kth_value_problem(void) {
    const Shape shape = draw_problem(2);
    const size_t k = (size_t)draw("k", 1, shape.lengths[axis]);
    const bool keeps = draw_flag("keeps_axis", 2);
    drawn();
    const Tensor *x = with_special(tensor_make_random(type, shape, arrangement));
    const Tensor *y = tensor_make(type, keeps ? with_length(shape, 1) : without_axis(shape), arrangement);
    const Tensor *index = tensor_make(miopenInt64, y->shape, PACKED);
    CHECK_OK(miopenKthvalueForward(handle, PAIR(x), PAIR(y), PAIR(index), k, axis, keeps));
    const Groups groups = groups_make(x, 1u << axis);
    Expected *want = expected_make(y);
    double *sorted = test_alloc(groups.size, sizeof(double)), *places = tensor_read(index);
    for (size_t g = 0; g < groups.count; g++) {
        EACH_MEMBER(i, groups, g) sorted[i_position] = x->values[i];
        qsort(sorted, groups.size, sizeof(double), ascending);
        want[g].value = sorted[k - 1];
        const bool is_inside = places[g] >= 0 && places[g] < (double)groups.size;
        if (!CHECK(is_inside &&
                       !ascending(x->values + groups.members[g * groups.size + (size_t)places[g]], sorted + k - 1),
                   "index %zu is %g", g, places[g]))
            return;
    }
    CHECK_TENSOR(y, want);
}

RANDOM_TESTS(cat, 2)
RANDOM_TESTS(getitem, 2)
RANDOM_TESTS(calculation, 3)
RANDOM_TESTS(extreme, 3)
RANDOM_TESTS(kth_value, 2)

static void refuses_bad_arguments(void) {
    use_known_sizes();
    const Tensor *x = tensor_make_random(miopenFloat, (Shape)SHAPE(3, 5), PACKED),
                 *y = tensor_make(miopenFloat, (Shape)SHAPE(3), PACKED);
    const Tensor *index = tensor_make(miopenInt64, y->shape, PACKED),
                 *wide = tensor_make(miopenFloat, (Shape)SHAPE(3, 6), PACKED);
    const void *mem = x->mem;
    CHECK_REFUSED(miopenCatForward(handle, 1, &x->desc, &mem, PAIR(wide), 1), "yDesc");
    CHECK_REFUSED(miopenCatForward(handle, 1, &x->desc, &mem, PAIR(wide), 2), "dim");
    CHECK_REFUSED(
        miopenGetitemBackward(handle, NULL, 0, PAIR(x), 0, NULL, NULL, PAIR(wide), NULL, NULL, 0, NULL, 0, NULL, 0),
        "dyDesc");
    CHECK_REFUSED(miopenKthvalueForward(handle, PAIR(x), PAIR(y), PAIR(index), 6, 1, false), "k");
    CHECK_REFUSED(
        miopenReduceCalculationForward(handle, 0, NULL, 0, PAIR(x), 0, MIOPEN_REDUCE_CALCULATION_SUM, PAIR(y)),
        "reduceDesc");
    CHECK_REFUSED(miopenReduceExtremeForward(handle, PAIR(x), 1, MIOPEN_REDUCE_EXTREME_MAX, PAIR(y), PAIR(index)),
                  "indiceDesc");
    CHECK_UNCHANGED(y);
    CHECK_UNCHANGED(wide);
}

TEST_MAIN(BOTH(cat), BOTH(getitem), TEST(a_slice_comes_before_the_indexing), BOTH(calculation), BOTH(extreme),
          BOTH(kth_value), TEST(refuses_bad_arguments))
