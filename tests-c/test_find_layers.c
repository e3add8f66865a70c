// Find 2.0 for what is not a lone convolution. Each solution is saved and loaded before it runs.
#include "activation.h"
#include "attention.h"
#include "convolution.h"
#include "groups.h"

typedef struct {
    miopenTensorArgumentId_t id;
    const Tensor *tensor;  // null for a scalar
    const void *scalar;
} Bound;

#define LIST(...)                      \
    (const Bound[]) {                  \
        __VA_ARGS__, { 0, NULL, NULL } \
    }
#define T(name, tensor) {miopenTensor##name, tensor, NULL}

static void release_problem(void *problem) { miopenDestroyProblem(problem); }

static miopenProblem_t described(miopenProblem_t problem, const Bound *list) {
    at_test_end(release_problem, problem);
    for (; list->id; list++)
        if (list->tensor) CHECK_OK(miopenSetProblemTensorDescriptor(problem, list->id, list->tensor->desc));
    return problem;
}

static void solve(miopenProblem_t problem, const Bound *list) {
    miopenSolution_t found, loaded;
    size_t count = 0, bytes = 0;
    if (!CHECK_OK(miopenFindSolutions(handle, problem, NULL, &found, &count, 1)) || !CHECK_EQUAL(count, 1)) return;
    CHECK_OK(miopenGetSolutionSize(found, &bytes));
    char *saved = test_alloc(bytes, 1);
    CHECK_OK(miopenSaveSolution(found, saved));
    CHECK_OK(miopenLoadSolution(&loaded, saved, bytes));
    CHECK_OK(miopenGetSolutionWorkspaceSize(loaded, &bytes));
    miopenTensorArgument_t arguments[40];
    for (count = 0; list->id; list++)
        arguments[count++] =
            (miopenTensorArgument_t){list->id, NULL, list->tensor ? list->tensor->mem : (void *)list->scalar};
    CHECK_OK(miopenRunSolution(handle, loaded, count, arguments, buffer_make(bytes)->mem, bytes));
    CHECK_OK(miopenDestroySolution(found));
    CHECK_OK(miopenDestroySolution(loaded));
}

static void describe_and_solve(miopenProblem_t problem, const Bound *list) { solve(described(problem, list), list); }

static const Shape DATA = SHAPE(3, 4, 5, 6), CHANNELS = SHAPE(1, 4, 1, 1);
static const Function SILU = {miopenExtActivationSILU, 0, 0, 0};
static Tensor *input(Shape shape) { return tensor_make_random(miopenFloat, shape, PACKED); }
static Tensor *output(Shape shape) { return tensor_make(miopenFloat, shape, PACKED); }

// A problem runs the kernels of the plain call, which has tests of its own, and so gives the same bits.
static void check_same(const Tensor *got, const Tensor *want) {
    Expected *values = expected_make(want);
    const double *read = tensor_read(want);
    for (size_t i = 0; i < want->count; i++)
        values[i].value = read[i], CHECK(isfinite(read[i]), "the plain call wrote nothing");
    CHECK_TENSOR(got, values);
}

