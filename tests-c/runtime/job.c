#include "job.h"

enum { Y, X, W, BIAS };

miopenAcceleratorQueue_t queue_of(miopenHandle_t on) {
    miopenAcceleratorQueue_t found = NULL;
    CHECK_OK(miopenGetStream(on, &found));
    return found;
}

Memory memory_from(miopenHandle_t on, size_t bytes) {
    Memory made = NULL;
    if (!CHECK_OK(miopenExtAllocate(on, bytes, &made))) exit(1);
    return made;
}

static Job *job_make(miopenHandle_t on, miopenStatus_t (*run)(const Job *), size_t count, double tolerance) {
    Job *job = malloc(sizeof *job);
    *job = (Job){on, run, .count = count, .want = calloc(count, sizeof *job->want), .tolerance = tolerance};
    return job;
}

static float not_a_number(size_t index) { return (void)index, NAN; }
static float small_integer(size_t index) { return (float)(index * index % 7) - 2; }

static float *values_of(size_t count, float (*value)(size_t)) {
    float *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = value(i);
    return values;
}

static void add_buffer(Job *job, int slot, size_t count, float (*value)(size_t)) {
    float *values = values_of(count, value);
    job->mems[slot] = memory_from(job->handle, count * sizeof *values);
    CHECK_OK(miopenExtWrite(job->handle, job->mems[slot], 0, count * sizeof *values, values));
    free(values);
}

static void add_tensor(Job *job, int slot, int n, int c, int h, int w, float (*value)(size_t)) {
    CHECK_OK(miopenCreateTensorDescriptor(&job->descs[slot]));
    CHECK_OK(miopenSet4dTensorDescriptor(job->descs[slot], miopenFloat, n, c, h, w));
    add_buffer(job, slot, (size_t)n * c * h * w, value);
}

void job_free(Job *job) {
    for (int slot = 0; slot < JOB_TENSORS; slot++) {
        CHECK_OK(miopenDestroyTensorDescriptor(job->descs[slot]));
#if MIOPEN_BACKEND_OPENCL  // the handle may be gone
        if (job->mems[slot]) REQUIRE_CL(clReleaseMemObject(job->mems[slot]));
#else
        CHECK_OK(miopenExtFree(job->handle, job->mems[slot]));
#endif
    }
    if (job->operation) job->destroy_operation(job->operation);
    free(job->want);
    free(job);
}

bool check_output(const Job *job, const char *file, int line) {
    float *got = values_of(job->count, not_a_number), *poison = values_of(job->count, not_a_number);
    const size_t bytes = job->count * sizeof *got;
    CHECK_OK(miopenExtRead(job->handle, job->mems[Y], 0, bytes, got));
    CHECK_OK(miopenExtWrite(job->handle, job->mems[Y], 0, bytes, poison));
    size_t i = 0;
    while (i + 1 < job->count && fabs(got[i] - job->want[i]) <= job->tolerance) i++;
    const bool right = check_that(fabs(got[i] - job->want[i]) <= job->tolerance, file, line,
                                  "y[%zu] is %.9g, want %.9g", i, got[i], job->want[i]);
    free(got);
    free(poison);
    return right;
}

void check_job(const Job *job, const char *file, int line) {
    if (check_status(job->run(job), miopenStatusSuccess, NULL, "the job", file, line)) check_output(job, file, line);
}

void check_once(Job *job, const char *file, int line) {
    check_job(job, file, line);
    job_free(job);
}

static miopenStatus_t run_relu(const Job *job) {
    return miopenActivationForward(job->handle, job->operation, &ONE, job->descs[X], job->mems[X], &ZERO, job->descs[Y],
                                   job->mems[Y]);
}

static void destroy_activation(void *desc) { CHECK_OK(miopenDestroyActivationDescriptor(desc)); }

Job *job_relu(miopenHandle_t on, int count) {
    Job *job = job_make(on, run_relu, (size_t)count, 0);
    miopenActivationDescriptor_t relu;
    CHECK_OK(miopenCreateActivationDescriptor(&relu));
    CHECK_OK(miopenSetActivationDescriptor(relu, miopenActivationRELU, 0, 0, 0));
    job->operation = relu, job->destroy_operation = destroy_activation;
    add_tensor(job, Y, 1, 1, 1, count, not_a_number);
    add_tensor(job, X, 1, 1, 1, count, small_integer);
    for (size_t i = 0; i < job->count; i++) job->want[i] = fmax(small_integer(i), 0);
    return job;
}

static miopenStatus_t run_batch_norm(const Job *job) {
    float alpha = 1, beta = 0;
    return miopenBatchNormalizationForwardTraining(job->handle, miopenBNSpatial, &alpha, &beta, job->descs[X],
                                                   job->mems[X], job->descs[Y], job->mems[Y], job->descs[W],
                                                   job->mems[W], job->mems[BIAS], 1, NULL, NULL, 3, NULL, NULL);
}

static float plus_or_minus_one(size_t index) { return index % 2 ? 1 : -1; }

// The mean is 0 and the variance 1, so with an epsilon of 3, a scale of -2 and a bias of -1, y is -x - 1. The sums are
// of small integers, which leaves a few roundings of numbers no larger than 2.
Job *job_batch_norm(miopenHandle_t on) {
    Job *job = job_make(on, run_batch_norm, 4 * 256 * 256, 32 * 0x1p-24);
    add_tensor(job, Y, 4, 1, 256, 256, not_a_number);
    add_tensor(job, X, 4, 1, 256, 256, plus_or_minus_one);
    add_tensor(job, W, 1, 1, 1, 1, small_integer);
    add_tensor(job, BIAS, 1, 1, 1, 1, plus_or_minus_one);
    for (size_t i = 0; i < job->count; i++) job->want[i] = -plus_or_minus_one(i) - 1;
    return job;
}

