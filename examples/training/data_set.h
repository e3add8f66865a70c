// Fashion-MNIST: grey images of clothes, in ten classes.
#pragma once

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10 };

typedef struct {
    int count;
    unsigned char *pixels, *labels;
} DataSet;

// `part` is "train" or "t10k". A missing or damaged file ends the program with a message that names it.
DataSet data_set_read(const char *folder, const char *part);
void data_set_free(DataSet set);
