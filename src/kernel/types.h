// Element types. A type is one of the tokens f32, f16, bf16, i8, i32 and f64, usually through a define such as DATA.
// Kernels compute in float and name a type only to load and store it, so a new type is a define and not a copy.
//   STORAGE(T)                    the type of an element in memory
//   FLOATS(N)                     float, float2, ... float16
//   LOAD(T, N, pointer)           N elements of global memory as FLOATS(N)
//   STORE(T, N, value, pointer)   the reverse, rounded to nearest
// On a GPU the pointer must be aligned to the whole vector, so that the access is one instruction, unless
// MISALIGNED is defined. On a CPU it need not.
// The runtime defines DEVICE_CPU, DEVICE_DOUBLE, and DEVICE_PTX (NVIDIA's compute capability, as 90; elsewhere 0).
#if DEVICE_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#ifdef __clang__
#pragma clang diagnostic ignored "-Wconstant-logical-operand"  // conditions on defines are meant
#endif

// A vector wider than the CPU's registers draws a warning about calling conventions, though every call is inlined.
#ifdef __x86_64__
#pragma clang diagnostic ignored "-Wpsabi"
#endif

// Clang's built-ins are known to work only where it emits the CPU's code itself. Mesa exits on one that SPIR-V lacks.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__)) && !defined(__SPIR__) && !defined(__SPIRV__)
#define HAS_CLANG_BUILTINS 1
#define LIKELY(condition) __builtin_expect(condition, 1)
#else
#define HAS_CLANG_BUILTINS 0
#define LIKELY(condition) (condition)
#endif

#if defined(__clang__) || DEVICE_PTX
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif
#define UNROLL _Pragma("unroll")
#define KERNEL(group_size) kernel __attribute__((reqd_work_group_size(group_size, 1, 1))) void

// A launch that is too large for the device runs in pieces, and each piece's program defines FIRST_GROUP.
#ifndef FIRST_GROUP
#define FIRST_GROUP 0
#endif
#define ITEM ((int)get_local_id(0))
#define GROUP_ID (get_group_id(0) + FIRST_GROUP)
#define GLOBAL_ID (get_global_id(0) + FIRST_GROUP * get_local_size(0))

#define JOIN_EXPANDED(a, b) a##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN3(a, b, c) JOIN(JOIN(a, b), c)

// The two kernel arguments of a BufferOffset, and its pointer. An absent operand's name##_buffer is null.
#define BUFFER_OFFSET(name) global uchar *name##_buffer, ulong name##_offset
#define AT(type, name) ((global type *)(name##_buffer + name##_offset))

typedef float storage_f32;
typedef ushort storage_f16;
typedef ushort storage_bf16;
typedef char storage_i8;
typedef int storage_i32;
#if DEVICE_DOUBLE
typedef double storage_f64;
#endif
#define STORAGE(T) JOIN(storage_, T)

// VECTOR(uint, 4) is uint4 and VECTOR(uint, 1) is uint; it also names functions, as in VECTOR(convert_float, 4).
#define WIDTH_1
#define WIDTH_2 2
#define WIDTH_4 4
#define WIDTH_8 8
#define WIDTH_16 16
#define VECTOR(name, N) JOIN(name, JOIN(WIDTH_, N))
#define FLOATS(N) VECTOR(float, N)

// Tensor cores truncate, so adding half an ulp makes them round to nearest.
#define NEAREST_TF32(N, x) ((x) + 0x1p-11f * VECTOR(as_float, N)(VECTOR(as_uint, N)(x) & 0xff800000u))

// vload and vstore for any width, 1 included.
#define vload1(offset, pointer) ((pointer)[offset])
#define vstore1(value, offset, pointer) ((pointer)[offset] = (value))
#define VLOAD_EXPANDED(N) vload##N
#define VSTORE_EXPANDED(N) vstore##N
#define VLOAD(N, pointer) VLOAD_EXPANDED(N)(0, pointer)
#define VSTORE(N, value, pointer) VSTORE_EXPANDED(N)(value, 0, pointer)

