#include <limits.h>
#include <malloc.h>

#include "rnn.h"
#include "shim.h"
#include "special.h"

#define RELU miopenRNNRELU
#define TANH miopenRNNTANH
#define LSTM miopenLSTM
#define GRU miopenGRU
#define RAGGED .batches = {5, 5, 3, 2, 2}

// Cell, type, layers, directions, inputs, units. Most share their sizes, and so their matrix kernels.
static const RnnCase CASES[] = {
    {"ReLU", RELU, miopenFloat, 2, 2, 7, 11, RAGGED},
    {"tanh", TANH, miopenFloat, 2, 2, 7, 11, RAGGED},
    {"LSTM", LSTM, miopenFloat, 2, 2, 7, 11, RAGGED},
    {"GRU", GRU, miopenFloat, 2, 2, 7, 11, RAGGED},
    {"one direction, three layers", GRU, miopenFloat, 3, 1, 7, 11, RAGGED},
    {"equal lengths, so both directions share a product", LSTM, miopenFloat, 1, 2, 7, 11, .batches = {5, 5, 5}},
    {"a single step", GRU, miopenFloat, 2, 2, 7, 11, .batches = {5}},
    {"steps with no sequences", TANH, miopenFloat, 1, 2, 7, 11, RAGGED, .empty_steps = 2},
    {"no states at all", LSTM, miopenFloat, 2, 2, 7, 11, RAGGED, .absent = NO_STATES},
    {"no hx is zeros", GRU, miopenFloat, 2, 2, 7, 11, RAGGED, .absent = NO_HX},
    {"cell states without hidden ones", LSTM, miopenFloat, 2, 2, 7, 11, RAGGED, .absent = NO_HX | NO_DHY | NO_DHX},
    {"hidden states without cell ones", LSTM, miopenFloat, 2, 2, 7, 11, RAGGED, .absent = NO_CX | NO_DCY | NO_CY},
    {"no biases", GRU, miopenFloat, 2, 2, 7, 11, RAGGED, .no_bias = true},
    {"skipped input", GRU, miopenFloat, 2, 2, 11, 11, RAGGED, .skip = true},
    {"strides and spare rows", LSTM, miopenFloat, 2, 2, 7, 11, RAGGED, .gapped = true, .spare_sequences = 2,
     .states_as = GAPPED},
    {"dropout with one mask", GRU, miopenFloat, 3, 2, 7, 11, RAGGED, .dropout = 0.3f},
    {"dropout with a mask for each layer", TANH, miopenFloat, 3, 2, 7, 11, RAGGED, .dropout = 0.5f, .state_evo = true},
    {"one deep tile, whose products a GPU splits", TANH, miopenFloat, 1, 1, 8, 128, .batches = {4, 4, 2}},
    {"several tiles", LSTM, miopenFloat, 1, 2, 8, 192, .batches = {4, 4, 2}},
    {"half", LSTM, miopenHalf, 2, 2, 7, 11, RAGGED},
    {"bfloat16", GRU, miopenBFloat16, 2, 1, 7, 11, RAGGED},
};

static void all_passes_match_the_reference(void) {
    EACH(RnnCase, c, CASES) {
        const Rnn rnn = rnn_make(c);
        rnn_check_all_passes(&rnn);
    }
}

// The bounds must not be so wide that they hide a fault.
static void the_reference_notices_one_changed_weight(void) {
    EACH(RnnCase, c, CASES) {
        const Rnn rnn = rnn_make(c);
        const RnnReference want = rnn_reference(&rnn, true);
        rnn.w->values[rnn_matrix_offset(&rnn, 0, true, rnn.gates - 1)] += c->type == miopenFloat ? 0.01 : 1;
        const RnnReference changed = rnn_reference(&rnn, true);
        size_t noticed = 0;
        for (size_t i = 0; i < rnn.dw->count; i++) noticed += !expected_holds(c->type, want.dw[i], changed.dw[i].value);
        CHECK(noticed > 0, "every element is still within its bound");
    }
}

