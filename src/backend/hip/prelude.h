// OpenCL C's types and constants. Clang declares the functions itself. ROCm's precompiled header would do instead, but
// it holds a path, and conda's packages damage that. Later releases include Clang's own header.
#ifndef _OPENCL_BASE_H_
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef uint cl_mem_fence_flags;

// as_type is an operator that takes any argument of the same size, so each is a macro. comgr.rs defines them.
#define OPENCL_VECTOR(type, n) typedef type type##n __attribute__((ext_vector_type(n)));
#define OPENCL_VECTORS(type) \
    OPENCL_VECTOR(type, 2) OPENCL_VECTOR(type, 3) OPENCL_VECTOR(type, 4) OPENCL_VECTOR(type, 8) OPENCL_VECTOR(type, 16)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
// clang-format off
OPENCL_VECTORS(char) OPENCL_VECTORS(uchar) OPENCL_VECTORS(short) OPENCL_VECTORS(ushort) OPENCL_VECTORS(int)
OPENCL_VECTORS(uint) OPENCL_VECTORS(long) OPENCL_VECTORS(ulong) OPENCL_VECTORS(half) OPENCL_VECTORS(float)
OPENCL_VECTORS(double)
// clang-format on
#pragma OPENCL EXTENSION cl_khr_fp16 : disable

#define __opencl_c_named_address_space_builtins 1
#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define INT_MAX __INT_MAX__
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX (2u * INT_MAX + 1)
#define LONG_MAX __LONG_MAX__
#define M_LOG2E_F 1.44269504088896340736f
#define M_LN2_F 0.69314718055994530942f
#define M_SQRT1_2_F 0.70710678118654752440f
#endif
