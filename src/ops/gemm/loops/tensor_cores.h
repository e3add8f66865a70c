// What the tensor-core loops share. Compile time: WGMMA (Hopper), or EMULATED (plain OpenCL C, for tests), or neither
// (mma.sync); THREADS, in warpgroups of 128; SPAN, the columns that a warpgroup multiplies.
//
// All three keep sums alike. A warp has 16 rows of each block of 64, and a work-item has, of those,
//     sums[4 * j + 2 * lower + right] = (row QUAD + 8 * lower, column 8 * j + 2 * QUAD_LANE + right).
#define WARPGROUP (ITEM / 128)
#define WARP (ITEM / 32 % 4)
#define LANE (ITEM % 32)
#define QUAD (LANE / 4)
#define QUAD_LANE (ITEM % 4)
#define SUMS (SPAN / 2)
#define own_warpgroup() (THREADS > 128 ? (int)same_in_warp(WARPGROUP) : 0)

#if EMULATED
#undef UNROLL
#define UNROLL _Pragma("nounroll")  // a CPU's compiler takes minutes over the unrolled loops
#define COMMIT_COPIES()
#define AWAIT_COPIES(pending)
#define SYNC_WARP() barrier(CLK_LOCAL_MEM_FENCE)
#define ALIGNED(storage) (storage)
#define same_in_warp(number) (number)
#else
#define COMMIT_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
#define SYNC_WARP() asm volatile("bar.warp.sync -1;" ::: "memory")
#define ADDRESS(pointer) ((uint)(pointer))
#define ALIGNED(storage) (storage + (-ADDRESS(storage) & (SWIZZLE_BYTES - 1)))

// Read from the first lane, which tells the compiler that it is the same in all.
INLINE uint same_in_warp(uint number) {
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(number));
    return number;
}

INLINE uint4 load_matrices(local const uchar *line, const bool transpose) {
    uint a, b, c, d;
    if (transpose)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
            : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(ADDRESS(line)) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
            : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(ADDRESS(line)) : "memory");
    return (uint4)(a, b, c, d);
}

#define MMA(shape, type, sums, a, b)                                  \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type       \
        ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"  \
        : SUMS_4(sums, 0)                                             \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
#endif

#define TEXT_EXPANDED(token) #token
#define TEXT(token) TEXT_EXPANDED(token)
#define SUMS_4(s, i) "+f"((s)[i]), "+f"((s)[i + 1]), "+f"((s)[i + 2]), "+f"((s)[i + 3])

#if WGMMA
// The first build, for sm_90, must not see Hopper's own instructions; the runtime takes this mark out for the second.
#define HOPPER "//WG "
// It also takes this statement out. Until then, the assembler has nothing to spend time on.
#define SKIP_FIRST_BUILD() asm volatile("exit; //WG")

#define SUMS_16(s, i) SUMS_4(s, i), SUMS_4(s, i + 4), SUMS_4(s, i + 8), SUMS_4(s, i + 12)
#define SUMS_32(s, i) SUMS_16(s, i), SUMS_16(s, i + 16)
#define SUMS_64(s, i) SUMS_32(s, i), SUMS_32(s, i + 32)
#define SUMS_128(s, i) SUMS_64(s, i), SUMS_64(s, i + 64)
#define TEN(tens)                                                                                              \
    ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" #tens "6,%" #tens "7,%" #tens \
    "8,%" #tens "9"
#define FIRST_10 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9"
#define FIRST_60 FIRST_10 TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)

// The sums as an instruction's first operands, and the numbers of those that follow them.
#if SPAN == 32
#define SUM_OPERANDS(s) SUMS_16(s, 0)
#define SUM_LIST "{" FIRST_10 ",%10,%11,%12,%13,%14,%15}"
#define FOLLOWING(use) use("%16", "%17", "%18", "%19", "%20", "%21")
#elif SPAN == 64
#define SUM_OPERANDS(s) SUMS_32(s, 0)
#define SUM_LIST "{" FIRST_10 TEN(1) TEN(2) ",%30,%31}"
#define FOLLOWING(use) use("%32", "%33", "%34", "%35", "%36", "%37")
#elif SPAN == 128
#define SUM_OPERANDS(s) SUMS_64(s, 0)
#define SUM_LIST "{" FIRST_60 ",%60,%61,%62,%63}"
#define FOLLOWING(use) use("%64", "%65", "%66", "%67", "%68", "%69")
#elif SPAN == 200
#define SUM_OPERANDS(s) SUMS_64(s, 0), SUMS_32(s, 64), SUMS_4(s, 96)
#define SUM_LIST "{" FIRST_60 TEN(6) TEN(7) TEN(8) TEN(9) "}"
#define FOLLOWING(use) use("%100", "%101", "%102", "%103", "%104", "%105")
#elif SPAN == 256
#define SUM_OPERANDS(s) SUMS_128(s, 0)
#define SUM_LIST "{" FIRST_60 TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127}"
#define FOLLOWING(use) use("%128", "%129", "%130", "%131", "%132", "%133")
#endif

