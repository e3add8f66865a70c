/* The C interface of miopen-rs. Generated from src/capi by cbindgen: do not edit. */

#ifndef MIOPEN_GUARD_MIOPEN_H_
#define MIOPEN_GUARD_MIOPEN_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <miopen/config.h>
#include <miopen/export.h>

#if defined(__APPLE__)
#include <OpenCL/cl.h>
#else
#if !defined(CL_TARGET_OPENCL_VERSION) && !defined(CL_USE_DEPRECATED_OPENCL_1_2_APIS)
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#include <CL/cl.h>
#endif

/**
 * The result of a call. After a failure, `miopenExtGetLastError` and a line on stderr name the cause.
 */
typedef enum {
  miopenStatusSuccess = 0,
  miopenStatusNotInitialized = 1,
  miopenStatusInvalidValue = 2,
  miopenStatusBadParm = 3,
  miopenStatusAllocFailed = 4,
  miopenStatusInternalError = 5,
  miopenStatusNotImplemented = 6,
  miopenStatusUnknownError = 7,
  miopenStatusUnsupportedOp = 8,
  miopenStatusGpuOperationsSkipped = 9,
  miopenStatusVersionMismatch = 10,
} miopenStatus_t;

/**
 * What an activation computes from x.
 */
typedef enum {
  /**
   * x
   */
  miopenActivationPASTHRU = 0,
  /**
   * 1 / (1 + exp(-x))
   */
  miopenActivationLOGISTIC = 1,
  /**
   * b * tanh(a * x)
   */
  miopenActivationTANH = 2,
  /**
   * max(x, 0)
   */
  miopenActivationRELU = 3,
  /**
   * log(1 + exp(x))
   */
  miopenActivationSOFTRELU = 4,
  /**
   * abs(x)
   */
  miopenActivationABS = 5,
  /**
   * pow(a + b * x, g), and 0 where the base is not positive
   */
  miopenActivationPOWER = 6,
  /**
   * min(a, max(x, 0))
   */
  miopenActivationCLIPPEDRELU = 7,
  /**
   * x if it is positive, else a * x
   */
  miopenActivationLEAKYRELU = 8,
  /**
   * x if it is positive, else a * (exp(x) - 1)
   */
  miopenActivationELU = 9,
} miopenActivationMode_t;

/**
 * The type of a tensor's elements.
 */
typedef enum {
  miopenHalf = 0,
  miopenFloat = 1,
  miopenInt32 = 2,
  miopenInt8 = 3,
  miopenInt8x4 = 4,
  miopenBFloat16 = 5,
  miopenDouble = 6,
} miopenDataType_t;

/**
 * The order of a tensor's axes in memory, slowest first.
 */
typedef enum {
  miopenTensorNCHW = 0,
  miopenTensorNHWC = 1,
  miopenTensorCHWN = 2,
  miopenTensorNCHWc4 = 3,
  miopenTensorNCHWc8 = 4,
  miopenTensorCHWNc4 = 5,
  miopenTensorCHWNc8 = 6,
  miopenTensorNCDHW = 7,
  miopenTensorNDHWC = 8,
} miopenTensorLayout_t;

/**
 * How `miopenOpTensor` combines two elements.
 */
typedef enum {
  miopenTensorOpAdd = 0,
  miopenTensorOpMul = 1,
  miopenTensorOpMin = 2,
  miopenTensorOpMax = 3,
} miopenTensorOp_t;

/**
 * An activation function and its parameters a, b and g.
 */
typedef struct miopenActivationDescriptor *miopenActivationDescriptor_t;

/**
 * A device, a queue, and the kernels built for them. Threads may share one: their calls take turns.
 */
typedef struct miopenHandle *miopenHandle_t;

/**
 * A tensor's type, lengths and strides. Strides count elements; the rank is from 1 to 8.
 */
typedef struct miopenTensorDescriptor *miopenTensorDescriptor_t;

/**
 * The queue on which a handle's work is enqueued.
 */
typedef cl_command_queue miopenAcceleratorQueue_t;

/**
 * Returns a `cl_mem` of at least `sizeBytes`, or null.
 */
typedef void *(*miopenAllocatorFunction)(void *context, size_t sizeBytes);

/**
 * Takes back a `cl_mem` that no queued work of the library uses any more.
 */
typedef void (*miopenDeallocatorFunction)(void *context, void *memory);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes a descriptor that passes x through.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateActivationDescriptor(miopenActivationDescriptor_t *activDesc);

/**
 * Sets the mode and its parameters a, b and g.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetActivationDescriptor(miopenActivationDescriptor_t activDesc, miopenActivationMode_t mode, double activAlpha, double activBeta, double activGamma);

/**
 * Reads the descriptor. Every output is required.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetActivationDescriptor(miopenActivationDescriptor_t activDesc, miopenActivationMode_t *mode, double *activAlpha, double *activBeta, double *activGamma);

/**
 * y = alpha * f(x) + beta * y. y may be x.
 */
MIOPEN_EXPORT miopenStatus_t miopenActivationForward(miopenHandle_t handle, miopenActivationDescriptor_t activDesc, const void *alpha, miopenTensorDescriptor_t xDesc, const void *x, const void *beta, miopenTensorDescriptor_t yDesc, void *y);

/**
 * dx = alpha * dy * f'(x) + beta * dx, where y is the plain forward result. dx may be dy.
 */
