// Trains a bidirectional LSTM with the CTC loss to read digits from a noisy signal. A digit is two tones in a row,
// each held for a random time, so the network needs memory, and it is never told the alignment.
#include <miopen/miopen.h>
#include <miopen/miopen_ext.h>
#include <stdlib.h>
#include <string.h>

#include "training/fail.h"

enum { TONES = 3, INPUTS = TONES + 1, CLASSES = TONES * TONES + 1, BLANK = 0 };
enum { MOST_DIGITS = 4, STEPS = 6 * MOST_DIGITS, BATCH = 32, HIDDEN = 16, ROUNDS = 400, REPORT_EVERY = 50 };
static const float LEARNING_RATE = 0.03f, MOMENTUM = 0.9f, ONE = 1, ZERO = 0;

static miopenHandle_t handle;

typedef struct {
    miopenTensorDescriptor_t desc;
    void *value, *gradient, *velocity;
} Tensor;

// MIOpen takes a tensor as two arguments.
#define VALUE(tensor) (tensor).desc, (tensor).value
#define GRADIENT(tensor) (tensor).desc, (tensor).gradient
#define VELOCITY(tensor) (tensor).desc, (tensor).velocity
#define NO_STATE NULL, NULL
#define SHAPE(...) describe(sizeof((int[]){__VA_ARGS__}) / sizeof(int), (int[]){__VA_ARGS__})

static float noise(void) { return 2.0f * (float)rand() / (float)RAND_MAX - 1; }

static miopenTensorDescriptor_t describe(int rank, const int *lengths) {
    miopenTensorDescriptor_t desc;
    CHECK(miopenCreateTensorDescriptor(&desc));
    CHECK(miopenSetTensorDescriptor(desc, miopenFloat, rank, lengths, NULL));
    return desc;
}

// Filled with floats from -range to range.
static void *new_buffer(size_t bytes, float range) {
    float *values = malloc(bytes + sizeof(float));
    for (size_t i = 0; values && i <= bytes / sizeof(float); i++) values[i] = range * noise();
    void *buffer;
    CHECK(miopenExtAllocate(handle, bytes, &buffer));
    CHECK(miopenExtWrite(handle, buffer, 0, bytes, values));
    free(values);
    return buffer;
}

static Tensor new_tensor(miopenTensorDescriptor_t desc, float range) {
    size_t bytes;
    CHECK(miopenGetTensorNumBytes(desc, &bytes));
    return (Tensor){desc, new_buffer(bytes, range), new_buffer(bytes, 0), new_buffer(bytes, 0)};
}

// Gradient descent with momentum, on the batch's mean loss.
static void descend(Tensor t) {
    const float rate = -LEARNING_RATE / BATCH;
    CHECK(miopenOpTensor(handle, miopenTensorOpAdd, &rate, GRADIENT(t), &ZERO, GRADIENT(t), &MOMENTUM, VELOCITY(t)));
    CHECK(miopenOpTensor(handle, miopenTensorOpAdd, &ONE, VALUE(t), &ONE, VELOCITY(t), &ZERO, VALUE(t)));
}

static float sound[STEPS][BATCH][INPUTS], scores[STEPS][BATCH][CLASSES], losses[BATCH];
static int labels[BATCH * MOST_DIGITS], label_lengths[BATCH], input_lengths[BATCH];

// Input TONES is silence, which follows each digit and fills the end.
static void make_batch(void) {
    int *label = labels;
    for (int n = 0; n < BATCH; n++) {
        int heard[STEPS], t = 0;
        label_lengths[n] = 1 + rand() % MOST_DIGITS, input_lengths[n] = STEPS;
        for (int i = 0; i < label_lengths[n]; i++) {
            const int parts[] = {rand() % TONES, rand() % TONES, TONES};
            *label++ = 1 + parts[0] * TONES + parts[1];
            for (int part = 0; part < 3; part++)
                for (int held = 1 + rand() % 2; held > 0; held--) heard[t++] = parts[part];
        }
        while (t < STEPS) heard[t++] = TONES;
        for (t = 0; t < STEPS; t++)
            for (int i = 0; i < INPUTS; i++) sound[t][n][i] = 2.0f * (i == heard[t]) + 0.4f * noise();
    }
}

// Takes the best class at each step, drops repeats and then blanks, and counts the sequences that are wholly right.
static int count_decoded(void) {
    int right = 0;
    const int *label = labels;
    for (int n = 0; n < BATCH; label += label_lengths[n++]) {
        int decoded[STEPS], length = 0;
        for (int t = 0, last = BLANK; t < STEPS; t++) {
            int best = 0;
            for (int c = 1; c < CLASSES; c++) best = scores[t][n][c] > scores[t][n][best] ? c : best;
            if (best != last && best != BLANK) decoded[length++] = best;
            last = best;
        }
        right += length == label_lengths[n] && !memcmp(decoded, label, (size_t)length * sizeof(int));
    }
    return right;
}

