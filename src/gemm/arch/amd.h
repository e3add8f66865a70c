// What AMD's architectures share. A lane's accumulators lie in one column of an instruction's result, so B goes first
// and they then lie in one row.
#define FRAGMENT_ROWS 1
#define FRAGMENT_ROW(r) (LANE % 16)
#define PIECE_LINE(p) (LANE % 16)
#define IS_HALF_f16 1
#define IS_FLOAT_f32 1

#ifndef EMULATED_ISA
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define ZIPPED(first, second, is_high) __builtin_amdgcn_perm(second, first, (is_high) ? 0x07060302 : 0x05040100)

INLINE float shuffle_xor(float value, const int lanes, local float *exchange) {
    return as_float(__builtin_amdgcn_ds_bpermute((ITEM ^ lanes) * 4, as_int(value)));
}
#endif
