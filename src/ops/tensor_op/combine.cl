// c = op(alpha1 * a, alpha2 * b) + beta * c, by itself or summed over rows of b.
// Compile time: DATA, and those of elementwise.h.
//   WIDE     the arithmetic is that of DATA, one element at a time
//   SUMMED   also B_DATA and C_DATA, since partial sums are wider than the tensors
enum { ADD, MUL, MIN, MAX, SECOND, CONSTANT };

#if WIDE
typedef STORAGE(DATA) real;
typedef real realv;
#define GET(T, name, i, at) AT(real, name)[at.of[i]]
#define PUT(T, at, value) (GET(T, c, 0, at) = beta == 0 ? (value) : (value) + beta * GET(T, c, 0, at))
#else
typedef float real;
typedef floatv realv;
#define GET READ
#define PUT(T, at, value) ACCUMULATE(T, c, at, value, beta)
#endif

INLINE realv combined(int op, real alpha1, realv a, real alpha2, realv b) {
    a *= alpha1, b *= alpha2;
    if (op == ADD) return a + b;
    if (op == MUL) return a * b;
    // If neither comparison holds, one is NaN, and so is the sum.
    if (op == MIN) return a < b ? a : a >= b ? b : a + b;
    if (op == MAX) return a > b ? a : a <= b ? b : a + b;
    return op == SECOND ? b : (realv)alpha2;
}

#if !SUMMED
KERNEL(GROUP_SIZE)
combine(TensorIterator iterator, BUFFER_OFFSET(c), BUFFER_OFFSET(a), BUFFER_OFFSET(b), int op, real alpha1, real alpha2,
        real beta) {
    FOR_EACH_VECTOR(iterator, at) {
        const realv result = combined(op, alpha1, GET(DATA, a, 1, at), alpha2, GET(DATA, b, 2, at));
        PUT(DATA, at, result);
    }
}
#else
// Each element of c sums up to `rows_each` of b's rows. The offset in the fourth tensor is the number of the first.
KERNEL(GROUP_SIZE)
combine_rows(TensorIterator iterator, BUFFER_OFFSET(c), BUFFER_OFFSET(a), BUFFER_OFFSET(b), BUFFER_OFFSET(first_row),
             long rows, long rows_each, long row_stride, int op, real alpha1, real alpha2, real beta) {
    FOR_EACH_VECTOR(iterator, at) {
        const realv a = GET(DATA, a, 1, at);
        const int count = (int)min(rows - at.of[3], rows_each);
        realv sum = 0;
        for (int row = 0; row < count; row++) {
            global uchar *row_buffer = b_buffer;
            const ulong row_offset = b_offset + row * row_stride * sizeof(STORAGE(B_DATA));
            sum += combined(op, alpha1, a, alpha2, GET(B_DATA, row, 2, at));
        }
        PUT(C_DATA, at, sum);
    }
}
#endif
