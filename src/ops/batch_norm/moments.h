// Mean and variance by Welford's update and Chan's merge, which do not cancel when the mean is large.
enum { COUNT, MEAN, SQUARES };  // a State's first fields; SQUARES is the sum of (x - MEAN)^2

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

INLINE State absorb_moments(State state, realv x) {
    const realv count = same_in_each_lane(state.of[COUNT] + 1.0f), step = x - state.of[MEAN];
    state.of[COUNT] = count;
    state.of[MEAN] += step * reciprocal_of(count);
    state.of[SQUARES] += step * (x - state.of[MEAN]);
    return state;
}

// b's part of the elements. Division may be inexact, and merging into an empty state must change nothing.
INLINE realv share_of(State a, State b) {
    return same_in_each_lane(a.of[COUNT] == 0.0f ? (realv)1.0f : b.of[COUNT] / (a.of[COUNT] + b.of[COUNT]));
}

INLINE State merge_moments(State a, State b) {
    const realv step = b.of[MEAN] - a.of[MEAN], shift = step * share_of(a, b), count = same_in_each_lane(a.of[COUNT]);
    a.of[SQUARES] += b.of[SQUARES] + shift * (step * count);
    a.of[MEAN] += shift;
    a.of[COUNT] = same_in_each_lane(count + b.of[COUNT]);
    return a;
}
#endif

INLINE realv inverse_deviation(realv variance, float epsilon) { return 1.0f / sqrt(variance + epsilon); }