static miopenStatus_t convolve(const Job *job, miopenConvFwdAlgorithm_t algorithm) {
    return miopenConvolutionForward(job->handle, &ONE, job->descs[X], job->mems[X], job->descs[W], job->mems[W],
                                    job->operation, algorithm, &ZERO, job->descs[Y], job->mems[Y], NULL, 0);
}

static miopenStatus_t run_convolution(const Job *job) { return convolve(job, miopenConvolutionFwdAlgoImplicitGEMM); }

static miopenStatus_t run_find(const Job *job) {
    miopenConvAlgoPerf_t best;
    int count;
    const miopenStatus_t status = miopenFindConvolutionForwardAlgorithm(
        job->handle, job->descs[X], job->mems[X], job->descs[W], job->mems[W], job->operation, job->descs[Y],
        job->mems[Y], 1, &count, &best, NULL, 0, job->is_exhaustive);
    return status == miopenStatusSuccess ? convolve(job, best.fwd_algo) : status;
}

static void destroy_convolution(void *desc) { CHECK_OK(miopenDestroyConvolutionDescriptor(desc)); }

// A 1x1 filter on small integers, whose sums are exact.
Job *job_convolution(miopenHandle_t on, int width) {
    enum { CHANNELS = 8 };
    Job *job = job_make(on, run_convolution, (size_t)CHANNELS * width, 0);
    miopenConvolutionDescriptor_t convolution;
    CHECK_OK(miopenCreateConvolutionDescriptor(&convolution));
    job->operation = convolution, job->destroy_operation = destroy_convolution, job->has_other_solvers = true;
    add_tensor(job, Y, 1, CHANNELS, 1, width, not_a_number);
    add_tensor(job, X, 1, CHANNELS, 1, width, small_integer);
    add_tensor(job, W, CHANNELS, CHANNELS, 1, 1, small_integer);
    for (size_t i = 0; i < job->count; i++)
        for (size_t c = 0; c < CHANNELS; c++)
            job->want[i] += small_integer(i / width * CHANNELS + c) * small_integer(c * width + i % width);
    return job;
}

Job *job_find(miopenHandle_t on, int width) {
    Job *job = job_convolution(on, width);
    job->run = run_find;
    return job;
}

enum { STEPS = 3, BATCH = 2, UNITS = 4, STATE = 3, WORKSPACE = 4 };

static miopenStatus_t run_lstm(const Job *job) {
    const miopenTensorDescriptor_t steps[STEPS] = {job->descs[X], job->descs[X], job->descs[X]}, h = job->descs[STATE];
    return miopenRNNForwardInference(job->handle, job->operation, STEPS, steps, job->mems[X], h, NULL, h, NULL,
                                     job->descs[W], job->mems[W], steps, job->mems[Y], h, NULL, h, NULL,
                                     job->mems[WORKSPACE], job->workspace_bytes);
}

static void destroy_rnn(void *desc) { CHECK_OK(miopenDestroyRNNDescriptor(desc)); }
static float one_eighth(size_t index) { return (void)index, 0.125f; }

// With equal inputs and equal weights, every gate of every unit gets the same sum. A step has five transcendental
// functions of at most 5 ulps each, on numbers below 1, and shrinks the error that it inherits.
Job *job_lstm(miopenHandle_t on) {
    Job *job = job_make(on, run_lstm, STEPS * BATCH * UNITS, 64 * 0x1p-24);
    miopenRNNDescriptor_t lstm;
    CHECK_OK(miopenCreateRNNDescriptor(&lstm));
    CHECK_OK(miopenSetRNNDescriptor(lstm, UNITS, 1, miopenRNNlinear, miopenRNNunidirection, miopenLSTM, miopenRNNNoBias,
                                    miopenRNNdefault, miopenFloat));
    job->operation = lstm, job->destroy_operation = destroy_rnn;
    for (int slot = X; slot <= STATE; slot++) CHECK_OK(miopenCreateTensorDescriptor(&job->descs[slot]));
    CHECK_OK(miopenSetTensorDescriptor(job->descs[X], miopenFloat, 2, (int[]){BATCH, UNITS}, NULL));
    CHECK_OK(miopenSetTensorDescriptor(job->descs[STATE], miopenFloat, 3, (int[]){1, BATCH, UNITS}, NULL));
    CHECK_OK(miopenGetRNNParamsDescriptor(on, lstm, job->descs[X], job->descs[W], miopenFloat));
    const miopenTensorDescriptor_t steps[STEPS] = {job->descs[X], job->descs[X], job->descs[X]};
    CHECK_OK(miopenGetRNNWorkspaceSize(on, lstm, STEPS, steps, &job->workspace_bytes));
    add_buffer(job, Y, job->count, not_a_number);
    add_buffer(job, X, job->count, one_eighth);
    add_buffer(job, W, 8 * UNITS * UNITS, one_eighth);
    add_buffer(job, WORKSPACE, job->workspace_bytes / sizeof(float) + 1, not_a_number);
    double hidden = 0, cell = 0;
    for (int step = 0; step < STEPS; step++) {
        const double sum = UNITS * 0.125 * (0.125 + hidden), gate = 1 / (1 + exp(-sum));
        cell = gate * cell + gate * tanh(sum);
        hidden = gate * tanh(cell);
        for (int i = 0; i < BATCH * UNITS; i++) job->want[step * BATCH * UNITS + i] = hidden;
    }
    return job;
}
