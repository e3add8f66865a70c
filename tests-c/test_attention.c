#include <float.h>

#include "attention.h"
#include "special.h"

typedef enum { NO_BIAS, EACH_PAIR, PADDED_KEYS, HIDDEN_ROWS } Bias;

typedef struct {
    const char *name;
    miopenDataType_t type;
    int batch, heads, queries, keys, size;
    int group, value_size;  // 0 for 1, and for `size`
    miopenExtAttentionMask_t mask;
    Bias bias;
    Arrangement arrangement;
    bool interleaved;  // batch x length x heads x size in memory
    float scale;       // 0 for 2 / sqrt(size)
} Case;

#define CAUSAL .mask = miopenExtAttentionCausal
#define FROM_END .mask = miopenExtAttentionCausalFromEnd

static const Case FLOAT_CASES[] = {
    {"plain", miopenFloat, 2, 3, 70, 101, 64, .interleaved = true},
    {"one query", miopenFloat, 1, 4, 1, 130, 64, .group = 2},
    {"causal", miopenFloat, 1, 2, 150, 150, 64, CAUSAL},
    {"more queries than keys", miopenFloat, 1, 2, 140, 45, 36, .group = 2, FROM_END},
    {"biased", miopenFloat, 2, 2, 33, 67, 21, .value_size = 10, .bias = HIDDEN_ROWS, .arrangement = SCRAMBLED + 77},
};

static const Case SHORT_CASES[] = {
    {"plain", miopenBFloat16, 2, 2, 70, 197, 64, .interleaved = true},
    {"causal", miopenHalf, 1, 2, 270, 270, 40, .group = 2, CAUSAL},
    {"padded keys", miopenBFloat16, 2, 1, 33, 140, 20, .value_size = 72, .bias = PADDED_KEYS, FROM_END,
     .arrangement = GAPPED},
};

// Each head size is a kernel of its own.
static const Case WIDE_CASES[] = {
    {"128", miopenBFloat16, 2, 2, 300, 333, 128, .interleaved = true},
    {"128, causal", miopenHalf, 1, 4, 400, 650, 128, .group = 4, FROM_END},
    {"many tiles of 64", miopenHalf, 6, 24, 385, 130, 64, .group = 3},
    {"80", miopenHalf, 1, 2, 130, 200, 80, CAUSAL, .bias = EACH_PAIR},
    {"160", miopenBFloat16, 1, 1, 129, 100, 160, .scale = -0.1f},
    {"192 and 128", miopenBFloat16, 1, 2, 100, 140, 192, .value_size = 128, CAUSAL},
    {"256", miopenHalf, 1, 1, 140, 97, 256, .bias = HIDDEN_ROWS},
    {"512", miopenBFloat16, 1, 1, 130, 75, 512, .interleaved = true},
    {"256 in float", miopenFloat, 1, 1, 70, 50, 256, CAUSAL},
    {"500 in float", miopenFloat, 1, 1, 40, 50, 500, .scale = -0.1f},
};

static Tensor *make(const Case *c, int heads, int length, int size) {
    const Shape shape = SHAPE(c->batch, heads, length, size);
    if (!c->interleaved) return tensor_make(c->type, shape, c->arrangement);
    return tensor_make_strided(c->type, shape, (int[]){length * heads * size, size, heads * size, 1});
}

static Tensor *like(const Case *c, const Tensor *other) {
    return make(c, other->shape.lengths[1], other->shape.lengths[2], other->shape.lengths[3]);
}

static Tensor *make_bias(const Case *c) {
    if (c->bias == NO_BIAS) return NULL;
    const Shape shapes[] = {SHAPE(c->batch, c->heads, c->queries, c->keys), SHAPE(c->batch, 1, 1, c->keys),
                            SHAPE(1, 1, c->queries, c->keys)};
    Tensor *bias =
        tensor_make_random(c->bias == PADDED_KEYS ? miopenFloat : c->type, shapes[c->bias - 1], c->arrangement);
    for (size_t i = 0; c->bias != EACH_PAIR && i < bias->count; i++)
        if (random_int(0, 3) == 0 || (c->bias == HIDDEN_ROWS && i / (size_t)c->keys % 5 == 1))
            bias->values[i] = -INFINITY;
    return tensor_upload(bias);
}

