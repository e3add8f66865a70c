#include "special.h"

#define ALGO MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC
enum { MOST_SEQUENCES = 4 };

typedef struct {
    const char *name;
    int steps, batch, classes;
    int label_lengths[MOST_SEQUENCES], input_lengths[MOST_SEQUENCES];
    const int *labels;  // random if null
    int blank;
    Arrangement probs, gradients;
} Case;

typedef struct {
    Case c;
    bool softmax;
    miopenCTCLossDescriptor_t desc;
    int *labels;
    Tensor *probs, *losses, *gradients;
} Ctc;

static void release_ctc(void *desc) { miopenDestroyCTCLossDescriptor(desc); }

static Ctc ctc_make(const Case *c, miopenDataType_t type, bool softmax) {
    test_case("%s, %s, softmax %s", c->name, type_name(type), softmax ? "on" : "off");
    Ctc ctc = {*c, softmax, .labels = test_alloc((size_t)(c->steps * c->batch), sizeof(int))};
    CHECK_OK(miopenCreateCTCLossDescriptor(&ctc.desc));
    at_test_end(release_ctc, ctc.desc);
    CHECK_OK(miopenSetCTCLossDescriptor(ctc.desc, miopenFloat, c->blank, softmax));
    for (int n = 0, i = 0; n < c->batch; n++)
        for (int k = 0; k < c->label_lengths[n]; k++, i++)
            ctc.labels[i] = c->labels ? c->labels[i] : random_int(1, c->classes - 1);
    const Shape shape = SHAPE(c->steps, c->batch, c->classes);
    ctc.probs = tensor_random(tensor_make(type, shape, c->probs), softmax ? -2 : -4, softmax ? 2 : 0);
    ctc.gradients = tensor_make(type, shape, c->gradients);
    ctc.losses = tensor_make(type, (Shape)SHAPE(c->batch), PACKED);
    return ctc;
}

static miopenStatus_t query(const Ctc *ctc, size_t *bytes) {
    return miopenGetCTCLossWorkspaceSize(handle, ctc->probs->desc, ctc->gradients->desc, ctc->labels,
                                         ctc->c.label_lengths, ctc->c.input_lengths, ALGO, ctc->desc, bytes);
}

static miopenStatus_t run_in(const Ctc *ctc, const Buffer *workspace) {
    return miopenCTCLoss(handle, ctc->probs->desc, ctc->probs->mem, ctc->labels, ctc->c.label_lengths,
                         ctc->c.input_lengths, ctc->losses->mem, ctc->gradients->desc, ctc->gradients->mem, ALGO,
                         ctc->desc, workspace->mem, workspace->bytes);
}

static Buffer *workspace_make(const Ctc *ctc) {
    size_t bytes = 0;
    CHECK_OK(query(ctc, &bytes));
    return buffer_make(bytes);
}

static void run(const Ctc *ctc) {
    const Buffer *workspace = workspace_make(ctc);
    CHECK_OK(run_in(ctc, workspace));
    CHECK_GUARDS(workspace);
}

typedef struct {
    Expected *losses, *gradients;
} Reference;

