// A reduction over any strides: each output (a position along the kept axes) sums up the elements along the reduced
// axes, and may then rewrite them. Vectors lie along the reduced axes, or ACROSS neighbouring outputs.
//
// An operation defines the two structs and the functions declared at the end of this file, and a kernel:
//     KERNEL(GROUP_SIZE) name(REDUCTION_PARAMETERS, float alpha, float beta) {
//         const Arguments arguments = {alpha, beta};
//         REDUCE(arguments);
//     }
// gpu.h and cpu.h follow it in the source, and hold the loops. One kernel serves every stage of a split reduction.
// Compile time, set by mod.rs: DATA, KEPT (the type of tensors with one value for each output), INPUTS, FIELDS,
// APPLIES, PASSES, IN_DOUBLE, ACROSS, VEC, GROUP_SIZE, and those of gpu.h or cpu.h.
#if IN_DOUBLE
#define REAL double
#define WHOLE long
#define LOAD_REAL(T, N, pointer)                                                     \
    (sizeof(STORAGE(T)) == 8 ? LOAD_RAW(double, N, (global const double *)(pointer)) \
                             : VECTOR(convert_double, N)(LOAD(T, N, pointer)))
#define STORE_REAL(T, N, value, pointer)                                                  \
    if (sizeof(STORAGE(T)) == 8) STORE_RAW(double, N, value, (global double *)(pointer)); \
    else STORE(T, N, VECTOR(convert_float, N)(value), pointer)
#else
#define REAL float
#define WHOLE int
#define LOAD_REAL LOAD
#define STORE_REAL STORE
#endif
typedef REAL real;
typedef VECTOR(REAL, VEC) realv;
typedef VECTOR(WHOLE, VEC) wholev;

typedef union {
    realv all;
    real lane[VEC];
} Lanes;

INLINE real first_lane(realv value) { return ((Lanes){value}).lane[0]; }

INLINE wholev lane_numbers(void) {
    union {
        wholev all;
        WHOLE lane[VEC];
    } numbers;
    UNROLL for (int i = 0; i < VEC; i++) numbers.lane[i] = i;
    return numbers.all;
}

// For a value that depends only on how many elements a lane has seen. A GPU's vectors are always full, so that one
// lane's arithmetic serves them all.
INLINE realv same_in_each_lane(realv value) { return DEVICE_CPU ? value : (realv)first_lane(value); }

// The iterators' operands. A third input has the second's strides. An operation with one input and nothing to apply may
// ask for numbers in place of the two that it lacks: row-major positions along the kept and the reduced axes.
enum { FIRST_INPUT, OTHER_INPUTS, OUTPUT, KEPT_TENSORS, OUTPUT_NUMBER = OTHER_INPUTS, ELEMENT_NUMBER = OUTPUT };
// In the reduced iterator, the last operand is the position along the axis of a GPU's batches.
enum { BATCH_START = KEPT_TENSORS };

// One launch. Both iterators count vectors. A work-group takes `columns` outputs and one slice of their elements.
typedef struct {
    TensorIterator kept, reduced;
    Divisor tiles;                      // sets of columns
    long lane_strides[ITERATOR_OPERANDS];   // from one lane of a vector to the next
    long row_length;                    // elements along the axis that the vectors follow
    long batch_strides[ITERATOR_OPERANDS];  // from one vector of a batch to the next
    long batch_count, longer_batches;   // those that start below longer_batches have one more than batch_count
    long slice;                         // steps of the reduced iterator
    int columns;
    int gathers;   // it reads its slice of the inputs
    int partials;  // it merges this many of an earlier launch's states for each output
    int finishes;  // it finishes and applies; otherwise it stores its state for a later launch
} Stage;

typedef struct {
    global const STORAGE(DATA) *inputs[3];
    global STORAGE(DATA) *output;
    global const real *earlier_partials;
    global real *partials;
} Memory;

#define REDUCTION_PARAMETERS \
    Stage stage, BUFFER_OFFSET(first), BUFFER_OFFSET(second), BUFFER_OFFSET(third), BUFFER_OFFSET(output), BUFFER_OFFSET(earlier_partials), BUFFER_OFFSET(partials)
#define REDUCE(arguments)                                                                                   \
    local Partial exchange[FIELDS * GROUP_SIZE];                                                                     \
    const Memory memory = {{AT(STORAGE(DATA), first), AT(STORAGE(DATA), second), AT(STORAGE(DATA), third)}, \
                           AT(STORAGE(DATA), output), AT(real, earlier_partials), AT(real, partials)};      \
    reduce(&stage, &memory, &arguments, exchange)

// What is known of the elements seen so far, lane by lane.
typedef struct {
    realv of[FIELDS];
} State;

// A field of a state as it travels between work-items: one lane for each output.
#if ACROSS
#define KEPT_WIDTH VEC
#define KEPT_LANES(value) (value)
#else
#define KEPT_WIDTH 1
#define KEPT_LANES(value) first_lane(value)
#endif
typedef VECTOR(REAL, KEPT_WIDTH) Partial;

typedef struct {
    realv of[INPUTS];
    wholev number;
} Element;

