// What the epilogues for half and bfloat16 share. On staging.h. Compile time: OUT_IS_DATA.
#if INTEGER_STORE || (HOLDS_TF32 && !defined(BIAS) && !defined(NORM) && ACTIVATION == ACTIVATION_PASS_THROUGH)
#define OUT_IS_ACCUMULATOR 1
#else
#define OUT_IS_ACCUMULATOR 0
#endif

INLINE void store_floats(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const Staged staged,
                         local const float *values) {
    const bool is_raw = c->stores_raw || (OUT_IS_ACCUMULATOR && epilogue->alpha == 1.0f && epilogue->beta == 0.0f);
    if (is_raw && c->store_width > 1) FOR_EACH_STORE(staged, OUT_VEC, "unroll 4", STORE_UNFINISHED(OUT_VEC))
    else if (is_raw) FOR_EACH_STORE(staged, 1, "unroll 4", STORE_UNFINISHED(1))
    else finish_staged(c, tile, epilogue, staged, values);
}

// With beta 0, values are finished and narrowed before they are staged, and so take half the space.
#if defined(NARROWED) && OUT_IS_DATA && OUT_VEC > 1
#define CAN_STORE_NARROW 1
#define STORES_NARROW(c, epilogue) (epilogue->beta == 0.0f && !c->stores_raw)
#define COPY_OUT(words) *(global words *)(epilogue->out + offset) = *(local const words *)(values + at)
#else
#define CAN_STORE_NARROW 0
#endif
