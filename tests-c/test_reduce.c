#include "groups.h"
#include "special.h"

#define OP(name) MIOPEN_REDUCE_TENSOR_##name
#define EACH_OP(op) for (miopenReduceTensorOp_t op = OP(ADD); op <= OP(NORM2); op++)

typedef struct {
    const char *name;
    Shape shape;
    unsigned axes;
    Arrangement arrangement;
    bool every_op;  // otherwise the sum alone
} Case;

static const Case CASES[] = {
    {"the last axis", SHAPE(3, 5, 44), 4, .every_op = true},
    {"the first axis", SHAPE(13, 5, 12), 1, .every_op = true},
    {"a middle axis, with odd rows", SHAPE(3, 11, 19), 2, .every_op = true},
    {"axes that are not neighbours, channels last", SHAPE(3, 20, 2, 5), 3, CHANNELS_LAST, .every_op = true},
    {"every axis, in slices", SHAPE(7, 30, 400), 7, .every_op = true},
    {"a long first axis, in slices", SHAPE(9000, 20), 1, .every_op = true},
    {"an axis of length 1", SHAPE(4, 1, 8), 2, .every_op = true},
    {"many short rows", SHAPE(700, 3), 2, .arrangement = PACKED},
    {"more columns than a tile", SHAPE(3, 2100), 1, .arrangement = PACKED},
    {"three long columns", SHAPE(70000, 3), 1, .arrangement = PACKED},
    {"rank 1", SHAPE(77), 1, .arrangement = PACKED},
    {"rank 6, alternate axes, with gaps", SHAPE(2, 3, 4, 2, 3, 5), 42, GAPPED, .every_op = true},
};

typedef struct {
    miopenReduceTensorOp_t op;
    bool propagates, has_indices, in_double, blends;
} Options;

static void release_reduction(void *desc) { miopenDestroyReduceTensorDescriptor(desc); }

static miopenReduceTensorDescriptor_t reduction_make(Options o) {
    miopenReduceTensorDescriptor_t desc;
    CHECK_OK(miopenCreateReduceTensorDescriptor(&desc));
    at_test_end(release_reduction, desc);
    CHECK_OK(miopenSetReduceTensorDescriptor(desc, o.op, o.in_double ? miopenDouble : miopenHalf, o.propagates,
                                             o.has_indices, MIOPEN_32BIT_INDICES));
    return desc;
}

static bool compares(miopenReduceTensorOp_t op) { return op == OP(MIN) || op == OP(MAX) || op == OP(AMAX); }

static Expected extreme(const Tensor *a, Groups groups, size_t g, Options o, int *index) {
    double best = o.op == OP(MIN) ? INFINITY : o.op == OP(MAX) ? -INFINITY : 0;
    bool found = false;
    EACH_MEMBER(i, groups, g) {
        const double x = o.op == OP(AMAX) ? fabs(a->values[i]) : a->values[i];
        if (isnan(x) ? o.propagates : !found || (o.op == OP(MIN) ? x < best : x > best))
            best = x, *index = (int)i_position, found = true;
    }
    return (Expected){best, 0};
}

static Expected accumulated(const Tensor *a, Groups groups, size_t g, miopenReduceTensorOp_t op) {
    double total = op == OP(MUL), magnitude = 0;
    bool whole = true;
    EACH_MEMBER(i, groups, g) {
        const double x = a->values[i], term = op == OP(NORM1) ? fabs(x) : op == OP(NORM2) ? x * x : x;
        total = op == OP(MUL) ? total * x : total + term;
        magnitude += fabs(term), whole &= x == rint(x);
    }
    // Sums of small integers are exact.
    const double error = whole && magnitude < 0x1p24 ? 0 : sum_error(groups.size), size = (double)groups.size;
    switch (op) {
        case OP(MUL): return (Expected){total, 2 * error * fabs(total)};
        case OP(AVG): return (Expected){total / size, (error * magnitude + 5 * FLOAT_EPSILON * fabs(total)) / size};
        case OP(NORM2): return (Expected){sqrt(total), (error + 6 * FLOAT_EPSILON) * sqrt(total)};
        default: return (Expected){total, error * magnitude};
    }
}

