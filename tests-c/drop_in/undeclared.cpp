// A program that tests MIOpen's macros, and declares for itself what MIOpen exports without a header.
#include <miopen/miopen.h>
#include <miopen/version.h>

#include <cstdio>
#include <initializer_list>

#if !MIOPEN_API_VERSION_REDUCE_TENSOR || !MIOPEN_USE_GEMM || !MIOPEN_USE_RNE_BFLOAT16
#error a feature is not announced
#endif
#if MIOPEN_USE_ROCBLAS || MIOPEN_USE_MIOPENTENSILE || MIOPEN_BACKEND_HIP == MIOPEN_BACKEND_OPENCL || \
    MIOPEN_VERSION_TWEAK || MIOPEN_USE_MIOPENGEMM != MIOPEN_BACKEND_OPENCL
#error a feature is wrongly announced
#endif

MIOPEN_DECLARE_OBJECT(layer)
struct MIOPEN_NO_EXPORT Pooling : layer {};

extern "C" miopenStatus_t miopenHiddenSetConvolutionFindMode(miopenConvolutionDescriptor_t, int);
extern "C" miopenStatus_t miopenHiddenGetConvolutionFindMode(miopenConvolutionDescriptor_t, int *);
miopenStatus_t miopenGet4dTensorDescriptorLengths(miopenTensorDescriptor_t, int *, int *, int *, int *);
miopenStatus_t miopenGet4dTensorDescriptorStrides(miopenTensorDescriptor_t, int *, int *, int *, int *);
miopenStatus_t miopenGet5dTensorDescriptorLengths(miopenTensorDescriptor_t, int *, int *, int *, int *, int *);
miopenStatus_t miopenGet5dTensorDescriptorStrides(miopenTensorDescriptor_t, int *, int *, int *, int *, int *);
miopenStatus_t miopenGetNdTensorDescriptorVectorLength(miopenTensorDescriptor_t, std::size_t *);
int miopenGetTensorDescriptorElementSize(miopenTensorDescriptor_t);
int miopenGetTensorIndex(miopenTensorDescriptor_t, std::initializer_list<int>);
extern "C" decltype(miopenKthvalueForward) miopenKthvalueForward;
extern "C" decltype(miopenSoftMarginLossForward) miopenSoftMarginLossForward;

#define EXPECT(condition) \
    if (!(condition)) return std::puts("not so: " #condition), 1

int main() {
    miopenTensorDescriptor_t tensor;
    miopenConvolutionDescriptor_t convolution;
    const int lengths[] = {2, 3, 4, 5, 6};
    int n, c, d, h, w, mode;
    std::size_t width;
    EXPECT(!miopenCreateTensorDescriptor(&tensor) && !miopenCreateConvolutionDescriptor(&convolution));
    EXPECT(!miopenSetTensorDescriptor(tensor, miopenFloat, 4, lengths, nullptr));
    EXPECT(!miopenGet4dTensorDescriptorLengths(tensor, &n, &c, &h, &w) && n == 2 && c == 3 && h == 4 && w == 5);
    EXPECT(!miopenGet4dTensorDescriptorStrides(tensor, &n, &c, &h, &w) && n == 60 && c == 20 && h == 5 && w == 1);
    EXPECT(miopenGetTensorIndex(tensor, {1, 2, 3, 4}) == 119 && miopenGetTensorDescriptorElementSize(tensor) == 120);
    EXPECT(!miopenSetTensorDescriptor(tensor, miopenFloat, 5, lengths, nullptr));
    EXPECT(!miopenGet5dTensorDescriptorLengths(tensor, &n, &c, &d, &h, &w) && n == 2 && d == 4 && w == 6);
    EXPECT(!miopenGet5dTensorDescriptorStrides(tensor, &n, &c, &d, &h, &w) && n == 360 && d == 30 && w == 1);
    EXPECT(!miopenGetNdTensorDescriptorVectorLength(tensor, &width) && width == 1);
    EXPECT(!miopenHiddenSetConvolutionFindMode(convolution, 2));
    EXPECT(!miopenHiddenGetConvolutionFindMode(convolution, &mode) && mode == 2);
    // With their default arguments, and no handle.
    EXPECT(miopenKthvalueForward(nullptr, tensor, nullptr, tensor, nullptr, tensor, nullptr, 1) == miopenStatusBadParm);
    EXPECT(miopenSoftMarginLossForward(nullptr, tensor, nullptr, tensor, nullptr, tensor, nullptr,
                                       MIOPEN_LOSS_REDUCTION_NONE) == miopenStatusBadParm);
    Pooling pooling;
    const layer_t opaque = &pooling;
    EXPECT(static_cast<Pooling *>(opaque) == &pooling);
    return miopenDestroyTensorDescriptor(tensor) || miopenDestroyConvolutionDescriptor(convolution);
}