static void activation_bias_and_softmax(void) {
    const Tensor *x = input(DATA), *dy = input(DATA), *y = output(DATA), *dx = output(DATA), *want = output(DATA);
    miopenProblem_t problem;
    CHECK_OK(miopenCreateActivationProblem(&problem, activation_make(&SILU), miopenProblemDirectionForward));
    describe_and_solve(problem, LIST(T(ActivationX, x), T(ActivationY, y)));
    CHECK_OK(miopenActivationForward(handle, activation_make(&SILU), &ONE, PAIR(x), &ZERO, PAIR(want)));
    check_same(y, want);
    CHECK_OK(miopenCreateActivationProblem(&problem, activation_make(&SILU), miopenProblemDirectionBackward));
    describe_and_solve(problem, LIST(T(ActivationX, x), T(ActivationY, y), T(ActivationDY, dy), T(ActivationDX, dx)));
    CHECK_OK(
        miopenActivationBackward(handle, activation_make(&SILU), &ONE, PAIR(y), PAIR(dy), PAIR(x), &ZERO, PAIR(want)));
    check_same(dx, want);

    const Tensor *bias = input(CHANNELS), *sums = output(CHANNELS);
    CHECK_OK(miopenCreateBiasProblem(&problem, miopenProblemDirectionForward));
    describe_and_solve(problem, LIST(T(BiasX, x), T(Bias, bias), T(BiasY, y)));
    CHECK_OK(miopenOpTensor(handle, miopenTensorOpAdd, &ONE, PAIR(x), &ONE, PAIR(bias), &ZERO, PAIR(want)));
    check_same(y, want);
    CHECK_OK(miopenCreateBiasProblem(&problem, miopenProblemDirectionBackward));
    describe_and_solve(problem, LIST(T(BiasY, dy), T(Bias, bias)));
    CHECK_OK(miopenConvolutionBackwardBias(handle, &ONE, PAIR(dy), &ZERO, PAIR(sums)));
    check_same(bias, sums);

    static miopenSoftmaxDescriptor_t softmax;  // there is no call that frees one
    float alpha = 0, beta = 1;
    miopenSoftmaxAlgorithm_t algorithm;
    miopenSoftmaxMode_t mode;
    CHECK_OK(miopenCreateSoftmaxDescriptor(&softmax));
    CHECK_OK(miopenSetSoftmaxDescriptor(softmax, 2, 0, MIOPEN_SOFTMAX_LOG, MIOPEN_SOFTMAX_MODE_INSTANCE));
    CHECK_OK(miopenGetSoftmaxDescriptor(softmax, &alpha, &beta, &algorithm, &mode));
    CHECK(alpha == 2 && beta == 0 && algorithm == MIOPEN_SOFTMAX_LOG && mode == MIOPEN_SOFTMAX_MODE_INSTANCE,
          "the descriptor differs");
    CHECK_OK(miopenCreateSoftmaxProblem(&problem, softmax, miopenProblemDirectionForward));
    describe_and_solve(problem, LIST(T(SoftmaxX, x), T(SoftmaxY, y)));
    CHECK_OK(miopenSoftmaxForward_V2(handle, &alpha, PAIR(x), &beta, PAIR(want), algorithm, mode));
    check_same(y, want);
    CHECK_OK(miopenCreateSoftmaxProblem(&problem, softmax, miopenProblemDirectionBackward));
    describe_and_solve(problem, LIST(T(SoftmaxY, y), T(SoftmaxDY, dy), T(SoftmaxDX, dx)));
    CHECK_OK(miopenSoftmaxBackward_V2(handle, &alpha, PAIR(y), PAIR(dy), &beta, PAIR(want), algorithm, mode));
    check_same(dx, want);
}

static miopenProblem_t norm_problem(miopenProblemDirection_t direction, const Bound *list) {
    miopenProblem_t problem;
    CHECK_OK(miopenCreateBatchnormProblem(&problem, miopenBNSpatial, true, direction));
    return described(problem, list);
}

static miopenProblem_t then_silu(miopenProblem_t first, miopenProblemDirection_t direction, const Bound *list) {
    miopenProblem_t second;
    CHECK_OK(miopenCreateActivationProblem(&second, activation_make(&SILU), direction));
    CHECK_OK(miopenFuseProblems(first, described(second, list)));
    return first;
}

