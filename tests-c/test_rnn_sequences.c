// RNNs on sequence tensors, and on padded steps.
#include "arithmetic.h"
#include "rnn.h"

enum { STEPS = 5, BATCH = 4, MARKER = -7 };

static const RnnCase LSTM = {"LSTM", miopenLSTM, miopenFloat, 2, 2, 5, 6, .batches = {4, 3, 3, 1, 1}};
// The lengths of the packed sequences, and the packed sequence that lies in each place of a padded batch.
static const int LENGTHS[BATCH] = {5, 3, 3, 1}, SORTED[BATCH] = {0, 1, 2, 3}, SHUFFLED[BATCH] = {1, 3, 0, 2};

typedef struct {
    miopenRNNBaseLayout_t layout;
    const int *order;
    double gap;  // what an output has past a sequence's end
} Form;

static void release_sequences(void *desc) { miopenDestroySeqTensorDescriptor(desc); }

static miopenSeqTensorDescriptor_t describe(Form form, int width) {
    miopenSeqTensorDescriptor_t desc;
    int lengths[BATCH];
    for (int i = 0; i < BATCH; i++) lengths[i] = LENGTHS[form.order[i]];
    CHECK_OK(miopenCreateSeqTensorDescriptor(&desc));
    at_test_end(release_sequences, desc);
    CHECK_OK(miopenSetRNNDataSeqTensorDescriptor(desc, miopenFloat, form.layout, STEPS, BATCH, width, lengths,
                                                 form.gap ? &(float){MARKER} : NULL));
    return desc;
}

// The element of the packed steps, or of the sorted states, that lies at i; -1 in a gap.
static long source(Form form, const Tensor *packed, size_t i) {
    const long width = packed->shape.lengths[packed->shape.rank - 1], row = (long)i / width, column = (long)i % width;
    if (packed->shape.rank == 3) return (row - row % BATCH + form.order[row % BATCH]) * width + column;
    if (form.layout == miopenRNNDataSeqMajorNotPadded) return (long)i;
    const bool is_by_steps = form.layout == miopenRNNDataSeqMajorPadded;
    long step = is_by_steps ? row / BATCH : row % STEPS, at = form.order[is_by_steps ? row % BATCH : row / STEPS];
    if (step >= LENGTHS[at]) return -1;
    while (step-- > 0) at += LSTM.batches[step];
    return at * width + column;
}

// An input has NaN in its gaps.
static Tensor *arranged(Form form, const Tensor *packed) {
    const bool is_padded = packed->shape.rank == 2 && form.layout != miopenRNNDataSeqMajorNotPadded;
    Tensor *tensor = tensor_make(
        miopenFloat, is_padded ? (Shape)SHAPE(STEPS * BATCH, packed->shape.lengths[1]) : packed->shape, PACKED);
    for (size_t i = 0; i < tensor->count; i++)
        tensor->values[i] = source(form, packed, i) < 0 ? NAN : packed->values[source(form, packed, i)];
    return tensor_upload(tensor);
}

static void check_arranged(Form form, const Tensor *got, const Tensor *packed, const Expected *reference) {
    Expected *want = expected_make(got);
    for (size_t i = 0; i < got->count; i++)
        want[i] = source(form, packed, i) < 0 ? exactly(form.gap) : reference[source(form, packed, i)];
    CHECK_TENSOR(got, want);
}

static void every_layout_matches_the_reference(void) {
    const Form packed = {miopenRNNDataSeqMajorNotPadded, SORTED, 0},
               by_steps = {miopenRNNDataSeqMajorPadded, SHUFFLED, 0};
    const Form by_sequences = {miopenRNNDataBatchMajorPadded, SHUFFLED, MARKER};
    const Form forms[][2] = {{packed, packed}, {by_steps, by_sequences}, {by_sequences, by_steps}};
    const Rnn rnn = rnn_make(&LSTM);
    const RnnReference want = rnn_reference(&rnn, true);
    for (size_t i = 0; i < COUNT(forms); i++) {
        const Form in = forms[i][0], out = forms[i][1];
        test_case("layouts %d and %d", in.layout, out.layout);
        const miopenSeqTensorDescriptor_t x_desc = describe(in, LSTM.inputs), y_desc = describe(out, 2 * LSTM.hidden);
        const Tensor *x = arranged(in, rnn.x.all), *dx = arranged(in, rnn.dx.all), *dy = arranged(out, rnn.dy.all),
                     *y = NULL;
        const Tensor *hx = arranged(in, rnn.hx), *cx = arranged(in, rnn.cx), *dhy = arranged(in, rnn.dhy),
                     *dcy = arranged(in, rnn.dcy);
        size_t sizes[2] = {0, 0};
        const Buffer *work = NULL, *reserve = NULL;
#define SPACES work->mem, work->bytes, reserve->mem, reserve->bytes
        for (int mode = miopenRNNInference; mode >= miopenRNNTraining; mode--) {
            const Tensor *hy = arranged(in, rnn.hy), *cy = arranged(in, rnn.cy);
            CHECK_OK(miopenGetRNNTempSpaceSizes(handle, rnn.desc, x_desc, (miopenRNNFWDMode_t)mode, sizes, sizes + 1));
            work = buffer_make(sizes[0]), reserve = buffer_make(sizes[1]), y = arranged(out, rnn.y.all);
            CHECK_OK(miopenRNNForward(handle, rnn.desc, (miopenRNNFWDMode_t)mode, x_desc, x->mem, PAIR(hx), hy->mem,
                                      PAIR(cx), cy->mem, y_desc, y->mem, rnn.w->mem, rnn.w->buffer->bytes, SPACES));
            check_arranged(out, y, rnn.y.all, want.y), check_arranged(in, hy, rnn.hy, want.hy),
                check_arranged(in, cy, rnn.cy, want.cy);
        }
        const Tensor *dhx = arranged(in, rnn.dhx), *dcx = arranged(in, rnn.dcx), *dw = tensor_upload(rnn.dw);
        CHECK_OK(miopenRNNBackwardSeqData(handle, rnn.desc, y_desc, y->mem, dy->mem, PAIR(hx), dhy->mem, dhx->mem,
                                          PAIR(cx), dcy->mem, dcx->mem, x_desc, dx->mem, rnn.w->mem,
                                          rnn.w->buffer->bytes, SPACES));
        check_arranged(in, dx, rnn.dx.all, want.dx), check_arranged(in, dhx, rnn.dhx, want.dhx),
            check_arranged(in, dcx, rnn.dcx, want.dcx);
        CHECK_OK(miopenRNNBackwardWeightsSeqTensor(handle, rnn.desc, x_desc, x->mem, PAIR(hx), y_desc, y->mem, dw->mem,
                                                   dw->buffer->bytes, SPACES));
        CHECK_TENSOR(dw, want.dw);
        CHECK_GUARDS(work), CHECK_GUARDS(reserve);
    }
}

