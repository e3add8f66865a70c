// Winograd's F(TILE x TILE, FILTER x FILTER) along one axis. Each of a tile's SIDE x SIDE points has its own matrix.
//   y = At [(G w Gt) . (Bt x B)] A        dw = Gt [sum of (A dy At) . (Bt x B)] G
// spread_input is Bt, spread_filter is G, spread_gradient is A; gather_output and gather_filter are At and Gt.
// Compile time: TILE and FILTER, which are 2 and 3, 4 and 3, or 2 and 5 (with no dw). Needs lines.h.
#define SIDE (TILE + FILTER - 1)
#define TRANSFORM(name) INLINE void name(const Lane *v, Lane *to)

// A tile's point (i, j), given the offset of its first.
#define POINT(offset, i, j, point_stride) (AT(float, points) + ((offset) + (SIDE * (i) + (j)) * (point_stride)))

#if SIDE == 4
// The polynomials are evaluated at 0, 1, -1 and infinity.
TRANSFORM(spread_input) { to[0] = v[0] - v[2], to[1] = v[1] + v[2], to[2] = v[2] - v[1], to[3] = v[1] - v[3]; }
TRANSFORM(spread_gradient) { to[0] = v[0], to[1] = v[0] + v[1], to[2] = v[0] - v[1], to[3] = -v[1]; }
TRANSFORM(gather_output) { to[0] = v[0] + v[1] + v[2], to[1] = v[1] - v[2] - v[3]; }

TRANSFORM(spread_filter) {
    to[0] = v[0], to[1] = 0.5f * (v[0] + v[2] + v[1]), to[2] = 0.5f * (v[0] + v[2] - v[1]), to[3] = v[2];
}

TRANSFORM(gather_filter) {
    to[0] = v[0] + 0.5f * (v[1] + v[2]), to[1] = 0.5f * (v[1] - v[2]), to[2] = 0.5f * (v[1] + v[2]) + v[3];
}
#else
// They are evaluated at 0, P, -P, Q, -Q and infinity, with P Q = 1. The usual 1 and 2 give four times the error.
#define P (2.0f / 3.0f)
#define PP (4.0f / 9.0f)
#define PPP (8.0f / 27.0f)
#define Q 1.5f
#define QQ 2.25f
#define QQQ 3.375f
#define PP_PLUS_QQ (97.0f / 36.0f)
// One over the product of a point's distances to the others.
#define WEIGHT_P (-81.0f / 130.0f)
#define WEIGHT_Q (8.0f / 65.0f)

// The values at a point and at its negative, of a polynomial with these even and odd parts.
INLINE void at_both_signs(Lane even, float point, Lane odd, Lane *to) {
    to[0] = even + point * odd, to[1] = even - point * odd;
}

TRANSFORM(spread_input) {
    to[0] = v[0] - PP_PLUS_QQ * v[2] + v[4];
    at_both_signs(v[4] - QQ * v[2], P, v[3] - QQ * v[1], to + 1);
    at_both_signs(v[4] - PP * v[2], Q, v[3] - PP * v[1], to + 3);
    to[5] = v[1] - PP_PLUS_QQ * v[3] + v[5];
}

TRANSFORM(spread_gradient) {
    to[0] = v[0], to[5] = v[3];
    at_both_signs(v[0] + PP * v[2], P, v[1] + PP * v[3], to + 1);
    at_both_signs(v[0] + QQ * v[2], Q, v[1] + QQ * v[3], to + 3);
}

TRANSFORM(gather_output) {
    to[0] = v[0] + (v[1] + v[2]) + (v[3] + v[4]);
#if TILE == 2
    to[1] = P * (v[1] - v[2]) + (Q * (v[3] - v[4]) + v[5]);
#else
    to[1] = P * (v[1] - v[2]) + Q * (v[3] - v[4]);
    to[2] = PP * (v[1] + v[2]) + QQ * (v[3] + v[4]);
    to[3] = PPP * (v[1] - v[2]) + (QQQ * (v[3] - v[4]) + v[5]);
#endif
}

TRANSFORM(spread_filter) {
    to[0] = v[0], to[5] = v[FILTER - 1];
#if FILTER == 5
    at_both_signs(WEIGHT_P * (v[0] + PP * (v[2] + PP * v[4])), WEIGHT_P * P, v[1] + PP * v[3], to + 1);
    at_both_signs(WEIGHT_Q * (v[0] + QQ * (v[2] + QQ * v[4])), WEIGHT_Q * Q, v[1] + QQ * v[3], to + 3);
#else
    at_both_signs(WEIGHT_P * (v[0] + PP * v[2]), WEIGHT_P * P, v[1], to + 1);
    at_both_signs(WEIGHT_Q * (v[0] + QQ * v[2]), WEIGHT_Q * Q, v[1], to + 3);
#endif
}

TRANSFORM(gather_filter) {
    to[0] = v[0] + WEIGHT_P * (v[1] + v[2]) + WEIGHT_Q * (v[3] + v[4]);
    to[1] = WEIGHT_P * P * (v[1] - v[2]) + WEIGHT_Q * Q * (v[3] - v[4]);
    to[2] = v[5] + WEIGHT_P * PP * (v[1] + v[2]) + WEIGHT_Q * QQ * (v[3] + v[4]);
}
#endif

// Loads a tile's points and transforms each column of them into `count` values: those of rows[i][j] for one j.
#define GATHER_COLUMNS(rows, count, transform, offset, point_stride)                                           \
    UNROLL for (int j = 0; j < SIDE; j++) {                                                                    \
        Lane column[SIDE], gathered[count];                                                                    \
        UNROLL for (int i = 0; i < SIDE; i++) column[i] = LOAD(f32, LANES, POINT(offset, i, j, point_stride)); \
        transform(column, gathered);                                                                           \
        UNROLL for (int i = 0; i < (count); i++) rows[i][j] = gathered[i];                                     \
    }

// The reverse: transforms each column of `count` rows, and stores the points.
#define SPREAD_COLUMNS(rows, count, transform, offset, point_stride)                                           \
    UNROLL for (int j = 0; j < SIDE; j++) {                                                                    \
        Lane column[count], spread[SIDE];                                                                      \
        UNROLL for (int i = 0; i < (count); i++) column[i] = rows[i][j];                                       \
        transform(column, spread);                                                                             \
        UNROLL for (int i = 0; i < SIDE; i++) STORE(f32, LANES, spread[i], POINT(offset, i, j, point_stride)); \
    }
