// Special values for the property tests: what ordinary random data never holds.
#pragma once

#include "draw.h"

typedef enum {
    OUTLIERS,    // a few values are 2^8 to 2^30 times the rest, as far as the type's range allows
    ZEROS,       // runs of zeros, or zeros with a few values among them
    INFINITIES,  // a few of each sign
    NANS,        // a few
    SPECIAL_KINDS,
} Special;
#define EACH_SPECIAL(kind) for (Special kind = OUTLIERS; kind < SPECIAL_KINDS; kind++)

const char *special_name(Special kind);
// Replaces some of the tensor's values, at least one unless it is empty, and uploads it.
Tensor *tensor_add_special(Tensor *tensor, Special kind);