static void repeated_runs_give_equal_bits(void) {
    const Rnn rnn = rnn_make(&CASES[LSTM]);
    const void *dw[2];
    for (int run = 0; run < 2; run++) {
        CHECK_OK(rnn_train(&rnn));
        CHECK_OK(rnn_backward_data(&rnn));
        CHECK_OK(rnn_backward_weights(&rnn));
        dw[run] = buffer_read(rnn.dw->buffer);
    }
    CHECK(!memcmp(dw[0], dw[1], rnn.dw->buffer->bytes), "the runs differ");
}

#if MIOPEN_BACKEND_OPENCL
static void a_further_step_adds_one_product_and_one_kernel(void) {
    for (miopenRNNMode_t cell = RELU; cell <= GRU; cell++) {
        RnnCase c = {"steps", cell, miopenFloat, 1, 1, 7, 11, .batches = {5, 5, 5}};
        long launches[2];
        for (int longer = 0; longer < 2; longer++, c.batches[3] = 5) {
            const Rnn rnn = rnn_make(&c);
            const long before = shim.launches;
            CHECK_OK(rnn_infer(&rnn));
            launches[longer] = shim.launches - before;
        }
        CHECK_EQUAL(launches[1] - launches[0], 2);
    }
}
#endif

static void steps_may_have_strides_of_their_own(void) {
    const Rnn rnn = rnn_make(&CASES[GRU]);
    const RnnReference want = rnn_reference(&rnn, true);
    // In these tensors the two steps of five rows have 3 spare columns, and the other steps none.
    Rnn mixed = rnn;
    mixed.x.all = tensor_fill(tensor_make(miopenFloat, (Shape)SHAPE(10 * 10 + 7 * 7), PACKED), NAN);
    mixed.dx.all = tensor_fill(tensor_make(miopenFloat, mixed.x.all->shape, PACKED), 9);
    Expected *want_dx = expected_make(mixed.dx.all);
    for (size_t i = 0; i < mixed.dx.all->count; i++) want_dx[i].value = 9;
    for (int i = 0; i < rnn.rows * 7; i++) {
        const int at = i + 3 * (i < 70 ? i / 7 : 10);
        mixed.x.all->values[at] = rnn.x.all->values[i], want_dx[at] = want.dx[i];
    }
    tensor_upload(mixed.x.all);
    mixed.x.each[0] = mixed.x.each[1] = mixed.dx.each[0] = mixed.dx.each[1] =
        rnn_step_descriptor(miopenFloat, 5, 7, 10);
    CHECK_OK(rnn_train(&mixed));
    CHECK_OK(rnn_backward_data(&mixed));
    CHECK_OK(rnn_backward_weights(&mixed));
    CHECK_TENSOR(rnn.y.all, want.y);
    CHECK_TENSOR(mixed.dx.all, want_dx);
    CHECK_TENSOR(rnn.dw, want.dw);
}

static void check_inference_in_place(Rnn rnn) {
    const RnnReference want = rnn_reference(&rnn, false);
    rnn.hy = rnn.hx, rnn.cy = rnn.cx;
    CHECK_OK(rnn_infer(&rnn));
    CHECK_TENSOR(rnn.y.all, want.y);
    CHECK_TENSOR(rnn.hy, want.hy);
    CHECK_TENSOR(rnn.cy, rnn.c.cell == LSTM ? want.cy : NULL);
}

static void states_may_be_updated_in_place(void) { check_inference_in_place(rnn_make(&CASES[LSTM])); }

