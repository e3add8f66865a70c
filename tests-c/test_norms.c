// Layer, RMS and group norm, and batch norm with what is fused to it.
#include "activation.h"
#include "groups.h"
#include "special.h"

#define EPSILON 1e-5f

typedef enum { LAYER, ADD_LAYER, RMS, GROUP, BATCH, BATCH_ADD } Kind;

typedef struct {
    const char *name;
    Kind kind;
    miopenDataType_t type;
    Shape shape;
    int number;  // the first axis of a row, or the groups
    Arrangement arrangement;
    miopenActivationMode_t activation;
    bool has_no_parameters, parameters_like_data, in_place;
    double offset;
} Case;

static const Case CASES[] = {
    {"rows of 768", LAYER, miopenFloat, SHAPE(3, 23, 768), .number = 2},
    {"rows of 96", LAYER, miopenBFloat16, SHAPE(1500, 96), 1, .in_place = true},
    {"long rows of two axes", LAYER, miopenHalf, SHAPE(3, 130, 264), 1, .parameters_like_data = true},
    {"odd rows with gaps", LAYER, miopenFloat, SHAPE(4, 5, 37), 2, GAPPED, .has_no_parameters = true, .offset = 1e4},
    {"a sum", ADD_LAYER, miopenHalf, SHAPE(40, 384), 1, .in_place = true},
    {"RMS", RMS, miopenBFloat16, SHAPE(2, 9, 4096), 2, .parameters_like_data = true},
    {"groups", GROUP, miopenFloat, SHAPE(2, 12, 20, 28), 4, .offset = 1e3},
    {"groups, channels last", GROUP, miopenHalf, SHAPE(2, 320, 9, 7), 32, CHANNELS_LAST,
     .activation = miopenExtActivationSILU},
    {"groups in parts", GROUP, miopenFloat, SHAPE(1, 6, 150, 160), 2, .offset = 50},
    {"groups in parts, channels last", GROUP, miopenBFloat16, SHAPE(2, 24, 70, 61), 4, .arrangement = CHANNELS_LAST},
    {"instances", GROUP, miopenBFloat16, SHAPE(3, 5, 49), 5, .has_no_parameters = true, .in_place = true},
    {"with ReLU", BATCH, miopenHalf, SHAPE(4, 24, 9, 9), 0, CHANNELS_LAST, .activation = miopenActivationRELU},
    {"rank 2", BATCH, miopenFloat, SHAPE(33, 20), .activation = miopenExtActivationHARDSWISH},
    {"a residual block's end", BATCH_ADD, miopenBFloat16, SHAPE(4, 64, 14, 14), 0, CHANNELS_LAST,
     .activation = miopenActivationRELU},
    {"a residual block's end in parts", BATCH_ADD, miopenHalf, SHAPE(3, 16, 61, 70), 0, CHANNELS_LAST,
     .activation = miopenActivationRELU, .in_place = true, .offset = 20},
    {"rank 3", BATCH_ADD, miopenFloat, SHAPE(5, 6, 40), .activation = miopenExtActivationGELU},
    {"no rows", LAYER, miopenFloat, SHAPE(0, 8), .number = 1},
    {"no images", GROUP, miopenFloat, SHAPE(0, 8, 3, 3), .number = 2},
};

typedef struct {
    const Case *c;
    Function function;
    Tensor *x, *second, *weight, *bias, *mean, *rstd;
    Groups rows;  // which share their statistics
    size_t run;   // of neighbouring elements that share a parameter
    Shape parameters;
} Norm;

static size_t product(Shape shape, int first, int end) {
    return first < end ? (size_t)shape.lengths[first] * product(shape, first + 1, end) : 1;
}

static Tensor *small(const Norm *n, Shape shape) {
    return tensor_make(n->c->parameters_like_data ? n->c->type : miopenFloat, shape, PACKED);
}