#define INPUTS(a) handle, (a)->mask, (float)(a)->scale, PAIR((a)->q), PAIR((a)->k), PAIR((a)->v), PAIR((a)->bias)

static void check_problem(const Case *c, const Attention *a) {
    const Tensor *o = make(c, c->heads, c->queries, a->v->shape.lengths[3]);
    const Tensor *stats = tensor_make(miopenFloat, (Shape)SHAPE(c->batch, c->heads, c->queries, 2), c->arrangement);
    const Attended forward = attention_forward(a);
    Expected *want[3] = {expected_make(stats)};
    for (size_t i = 0; i < stats->count; i++) want[0][i] = (i % 2 ? forward.inverse_sum : forward.greatest)[i / 2];
    CHECK_OK(miopenExtAttentionForward(INPUTS(a), o->desc, o->mem, stats->desc, stats->mem));
    CHECK_LOOSELY(o, forward.o);
    CHECK_LOOSELY(stats, want[0]);
    const void *bits = buffer_read(o->buffer);
    CHECK_OK(miopenExtAttentionForward(INPUTS(a), o->desc, o->mem, NULL, NULL));
    CHECK(!memcmp(bits, buffer_read(o->buffer), o->buffer->bytes), "the bits differ in a second call");
    if (c->size > 256) return;

    const Tensor *d_o = sometimes_special(tensor_random(like(c, o), -2, 2));
    const Tensor *dq = like(c, a->q), *dk = like(c, a->k), *dv = like(c, a->v);
    attention_backward(a, forward, tensor_read(o), d_o, want);
    CHECK_OK(miopenExtAttentionBackward(INPUTS(a), o->desc, o->mem, stats->desc, stats->mem, d_o->desc, d_o->mem,
                                        dq->desc, dq->mem, dk->desc, dk->mem, dv->desc, dv->mem));
    CHECK_LOOSELY(dq, want[0]);
    CHECK_LOOSELY(dk, want[1]);
    CHECK_LOOSELY(dv, want[2]);
}

static Attention problem_of(const Case *c) {
    test_case("%s, %s", c->name, type_name(c->type));
    const int key_heads = c->heads / (c->group ? c->group : 1);
    Tensor *q = tensor_random(make(c, c->heads, c->queries, c->size), -2, 2),
           *k = tensor_random(make(c, key_heads, c->keys, c->size), -2, 2);
    Tensor *v = tensor_random(make(c, key_heads, c->keys, c->value_size ? c->value_size : c->size), -2, 2);
    sometimes_special(q), sometimes_special(k), with_special(v);
    return (Attention){q, k, v, make_bias(c), c->mask, c->scale ? c->scale : 2 / sqrtf((float)c->size), NULL};
}

static void check_case(const Case *c) {
    const void *scope = test_scope();
    const Attention a = problem_of(c);
    check_problem(c, &a);
    end_test_scope(scope);
}

static void in_float(void) {
    EACH(Case, c, FLOAT_CASES) check_case(c);
}
static void in_16_bits(void) {
    EACH(Case, c, SHORT_CASES) check_case(c);
}
static void special_values_in_float(void) { for_each_special(in_float); }
static void special_values_in_16_bits(void) { for_each_special(in_16_bits); }

// A CPU takes minutes to build them all, so by default it takes those in slices.
static void wide_heads(void) {
    EACH(Case, c, WIDE_CASES)
        if (device_info.isGpu || getenv("TEST_PROBLEMS") || (c->size == 256 && c->type == miopenHalf)) check_case(c);
}

static void random_problem(void) {
    Case c = {.type = draw_float_type(), .arrangement = draw_arrangement("tensors")};
    c.batch = draw("batch", 1, 2), c.group = draw("group", 1, 3), c.heads = c.group * draw("key_heads", 1, 2);
    c.queries = draw_length("queries", 300), c.keys = draw_length("keys", 300), c.size = draw_length("size", 256);
    c.value_size = draw_flag("other_value_size", 4) ? draw_length("value_size", 256) : 0;
    c.mask = (miopenExtAttentionMask_t)draw("mask", 0, 2),
    c.bias = draw_flag("biased", 3) ? (Bias)draw("bias", 1, 3) : NO_BIAS;
    c.interleaved = draw_flag("interleaved", 3);
    c.name = drawn();
    check_case(&c);
}

