// The loops of reduction.h on a GPU. A team of work-items shares each output. Neighbouring items touch neighbouring
// addresses: they are one team's members, or with ACROSS they belong to neighbouring teams.
// An item loads BATCH vectors at a time. It gathers from its last batch to its first and applies from first to last,
// so that applying starts on what is still in registers, and goes on with what the caches saw last.
// On held.h. Compile time: BATCH.
#if !DEVICE_CPU
// One step of the reduced iterator: up to BATCH vectors, evenly spaced along one axis, so that one division finds them
// all.
typedef struct {
    Offsets at;
    int count;
} Step;

typedef struct {
    Held of[BATCH][INPUTS];
} Batch;

INLINE Step step_at(const Stage *stage, const Coordinate *coordinate, index_t index) {
    Step step = {offsets_at(&stage->reduced, index), 0};
    step.count = (int)stage->batch_count + (step.at.of[BATCH_START] < (index_t)stage->longer_batches);
    UNROLL for (int i = 0; i < ITERATOR_OPERANDS; i++) step.at.of[i] += coordinate->at.of[i];
    return step;
}

// Hidden from the optimiser, which would otherwise keep every multiple of it in a register.
INLINE index_t batch_stride(const Stage *stage, int operand) {
    index_t stride = stage->batch_strides[operand];
#if DEVICE_PTX && !INDEX_64
    asm volatile("" : "+r"(stride));
#endif
    return stride;
}

INLINE void load_batch(Batch *batch, const Stage *stage, const Memory *memory, Step step) {
    UNROLL for (int k = 0; k < INPUTS; k++) {
        const int operand = k == 0 ? FIRST_INPUT : OTHER_INPUTS;
        const index_t stride = batch_stride(stage, operand);
        global const STORAGE(DATA) *from = memory->inputs[k] + step.at.of[operand];
        UNROLL for (int i = 0; i < BATCH; i++, from += stride)
            if (i < step.count) batch->of[i][k] = hold(from);
    }
}

// Across, the states leave room for few work-items, and no load would be in flight while they all add.
INLINE void prefetch_batch(const Stage *stage, const Memory *memory, Step step) {
    UNROLL for (int k = 0; k < INPUTS; k++) {
        const int operand = k == 0 ? FIRST_INPUT : OTHER_INPUTS;
        const index_t stride = batch_stride(stage, operand);
        global const STORAGE(DATA) *from = memory->inputs[k] + step.at.of[operand];
        UNROLL for (int i = 0; i < BATCH; i++, from += stride)
            if (i < step.count) PREFETCH_L2(from);
    }
}

INLINE Element element_of(const Batch *batch, int i, const Stage *stage, Step step) {
    Element element;
    UNROLL for (int k = 0; k < INPUTS; k++) element.of[k] = widen(batch->of[i][k]);
    const index_t first = step.at.of[ELEMENT_NUMBER] + i * (index_t)stage->batch_strides[ELEMENT_NUMBER];
    element.number = element_numbers(stage, first);
    return element;
}

// Field by field, so that neighbouring items use different banks.
INLINE void publish(State state, local Partial *slot) {
    UNROLL for (int f = 0; f < FIELDS; f++) slot[f * GROUP_SIZE] = KEPT_LANES(state.of[f]);
}

INLINE State published(local const Partial *slot) {
    State state;
    UNROLL for (int f = 0; f < FIELDS; f++) state.of[f] = slot[f * GROUP_SIZE];
    return state;
}

#if DEVICE_PTX >= 70 && !IN_DOUBLE
#define WARP 32
INLINE State state_of_item(State state, int item) {
    UNROLL for (int f = 0; f < FIELDS; f++) {
        Lanes value = {state.of[f]};
        UNROLL for (int i = 0; i < KEPT_WIDTH; i++)
            asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+f"(value.lane[i]) : "r"(item % WARP));
        state.of[f] = ACROSS ? value.all : (realv)value.lane[0];
    }
    return state;
}
#else
#define WARP 1
#endif

