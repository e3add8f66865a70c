// The network in float64, one sequence at a time. Each number carries the error that float arithmetic, and storing in
// the network's type, may have gathered on the way to it. Within a sum, independent errors add as squares.
#include "rnn.h"

typedef struct {
    double value, error;
} Number;

// A rounding error's deviation is at most 1/sqrt(3) of its limit, so this many limits are over five deviations.
#define MARGIN 3

static Number exact(double value) { return (Number){value, 0}; }
static Number rounded(double value, double error, int roundings) {
    return (Number){value, hypot(error, roundings * FLOAT_EPSILON * value)};
}
static Number plus(Number a, Number b) { return rounded(a.value + b.value, hypot(a.error, b.error), 1); }
static Number times(Number a, Number b) {
    return rounded(a.value * b.value, fabs(a.value) * b.error + (fabs(b.value) + b.error) * a.error, 1);
}
static Number from_one(Number a) { return plus(exact(1), (Number){-a.value, a.error}); }
// OpenCL allows 5 ulps for tanh, 3 for exp and 2.5 for a division; an ulp is up to two roundings.
static Number squash(Number a) {
    return rounded(tanh(a.value), isinf(a.value) ? 0 : a.error / pow(cosh(a.value), 2), 10);
}
static Number logistic(Number a) {
    const double y = 1 / (1 + exp(-a.value));
    return rounded(y, isinf(a.value) ? 0 : a.error * y * (1 - y), 12);
}
static Number logistic_slope(Number y) { return times(y, from_one(y)); }
static Number squash_slope(Number y) { return from_one(times(y, y)); }

static Number stored(const Rnn *rnn, Number a) {
    const double half = fmax(0x1p-11 * fabs(a.value), 0x1p-25), bfloat16 = 0x1p-8 * fabs(a.value);
    const double rounding = rnn->c.type == miopenHalf ? half : rnn->c.type == miopenFloat ? 0 : bfloat16;
    return (Number){a.value, hypot(a.error, rounding)};
}

typedef struct {
    double value, squared_terms, squared_errors, count;
} Sum;

static void add(Sum *sum, Number term) {
    *sum = (Sum){sum->value + term.value, sum->squared_terms + term.value * term.value,
                 sum->squared_errors + term.error * term.error, sum->count + 1};
}

// In any order, each addition rounds a partial sum of about this size.
static Number total(Sum sum) {
    const double partial = fabs(sum.value) + sqrt(sum.squared_terms);
    return (Number){sum.value, hypot(sqrt(sum.squared_errors), 2 * FLOAT_EPSILON * sqrt(sum.count) * partial)};
}

// What the backward pass needs of one unit at one step.
typedef struct {
    Number gate[4], old_h, old_c, c, last_u;
} Unit;

typedef struct {
    const Rnn *rnn;
    int layer, width;
    Number *input, *output;  // a row for each row of the input
    Unit *units;
    Sum *dinput, *dw;
    const unsigned char *mask;  // for the output
} Layer;

// One sequence in one direction of a layer.
typedef struct {
    int direction, length, rows[RNN_MOST_STEPS];  // in the order of its steps
    size_t state;
} Track;

static Track track_of(const Layer *l, int direction, int sequence) {
    const RnnCase *c = &l->rnn->c;
    Track track = {.direction = direction};
    while (track.length < l->rnn->steps && c->batches[track.length] > sequence) track.length++;
    for (int t = 0, row = sequence; t < track.length; row += c->batches[t++])
        track.rows[direction ? track.length - 1 - t : t] = row;
    const int plane = l->layer * c->directions + direction;
    track.state = (size_t)((plane * (c->batches[0] + c->spare_sequences) + sequence) * c->hidden);
    return track;
}

static Number given(const Tensor *state, size_t index) { return exact(state->mem ? state->values[index] : 0); }
static Number weight(const Layer *l, int index) { return exact(l->rnn->w->values[index]); }
static void expect(Expected *want, const Tensor *tensor, size_t index, Number number) {
    if (tensor->mem) want[index] = (Expected){number.value, MARGIN * number.error};
}

// The input term or the recurrent term of one gate of one unit.
static Number term(const Layer *l, bool recurrent, int gate, int unit, const Number *vector) {
    const Rnn *rnn = l->rnn;
    const int width = recurrent ? rnn->c.hidden : rnn_input_width(rnn, l->layer);
    const int row = rnn_matrix_offset(rnn, l->layer, recurrent, gate) + unit * width;
    Sum sum = {0};
    for (int k = 0; k < width; k++) add(&sum, times(weight(l, row + k), vector[k]));
    if (!recurrent && l->layer == 0 && rnn->c.skip) add(&sum, vector[unit]);
    if (!rnn->c.no_bias) add(&sum, weight(l, rnn_bias_offset(rnn, l->layer, recurrent, gate) + unit));
    return total(sum);
}