// The textbook recursions on plain probabilities, which float64 has the range for.
static void sequence_reference(const Ctc *ctc, int n, const int *label, Reference want) {
    const int steps = ctc->c.input_lengths[n], states = 2 * ctc->c.label_lengths[n] + 1, classes = ctc->c.classes;
    const int blank = ctc->c.blank;
    if (steps == 0 && states > 1) want.losses[n].value = INFINITY;
    if (steps == 0) return;
    double (*p)[classes] = test_alloc((size_t)steps, sizeof *p);
    double (*alpha)[states] = test_alloc((size_t)steps, sizeof *alpha);
    double (*beta)[states] = test_alloc((size_t)steps, sizeof *beta);
    int class_of[states];
    for (int s = 0; s < states; s++) class_of[s] = s % 2 ? label[s / 2] : blank;
    for (int t = 0; t < steps; t++) {
        double sum = 0;
        for (int c = 0; c < classes; c++)
            sum += p[t][c] = exp(ctc->probs->values[(t * ctc->c.batch + n) * classes + c]);
        for (int c = 0; c < classes && ctc->softmax; c++) p[t][c] /= isinf(sum) ? NAN : sum;
    }
    for (int t = 0; t < steps; t++)
        for (int s = 0; s < states; s++) {
            double arriving = t == 0 && s < 2;
            for (int back = 0; t > 0 && back <= 2 && back <= s; back++)
                if (back < 2 || class_of[s] != class_of[s - 2]) arriving += alpha[t - 1][s - back];
            alpha[t][s] = arriving * p[t][class_of[s]];
        }
    for (int t = steps - 1; t >= 0; t--)
        for (int s = 0; s < states; s++) {
            beta[t][s] = t == steps - 1 && s >= states - 2;
            for (int on = 0; t < steps - 1 && on <= 2 && s + on < states; on++)
                if (on < 2 || class_of[s] != class_of[s + 2])
                    beta[t][s] += beta[t + 1][s + on] * p[t + 1][class_of[s + on]];
        }
    const double total = alpha[steps - 1][states - 1] + (states > 1 ? alpha[steps - 1][states - 2] : 0);
    if (total == 0) {
        want.losses[n].value = INFINITY;
        return;
    }
    // Each step rounds a logarithm of up to this size twice, and adds a few ulps of exp, log and the softmax.
    const double step_error = FLOAT_EPSILON * (2 * fabs(log(total)) + 32), log_error = 2 * sqrt(steps) * step_error;
    want.losses[n] = (Expected){-log(total), log_error};
    for (int t = 0; t < steps; t++)
        for (int c = 0; c < classes; c++) {
            double share = 0;
            for (int s = 0; s < states; s++) share += class_of[s] == c ? alpha[t][s] * beta[t][s] / total : 0;
            if (!ctc->softmax && share > 0) share /= p[t][c];
            const double softmax = ctc->softmax ? p[t][c] : 0;
            // The softmax is the exponential of a rounded difference, or of a sum of two.
            const double softmax_error = softmax > 0 ? (32 - 2 * log(softmax)) * FLOAT_EPSILON * softmax : 0;
            // A share is the exponential of three such logarithms; one far below 1 may underflow in float.
            want.gradients[(t * ctc->c.batch + n) * classes + c] =
                (Expected){softmax - share, softmax_error + 2 * log_error * share + (share > 0) * 1e-12};
        }
}

static Reference reference(const Ctc *ctc) {
    const Reference want = {expected_make(ctc->losses), expected_make(ctc->gradients)};
    const int *label = ctc->labels;
    for (int n = 0; n < ctc->c.batch; label += ctc->c.label_lengths[n++]) sequence_reference(ctc, n, label, want);
    return want;
}

static void check(const Ctc *ctc, Reference want) {
    CHECK_TENSOR(ctc->losses, want.losses);
    CHECK_TENSOR(ctc->gradients, want.gradients);
}

#define LABELS(...) \
    .labels = (const int[]) { __VA_ARGS__ }
static const Case CASES[] = {
    {"inputs and labels of several lengths", 12, 4, 7, {3, 5, 1, 2}, {12, 11, 1, 6}, .blank = 0},
    {"repeats that leave a single path", 5, 1, 3, {3}, {5}, LABELS(1, 1, 1)},
    {"empty labels, and an empty input", 4, 3, 5, {0, 2, 0}, {4, 4, 0}, .blank = 0},
    {"the blank is the only class", 3, 2, 1, {0, 0}, {3, 2}, .blank = 0},
    {"a blank in the middle, also used as a label", 9, 2, 5, {3, 3}, {9, 8}, LABELS(0, 4, 0, 1, 2, 3), .blank = 2},
    {"the blank is the last class", 6, 1, 4, {2}, {6}, LABELS(0, 2), .blank = 3},
    {"labels that their steps cannot hold", 6, 4, 4, {2, 3, 2, 1}, {6, 3, 1, 0}, LABELS(1, 3, 2, 2, 2, 1, 2, 3)},
    {"more classes than a work-group, with a ragged vector", 5, 2, 203, {2, 1}, {5, 4}, .blank = 0},
    {"more states than a work-group", 170, 2, 20, {131, 4}, {170, 30}, .blank = 0},
    {"strides", 6, 3, 19, {2, 3, 1}, {6, 6, 2}, .probs = CHANNELS_LAST, .gradients = GAPPED},
    {"an empty batch", 4, 0, 3, {0}, {0}, .blank = 0},
    {"no steps", 0, 2, 3, {0, 0}, {0, 0}, .blank = 0},
};