static Tensor *data(const Case *c) { return tensor_make(c->type, c->shape, c->arrangement); }

static Norm norm_make(const Case *c) {
    test_case("%s", c->name);
    Norm n = {
        c, {c->activation, 0.25, 1.5, 0}, .x = with_special(tensor_random(data(c), c->offset - 1, c->offset + 2))};
    if (c->kind == ADD_LAYER || c->kind == BATCH_ADD) n.second = sometimes_special(tensor_random(data(c), -1, 1));
    const int rank = c->shape.rank, axis = c->kind < GROUP ? c->number : 1;
    Tensor flat = *n.x;
    const int rows = (int)product(c->shape, 0, axis) * (c->kind == GROUP ? c->number : 1);
    flat.shape = (Shape)SHAPE(rows, rows ? (int)n.x->count / rows : 0);
    n.rows = c->kind >= BATCH ? groups_make(n.x, ~2u) : groups_make(&flat, 2);
    n.run = c->kind < GROUP ? 1 : product(c->shape, 2, rank);
    n.parameters =
        c->kind >= BATCH ? n.rows.shape : (Shape)SHAPE((int)product(c->shape, axis, c->kind == GROUP ? 2 : rank));
    if (!c->has_no_parameters) n.weight = tensor_random(small(&n, n.parameters), -2, 2);
    if (!c->has_no_parameters && c->kind != RMS) n.bias = tensor_random(small(&n, n.parameters), -1, 1);
    n.mean = c->kind == RMS ? NULL : small(&n, n.rows.shape), n.rstd = small(&n, n.rows.shape);
    return n;
}

static size_t parameter_of(const Norm *n, size_t i) {
    return i / n->run % product(n->parameters, 0, n->parameters.rank);
}
static Expected weight_of(const Norm *n, size_t i) {
    return exactly(n->weight ? n->weight->values[parameter_of(n, i)] : 1);
}

// The activation's input. The scale and the weight may be multiplied first, which rounds as often.
static Expected affine(const Norm *n, size_t i, Expected unit) {
    const Expected z = plus(times(unit, weight_of(n, i)), exactly(n->bias ? n->bias->values[parameter_of(n, i)] : 0));
    return plus(z, exactly(n->c->kind == BATCH_ADD ? n->second->values[i] : 0));
}

static miopenNormMode_t mode_of(const Norm *n) {
    return (miopenNormMode_t)(2 * (n->c->kind <= RMS ? n->c->kind : 0) + !n->c->has_no_parameters);
}

static miopenStatus_t forward(const Norm *n, const Tensor *y) {
    const int number = n->c->number;
    const miopenActivationDescriptor_t activation = activation_make(&n->function);
    float one = 1, zero = 0;
#define INPUTS PAIR(n->weight), PAIR(n->bias)
#define OUTPUTS PAIR(y), PAIR(n->mean), PAIR(n->rstd)
#define STATISTICS 0.1, NULL, NULL, EPSILON, n->mean->mem, n->rstd->mem
#define DESCRIPTORS n->weight->desc, n->bias->desc, n->mean->desc, n->rstd->desc
    switch (n->c->kind) {
        case LAYER: return miopenLayerNormForward(handle, mode_of(n), PAIR(n->x), INPUTS, EPSILON, number, OUTPUTS);
        case ADD_LAYER:
            return miopenAddLayerNormForward(handle, mode_of(n), PAIR(n->x), PAIR(n->second), INPUTS, EPSILON, number,
                                             OUTPUTS);
        case RMS:
            return miopenT5LayerNormForward(handle, mode_of(n), PAIR(n->x), PAIR(n->weight), EPSILON, PAIR(y),
                                            PAIR(n->rstd));
        case GROUP:
            if (!n->c->activation)
                return miopenGroupNormForward(handle, mode_of(n), PAIR(n->x), INPUTS, (uint64_t)number, EPSILON,
                                              OUTPUTS);
            return miopenExtGroupNormForward(handle, activation, PAIR(n->x), INPUTS, (uint64_t)number, EPSILON,
                                             OUTPUTS);
        case BATCH:
            if (!n->c->activation)
                return miopenBatchNormalizationForwardTraining_V2(handle, miopenBNSpatial, &one, &zero, PAIR(n->x),
                                                                  PAIR(y), DESCRIPTORS, n->weight->mem, n->bias->mem,
                                                                  STATISTICS);
            return miopenBatchNormForwardTrainingActivation(handle, miopenBNSpatial, &one, &zero, PAIR(n->x), PAIR(y),
                                                            DESCRIPTORS, n->weight->mem, n->bias->mem, STATISTICS,
                                                            activation);
        default:
            return miopenExtBatchNormAddForward(handle, miopenBNSpatial, activation, PAIR(n->x), PAIR(n->second),
                                                PAIR(y), PAIR(n->weight), n->bias->mem, STATISTICS);
    }
}

