// What the pooling kernels share. The image is x or dx, and the pooled tensor y or dy.
// An item is a vector of channels, or with COLUMN_LANES of columns, in one row of the output or in a strip of several.
// Compile time: DATA, BACKWARD, MAXIMUM (else an average), INDEXED, INDEX_TYPE, VEC, COLUMN_LANES, GROUP_SIZE, INDEX_64.
typedef STORAGE(DATA) data_t;
typedef FLOATS(VEC) floatv;
#if VEC == 1
typedef index_t position_t;
typedef index_t positionv;
#else
typedef int position_t;
typedef VECTOR(int, VEC) positionv;
#endif

#define LOWEST_f32 (-FLT_MAX)
#define LOWEST_f16 (-65504.0f)
#define LOWEST_bf16 (-0x1.fep127f)

enum { D, H, W };
enum { NEIGHBOURS, COLUMNS, BLOCKS, STRIPS, SLICES, PLANES };

typedef struct {
    long n, c, of[3];
} Strides;

typedef struct {
    long count, run;
    Divisor digits[6];  // of an item's number, the fastest first; NEIGHBOURS, BLOCKS and PLANES all count channels
    Divisor stride[3];
    long window[3], pad[3], image_lengths[3], pooled_lengths[3];
    Strides image, pooled, indices;
    uint counts_in_image, counts_padding;
} Geometry;

// The pointers are at the item's first channel.
typedef struct {
    global data_t *image, *pooled;
    global INDEX_TYPE *indices;
    index_t of[3];
} Item;

INLINE void pool_item(const Geometry *g, Item item, float alpha, float beta);

#define OFFSET(strides, d, h, w) \
    ((d) * (index_t)(strides).of[D] + (h) * (index_t)(strides).of[H] + (w) * (index_t)(strides).of[W])

INLINE index_t window_start(const Geometry *g, int axis, index_t output) {
    return output * (index_t)g->stride[axis].value - (index_t)g->pad[axis];
}

// How many of a window's positions along this axis count in an average.
INLINE float counted(const Geometry *g, int axis, index_t output) {
    const index_t start = window_start(g, axis, output), window = (index_t)g->window[axis];
    const index_t inside = min(start + window, (index_t)g->image_lengths[axis]) - max(start, (index_t)0);
    return (float)(g->counts_padding ? window : max(inside, (index_t)1));
}

INLINE floatv counted_columns(const Geometry *g, index_t column) {
    float lanes[VEC];
    UNROLL for (int lane = 0; lane < VEC; lane++) lanes[lane] = counted(g, W, column + (COLUMN_LANES ? lane : 0));
    return VLOAD(VEC, lanes);
}

// An index is the sum of one term for each axis: the position in the image or the window, times a step.
INLINE index_t index_step(const Geometry *g, int axis) {
    const index_t columns = (index_t)(g->counts_in_image ? g->image_lengths[W] : g->window[W]);
    const index_t rows = (index_t)(g->counts_in_image ? g->image_lengths[H] : g->window[H]);
    return axis == W ? 1 : axis == H ? columns : rows * columns;
}

// Each lane's index of its window's first position, in two dimensions.
INLINE positionv first_indices(const Geometry *g, index_t row, index_t column) {
    const index_t first = window_start(g, H, row) * index_step(g, H) + window_start(g, W, column);
    position_t lanes[VEC];
    UNROLL for (int lane = 0; lane < VEC; lane++)
        lanes[lane] = g->counts_in_image ? first + (COLUMN_LANES ? 2 * lane : 0) : 0;
    return VLOAD(VEC, lanes);
}

#if VEC == 1
INLINE positionv load_indices(const Geometry *g, global const INDEX_TYPE *indices) { return (index_t)*indices; }
INLINE void store_indices(const Geometry *g, positionv value, global INDEX_TYPE *indices) { *indices = value; }
#elif COLUMN_LANES
INLINE positionv load_indices(const Geometry *g, global const INDEX_TYPE *indices) {
    return VECTOR(convert_int, VEC)(LOAD_RAW(INDEX_TYPE, VEC, indices));
}