static void loss_and_gradient_match_the_reference(void) {
    EACH(miopenDataType_t, type, FLOAT_TYPES)
        EACH(Case, c, CASES)
            for (int softmax = 0; softmax < 2; softmax++) {
                const Ctc ctc = ctc_make(c, *type, softmax);
                tensor_fill(ctc.gradients, 777);
                run(&ctc);
                check(&ctc, reference(&ctc));
                const void *first = buffer_read(ctc.gradients->buffer);
                run(&ctc);
                CHECK(!memcmp(first, buffer_read(ctc.gradients->buffer), ctc.gradients->buffer->bytes),
                      "the runs differ");
            }
}

// Outliers stay within the reference's range. Returns true if some score is NaN or +Inf.
static bool with_special_scores(const Ctc *ctc) {
    bool is_spoilt = false;
    double *scores = with_special(ctc->probs)->values;
    for (double *x = scores; x < scores + ctc->probs->count; x++) {
        if (isfinite(*x)) *x = fmax(-60, fmin(*x, ctc->softmax ? 60 : 0));
        if (*x == INFINITY && !ctc->softmax) *x = -INFINITY;
        is_spoilt |= isnan(*x) || *x == INFINITY;
    }
    tensor_upload(ctc->probs);
    return is_spoilt;
}

// A sequence whose loss is NaN may have NaN in any gradient of its own steps. No other sequence may. With the softmax
// off, a NaN that lies on no whole path may be left out.
static void excuse_spoilt_sequences(const Ctc *ctc, Reference want) {
    const double *losses = tensor_read(ctc->losses), *gradients = tensor_read(ctc->gradients);
    for (size_t i = 0; i < ctc->gradients->count; i++) {
        const int n = (int)i / ctc->c.classes % ctc->c.batch, t = (int)i / ctc->c.classes / ctc->c.batch;
        const bool is_excused = isnan(want.losses[n].value) || (!ctc->softmax && isnan(want.gradients[i].value));
        if (is_excused && t < ctc->c.input_lengths[n]) want.gradients[i] = (Expected){gradients[i], 0};
    }
    for (int n = 0; n < ctc->c.batch && !ctc->softmax; n++)
        if (isnan(want.losses[n].value)) want.losses[n] = (Expected){losses[n], 0};
}

// A label of at most half the steps fits whatever it repeats.
static void random_problem(void) {
    Case c = {.steps = draw_length("steps", 100)};
    c.batch = draw("batch", 1, MOST_SEQUENCES), c.classes = 1 + draw_length("classes_but_one", 200);
    c.blank = draw_flag("moves_blank", 2) ? draw("blank", 0, c.classes - 1) : 0;
    for (int n = 0; n < c.batch; n++) {
        c.input_lengths[n] = draw("input", 0, c.steps);
        c.label_lengths[n] = draw("label", 0, (c.input_lengths[n] + 1) / 2);
    }
    c.probs = draw_arrangement("probs"), c.gradients = draw_arrangement_near("gradients", c.probs);
    const miopenDataType_t type = draw_float_type();
    const bool softmax = draw_flag("softmax", 2), in_place = draw_flag("in_place", 4);
    c.name = drawn();
    Ctc ctc = ctc_make(&c, type, softmax);
    if (in_place) ctc.gradients = ctc.probs;
    const bool is_spoilt = with_special_scores(&ctc);
    const Reference want = reference(&ctc);
    run(&ctc);
    if (is_spoilt) excuse_spoilt_sequences(&ctc, want);
    check(&ctc, want);
}

