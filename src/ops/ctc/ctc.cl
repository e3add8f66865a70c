// The CTC loss in log space, in three kernels over a lattice of (sequence, step, state):
//   ctc_emit      a work-group for each step: the softmax, and each state's log probability
//   ctc_sweep     a work-group for each sequence and direction: the sum over paths that arrive at each state
//   ctc_gradient  a work-group for each step: each class's share of the paths, summed in a fixed order
// A path's sum leaves out the emission of the state that it arrives at. So the two directions are mirror images, and
// their product is the gradient with respect to a probability with no division by it.
// Every path takes one state at each step, so a step's emissions are kept relative to their largest, its shift. Then a
// very large or small score costs the other steps' gradients no precision.
// Compile time: DATA, GROUP_SIZE, SWEEP_GROUP_SIZE, and VEC, the width of a CPU's vectors.

typedef struct {
    long step, sequence, column;
} Strides;

typedef struct {
    long steps, batch, classes, states, record_words;
    long emissions, forward, backward, shifts, totals;  // where the workspace's arrays start, in words
    Strides probs, gradients;
    long applies_softmax;
} Shape;

typedef struct {
    int steps, states, distinct_classes;
    global const int *class_of;                // for each state
    global const int *first_step, *last_step;  // at which some whole path is in each state
    global const int *sorted;                  // the states, by class
    global const int *starts;                  // where each class's states start in `sorted`, and where the last end
} Sequence;

INLINE Sequence sequence_at(const Shape *shape, global const float *workspace, long n) {
    global const int *record = (global const int *)workspace + n * shape->record_words;
    const int states = record[1];
    global const int *arrays = record + 3;
    const Sequence sequence = {
        record[0],           states, record[2], arrays, arrays + states, arrays + 2L * states, arrays + 3L * states,
        arrays + 4L * states};
    return sequence;
}

INLINE long lattice_row(const Shape *shape, long n, long t) { return (n * shape->steps + t) * shape->states; }

// log(exp(a) + exp(b) + exp(c)), where each may be -INFINITY.
INLINE float log_add(float a, float b, float c) {
    const float top = fmax(fmax(a, b), fmax(c, -FLT_MAX));
    return top + log(exp(a - top) + exp(b - top) + exp(c - top));
}

// The maximum or the sum of a row's parts: a CPU's are the lanes of a vector, and a GPU's are in its work-items.
INLINE float fold_row(bool is_maximum, float part, FLOATS(VEC) vector_part, local float *slots) {
#if DEVICE_CPU
    float parts[1 + VEC] = {part};
    VSTORE(VEC, vector_part, parts + 1);
#else
    local const float *parts = slots;
    slots[get_local_id(0)] = part;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    float all = parts[0];
    for (int i = 1; i < (DEVICE_CPU ? 1 + VEC : GROUP_SIZE); i++)
        all = is_maximum ? fmax(all, parts[i]) : all + parts[i];
    return all;
}

// Runs `body` on this work-item's part of a row. x holds N scores from class c on, and `kind` is vector or single.
#define WITH_SCORES(N, kind, body)                                          \
    {                                                                       \
        const FLOATS(N) x = LOAD(DATA, N, scores + c * shape.probs.column); \
        body(N, kind);                                                      \
    }
#define EACH_SCORE(body)                                                                         \
    {                                                                                            \
        long c = get_local_id(0);                                                                \
        for (; DEVICE_CPU && c + VEC <= vector_classes; c += VEC) WITH_SCORES(VEC, vector, body) \
        for (; c < classes; c += GROUP_SIZE) WITH_SCORES(1, single, body)                        \
    }
#define RAISE_TOP(N, kind) kind##_top = fmax(kind##_top, x)
#define ADD_TO_SUM(N, kind) kind##_sum += exp(x - top)
#define STORE_GRADIENT(N, kind) STORE(DATA, N, exp(x - top) * scale, gradients + c * shape.gradients.column)

INLINE void clear_row(const Shape *shape, global STORAGE(DATA) *gradients) {
    long c = get_local_id(0);
    for (; DEVICE_CPU && shape->gradients.column == 1 && c + VEC <= shape->classes; c += VEC)
        STORE(DATA, VEC, (FLOATS(VEC))0.0f, gradients + c);
    for (; c < shape->classes; c += GROUP_SIZE) STORE(DATA, 1, 0.0f, gradients + c * shape->gradients.column);
}