static void random_problems(void) { check_random_problems(1, random_problem); }
static void random_problems_with_special_values(void) { for_each_special(random_problems); }

// The scores are about 1e10, and one key takes all the weight. Masks of -FLT_MAX leave a row of equal weights.
static void huge_scores_give_exact_weights(void) {
    const Case cases[] = {FLOAT_CASES[0], SHORT_CASES[0], SHORT_CASES[2]};
    EACH(Case, c, cases) {
        Attention a = problem_of(c);
        Tensor *bias = (Tensor *)a.bias;
        if (bias) tensor_fill(bias, -FLT_MAX), a.mask = miopenExtAttentionFull;
        else a.scale = 1.2345e9f;
        const Tensor *o = make(c, c->heads, c->queries, a.v->shape.lengths[3]), *d_o = tensor_fill(like(c, o), 1);
        const Tensor *stats = tensor_make(miopenFloat, (Shape)SHAPE(c->batch, c->heads, c->queries, 2), PACKED);
        const Tensor *dq = like(c, a.q), *dk = like(c, a.k), *dv = like(c, a.v);
        CHECK_OK(miopenExtAttentionForward(INPUTS(&a), o->desc, o->mem, stats->desc, stats->mem));
        CHECK_OK(miopenExtAttentionBackward(INPUTS(&a), o->desc, o->mem, stats->desc, stats->mem, d_o->desc, d_o->mem,
                                            dq->desc, dq->mem, dk->desc, dk->mem, dv->desc, dv->mem));
        // Each query's weights add up to 1. They are rounded once, and so is dv.
        double sum = 0;
        const double *got = tensor_read(dv);
        for (size_t i = 0; i < dv->count; i++) sum += got[i];
        CHECK(fabs(sum / (double)o->count - 1) <= (c->type == miopenFloat ? 1e-6 : 0x1p-7), "the weights add up to %g",
              sum / (double)o->count);
    }
}

static void empty_tensors_are_accepted(void) {
    const Case cases[] = {{"no keys", miopenFloat, 1, 2, 3, 0, 8, CAUSAL},
                          {"no queries", miopenHalf, 1, 2, 0, 3, 8, CAUSAL},
                          {"no batch", miopenFloat, 0, 2, 3, 3, 8, CAUSAL}};
    EACH(Case, c, cases) check_case(c);
}

static void refuses_bad_arguments(void) {
    use_known_sizes();
    const Case c = {"refusals", miopenFloat, 1, 4, 5, 6, 8, .group = 2};
    const Attention good = problem_of(&c);
    const Tensor *o = like(&c, good.q), *none = NULL;
#define REFUSED(field, value, argument)                                                              \
    {                                                                                                \
        Attention a = good;                                                                          \
        a.field = value;                                                                             \
        CHECK_REFUSED(miopenExtAttentionForward(INPUTS(&a), o->desc, o->mem, NULL, NULL), argument); \
    }
    REFUSED(k, make(&c, 3, 6, 8), "vDesc")
    REFUSED(k, make(&c, 2, 6, 16), "kDesc")
    REFUSED(q, make(&c, 3, 5, 8), "kDesc")
    REFUSED(q, make(&c, 4, 5, 513), "qDesc")
    REFUSED(q, make(&c, 4, 4, 8), "oDesc")
    REFUSED(q, none, "qDesc")
    REFUSED(v, tensor_make(miopenHalf, good.v->shape, PACKED), "vDesc")
    REFUSED(bias, make(&c, 2, 5, 6), "biasDesc")
    REFUSED(scale, NAN, "scale")
    REFUSED(mask, 3, "mask")
    CHECK_REFUSED(miopenExtAttentionForward(INPUTS(&good), o->desc, good.q->mem, NULL, NULL), "o");
    CHECK_REFUSED(miopenExtAttentionForward(INPUTS(&good), o->desc, o->mem, o->desc, like(&c, o)->mem), "statsDesc");
    CHECK_UNCHANGED(o);
}

TEST_MAIN(TEST(in_float), TEST(in_16_bits), TEST(special_values_in_float), TEST(special_values_in_16_bits),
          TEST(wide_heads), TEST(huge_scores_give_exact_weights), TEST(empty_tensors_are_accepted),
          TEST(refuses_bad_arguments), TEST(random_problems), TEST(random_problems_with_special_values))
