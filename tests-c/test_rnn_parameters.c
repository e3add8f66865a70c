#include <limits.h>

#include "rnn.h"

#define BATCHES .batches = {40, 30, 10}

static const RnnCase CASES[] = {
    {"both directions", miopenLSTM, miopenFloat, 3, 2, 7, 5, BATCHES},
    {"half, with dropout", miopenGRU, miopenHalf, 2, 1, 7, 5, BATCHES, .dropout = 0.5f},
    {"skipped input", miopenRNNTANH, miopenFloat, 2, 2, 5, 5, BATCHES, .skip = true},
    {"no biases", miopenRNNRELU, miopenBFloat16, 2, 1, 7, 5, BATCHES, .no_bias = true},
};

static void check_packed(miopenTensorDescriptor_t desc, miopenDataType_t type, Shape shape) {
    int rank = 0, lengths[MAX_RANK] = {0}, strides[MAX_RANK] = {0};
    miopenDataType_t got_type;
    CHECK_OK(miopenGetTensorDescriptorSize(desc, &rank));
    CHECK_OK(miopenGetTensorDescriptor(desc, &got_type, lengths, strides));
    CHECK(got_type == type && rank == shape.rank && !memcmp(lengths, shape.lengths, sizeof lengths),
          "the descriptor has rank %d and lengths %d, %d", rank, lengths[0], lengths[1]);
    CHECK(strides[shape.rank - 1] == 1 && (rank == 1 || strides[0] == lengths[1]), "the descriptor is not packed");
}

static miopenTensorDescriptor_t any_descriptor(void) { return rnn_step_descriptor(miopenInt8, 1, 1, 1); }

static void sizes_follow_the_formulas(void) {
    EACH(RnnCase, c, CASES) {
        const Rnn rnn = rnn_make(c);
        rnn_check_sizes(&rnn, type_bytes(c->type), true);
        const miopenTensorDescriptor_t w = any_descriptor();
        const int units = c->directions * rnn.gates * c->hidden;
        CHECK_OK(miopenGetRNNParamsDescriptor(handle, rnn.desc, rnn.x.each[0], w, c->type));
        check_packed(w, c->type, (Shape)SHAPE((int)rnn.w->count / units, units));
    }
}

// Reads one parameter out of w, and writes it into dw at the same place.
static void move_parameter(const Rnn *rnn, int layer, int id, bool is_bias) {
    const RnnCase *c = &rnn->c;
    const bool recurrent = id >= rnn->gates;
    const int level = layer / c->directions, gate = layer % c->directions * rnn->gates + id % rnn->gates;
    const int first = (is_bias ? rnn_bias_offset : rnn_matrix_offset)(rnn, level, recurrent, gate);
    const Shape matrix = SHAPE(c->hidden, recurrent ? c->hidden : rnn_input_width(rnn, level)), bias = SHAPE(c->hidden);
    const Shape shape = is_bias ? bias : matrix;
    const miopenTensorDescriptor_t x = rnn->x.each[0], located = any_descriptor(), described = any_descriptor();
    const Tensor *got = tensor_make(c->type, shape, PACKED);
    size_t offset = SIZE_MAX;
    const miopenStatus_t status = got->count ? miopenStatusSuccess : miopenStatusBadParm;
    __auto_type locate = is_bias ? miopenGetRNNLayerBiasOffset : miopenGetRNNLayerParamOffset;
    __auto_type get = is_bias ? miopenGetRNNLayerBias : miopenGetRNNLayerParam;
    __auto_type set = is_bias ? miopenSetRNNLayerBias : miopenSetRNNLayerParam;
    CHECK_STATUS(locate(rnn->desc, layer, x, id, located, NULL), status);
    CHECK_STATUS(locate(rnn->desc, layer, x, id, located, &offset), status);
    CHECK_STATUS(get(handle, rnn->desc, layer, x, NULL, NULL, id, described, NULL), status);
    CHECK_STATUS(get(handle, rnn->desc, layer, x, rnn->w->desc, rnn->w->mem, id, any_descriptor(), got->mem), status);
    if (got->count == 0 || (is_bias && c->no_bias)) {
        CHECK_STATUS(set(handle, rnn->desc, layer, x, NULL, rnn->dw->mem, id, got->desc, got->mem), status);
        CHECK_EQUAL(offset, SIZE_MAX);
        CHECK_UNCHANGED(got);
        return;
    }
    CHECK_EQUAL(offset, first);
    check_packed(located, c->type, shape);
    check_packed(described, c->type, shape);
    memcpy(got->values, rnn->w->values + first, got->count * sizeof(double));
    CHECK_UNCHANGED(got);

    Tensor *source = tensor_make(c->type, shape, c->type == miopenFloat && id == 1 ? GAPPED : PACKED);
    memcpy(source->values, got->values, got->count * sizeof(double));
    tensor_upload(source);
    CHECK_OK(set(handle, rnn->desc, layer, x, rnn->dw->desc, rnn->dw->mem, id, source->desc, source->mem));
}

