/* The HIP flavour's stream, with or without HIP's headers. */
#ifndef MIOPEN_GUARD_STREAM_H_
#define MIOPEN_GUARD_STREAM_H_

#if defined(__has_include)
#define MIOPEN_HAS_HEADER(name) __has_include(name)
#else
#define MIOPEN_HAS_HEADER(name) 0
#endif

/* clang-format off */
#if defined(__HIP_PLATFORM_AMD__) || defined(__HIP_PLATFORM_HCC__) || defined(__HIP__)
#define MIOPEN_STREAM_TAG ihipStream_t
#if MIOPEN_HAS_HEADER(<hip/hip_runtime_api.h>)
#include <hip/hip_runtime_api.h>
#endif
#elif defined(__HIP_PLATFORM_NVIDIA__) && MIOPEN_HAS_HEADER(<hip/hip_runtime_api.h>)
#define MIOPEN_STREAM_TAG CUstream_st
#include <hip/hip_runtime_api.h>
#elif defined(__HIP_PLATFORM_NVIDIA__) || MIOPEN_HAS_HEADER(<cuda_runtime_api.h>) || MIOPEN_HAS_HEADER(<cuda.h>)
#define MIOPEN_STREAM_TAG CUstream_st
#else
#define MIOPEN_STREAM_TAG ihipStream_t
#endif
/* clang-format on */

/* The stream on which a handle's work is enqueued: a hipStream_t, which on NVIDIA is a cudaStream_t. */
typedef struct MIOPEN_STREAM_TAG *miopenAcceleratorQueue_t;

#undef MIOPEN_STREAM_TAG
#undef MIOPEN_HAS_HEADER
#endif
