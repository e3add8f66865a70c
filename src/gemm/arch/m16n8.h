// The accumulator layout of NVIDIA's mma.sync and wgmma. A warp has 16 rows of a block, and a work-item has
//     acc[4 * j + 2 * lower + right] = (row QUAD + 8 * lower, column 8 * j + 2 * QUAD_LANE + right).
#define WARP_SIZE 32
#define QUAD (LANE / 4)
#define QUAD_LANE (ITEM % 4)
#define ACC_ROW(i) (16 * WARP + QUAD + (i) / 2 % 2 * 8)
#define ACC_COLUMN(i) ((i) / 4 * 8 + 2 * QUAD_LANE + (i) % 2)