static void check_reduction(const Tensor *a, unsigned axes, miopenDataType_t c_type, Arrangement c_strides, Options o) {
    const Groups groups = groups_make(a, axes);
    Tensor *c = tensor_make(c_type, groups.shape, c_strides);
    if (o.blends) tensor_random(c, -1, 1);
    const miopenReduceTensorDescriptor_t desc = reduction_make(o);
    size_t index_bytes = 1, workspace_bytes = 1;
    CHECK_OK(miopenGetReductionIndicesSize(handle, desc, a->desc, c->desc, &index_bytes));
    CHECK_OK(miopenGetReductionWorkspaceSize(handle, desc, a->desc, c->desc, &workspace_bytes));
    CHECK_EQUAL(index_bytes, o.has_indices && compares(o.op) ? 4 * c->count : 0);
    CHECK_EQUAL(workspace_bytes, 0);

    const Tensor *indices = tensor_make(miopenInt32, groups.shape, PACKED);
    const float floats[] = {o.blends ? 0.5f : 1, o.blends ? 2 : 0};
    const double doubles[] = {floats[0], floats[1]};
    const bool wide = a->type == miopenDouble;
    CHECK_OK(miopenReduceTensor(handle, desc, indices->mem, index_bytes, NULL, 0, wide ? (void *)doubles : floats,
                                a->desc, a->mem, wide ? (void *)(doubles + 1) : floats + 1, c->desc, c->mem));
    Expected *want = expected_make(c), *want_indices = expected_make(c);
    for (size_t g = 0; g < groups.count; g++) {
        int index = 0;
        want[g] = compares(o.op) ? extreme(a, groups, g, o, &index) : accumulated(a, groups, g, o.op);
        want_indices[g].value = index;
    }
    expected_blend(want, c, floats[0], floats[1]);
    // Double's unit roundoff is 2^-29 of float's, and the reference then errs as much as the device.
    for (size_t g = 0; g < groups.count && (wide || o.in_double) && c_type == miopenDouble; g++)
        want[g].bound *= 0x1p-28;
    CHECK_TENSOR(c, want);
    CHECK_TENSOR(indices, index_bytes ? want_indices : NULL);
}

// A long product stays in range only if its factors are near 1.
static Tensor *randomised(Tensor *a, miopenReduceTensorOp_t op) {
    return with_special(op == OP(MUL) ? tensor_random(a, 0.98, 1.02) : tensor_random(a, -2, 1.5));
}

static void every_operation_matches_the_reference(void) {
    EACH(Case, c, CASES) {
        EACH_OP(op) {
            if (op != OP(ADD) && !c->every_op) break;
            test_case("%s, operation %d", c->name, op);
            Tensor *a = randomised(tensor_make(miopenFloat, c->shape, c->arrangement), op);
            const Options blending = {op, .propagates = true, .has_indices = true, .blends = true};
            check_reduction(a, c->axes, miopenFloat, c->arrangement, blending);
            if (op == OP(MUL)) continue;
            // Integers make sums exact, and extremes tie.
            with_special(tensor_random_integers(a, -3, 4));
            check_reduction(a, c->axes, miopenFloat, PACKED, (Options){op, .has_indices = true});
        }
    }
}

static void nan_is_skipped_or_propagated(void) {
    const Case *cases[] = {&CASES[0], &CASES[1], &CASES[4]};
    for (size_t k = 0; k < COUNT(cases); k++) {
        Tensor *a = tensor_random(tensor_make(miopenFloat, cases[k]->shape, PACKED), -2, 2);
        const Groups groups = groups_make(a, cases[k]->axes);
        for (int nan = 0; nan < 20; nan++) a->values[random_int(0, (int)a->count - 1)] = NAN;
        if (groups.count > 3) {
            EACH_MEMBER(i, groups, 1) a->values[i] = NAN;
            EACH_MEMBER(i, groups, 2) a->values[i] = i_position < 2 ? NAN : -INFINITY;
        }
        tensor_upload(a);
        EACH_OP(op) {
            for (int choice = 0; choice < 4 && op != OP(MUL); choice++) {
                test_case("%s, operation %d, choice %d", cases[k]->name, op, choice);
                const Options options = {op, .propagates = choice & 1, .has_indices = choice & 2};
                check_reduction(a, cases[k]->axes, miopenFloat, PACKED, options);
            }
        }
    }
}

