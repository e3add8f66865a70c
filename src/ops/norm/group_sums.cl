// Sums over each channel of each image, which read memory in order whatever the layout. Forward they are x's moments,
// and backward those of dz and of dz * (x - mean). Compile time: BACKWARD, and those of reduction.h and activation.h.
struct Arguments {
    Norm norm;
    Activation activation;
};

struct Constants {
    realv origin, gain, shift;
};

INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {
#if BACKWARD
    Lanes origin = {(realv)0}, gain = origin, shift = origin;
    EACH_LANE(i, coordinate->lanes) {
        const index_t index = coordinate->at.of[KEPT_TENSORS] + i * coordinate->lane_strides.of[KEPT_TENSORS];
        origin.lane[i] = mean_at(&arguments->norm, index);
        gain.lane[i] = rstd_at(&arguments->norm, index) * weight_at(&arguments->norm, index);
        shift.lane[i] = bias_at(&arguments->norm, index);
    }
    *constants = ACROSS ? (Constants){origin.all, gain.all, shift.all}
                        : (Constants){(realv)origin.lane[0], (realv)gain.lane[0], (realv)shift.lane[0]};
#endif
}

#if BACKWARD
INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    const realv centred = element.of[0] - constants->origin, z = centred * constants->gain + constants->shift;
    const realv y = ACTIVATE(realv, arguments->activation, z);
    const realv dz = GRADIENT(realv, arguments->activation, z, y, element.of[1]);
    return (State){{state.of[0] + dz, state.of[1] + dz * centred}};
}

INLINE State merge(State a, State b, const Arguments *arguments) {
    return (State){{a.of[0] + b.of[0], a.of[1] + b.of[1]}};
}
#else
INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    return recentred_if_due(absorb_moments(state, element.of[0]));
}

INLINE State merge(State a, State b, const Arguments *arguments) { return merge_moments(a, b); }
#endif

INLINE void finish(Constants *constants, State state, const Arguments *a, const Coordinate *coordinate, bool writes) {
    UNROLL for (int f = 0; f < FIELDS; f++)
        if (writes) blend_kept(state.of[f], 1.0f, 0.0f, ARRAY(&a->norm, SUMS) + f * a->norm.s.batch * a->norm.s.channels.value, coordinate);
}

KERNEL(GROUP_SIZE) group_norm_sums(REDUCTION_PARAMETERS, NORM_PARAMETERS, Activation activation) {
    const Arguments arguments = {NORM, activation};
    REDUCE(arguments);
}
