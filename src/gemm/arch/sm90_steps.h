// A consumer's whole main loop, for the kernel whose operands' layouts are arguments. On sm90.h and sm90_tma.h.
// A warp that runs alone pays the latency of each instruction between two wgmmas. So the loop is written in PTX, and
// has a copy for each layout and depth. Compile time: STAGES, BLOCKS, TILE_M and TILE_N.
#ifdef CONSUMES_STEPS

// clang-format off
#define SECOND_128 "{%64,%65,%66,%67,%68,%69" TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127}"
#define SECOND_96 "%100,%101,%102,%103,%104,%105,%106,%107,%108,%109" TEN(11) TEN(12) TEN(13) TEN(14) TEN(15) TEN(16) \
                  TEN(17) TEN(18) ",%190,%191,%192,%193,%194,%195"
#define ONLY_LIST(n, acc, a, b, c, d, e, f) acc
#define FIRST_BLOCK(k, m, t) WGMMA_AT(TEXT(TILE_N), JOIN(NUMBERED_, TILE_N)(ONLY_LIST), "0", k, m, t)
#define FIRST_NARROW(k, m, t) WGMMA_AT("192", "{" FIRST_96 "}", "0", k, m, t)
#if BLOCKS == 1
#define ALL_OPERANDS JOIN(OPERANDS_, TILE_N)
#define WIDE(k, m, t) FIRST_BLOCK(k, m, t)
#define NARROW(k, m, t) FIRST_NARROW(k, m, t)
#elif TILE_N == 128
#define ALL_OPERANDS OPERANDS_256
#define WIDE(k, m, t) FIRST_BLOCK(k, m, t) WGMMA_AT("128", SECOND_128, "1", k, m, t)
#else
#define ALL_OPERANDS OPERANDS_256, ACC_64(acc, 128), ACC_4(acc, 192), ACC_4(acc, 196)
#define WIDE(k, m, t) FIRST_BLOCK(k, m, t) WGMMA_AT("200", "{" SECOND_96 ",%196,%197,%198,%199}", "1", k, m, t)
#define NARROW(k, m, t) FIRST_NARROW(k, m, t) WGMMA_AT("192", "{" SECOND_96 "}", "1", k, m, t)
#endif
#define TWO(slice, m, t) slice("0", m, t) slice("1", m, t)
#define THREE(slice, m, t) TWO(slice, m, t) slice("2", m, t)
#define FOUR(slice, m, t) THREE(slice, m, t) slice("3", m, t)

// The turn passes once the last stage is full, so that the other consumer is ready when this one's MMAs end.
#define LOOP(name, wgmmas)                                                                                            \
    "loop" name ": mad.lo.u32 mbarrier, stage, 8, %[full]; mad.lo.u32 a, stage, %[stage_size], %[a]; "               \
    "wait" name ": mbarrier.try_wait.parity.shared.b64 p, [mbarrier], phase; @!p bra wait" name "; "                 \
    "setp.eq.u32 p, steps, %[passes_turn]; @p bar.arrive %[turn], 256; "                                              \
    "wgmma.fence.sync.aligned; " wgmmas "wgmma.commit_group.sync.aligned; "                                           \
    "setp.eq.u32 p, stage, " TEXT(STAGES) "-1; add.u32 stage, stage, 1; @p mov.b32 stage, 0; @p xor.b32 phase, phase, 1; " \
    "sub.u32 taps, taps, 1; setp.eq.u32 p, taps, 0; @p mov.b32 taps, %[taps]; selp.b32 low, %[jump], %[shift], p; "   \
    "add.u32 b, b, low; setp.eq.u32 p, b, %[b_end]; @p mov.b32 b, %[b_start]; "                                       \
    "wgmma.wait_group.sync.aligned 1; @releases mbarrier.arrive.shared.b64 _, [previous+8*" TEXT(STAGES) "]; "        \
    "mov.b32 previous, mbarrier; setp.eq.u32 releases, %[lane], 0; "                                                  \
    "sub.u32 steps, steps, 1; setp.ne.u32 p, steps, 0; @p bra.uni loop" name "; bra.uni done; "

// A variant's number is its slices, then whether A and B are MN-major, and then whether it is narrow.
#define VARIANT(slices, count, slice, m, t, narrow) \
    "setp.ne.u32 p, %[variant], " slices m t narrow "; @p bra.uni not" slices m t narrow "; " \
    LOOP(slices m t narrow, count(slice, m, t)) "not" slices m t narrow ": "
#define EACH_DEPTH(m) \
    VARIANT("4", FOUR, WIDE, m, "0", "0") VARIANT("3", THREE, WIDE, m, "0", "0") VARIANT("2", TWO, WIDE, m, "0", "0")
#if INTEGER_SUM || HOLDS_TF32
#define VARIANTS EACH_DEPTH("0")
#else
#define EITHER_A EACH_DEPTH("0") EACH_DEPTH("1") VARIANT("4", FOUR, WIDE, "0", "1", "0")
#if TILE_N == 128
#define VARIANTS EITHER_A VARIANT("4", FOUR, WIDE, "1", "1", "0")
#elif TILE_N == 200
#define VARIANTS EITHER_A VARIANT("4", FOUR, NARROW, "1", "1", "1")
#else
#define VARIANTS EITHER_A VARIANT("4", FOUR, WIDE, "1", "1", "0") VARIANT("4", FOUR, NARROW, "1", "1", "1")
#endif
#endif
// clang-format on

// Leaves the last step's MMAs in flight, and its stage to be released.
INLINE void mma_steps(const Steps *s, Accumulator *acc) {
    const bool is_narrow = TILE_N > 128 && !s->a.is_k_major && !s->b.is_k_major && s->columns <= 192;
    const uint b_start = matrix_descriptor(s->b.panels, 64 - s->b.overlap);
    asm volatile(HOPPER
                 "{" WGMMA_REGISTERS
                 ".reg .b32 steps, stage, phase, taps, mbarrier, previous; .reg .pred p, releases; "
                 "mov.b32 steps, %[steps]; mov.b32 stage, %[stage]; mov.b32 phase, %[phase]; mov.b32 taps, %[taps]; "
                 "mov.b32 b, %[b]; mov.b32 previous, 0; mov.pred releases, 0; " VARIANTS "done: }"
                 : ALL_OPERANDS
                 : [variant] "r"(s->depth / 16 * 1000 + !s->a.is_k_major * 100 + !s->b.is_k_major * 10 + is_narrow),
                   [steps] "r"(s->count), [stage] "r"(s->stage), [phase] "r"(s->phase),
                   [full] "r"(warp_uniform(ADDRESS(s->mbarriers))), [a] "r"((uint)matrix_descriptor(s->a.panels, 64)),
                   [stage_size] "n"(TILE_M * LINE_BYTES / 16), [b] "r"(b_start + s->box * s->pitch / 16),
                   [b_start] "r"(b_start), [b_end] "r"(b_start + s->boxes * s->pitch / 16), [taps] "r"(s->taps),
                   [shift] "r"(s->shift >> 4), [jump] "r"((s->pitch - (s->taps - 1) * s->shift) >> 4),
                   [passes_turn] "r"((uint)s->passes_turn), [turn] "r"(s->turn), [lane] "r"(LANE)
                 : "memory");
}
#endif