static miopenStatus_t backward(const Norm *n, const Tensor *y, const Tensor *dy, const Tensor *dx, const Tensor *dz,
                               const Tensor *dw, const Tensor *db) {
    const miopenActivationDescriptor_t activation = activation_make(&n->function);
#define SAVED PAIR(n->mean), PAIR(n->rstd)
#define RESULTS dw->mem, db->mem, EPSILON, n->mean->mem, n->rstd->mem
#define BATCH_START \
    handle, miopenBNSpatial, &ONE, &ZERO, &ONE, &ZERO, PAIR(n->x), PAIR(dy), PAIR(dx), DESCRIPTORS, n->weight->mem
    switch (n->c->kind) {
        case LAYER:
            return miopenLayerNormBackward(handle, mode_of(n), NULL, 0, PAIR(dy), PAIR(n->x), PAIR(n->weight), SAVED,
                                           n->c->number, PAIR(dx), PAIR(dw), PAIR(db));
        case RMS:
            return miopenT5LayerNormBackward(handle, mode_of(n), NULL, 0, PAIR(dy), PAIR(n->x), PAIR(n->weight),
                                             PAIR(n->rstd), PAIR(dx), PAIR(dw));
        case GROUP:
            return miopenExtGroupNormBackward(handle, activation, PAIR(dy), PAIR(n->x), INPUTS, SAVED,
                                              (uint64_t)n->c->number, PAIR(dx), PAIR(dw), PAIR(db));
        case BATCH:
            if (!n->c->activation) return miopenBatchNormalizationBackward_V2(BATCH_START, RESULTS);
            return miopenBatchNormBackwardActivation(BATCH_START, n->bias->mem, RESULTS, activation);
        default:
            return miopenExtBatchNormAddBackward(handle, miopenBNSpatial, activation, PAIR(n->x), PAIR(n->second),
                                                 PAIR(y), PAIR(dy), PAIR(dx), PAIR(dz), PAIR(n->weight), n->bias->mem,
                                                 RESULTS);
    }
}

static Expected inverse_root(Expected variance) {
    return over(exactly(1), through(sqrt, plus(variance, exactly(EPSILON)), 6));
}

static void check_forward(const Norm *n, const Tensor *y) {
    Tensor sum = *n->x;
    sum.values = test_alloc(sum.count, sizeof(double));
    for (size_t i = 0; i < sum.count; i++)
        sum.values[i] = (float)(n->x->values[i] + (n->c->kind == ADD_LAYER ? n->second->values[i] : 0));
    Expected *want = expected_make(y), *means = expected_make(n->rstd), *rstds = expected_make(n->rstd);
    for (size_t row = 0; row < n->rows.count; row++) {
        Moments moments = {{0, 0}, {0, 0}};
        if (n->mean) moments = group_moments(&sum, n->rows, row);
        else
            EACH_MEMBER(i, n->rows, row)
                accumulate(&moments.variance, exactly(sum.values[i] * sum.values[i] / (double)n->rows.size),
                           n->rows.size);
        means[row] = moments.mean, rstds[row] = inverse_root(moments.variance);
        EACH_MEMBER(i, n->rows, row)
            want[i] =
                activated(&n->function, affine(n, i, times(minus(exactly(sum.values[i]), means[row]), rstds[row])));
    }
    CHECK_OK(forward(n, y));
    CHECK_LOOSELY(y, want);
    CHECK_LOOSELY(n->rstd, rstds);
    if (n->mean) CHECK_LOOSELY(n->mean, means);
}