static void the_parameters_tile_the_weight_buffer(void) {
    EACH(RnnCase, c, CASES) {
        const Rnn rnn = rnn_make(c);
        for (int layer = 0; layer < c->layers * c->directions; layer++)
            for (int id = 0; id < 2 * rnn.gates; id++)
                move_parameter(&rnn, layer, id, false), move_parameter(&rnn, layer, id, true);
        rnn.dw->values = rnn.w->values;
        CHECK_UNCHANGED(rnn.dw);
    }
}

static void descriptor_reads_back(void) {
    miopenRNNDescriptor_t desc;
    miopenRNNMode_t cell;
    miopenRNNAlgo_t algo;
    miopenRNNInputMode_t input;
    miopenRNNDirectionMode_t direction;
    miopenRNNBiasMode_t bias;
    miopenDataType_t type;
    miopenDropoutDescriptor_t dropout = NULL;
    int hidden, layers;
    CHECK_OK(miopenCreateRNNDescriptor(&desc));
    CHECK_OK(miopenGetRNNDescriptor(desc, &cell, &algo, &input, &direction, &bias, &hidden, &layers));
    CHECK(cell == miopenRNNTANH && !algo && !input && !direction && !bias && hidden == 0 && layers == 1, "a new one");

    const miopenDropoutDescriptor_t given = dropout_make(0.5f, 1, false, false).desc;
    CHECK_OK(miopenSetRNNDescriptor_V2(desc, 9, 4, given, 1, 0, miopenGRU, 1, 0, miopenHalf));
    CHECK_REFUSED(miopenSetRNNDescriptor(desc, -1, 1, 0, 0, miopenLSTM, 0, 0, miopenFloat), "hsize");
    CHECK_REFUSED(miopenSetRNNDescriptor(desc, 1, -1, 0, 0, miopenLSTM, 0, 0, miopenFloat), "nlayers");
    CHECK_REFUSED(miopenSetRNNDescriptor(desc, 1, 1, 0, 0, 4, 0, 0, miopenFloat), "rnnMode");
    CHECK_REFUSED(miopenSetRNNDescriptor_V2(desc, 1, 1, NULL, 0, 0, miopenLSTM, 0, 0, miopenInt8), "dataType");
    CHECK_OK(
        miopenGetRNNDescriptor_V2(desc, &hidden, &layers, &dropout, &input, &direction, &cell, &bias, &algo, &type));
    CHECK(hidden == 9 && layers == 4 && dropout == given && input && !direction && cell == miopenGRU && bias && !algo &&
              type == miopenHalf,
          "the values set");

    CHECK_OK(miopenSetRNNDescriptor(desc, 3, 2, 0, 1, miopenLSTM, 0, 1, miopenFloat));
    CHECK_OK(miopenGetRNNDescriptor(desc, NULL, &algo, NULL, &direction, NULL, NULL, NULL));
    CHECK(algo == miopenRNNfundamental && direction == miopenRNNbidirection, "the values set again");
    CHECK_OK(miopenGetRNNDescriptor_V2(desc, NULL, NULL, &dropout, NULL, NULL, NULL, NULL, NULL, NULL));
    float rate = 1;
    CHECK_OK(miopenGetDropoutDescriptor(dropout, handle, &rate, &(void *){0}, &(unsigned long long){0}, &(bool){0},
                                        &(bool){0}, &(miopenRNGType_t){0}));
    CHECK(dropout != given && rate == 0, "the plain setter leaves a dropout rate of %g", rate);
    CHECK_OK(miopenDestroyRNNDescriptor(desc));
}

