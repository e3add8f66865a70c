#include "rnn.h"

static void release_rnn(void *desc) { miopenDestroyRNNDescriptor(desc); }
static void release_step(void *desc) { miopenDestroyTensorDescriptor(desc); }

int rnn_input_width(const Rnn *rnn, int layer) {
    return layer > 0 ? rnn->c.directions * rnn->c.hidden : rnn->c.skip ? 0 : rnn->c.inputs;
}

int rnn_matrix_offset(const Rnn *rnn, int layer, bool recurrent, int gate) {
    const int h = rnn->c.hidden, d = rnn->c.directions, units = d * rnn->gates * h, width = rnn_input_width(rnn, layer);
    const int base = layer == 0 ? 0 : units * (rnn_input_width(rnn, 0) + h + (layer - 1) * (d + 1) * h);
    return base + (recurrent ? units * width + gate * h * h : gate * h * width);
}

int rnn_bias_offset(const Rnn *rnn, int layer, bool recurrent, int gate) {
    const int before = (2 * layer + recurrent) * rnn->c.directions * rnn->gates + gate;
    return rnn_matrix_offset(rnn, rnn->c.layers, false, 0) + before * rnn->c.hidden;
}

miopenTensorDescriptor_t rnn_step_descriptor(miopenDataType_t type, int rows, int width, int row_stride) {
    miopenTensorDescriptor_t desc;
    CHECK_OK(miopenCreateTensorDescriptor(&desc));
    at_test_end(release_step, desc);
    CHECK_OK(miopenSetTensorDescriptor(desc, type, 3, (int[]){rows, width, 1}, (int[]){row_stride, 1, 1}));
    return desc;
}

static Steps steps_make(const Rnn *rnn, int width) {
    Steps steps = {.all = tensor_make(rnn->c.type, (Shape)SHAPE(rnn->rows, width), rnn->c.gapped ? GAPPED : PACKED)};
    for (int t = 0; t < rnn->sequence_length; t++)
        steps.each[t] = rnn_step_descriptor(rnn->c.type, rnn->c.batches[t], width, steps.all->strides[0]);
    return steps;
}

static Tensor *state_make(const RnnCase *c, int absence, bool is_input) {
    if (c->absent & absence) return test_alloc(1, sizeof(Tensor));
    const Shape shape = SHAPE(c->layers * c->directions, c->batches[0] + c->spare_sequences, c->hidden);
    Tensor *state = tensor_make(c->type, shape, c->states_as);
    return is_input ? tensor_random(state, -1, 1) : state;
}

Rnn rnn_make(const RnnCase *c) {
    test_case("%s", c->name);
    Rnn rnn = {*c, .gates = c->cell == miopenLSTM ? 4 : c->cell == miopenGRU ? 3 : 1};
    while (rnn.steps < RNN_MOST_STEPS && c->batches[rnn.steps]) rnn.rows += c->batches[rnn.steps++];
    rnn.sequence_length = rnn.steps + c->empty_steps;
    CHECK_OK(miopenCreateRNNDescriptor(&rnn.desc));
    at_test_end(release_rnn, rnn.desc);
    if (c->dropout > 0) rnn.dropout = dropout_make(c->dropout, RNN_SEED, false, c->state_evo);
    CHECK_OK(miopenSetRNNDescriptor_V2(rnn.desc, c->hidden, c->layers, rnn.dropout.desc, c->skip, c->directions == 2,
                                       c->cell, !c->no_bias, miopenRNNdefault, c->type));

    rnn.x = steps_make(&rnn, c->inputs), rnn.dx = steps_make(&rnn, c->inputs);
    rnn.y = steps_make(&rnn, c->directions * c->hidden), rnn.dy = steps_make(&rnn, c->directions * c->hidden);
    tensor_random(rnn.x.all, -1, 1), tensor_random(rnn.dy.all, -1, 1);
    rnn.hx = state_make(c, NO_HX, true), rnn.cx = state_make(c, NO_CX, true);
    rnn.hy = state_make(c, NO_HY, false), rnn.cy = state_make(c, NO_CY, false);
    rnn.dhy = state_make(c, NO_DHY, true), rnn.dcy = state_make(c, NO_DCY, true);
    rnn.dhx = state_make(c, NO_DHX, false), rnn.dcx = state_make(c, NO_DCX, false);
    const Shape weights = SHAPE(rnn_bias_offset(&rnn, c->no_bias ? 0 : c->layers, false, 0));
    rnn.w = tensor_random(tensor_make(c->type, weights, PACKED), -1 / sqrt(c->hidden), 1 / sqrt(c->hidden));
    rnn.dw = tensor_make(c->type, weights, PACKED);

    size_t bytes = 0;
    CHECK_OK(miopenGetRNNWorkspaceSize(handle, rnn.desc, rnn.sequence_length, rnn.x.each, &bytes));
    rnn.workspace = buffer_make(bytes);
    CHECK_OK(miopenGetRNNTrainingReserveSize(handle, rnn.desc, rnn.sequence_length, rnn.x.each, &bytes));
    rnn.reserve = buffer_make(bytes);
    return rnn;
}