static bool device_has_double(void) {
    uint64_t config = 1;
#if MIOPEN_BACKEND_OPENCL
    REQUIRE_CL(clGetDeviceInfo(device_info.device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof config, &config, NULL));
#endif
    return config != 0;
}

static void types_may_differ(void) {
    static const struct {
        miopenDataType_t a, c;
        Options options;
    } mixes[] = {
        {miopenHalf, miopenHalf, {OP(AVG), .blends = true}},
        {miopenHalf, miopenFloat, {OP(AMAX), .has_indices = true}},
        {miopenBFloat16, miopenBFloat16, {OP(NORM2), .blends = true}},
        {miopenFloat, miopenHalf, {OP(NORM1), .in_double = true}},
        {miopenFloat, miopenDouble, {OP(ADD), .in_double = true}},
        {miopenDouble, miopenDouble, {OP(NORM2), .blends = true}},
        {miopenDouble, miopenDouble, {OP(MIN), .has_indices = true}},
    };
    for (size_t k = 0; k < COUNT(mixes); k++) {
        const Tensor *a = with_special(tensor_make_random(mixes[k].a, (Shape)SHAPE(2000, 24), PACKED));
        if ((mixes[k].a == miopenDouble || mixes[k].options.in_double) && !device_has_double()) {
            const Tensor *c = tensor_make(mixes[k].c, groups_make(a, 1).shape, PACKED);
            const double scalar = 0;
            CHECK_STATUS(miopenReduceTensor(handle, reduction_make(mixes[k].options), c->mem, 96, NULL, 0, &scalar,
                                            a->desc, a->mem, &scalar, c->desc, c->mem),
                         miopenStatusNotImplemented);
            continue;
        }
        for (unsigned axes = 1; axes <= 2; axes++) {
            test_case("%s to %s, axes %u", type_name(mixes[k].a), type_name(mixes[k].c), axes);
            check_reduction(a, axes, mixes[k].c, PACKED, mixes[k].options);
        }
    }
}

static void an_empty_axis_gives_the_identity(void) {
    const Tensor *a = tensor_make(miopenFloat, (Shape)SHAPE(0, 20), PACKED);
    EACH_OP(op) {
        test_case("operation %d", op);
        check_reduction(a, 1, miopenFloat, PACKED, (Options){op, .has_indices = true});
        check_reduction(a, 2, miopenFloat, PACKED, (Options){op, .has_indices = true});
    }
}

static void the_descriptor_keeps_its_values(void) {
    const miopenReduceTensorDescriptor_t desc = reduction_make((Options){OP(AMAX), true, true, .in_double = true});
    CHECK_REFUSED(miopenSetReduceTensorDescriptor(desc, 8, miopenFloat, 0, 0, 0), "reduceTensorOp");
    CHECK_REFUSED(miopenSetReduceTensorDescriptor(desc, OP(ADD), 99, 0, 0, 0), "reduceTensorCompType");
    CHECK_REFUSED(miopenSetReduceTensorDescriptor(desc, OP(ADD), miopenFloat, 2, 0, 0), "reduceTensorNanOpt");
    CHECK_REFUSED(miopenSetReduceTensorDescriptor(desc, OP(ADD), miopenFloat, 0, 2, 0), "reduceTensorIndices");
    CHECK_REFUSED(miopenSetReduceTensorDescriptor(desc, OP(MIN), miopenFloat, 0, 1, MIOPEN_64BIT_INDICES),
                  "reduceTensorIndicesType");
    miopenReduceTensorOp_t op = OP(ADD);
    miopenDataType_t type;
    miopenNanPropagation_t nans;
    miopenReduceTensorIndices_t indices;
    miopenIndicesType_t width;
    CHECK_REFUSED(miopenGetReduceTensorDescriptor(desc, &op, &type, &nans, &indices, NULL), "reduceTensorIndicesType");
    CHECK_EQUAL(op, OP(ADD));
    CHECK_OK(miopenGetReduceTensorDescriptor(desc, &op, &type, &nans, &indices, &width));
    CHECK_EQUAL(op, OP(AMAX));
    CHECK_EQUAL(type, miopenDouble);
    CHECK_EQUAL(nans, MIOPEN_PROPAGATE_NAN);
    CHECK_EQUAL(indices, OP(FLATTENED_INDICES));
    CHECK_EQUAL(width, MIOPEN_32BIT_INDICES);
    CHECK_REFUSED(miopenCreateReduceTensorDescriptor(NULL), "reduceTensorDesc");
    CHECK_OK(miopenDestroyReduceTensorDescriptor(NULL));
}

