#include "special.h"
#include "xorwow.h"

#define SEED 0x123456789abcdef0u
#define XORWOW MIOPEN_RNG_PSEUDO_XORWOW

static Xorwow *host_states(void) { return xorwow_seed(xorwow_state_count(), SEED, 67); }

static void check_bytes(const Buffer *buffer, const void *want, const char *name) {
    CHECK(memcmp(buffer_read(buffer), want, buffer->bytes) == 0, "%s differs from the host's", name);
    CHECK_GUARDS(buffer);
}

// 1 - rate, its reciprocal (2.5 ulps in OpenCL) and the product each round.
static Expected *masked(const Tensor *x, const unsigned char *mask, float rate) {
    Expected *want = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        const double value = mask[i] && rate < 1 ? x->values[i] / (1.0 - rate) : 0;
        want[i] = (Expected){value, 7 * FLOAT_EPSILON * fabs(value)};
    }
    return want;
}

static miopenStatus_t forward(Dropout dropout, const Tensor *x, const Tensor *y, const Buffer *reserve) {
    return miopenDropoutForward(handle, dropout.desc, NULL, x->desc, x->mem, y->desc, y->mem,
                                reserve ? reserve->mem : NULL, reserve ? reserve->bytes : 0);
}

static miopenStatus_t backward(Dropout dropout, const Tensor *dy, const Tensor *dx, const Buffer *reserve) {
    return miopenDropoutBackward(handle, dropout.desc, dy->desc, dy->desc, dy->mem, dx->desc, dx->mem,
                                 reserve ? reserve->mem : NULL, reserve ? reserve->bytes : 0);
}

static Tensor *floats(int count) { return tensor_make(miopenFloat, (Shape)SHAPE(count), PACKED); }

static void descriptor_reads_back(void) {
    use_known_sizes();
    miopenDropoutDescriptor_t desc;
    float rate = -1;
    void *states = &rate;
    unsigned long long seed = 1;
    bool use_mask = true, state_evo = true;
    miopenRNGType_t rng = 1;
    CHECK_OK(miopenCreateDropoutDescriptor(&desc));
    CHECK_OK(miopenGetDropoutDescriptor(desc, handle, &rate, &states, &seed, &use_mask, &state_evo, &rng));
    CHECK(rate == 0 && !states && seed == 0 && !use_mask && !state_evo && rng == XORWOW, "a new descriptor");

    const Buffer *buffer = buffer_make(240);
    const void *untouched = buffer_read(buffer);
    CHECK_OK(miopenRestoreDropoutDescriptor(desc, handle, 0.25f, buffer->mem, 240, SEED, true, false, XORWOW));
    CHECK_REFUSED(miopenSetDropoutDescriptor(desc, handle, 0.5f, buffer->mem, 264, 1, false, true, XORWOW), "states");
    CHECK_REFUSED(miopenRestoreDropoutDescriptor(desc, handle, 0.5f, NULL, 240, 1, false, true, XORWOW), "states");
    CHECK_REFUSED(miopenSetDropoutDescriptor(desc, handle, 0.5f, buffer->mem, 240, 1, false, true, 1), "rng_mode");
    check_bytes(buffer, untouched, "a restored buffer");
    CHECK_REFUSED(miopenGetDropoutDescriptor(desc, handle, &rate, &states, NULL, &use_mask, &state_evo, &rng), "seed");
    // MIOpen never reads this handle, so programs may pass none.
    CHECK_OK(miopenGetDropoutDescriptor(desc, NULL, &rate, &states, &seed, &use_mask, &state_evo, &rng));
    CHECK(rate == 0.25f && states == buffer->mem && seed == SEED && use_mask && !state_evo, "the restored values");
    CHECK_OK(miopenDestroyDropoutDescriptor(desc));
}

