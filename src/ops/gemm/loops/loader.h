// What a GPU's work-item loads of an operand X (A or B) in each step: X_SLOTS outer positions by X_DEPTHS depths, each
// a vector of X_VEC elements that runs along the depth if X_ALONG_DEPTH, and along the outer index if not.
// The loop says where they lie in the tile, as X_SLOT_AT(i) and X_DEPTH_AT(j).
#define ITEM ((int)get_local_id(0))

#define DEFINE_SLOTS(X)                                                                           \
    INLINE void X##_locate_slots(const Contraction *c, const Tile *tile, Position slots[X##_SLOTS]) { \
        UNROLL for (int i = 0; i < X##_SLOTS; i++)                                                \
            slots[i] = X##_outer(c, tile, X##_SLOT_AT(i), X##_ALONG_DEPTH ? 1 : X##_VEC);         \
    }

// Loads a step into registers, with zeros in the padding and past the end of the depth. `depth_position` is an
// expression in `depth`, and may read `table`.
#define DEFINE_FETCH(X, depth_position)                                                                          \
    typedef float X##_Values[X##_SLOTS][X##_DEPTHS][X##_VEC];                                                    \
    INLINE void X##_fetch(const Contraction *c, const Tile *tile, global const Element *operand,                 \
                          const Position slots[X##_SLOTS], local const Position *table, int first_depth,         \
                          X##_Values values) {                                                                   \
        UNROLL for (int j = 0; j < X##_DEPTHS; j++) {                                                            \
            const int depth = first_depth + X##_DEPTH_AT(j);                                                     \
            const Position at = depth_position;                                                                  \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                         \
                FLOATS(X##_VEC) value = 0.0f;                                                                    \
                if ((depth < tile->depth_end) & PRESENT(X, c, slots[i], at))                                     \
                    value = LOAD(DATA, X##_VEC, operand + (slots[i].offset + at.offset));                        \
                JOIN(SPREAD_, X##_VEC)(value, values[i][j]);                                                     \
            }                                                                                                    \
        }                                                                                                        \
    }

#define SPREAD_1(value, to) to[0] = value
#define SPREAD_2(value, to) to[0] = value.x, to[1] = value.y
#define SPREAD_4(value, to) SPREAD_2(value, to), to[2] = value.z, to[3] = value.w