static void random_problems(void) { check_random_problems(100, random_problem); }

// Central differences of the device's own loss: off by h^2 / 6 of a third derivative below 1, and its rounding over h.
static void gradient_matches_finite_differences(void) {
    const double h = 0x1p-5;
    for (int softmax = 0; softmax < 2; softmax++) {
        const Ctc ctc =
            ctc_make(&(Case){"finite differences", 5, 2, 4, {2, 1}, {5, 5}, .blank = 0}, miopenFloat, softmax);
        run(&ctc);
        const double *gradients = tensor_read(ctc.gradients);
        const Reference want = reference(&ctc);
        for (size_t i = 0; i < ctc.probs->count; i++) {
            const double x = ctc.probs->values[i];
            const size_t n = i / 4 % 2;
            double slope = 0;
            for (int sign = -1; sign <= 1; sign += 2) {
                ctc.probs->values[i] = x + sign * h;
                tensor_upload(ctc.probs);
                run(&ctc);
                slope += sign * tensor_read(ctc.losses)[n] / (2 * h);
            }
            ctc.probs->values[i] = x;
            const double got = softmax ? gradients[i] : gradients[i] * exp(x);
            const double bound = h * h / 6 + want.losses[n].bound / h;
            CHECK(fabs(got - slope) <= bound, "gradient %zu is %g, but the slope is %g", i, got, slope);
        }
    }
}

static void gradients_may_replace_the_scores(void) {
    Ctc ctc = ctc_make(&CASES[0], miopenFloat, true);
    ctc.gradients = ctc.probs;
    run(&ctc);
    check(&ctc, reference(&ctc));
}

static void a_label_of_probability_zero_has_an_infinite_loss(void) {
    const Case c = {"class 1 is impossible", 4, 2, 3, {1, 1}, {4, 4}, LABELS(1, 1)};
    for (int softmax = 0; softmax < 2; softmax++) {
        const Ctc ctc = ctc_make(&c, miopenFloat, softmax);
        for (int t = 0; t < 4; t++) ctc.probs->values[t * 6 + 1] = -INFINITY;  // at every step of the first sequence
        ctc.probs->values[6 + 3 + 1] = -INFINITY;                              // at one step of the second
        tensor_upload(ctc.probs);
        run(&ctc);
        const Reference want = reference(&ctc);
        CHECK(want.losses[0].value == INFINITY && isfinite(want.losses[1].value), "the case misses its point");
        check(&ctc, want);
    }
}

