// A recurrent network with all its tensors, the calls on it, and its float64 reference.
#pragma once

#include "xorwow.h"

enum { RNN_MOST_STEPS = 8 };

// The tensors that a case passes as null.
enum { NO_HX = 1, NO_CX = 2, NO_HY = 4, NO_CY = 8, NO_DHY = 16, NO_DCY = 32, NO_DHX = 64, NO_DCX = 128 };
enum { NO_STATES = 255 };

typedef struct {
    const char *name;
    miopenRNNMode_t cell;
    miopenDataType_t type;
    int layers, directions, inputs, hidden;
    int batches[RNN_MOST_STEPS];  // up to the first 0
    bool skip, no_bias, gapped;
    int absent;
    int spare_sequences;  // in the states
    int empty_steps;      // after the others
    float dropout;
    bool state_evo;
    Arrangement states_as;
} RnnCase;

// One tensor for all steps, and a descriptor for each.
typedef struct {
    Tensor *all;
    miopenTensorDescriptor_t each[RNN_MOST_STEPS];
} Steps;

typedef struct {
    RnnCase c;
    int gates, steps, rows, sequence_length;
    miopenRNNDescriptor_t desc;
    Dropout dropout;
    Steps x, y, dx, dy;
    Tensor *hx, *cx, *hy, *cy, *dhy, *dcy, *dhx, *dcx, *w, *dw;  // an absent one has no descriptor, buffer or values
    Buffer *workspace, *reserve;
} Rnn;

#define RNN_SEED 12345
// Random inputs, and NaN in the outputs.
Rnn rnn_make(const RnnCase *c);
miopenTensorDescriptor_t rnn_step_descriptor(miopenDataType_t type, int rows, int width, int row_stride);

miopenStatus_t rnn_infer(const Rnn *rnn);
miopenStatus_t rnn_train(const Rnn *rnn);
miopenStatus_t rnn_backward_data(const Rnn *rnn);
miopenStatus_t rnn_backward_weights(const Rnn *rnn);

// The weight buffer's fixed layout, in elements. `gate` counts those of both directions.
int rnn_input_width(const Rnn *rnn, int layer);
int rnn_matrix_offset(const Rnn *rnn, int layer, bool recurrent, int gate);
int rnn_bias_offset(const Rnn *rnn, int layer, bool recurrent, int gate);

typedef struct {
    Expected *y, *hy, *cy, *dx, *dhx, *dcx, *dw;
} RnnReference;
RnnReference rnn_reference(const Rnn *rnn, bool training);
// Inference, then the three calls of training, each against the reference.
void rnn_check_all_passes(const Rnn *rnn);
// Every size query, where an element counts as `e` bytes. A compact reserve space may be 7/6 of the workspace.
void rnn_check_sizes(const Rnn *rnn, size_t e, bool compact);