// Adds what the gradient `d` of that term gives its vector and its weights.
static void term_backward(const Layer *l, bool recurrent, int gate, int unit, Number d, const Number *vector,
                          Sum *dvector, Sum *dw) {
    const Rnn *rnn = l->rnn;
    const int width = recurrent ? rnn->c.hidden : rnn_input_width(rnn, l->layer);
    const int row = rnn_matrix_offset(rnn, l->layer, recurrent, gate) + unit * width;
    for (int k = 0; k < width; k++) {
        add(&dvector[k], times(weight(l, row + k), d));
        add(&dw[row + k], times(vector[k], d));
    }
    if (!recurrent && l->layer == 0 && rnn->c.skip) add(&dvector[unit], d);
    if (!rnn->c.no_bias) add(&dw[rnn_bias_offset(rnn, l->layer, recurrent, gate) + unit], d);
}

static Number cell_forward(const Rnn *rnn, Unit *unit, const Number *a, const Number *u) {
    Number *gate = unit->gate;
    for (int g = 0; g < rnn->gates; g++) gate[g] = plus(a[g], u[g]);
    switch (rnn->c.cell) {
        case miopenRNNRELU:
            if (isnan(gate[0].value)) return gate[0];
            return gate[0].value > -MARGIN * gate[0].error ? (Number){fmax(gate[0].value, 0), gate[0].error} : exact(0);
        case miopenRNNTANH: return gate[0] = squash(gate[0]);
        case miopenLSTM:
            for (int g = 0; g < 4; g++) gate[g] = g < 3 ? logistic(gate[g]) : squash(gate[g]);
            unit->c = plus(times(gate[1], unit->old_c), times(gate[0], gate[3]));
            return times(gate[2], squash(unit->c));
        default:
            gate[0] = logistic(gate[0]), gate[1] = logistic(gate[1]), unit->last_u = u[2];
            gate[2] = squash(plus(a[2], times(gate[1], u[2])));
            return plus(times(from_one(gate[0]), gate[2]), times(gate[0], unit->old_h));
    }
}

// Gives the input terms' gradients, and steps `dc` back. Returns the part of dh that bypasses the weights.
static Number cell_backward(const Rnn *rnn, const Unit *unit, Number dh, Number *dc, Number *da) {
    const Number *gate = unit->gate;
    switch (rnn->c.cell) {
        case miopenRNNRELU:  // too near 0, the device may take either side
            da[0] = times(dh, (Number){gate[0].value > 0, fabs(gate[0].value) <= MARGIN * gate[0].error});
            return exact(0);
        case miopenRNNTANH: da[0] = times(dh, squash_slope(gate[0])); return exact(0);
        case miopenLSTM:
            *dc = plus(*dc, times(times(dh, gate[2]), squash_slope(squash(unit->c))));
            da[0] = times(times(*dc, gate[3]), logistic_slope(gate[0]));
            da[1] = times(times(*dc, unit->old_c), logistic_slope(gate[1]));
            da[2] = times(times(dh, squash(unit->c)), logistic_slope(gate[2]));
            da[3] = times(times(*dc, gate[0]), squash_slope(gate[3]));
            *dc = times(*dc, gate[1]);
            return exact(0);
        default:
            da[2] = times(times(dh, from_one(gate[0])), squash_slope(gate[2]));
            da[1] = times(times(da[2], unit->last_u), logistic_slope(gate[1]));
            da[0] = times(times(dh, plus(unit->old_h, times(exact(-1), gate[2]))), logistic_slope(gate[0]));
            return times(dh, gate[0]);
    }
}

static void track_forward(const Layer *l, Track track, RnnReference want) {
    const Rnn *rnn = l->rnn;
    const int hidden = rnn->c.hidden;
    Number h[hidden], c[hidden];
    for (int j = 0; j < hidden; j++) h[j] = given(rnn->hx, track.state + j), c[j] = given(rnn->cx, track.state + j);
    for (int step = 0; step < track.length; step++) {
        const int row = track.rows[step], first = (row * rnn->c.directions + track.direction) * hidden;
        for (int j = 0; j < hidden; j++) {
            Number a[4] = {{0}}, u[4] = {{0}};
            for (int g = 0; g < rnn->gates; g++) {
                a[g] = term(l, false, track.direction * rnn->gates + g, j, l->input + row * l->width);
                u[g] = term(l, true, track.direction * rnn->gates + g, j, h);
            }
            Unit *unit = &l->units[first + j];
            unit->old_h = h[j], unit->old_c = c[j];
            l->output[first + j] = stored(rnn, cell_forward(rnn, unit, a, u));
            c[j] = unit->c;
        }
        memcpy(h, l->output + first, sizeof h);
    }
    for (int j = 0; j < hidden; j++)
        expect(want.hy, rnn->hy, track.state + j, h[j]), expect(want.cy, rnn->cy, track.state + j, c[j]);
}