// N elements of a C type in global memory, unconverted.
#if DEVICE_CPU
// A vector at any address. PoCL builds vload and vstore from single elements, and puts them together only in part.
#define UNALIGNED(space, type, pointer) (((space struct __attribute__((packed)) { type value; } *)(pointer))->value)
#define LOAD_RAW(type, N, pointer) UNALIGNED(global const, VECTOR(type, N), pointer)
#define STORE_RAW(type, N, stored, pointer) (UNALIGNED(global, VECTOR(type, N), pointer) = (stored))
#elif defined(MISALIGNED)
// Some operand is aligned only to its element. The others still move as whole vectors.
#define IS_ALIGNED(type, N, pointer) ((size_t)(pointer) % sizeof(VECTOR(type, N)) == 0)
#define LOAD_RAW(type, N, pointer)                                             \
    (IS_ALIGNED(type, N, pointer) ? *(global const VECTOR(type, N) *)(pointer) \
                                  : VLOAD(N, (global const type *)(pointer)))
#define STORE_RAW(type, N, value, pointer)                                                 \
    (IS_ALIGNED(type, N, pointer) ? (void)(*(global VECTOR(type, N) *)(pointer) = (value)) \
                                  : (void)VSTORE(N, value, (global type *)(pointer)))
#else
#define LOAD_RAW(type, N, pointer) (*(global const VECTOR(type, N) *)(pointer))
#define STORE_RAW(type, N, value, pointer) (*(global VECTOR(type, N) *)(pointer) = (value))
#endif

// Asks a CPU for a cache line. PoCL's prefetch() does nothing.
#if DEVICE_CPU && HAS_CLANG_BUILTINS
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
#elif DEVICE_CPU
#define PREFETCH(pointer) prefetch((global const uchar *)(pointer), 1)
#else
#define PREFETCH(pointer)
#endif

#if DEVICE_PTX
#define PREFETCH_L2(pointer) asm volatile("prefetch.global.L2 [%0];" ::"l"(pointer))
#else
#define PREFETCH_L2(pointer) (void)(pointer)
#endif

// AMD's compiler moves loads up, and arithmetic out of loops, until it spills. It moves nothing across the barrier, and
// cannot see through a pinned value.
#if defined(__AMDGCN__) && __clang_major__ >= 15
#define SCHEDULING_BARRIER() __builtin_amdgcn_sched_barrier(0)
#define PIN(variable) __asm__ volatile("" : "+v"(variable))
#else
#define SCHEDULING_BARRIER()
#define PIN(variable)
#endif

INLINE int pinned(int value) {
    PIN(value);
    return value;
}

#define LOAD(T, N, pointer) JOIN3(load_, T, JOIN(_, N))(pointer)
#define STORE(T, N, value, pointer) JOIN3(store_, T, JOIN(_, N))(value, pointer)

INLINE float2 widen_bf16_2(uint pair) { return (float2)(as_float(pair << 16), as_float(pair & 0xffff0000u)); }

// pointer = alpha * value + beta * pointer. With beta 0 the old value is not read, so a NaN there does not survive.
#define BLEND(T, N, value, alpha, beta, pointer) \
    STORE(T, N, (beta) == 0.0f ? (alpha) * (value) : (alpha) * (value) + (beta) * LOAD(T, N, pointer), pointer)

#define EACH_WIDTH(define) define(1) define(2) define(4) define(8) define(16)
#define ACCESSORS(T, N, loaded, stored)                                                   \
    INLINE FLOATS(N) load_##T##_##N(global const storage_##T *pointer) { return loaded; } \
    INLINE void store_##T##_##N(FLOATS(N) value, global storage_##T *pointer) { stored; }
