#include "tensor.h"

static void relu_forward(void) {
    miopenActivationDescriptor_t relu;
    CHECK_OK(miopenCreateActivationDescriptor(&relu));
    CHECK_OK(miopenSetActivationDescriptor(relu, miopenActivationRELU, 0, 0, 0));
    EACH(miopenDataType_t, type, FLOAT_TYPES) {
        for (Arrangement arrangement = PACKED; arrangement <= GAPPED; arrangement++) {
            test_case("%s, arrangement %d", type_name(*type), arrangement);
            const Shape shape = SHAPE(2, 3, 5, 8);
            const Tensor *x = tensor_random(tensor_make(*type, shape, PACKED), -2, 2);
            const Tensor *y = tensor_random(tensor_make(*type, shape, arrangement), -2, 2);
            const float alpha = 0.5f, beta = 2;
            Expected *want = expected_make(y);
            for (size_t i = 0; i < y->count; i++) want[i].value = fmax(x->values[i], 0);
            CHECK_OK(miopenActivationForward(handle, relu, &alpha, x->desc, x->mem, &beta, y->desc, y->mem));
            CHECK_TENSOR(y, expected_blend(want, y, alpha, beta));
            CHECK_REFUSED(miopenActivationForward(handle, relu, &alpha, x->desc, NULL, &beta, y->desc, y->mem), "x");
        }
    }
    CHECK_OK(miopenDestroyActivationDescriptor(relu));
}

TEST_MAIN(TEST(relu_forward))