static miopenStatus_t find_largest(const Tensor *a, const Tensor *c, Memory indices, size_t index_bytes) {
    return miopenReduceTensor(handle, reduction_make((Options){OP(MAX), .has_indices = true}), indices, index_bytes,
                              NULL, 0, &ONE, a->desc, a->mem, &ZERO, c->desc, c->mem);
}

#define FLOATS(...) tensor_make(miopenFloat, (Shape)SHAPE(__VA_ARGS__), PACKED)

static void refuses_bad_arguments(void) {
    use_known_sizes();
    const Tensor *a = tensor_fill(FLOATS(4, 6), 1), *c = FLOATS(1, 6), *indices = FLOATS(6);
    const Tensor *deep = FLOATS(1, 1, 1, 1, 1, 1, 1);
    CHECK_REFUSED(find_largest(a, c, indices->mem, 23), "indicesSizeInBytes");
    CHECK_REFUSED(find_largest(a, c, NULL, 24), "indices");
    CHECK_REFUSED(find_largest(a, c, buffer_make(20)->mem, 24), "indices");
    CHECK_REFUSED(find_largest(a, FLOATS(4, 6), indices->mem, 96), "cDesc");
    CHECK_REFUSED(find_largest(a, FLOATS(1, 3), indices->mem, 24), "cDesc");
    CHECK_REFUSED(find_largest(a, FLOATS(1, 6, 1), indices->mem, 24), "cDesc");
    CHECK_REFUSED(find_largest(deep, deep, indices->mem, 24), "aDesc");
    CHECK_REFUSED(find_largest(tensor_make(miopenInt32, a->shape, PACKED), c, indices->mem, 24), "aDesc");
    const miopenReduceTensorDescriptor_t desc = reduction_make((Options){OP(MAX), .has_indices = true});
    size_t bytes = 7;
    CHECK_REFUSED(miopenGetReductionIndicesSize(handle, desc, a->desc, c->desc, NULL), "sizeInBytes");
    CHECK_REFUSED(miopenGetReductionWorkspaceSize(handle, NULL, a->desc, c->desc, &bytes), "reduceTensorDesc");
    CHECK_OK(miopenSetTensorDescriptor(deep->desc, miopenFloat, 2, (int[]){1 << 16, 1 << 16}, NULL));
    CHECK_REFUSED(miopenGetReductionIndicesSize(handle, desc, deep->desc, FLOATS(1, 1)->desc, &bytes), "aDesc");
    CHECK_EQUAL(bytes, 7);
    CHECK_UNCHANGED(c);
    CHECK_UNCHANGED(indices);
}

static void check_bias_gradient(const Tensor *dy, Shape db_shape, float alpha, float beta) {
    const Groups groups = groups_make(dy, ~2u);
    Tensor *db = tensor_make(dy->type, db_shape, GAPPED);
    if (beta != 0) tensor_random(db, -1, 1);
    Expected *want = expected_make(db);
    for (size_t g = 0; g < groups.count; g++) want[g] = accumulated(dy, groups, g, OP(ADD));
    CHECK_OK(miopenConvolutionBackwardBias(handle, &alpha, dy->desc, dy->mem, &beta, db->desc, db->mem));
    CHECK_TENSOR(db, expected_blend(want, db, alpha, beta));
}