int main(void) {
    CHECK(miopenCreate(&handle));
    miopenExtDeviceInfo_t device;
    CHECK(miopenExtGetHandleDeviceInfo(handle, &device, sizeof device));
    printf("device: %s\n", device.name);

    // The LSTM takes a descriptor for each time step.
    miopenRNNDescriptor_t lstm;
    miopenTensorDescriptor_t x_steps[STEPS], h_steps[STEPS], weights_shape = SHAPE(1);
    for (int t = 0; t < STEPS; t++) x_steps[t] = SHAPE(BATCH, INPUTS), h_steps[t] = SHAPE(BATCH, 2 * HIDDEN);
    size_t work_bytes, reserve_bytes, ctc_bytes = 0;
    CHECK(miopenCreateRNNDescriptor(&lstm));
    CHECK(miopenSetRNNDescriptor(lstm, HIDDEN, 1, miopenRNNlinear, miopenRNNbidirection, miopenLSTM, miopenRNNwithBias,
                                 miopenRNNdefault, miopenFloat));
    CHECK(miopenGetRNNParamsDescriptor(handle, lstm, x_steps[0], weights_shape, miopenFloat));
    CHECK(miopenGetRNNWorkspaceSize(handle, lstm, STEPS, x_steps, &work_bytes));
    CHECK(miopenGetRNNTrainingReserveSize(handle, lstm, STEPS, x_steps, &reserve_bytes));
    void *work = new_buffer(work_bytes, 0), *reserve = new_buffer(reserve_bytes, 0), *ctc_work = NULL;
    const Tensor x = new_tensor(SHAPE(STEPS, BATCH, INPUTS), 0), w = new_tensor(weights_shape, 0.3f);

    // A 1x1 convolution turns each step's output into scores, which the loss sees as time x batch x classes.
    miopenConvolutionDescriptor_t dense;
    miopenCTCLossDescriptor_t ctc;
    CHECK(miopenCreateConvolutionDescriptor(&dense));
    CHECK(miopenCreateCTCLossDescriptor(&ctc));
    const Tensor h = new_tensor(SHAPE(STEPS * BATCH, 2 * HIDDEN, 1, 1), 0);
    const Tensor v = new_tensor(SHAPE(CLASSES, 2 * HIDDEN, 1, 1), 0.3f);
    const Tensor y = new_tensor(SHAPE(STEPS * BATCH, CLASSES, 1, 1), 0), loss = new_tensor(SHAPE(BATCH), 0);
    const miopenTensorDescriptor_t over_time = SHAPE(STEPS, BATCH, CLASSES);

    double loss_sum = 0, accuracy = 0;
    for (int round = 1, right = 0; round <= ROUNDS; round++) {
        make_batch();
        CHECK(miopenExtWrite(handle, x.value, 0, sizeof sound, sound));
        CHECK(miopenRNNForwardTraining(handle, lstm, STEPS, x_steps, x.value, NO_STATE, NO_STATE, VALUE(w), h_steps,
                                       h.value, NO_STATE, NO_STATE, work, work_bytes, reserve, reserve_bytes));
        CHECK(miopenConvolutionForward(handle, &ONE, VALUE(h), VALUE(v), dense, 0, &ZERO, VALUE(y), NULL, 0));

        size_t needed;  // grows with the batch's longest label
        CHECK(miopenGetCTCLossWorkspaceSize(handle, over_time, over_time, labels, label_lengths, input_lengths,
                                            MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC, ctc, &needed));
        if (needed > ctc_bytes) CHECK(miopenExtFree(handle, ctc_work));
        if (needed > ctc_bytes) ctc_work = new_buffer(ctc_bytes = needed, 0);
        CHECK(miopenCTCLoss(handle, over_time, y.value, labels, label_lengths, input_lengths, loss.value, over_time,
                            y.gradient, MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC, ctc, ctc_work, ctc_bytes));

        CHECK(
            miopenConvolutionBackwardData(handle, &ONE, GRADIENT(y), VALUE(v), dense, 0, &ZERO, GRADIENT(h), NULL, 0));
        CHECK(miopenConvolutionBackwardWeights(handle, &ONE, GRADIENT(y), VALUE(h), dense, 0, &ZERO, GRADIENT(v), NULL,
                                               0));
        CHECK(miopenRNNBackwardData(handle, lstm, STEPS, h_steps, h.value, h_steps, h.gradient, NO_STATE, NO_STATE,
                                    VALUE(w), NO_STATE, NO_STATE, x_steps, x.gradient, NO_STATE, NO_STATE, work,
                                    work_bytes, reserve, reserve_bytes));
        CHECK(miopenRNNBackwardWeights(handle, lstm, STEPS, x_steps, x.value, NO_STATE, h_steps, h.value, GRADIENT(w),
                                       work, work_bytes, reserve, reserve_bytes));
        descend(w);
        descend(v);

        // Every batch is new, so these are figures on unseen data.
        CHECK(miopenExtRead(handle, y.value, 0, sizeof scores, scores));
        CHECK(miopenExtRead(handle, loss.value, 0, sizeof losses, losses));
        for (int n = 0; n < BATCH; n++) loss_sum += losses[n];
        right += count_decoded();
        if (round % REPORT_EVERY) continue;
        accuracy = 100.0 * right / (REPORT_EVERY * BATCH);
        printf("batch %4d: loss %6.3f, %5.1f%% of sequences decoded\n", round, loss_sum / (REPORT_EVERY * BATCH),
               accuracy);
        loss_sum = right = 0;
    }
    CHECK(miopenDestroy(handle));
    return accuracy >= 90 ? EXIT_SUCCESS : EXIT_FAILURE;
}
