// A host copy of the dropout generator. It jumps with matrices, where the library uses polynomials.
#pragma once

#include "tensor.h"

typedef struct {
    uint32_t shift[5], counter;
} Xorwow;

// `count` states, 2^log2_distance draws apart.
Xorwow *xorwow_seed(size_t count, uint64_t seed, int log2_distance);
// Draws a mask of `count` elements, and leaves the device's number of states advanced.
unsigned char *xorwow_mask(Xorwow *states, size_t count, float rate);
size_t xorwow_state_count(void);

// A descriptor that is destroyed when the test ends, seeded in a state buffer of the device's size.
typedef struct {
    miopenDropoutDescriptor_t desc;
    Buffer *states;
} Dropout;
Dropout dropout_make(float rate, uint64_t seed, bool use_mask, bool state_evo);