#if MIOPEN_BACKEND_OPENCL
// The queue is held up, so the call can neither wait for the device nor let it read the arrays late.
static void host_arrays_are_free_on_return(void) {
    Ctc ctc = ctc_make(&CASES[0], miopenFloat, true);
    const Reference want = reference(&ctc);
    const Buffer *workspace = workspace_make(&ctc);
    cl_int code;
    const cl_event gate = clCreateUserEvent(context, &code);
    REQUIRE_CL(code);
    CHECK_OK(run_in(&ctc, workspace));  // builds the kernels, for which a driver may wait on the queue
    buffer_write(workspace, test_alloc(workspace->bytes, 1));
    REQUIRE_CL(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
    CHECK_OK(run_in(&ctc, workspace));
    memset(ctc.labels, 0x7f, 11 * sizeof(int));
    memset(&ctc.c, 0x7f, sizeof ctc.c);
    REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
    check(&ctc, want);
    REQUIRE_CL(clReleaseEvent(gate));
}
#endif

static void descriptor_reads_back(void) {
    miopenCTCLossDescriptor_t desc;
    miopenDataType_t type = miopenInt8;
    int blank = -1;
    bool softmax = false;
    CHECK_OK(miopenCreateCTCLossDescriptor(&desc));
    CHECK_OK(miopenGetCTCLossDescriptor(desc, &type, &blank, &softmax));
    CHECK(type == miopenFloat && blank == 0 && softmax, "a new descriptor");
    CHECK_OK(miopenSetCTCLossDescriptor(desc, miopenHalf, -7, false));
    CHECK_REFUSED(miopenSetCTCLossDescriptor(desc, 99, 1, true), "dataType");
    CHECK_REFUSED(miopenGetCTCLossDescriptor(desc, NULL, &blank, &softmax), "dataType");
    CHECK_OK(miopenGetCTCLossDescriptor(desc, &type, NULL, NULL));
    CHECK_OK(miopenGetCTCLossDescriptor(desc, &type, &blank, &softmax));
    CHECK(type == miopenHalf && blank == -7 && !softmax, "the values set");
    CHECK_OK(miopenDestroyCTCLossDescriptor(desc));
}

static void bad_arguments_change_nothing(void) {
    const Ctc good = ctc_make(&(Case){"refusals", 4, 2, 3, {1, 2}, {4, 2}, LABELS(1, 1, 2)}, miopenFloat, true);
    const Buffer *workspace = workspace_make(&good);
    size_t bytes = 0;
#define REFUSED_AFTER(change, argument)                   \
    do {                                                  \
        Ctc bad = good;                                   \
        change;                                           \
        CHECK_REFUSED(query(&bad, &bytes), argument);     \
        CHECK_REFUSED(run_in(&bad, workspace), argument); \
    } while (0)
    REFUSED_AFTER(bad.labels = ((int[]){1, 1, 3}), "labels");
    REFUSED_AFTER(bad.labels = ((int[]){-1, 1, 2}), "labels");
    REFUSED_AFTER(bad.labels = NULL, "labels");
    REFUSED_AFTER(bad.c.label_lengths[0] = -1, "labelLengths");
    REFUSED_AFTER(bad.c.label_lengths[1] = INT32_MAX, "labelLengths");
    REFUSED_AFTER(bad.c.input_lengths[0] = 5, "inputLengths");
    REFUSED_AFTER(bad.c.input_lengths[0] = -1, "inputLengths");
    REFUSED_AFTER(bad.probs = good.losses, "probsDesc");
    REFUSED_AFTER(bad.gradients = tensor_make(miopenHalf, good.probs->shape, PACKED), "gradientsDesc");
    REFUSED_AFTER(bad.desc = NULL, "ctcLossDesc");
    REFUSED_AFTER(miopenSetCTCLossDescriptor(bad.desc, miopenFloat, 99, true), "ctcLossDesc");
    REFUSED_AFTER(miopenSetCTCLossDescriptor(bad.desc, miopenFloat, -1, true), "ctcLossDesc");
    CHECK_OK(miopenSetCTCLossDescriptor(good.desc, miopenFloat, 0, true));
    CHECK_EQUAL(bytes, 0);
    CHECK_REFUSED(run_in(&good, buffer_make(workspace->bytes - 1)), "workSpaceSize");
    Ctc without_gradients = good;
    without_gradients.gradients = &(Tensor){.desc = good.gradients->desc};
    CHECK_REFUSED(run_in(&without_gradients, workspace), "gradients");
    CHECK_UNCHANGED(good.losses);
    CHECK_UNCHANGED(good.gradients);
}

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void a_nan_on_a_path_reaches_the_loss(void) {
    for (int softmax = 0; softmax < 2; softmax++) {
        const Ctc ctc = ctc_make(&CASES[1], miopenFloat, softmax);
        ctc.probs->values[1] = NAN;
        tensor_upload(ctc.probs);
        run(&ctc);
        CHECK(isnan(tensor_read(ctc.losses)[0]) && isnan(tensor_read(ctc.gradients)[1]), "the NaN is lost");
    }
}

TEST_MAIN(TEST(descriptor_reads_back), TEST(loss_and_gradient_match_the_reference),
          TEST(gradient_matches_finite_differences), TEST(gradients_may_replace_the_scores),
          TEST(a_label_of_probability_zero_has_an_infinite_loss), OPENCL_ONLY(TEST(host_arrays_are_free_on_return))
          TEST(bad_arguments_change_nothing), TEST(random_problems), TEST(random_problems_with_special_values),
          TEST(a_nan_on_a_path_reaches_the_loss))