static void track_backward(const Layer *l, Track track, const Number *dy, RnnReference want) {
    const Rnn *rnn = l->rnn;
    const int hidden = rnn->c.hidden;
    Number dh[hidden], dc[hidden], old_h[hidden];
    for (int j = 0; j < hidden; j++) dh[j] = given(rnn->dhy, track.state + j), dc[j] = given(rnn->dcy, track.state + j);
    for (int step = track.length - 1; step >= 0; step--) {
        const int row = track.rows[step], first = (row * rnn->c.directions + track.direction) * hidden;
        Sum dold_h[hidden];
        for (int j = 0; j < hidden; j++) old_h[j] = l->units[first + j].old_h, dold_h[j] = (Sum){0};
        for (int j = 0; j < hidden; j++) {
            const Unit *unit = &l->units[first + j];
            Number da[4];
            add(&dold_h[j], cell_backward(rnn, unit, plus(dh[j], dy[first + j]), &dc[j], da));
            for (int g = 0; g < rnn->gates; g++) {
                const Number du = rnn->c.cell == miopenGRU && g == 2 ? times(da[g], unit->gate[1]) : da[g];
                const int gate = track.direction * rnn->gates + g, input = row * l->width;
                term_backward(l, false, gate, j, stored(rnn, da[g]), l->input + input, l->dinput + input, l->dw);
                term_backward(l, true, gate, j, stored(rnn, du), old_h, dold_h, l->dw);
            }
        }
        for (int j = 0; j < hidden; j++) dh[j] = total(dold_h[j]);
    }
    for (int j = 0; j < hidden; j++)
        expect(want.dhx, rnn->dhx, track.state + j, dh[j]), expect(want.dcx, rnn->dcx, track.state + j, dc[j]);
}

static Number *numbers_of(const Tensor *tensor) {
    Number *numbers = test_alloc(tensor->count, sizeof *numbers);
    for (size_t i = 0; i < tensor->count; i++) numbers[i] = exact(tensor->values[i]);
    return numbers;
}

static void drop(const Layer *l, Number *values) {
    const Number scale = rounded(1 / (1.0 - l->rnn->c.dropout), 0, 6);
    for (size_t i = 0; l->mask && i < l->rnn->y.all->count; i++)
        values[i] = l->mask[i] ? stored(l->rnn, times(values[i], scale)) : exact(0);
}

RnnReference rnn_reference(const Rnn *rnn, bool training) {
    const RnnCase *c = &rnn->c;
    const RnnReference want = {expected_make(rnn->y.all),  expected_make(rnn->hy),  expected_make(rnn->cy),
                               expected_make(rnn->dx.all), expected_make(rnn->dhx), expected_make(rnn->dcx),
                               expected_make(rnn->dw)};
    const size_t outputs = rnn->y.all->count;
    Layer layers[c->layers];
    Sum *dw = test_alloc(rnn->dw->count, sizeof *dw);
    Xorwow *states = NULL;
    Number *values = numbers_of(rnn->x.all);
    for (int i = 0; i < c->layers; i++) {
        const int width = i == 0 ? c->inputs : c->directions * c->hidden;
        Layer *l = &layers[i];
        *l = (Layer){rnn,
                     i,
                     width,
                     values,
                     test_alloc(outputs, sizeof(Number)),
                     test_alloc(outputs, sizeof(Unit)),
                     test_alloc((size_t)(rnn->rows * width), sizeof(Sum)),
                     dw,
                     NULL};
        for (int n = 0; n < c->directions * c->batches[0]; n++)
            track_forward(l, track_of(l, n % c->directions, n / c->directions), want);
        if (training && c->dropout > 0 && i < c->layers - 1) {
            if (!states || !c->state_evo) states = xorwow_seed(xorwow_state_count(), RNN_SEED, 67);
            l->mask = xorwow_mask(states, outputs, c->dropout);
        }
        drop(l, values = l->output);
    }
    for (size_t i = 0; i < outputs; i++) expect(want.y, rnn->y.all, i, values[i]);
    if (!training) return want;

    values = numbers_of(rnn->dy.all);
    for (int i = c->layers - 1; i >= 0; i--) {
        const Layer *l = &layers[i];
        drop(l, values);
        for (int n = 0; n < c->directions * c->batches[0]; n++)
            track_backward(l, track_of(l, n % c->directions, n / c->directions), values, want);
        values = test_alloc((size_t)(rnn->rows * l->width), sizeof *values);
        for (int k = 0; k < rnn->rows * l->width; k++) values[k] = stored(rnn, total(l->dinput[k]));
    }
    for (size_t i = 0; i < rnn->dx.all->count; i++) expect(want.dx, rnn->dx.all, i, values[i]);
    for (size_t i = 0; i < rnn->dw->count; i++) expect(want.dw, rnn->dw, i, total(dw[i]));
    return want;
}
