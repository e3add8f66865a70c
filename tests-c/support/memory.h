// Device memory, in either flavour.
#pragma once

#include "check.h"

// It is freed when the running test ends. The library knows its size, and refuses it where it is too small.
Memory memory_make(size_t bytes);
// A sub-buffer, or a pointer into the middle. The offset is a multiple of memory_alignment().
Memory memory_part(Memory whole, size_t offset, size_t bytes);
size_t memory_alignment(void);

// TEST_POINTERS picks how the HIP flavour's tensors lie.
typedef enum {
    ALIGNED,
    SHIFTED,  // "shifted": one element past an aligned address
    EXACT,    // "exact": with nothing round them, so that compute-sanitizer or a CPU's page fault shows a stray read
} Placement;
Placement memory_placement(void);
Memory memory_make_exact(size_t bytes);