static void bad_arguments_change_nothing(void) {
    use_known_sizes();
    const Rnn rnn = rnn_make(&CASES[0]);
    const miopenTensorDescriptor_t x = rnn.x.each[0], half = rnn_step_descriptor(miopenHalf, 1, 7, 7);
    const Tensor *bias = tensor_make(miopenFloat, (Shape)SHAPE(5), PACKED);
    const Memory w = rnn.w->mem;
    size_t bytes = 1;
    CHECK_REFUSED(miopenGetRNNParamsSize(handle, rnn.desc, x, &bytes, miopenHalf), "dtype");
    CHECK_REFUSED(miopenGetRNNParamsSize(handle, rnn.desc, bias->desc, &bytes, miopenFloat), "xDesc");
    CHECK_REFUSED(miopenGetRNNParamsDescriptor(handle, rnn.desc, half, bias->desc, miopenFloat), "xDesc");
    CHECK_REFUSED(miopenGetRNNWorkspaceSize(handle, rnn.desc, 1, &half, &bytes), "xDesc");
    CHECK_REFUSED(miopenGetRNNTrainingReserveSize(handle, rnn.desc, 1, NULL, &bytes), "xDesc");
    CHECK_REFUSED(miopenGetRNNInputTensorSize(handle, rnn.desc, -1, NULL, &bytes), "seqLen");
    CHECK_REFUSED(miopenGetRNNLayerParamSize(handle, rnn.desc, 6, x, 0, &bytes), "layer");
    CHECK_REFUSED(miopenGetRNNLayerBiasSize(handle, rnn.desc, 0, 8, &bytes), "biasID");
    CHECK_REFUSED(miopenGetRNNLayerParamOffset(rnn.desc, 0, x, -1, bias->desc, &bytes), "paramID");
    CHECK_REFUSED(miopenGetRNNLayerParam(handle, rnn.desc, 0, x, NULL, w, 0, bias->desc, bias->mem), "layerParam");
    CHECK_REFUSED(miopenGetRNNLayerBias(handle, rnn.desc, 0, x, NULL, rnn.hx->mem, 0, bias->desc, bias->mem), "w");
    CHECK_REFUSED(miopenSetRNNLayerParam(handle, rnn.desc, 0, x, NULL, w, 0, bias->desc, bias->mem), "paramDesc");
    CHECK_REFUSED(miopenSetRNNLayerBias(handle, rnn.desc, 0, x, NULL, w, 0, bias->desc, NULL), "layerBias");
    CHECK_OK(miopenSetRNNDescriptor(rnn.desc, INT_MAX, INT_MAX, 0, 1, miopenLSTM, 1, 0, miopenFloat));
    CHECK_REFUSED(miopenGetRNNParamsSize(handle, rnn.desc, x, &bytes, miopenFloat), "rnnDesc");
    CHECK_REFUSED(miopenGetRNNWorkspaceSize(handle, rnn.desc, 1, &x, &bytes), "rnnDesc");
    CHECK_EQUAL(bytes, 1);
    check_packed(bias->desc, miopenFloat, bias->shape);
    CHECK_UNCHANGED(bias);
    CHECK_UNCHANGED(rnn.w);
}

TEST_MAIN(TEST(descriptor_reads_back), TEST(sizes_follow_the_formulas), TEST(the_parameters_tile_the_weight_buffer),
          TEST(bad_arguments_change_nothing))
