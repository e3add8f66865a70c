/* What miopen-rs adds to MIOpen. Generated from src/capi/ext by cbindgen: do not edit. */

#ifndef MIOPEN_GUARD_MIOPEN_EXT_H_
#define MIOPEN_GUARD_MIOPEN_EXT_H_

#include <miopen/miopen.h>

#if MIOPEN_BACKEND_OPENCL
typedef cl_device_id miopenExtDevice_t;
#else
typedef intptr_t miopenExtDevice_t;
#endif

/**
 * Which keys a query sees.
 */
typedef enum {
  /**
   * All of them.
   */
  miopenExtAttentionFull = 0,
  /**
   * Query i sees keys 0 to i, as with PyTorch's is_causal.
   */
  miopenExtAttentionCausal = 1,
  /**
   * The last query sees all keys, and each before it one fewer, as when earlier keys come from a cache.
   */
  miopenExtAttentionCausalFromEnd = 2,
} miopenExtAttentionMask_t;

/**
 * Where output i of m lies among n inputs.
 */
typedef enum {
  /**
   * At floor(i n / m).
   */
  miopenExtUpsampleNearest = 0,
  /**
   * At (i + 1/2) n / m - 1/2, kept within the inputs.
   */
  miopenExtUpsampleBilinear = 1,
  /**
   * At i (n - 1) / (m - 1).
   */
  miopenExtUpsampleBilinearAlignCorners = 2,
} miopenExtUpsampleMode_t;

/**
 * A device's properties. Later releases add fields only at the end. Texts end in a null, and long ones are cut.
 */
typedef struct {
  /**
   * The `cl_device_id`; with HIP, a GPU's ordinal in its runtime.
   */
  miopenExtDevice_t device;
  char platform[128];
  char vendor[128];
  /**
   * The canonical name: for example "gfx803" for Fiji and Polaris.
   */
  char name[128];
  /**
   * The name of the folders that hold this device's kernels and tuning results.
   */
  char storageName[160];
  char deviceVersion[128];
  char driverVersion[128];
  char languageVersion[128];
  bool isGpu;
  bool available;
  size_t clockMHz;
  size_t computeUnits;
  size_t globalMemoryBytes;
  size_t maxAllocationBytes;
  size_t cacheBytes;
  size_t localMemoryBytes;
  size_t maxWorkGroupSize;
  /**
   * Lanes in a GPU's warp or wavefront, or floats in a CPU's vector.
   */
  size_t simdWidth;
} miopenExtDeviceInfo_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * o = softmax(scale * q k^T + bias) v, for each head. The tensors are batch x heads x length x head size, with any
 * strides, in float, half or bfloat16. k and v may have fewer heads than q: neighbouring query heads then share one.
 * Head sizes go up to 512, and v's may differ from k's. A query that sees no key gives zeros.
 *
 * @param scale Usually 1 / sqrt(head size)
 * @param bias Batch x heads x queries x keys, or 1 in place of any of those, in float or in q's type. -Inf hides a
 * key. With biasDesc and bias both null, there is none
 * @param stats Null, or gets what `miopenExtAttentionBackward` needs: batch x heads x queries x 2 floats, which are
 * each query's greatest score, and 1 / sum(exp(score - greatest))
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtAttentionForward(miopenHandle_t handle,
                                         miopenExtAttentionMask_t mask,
                                         float scale,
                                         miopenTensorDescriptor_t qDesc,
                                         const void *q,
                                         miopenTensorDescriptor_t kDesc,
                                         const void *k,
                                         miopenTensorDescriptor_t vDesc,
                                         const void *v,
                                         miopenTensorDescriptor_t biasDesc,
                                         const void *bias,
                                         miopenTensorDescriptor_t oDesc,
                                         void *o,
                                         miopenTensorDescriptor_t statsDesc,
                                         void *stats);

