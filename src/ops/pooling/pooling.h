// What the pooling kernels share. The image is x or dx, and the pooled tensor y or dy.
// An item is a vector of channels, or with COLUMN_LANES of columns, in one row of the output or in a strip of several.
// Compile time: DATA, BACKWARD, MAXIMUM (else an average), INDEXED, INDEX_TYPE, BLENDS (else alpha is 1 and beta 0),
// VEC, COLUMN_LANES, GROUP_SIZE and INDEX_64.
typedef STORAGE(DATA) data_t;
typedef FLOATS(VEC) floatv;
#if VEC == 1 && INDEX_64
#define POSITION_TYPE long
#else
#define POSITION_TYPE int
#endif
typedef VECTOR(POSITION_TYPE, VEC) positionv;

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
    Divisor modes[6];  // of an item's number, the fastest first; NEIGHBOURS, BLOCKS and PLANES all count channels
    Divisor stride[3];
    long window[3], pad[3], image_lengths[3], pooled_lengths[3], index_steps[3];
    Strides image, pooled, indices;
    uint counts_in_image, counts_padding;
} Geometry;

// Unsigned, so that the compiler adds offsets up in this width and not in a pointer's.
#if INDEX_64
typedef ulong offset_t;
#else
typedef uint offset_t;
#endif

typedef struct {
    global data_t *image, *pooled;
    global INDEX_TYPE *indices;
    offset_t image_start, pooled_start, indices_start;  // of the item's first channel
    index_t of[3];
} Item;

INLINE void pool_item(const Geometry *g, Item item, float alpha, float beta);

#define OFFSET(name, d, h, w)                                                            \
    (item.name##_start + (d) * (offset_t)g->name.of[D] + (h) * (offset_t)g->name.of[H] + \
     (w) * (COLUMN_LANES ? 1 : (offset_t)g->name.of[W]))
#define ELEMENT(name, d, h, w) (item.name + OFFSET(name, d, h, w))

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

// An index is the sum of one term for each axis: the position in the image or the window, times this step.
INLINE index_t index_step(const Geometry *g, int axis) { return (index_t)g->index_steps[axis]; }

// Each lane's index of its window's first position, in two dimensions.
INLINE positionv first_indices(const Geometry *g, index_t row, index_t column) {
    const index_t first = window_start(g, H, row) * index_step(g, H) + window_start(g, W, column);
    POSITION_TYPE lanes[VEC];
    UNROLL for (int lane = 0; lane < VEC; lane++)
        lanes[lane] = g->counts_in_image ? first + (COLUMN_LANES ? 2 * lane : 0) : 0;
    return VLOAD(VEC, lanes);
}

#if COLUMN_LANES
INLINE positionv load_indices(const Geometry *g, Item item, offset_t at) {
    return VECTOR(JOIN(convert_, POSITION_TYPE), VEC)(LOAD_RAW(INDEX_TYPE, VEC, item.indices + at));
}

INLINE void store_indices(const Geometry *g, Item item, offset_t at, positionv value) {
    STORE_RAW(INDEX_TYPE, VEC, VECTOR(JOIN(convert_, INDEX_TYPE), VEC)(value), item.indices + at);
}
#else
INLINE positionv load_indices(const Geometry *g, Item item, offset_t at) {
    POSITION_TYPE lanes[VEC];
    UNROLL for (int lane = 0; lane < VEC; lane++) lanes[lane] = item.indices[at + lane * (offset_t)g->indices.c];
    return VLOAD(VEC, lanes);
}

INLINE void store_indices(const Geometry *g, Item item, offset_t at, positionv value) {
    POSITION_TYPE lanes[VEC];
    VSTORE(VEC, value, lanes);
    UNROLL for (int lane = 0; lane < VEC; lane++) item.indices[at + lane * (offset_t)g->indices.c] = lanes[lane];
}
#endif