static void batch_norm_with_an_activation(void) {
    const Tensor *x = input(DATA), *dy = input(DATA), *y = output(DATA), *dx = output(DATA), *want = output(DATA);
    const Tensor *scale = input(CHANNELS), *bias = input(CHANNELS), *p[2][6];
    for (int i = 0; i < 12; i++) p[i / 6][i % 6] = tensor_fill(output(CHANNELS), 1);
    const double factor = 0.25, epsilon = 1e-3;
    float one = 1, zero = 0;
    const miopenTensorDescriptor_t d = scale->desc;
#define NORM \
    T(BatchnormX, x), T(BatchnormScale, scale), T(BatchnormBias, bias), {miopenScalarBatchnormEpsilon, NULL, &epsilon}
#define SAVED T(BatchnormSavedMean, p[0][2]), T(BatchnormSavedVariance, p[0][3])
    const Bound *list = LIST(NORM, SAVED, T(BatchnormRunningMean, p[0][0]), T(BatchnormRunningVariance, p[0][1]),
                             {miopenScalarBatchnormExpAvgFactor, NULL, &factor}, T(ActivationY, y));
    solve(then_silu(norm_problem(miopenProblemDirectionForward, LIST(NORM, SAVED)), miopenProblemDirectionForward,
                    LIST(T(ActivationY, y))),
          list);
    CHECK_OK(miopenBatchNormForwardTrainingActivation(handle, miopenBNSpatial, &one, &zero, PAIR(x), PAIR(want), d, d,
                                                      d, d, scale->mem, bias->mem, factor, p[1][0]->mem, p[1][1]->mem,
                                                      epsilon, p[1][2]->mem, p[1][3]->mem, activation_make(&SILU)));
    check_same(y, want);

    list = LIST(NORM, SAVED, T(BatchnormDY, dy), T(BatchnormScaleDiff, p[0][4]), T(BatchnormBiasDiff, p[0][5]),
                T(ActivationDX, dx));
    solve(then_silu(norm_problem(miopenProblemDirectionBackward, LIST(NORM, SAVED)), miopenProblemDirectionBackward,
                    LIST(T(ActivationDX, dx))),
          list);
    CHECK_OK(miopenBatchNormBackwardActivation(
        handle, miopenBNSpatial, &ONE, &ZERO, &ONE, &ZERO, PAIR(x), PAIR(dy), PAIR(want), d, d, d, d, scale->mem,
        bias->mem, p[1][4]->mem, p[1][5]->mem, epsilon, p[1][2]->mem, p[1][3]->mem, activation_make(&SILU)));
    check_same(dx, want);
    for (int i = 0; i < 6; i++) check_same(p[0][i], p[1][i]);

    list = LIST(NORM, T(BatchnormEstimatedMean, p[0][0]), T(BatchnormEstimatedVariance, p[0][1]), T(BatchnormY, y));
    solve(norm_problem(miopenProblemDirectionInference, list), list);
    CHECK_OK(miopenBatchNormalizationForwardInference(handle, miopenBNSpatial, &one, &zero, PAIR(x), PAIR(want),
                                                      PAIR(scale), bias->mem, p[0][0]->mem, p[0][1]->mem, epsilon));
    check_same(y, want);
}

static void convolution_bias_and_activation(void) {
    const ConvShape shape = CONV("fused", 3, 5, 4, {5, 6}, {3, 3}, {1, 1});
    const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS);
    const Tensor *bias = input(CHANNELS);
    miopenProblem_t problem, second;
    CHECK_OK(miopenCreateConvProblem(&problem, conv->desc, miopenProblemDirectionForward));
    described(problem, LIST(T(ConvolutionX, conv->x), T(ConvolutionW, conv->w), T(ConvolutionY, conv->y)));
    CHECK_OK(miopenCreateBiasProblem(&second, miopenProblemDirectionForward));
    CHECK_OK(miopenFuseProblems(problem, described(second, LIST(T(Bias, bias)))));
    then_silu(problem, miopenProblemDirectionForward, LIST(T(ActivationY, conv->y)));
    solve(problem, LIST(T(ConvolutionX, conv->x), T(ConvolutionW, conv->w), T(Bias, bias), T(ActivationY, conv->y)));
    Expected *want = conv_reference(conv);
    for (size_t i = 0; i < conv->y->count; i++)
        want[i] = activated(&SILU, plus(want[i], exactly(bias->values[i / 30 % 4])));
    CHECK_TENSOR(conv->y, want);

    miopenSolution_t solution;
    CHECK_OK(miopenFuseProblems(problem, second));
    CHECK_STATUS(miopenFindSolutions(handle, problem, NULL, &solution, NULL, 1), miopenStatusUnsupportedOp);
}

static Tensor *number(miopenDataType_t type, double value) {
    return tensor_fill(tensor_make(type, (Shape)SHAPE(1, 1, 1, 1), PACKED), value);
}
#define FACTOR(name, value) T(Mha##name, number(miopenFloat, value))

// The output is `before` times the reference when its peak is taken, and is then multiplied by `after`.
static void check_scaled(const Tensor *got, Expected *want, double before, const Tensor *peak, double after) {
    Expected greatest = {0, 0};
    for (size_t i = 0; i < got->count; i++) {
        want[i] = times(want[i], exactly(before));
        greatest = (Expected){fmax(greatest.value, fabs(want[i].value)), fmax(greatest.bound, want[i].bound)};
        want[i] = times(want[i], exactly(after));
    }
    CHECK_TENSOR(got, want);
    CHECK_TENSOR(peak, &greatest);
}