static void a_bias_gradient_sums_all_but_the_channels(void) {
    const Shape shapes[] = {SHAPE(2, 5, 3, 4), SHAPE(6, 16, 4, 8, 32), SHAPE(0, 5, 3, 4)};
    EACH(Shape, shape, shapes) {
        EACH(miopenDataType_t, type, FLOAT_TYPES) {
            for (Arrangement arrangement = PACKED; arrangement <= GAPPED; arrangement++) {
                if (*type != miopenFloat && (arrangement == GAPPED || shape != &shapes[1])) continue;
                test_case("shape %d, %s, arrangement %d", (int)(shape - shapes), type_name(*type), arrangement);
                Tensor *dy = tensor_make(*type, *shape, arrangement);
                check_bias_gradient(tensor_random_integers(dy, -3, 3), groups_make(dy, ~2u).shape, 1, 0);
                check_bias_gradient(tensor_random(dy, -1, 1), (Shape)SHAPE(1, shape->lengths[1], 1, 1), 0.5f, 2);
            }
        }
    }
}

static void random_problem(void) {
    const bool is_bias = draw_flag("bias", 5), blends = draw_flag("blends", 2);
    const miopenDataType_t type = draw_float_type();
    const Shape shape = is_bias ? draw_shape(4, 5, 200000) : draw_shape(1, 6, 200000);
    const Arrangement a_as = draw_arrangement("a");
    Tensor *a = tensor_make(type, shape, a_as);
    if (is_bias) {
        drawn();
        check_bias_gradient(randomised(a, OP(ADD)), groups_make(a, ~2u).shape, blends ? 0.5f : 1, blends ? 2 : 0);
        return;
    }
    Options options = {(miopenReduceTensorOp_t)draw("op", OP(ADD), OP(NORM2)), .blends = blends};
    options.propagates = draw_flag("propagates", 2), options.has_indices = draw_flag("indices", 2);
    const unsigned axes = (unsigned)draw("axes", 1, (1 << shape.rank) - 1);
    const miopenDataType_t c_type = draw_flag("converts", 4) ? draw_float_type() : type;
    const Arrangement c_as = draw_arrangement_near("c", a_as);
    const bool integers = options.op != OP(MUL) && draw_flag("integers", 2);
    drawn();
    integers ? with_special(tensor_random_integers(a, -3, 4)) : randomised(a, options.op);
    check_reduction(a, axes, c_type, c_as, options);
}

static void random_problems(void) { check_random_problems(3, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void every_operation_with_special_values(void) { for_each_special(every_operation_matches_the_reference); }

static void conversions_keep_special_values(void) { for_each_special(types_may_differ); }

static void a_bias_gradient_refuses_bad_arguments(void) {
    use_known_sizes();
    const Tensor *dy = tensor_fill(FLOATS(2, 5, 3, 4), 1), *db = FLOATS(1, 5, 1, 1);
    const Tensor *wrong[] = {FLOATS(1, 4, 1, 1), FLOATS(2, 5, 1, 1), FLOATS(5), tensor_make(miopenHalf, db->shape, 0)};
    for (size_t k = 0; k < COUNT(wrong); k++)
        CHECK_REFUSED(miopenConvolutionBackwardBias(handle, &ONE, dy->desc, dy->mem, &ZERO, wrong[k]->desc, db->mem),
                      "dbDesc");
    CHECK_REFUSED(miopenConvolutionBackwardBias(handle, &ONE, dy->desc, db->mem, &ZERO, db->desc, db->mem), "dy");
    CHECK_REFUSED(miopenConvolutionBackwardBias(handle, &ONE, dy->desc, dy->mem, NULL, db->desc, db->mem), "beta");
    CHECK_UNCHANGED(db);
}

TEST_MAIN(TEST(every_operation_matches_the_reference), TEST(nan_is_skipped_or_propagated), TEST(types_may_differ),
          TEST(an_empty_axis_gives_the_identity), TEST(the_descriptor_keeps_its_values), TEST(refuses_bad_arguments),
          TEST(a_bias_gradient_sums_all_but_the_channels), TEST(a_bias_gradient_refuses_bad_arguments),
          TEST(random_problems), TEST(random_problems_with_special_values), TEST(every_operation_with_special_values),
          TEST(conversions_keep_special_values))
