#include "child.h"
#include "special.h"

enum { A, B, C };

typedef struct {
    Memory mem;
    size_t offset, ld, stride;
} Matrix;

// The arguments of one call.
typedef struct {
    miopenDataType_t type;
    bool column_major, transposed[3];
    size_t m, n, k, batch;
    float alpha, beta;
    Matrix of[3];
} Product;

static miopenStatus_t gemm(Product p) {
    const Matrix a = p.of[A], b = p.of[B], c = p.of[C];
    return miopenExtGemm(handle, p.type, p.column_major, p.transposed[A], p.transposed[B], p.m, p.n, p.k, p.alpha,
                         a.mem, a.offset, a.ld, a.stride, b.mem, b.offset, b.ld, b.stride, p.beta, c.mem, c.offset,
                         c.ld, c.stride, p.batch);
}

static size_t rows_of(const Product *p, int which) { return which == B ? p->k : p->m; }
static size_t columns_of(const Product *p, int which) { return which == A ? p->k : p->n; }
static bool by_columns(const Product *p, int which) { return p->column_major != p->transposed[which]; }

static size_t index_of(const Product *p, int which, size_t number, size_t row, size_t column) {
    const Matrix *m = &p->of[which];
    return m->offset + number * m->stride + (by_columns(p, which) ? column * m->ld + row : row * m->ld + column);
}

#define EACH_ELEMENT(p, which)                               \
    for (size_t number = 0; number < (p)->batch; number++)   \
        for (size_t row = 0; row < rows_of(p, which); row++) \
            for (size_t column = 0; column < columns_of(p, which); column++)

// `gap` unused elements come before the first matrix, and after each line and each matrix.
static Product laid_out(Product p, size_t gap) {
    for (int which = A; which <= C; which++) {
        const size_t rows = rows_of(&p, which), columns = columns_of(&p, which);
        const size_t ld = (by_columns(&p, which) ? rows : columns) + gap;
        p.of[which] = (Matrix){NULL, gap, ld, (by_columns(&p, which) ? columns : rows) * ld + gap};
    }
    return p;
}

// A buffer that ends with its last matrix. What must not be read is NaN; what must not be written is a number.
static Tensor *make_operand(Product *p, int which, bool integers) {
    const size_t rows = rows_of(p, which), columns = columns_of(p, which);
    const size_t size = rows && columns && p->batch ? index_of(p, which, p->batch - 1, rows - 1, columns - 1) + 1 : 0;
    Tensor *tensor = tensor_make(p->type, (Shape)SHAPE((int)size), PACKED);
    for (size_t i = 0; which == C && i < size; i++) tensor->values[i] = 77;
    const bool is_read = (which == C ? p->beta : p->alpha) != 0;
    EACH_ELEMENT(p, which)
        tensor->values[index_of(p, which, number, row, column)] = !is_read   ? NAN
                                                                  : integers ? random_int(-3, 3)
                                                                             : random_uniform(-2, 2);
    p->of[which].mem = tensor->mem;
    return tensor_upload(tensor);
}

static Expected *reference(const Product *p, const Tensor *a, const Tensor *b, const Tensor *c, bool is_exact) {
    Expected *want = expected_make(c);
    for (size_t i = 0; i < c->count; i++) want[i].value = c->values[i];
    EACH_ELEMENT(p, C) {
        Expected *result = &want[index_of(p, C, number, row, column)];
        double sum = p->beta == 0 ? 0 : p->beta * result->value, size = fabs(sum);
        for (size_t i = 0; p->alpha != 0 && i < p->k; i++) {
            const double term =
                p->alpha * a->values[index_of(p, A, number, row, i)] * b->values[index_of(p, B, number, i, column)];
            sum += term, size += fabs(term);
        }
        // One rounding for each term and factor, doubled because tensor cores truncate.
        *result = (Expected){sum, is_exact ? 0 : 2 * (double)(p->k + 3) * FLOAT_EPSILON * size};
    }
    return want;
}

// Small integers, whose sums are exact in any order; then real numbers, which show a loss of precision.
static void check_product(Product p) {
    for (int integers = 1; integers >= 0; integers--) {
        const void *scope = test_scope();
        Tensor *a = make_operand(&p, A, integers), *b = make_operand(&p, B, integers);
        if (!integers) with_special(a), sometimes_special(b);
        const Tensor *c = make_operand(&p, C, integers);
        if (CHECK_OK(gemm(p))) CHECK_TENSOR(c, reference(&p, a, b, c, integers));
        CHECK_UNCHANGED(a);
        CHECK_UNCHANGED(b);
        end_test_scope(scope);
    }
}

