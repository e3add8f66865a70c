// Pooling with a window, stride and padding that are known only at run time. An item is one position of the output.
#if !BACKWARD
INLINE void pool_item(const Geometry *g, Item item, float alpha, float beta) {
    index_t start[3], first[3], end[3], first_index = 0;
    bool is_empty = false;
    UNROLL for (int axis = D; axis <= W; axis++) {
        start[axis] = window_start(g, axis, item.of[axis]);
        first[axis] = max(start[axis], (index_t)0);
        end[axis] = min(start[axis] + (index_t)g->window[axis], (index_t)g->image_lengths[axis]);
        if (g->counts_in_image) start[axis] = 0;
        first_index += (first[axis] - start[axis]) * index_step(g, axis);
        is_empty |= first[axis] >= end[axis];
    }
    floatv result = !MAXIMUM ? 0.0f : is_empty ? JOIN(LOWEST_, DATA) : -INFINITY;
    positionv index = (POSITION_TYPE)(is_empty ? 0 : first_index);
    for (index_t d = first[D]; d < end[D]; d++) {
        for (index_t h = first[H]; h < end[H]; h++) {
            const index_t row = (d - start[D]) * index_step(g, D) + (h - start[H]) * index_step(g, H) - start[W];
            floatv row_sum = 0.0f;
            for (index_t w = first[W]; w < end[W]; w++) {
                const floatv x = LOAD(DATA, VEC, ELEMENT(image, d, h, w));
                if (MAXIMUM) keep_larger(&result, &index, x, (positionv)(row + w));
                else row_sum += x;
            }
            if (!MAXIMUM) result += row_sum;
        }
    }
    if (MAXIMUM) store_maximum(g, item, result, index, alpha, beta);
    else store_average(g, item, result, alpha, beta);
}
#else
INLINE void pool_item(const Geometry *g, Item item, float alpha, float beta) {
    // The windows that hold this position.
    index_t first[3], end[3];
    UNROLL for (int axis = D; axis <= W; axis++) {
        const index_t padded = item.of[axis] + (index_t)g->pad[axis], window = (index_t)g->window[axis];
        first[axis] = padded < window ? 0 : quotient(padded - window, g->stride[axis]) + 1;
        end[axis] = min(quotient(padded, g->stride[axis]) + 1, (index_t)g->pooled_lengths[axis]);
    }
    const index_t own = item.of[D] * index_step(g, D) + item.of[H] * index_step(g, H) + item.of[W];
    floatv dx = 0.0f;
    for (index_t d = first[D]; d < end[D]; d++) {
        for (index_t h = first[H]; h < end[H]; h++) {
            for (index_t w = first[W]; w < end[W]; w++) {
                const floatv dy = LOAD(DATA, VEC, ELEMENT(pooled, d, h, w));
#if MAXIMUM
                const index_t start = window_start(g, D, d) * index_step(g, D) +
                                      window_start(g, H, h) * index_step(g, H) + window_start(g, W, w);
                const positionv index = load_indices(g, item, OFFSET(indices, d, h, w));
                dx += index == (positionv)(g->counts_in_image ? own : own - start) ? dy : (floatv)0.0f;
#else
                dx += dy / (counted(g, D, d) * counted(g, H, h) * counted(g, W, w));
#endif
            }
        }
    }
    BLEND(DATA, VEC, dx, alpha, beta, ELEMENT(image, item.of[D], item.of[H], item.of[W]));
}
#endif