static void check_backward(const Norm *n, const Tensor *y) {
    const Tensor *dy = sometimes_special(tensor_random(data(n->c), -1, 2)), *dx = n->c->in_place ? dy : data(n->c);
    const Tensor *dz = data(n->c), *dw = small(n, n->parameters), *db = small(n, n->parameters);
    const double *means = n->mean ? tensor_read(n->mean) : NULL, *rstds = tensor_read(n->rstd), *ys = tensor_read(y);
    Expected *want = expected_make(dx), *passed = expected_make(dx), *units = expected_make(dx),
             *weights = expected_make(dw), *biases = expected_make(db);
    for (size_t row = 0; row < n->rows.count; row++) {
        Expected plain = {0, 0}, along = {0, 0};
        const Expected size = exactly((double)n->rows.size), rstd = exactly(rstds[row]);
        EACH_MEMBER(i, n->rows, row) {
            units[i] = times(minus(exactly(n->x->values[i]), exactly(means ? means[row] : 0)), rstd);
            const bool reads_y = n->c->kind == BATCH_ADD && n->c->activation == miopenActivationRELU;
            passed[i] =
                activation_gradient(&n->function, reads_y ? exactly(ys[i]) : affine(n, i, units[i]), dy->values[i]);
            const Expected weighted = times(passed[i], weight_of(n, i));
            if (means) accumulate(&plain, over(weighted, size), n->rows.size);
            accumulate(&along, over(times(weighted, units[i]), size), n->rows.size);
            accumulate(weights + parameter_of(n, i), times(passed[i], units[i]), dx->count / dw->count);
            accumulate(biases + parameter_of(n, i), passed[i], dx->count / dw->count);
        }
        EACH_MEMBER(i, n->rows, row)
            want[i] = minus(minus(times(times(passed[i], weight_of(n, i)), rstd), times(plain, rstd)),
                            times(times(units[i], along), rstd));
    }
    CHECK_OK(backward(n, y, dy, dx, dz, n->weight ? dw : NULL, n->bias ? db : NULL));
    CHECK_LOOSELY(dx, want);
    if (n->c->kind == BATCH_ADD) CHECK_LOOSELY(dz, passed);
    if (n->weight) CHECK_LOOSELY(dw, weights);
    if (n->bias) CHECK_LOOSELY(db, biases);
}

static void check_case(const Case *c) {
    const void *scope = test_scope();
    const Norm n = norm_make(c);
    const Tensor *y = data(c);
    check_forward(&n, y);
    if (c->kind != ADD_LAYER) check_backward(&n, y);
    if (c->in_place) check_forward(&n, n.x);
    end_test_scope(scope);
}

static void both_directions_match_the_reference(void) {
    EACH(Case, c, CASES) check_case(c);
}
static void both_directions_with_special_values(void) { for_each_special(both_directions_match_the_reference); }

