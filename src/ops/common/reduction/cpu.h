// The loops of reduction.h on a CPU. A work-item takes up to MOST_COLUMNS neighbouring outputs, and visits them all for
// each row, so that it reads memory in long runs. A row's last vector may be partial.
// Compile time: RUN_ROWS, the rows that an output takes at a time with ACROSS, with its state in registers.
#if DEVICE_CPU
SPREAD_ACCESSORS(data_lanes, DATA)

// A CPU's own prefetcher does not follow several rows at a time.
#define PREFETCH_ROW(pointer, stride) \
    if (RUN_ROWS > 1) PREFETCH(pointer + 2L * RUN_ROWS * stride)

// What is left of a row within the slice; with ACROSS, a few steps. `strides` go from one to the next.
typedef struct {
    Offsets at, strides;
    index_t steps, elements;
} Run;

INLINE Run run_from(const Stage *stage, index_t step, index_t end) {
    Run run = {offsets_at(&stage->reduced, step)};
    UNROLL for (int i = 0; i < ITERATOR_OPERANDS; i++) run.strides.of[i] = (index_t)stage->reduced.strides[i][0];
    index_t row = step;
    const index_t done = divmod(&row, stage->reduced.lengths[0]);
    run.steps = min((index_t)stage->reduced.lengths[0].value - done, end - step);
    if (ACROSS) run.steps = RUN_ROWS == 1 ? 1 : min(run.steps, (index_t)RUN_ROWS);
    run.elements = ACROSS ? run.steps * VEC : min((index_t)stage->row_length - done * VEC, run.steps * VEC);
    return run;
}

INLINE index_t offset_of(const Coordinate *coordinate, const Run *run, index_t element, int operand) {
    const index_t along = ACROSS ? element / VEC * run->strides.of[operand] : element * coordinate->lane_strides.of[operand];
    return coordinate->at.of[operand] + run->at.of[operand] + along;
}

INLINE Element read_element(const Stage *stage, const Memory *memory, const Coordinate *coordinate, const Run *run,
                            index_t i, int lanes) {
    Element element;
    UNROLL for (int k = 0; k < INPUTS; k++) {
        const int operand = k == 0 ? FIRST_INPUT : OTHER_INPUTS;
        global const STORAGE(DATA) *start = memory->inputs[k] + offset_of(coordinate, run, i, operand);
        PREFETCH_ROW(start, run->strides.of[operand]);
        element.of[k] = read_data_lanes(start, coordinate->lane_strides.of[operand], lanes);
    }
    element.number = element_numbers(stage, offset_of(coordinate, run, i, ELEMENT_NUMBER));
    return element;
}

INLINE global STORAGE(DATA) *output_at(const Memory *memory, const Coordinate *coordinate, const Run *run, index_t i) {
    global STORAGE(DATA) *start = memory->output + offset_of(coordinate, run, i, OUTPUT);
    PREFETCH_ROW(start, run->strides.of[OUTPUT]);
    return start;
}

INLINE int lanes_at(const Coordinate *coordinate, const Run *run, index_t i) {
    return ACROSS ? coordinate->lanes : min(run->elements - i, (index_t)VEC);
}

INLINE State gather_run(State state, const Stage *stage, const Memory *memory, const Arguments *arguments,
                        const Coordinate *coordinate, const Constants *constants, const Run *run) {
    for (index_t i = 0; i < run->elements; i += VEC) {
        const int lanes = lanes_at(coordinate, run, i);
        const Element element = read_element(stage, memory, coordinate, run, i, lanes);
        State next = absorb(state, element, constants, arguments);
#if PASSES
        write_data_lanes(pass(element, constants, arguments), output_at(memory, coordinate, run, i), coordinate->lane_strides.of[OUTPUT], lanes);
#endif
        if (!ACROSS && lanes < VEC) {
            UNROLL for (int f = 0; f < FIELDS; f++) next.of[f] = lane_numbers() < lanes ? next.of[f] : state.of[f];
        }
        state = next;
    }
    return state;
}

#if APPLIES
INLINE void apply_run(const Stage *stage, const Memory *memory, const Arguments *arguments, const Coordinate *coordinate,
                      const Constants *constants, const Run *run) {
    const index_t stride = coordinate->lane_strides.of[OUTPUT];
    for (index_t i = 0; i < run->elements; i += VEC) {
        const int lanes = lanes_at(coordinate, run, i);
        global STORAGE(DATA) *to = output_at(memory, coordinate, run, i);
        realv result = arguments->alpha * apply(read_element(stage, memory, coordinate, run, i, lanes), constants, arguments);
        if (arguments->beta != 0) result += arguments->beta * read_data_lanes(to, stride, lanes);
        write_data_lanes(result, to, stride, lanes);
    }
}
#endif

// Steps that are summed by themselves. Equal terms, such as a run of zeros gives, all round the same way, so the error
// of a chain grows with its length and not with the root of that.
#define CHAIN 64

INLINE void reduce(const Stage *stage, const Memory *memory, const Arguments *arguments, local Partial *exchange) {
    index_t split = GROUP_ID;
    const index_t first_output = divmod(&split, stage->tiles) * stage->columns;
    const int columns = min((index_t)stage->columns, (index_t)stage->kept.count - first_output);
    const index_t first = split * (index_t)stage->slice;
    const index_t end = min(first + (index_t)stage->slice, (index_t)stage->reduced.count);

    Coordinate spots[MOST_COLUMNS];
    Constants constants[MOST_COLUMNS];
    State states[MOST_COLUMNS];
    for (int c = 0; c < columns; c++) {
        spots[c] = coordinate_of(stage, first_output + c);
        prepare(&constants[c], arguments, &spots[c]);
        states[c] = empty_state();
    }
    for (index_t step = first; stage->gathers && step < end;) {
        const index_t chain_end = step + min(end - step, (index_t)CHAIN);
        const bool is_first = step == first;
        State chains[MOST_COLUMNS];
        for (int c = 0; c < columns; c++) chains[c] = empty_state();
        while (step < chain_end) {
            const Run run = run_from(stage, step, chain_end);
            for (int c = 0; c < columns; c++)
                chains[c] = gather_run(chains[c], stage, memory, arguments, &spots[c], &constants[c], &run);
            step += run.steps;
        }
        for (int c = 0; c < columns; c++) states[c] = is_first ? chains[c] : merge(states[c], chains[c], arguments);
    }
    for (int c = 0; c < columns; c++) {
        State state = stage->gathers ? fold(states[c], arguments) : states[c];
        for (int earlier = 0; earlier < stage->partials; earlier++)
            state = merge(state, read_partial(stage, memory, earlier, first_output + c), arguments);
        if (stage->finishes) finish(&constants[c], state, arguments, &spots[c], split == 0);
        else write_partial(state, stage, memory, split, first_output + c);
    }
#if APPLIES
    for (index_t step = first; stage->finishes && step < end;) {
        const Run run = run_from(stage, step, end);
        for (int c = 0; c < columns; c++) apply_run(stage, memory, arguments, &spots[c], &constants[c], &run);
        step += run.steps;
    }
#endif
}
#endif