// Swizzled lines in groups of eight; where they run along the outer index, each 64 of it are 64 lines from the next.
// Adding n to a descriptor moves it 16 n bytes on.
INLINE ulong matrix_descriptor(local const uchar *start) {
    return (ADDRESS(start) >> 4 & 0x3fff) | (ulong)(64 * LINE_BYTES >> 4) << 16 | (ulong)(SWIZZLE_BYTES >> 4) << 32 |
           1UL << 62;
}

#define BEGIN_PRODUCTS() asm volatile(HOPPER "wgmma.fence.sync.aligned;" ::: "memory")
#define END_PRODUCTS() asm volatile(HOPPER "wgmma.commit_group.sync.aligned;" ::: "memory")
#define AWAIT_PRODUCTS(pending) asm volatile(HOPPER "wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")
// Keeps the compiler from moving a read of the sums above the wait.
#define HOLD_SUMS(s) asm volatile("" : SUM_OPERANDS(s)::"memory")
// Lets the tensor cores see this work-item's stores to local memory, once a barrier has followed. The fence waits for
// every load in flight; the warp barrier keeps the assembler from moving later loads above it.
#define PUBLISH_STAGE() asm volatile("fence.proxy.async.shared::cta; bar.warp.sync -1;" ::: "memory")
#else
#define SKIP_FIRST_BUILD()
#define BEGIN_PRODUCTS()
#define END_PRODUCTS()
#define AWAIT_PRODUCTS(pending)
#define HOLD_SUMS(s)
#define PUBLISH_STAGE()
#endif

// Sums leave through local memory, in lines that run as the output does, so that each store is a whole vector.
typedef struct {
    int row, column;           // of the first sum, in the whole product
    int row_end, column_end;   // sums from these on are not stored
    int lines, length, pitch;  // in elements
    int team, member;          // how many work-items store them, and which of those this is
    local const int *table;
} Staged;

// Its columns are consecutive, unless COLUMNS_IN_TABLE: then a table has an entry for each, or -1 if it is not stored.
// An entry is the column's offset where that will do, and otherwise its number.
#ifdef COLUMNS_IN_TABLE
#define ENTRY_IS_OFFSET (!INDEX_64 && OUT_VEC > 1)
#define COLUMN_AT(staged, j) staged.table[j]
#define COLUMN_EXISTS(staged, column) (column >= 0)
#else
#define ENTRY_IS_OFFSET 0
#define COLUMN_AT(staged, j) (staged.column + (j))
#define COLUMN_EXISTS(staged, column) (column < staged.column_end)
#endif
#define COLUMN_OFFSET(c, column) (ENTRY_IS_OFFSET ? (column) : out_column(c, column))

// Runs `statement` for each vector that lies in the output, with its `row`, `column`, `offset`, and `at` in `staged`.
#define FOR_EACH_STORE(staged, width, unroll, statement)                                               \
    {                                                                                                  \
        const int lanes = staged.length / width < staged.team ? staged.length / width : staged.team;   \
        _Pragma("nounroll") for (int pass = 0; pass < staged.length / width / lanes; pass++) {         \
            const int along = (pass * lanes + (uint)staged.member % lanes) * width;                    \
            _Pragma(unroll) for (int done = 0; done < staged.lines; done += staged.team / lanes) {     \
                const int line = done + (uint)staged.member / lanes, at = line * staged.pitch + along; \
                const int row = staged.row + (OUT_ALONG_ROWS ? along : line);                          \
                const int column = COLUMN_AT(staged, OUT_ALONG_ROWS ? line : along);                   \
                const index_t offset = tile->out + out_row(c, row) + COLUMN_OFFSET(c, column);         \
                if ((row < staged.row_end) & COLUMN_EXISTS(staged, column)) statement;                 \
            }                                                                                          \
        }                                                                                              \
    }
