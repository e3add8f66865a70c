// A vector of DATA that has been loaded, and waits in registers.
// Compile time: VEC; HELD_WORDS, the words in a vector of 16-bit values, or 0 to hold vectors converted.
#ifndef LOAD_REAL
typedef FLOATS(VEC) realv;
#define LOAD_REAL LOAD
#endif

#if HELD_WORDS && VEC == 1
typedef uint Held;
INLINE realv widen(Held held) { return JOIN3(widen_, DATA, _2)(held).x; }
#elif HELD_WORDS
typedef VECTOR(uint, HELD_WORDS) Held;
INLINE realv widen(Held held) { return JOIN3(widen_, DATA, JOIN(_, VEC))(held); }
#else
typedef realv Held;
INLINE realv widen(Held held) { return held; }
#endif

INLINE Held hold(global const STORAGE(DATA) *pointer) {
#if HELD_WORDS && VEC > 1
    return LOAD_WORDS(VEC, VECTOR(uint, HELD_WORDS), pointer);
#elif HELD_WORDS
    return *pointer;
#else
    return LOAD_REAL(DATA, VEC, pointer);
#endif
}
