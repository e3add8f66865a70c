// One time step of one layer, in both directions: all that lies between two GEMMs with the recurrent weights.
// On a GPU a work-item takes one unit of one sequence; on a CPU it takes all of a sequence's units, in vectors.
// Arrays over all steps are [row][direction][gate][unit]; running ones are [direction][sequence][gate][unit].
// Compile time: DATA, CELL, GATES, and those of elementwise.h, for its reads and writes of a row's ragged end.
#define CELL_RELU 0
#define CELL_TANH 1
#define CELL_LSTM 2  // gates: input, forget, output, candidate
#define CELL_GRU 3   // gates: update, reset, candidate

// One direction's part of a step. Sequences are sorted longest first, so each set of them is a count.
typedef struct {
    long first_row;
    long running;    // have this time step
    long earlier;    // ran in the launch before, and so have a running state
    long recurrent;  // have a hidden state to multiply: all that run, but for first steps where there is no hx
} Sequences;

typedef struct {
    Divisor hidden;
    long directions, batch;
    long splits;        // of the GEMM's split-K, whose partial sums are added here
    long has_h, has_c;  // the running states were filled from the caller's
    Sequences forward, reverse;
} Step;

typedef struct {
    Sequences sequences;
    long hidden, direction, sequence;
    long state;  // the row in running arrays
    long row;    // the row in arrays over all steps, if directions are counted as rows
    index_t first_unit, end_unit;
} Item;

INLINE Item this_item(const Step *step) {
    Item item = {.hidden = step->hidden.value, .direction = get_group_id(1)};
    item.sequences = item.direction ? step->reverse : step->forward;
    index_t sequence = (index_t)GLOBAL_ID;
    item.first_unit = DEVICE_CPU ? 0 : divmod(&sequence, step->hidden);
    item.end_unit = DEVICE_CPU ? (index_t)item.hidden : item.first_unit + 1;
    item.sequence = sequence;
    item.state = item.direction * step->batch + sequence;
    item.row = (item.sequences.first_row + sequence) * step->directions + item.direction;
    return item;
}

INLINE Coordinate units_from(const Item *item, index_t unit) {
    const int lanes = RAGGED ? (int)min(item->end_unit - unit, (index_t)VEC) : VEC;
    const Coordinate at = {.of = {unit}, .step = {1}, .lanes = lanes, .lanes_in_row = lanes, .whole = lanes == VEC};
    return at;
}

#define FOR_EACH_UNIT                                                                  \
    for (Coordinate at = units_from(&item, item.first_unit); at.of[0] < item.end_unit; \
         at = units_from(&item, at.of[0] + VEC))
#define FOR_EACH_GATE(g) UNROLL for (int g = 0; g < GATES; g++)

// The current units in an array's line, where a line is as long as the hidden size.
#define GET(T, name, line) JOIN(read_, T)(AT(STORAGE(T), name) + (line) * item.hidden, 0, at)
#define PUT(T, name, line, value) JOIN(write_, T)(AT(STORAGE(T), name) + (line) * item.hidden, 0, at, value)
#define PARTIAL_ROW(split) (((split) * step.directions + item.direction) * step.batch + item.sequence)

INLINE floatv logistic(floatv x) { return 1.0f / (1.0f + exp(-x)); }

// In inference, `previous` is null and nothing is saved.
KERNEL(GROUP_SIZE)
rnn_forward_step(Step step, BUFFER_OFFSET(gates), BUFFER_OFFSET(memory), BUFFER_OFFSET(previous),
                 BUFFER_OFFSET(partial_sums), BUFFER_OFFSET(h), BUFFER_OFFSET(c), BUFFER_OFFSET(bias),
                 BUFFER_OFFSET(y)) {
    const Item item = this_item(&step);
    if (item.sequence >= item.sequences.running) return;
    const bool is_recurrent = item.sequence < item.sequences.recurrent;
    const bool has_c = step.has_c || item.sequence < item.sequences.earlier;

    FOR_EACH_UNIT {
        // No sum comes before the last load, so that a GPU waits for memory only once.
        floatv a[GATES], a_bias[GATES], u[GATES], u_bias[GATES], gate[GATES], remembered = 0.0f;
        FOR_EACH_GATE(g) {
            const long line = item.direction * GATES + g;
            a[g] = GET(f32, gates, item.row * GATES + g), u[g] = a_bias[g] = u_bias[g] = 0.0f;
            if (!bias_buffer) continue;
            a_bias[g] = GET(DATA, bias, line), u_bias[g] = GET(DATA, bias, step.directions * GATES + line);
        }
        const floatv old_h = is_recurrent ? GET(DATA, h, item.state) : (floatv)0.0f;
        if (CELL == CELL_LSTM && has_c) remembered = GET(f32, c, item.state);
        for (int split = 0; split < (is_recurrent ? (int)step.splits : 0); split++)
            FOR_EACH_GATE(g) u[g] += GET(f32, partial_sums, PARTIAL_ROW(split) * GATES + g);
        FOR_EACH_GATE(g) a[g] += a_bias[g], u[g] += u_bias[g];

#if CELL == CELL_RELU
        const floatv new_h = gate[0] = a[0] + u[0] <= 0.0f ? (floatv)0.0f : a[0] + u[0];
#elif CELL == CELL_TANH
        const floatv new_h = gate[0] = tanh(a[0] + u[0]);
#elif CELL == CELL_LSTM
        FOR_EACH_GATE(g) gate[g] = g < 3 ? logistic(a[g] + u[g]) : tanh(a[g] + u[g]);
        const floatv new_c = gate[1] * remembered + gate[0] * gate[3], new_h = gate[2] * tanh(new_c);
        PUT(f32, c, item.state, new_c);
#else
        remembered = u[2];
        FOR_EACH_GATE(g) gate[g] = g < 2 ? logistic(a[g] + u[g]) : tanh(a[2] + gate[1] * u[2]);
        const floatv new_h = (1.0f - gate[0]) * gate[2] + gate[0] * old_h;
#endif

        PUT(DATA, h, item.state, new_h);
        PUT(DATA, y, item.row, new_h);
        if (!previous_buffer) continue;
        PUT(DATA, previous, item.row, old_h);
        FOR_EACH_GATE(g) PUT(f32, gates, item.row * GATES + g, gate[g]);
        if (GATES > 1) PUT(f32, memory, item.row, remembered);
    }
}