static void random_problem(void) {
    RnnCase c = {.cell = (miopenRNNMode_t)draw("cell", RELU, GRU)};
    c.type = draw_float_type(), c.layers = draw("layers", 1, 3), c.directions = draw("directions", 1, 2);
    c.hidden = draw_length("hidden", 48), c.skip = draw_flag("skip", 5);
    c.inputs = c.skip ? c.hidden : draw_length("inputs", 48);
    const int steps = draw("steps", 1, RNN_MOST_STEPS - 1);
    c.batches[0] = draw_length("batch", 20);
    for (int t = 1; t < steps; t++)
        c.batches[t] = draw_flag("shrinks", 3) ? draw("batch", 1, c.batches[t - 1]) : c.batches[t - 1];
    c.empty_steps = draw_flag("empty_step", 8), c.spare_sequences = draw_flag("spare_sequence", 4);
    c.no_bias = draw_flag("no_bias", 4), c.gapped = draw_flag("gapped", 2), c.states_as = draw_arrangement("states");
    c.absent = draw_flag("has_nulls", 2) ? draw("absent", 1, NO_STATES) : 0;
    if (draw_flag("dropout", 5)) c.dropout = 0.25f, c.state_evo = draw_flag("state_evo", 2);
    c.name = drawn();
    const Rnn rnn = rnn_make(&c);
    rnn_check_all_passes(&rnn);
    if (!c.absent) check_inference_in_place(rnn);
}

static void random_problems(void) { check_random_problems(1, random_problem); }

static void the_dropout_descriptor_is_borrowed(void) {
    Rnn rnn = rnn_make(&(RnnCase){"a changed rate", TANH, miopenFloat, 2, 2, 7, 11, RAGGED, .dropout = 0.5f});
    const Dropout d = rnn.dropout;
    CHECK_OK(miopenRestoreDropoutDescriptor(d.desc, handle, 2, d.states->mem, d.states->bytes, 0, false, false, 0));
    CHECK_REFUSED(rnn_train(&rnn), "rnnDesc");
    CHECK_OK(miopenRestoreDropoutDescriptor(d.desc, handle, 0.2f, NULL, 0, 0, false, false, 0));
    CHECK_REFUSED(rnn_train(&rnn), "rnnDesc");
    rnn.c.dropout = 0.2f;
    CHECK_OK(miopenRestoreDropoutDescriptor(d.desc, handle, 0.2f, d.states->mem, d.states->bytes, 0, false, false, 0));
    rnn_check_all_passes(&rnn);

    // With use_mask there are no states to draw from, and the masks that end the reserve space count.
    const size_t mask_bytes = rnn.y.all->count, before = rnn.reserve->bytes - mask_bytes;
    unsigned char *reserve = memset(buffer_read(rnn.reserve), 0xff, before);
    buffer_write(rnn.reserve, reserve);
    CHECK_OK(miopenRestoreDropoutDescriptor(d.desc, handle, 0.2f, NULL, 0, 0, true, false, 0));
    rnn_check_all_passes(&rnn);
}

static double dot(const Tensor *output, const Tensor *gradient) {
    const double *values = tensor_read(output);
    double sum = 0;
    for (size_t i = 0; i < output->count; i++) sum += values[i] * gradient->values[i];
    return sum;
}

// The loss whose gradients with respect to the outputs are dy, dhy and dcy.
static double loss(const Rnn *rnn) {
    CHECK_OK(rnn_infer(rnn));
    return dot(rnn->y.all, rnn->dy.all) + dot(rnn->hy, rnn->dhy) + (rnn->gates == 4 ? dot(rnn->cy, rnn->dcy) : 0);
}

// Central differences of the device's own outputs. They are off by h^2 / 6 of a third derivative of up to about 10, and
// by the rounding of some 500 outputs of a few ulps each, over h. ReLU's kinks rule the method out.
static void check_slopes(const Rnn *rnn, Tensor *input, const Tensor *gradient, const char *name) {
    const double h = 0x1p-7, bound = 10 * h * h / 6 + 8 * sqrt(500) * FLOAT_EPSILON / h, *got = tensor_read(gradient);
    for (int sample = 0; sample < 12; sample++) {
        const size_t i = sample == 0 ? input->count - 1 : (size_t)random_int(0, (int)input->count - 1);
        const double x = input->values[i];
        double slope = 0;
        for (int sign = -1; sign <= 1; sign += 2) {
            input->values[i] = x + sign * h;
            tensor_upload(input);
            slope += sign * loss(rnn) / (2 * h);
        }
        input->values[i] = x;
        tensor_upload(input);
        CHECK(fabs(got[i] - slope) <= bound, "%s[%zu] is %g, but the slope is %g", name, i, got[i], slope);
    }
}

