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
 * The text of this thread's latest failure, or "" if there has been none. It is valid until the thread's next failure.
 */
MIOPEN_EXPORT const char *miopenExtGetLastError(void);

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
 * Gives the name, in static storage, of the convolution solver with this solution id.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtGetSolverName(uint64_t solverId, const char **name);

/**
 * Sets for how long one exhaustive search may go on; infinity lets it try every candidate. The default is
 * `MIOPEN_SEARCH_SECONDS`, or else 10 in the HIP flavour and infinity in the OpenCL one.
 */
MIOPEN_EXPORT miopenStatus_t miopenExtSetSearchTimeLimit(miopenHandle_t handle, double seconds);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MIOPEN_GUARD_MIOPEN_EXT_H_ */
