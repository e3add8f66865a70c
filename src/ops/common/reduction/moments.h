// Mean and variance by Welford's update and Chan's merge. A large mean has no digits to spare for the small steps of
// those, so it is kept in two floats, as ORIGIN + OFFSET, and the steps go to the small one.
enum { COUNT, ORIGIN, OFFSET, SQUARES };  // a State's first fields; SQUARES is the sum of (x - mean)^2

INLINE State empty_state(void) {
    State state;
    UNROLL for (int f = 0; f < FIELDS; f++) state.of[f] = 0.0f;
    return state;
}

#if FIELDS > 2
INLINE realv reciprocal_of(realv count) {
#if DEVICE_PTX
    float reciprocal;  // within an ulp, and exact for 1
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(first_lane(count)));
    return reciprocal;
#else
    return same_in_each_lane(1.0f / count);
#endif
}

// On a GPU the lanes of one output share an origin, which saves registers and arithmetic.
INLINE realv same_in_each_output(realv value) { return ACROSS ? value : same_in_each_lane(value); }

// Moves the origin to the mean, and leaves in the offset what the rounding drops.
INLINE State recentred(State state) {
    const realv origin = same_in_each_output(state.of[ORIGIN]);
    state.of[ORIGIN] = same_in_each_output(origin + state.of[OFFSET]);
    state.of[OFFSET] -= state.of[ORIGIN] - origin;
    return state;
}

// A state that has just taken in an element. Recentring lengthens the chain of dependent operations, which a CPU
// cannot hide, and ACROSS it is a third of the arithmetic. Once for each doubling of the count is enough.
INLINE State recentred_if_due(State state) {
    const bool is_power_of_two = as_uint(first_lane(state.of[COUNT])) << 9 == 0;
    return !(DEVICE_CPU || ACROSS) || is_power_of_two ? recentred(state) : state;
}

INLINE realv from_origin(State state, realv x) { return x - same_in_each_output(state.of[ORIGIN]); }

// Keeps the origin.
INLINE State absorb_moments(State state, realv x) {
    const realv count = same_in_each_lane(state.of[COUNT] + 1.0f), step = from_origin(state, x) - state.of[OFFSET];
    state.of[COUNT] = count;
    state.of[OFFSET] += step * reciprocal_of(count);
    state.of[SQUARES] += step * (from_origin(state, x) - state.of[OFFSET]);
    return state;
}

// b's part of the elements. Division may be inexact, and merging into an empty state must change nothing.
INLINE realv share_of(State a, State b) {
    return same_in_each_lane(a.of[COUNT] == 0.0f ? (realv)1.0f : b.of[COUNT] / (a.of[COUNT] + b.of[COUNT]));
}

// a's origin, unless it has none yet.
INLINE realv merged_origin(State a, State b) {
    return same_in_each_output(a.of[COUNT] == 0.0f ? b.of[ORIGIN] : a.of[ORIGIN]);
}

// b's mean less a's. An empty a has b's origin.
INLINE realv mean_difference(State a, State b) {
    return (same_in_each_output(b.of[ORIGIN]) - merged_origin(a, b)) + (b.of[OFFSET] - a.of[OFFSET]);
}

INLINE State merge_moments(State a, State b) {
    const realv step = mean_difference(a, b), shift = step * share_of(a, b), count = same_in_each_lane(a.of[COUNT]);
    a.of[SQUARES] += b.of[SQUARES] + shift * count * step;
    a.of[ORIGIN] = merged_origin(a, b);
    a.of[OFFSET] += shift;
    a.of[COUNT] = same_in_each_lane(count + b.of[COUNT]);
    return recentred(a);
}
#endif

INLINE realv inverse_deviation(realv variance, float epsilon) { return 1.0f / sqrt(variance + epsilon); }
