// What a GPU's work-item loads of an operand X (A or B) in each step: X_SLOTS outer positions by X_K_SLOTS K indices,
// each a vector of X_VEC elements that runs along K if X_K_MAJOR, and along the outer index if not. The loop says where
// they lie in the tile, as X_SLOT_AT(i) and X_K_AT(j).

#define DEFINE_SLOTS(X)                                                                               \
    INLINE void X##_locate_slots(const Contraction *c, const Tile *tile, Position slots[X##_SLOTS]) { \
        UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                  \
            slots[i] = X##_outer(c, tile, X##_SLOT_AT(i), X##_K_MAJOR ? 1 : X##_VEC);                 \
        }                                                                                             \
    }

// Loads a step into registers, with zeros in the padding and, unless `reads_past_end`, past the end of K.
// `k_position` is an expression in `k`, and may read `table`.
#define DEFINE_FETCH(X, k_position, reads_past_end)                                                     \
    typedef float X##_Values[X##_SLOTS][X##_K_SLOTS][X##_VEC];                                          \
    INLINE void X##_fetch(const Contraction *c, const Tile *tile, global const Element *operand,        \
                          const Position slots[X##_SLOTS], local const Position *table, int first_k,    \
                          X##_Values values) {                                                          \
        UNROLL for (int j = 0; j < X##_K_SLOTS; j++) {                                                  \
            const int k = first_k + X##_K_AT(j);                                                        \
            const Position at = k_position;                                                             \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                \
                const bool present = (reads_past_end || k < tile->k_end) & PRESENT(X, c, slots[i], at); \
                global const Element *from = operand + (slots[i].offset + at.offset);                   \
                JOIN(LOAD_IF_, X##_VEC)(present, from, values[i][j]);                                   \
            }                                                                                           \
        }                                                                                               \
    }

#define SPREAD_1(value, to) to[0] = value
#define SPREAD_2(value, to) to[0] = value.x, to[1] = value.y
#define SPREAD_4(value, to) SPREAD_2(value, to), to[2] = value.z, to[3] = value.w

// Sets `to` to N elements, or to zeros. NVIDIA's compiler would make a branch of each plain one, and repeat the
// address's arithmetic within it.
#define IS_FLOAT_f32 1
#if DEVICE_PTX && JOIN(IS_FLOAT_, DATA)
#define PREDICATED(condition, load) "{.reg .pred p; setp.ne.u32 p, " condition ", 0; @p ld.global" load ";}"
#define LOAD_IF_1(present, from, to) \
    to[0] = 0.0f;                    \
    asm volatile(PREDICATED("%1", ".f32 %0, [%2]") : "+f"(to[0]) : "r"((uint)present), "l"(from))
#define LOAD_IF_2(present, from, to) \
    to[0] = to[1] = 0.0f;            \
    asm volatile(PREDICATED("%2", ".v2.f32 {%0,%1}, [%3]") : "+f"(to[0]), "+f"(to[1]) : "r"((uint)present), "l"(from))
#define LOAD_IF_4(present, from, to)                                  \
    to[0] = to[1] = to[2] = to[3] = 0.0f;                             \
    asm volatile(PREDICATED("%4", ".v4.f32 {%0,%1,%2,%3}, [%5]")      \
                 : "+f"(to[0]), "+f"(to[1]), "+f"(to[2]), "+f"(to[3]) \
                 : "r"((uint)present), "l"(from))
#else
#define LOAD_IF(N, present, from, to)         \
    FLOATS(N) value = 0.0f;                   \
    if (present) value = LOAD(DATA, N, from); \
    SPREAD_##N(value, to)
#define LOAD_IF_1(present, from, to) LOAD_IF(1, present, from, to)
#define LOAD_IF_2(present, from, to) LOAD_IF(2, present, from, to)
#define LOAD_IF_4(present, from, to) LOAD_IF(4, present, from, to)
#endif
