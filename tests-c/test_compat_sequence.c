// What MIOPEN_COMPAT=2.1 changes in recurrent networks and dropout.
#include "rnn.h"

__attribute__((constructor)) static void choose_the_older_version(void) { setenv("MIOPEN_COMPAT", "2.1", 1); }

static void rnn_size_queries_count_four_bytes(void) {
    EACH(miopenDataType_t, type, FLOAT_TYPES)
        for (miopenRNNMode_t cell = miopenRNNRELU; cell <= miopenGRU; cell++) {
            const Rnn rnn = rnn_make(&(RnnCase){type_name(*type), cell, *type, 2, 2, 7, 5, .batches = {40, 30, 10}});
            rnn_check_sizes(&rnn, 4, false);
        }
}

static void half_weights_stay_two_bytes_apart(void) {
    const Rnn rnn = rnn_make(&(RnnCase){"the last bias", miopenGRU, miopenHalf, 2, 1, 7, 5, .batches = {1}});
    const Tensor *bias = tensor_make(miopenHalf, (Shape)SHAPE(5), PACKED);
    size_t offset = 0;
    CHECK_OK(miopenGetRNNLayerBiasOffset(rnn.desc, 1, rnn.x.each[0], 5, bias->desc, &offset));
    CHECK_EQUAL(offset, rnn.w->count - 5);
    CHECK_OK(miopenGetRNNLayerBias(handle, rnn.desc, 1, rnn.x.each[0], NULL, rnn.w->mem, 5, bias->desc, bias->mem));
    memcpy(bias->values, rnn.w->values + rnn.w->count - 5, 5 * sizeof(double));
    CHECK_UNCHANGED(bias);
}

static void dropout_states_are_one_draw_apart(void) {
    const Buffer *states = dropout_make(0.5f, RNN_SEED, false, false).states;
    const Xorwow *want = xorwow_seed(xorwow_state_count(), RNN_SEED, 0);
    CHECK(!memcmp(buffer_read(states), want, states->bytes), "the states differ from the host's");
}

TEST_MAIN(TEST(rnn_size_queries_count_four_bytes), TEST(half_weights_stay_two_bytes_apart),
          TEST(dropout_states_are_one_draw_apart))