#define CONVERTING_ACCESSORS(T, type, N, rounding)                        \
    ACCESSORS(T, N, VECTOR(convert_float, N)(LOAD_RAW(type, N, pointer)), \
              STORE_RAW(type, N, JOIN(VECTOR(convert_##type, N), rounding)(value), pointer))

#define F32_ACCESSORS(N) ACCESSORS(f32, N, LOAD_RAW(float, N, pointer), STORE_RAW(float, N, value, pointer))
#define I8_ACCESSORS(N) CONVERTING_ACCESSORS(i8, char, N, _sat_rte)
#define I32_ACCESSORS(N) CONVERTING_ACCESSORS(i32, int, N, _sat_rte)
#define F64_ACCESSORS(N) CONVERTING_ACCESSORS(f64, double, N, )
EACH_WIDTH(F32_ACCESSORS)
EACH_WIDTH(I8_ACCESSORS)
EACH_WIDTH(I32_ACCESSORS)
#if DEVICE_DOUBLE
EACH_WIDTH(F64_ACCESSORS)
#endif

#if DEVICE_PTX >= 80
// Pairs of 16-bit values convert in one instruction, and travel as words so that a 16-byte access stays whole.
INLINE float2 widen_f16_2(uint pair) {
    float low, high;
    asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
        : "=f"(low), "=f"(high)
        : "r"(pair));
    return (float2)(low, high);
}

#define PAIR_ACCESSORS(T)                                                                                \
    INLINE uint narrow_##T##_2(float2 value) {                                                           \
        uint pair;                                                                                       \
        asm("cvt.rn." #T "x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(value.x), "f"(value.y));                \
        return pair;                                                                                     \
    }                                                                                                    \
    ACCESSORS(T, 1, widen_##T##_2(*pointer).x, *pointer = (ushort)narrow_##T##_2((float2)(value, 0.0f))) \
    WORD_ACCESSORS(T, 2, uint)                                                                           \
    DOUBLED(T, 4, 2, uint2)                                                                              \
    DOUBLED(T, 8, 4, uint4)                                                                              \
    DOUBLED(T, 16, 8, uint8)
#ifdef MISALIGNED
#define LOAD_WORDS(N, words, pointer) JOIN(as_, words)(LOAD_RAW(ushort, N, pointer))
#define STORE_WORDS(N, words, value, pointer)   \
    const ushort##N bits = as_ushort##N(value); \
    STORE_RAW(ushort, N, bits, pointer)
#else
#define LOAD_WORDS(N, words, pointer) (*(global const words *)(pointer))
#define STORE_WORDS(N, words, value, pointer) *(global words *)(pointer) = (value)
#endif
#define WORD_ACCESSORS(T, N, words)                                 \
    ACCESSORS(T, N, widen_##T##_##N(LOAD_WORDS(N, words, pointer)), \
              STORE_WORDS(N, words, narrow_##T##_##N(value), pointer))
#define DOUBLED(T, N, HALF_N, words)                                               \
    INLINE float##N widen_##T##_##N(words w) {                                     \
        return (float##N)(widen_##T##_##HALF_N(w.lo), widen_##T##_##HALF_N(w.hi)); \
    }                                                                              \
    INLINE words narrow_##T##_##N(float##N v) {                                    \
        return (words)(narrow_##T##_##HALF_N(v.lo), narrow_##T##_##HALF_N(v.hi));  \
    }                                                                              \
    WORD_ACCESSORS(T, N, words)
PAIR_ACCESSORS(f16)
PAIR_ACCESSORS(bf16)
#else
// Converts in private memory: PoCL's vload_half and vstore_half fault on a vector that is not aligned as a whole.
#define F16_ACCESSORS(N)                                                                                             \
    INLINE FLOATS(N) from_half_##N(VECTOR(ushort, N) bits) { return VECTOR(vload_half, N)(0, (const half *)&bits); } \
    ACCESSORS(f16, N, from_half_##N(LOAD_RAW(ushort, N, pointer)), VECTOR(ushort, N) bits;                           \
              VECTOR(vstore_half, N)(value, 0, (half *)&bits); STORE_RAW(ushort, N, bits, pointer))
// Rounds to nearest even by adding to the bits. That would turn some NaNs into Inf or 0, so they are set apart.
#define BF16_ACCESSORS(N)                                                                                  \
    INLINE VECTOR(ushort, N) to_bf16_##N(FLOATS(N) value) {                                                \
        const VECTOR(uint, N) bits = VECTOR(as_uint, N)(value);                                            \
        const VECTOR(uint, N) rounded = value != value ? 0x7fc00000u : bits + 0x7fffu + (bits >> 16 & 1u); \
        return VECTOR(convert_ushort, N)(rounded >> 16);                                                   \
    }                                                                                                      \
    ACCESSORS(bf16, N, VECTOR(as_float, N)(VECTOR(convert_uint, N)(LOAD_RAW(ushort, N, pointer)) << 16),   \
              STORE_RAW(ushort, N, to_bf16_##N(value), pointer))
EACH_WIDTH(F16_ACCESSORS)
EACH_WIDTH(BF16_ACCESSORS)

INLINE float2 widen_f16_2(uint pair) { return from_half_2(as_ushort2(pair)); }
INLINE uint narrow_bf16_2(float2 value) { return as_uint(to_bf16_2(value)); }
INLINE uint narrow_f16_2(float2 value) {
    uint pair;
    vstore_half2(value, 0, (half *)&pair);
    return pair;
}
#endif