// The first `lanes` lanes of a vector, `stride` elements apart. The others read as 0.
#define SPREAD_ACCESSORS(name, T)                                                                     \
    INLINE bool name##_is_vector(global const STORAGE(T) *start, index_t stride, int lanes) {         \
        return lanes == VEC && stride == 1 && (DEVICE_CPU || (size_t)start % (VEC * sizeof *start) == 0); \
    }                                                                                                 \
    INLINE realv read_##name(global const STORAGE(T) *start, index_t stride, int lanes) {             \
        if (name##_is_vector(start, stride, lanes)) return LOAD_REAL(T, VEC, start);                  \
        Lanes value = {(realv)0};                                                                     \
        EACH_LANE(i, lanes) value.lane[i] = LOAD_REAL(T, 1, start + i * stride);                      \
        return value.all;                                                                             \
    }                                                                                                 \
    INLINE void write_##name(realv all, global STORAGE(T) *start, index_t stride, int lanes) {        \
        if (name##_is_vector(start, stride, lanes)) {                                                 \
            STORE_REAL(T, VEC, all, start);                                                           \
        } else {                                                                                      \
            const Lanes value = {all};                                                                \
            EACH_LANE(i, lanes) { STORE_REAL(T, 1, value.lane[i], start + i * stride); }              \
        }                                                                                             \
    }
#if DEVICE_CPU
#define EACH_LANE(i, lanes) _Pragma("nounroll") for (int i = 0; i < (lanes); i++)
#else
#define EACH_LANE(i, lanes) UNROLL for (int i = 0; i < KEPT_WIDTH; i++)
#endif

// Where an output lies, or with ACROSS a vector of them.
typedef struct {
    Offsets at, lane_strides;
    int lanes;
} Coordinate;

INLINE Coordinate coordinate_of(const Stage *stage, index_t output) {
    Coordinate coordinate = {offsets_at(&stage->kept, output), {{0, 0, 0, 0}}, KEPT_WIDTH};
    UNROLL for (int i = 0; i < ITERATOR_OPERANDS; i++) coordinate.lane_strides.of[i] = (index_t)stage->lane_strides[i];
#if ACROSS && DEVICE_CPU
    coordinate.lanes = min((index_t)VEC, (index_t)stage->row_length - divmod(&output, stage->kept.lengths[0]) * VEC);
#endif
    return coordinate;
}

// read_name and blend_name, for tensors of type T with one value for each output. The latter writes
// alpha * value + beta * tensor, and with beta 0 does not read the old value.
#define KEPT_ACCESSORS(name, T) \
    SPREAD_ACCESSORS(name##_lanes, T) \
    INLINE realv read_##name(global const STORAGE(T) *tensor, const Coordinate *coordinate) { \
        tensor += coordinate->at.of[KEPT_TENSORS]; \
        if (!ACROSS) return (realv)LOAD_REAL(T, 1, tensor); \
        return read_##name##_lanes(tensor, coordinate->lane_strides.of[KEPT_TENSORS], coordinate->lanes); \
    } \
    INLINE void blend_##name(realv value, real alpha, real beta, global STORAGE(T) *tensor, const Coordinate *coordinate) { \
        value *= alpha; \
        if (beta != 0) value += beta * read_##name(tensor, coordinate); \
        tensor += coordinate->at.of[KEPT_TENSORS]; \
        if (ACROSS) { \
            write_##name##_lanes(value, tensor, coordinate->lane_strides.of[KEPT_TENSORS], coordinate->lanes); \
        } else { \
            STORE_REAL(T, 1, first_lane(value), tensor); \
        } \
    }
KEPT_ACCESSORS(kept, KEPT)

// The kernel's own parameters. If APPLIES, they include the output's alpha and beta.
typedef struct Arguments Arguments;
// What absorb and apply need to know of their output.
typedef struct Constants Constants;

INLINE State empty_state(void);
INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate);
INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments);
INLINE State merge(State a, State b, const Arguments *arguments);
// Runs in each work-item that shares the output. Exactly one of them `writes` the output's own results.
INLINE void finish(Constants *constants, State state, const Arguments *arguments, const Coordinate *coordinate, bool writes);
#if APPLIES
INLINE realv apply(Element element, const Constants *constants, const Arguments *arguments);
#elif PASSES
INLINE realv pass(Element element, const Constants *constants, const Arguments *arguments);
#endif

INLINE void reduce(const Stage *stage, const Memory *memory, const Arguments *arguments, local Partial *exchange);

// Merges the lanes that belong to one output, and gives each the result.
INLINE State fold(State state, const Arguments *arguments) {
#if !ACROSS
    UNROLL for (int distance = VEC / 2; distance > 0; distance /= 2) {
        State other;
        UNROLL for (int f = 0; f < FIELDS; f++) {
            Lanes from = {state.of[f]}, to;
            UNROLL for (int i = 0; i < VEC; i++) to.lane[i] = from.lane[i ^ distance];
            other.of[f] = to.all;
        }
        state = merge(state, other, arguments);
    }
    UNROLL for (int f = 0; f < FIELDS; f++) state.of[f] = (realv)first_lane(state.of[f]);
#endif
    return state;
}

INLINE index_t partial_offset(const Stage *stage, index_t split, index_t output, int field) {
    return ((split * FIELDS + field) * (index_t)stage->kept.count + output) * KEPT_WIDTH;
}

INLINE State read_partial(const Stage *stage, const Memory *memory, index_t split, index_t output) {
    State state;
    UNROLL for (int f = 0; f < FIELDS; f++)
        state.of[f] = LOAD_RAW(REAL, KEPT_WIDTH, memory->earlier_partials + partial_offset(stage, split, output, f));
    return state;
}

INLINE void write_partial(State state, const Stage *stage, const Memory *memory, index_t split, index_t output) {
    UNROLL for (int f = 0; f < FIELDS; f++) {
        global real *to = memory->partials + partial_offset(stage, split, output, f);
        STORE_RAW(REAL, KEPT_WIDTH, KEPT_LANES(state.of[f]), to);
    }
}

INLINE wholev element_numbers(const Stage *stage, index_t first) {
    return (WHOLE)first + lane_numbers() * (WHOLE)stage->lane_strides[ELEMENT_NUMBER];
}