static Product plain(size_t m, size_t n, size_t k, size_t batch) {
    return (Product){.type = miopenFloat, .m = m, .n = n, .k = k, .batch = batch, .alpha = 0.5f, .beta = 2};
}

static void every_order_and_transpose(void) {
    for (int bits = 0; bits < 8; bits++) {
        Product p = plain(37, 29, 19, 2);
        p.column_major = bits & 1, p.transposed[A] = bits & 2, p.transposed[B] = bits & 4;
        test_case("column-major %d, transposes %d %d", p.column_major, p.transposed[A], p.transposed[B]);
        check_product(laid_out(p, 3));
    }
}

static void shapes_and_types(void) {
    static const struct {
        const char *why;
        miopenDataType_t type;
        size_t m, n, k, batch, gap;
        bool transposes_b;
    } cases[] = {
        {"one element", miopenFloat, 1, 1, 1, 1, 0, false},
        {"several tiles, aligned for vectors", miopenFloat, 264, 136, 72, 1, 8, false},
        {"aligned but for the offsets and strides", miopenFloat, 32, 32, 16, 3, 1, false},
        {"a matrix times a vector", miopenFloat, 131, 1, 45, 1, 0, false},
        {"a depth that is split", miopenFloat, 5, 7, 20011, 1, 2, true},
        {"half, odd", miopenHalf, 37, 29, 19, 2, 3, false},
        {"half, aligned", miopenHalf, 136, 72, 96, 2, 8, true},
        {"bfloat16, odd and split", miopenBFloat16, 5, 7, 20011, 1, 1, false},
        {"no depth only scales", miopenFloat, 37, 29, 0, 2, 3, false},
        {"no rows", miopenFloat, 0, 5, 3, 1, 0, false},
        {"no columns", miopenFloat, 5, 0, 3, 1, 0, false},
        {"no products", miopenFloat, 5, 4, 3, 0, 0, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Product p = plain(cases[i].m, cases[i].n, cases[i].k, cases[i].batch);
        p.type = cases[i].type, p.transposed[B] = cases[i].transposes_b;
        test_case("%s", cases[i].why);
        check_product(laid_out(p, cases[i].gap));
        test_case("%s, over NaN", cases[i].why);
        p.alpha = 1, p.beta = 0;
        check_product(laid_out(p, cases[i].gap));
    }
}

static Product usual(void) { return laid_out(plain(37, 29, 19, 2), 3); }

static void alpha_0_reads_no_input(void) {
    Product p = usual();
    p.alpha = 0;
    check_product(p);
}

static void unusual_strides(void) {
    Product p = usual();
    test_case("one A for the whole batch");
    p.of[A].stride = 0;
    check_product(p);

    test_case("outputs side by side");
    p = usual();
    p.of[C].stride = p.n, p.of[C].ld = p.batch * p.n;
    check_product(p);

    test_case("a single product ignores its strides");
    p = usual();
    p.batch = 1, p.of[A].stride = SIZE_MAX, p.of[C].stride = 0;
    check_product(p);
}

static void a_batch_too_long_for_one_launch(void) {
    Product p = laid_out(plain(1, 1, 0, (1 << 22) + 3), 0);
    const Tensor *c = make_operand(&p, C, true);
    CHECK_OK(gemm(p));
    CHECK_TENSOR(c, reference(&p, NULL, NULL, c, true));
}

// As in a blocked factorisation, which updates one part of a matrix from others.
static void parts_of_one_buffer(void) {
    Product p = plain(37, 29, 19, 1);
    enum { LD = 19 + 29 + 1 };
    const Tensor *whole = tensor_random_integers(tensor_make(p.type, (Shape)SHAPE((19 + 37) * LD), PACKED), -3, 3);
    const size_t offsets[] = {19 * LD, 19, 19 * LD + 19};
    for (int which = A; which <= C; which++) p.of[which] = (Matrix){whole->mem, offsets[which], LD, 0};
    CHECK_OK(gemm(p));
    CHECK_TENSOR(whole, reference(&p, whole, whole, whole, true));
}

static void refusals(void) {
    use_known_sizes();
    Product good = usual(), p;
    const Tensor *operands[3];
    for (int which = A; which <= C; which++) operands[which] = make_operand(&good, which, true);
#define REFUSED(change, argument) (p = good, change, test_case(#change), CHECK_REFUSED(gemm(p), argument))
    REFUSED(p.type = miopenDouble, "dataType");
    REFUSED(p.type = (miopenDataType_t)99, "dataType");
    REFUSED(p.m = (1u << 31) - (1u << 24), "m");
    REFUSED(p.n = SIZE_MAX, "n");
    REFUSED(p.k = SIZE_MAX, "k");
    REFUSED(p.batch = SIZE_MAX, "batchCount");
    REFUSED(p.column_major = true, "lda");
    REFUSED(p.of[C].stride = 0, "cStride");
    REFUSED(p.of[C].stride = p.n, "cStride");
    REFUSED(p.of[C].stride = (p.m - 1) * p.of[C].ld + p.n - 1, "cStride");
    REFUSED(p.of[A].mem = p.of[C].mem, "c");
    REFUSED(p.of[B].mem = p.of[C].mem, "c");
    static const char *const names[3][4] = {
        {"a", "aOffset", "lda", "aStride"}, {"b", "bOffset", "ldb", "bStride"}, {"c", "cOffset", "ldc", "cStride"}};
    for (int which = A; which <= C; which++) {
        REFUSED(p.of[which].mem = NULL, names[which][0]);
        REFUSED(p.of[which].offset++, names[which][0]);
        REFUSED(p.of[which].offset = SIZE_MAX, names[which][1]);
        REFUSED(p.of[which].ld = columns_of(&p, which) - 1, names[which][2]);
        REFUSED(p.of[which].ld = SIZE_MAX / 2 + 1, names[which][2]);
        REFUSED(p.of[which].stride = SIZE_MAX / 4 + 1, names[which][3]);
    }
    const miopenHandle_t own = handle;
    REFUSED(handle = NULL, "handle");
    handle = own;
    for (int which = A; which <= C; which++) CHECK_UNCHANGED(operands[which]);
}

static void random_product(void) {
    Product p = {.type = draw_float_type(), .column_major = draw_flag("column_major", 2)};
    p.transposed[A] = draw_flag("transA", 2), p.transposed[B] = draw_flag("transB", 2);
    p.m = (size_t)draw_length("m", 300), p.n = (size_t)draw_length("n", 300), p.batch = (size_t)draw_length("batch", 3);
    p.k = (size_t)draw_length("k", p.m * p.n < 400 ? 10000 : 200);
    const bool blends = draw_flag("blends", 2);
    p.alpha = blends ? 0.5f : 1, p.beta = blends ? 2 : 0;
    const Product bare = p;
    for (int which = A; which <= C; which++) {
        p.of[which] = laid_out(bare, draw_flag("gapped", 2) ? (size_t)draw_length("gap", 16) : 0).of[which];
        if (draw_flag("moved", 3)) p.of[which].offset += (size_t)draw_length("offset", 100);
        if (which != C && draw_flag("shared", 6)) p.of[which].stride = 0;
    }
    drawn();
    check_product(p);
}

static void random_problems(void) { check_random_problems(3, random_product); }

// All that a product must not read is NaN: the offsets, the gaps, and with alpha 0 both inputs.
static void is_scanned(void) {
    Product p = usual();
    check_product(p);
    alpha_0_reads_no_input();
    static const char *const MESSAGES[] = {"input a holds Inf", "input b holds Inf", "output c holds Inf"};
    for (int spoilt = A; spoilt <= C; spoilt++) {
        for (int which = A; which <= C; which++) {
            Tensor *operand = make_operand(&p, which, true);
            if (which == spoilt) operand->values[operand->count - 1] = INFINITY;
            tensor_upload(operand);
        }
        CHECK_STATUS(gemm(p), miopenStatusInternalError);
        CHECK_COUNT(miopenExtGetLastError(), MESSAGES[spoilt], 1);
    }
}

static void numerics_are_checked(void) { CHECK_PASSED(RUN_CHILD("is_scanned", "MIOPEN_CHECK_NUMERICS=4")); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }
static void shapes_and_types_with_special_values(void) { for_each_special(shapes_and_types); }

static const Test CHILDREN[] = {TEST(is_scanned)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(every_order_and_transpose), TEST(shapes_and_types), TEST(alpha_0_reads_no_input),
                        TEST(unusual_strides), TEST(a_batch_too_long_for_one_launch), TEST(parts_of_one_buffer),
                        TEST(refusals), TEST(random_problems), TEST(numerics_are_checked),
                        TEST(random_problems_with_special_values), TEST(shapes_and_types_with_special_values))