/**
 * The gradients of `miopenExtAttentionForward`, from the o and stats that it wrote. Head sizes go up to 256. The bias
 * gets no gradient.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtAttentionBackward(miopenHandle_t handle,
                                          miopenExtAttentionMask_t mask,
                                          float scale,
                                          miopenTensorDescriptor_t qDesc,
                                          const void *q,
                                          miopenTensorDescriptor_t kDesc,
                                          const void *k,
                                          miopenTensorDescriptor_t vDesc,
                                          const void *v,
                                          miopenTensorDescriptor_t biasDesc,
                                          const void *bias,
                                          miopenTensorDescriptor_t oDesc,
                                          const void *o,
                                          miopenTensorDescriptor_t statsDesc,
                                          const void *stats,
                                          miopenTensorDescriptor_t dODesc,
                                          const void *dO,
                                          miopenTensorDescriptor_t dqDesc,
                                          void *dq,
                                          miopenTensorDescriptor_t dkDesc,
                                          void *dk,
                                          miopenTensorDescriptor_t dvDesc,
                                          void *dv);

/**
 * The folders in which compiled kernels and tuning results are stored, in static storage. Each has a subfolder for
 * each device, need not exist yet, and may be deleted at any time. A result is null if there is no such folder,
 * because `HOME` is not set. Either pointer may be null.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtGetCacheFolders(const char **kernelFolder, const char **tuningFolder);

/**
 * The number of devices on all platforms.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtGetDeviceCount(int *count);

/**
 * The properties of the device with this index. `infoSize` is `sizeof *info`.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtGetDeviceInfo(int index, miopenExtDeviceInfo_t *info, size_t infoSize);

/**
 * The properties of the device that a handle runs on. `infoSize` is `sizeof *info`.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtGetHandleDeviceInfo(miopenHandle_t handle,
                                            miopenExtDeviceInfo_t *info,
                                            size_t infoSize);

/**
 * The index of the device that `selector` names. It is written like `MIOPEN_DEVICE`: an index, "platform:device",
 * words from the platform's and device's names, or "spread". Null gives the device that `miopenCreate` takes.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtChooseDevice(const char *selector, int *index);

/**
 * Like `miopenCreate`, on the device that `selector` names (see `miopenExtChooseDevice`).
 */
MIOPEN_EXPORT miopenStatus_t miopenExtCreateOnDevice(miopenHandle_t *handle, const char *selector);

/**
 * Gives the most TFLOP/s that the handle's device could reach on products of this type, by its maker's figures and the
 * clock that it reports. For a device that the library does not know, it is a guess.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtGetPeakRate(miopenHandle_t handle, miopenDataType_t dataType, double *teraflops);

/**
 * The text of this thread's latest failure, or "" if there has been none. It is valid until the thread's next failure.
 */
MIOPEN_EXPORT const char *miopenExtGetLastError(void);

/**
 * Why the first kernel that this process could not use was refused, or "" if there has been none. Such a kernel did
 * not build, or differed from the portable one, and the next best ran in its place.
 */
MIOPEN_EXPORT const char *miopenExtGetFirstRefusal(void);

