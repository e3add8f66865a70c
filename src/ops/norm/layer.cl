// Layer and RMS norm over contiguous rows. A team takes one row at a time. On team.h.
// Compile time: DATA, PARAMETER, STATISTIC, VEC; CENTRED, unless it is an RMS norm; BACKWARD; ADDS, if there is a
// second input forward; HELD, the vectors that an item keeps in registers, or 0 if it reads its row again for each
// pass.
enum { OUTPUT, FIRST_INPUT, SECOND_INPUT, NUMBER };

typedef struct {
    long length;
    int team, run;  // a team takes `run` rows
} RowShape;

typedef struct {
    Offsets at;
    index_t length;    // 0 past the last row
    float mean, rstd;  // going backward
#if HELD
    Held first[HELD], second[HELD];
#endif
} Row;

#define ROW_PARAMETERS                                                                                \
    TensorIterator rows, RowShape s, BUFFER_OFFSET(out), BUFFER_OFFSET(first), BUFFER_OFFSET(second), \
        BUFFER_OFFSET(weight), BUFFER_OFFSET(mean), BUFFER_OFFSET(rstd)
#define START(row, name, operand) (AT(STORAGE(DATA), name) + (row).at.of[operand])

#if HELD
#define FOR_EACH_OWN(j, at, length) \
    UNROLL for (int j = 0, at = TEAM_MEMBER(s.team) * VEC; j < HELD; j++, at += s.team * VEC) if (at < (length))
#define FIRST(row, j, at) widen(row.first[j])
#define SECOND(row, j, at) widen(row.second[j])
#define HOLD(row)                                                                          \
    FOR_EACH_OWN(j, at, row.length) {                                                      \
        row.first[j] = hold(START(row, first, FIRST_INPUT) + at);                          \
        if (BACKWARD || ADDS) row.second[j] = hold(START(row, second, SECOND_INPUT) + at); \
    }
#else
#define FOR_EACH_OWN(j, at, length) \
    for (index_t j = 0, at = TEAM_MEMBER(s.team) * VEC; at < (length); j++, at += s.team * VEC)
#define FIRST(row, j, at) LOAD(DATA, VEC, START(row, first, FIRST_INPUT) + at)
#define SECOND(row, j, at) LOAD(DATA, VEC, START(row, second, SECOND_INPUT) + at)
#define HOLD(row)
#endif

#define BEGIN_ROW(row, turn)                                                                            \
    {                                                                                                   \
        const index_t number = ((index_t)GROUP_ID * s.run + (turn)) * TEAMS(s.team) + OWN_TEAM(s.team); \
        row.length = (turn) < s.run && number < (index_t)rows.count ? (index_t)s.length : 0;            \
        row.at = offsets_at(&rows, row.length ? number : 0);                                            \
        HOLD(row)                                                                                       \
        if (BACKWARD) row.mean = CENTRED ? LOAD(STATISTIC, 1, STATISTIC_OF(mean, row)) : 0.0f;          \
        if (BACKWARD) row.rstd = LOAD(STATISTIC, 1, STATISTIC_OF(rstd, row));                           \
    }