static void random_problem(void) {
    static const miopenActivationMode_t MODES[] = {miopenActivationPASTHRU, miopenActivationRELU,
                                                   miopenActivationLEAKYRELU, miopenExtActivationSILU,
                                                   miopenExtActivationGELUTANH};
    Case c = {.kind = (Kind)draw("kind", LAYER, BATCH_ADD), .type = draw_float_type()};
    c.shape = draw_shape(2, 5, 200000), c.arrangement = draw_arrangement("x");
    c.number =
        c.kind == RMS ? c.shape.rank - 1 : draw("number", 1, c.kind == GROUP ? c.shape.lengths[1] : c.shape.rank - 1);
    while (c.kind == GROUP && c.shape.lengths[1] % c.number) c.number--;
    c.activation = c.kind < GROUP ? miopenActivationPASTHRU : MODES[draw("activation", 0, COUNT(MODES) - 1)];
    c.has_no_parameters = c.kind < BATCH && draw_flag("has_no_parameters", 4);
    c.parameters_like_data = draw_flag("parameters_like_data", 3), c.in_place = draw_flag("in_place", 3);
    c.offset = draw_flag("large_mean", 4) ? 100 : 0;
    c.name = drawn();
    check_case(&c);
}

static void random_problems(void) { check_random_problems(2, random_problem); }
static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void inference_takes_four_descriptors_and_an_activation(void) {
    const Case c = {"inference",
                    BATCH,
                    miopenHalf,
                    SHAPE(3, 8, 5, 4),
                    .activation = miopenExtActivationSILU,
                    .parameters_like_data = true};
    Norm n = norm_make(&c);
    const Tensor *mean = tensor_make_random(miopenFloat, n.parameters, PACKED), *y = data(&c);
    const Tensor *variance = tensor_random(tensor_make(miopenFloat, n.parameters, PACKED), 0.5, 2);
    Expected *want = expected_make(y);
    float one = 1, zero = 0;
    for (size_t i = 0; i < y->count; i++) {
        const size_t at = parameter_of(&n, i);
        want[i] = affine(&n, i,
                         times(minus(exactly(n.x->values[i]), exactly(mean->values[at])),
                               inverse_root(exactly(variance->values[at]))));
    }
#define INFERENCE                                                                                       \
    handle, miopenBNSpatial, &one, &zero, PAIR(n.x), PAIR(y), n.weight->desc, n.bias->desc, mean->desc, \
        variance->desc, n.weight->mem, n.bias->mem, mean->mem, variance->mem, EPSILON
    CHECK_OK(miopenBatchNormalizationForwardInference_V2(INFERENCE));
    CHECK_TENSOR(y, want);
    for (size_t i = 0; i < y->count; i++) want[i] = activated(&n.function, want[i]);
    CHECK_OK(miopenBatchNormForwardInferenceActivation(INFERENCE, activation_make(&n.function)));
    CHECK_TENSOR(y, want);
}

static void refuses_bad_arguments(void) {
    use_known_sizes();
    const Tensor *odd = tensor_make(miopenFloat, (Shape)SHAPE(7), PACKED);
    for (Kind kind = LAYER; kind <= GROUP; kind++) {
        Case c = {"refusals", kind, miopenFloat, SHAPE(2, 4, 6), .number = 2};
        Norm good = norm_make(&c), n;
        const Tensor *y = data(&c);
        CHECK_REFUSED(forward(&good, odd), "yDesc");
        n = good, n.weight = (Tensor *)odd;
        CHECK_REFUSED(forward(&n, y), "weightDesc");
        n = good, n.rstd = (Tensor *)odd;
        CHECK_REFUSED(forward(&n, y), "rstdDesc");
        n = good, n.x = tensor_make(miopenInt32, c.shape, PACKED);
        CHECK_REFUSED(forward(&n, y), "xDesc");
        c.number = 3;
        if (kind != RMS) CHECK_REFUSED(forward(&good, y), kind == GROUP ? "num_groups" : "normalized_dim");
        CHECK_UNCHANGED(y);
    }
    CHECK_UNCHANGED(odd);
}

TEST_MAIN(TEST(both_directions_match_the_reference), TEST(both_directions_with_special_values), TEST(random_problems),
          TEST(random_problems_with_special_values), TEST(inference_takes_four_descriptors_and_an_activation),
          TEST(refuses_bad_arguments))