/**
 * C = alpha * op(A) * op(B) + beta * C, `batchCount` times, where op(A) is m by k, op(B) is k by n, and C is m by n.
 *
 * `a`, `b` and `c` are device memory of `dataType`: float, half or bfloat16. Sums are in float. Offsets, leading
 * dimensions and strides count elements, and matrix i of A starts at `aOffset + i * aStride`. A stride of 0 gives
 * every product the same A or B. The matrices of C follow one another, or lie side by side within `ldc`, and share
 * no element with A or B. If beta is 0, C is not read; if alpha is 0, A and B are not. Each of m, n, k and
 * `batchCount` may be 0, and is below 2^31 - 2^24.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtGemm(miopenHandle_t handle,
                             miopenDataType_t dataType,
                             bool isColMajor,
                             bool transA,
                             bool transB,
                             size_t m,
                             size_t n,
                             size_t k,
                             float alpha,
                             const void *a,
                             size_t aOffset,
                             size_t lda,
                             size_t aStride,
                             const void *b,
                             size_t bOffset,
                             size_t ldb,
                             size_t bStride,
                             float beta,
                             void *c,
                             size_t cOffset,
                             size_t ldc,
                             size_t cStride,
                             size_t batchCount);

/**
 * Makes a buffer on the handle's device, so that a program needs no other interface. Its contents are undefined. With
 * 0 bytes the result is null.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtAllocate(miopenHandle_t handle, size_t bytes, void **memory);

/**
 * Frees a buffer from `miopenExtAllocate` once the handle's queued work has run. Null is allowed.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtFree(miopenHandle_t handle, void *memory);

/**
 * Copies `bytes` from the host to `offset` bytes into any device buffer, after the handle's queued work. It waits.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtWrite(miopenHandle_t handle,
                              void *memory,
                              size_t offset,
                              size_t bytes,
                              const void *from);

/**
 * Copies `bytes` from `offset` bytes into any device buffer to the host, after the handle's queued work. It waits.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtRead(miopenHandle_t handle,
                             const void *memory,
                             size_t offset,
                             size_t bytes,
                             void *to);

/**
 * Sets `bytes` bytes, from `offset` bytes into any device buffer, to `value`. It does not wait.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtFill(miopenHandle_t handle,
                             void *memory,
                             size_t offset,
                             size_t bytes,
                             uint8_t value);

/**
 * Waits until the handle's queued work has run.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtFinish(miopenHandle_t handle);

/**
 * `miopenGroupNormForward`, and then an activation unless activDesc is null. With weightDesc and weight both null,
 * there is neither weight nor bias.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtGroupNormForward(miopenHandle_t handle,
                                         miopenActivationDescriptor_t activDesc,
                                         miopenTensorDescriptor_t xDesc,
                                         const void *x,
                                         miopenTensorDescriptor_t weightDesc,
                                         const void *weight,
                                         miopenTensorDescriptor_t biasDesc,
                                         const void *bias,
                                         uint64_t num_groups,
                                         float epsilon,
                                         miopenTensorDescriptor_t yDesc,
                                         void *y,
                                         miopenTensorDescriptor_t meanDesc,
                                         void *mean,
                                         miopenTensorDescriptor_t rstdDesc,
                                         void *rstd);

/**
 * The gradients of `miopenExtGroupNormForward`, from the mean and rstd that it wrote. Only an activation needs the
 * bias. dw and db may each be null. dx may be dy or x.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtGroupNormBackward(miopenHandle_t handle,
                                          miopenActivationDescriptor_t activDesc,
                                          miopenTensorDescriptor_t dyDesc,
                                          const void *dy,
                                          miopenTensorDescriptor_t xDesc,
                                          const void *x,
                                          miopenTensorDescriptor_t weightDesc,
                                          const void *weight,
                                          miopenTensorDescriptor_t biasDesc,
                                          const void *bias,
                                          miopenTensorDescriptor_t meanDesc,
                                          const void *mean,
                                          miopenTensorDescriptor_t rstdDesc,
                                          const void *rstd,
                                          uint64_t num_groups,
                                          miopenTensorDescriptor_t dxDesc,
                                          void *dx,
                                          miopenTensorDescriptor_t dwDesc,
                                          void *dw,
                                          miopenTensorDescriptor_t dbDesc,
                                          void *db);

/**
 * y = activation(batch norm of x + residual), in training: the end of a residual block. activDesc may be null. y may
 * be x or residual. The other arguments are those of `miopenBatchNormalizationForwardTraining`.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtBatchNormAddForward(miopenHandle_t handle,
                                            miopenBatchNormMode_t bn_mode,
                                            miopenActivationDescriptor_t activDesc,
                                            miopenTensorDescriptor_t xDesc,
                                            const void *x,
                                            miopenTensorDescriptor_t residualDesc,
                                            const void *residual,
                                            miopenTensorDescriptor_t yDesc,
                                            void *y,
                                            miopenTensorDescriptor_t bnScaleBiasMeanVarDesc,
                                            const void *bnScale,
                                            const void *bnBias,
                                            double expAvgFactor,
                                            void *resultRunningMean,
                                            void *resultRunningVariance,
                                            double epsilon,
                                            void *resultSaveMean,
                                            void *resultSaveInvVariance);

/**
 * The gradients of `miopenExtBatchNormAddForward`. dx may be dy or x, and dresidual may be dy. The other arguments
 * are those of `miopenBatchNormalizationBackward`.
 *
 * @param residual May be null with no activation, or with ReLU
 * @param y The forward call's result. It may be null with no activation
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtBatchNormAddBackward(miopenHandle_t handle,
                                             miopenBatchNormMode_t bn_mode,
                                             miopenActivationDescriptor_t activDesc,
                                             miopenTensorDescriptor_t xDesc,
                                             const void *x,
                                             miopenTensorDescriptor_t residualDesc,
                                             const void *residual,
                                             miopenTensorDescriptor_t yDesc,
                                             const void *y,
                                             miopenTensorDescriptor_t dyDesc,
                                             const void *dy,
                                             miopenTensorDescriptor_t dxDesc,
                                             void *dx,
                                             miopenTensorDescriptor_t dresidualDesc,
                                             void *dresidual,
                                             miopenTensorDescriptor_t bnScaleBiasDiffDesc,
                                             const void *bnScale,
                                             const void *bnBias,
                                             void *resultBnScaleDiff,
                                             void *resultBnBiasDiff,
                                             double epsilon,
                                             const void *savedMean,
                                             const void *savedInvVariance);

/**
 * Sets foundInf to 1 if x holds Inf or NaN, and otherwise leaves it, so that one flag serves all gradients.
 *
 * @param foundInf A flag on the device, as `miopenFusedAdam` takes it: a float, or else one byte
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtFindNonFinite(miopenHandle_t handle,
                                      miopenTensorDescriptor_t xDesc,
                                      const void *x,
                                      miopenTensorDescriptor_t foundInfDesc,
                                      void *foundInf);

/**
 * Ends a step as PyTorch's GradScaler does. If foundInf is set, the scale is multiplied by backoffFactor. After
 * growthInterval steps in a row without, it is multiplied by growthFactor. foundInf is then cleared.
 *
 * @param scale One float on the device
 * @param tracker One int32 on the device, which counts those steps from 0
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtUpdateGradScale(miopenHandle_t handle,
                                        miopenTensorDescriptor_t scaleDesc,
                                        void *scale,
                                        miopenTensorDescriptor_t trackerDesc,
                                        void *tracker,
                                        miopenTensorDescriptor_t foundInfDesc,
                                        void *foundInf,
                                        float growthFactor,
                                        float backoffFactor,
                                        int growthInterval);

/**
 * Gives the name, in static storage, of the convolution solver with this solution id.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtGetSolverName(uint64_t solverId, const char **name);

/**
 * Sets for how long one exhaustive search may go on; infinity lets it try every candidate. The default is
 * `MIOPEN_SEARCH_SECONDS`, or else 10 in the HIP flavour and infinity in the OpenCL one.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtSetSearchTimeLimit(miopenHandle_t handle, double seconds);

/**
 * Lets float32 convolutions and GEMMs on this handle round their inputs to TF32, or forbids it. It takes the place of
 * `MIOPEN_ALLOW_TF32`. A change drops the handle's plans.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtSetAllowTf32(miopenHandle_t handle, bool allow);

/**
 * Gives the number of kernels that this process has compiled, and not found in the cache.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtGetBuildCount(size_t *count);

/**
 * Resizes each plane of x, which is N x C x [H x] W, to the size that y has. That may also be smaller.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtUpsampleForward(miopenHandle_t handle,
                                        miopenExtUpsampleMode_t mode,
                                        miopenTensorDescriptor_t xDesc,
                                        const void *x,
                                        miopenTensorDescriptor_t yDesc,
                                        void *y);

/**
 * The gradient of `miopenExtUpsampleForward`.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExtUpsampleBackward(miopenHandle_t handle,
                                         miopenExtUpsampleMode_t mode,
                                         miopenTensorDescriptor_t dyDesc,
                                         const void *dy,
                                         miopenTensorDescriptor_t dxDesc,
                                         void *dx);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MIOPEN_GUARD_MIOPEN_EXT_H_ */