static void steps_may_be_padded(void) {
    const Form form = {miopenRNNDataSeqMajorPadded, SORTED, 0};
    const Rnn packed = rnn_make(&LSTM);
    const RnnReference want = rnn_reference(&packed, true);
    Rnn rnn = packed;
    miopenRNNPaddingMode_t mode = miopenRNNIONotPadded;
    CHECK_OK(miopenSetRNNPaddingMode(rnn.desc, miopenRNNIOWithPadding));
    CHECK(!miopenGetRNNPaddingMode(rnn.desc, &mode) && mode == miopenRNNIOWithPadding, "the mode is %d", mode);
    Steps *const all[] = {&rnn.x, &rnn.y, &rnn.dx, &rnn.dy};
    for (size_t i = 0; i < COUNT(all); i++) all[i]->all = arranged(form, all[i]->all);
    size_t bytes = 0;
    CHECK_OK(miopenGetRNNWorkspaceSize(handle, rnn.desc, STEPS, rnn.x.each, &bytes));
    rnn.workspace = buffer_make(bytes);
    CHECK_OK(miopenGetRNNTrainingReserveSize(handle, rnn.desc, STEPS, rnn.x.each, &bytes));
    rnn.reserve = buffer_make(bytes);
    CHECK_OK(rnn_train(&rnn)), CHECK_OK(rnn_backward_data(&rnn)), CHECK_OK(rnn_backward_weights(&rnn));
    check_arranged(form, rnn.y.all, packed.y.all, want.y), check_arranged(form, rnn.dx.all, packed.dx.all, want.dx);
    CHECK_TENSOR(rnn.dw, want.dw);
}

static void the_descriptor_keeps_its_values_through_a_refusal(void) {
    const miopenSeqTensorDescriptor_t desc = describe((Form){miopenRNNDataBatchMajorPadded, SHUFFLED, MARKER}, 9);
    CHECK_REFUSED(
        miopenSetRNNDataSeqTensorDescriptor(desc, miopenFloat, miopenRNNDataSeqMajorPadded, 4, BATCH, 1, LENGTHS, NULL),
        "sequenceLenArray");
    CHECK_REFUSED(miopenSetRNNDataSeqTensorDescriptor(desc, miopenFloat, miopenRNNDataSeqMajorNotPadded, 4, 2, 1,
                                                      (int[]){1, 2}, NULL),
                  "sequenceLenArray");
    CHECK_REFUSED(miopenSetRNNDataSeqTensorDescriptor(desc, miopenFloat, miopenRNNDataUnknownLayout, STEPS, BATCH, 1,
                                                      LENGTHS, NULL),
                  "layout");
    miopenDataType_t type;
    miopenRNNBaseLayout_t layout;
    int got[7] = {0};
    float marker = 0;
    CHECK_OK(miopenGetRNNDataSeqTensorDescriptor(desc, &type, &layout, got, got + 1, got + 2, 3, got + 3, &marker));
    CHECK(type == miopenFloat && layout == miopenRNNDataBatchMajorPadded && marker == MARKER &&
              !memcmp(got, (int[]){STEPS, BATCH, 9, 3, 1, 5, 0}, sizeof got),
          "it differs");
}

TEST_MAIN(TEST(every_layout_matches_the_reference), TEST(steps_may_be_padded),
          TEST(the_descriptor_keeps_its_values_through_a_refusal))
