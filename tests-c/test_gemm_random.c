// Random products and the check of numerics, through the reference and the case runner of test_gemm.c.
#include "child.h"
#include "draw.h"

#define main fixed_cases
#include "test_gemm.c"
#undef main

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

static const Test CHILDREN[] = {TEST(is_scanned)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(random_problems), TEST(numerics_are_checked))
