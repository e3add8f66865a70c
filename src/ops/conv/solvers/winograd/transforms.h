// Winograd's F(TILE, FILTER) along one axis. Each of a tile's SIDE x SIDE points has its own matrix.
//   y = At [(G w Gt) . (Bt x B)] A        dw = Gt [sum of (A dy At) . (Bt x B)] G
// spread_input is Bt, spread_filter is G, spread_gradient is A; gather_output and gather_filter are At and Gt.
// If IS_1D, only rows are transformed, and a tile of an image is one row. The GEMM then sums the filter's rows.
// Compile time: IS_1D; TILE and FILTER, which give a SIDE of 4, 6 or 8. Needs lines.h.
#define SIDE (TILE + FILTER - 1)
#define TILE_ROWS(in_2d) (IS_1D ? 1 : (in_2d))
#define TRANSFORM(name) INLINE void name(const Lane *v, Lane *to)

// A tile's point (i, j), given the offset of its first.
#define POINT(offset, i, j, point_stride) ((offset) + (SIDE * (i) + (j)) * (point_stride))

// The values at a point and at its negative, of a polynomial with these even and odd parts.
INLINE void at_both_signs(Lane even, float point, Lane odd, Lane *to) {
    to[0] = even + point * odd, to[1] = even - point * odd;
}

// The polynomials are evaluated at 0, at pairs of opposite points, and at infinity. EACH_PAIR gives a pair's place, its
// point as a fraction, and its weight: one over the product of its distances to the others.
#if SIDE == 4
#define EACH_PAIR(use) use(1, 1, 1, 0.5f)
TRANSFORM(spread_input) { to[0] = v[0] - v[2], to[1] = v[1] + v[2], to[2] = v[2] - v[1], to[3] = v[3] - v[1]; }
#elif SIDE == 6
// The usual 1 and 2 give four times the error.
#define EACH_PAIR(use) use(1, 2, 3, -81.0f / 130.0f) use(3, 3, 2, 8.0f / 65.0f)
TRANSFORM(spread_input) {
    to[0] = v[0] - 97.0f / 36.0f * v[2] + v[4];
    at_both_signs(v[4] - 2.25f * v[2], 2.0f / 3.0f, v[3] - 2.25f * v[1], to + 1);
    at_both_signs(v[4] - 4.0f / 9.0f * v[2], 1.5f, v[3] - 4.0f / 9.0f * v[1], to + 3);
    to[5] = v[1] - 97.0f / 36.0f * v[3] + v[5];
}
#else
#define EACH_PAIR(use) use(1, 1, 1, -2.0f / 9.0f) use(3, 2, 1, 1.0f / 90.0f) use(5, 1, 2, 32.0f / 45.0f)
TRANSFORM(spread_input) {
    to[0] = v[0] - v[6] + 5.25f * (v[4] - v[2]);
    at_both_signs(v[6] + v[2] - 4.25f * v[4], 1.0f, v[5] + v[1] - 4.25f * v[3], to + 1);
    at_both_signs(v[6] + 0.25f * v[2] - 1.25f * v[4], 2.0f, v[5] + 0.25f * v[1] - 1.25f * v[3], to + 3);
    at_both_signs(v[6] + 4.0f * v[2] - 5.0f * v[4], 0.5f, v[5] + 4.0f * v[1] - 5.0f * v[3], to + 5);
    to[7] = v[7] - v[1] + 5.25f * (v[3] - v[5]);
}
#endif

// A constant, rounded once.
#define INTEGER_POWER(n, j) (((j) > 0 ? n : 1) * ((j) > 1 ? n : 1) * ((j) > 2 ? n : 1) * ((j) > 3 ? n : 1))
#define POWER(above, below, j) ((float)INTEGER_POWER(above, j) / INTEGER_POWER(below, j))

// The values of a polynomial with `count` coefficients, perhaps times the weights.
#define EVALUATE_PAIR(at, above, below, weight)                                                                  \
    {                                                                                                            \
        Lane parts[2] = {v[(count - 1) / 2 * 2], v[count / 2 * 2 - 1]};                                          \
        UNROLL for (int j = count - 3; j >= 0; j--) parts[j % 2] = v[j] + POWER(above, below, 2) * parts[j % 2]; \
        const float factor = is_weighted ? weight : 1.0f;                                                        \
        at_both_signs(factor * parts[0], factor * POWER(above, below, 1), parts[1], to + at);                    \
    }
INLINE void evaluate(const Lane *v, Lane *to, const int count, const bool is_weighted) {
    to[0] = v[0], to[SIDE - 1] = v[count - 1];
    EACH_PAIR(EVALUATE_PAIR)
}

// Its transpose.
#define ADD_PAIR(at, above, below, weight)          \
    UNROLL for (int j = 0; j < count; j++) to[j] += \
        (is_weighted ? weight : 1.0f) * POWER(above, below, j) * (j % 2 ? v[at] - v[at + 1] : v[at] + v[at + 1]);
INLINE void sum_powers(const Lane *v, Lane *to, const int count, const bool is_weighted) {
    UNROLL for (int j = 0; j < count; j++) to[j] = j == 0 ? v[0] : j == count - 1 ? v[SIDE - 1] : (Lane)-0.0f;
    EACH_PAIR(ADD_PAIR)
}

TRANSFORM(spread_gradient) { evaluate(v, to, TILE, false); }
TRANSFORM(spread_filter) { evaluate(v, to, FILTER, true); }
TRANSFORM(gather_output) { sum_powers(v, to, TILE, false); }
TRANSFORM(gather_filter) { sum_powers(v, to, FILTER, true); }

// Loads a tile's points and transforms each column of them into `count` values: those of rows[i][j] for one j.
#define GATHER_COLUMNS(rows, count, transform, offset, point_stride)                                           \
    UNROLL for (int j = 0; j < SIDE; j++) {                                                                    \
        Lane column[SIDE], gathered[SIDE];                                                                     \
        UNROLL for (int i = 0; i < (IS_1D ? (count) : SIDE); i++) column[i] = LOAD(f32, LANES, AT(float, points) + POINT(offset, i, j, point_stride)); \
        if (!IS_1D) transform(column, gathered);                                                               \
        UNROLL for (int i = 0; i < (count); i++) rows[i][j] = IS_1D ? column[i] : gathered[i];                 \
    }

// The reverse: transforms each column of `count` rows, and stores the points.
#define SPREAD_COLUMNS(rows, count, transform, offset, point_stride, halves)                                           \
    UNROLL for (int j = 0; j < SIDE; j++) {                                                                    \
        Lane column[SIDE], spread[SIDE];                                                                       \
        UNROLL for (int i = 0; i < (count); i++) column[i] = rows[i][j];                                       \
        if (!IS_1D) transform(column, spread);                                                                 \
        UNROLL for (int i = 0; i < (IS_1D ? (count) : SIDE); i++)                                              \
            store_point(AT(uchar, points), POINT(offset, i, j, point_stride), IS_1D ? column[i] : spread[i], halves);               \
    }