// Merges the states of the items whose numbers differ only in `member_bits`, and gives each the result.
INLINE State combine(State state, int member_bits, const Arguments *arguments, local Partial *exchange) {
    const int item = get_local_id(0), leader = item & ~member_bits;
#if WARP > 1
    _Pragma("nounroll") for (int bit = member_bits & -member_bits; bit & member_bits & (WARP - 1); bit *= 2)
        state = merge(state, state_of_item(state, item ^ bit), arguments);
    if (member_bits < WARP) return state_of_item(state, leader);
#endif
    publish(state, exchange + item);
    for (int bit = GROUP_SIZE / 2; bit >= WARP; bit /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((bit & member_bits) && (item & member_bits) < bit)
            publish(merge(published(exchange + item), published(exchange + item + bit), arguments), exchange + item);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return published(exchange + leader);
}

INLINE void reduce(const Stage *stage, const Memory *memory, const Arguments *arguments, local Partial *exchange) {
    const int item = get_local_id(0), columns = stage->columns, column_bits = popcount(columns - 1);
    const int team = GROUP_SIZE >> column_bits, team_bits = popcount(team - 1);
    const int member = ACROSS ? item >> column_bits : item & (team - 1);
    const int column = ACROSS ? item & (columns - 1) : item >> team_bits;
    // Gathering runs backwards through the grid too, so that a later launch starts on what the L2 cache still holds.
    index_t split = stage->gathers ? FIRST_GROUP + get_num_groups(0) - 1 - get_group_id(0) : GROUP_ID;
    const index_t output = divmod(&split, stage->tiles) * columns + column;
    const bool exists = output < (index_t)stage->kept.count;
    const index_t slice = stage->slice, first = split * slice + member;
    const index_t end = exists ? min((split + 1) * slice, (index_t)stage->reduced.count) : 0;
    const Coordinate coordinate = coordinate_of(stage, exists ? output : 0);

    Constants constants;
    prepare(&constants, arguments, &coordinate);
    State state = empty_state();
    Batch batch;
    // A launch that only applies loads its first batch here too, so that this overlaps the reading of the states.
    if (stage->gathers || (APPLIES && stage->finishes)) {
        const index_t last = first + (stage->gathers ? (slice - 1) & -team : 0);
        _Pragma("nounroll") for (index_t index = last; index >= first; index -= team) {
            if (index >= end) continue;
            const Step step = step_at(stage, &coordinate, index);
            load_batch(&batch, stage, memory, step);
            if (DEVICE_PTX && ACROSS && index - team >= first) prefetch_batch(stage, memory, step_at(stage, &coordinate, index - team));
            // Without a branch here, NVIDIA's scheduler waits for the first loads before issuing the last.
            if (APPLIES ? !stage->gathers : stage->partials) continue;
            UNROLL for (int i = 0; i < BATCH; i++) {
                if (i >= step.count) continue;
                const Element element = element_of(&batch, i, stage, step);
                state = absorb(state, element, &constants, arguments);
#if PASSES
                global STORAGE(DATA) *to = memory->output + step.at.of[OUTPUT] + i * batch_stride(stage, OUTPUT);
                STORE(DATA, VEC, pass(element, &constants, arguments), to);
#endif
            }
        }
    }
    if (stage->gathers) state = fold(state, arguments);
    const bool shares = stage->gathers || stage->partials > 1;
    for (int earlier = shares ? member : 0; exists && earlier < stage->partials; earlier += team)
        state = merge(state, read_partial(stage, memory, earlier, output), arguments);
    state = combine(state, !shares ? 0 : ACROSS ? GROUP_SIZE - columns : team - 1, arguments, exchange);

    if (!stage->finishes) {
        if (exists && member == 0) write_partial(state, stage, memory, split, output);
        return;
    }
    finish(&constants, state, arguments, &coordinate, exists && member == 0 && split == 0);
#if APPLIES
    _Pragma("nounroll") for (index_t index = first; index < end; index += team) {
        const Step step = step_at(stage, &coordinate, index);
        if (index != first) load_batch(&batch, stage, memory, step);
        const index_t stride = batch_stride(stage, OUTPUT);
        global STORAGE(DATA) *to = memory->output + step.at.of[OUTPUT];
        UNROLL for (int i = 0; i < BATCH; i++, to += stride) {
            if (i >= step.count) continue;
            const realv result = apply(element_of(&batch, i, stage, step), &constants, arguments);
            BLEND(DATA, VEC, result, arguments->alpha, arguments->beta, to);
        }
    }
#endif
}
#endif