static void gradients_match_finite_differences(void) {
    for (int cell = TANH; cell <= GRU; cell++) {
        const Rnn rnn = rnn_make(&CASES[cell]);
        CHECK_OK(rnn_train(&rnn));
        CHECK_OK(rnn_backward_data(&rnn));
        CHECK_OK(rnn_backward_weights(&rnn));
        check_slopes(&rnn, rnn.x.all, rnn.dx.all, "dx");
        check_slopes(&rnn, rnn.hx, rnn.dhx, "dhx");
        if (cell == LSTM) check_slopes(&rnn, rnn.cx, rnn.dcx, "dcx");
        check_slopes(&rnn, rnn.w, rnn.dw, "dw");
    }
}

// Each number of rows in hx is a new plan of over 100 launches, and the first ones fill the handle's cache.
static void memory_stays_flat_over_many_long_plans(void) {
    enum { FIRST = 320, MORE = 80 };
    const Rnn rnn = rnn_make(&(RnnCase){"many plans", TANH, miopenFloat, 10, 1, 7, 11, RAGGED, .absent = NO_HY,
                                        .spare_sequences = FIRST + MORE});
    Shape shape = rnn.hx->shape;
    long heap[2];
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < (half ? MORE : FIRST); i++, shape.lengths[1]--) {
            CHECK_OK(miopenSetTensorDescriptor(rnn.hx->desc, miopenFloat, 3, shape.lengths, rnn.hx->strides));
            CHECK_OK(rnn_infer(&rnn));
            CHECK_OK(miopenExtFinish(handle));
        }
        heap[half] = (long)mallinfo2().uordblks;
    }
    CHECK(heap[1] - heap[0] < MORE * 8192, "the heap grew by %ld bytes", heap[1] - heap[0]);
    CHECK_TENSOR(rnn.y.all, rnn_reference(&rnn, false).y);
}

#define REFUSED_AFTER(change, call, argument) \
    do {                                      \
        Rnn bad = good;                       \
        change;                               \
        CHECK_REFUSED(call(&bad), argument);  \
    } while (0)

static Tensor *without_buffer(const Tensor *tensor) {
    Tensor *copy = test_alloc(1, sizeof *copy);
    copy->desc = tensor->desc;
    return copy;
}

