/* What MIOpen exports without declaring it. Generated from src/capi/internal by cbindgen: do not edit. */

#ifndef MIOPEN_GUARD_MIOPEN_INTERNAL_H_
#define MIOPEN_GUARD_MIOPEN_INTERNAL_H_

#include <miopen/miopen.h>

#define MIOPEN_API_VERSION_CONVOLUTION_FIND_MODE 1

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * `miopenSetConvolutionFindMode` with an int.
 */
MIOPEN_EXPORT miopenStatus_t miopenHiddenSetConvolutionFindMode(miopenConvolutionDescriptor_t convDesc, int findMode);

/**
 * `miopenGetConvolutionFindMode` with an int.
 */
MIOPEN_EXPORT miopenStatus_t miopenHiddenGetConvolutionFindMode(miopenConvolutionDescriptor_t convDesc, int *findMode);

/**
 * The lengths of a descriptor of rank 4. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGet4dTensorDescriptorLengths(miopenTensorDescriptor_t tensorDesc,
                                                  int *n,
                                                  int *c,
                                                  int *h,
                                                  int *w);

/**
 * The strides of a descriptor of rank 4. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGet4dTensorDescriptorStrides(miopenTensorDescriptor_t tensorDesc,
                                                  int *nStride,
                                                  int *cStride,
                                                  int *hStride,
                                                  int *wStride);

/**
 * The lengths of a descriptor of rank 5. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGet5dTensorDescriptorLengths(miopenTensorDescriptor_t tensorDesc,
                                                  int *n,
                                                  int *c,
                                                  int *d,
                                                  int *h,
                                                  int *w);

/**
 * The strides of a descriptor of rank 5. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGet5dTensorDescriptorStrides(miopenTensorDescriptor_t tensorDesc,
                                                  int *nStride,
                                                  int *cStride,
                                                  int *dStride,
                                                  int *hStride,
                                                  int *wStride);

/**
 * The channels in each element of a vector layout, and 1 for any other.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetNdTensorDescriptorVectorLength(miopenTensorDescriptor_t tensorDesc,
                                                       size_t *vectorLength);

/**
 * The number of elements, gaps left out, or -1 after a failure.
 */
MIOPEN_EXPORT int miopenGetTensorDescriptorElementSize(miopenTensorDescriptor_t tensorDesc);

/**
 * The offset, in elements, of the element at these indices, or -1 after a failure. Missing indices are 0. For a vector
 * layout they are the place in the vector, and then N, C / width, H and W.
 */
MIOPEN_EXPORT int miopenGetTensorIndex(miopenTensorDescriptor_t tensorDesc, const int *indices, size_t count);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MIOPEN_GUARD_MIOPEN_INTERNAL_H_ */