static void states_are_seeded(void) {
    size_t width = 0;
#if MIOPEN_BACKEND_OPENCL
    REQUIRE_CL(clGetDeviceInfo(device_info.device, CL_DEVICE_IMAGE3D_MAX_WIDTH, sizeof width, &width, NULL));
#endif
    CHECK_EQUAL(xorwow_state_count(), width < 256 || width > 16384 ? 16384 : width);
    const Dropout dropout = dropout_make(0.5f, SEED, false, false);
    check_bytes(dropout.states, host_states(), "the states");

    test_case("only whole states are written");
    const Buffer *odd = buffer_make(3 * sizeof(Xorwow) + 20);
    void *want = memcpy(buffer_read(odd), xorwow_seed(3, 7, 67), 3 * sizeof(Xorwow));
    CHECK_OK(miopenSetDropoutDescriptor(dropout.desc, handle, 0.5f, odd->mem, odd->bytes, 7, false, false, XORWOW));
    check_bytes(odd, want, "the states");
}

typedef struct {
    const char *name;
    miopenDataType_t type;
    Shape shape;
    Arrangement from, to;
    float rate;
} Case;

static const Case CASES[] = {
    {"several draws from each state, and a ragged end", miopenFloat, SHAPE(3, 13001), PACKED, PACKED, 0.3f},
    {"whole vectors", miopenFloat, SHAPE(2, 3, 4, 5, 16), PACKED, PACKED, 0.5f},
    {"half", miopenHalf, SHAPE(7, 48), PACKED, PACKED, 0.1f},
    {"bfloat16", miopenBFloat16, SHAPE(7, 48), PACKED, PACKED, 0.9f},
    {"the mask is row-major whatever the strides", miopenFloat, SHAPE(2, 3, 5, 7), GAPPED, CHANNELS_LAST, 0.5f},
    {"rate 0 keeps everything", miopenFloat, SHAPE(33), PACKED, PACKED, 0},
    {"rate 1 keeps nothing", miopenFloat, SHAPE(33), PACKED, PACKED, 1},
    {"an empty batch", miopenFloat, SHAPE(0, 4), PACKED, PACKED, 0.5f},
};

static void check_case(const Case *t, bool in_place) {
    const Dropout dropout = dropout_make(t->rate, SEED, false, false);
    Tensor *x = with_special(tensor_make_random(t->type, t->shape, t->from));
    const unsigned char *mask = xorwow_mask(host_states(), x->count, t->rate);
    size_t bytes = 1;
    CHECK_OK(miopenDropoutGetReserveSpaceSize(x->desc, &bytes));
    CHECK_EQUAL(bytes, x->count);
    for (int stored = 0; stored < 2; stored++) {
        test_case("%s, %s a reserve", t->name, stored ? "with" : "without");
        const Buffer *reserve = stored ? buffer_make(bytes) : NULL;
        const Tensor *y = in_place ? x : tensor_make(t->type, t->shape, t->to);
        const Tensor *dx = in_place ? x : tensor_make(t->type, t->shape, t->to);
        CHECK_OK(forward(dropout, tensor_upload(x), y, reserve));
        CHECK_TENSOR(y, masked(x, mask, t->rate));
        if (stored) check_bytes(reserve, mask, "the mask");
        CHECK_OK(backward(dropout, tensor_upload(x), dx, reserve));
        CHECK_TENSOR(dx, masked(x, mask, t->rate));
    }
    check_bytes(dropout.states, host_states(), "the states");
}

static void both_directions_match_the_host(void) {
    EACH(Case, t, CASES) check_case(t, false);
}

static void random_problem(void) {
    Case t = {.type = draw_float_type()};
    t.shape = draw_shape(1, 5, 100000);
    t.from = draw_arrangement("x"), t.to = draw_arrangement_near("y", t.from);
    t.rate = (float)draw("percent", 0, 100) / 100;
    const bool in_place = draw_flag("in_place", 3);
    t.name = drawn();
    check_case(&t, in_place);
}

static void random_problems(void) { check_random_problems(2, random_problem); }

