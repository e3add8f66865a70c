// Gradient scaling. On scaling.h and elementwise.h. Compile time: DATA.
KERNEL(GROUP_SIZE) find_non_finite(TensorIterator iterator, BUFFER_OFFSET(x), BUFFER_OFFSET(found)) {
    FOR_EACH_VECTOR(iterator, at) {
        // any() tests sign bits, and a scalar's true is 1.
        if (any(-(!isfinite(READ(DATA, x, 0, at)) & 1))) *AT(FLAG, found) = 1;
    }
}

KERNEL(1)
update_scale(BUFFER_OFFSET(scale), BUFFER_OFFSET(tracker), BUFFER_OFFSET(found), float growth, float backoff,
             int interval) {
    const float scale = *AT(float, scale);
    const int good_steps = IS_SET(found) ? 0 : *AT(int, tracker) + 1;
    const bool grows = good_steps >= interval;
    *AT(float, scale) = IS_SET(found) ? scale * backoff : grows && isfinite(scale * growth) ? scale * growth : scale;
    *AT(int, tracker) = grows ? 0 : good_steps;
    *AT(FLAG, found) = 0;
}