// Also writes the gradient of every class as if no path used it; ctc_gradient corrects those that some path does.
KERNEL(GROUP_SIZE)
ctc_emit(Shape shape, global float *workspace, global const STORAGE(DATA) *scores, global STORAGE(DATA) *gradients) {
    local float tops[GROUP_SIZE], sums[GROUP_SIZE], bests[GROUP_SIZE];
    const long t = GROUP_ID / shape.batch, n = GROUP_ID % shape.batch;
    const Sequence sequence = sequence_at(&shape, workspace, n);
    // Steps past the input's end loop over nothing, since no work-item may leave before a barrier.
    const long classes = t < sequence.steps ? shape.classes : 0;
    const int states = t < sequence.steps ? sequence.states : 0;
    const long vector_classes = shape.probs.column == 1 && shape.gradients.column == 1 ? classes : 0;
    scores += t * shape.probs.step + n * shape.probs.sequence;
    gradients += t * shape.gradients.step + n * shape.gradients.sequence;

    float single_top = -FLT_MAX, single_sum = 0.0f;
    FLOATS(VEC) vector_top = -FLT_MAX, vector_sum = 0.0f;
    if (shape.applies_softmax)
        EACH_SCORE(RAISE_TOP) const float top = fold_row(true, single_top, vector_top, tops);
    if (shape.applies_softmax)
        EACH_SCORE(ADD_TO_SUM)
            const float sum = fold_row(false, single_sum, vector_sum, sums), scale = 1.0f / sum, log_sum = log(sum);

    global float *emissions = workspace + shape.emissions + lattice_row(&shape, n, t);
    float own_best = -FLT_MAX;
    for (int s = get_local_id(0); s < states; s += GROUP_SIZE) {
        const float x = LOAD(DATA, 1, scores + sequence.class_of[s] * shape.probs.column);
        emissions[s] = sequence.first_step[s] <= t && t <= sequence.last_step[s] ? x : -INFINITY;
        own_best = fmax(own_best, emissions[s]);
    }
    const float best = fold_row(true, own_best, -FLT_MAX, bests);
    for (int s = get_local_id(0); s < states; s += GROUP_SIZE) emissions[s] -= best;
    if (get_local_id(0) == 0)
        workspace[shape.shifts + n * shape.steps + t] = shape.applies_softmax ? best - top - log_sum : best;
#if !DEVICE_CPU
    barrier(CLK_GLOBAL_MEM_FENCE);  // the gradients may overwrite the scores
#endif
    if (shape.applies_softmax && t < sequence.steps)
        EACH_SCORE(STORE_GRADIENT) else clear_row(&shape, gradients);
}

KERNEL(SWEEP_GROUP_SIZE) ctc_sweep(Shape shape, global float *workspace, global STORAGE(DATA) *losses) {
    const long n = GROUP_ID;
    const bool is_forward = get_group_id(1) == 0;
    const Sequence sequence = sequence_at(&shape, workspace, n);
    // The backward sweep sees the lattice turned round: `way` is the distance to the next state, and so on.
    const int way = is_forward ? 1 : -1, first_state = is_forward ? 0 : sequence.states - 1;
    const long first = lattice_row(&shape, n, is_forward ? 0 : sequence.steps - 1) + first_state;
    const long next_step = way * shape.states;
    global const int *class_of = sequence.class_of + first_state;
    global const float *emissions = workspace + shape.emissions + first;
    global float *paths = workspace + (is_forward ? shape.forward : shape.backward) + first;
#define LEAVING(at) (paths[at] + emissions[at])

    float shifts = 0.0f;
    int t = 0;
    do {  // at least once, so that every work-item meets the barrier
        const float shift = t < sequence.steps ? workspace[shape.shifts + n * shape.steps + t] : 0.0f;
        for (int s = get_local_id(0); s < sequence.states && t < sequence.steps; s += SWEEP_GROUP_SIZE) {
            const long here = t * next_step + s * way, before = here - next_step;
            if (t == 0) {
                paths[here] = s < 2 ? 0.0f : -INFINITY;
                continue;
            }
            const bool may_skip = s >= 2 && class_of[s * way] != class_of[(s - 2) * way];
            paths[here] = log_add(LEAVING(before), s >= 1 ? LEAVING(before - way) : -INFINITY,
                                  may_skip ? LEAVING(before - 2 * way) : -INFINITY);
        }
        shifts += shift;
#if !DEVICE_CPU
        barrier(CLK_GLOBAL_MEM_FENCE);
#endif
    } while (++t < sequence.steps);

    if (!is_forward || get_local_id(0) != 0) return;
    const long last = (sequence.steps - 1) * next_step + sequence.states - 1;
    float total = sequence.states == 1 ? 0.0f : -INFINITY;
    if (sequence.steps > 0)
        total = log_add(LEAVING(last), sequence.states > 1 ? LEAVING(last - 1) : -INFINITY, -INFINITY);
    const float loss = 0.0f - (total + shifts);
    workspace[shape.totals + n] = isnan(loss) ? loss : total;
    STORE(DATA, 1, loss, losses + n);
}

KERNEL(GROUP_SIZE) ctc_gradient(Shape shape, global const float *workspace, global STORAGE(DATA) *gradients) {
    const long t = GROUP_ID / shape.batch, n = GROUP_ID % shape.batch;
    const Sequence sequence = sequence_at(&shape, workspace, n);
    const float total = workspace[shape.totals + n];
    if (t >= sequence.steps) return;
    gradients += t * shape.gradients.step + n * shape.gradients.sequence;
    if (total == -INFINITY) {  // no path has a probability to share out
        clear_row(&shape, gradients);
        return;
    }
    global const float *row = workspace + lattice_row(&shape, n, t);
    const float shift = workspace[shape.shifts + n * shape.steps + t];

    for (int i = get_local_id(0); i < sequence.distinct_classes; i += GROUP_SIZE) {
        const int start = sequence.starts[i], end = sequence.starts[i + 1];
        float share = 0.0f, emission = -INFINITY;
        for (int k = start; k < end; k++) {
            const int s = sequence.sorted[k];
            if (row[shape.emissions + s] == -INFINITY) continue;
            emission = row[shape.emissions + s];
            const float others = row[shape.forward + s] + row[shape.backward + s];
            share += exp(shape.applies_softmax ? others + emission - total : others - total - shift);
        }
        if (emission == -INFINITY) continue;
        // Rounding in the logarithms of very unlikely labels must not lift a share above the whole.
        const float log_p = emission + shift, whole = shape.applies_softmax ? 1.0f : exp(-log_p);
        const float gradient = (shape.applies_softmax ? exp(log_p) : 0.0f) - (share > whole ? whole : share);
        STORE(DATA, 1, gradient, gradients + sequence.class_of[sequence.sorted[start]] * shape.gradients.column);
    }
}