static void attention_with_factors_and_dropout(void) {
    enum { LENGTH = 40 };
    const Shape shape = SHAPE(2, 3, LENGTH, LENGTH), rows = SHAPE(2, 3, LENGTH, 1);
    const Tensor *o = output(shape), *m = output(rows), *z = output(rows), *peaks[4], *d_o = input(shape), *g[3];
    Tensor *v = output(shape);
    for (int i = 0; i < 4; i++) peaks[i] = number(miopenFloat, 9), g[i % 3] = output(shape);
    double *kept = test_alloc(o->count, sizeof(double)), seen = 0, dropped = 0;
    const Attention a = {input(shape), input(shape), v, NULL, miopenExtAttentionCausal, 0.125 * 2 * 0.25, kept};
    const miopenMhaMask_t mask = miopenMhaMaskCausal;
    static miopenMhaDescriptor_t mha;  // there is no call that frees one
    float scale = 0;
    CHECK_OK(miopenCreateMhaDescriptor(&mha));
    CHECK_OK(miopenSetMhaDescriptor(mha, 0.125f));
    CHECK(!miopenGetMhaDescriptor(mha, &scale) && scale == 0.125f, "the scale is %g", scale);
#define COMMON                                                                                          \
    T(MhaQ, a.q), T(MhaK, a.k), T(MhaV, v), T(MhaO, o), T(MhaM, m), T(MhaZInv, z), FACTOR(DescaleQ, 2), \
        FACTOR(DescaleK, 0.25), FACTOR(DescaleV, 4), FACTOR(DescaleS, 0.5), FACTOR(ScaleS, 2),          \
        FACTOR(DropoutProbability, 0.25), T(MhaDropoutSeed, number(miopenInt64, 7)),                    \
        T(MhaDropoutOffset, number(miopenInt64, 3)), {                                                  \
        miopenTensorMhaMask, NULL, &mask                                                                \
    }
    const Bound *list = LIST(COMMON, FACTOR(ScaleO, 0.5), T(MhaAmaxO, peaks[0]), T(MhaAmaxS, peaks[1]));
    miopenProblem_t problem;
    CHECK_OK(miopenCreateMhaProblem(&problem, mha, miopenProblemDirectionForward));

    // With the identity for V, the output shows what was dropped.
    for (size_t i = 0; i < v->count; i++) v->values[i] = i % LENGTH == i / LENGTH % LENGTH;
    tensor_upload(v);
    describe_and_solve(problem, list);
    const double *weights = tensor_read(o);
    for (size_t i = 0; i < o->count; i++)
        if (i % LENGTH <= i / LENGTH % LENGTH) kept[i] = (weights[i] != 0) / 0.75, seen++, dropped += weights[i] == 0;
    CHECK(fabs(dropped - seen / 4) < 4 * sqrt(seen * 3 / 16), "%g of %g were dropped", dropped, seen);

    tensor_random(v, -2, 2);
    solve(problem, list);
    const Attended forward = attention_forward(&a);
    check_scaled(o, forward.o, 4, peaks[0], 0.5);
    check_scaled(z, forward.inverse_sum, 1, peaks[1], 1);
    CHECK_TENSOR(m, forward.greatest);

    CHECK_OK(miopenCreateMhaProblem(&problem, mha, miopenProblemDirectionBackward));
    describe_and_solve(problem,
                       LIST(COMMON, T(MhaDO, d_o), T(MhaDQ, g[0]), T(MhaDK, g[1]), T(MhaDV, g[2]), FACTOR(DescaleO, 2),
                            FACTOR(DescaleDO, 8), FACTOR(DescaleDS, 0.25), FACTOR(ScaleDS, 4), FACTOR(ScaleDQ, 2),
                            FACTOR(ScaleDK, 4), FACTOR(ScaleDV, 8), T(MhaAmaxDQ, peaks[0]), T(MhaAmaxDK, peaks[1]),
                            T(MhaAmaxDV, peaks[2]), T(MhaAmaxDS, peaks[3])));
    double *plain = tensor_read(o);
    for (size_t i = 0; i < o->count; i++) plain[i] /= 4 * 0.5;
    Expected *want[3], peak = times(attention_backward(&a, forward, plain, d_o, want), exactly(8 * 4 / (2 * 0.25)));
    check_scaled(g[0], want[0], 8 * 4 / 2.0, peaks[0], 2);
    check_scaled(g[1], want[1], 8 * 4 / 0.25, peaks[1], 4);
    check_scaled(g[2], want[2], 8, peaks[2], 8);
    CHECK_TENSOR(peaks[3], &peak);
}

TEST_MAIN(TEST(activation_bias_and_softmax), TEST(batch_norm_with_an_activation), TEST(convolution_bias_and_activation),
          TEST(attention_with_factors_and_dropout))