// Takes in the next element of a window. Of equal values the first wins, and of NaNs the last, as in PyTorch.
INLINE void keep_larger(floatv *largest, positionv *index, floatv x, positionv x_index) {
#if DEVICE_PTX >= 80 && !INDEXED
    float kept[VEC], next[VEC];
    VSTORE(VEC, *largest, kept);
    VSTORE(VEC, x, next);
    UNROLL for (int lane = 0; lane < VEC; lane++) asm("max.NaN.f32 %0, %0, %1;" : "+f"(kept[lane]) : "f"(next[lane]));
    *largest = VLOAD(VEC, kept);
#else
    const VECTOR(int, VEC) wins = (x > *largest) | (x != x);
    *index = wins ? x_index : *index;
    *largest = wins ? x : *largest;
#endif
}

INLINE void store_maximum(const Geometry *g, Item item, floatv largest, positionv index, float alpha, float beta) {
    BLEND(DATA, VEC, largest, alpha, beta, ELEMENT(pooled, item.of[D], item.of[H], item.of[W]));
    if (INDEXED) store_indices(g, item, OFFSET(indices, item.of[D], item.of[H], item.of[W]), index);
}

INLINE void store_average(const Geometry *g, Item item, floatv sum, float alpha, float beta) {
    const floatv y = sum / (counted(g, D, item.of[D]) * counted(g, H, item.of[H]) * counted_columns(g, item.of[W]));
    BLEND(DATA, VEC, y, alpha, beta, ELEMENT(pooled, item.of[D], item.of[H], item.of[W]));
}

INLINE Item at_channel(const Geometry *g, Item item, index_t n, index_t c) {
    item.image_start += n * (index_t)g->image.n + c * (index_t)g->image.c;
    item.pooled_start += n * (index_t)g->pooled.n + c * (index_t)g->pooled.c;
    item.indices_start += n * (index_t)g->indices.n + c * (index_t)g->indices.c;
    return item;
}

// `row` holds the modes from BLOCKS on, and then the position in the batch.
INLINE Item at_row(const Geometry *g, Item item, index_t row, index_t neighbour) {
    const index_t block = COLUMN_LANES ? 0 : divmod(&row, g->modes[BLOCKS]);
    item.of[H] = divmod(&row, g->modes[STRIPS]);
#ifndef WINDOW
    item.of[D] = divmod(&row, g->modes[SLICES]);
#endif
    const index_t plane = divmod(&row, g->modes[PLANES]);
    const index_t vector = plane + block * (index_t)g->modes[NEIGHBOURS].value + neighbour;
    return at_channel(g, item, row, COLUMN_LANES ? plane : vector * VEC);
}

KERNEL(GROUP_SIZE) pool(Geometry g, global data_t *image, global data_t *pooled, global INDEX_TYPE *indices,
                        float alpha, float beta) {
    if (!BLENDS) alpha = 1.0f, beta = 0.0f;
    const Item origin = {image, pooled, indices, 0, 0, 0, {0, 0, 0}};
    const int item_columns = COLUMN_LANES ? VEC : 1;
#if DEVICE_CPU
    const index_t first = (index_t)(GLOBAL_ID * g.run), end = (index_t)min(first + g.run, g.count);
    for (index_t row = first; row < end; row++) {
        Item item = at_row(&g, origin, row, 0);
        for (; item.of[W] < (index_t)g.modes[COLUMNS].value * item_columns; item.of[W] += item_columns)
            for (index_t neighbour = 0; neighbour < (COLUMN_LANES ? 1 : g.modes[NEIGHBOURS].value); neighbour++)
                pool_item(&g, at_channel(&g, item, 0, neighbour * VEC), alpha, beta);
    }
#else
    index_t number = (index_t)GLOBAL_ID;
    if (number >= (index_t)g.count) return;
    const index_t neighbour = COLUMN_LANES ? 0 : divmod(&number, g.modes[NEIGHBOURS]);
    const index_t column = divmod(&number, g.modes[COLUMNS]);
    Item item = at_row(&g, origin, number, neighbour);
    item.of[W] = column * item_columns;
    pool_item(&g, item, alpha, beta);
#endif
}