INLINE void store_indices(const Geometry *g, positionv value, global INDEX_TYPE *indices) {
    STORE_RAW(INDEX_TYPE, VEC, VECTOR(JOIN(convert_, INDEX_TYPE), VEC)(value), indices);
}
#else
INLINE positionv load_indices(const Geometry *g, global const INDEX_TYPE *indices) {
    int lanes[VEC];
    UNROLL for (int lane = 0; lane < VEC; lane++) lanes[lane] = (int)indices[lane * (index_t)g->indices.c];
    return VLOAD(VEC, lanes);
}

INLINE void store_indices(const Geometry *g, positionv value, global INDEX_TYPE *indices) {
    int lanes[VEC];
    VSTORE(VEC, value, lanes);
    UNROLL for (int lane = 0; lane < VEC; lane++) indices[lane * (index_t)g->indices.c] = lanes[lane];
}
#endif

// `largest` is NaN if the window held no number.
INLINE void store_maximum(const Geometry *g, Item item, floatv largest, positionv index, float alpha, float beta) {
    const floatv y = largest == largest ? largest : (floatv)JOIN(LOWEST_, DATA);
    BLEND(DATA, VEC, y, alpha, beta, item.pooled + OFFSET(g->pooled, item.of[D], item.of[H], item.of[W]));
    if (!INDEXED) return;
    index = largest == largest ? index : (positionv)0;
    store_indices(g, index, item.indices + OFFSET(g->indices, item.of[D], item.of[H], item.of[W]));
}

INLINE void store_average(const Geometry *g, Item item, floatv sum, float alpha, float beta) {
    const floatv y = sum / (counted(g, D, item.of[D]) * counted(g, H, item.of[H]) * counted_columns(g, item.of[W]));
    BLEND(DATA, VEC, y, alpha, beta, item.pooled + OFFSET(g->pooled, item.of[D], item.of[H], item.of[W]));
}

INLINE Item at_channel(const Geometry *g, Item item, index_t n, index_t c) {
    item.image += n * (index_t)g->image.n + c * (index_t)g->image.c;
    item.pooled += n * (index_t)g->pooled.n + c * (index_t)g->pooled.c;
    if (INDEXED) item.indices += n * (index_t)g->indices.n + c * (index_t)g->indices.c;
    return item;
}

// `row` holds the digits from BLOCKS on, and then the position in the batch.
INLINE Item at_row(const Geometry *g, Item item, index_t row, index_t neighbour) {
    const index_t block = COLUMN_LANES ? 0 : take_digit(&row, g->digits[BLOCKS]);
    item.of[H] = take_digit(&row, g->digits[STRIPS]);
#ifndef WINDOW
    item.of[D] = take_digit(&row, g->digits[SLICES]);
#endif
    const index_t plane = take_digit(&row, g->digits[PLANES]);
    const index_t vector = plane + block * (index_t)g->digits[NEIGHBOURS].value + neighbour;
    return at_channel(g, item, row, COLUMN_LANES ? plane : vector * VEC);
}

KERNEL(GROUP_SIZE) pool(Geometry g, global data_t *image, global data_t *pooled, global INDEX_TYPE *indices, float alpha,
                        float beta) {
    const Item origin = {image, pooled, indices, {0, 0, 0}};
    const int item_columns = COLUMN_LANES ? VEC : 1;
#if DEVICE_CPU
    const index_t first = (index_t)(get_global_id(0) * g.run), end = (index_t)min(first + g.run, g.count);
    for (index_t row = first; row < end; row++) {
        Item item = at_row(&g, origin, row, 0);
        for (; item.of[W] < (index_t)g.digits[COLUMNS].value * item_columns; item.of[W] += item_columns)
            for (index_t neighbour = 0; neighbour < (COLUMN_LANES ? 1 : g.digits[NEIGHBOURS].value); neighbour++)
                pool_item(&g, at_channel(&g, item, 0, neighbour * VEC), alpha, beta);
    }
#else
    index_t number = (index_t)get_global_id(0);
    if (number >= (index_t)g.count) return;
    const index_t neighbour = COLUMN_LANES ? 0 : take_digit(&number, g.digits[NEIGHBOURS]);
    const index_t column = take_digit(&number, g.digits[COLUMNS]);
    Item item = at_row(&g, origin, number, neighbour);
    item.of[W] = column * item_columns;
    pool_item(&g, item, alpha, beta);
#endif
}