#define PARAMETER_AT(name, at, absent) \
    (name##_buffer ? LOAD(PARAMETER, VEC, AT(STORAGE(PARAMETER), name) + at) : (realv)absent)
#define STATISTIC_OF(name, row) (AT(STORAGE(STATISTIC), name) + row.at.of[NUMBER])

// Two sums over a row. They go in short chains, since equal terms all round the same way.
typedef struct {
    realv chain[2], total[2];
} Sums;

INLINE void add(Sums *sums, index_t j, realv first, realv second) {
    sums->chain[0] += first, sums->chain[1] += second;
    if (HELD || j % 64 < 63) return;
    UNROLL for (int i = 0; i < 2; i++) sums->total[i] += sums->chain[i], sums->chain[i] = 0.0f;
}

INLINE Pair means_of(const Sums *sums, RowShape s, local Pair *exchange) {
    float lanes[2][VEC];
    UNROLL for (int i = 0; i < 2; i++) {
        VSTORE(VEC, HELD ? sums->chain[i] : sums->total[i] + sums->chain[i], lanes[i]);
        UNROLL for (int width = VEC / 2; width > 0; width /= 2) UNROLL for (int k = 0; k < width; k++) lanes[i][k] += lanes[i][k + width];
    }
    return team_sum((Pair)(lanes[0][0], lanes[1][0]), s.team, exchange) / (float)s.length;
}

#define NO_SUMS {{(realv)0.0f, (realv)0.0f}, {(realv)0.0f, (realv)0.0f}}

#if !BACKWARD
#define X(row, j, at) (ADDS ? FIRST(row, j, at) + SECOND(row, j, at) : FIRST(row, j, at))

KERNEL(GROUP_SIZE) layer_norm_forward(ROW_PARAMETERS, BUFFER_OFFSET(bias), float epsilon) {
    local Pair exchange[GROUP_SIZE];
    _Pragma("nounroll") for (int turn = 0; turn < s.run; turn++) {
        Row row;
        BEGIN_ROW(row, turn)
        // The second pass finds what the first one's mean lacks, so that a large mean costs no digits.
        Sums plain = NO_SUMS, centred = NO_SUMS;
        float origin = 0.0f;
#if CENTRED
        FOR_EACH_OWN(j, at, row.length) add(&plain, j, X(row, j, at), 0.0f);
        origin = means_of(&plain, s, exchange).x;
#endif
        FOR_EACH_OWN(j, at, row.length) {
            const realv step = X(row, j, at) - origin;
            add(&centred, j, step, step * step);
        }
        const Pair moments = means_of(&centred, s, exchange);
        const float offset = CENTRED ? moments.x : 0.0f, variance = moments.y - offset * offset;
        const float rstd = 1.0f / sqrt((variance < 0.0f ? 0.0f : variance) + epsilon);
        FOR_EACH_OWN(j, at, row.length) {
            const realv normal = (X(row, j, at) - origin - offset) * rstd;
            STORE(DATA, VEC, normal * PARAMETER_AT(weight, at, 1.0f) + PARAMETER_AT(bias, at, 0.0f), START(row, out, OUTPUT) + at);
        }
        if (row.length && TEAM_MEMBER(s.team) == 0) {
            if (mean_buffer) STORE(STATISTIC, 1, origin + offset, STATISTIC_OF(mean, row));
            if (rstd_buffer) STORE(STATISTIC, 1, rstd, STATISTIC_OF(rstd, row));
        }
    }
}
#else
INLINE float sum_of(local const float *terms, int count, int step) {
    float sum = 0.0f;
    _Pragma("unroll 8") for (int i = 0; i < count; i++) sum += terms[i * step];
    return sum;
}

// The inputs are x and dy. Each work-group also leaves its rows' share of the parameters' gradients in `shares`, as two
// rows. Unless it holds its rows, it is a single team.
KERNEL(GROUP_SIZE) layer_norm_backward(ROW_PARAMETERS, BUFFER_OFFSET(shares)) {
    local Pair exchange[GROUP_SIZE];
    global float *own_shares = AT(float, shares) + 2 * GROUP_ID * s.length;
#if HELD
    realv shares[HELD][2];
    UNROLL for (int i = 0; i < 2 * HELD; i++) shares[i / 2][i % 2] = 0.0f;
#endif
    Row next;
    BEGIN_ROW(next, 0)
    _Pragma("nounroll") for (int turn = 0; turn < s.run; turn++) {
        const Row row = next;
        const float mean = row.mean, rstd = row.rstd;
        BEGIN_ROW(next, turn + 1)
        Sums sums = NO_SUMS;
        FOR_EACH_OWN(j, at, row.length) {
            const realv normal = (FIRST(row, j, at) - mean) * rstd, dy = SECOND(row, j, at);
            const realv weighted = dy * PARAMETER_AT(weight, at, 1.0f);
            add(&sums, j, weighted, weighted * normal);
#if HELD
            shares[j][0] += dy * normal, shares[j][1] += dy;
#else
            if (!shares_buffer) continue;
            BLEND(f32, VEC, dy * normal, 1.0f, turn ? 1.0f : 0.0f, own_shares + at);
            BLEND(f32, VEC, dy, 1.0f, turn ? 1.0f : 0.0f, own_shares + s.length + at);
#endif
        }
        const Pair means = means_of(&sums, s, exchange);
        FOR_EACH_OWN(j, at, row.length) {
            const realv normal = (FIRST(row, j, at) - mean) * rstd, weighted = SECOND(row, j, at) * PARAMETER_AT(weight, at, 1.0f);
            STORE(DATA, VEC, (weighted - (CENTRED ? means.x : 0.0f) - normal * means.y) * rstd, START(row, out, OUTPUT) + at);
        }
    }
#if HELD
    local realv teams[GROUP_SIZE];
    UNROLL for (int i = 0; i < 2 * HELD; i++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        teams[ITEM] = shares[i / 2][i % 2];
        barrier(CLK_LOCAL_MEM_FENCE);
        const int width = s.team * VEC, first = i / 2 * width;
        for (int at = ITEM; shares_buffer && at < min(width, (int)s.length - first); at += GROUP_SIZE)
            own_shares[i % 2 * s.length + first + at] = sum_of((local float *)teams + at, TEAMS(s.team), width);
    }
#endif
}

// SHARERS work-items take each column's shares in turn.
#define ACROSS (GROUP_SIZE / SHARERS)
KERNEL(GROUP_SIZE) layer_norm_add_shares(BUFFER_OFFSET(shares), long count, long length, BUFFER_OFFSET(dweight), BUFFER_OFFSET(dbias)) {
    local realv sums[GROUP_SIZE];
    const long column = (GROUP_ID * ACROSS + ITEM % ACROSS) * VEC;
    realv sum = 0.0f;
    _Pragma("unroll 9") for (long share = ITEM / ACROSS; share < (column < 2 * length ? count : 0); share += SHARERS)
        sum += LOAD(f32, VEC, AT(float, shares) + 2 * share * length + column);
    sums[ITEM] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int own = ITEM; own < ACROSS * VEC; own += GROUP_SIZE) {
        const long at = GROUP_ID * ACROSS * VEC + own;
        const float total = sum_of((local float *)sums + own, SHARERS, ACROSS * VEC);
        if (at < length && dweight_buffer) STORE(PARAMETER, 1, total, AT(STORAGE(PARAMETER), dweight) + at);
        if (at >= length && at < 2 * length && dbias_buffer) STORE(PARAMETER, 1, total, AT(STORAGE(PARAMETER), dbias) + at - length);
    }
}
#endif