static void evolving_states_can_be_restored(void) {
    const Dropout dropout = dropout_make(0.4f, SEED, false, true);
    Xorwow *states = host_states();
    const int counts[] = {5, (int)xorwow_state_count() + 21, 1001};
    EACH(int, count, counts) {
        test_case("%d elements, in place", *count);
        const Tensor *x = tensor_random(floats(*count), -2, 2), *dy = tensor_random(floats(*count), -2, 2);
        const Buffer *reserve = buffer_make(x->count);
        const unsigned char *mask = xorwow_mask(states, x->count, 0.4f);
        CHECK_OK(forward(dropout, x, x, reserve));
        CHECK_TENSOR(x, masked(x, mask, 0.4f));
        CHECK_REFUSED(backward(dropout, dy, dy, NULL), "reserveSpace");
        CHECK_OK(backward(dropout, dy, dy, reserve));
        CHECK_TENSOR(dy, masked(dy, mask, 0.4f));
        check_bytes(dropout.states, states, "the states");
        CHECK_OK(miopenRestoreDropoutDescriptor(dropout.desc, handle, 0.4f, dropout.states->mem, dropout.states->bytes,
                                                99, false, true, XORWOW));
    }
}

static void a_given_mask_needs_no_states(void) {
    const Dropout dropout = dropout_make(0, 0, false, false);
    const unsigned char mask[] = {0, 1, 2, 128, 255, 0, 1};
    Tensor *x = tensor_random(floats(COUNT(mask)), -2, 2);
    x->values[0] = NAN, x->values[5] = INFINITY;  // a dropped element is 0 whatever it was
    tensor_upload(x);
    const Buffer *reserve = buffer_make(sizeof mask);
    buffer_write(reserve, mask);
    for (float rate = 0.5f; rate <= 1; rate += 0.5f) {
        const Tensor *y = floats(COUNT(mask)), *dx = floats(COUNT(mask));
        CHECK_OK(miopenSetDropoutDescriptor(dropout.desc, handle, rate, NULL, 0, 0, true, false, XORWOW));
        CHECK_REFUSED(forward(dropout, x, y, NULL), "reserveSpace");
        CHECK_REFUSED(backward(dropout, x, dx, NULL), "reserveSpace");
        CHECK_OK(forward(dropout, x, y, reserve));
        CHECK_OK(backward(dropout, x, dx, reserve));
        CHECK_TENSOR(y, masked(x, mask, rate));
        CHECK_TENSOR(dx, masked(x, mask, rate));
    }
    check_bytes(reserve, mask, "the mask");
}

static void bad_arguments_change_nothing(void) {
    const Dropout dropout = dropout_make(0.5f, SEED, false, false);
    const Tensor *x = tensor_random(floats(257), -2, 2), *y = floats(257), *shorter = floats(1);
    const float rates[] = {-0.1f, 1.5f, NAN};
    EACH(float, rate, rates) {
        CHECK_REFUSED(forward(dropout_make(*rate, 0, false, false), x, y, NULL), "dropoutDesc");
        CHECK_REFUSED(backward(dropout_make(*rate, 0, false, false), x, y, NULL), "dropoutDesc");
    }
    CHECK_REFUSED(forward(dropout, x, shorter, NULL), "yDesc");
    CHECK_REFUSED(backward(dropout, x, tensor_make(miopenHalf, x->shape, PACKED), NULL), "dxDesc");
    CHECK_REFUSED(forward(dropout, tensor_make(miopenInt32, x->shape, PACKED), y, NULL), "xDesc");
    CHECK_REFUSED(forward(dropout, x, y, buffer_make(256)), "reserveSpaceSizeInBytes");
    CHECK_REFUSED(miopenDropoutForward(handle, dropout.desc, shorter->desc, x->desc, x->mem, y->desc, y->mem, NULL, 0),
                  "noise_shape");
    CHECK_REFUSED(miopenDropoutForward(handle, dropout.desc, NULL, x->desc, NULL, y->desc, y->mem, NULL, 0), "x");
    CHECK_OK(miopenRestoreDropoutDescriptor(dropout.desc, handle, 0.5f, dropout.states->mem, 255 * sizeof(Xorwow), 0,
                                            false, false, XORWOW));
    CHECK_REFUSED(forward(dropout, x, y, NULL), "dropoutDesc");
    CHECK_UNCHANGED(y);
}

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

TEST_MAIN(TEST(descriptor_reads_back), TEST(states_are_seeded), TEST(both_directions_match_the_host),
          TEST(evolving_states_can_be_restored), TEST(a_given_mask_needs_no_states), TEST(bad_arguments_change_nothing),
          TEST(random_problems), TEST(random_problems_with_special_values))