// A hidden state's gradient is dh plus the last GEMM. A sequence that has just ended only gets that sum stored.
// `du` is the next GEMM's operand; `gradients` has the input terms' and the recurrent terms' side by side.
KERNEL(GROUP_SIZE)
rnn_backward_step(Step step, BUFFER_OFFSET(gates), BUFFER_OFFSET(memory), BUFFER_OFFSET(previous),
                  BUFFER_OFFSET(partial_sums), BUFFER_OFFSET(dh), BUFFER_OFFSET(dc), BUFFER_OFFSET(dy),
                  BUFFER_OFFSET(du), BUFFER_OFFSET(gradients)) {
    const Item item = this_item(&step);
    const bool is_running = item.sequence < item.sequences.running, ran = item.sequence < item.sequences.earlier;
    if (!is_running && !ran) return;
    const long input_line = (2 * item.row - item.direction) * GATES;
    const long recurrent_line = input_line + step.directions * GATES;

    FOR_EACH_UNIT {
        floatv dh = ran || step.has_h ? GET(f32, dh, item.state) : (floatv)0.0f;
        for (int split = 0; split < (ran ? (int)step.splits : 0); split++)
            dh += GET(f32, partial_sums, PARTIAL_ROW(split));
        if (!is_running) {
            PUT(f32, dh, item.state, dh);
            continue;
        }
        dh += GET(DATA, dy, item.row);
        floatv gate[GATES], da[GATES], passed_dh = 0.0f, reset = 1.0f;
        FOR_EACH_GATE(g) gate[g] = GET(f32, gates, item.row * GATES + g);

#if CELL == CELL_RELU
        da[0] = gate[0] <= 0.0f ? (floatv)0.0f : dh;  // at NaN it passes dh, as PyTorch's does
#elif CELL == CELL_TANH
        da[0] = dh * (1.0f - gate[0] * gate[0]);
#elif CELL == CELL_LSTM
        const floatv old_c = GET(f32, memory, item.row), squashed = tanh(gate[1] * old_c + gate[0] * gate[3]);
        floatv dc = ran || step.has_c ? GET(f32, dc, item.state) : (floatv)0.0f;
        dc += dh * gate[2] * (1.0f - squashed * squashed);
        da[0] = dc * gate[3] * gate[0] * (1.0f - gate[0]);
        da[1] = dc * old_c * gate[1] * (1.0f - gate[1]);
        da[2] = dh * squashed * gate[2] * (1.0f - gate[2]);
        da[3] = dc * gate[0] * (1.0f - gate[3] * gate[3]);
        PUT(f32, dc, item.state, dc * gate[1]);
#else
        da[2] = dh * (1.0f - gate[0]) * (1.0f - gate[2] * gate[2]);
        da[1] = da[2] * GET(f32, memory, item.row) * gate[1] * (1.0f - gate[1]);
        da[0] = dh * (GET(DATA, previous, item.row) - gate[2]) * gate[0] * (1.0f - gate[0]);
        passed_dh = dh * gate[0];
        reset = gate[1];
#endif

        PUT(f32, dh, item.state, passed_dh);
        FOR_EACH_GATE(g) {
            const floatv du = CELL == CELL_GRU && g == 2 ? da[g] * reset : da[g];
            PUT(DATA, du, item.state * GATES + g, du);
            PUT(DATA, gradients, input_line + g, da[g]);
            PUT(DATA, gradients, recurrent_line + g, du);
        }
    }
}