#define NETWORK handle, rnn->desc, rnn->sequence_length
#define STEPS(name) rnn->name.each, rnn->name.all->mem
#define TENSOR(name) rnn->name->desc, rnn->name->mem
#define SPACE(name) rnn->name->mem, rnn->name->bytes
#define FORWARD NETWORK, STEPS(x), TENSOR(hx), TENSOR(cx), TENSOR(w), STEPS(y), TENSOR(hy), TENSOR(cy), SPACE(workspace)

miopenStatus_t rnn_infer(const Rnn *rnn) { return miopenRNNForwardInference(FORWARD); }
miopenStatus_t rnn_train(const Rnn *rnn) { return miopenRNNForwardTraining(FORWARD, SPACE(reserve)); }

miopenStatus_t rnn_backward_data(const Rnn *rnn) {
    return miopenRNNBackwardData(NETWORK, rnn->y.each, NULL, STEPS(dy), TENSOR(dhy), TENSOR(dcy), TENSOR(w), TENSOR(hx),
                                 TENSOR(cx), STEPS(dx), TENSOR(dhx), TENSOR(dcx), SPACE(workspace), SPACE(reserve));
}

miopenStatus_t rnn_backward_weights(const Rnn *rnn) {
    return miopenRNNBackwardWeights(NETWORK, STEPS(x), TENSOR(hx), STEPS(y), TENSOR(dw), SPACE(workspace),
                                    SPACE(reserve));
}

// Only an LSTM writes the cell states.
#define CHECK_STATES(h, c)                                                      \
    do {                                                                        \
        if (rnn->h->mem) CHECK_TENSOR(rnn->h, want.h);                          \
        if (rnn->c->mem) CHECK_TENSOR(rnn->c, rnn->gates == 4 ? want.c : NULL); \
    } while (0)

static void fill_with_nan(const Buffer *buffer) {
    if (buffer) buffer_write(buffer, memset(test_alloc(buffer->bytes, 1), 0xff, buffer->bytes));
}

void rnn_check_all_passes(const Rnn *rnn) {
    RnnReference want;
    for (int training = 0; training < 2; training++) {
        test_case("%s, %s", rnn->c.name, training ? "training" : "inference");
        fill_with_nan(rnn->y.all->buffer), fill_with_nan(rnn->hy->buffer), fill_with_nan(rnn->cy->buffer);
        want = rnn_reference(rnn, training);
        CHECK_OK(training ? rnn_train(rnn) : rnn_infer(rnn));
        CHECK_TENSOR(rnn->y.all, want.y);
        CHECK_STATES(hy, cy);
        fill_with_nan(rnn->workspace);
    }
    CHECK_OK(rnn_backward_data(rnn));
    CHECK_TENSOR(rnn->dx.all, want.dx);
    CHECK_STATES(dhx, dcx);
    CHECK_OK(rnn_backward_weights(rnn));
    CHECK_TENSOR(rnn->dw, want.dw);
    CHECK_GUARDS(rnn->workspace);
    CHECK_GUARDS(rnn->reserve);
}

void rnn_check_sizes(const Rnn *rnn, size_t e, bool compact) {
    const RnnCase *c = &rnn->c;
    const size_t hidden = (size_t)c->hidden, layers = (size_t)c->layers, outputs = rnn->y.all->count;
    miopenTensorDescriptor_t *x = (miopenTensorDescriptor_t *)rnn->x.each;
    size_t bytes = 0;
    CHECK_OK(miopenGetRNNParamsSize(handle, rnn->desc, x[0], &bytes, c->type));
    CHECK_EQUAL(bytes, e * rnn->w->count);
    CHECK_OK(miopenGetRNNInputTensorSize(NETWORK, x, &bytes));
    CHECK_EQUAL(bytes, e * rnn->x.all->count);
    CHECK_OK(miopenGetRNNHiddenTensorSize(NETWORK, x, &bytes));
    CHECK_EQUAL(bytes, e * layers * (size_t)(c->directions * c->batches[0]) * hidden);
    for (int layer = 0; layer < c->layers * c->directions; layer++)
        for (int id = 0; id < 2 * rnn->gates; id++) {
            const int columns = id < rnn->gates ? rnn_input_width(rnn, layer / c->directions) : c->hidden;
            CHECK_OK(miopenGetRNNLayerParamSize(handle, rnn->desc, layer, x[0], id, &bytes));
            CHECK_EQUAL(bytes, e * hidden * (size_t)columns);
            CHECK_OK(miopenGetRNNLayerBiasSize(handle, rnn->desc, layer, id, &bytes));
            CHECK_EQUAL(bytes, e * hidden);
        }
    const size_t workspace = (c->cell == miopenLSTM ? 6 : c->cell == miopenGRU ? 4 : 1) * layers * outputs * e;
    const size_t masks = c->dropout > 0 ? (layers - 1) * outputs * (e + 1) : 0;
    const size_t reserve = (compact && c->cell == miopenLSTM ? workspace / 6 * 7 : 2 * workspace) + masks;
    CHECK(rnn->workspace->bytes >= workspace, "the workspace is %zu, below %zu", rnn->workspace->bytes, workspace);
    CHECK(rnn->reserve->bytes >= reserve, "the reserve is %zu, below %zu", rnn->reserve->bytes, reserve);
}