static void bad_arguments_change_nothing(void) {
    use_known_sizes();
    const Rnn good = rnn_make(&CASES[LSTM]);
    Tensor *few_rows = tensor_make(miopenFloat, (Shape)SHAPE(4, 4, 11), PACKED);
    REFUSED_AFTER(bad.x.each[3] = bad.x.each[0], rnn_infer, "xDesc");  // the batch grows
    REFUSED_AFTER(bad.x.each[0] = rnn_step_descriptor(miopenFloat, 0, 7, 7), rnn_infer, "xDesc");
    REFUSED_AFTER(bad.x.each[1] = rnn_step_descriptor(miopenFloat, 5, 8, 8), rnn_infer, "xDesc");
    REFUSED_AFTER(bad.x.each[1] = rnn_step_descriptor(miopenHalf, 5, 7, 7), rnn_train, "xDesc");
    REFUSED_AFTER(bad.x.each[4] = NULL, rnn_backward_weights, "xDesc");
    REFUSED_AFTER(bad.y.each[2] = bad.y.each[3], rnn_train, "yDesc");
    REFUSED_AFTER(bad.y.each[4] = rnn_step_descriptor(miopenFloat, 2, 22, 0), rnn_train, "y");
    REFUSED_AFTER(bad.y = bad.dx, rnn_infer, "yDesc");
    REFUSED_AFTER(bad.dy = bad.x, rnn_backward_data, "dyDesc");
    REFUSED_AFTER(bad.sequence_length = 0, rnn_infer, "sequenceLen");
    REFUSED_AFTER(bad.hx = few_rows, rnn_infer, "hxDesc");
    REFUSED_AFTER(bad.dcx = few_rows, rnn_backward_data, "dcxDesc");
    REFUSED_AFTER(bad.w = few_rows, rnn_train, "w");
    REFUSED_AFTER(bad.w = tensor_make(miopenHalf, good.w->shape, PACKED), rnn_train, "wDesc");
    REFUSED_AFTER(bad.dw = without_buffer(good.dw), rnn_backward_weights, "dw");
    REFUSED_AFTER(bad.dx.all = without_buffer(good.dx.all), rnn_backward_data, "dx");
    REFUSED_AFTER(bad.workspace = buffer_make(good.workspace->bytes - 1), rnn_infer, "workSpaceNumBytes");
    REFUSED_AFTER(bad.reserve = buffer_make(good.reserve->bytes - 1), rnn_train, "reserveSpaceNumBytes");
    REFUSED_AFTER(bad.reserve = &(Buffer){.bytes = good.reserve->bytes}, rnn_backward_data, "reserveSpace");

    static const struct {
        int hidden, layers;
        miopenRNNInputMode_t input;
        const char *argument;
    } NETWORKS[] = {
        {0, 2, miopenRNNlinear, "rnnDesc"},
        {11, 0, miopenRNNlinear, "rnnDesc"},
        {INT_MAX, INT_MAX, miopenRNNlinear, "rnnDesc"},
        {11, 1 << 20, miopenRNNlinear, "sequenceLen"},
        {11, 2, miopenRNNskip, "xDesc"},
    };
    for (size_t i = 0; i < COUNT(NETWORKS); i++) {
        CHECK_OK(miopenSetRNNDescriptor(good.desc, NETWORKS[i].hidden, NETWORKS[i].layers, NETWORKS[i].input,
                                        miopenRNNbidirection, LSTM, miopenRNNwithBias, miopenRNNdefault, miopenFloat));
        CHECK_REFUSED(rnn_train(&good), NETWORKS[i].argument);
    }
    const Tensor *outputs[] = {good.y.all, good.hy, good.cy, good.dx.all, good.dhx, good.dcx, good.dw};
    for (size_t i = 0; i < COUNT(outputs); i++) CHECK_UNCHANGED(outputs[i]);
}

// A saturated gate's slope is lost to rounding, so outliers and infinities are held to the reference going forward
// only.
static void special_values(void) {
    for (int cell = RELU; cell <= GRU; cell++) {
        const Rnn rnn = rnn_make(&CASES[cell]);
        with_special(rnn.x.all), sometimes_special(rnn.cx);
        test_case("%s", rnn.c.name);
        const RnnReference want = rnn_reference(&rnn, false);
        CHECK_OK(rnn_infer(&rnn));
        CHECK_TENSOR(rnn.y.all, want.y);
        CHECK_TENSOR(rnn.hy, want.hy);
        if (cell == RELU) continue;
        const Rnn trained = rnn_make(&CASES[cell]);
        with_special(trained.dy.all);
        rnn_check_all_passes(&trained);
    }
}

static void every_cell_with_special_values(void) { for_each_special(special_values); }

TEST_MAIN(TEST(all_passes_match_the_reference), TEST(the_reference_notices_one_changed_weight),
          TEST(repeated_runs_give_equal_bits), TEST(steps_may_have_strides_of_their_own),
          TEST(states_may_be_updated_in_place), TEST(the_dropout_descriptor_is_borrowed),
          TEST(gradients_match_finite_differences), TEST(memory_stays_flat_over_many_long_plans),
          TEST(bad_arguments_change_nothing), TEST(random_problems),
          OPENCL_ONLY(TEST(a_further_step_adds_one_product_and_one_kernel)) TEST(every_cell_with_special_values))