MIOPEN_EXPORT miopenStatus_t miopenActivationBackward(miopenHandle_t handle, miopenActivationDescriptor_t activDesc, const void *alpha, miopenTensorDescriptor_t yDesc, const void *y, miopenTensorDescriptor_t dyDesc, const void *dy, miopenTensorDescriptor_t xDesc, const void *x, const void *beta, miopenTensorDescriptor_t dxDesc, void *dx);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyActivationDescriptor(miopenActivationDescriptor_t activDesc);

/**
 * The release of MIOpen whose interface this library offers. Any pointer may be null.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetVersion(size_t *major, size_t *minor, size_t *patch);

/**
 * Makes a handle with its own context and queue, on the device that `MIOPEN_DEVICE` names, or else on the first GPU
 * of any platform, or else on a CPU.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreate(miopenHandle_t *handle);

/**
 * Makes a handle on the caller's queue, which it retains. The queue may be out of order and may lack profiling.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateWithStream(miopenHandle_t *handle, miopenAcceleratorQueue_t stream);

/**
 * Releases the handle's queue and kernels. It waits only for work that uses memory from the caller's allocator.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroy(miopenHandle_t handle);

/**
 * Moves the handle to another queue, which may be of another context or device. It does not wait.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t streamID);

/**
 * The handle's queue. It is not retained for the caller, who must not release it.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetStream(miopenHandle_t handle, miopenAcceleratorQueue_t *streamID);

/**
 * Sets the callbacks through which the library gets and returns its scratch memory. A null callback means the plain
 * OpenCL call. With a null `allocatorContext` the callbacks receive the handle's `cl_context`.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetAllocator(miopenHandle_t handle, miopenAllocatorFunction allocator, miopenDeallocatorFunction deallocator, void *allocatorContext);

/**
 * The device time, in milliseconds, of all kernels of the latest profiled call.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetKernelTime(miopenHandle_t handle, float *time);

/**
 * While profiling is on, each call waits for its kernels and times them. A queue without profiling gives times of 0.
 */
MIOPEN_EXPORT miopenStatus_t miopenEnableProfiling(miopenHandle_t handle, bool enable);

/**
 * The name of a status, such as "miopenStatusBadParm", in static storage.
 */
MIOPEN_EXPORT const char *miopenGetErrorString(miopenStatus_t error);

/**
 * Makes a descriptor of rank 0, which must be set before use.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t *tensorDesc);

/**
 * Describes a packed NCHW tensor.
 */
MIOPEN_EXPORT miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, int n, int c, int h, int w);

/**
 * Describes a tensor in a named layout. `lens` is in N, C, [D,] H, W order, whatever the layout.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetNdTensorDescriptorWithLayout(miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, miopenTensorLayout_t tensorLayout, const int *lens, int num_lens);

/**
 * Describes a tensor of rank 4 with any strides.
 */
MIOPEN_EXPORT miopenStatus_t miopenSet4dTensorDescriptorEx(miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, int n, int c, int h, int w, int nStride, int cStride, int hStride, int wStride);

/**
 * Reads a descriptor of rank 4. Every output is required.
 */
MIOPEN_EXPORT miopenStatus_t miopenGet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc, miopenDataType_t *dataType, int *n, int *c, int *h, int *w, int *nStride, int *cStride, int *hStride, int *wStride);

/**
 * Describes a tensor of any rank. With null `stridesA` it is packed, the last axis fastest.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType, int nbDims, const int *dimsA, const int *stridesA);

/**
 * The descriptor's rank.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensorDesc, int *size);

/**
 * Reads a descriptor of any rank. Each output may be null.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensorDesc, miopenDataType_t *dataType, int *dimsA, int *stridesA);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensorDesc);

/**
 * The least size of a buffer that holds the tensor, gaps included.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensorDesc, size_t *numBytes);

/**
 * C = op(alpha1 * A, alpha2 * B) + beta * C, with float scalars. B is repeated along its axes of length 1, and A may
 * be C. If C is 1 x 1 x W and B is 1 x M x W, the results for B's M rows are added up.
 */
MIOPEN_EXPORT miopenStatus_t miopenOpTensor(miopenHandle_t handle, miopenTensorOp_t tensorOp, const void *alpha1, miopenTensorDescriptor_t aDesc, const void *A, const void *alpha2, miopenTensorDescriptor_t bDesc, const void *B, const void *beta, miopenTensorDescriptor_t cDesc, void *C);

/**
 * y = alpha * (y + b) + beta * y. b is repeated along its axes of length 1.
 */
MIOPEN_EXPORT miopenStatus_t miopenConvolutionForwardBias(miopenHandle_t handle, const void *alpha, miopenTensorDescriptor_t bDesc, const void *b, const void *beta, miopenTensorDescriptor_t yDesc, void *y);

/**
 * Sets every element to `*alpha`, which has the tensor's own type.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetTensor(miopenHandle_t handle, miopenTensorDescriptor_t yDesc, void *y, const void *alpha);

/**
 * Multiplies every element by `*alpha`, which has the tensor's own type: float, half, int32 or double.
 */
MIOPEN_EXPORT miopenStatus_t miopenScaleTensor(miopenHandle_t handle, miopenTensorDescriptor_t yDesc, void *y, const void *alpha);

/**
 * y = alpha * x + beta * y between any two layouts, with scalars of the tensors' own type. If one tensor is int8, the
 * scalars are floats, the other may be int8x4, and the channels may be padded with zeros to a multiple of 4, or cut.
 */
MIOPEN_EXPORT miopenStatus_t miopenTransformTensor(miopenHandle_t handle, const void *alpha, miopenTensorDescriptor_t xDesc, const void *x, const void *beta, miopenTensorDescriptor_t yDesc, void *y);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MIOPEN_GUARD_MIOPEN_H_ */
