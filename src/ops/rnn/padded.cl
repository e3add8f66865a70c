// Moves rows between a caller's padded tensor, of three axes, and their packed form. On elementwise.h.
// `rows` has each padded row's place among the packed ones, or -1. Compile time: DATA, and TO_CALLER.
KERNEL(GROUP_SIZE)
move_rows(TensorIterator iterator, BUFFER_OFFSET(padded), BUFFER_OFFSET(packed), BUFFER_OFFSET(rows), ulong width,
          float marker) {
    FOR_EACH_VECTOR(iterator, at) {
        const int row = AT(int, rows)[at.of[2]];
        global STORAGE(DATA) *own = AT(STORAGE(DATA), packed) + max(row, 0) * width + at.of[1];
        if (TO_CALLER) WRITE(DATA, padded, 0, at, row < 0 ? marker : LOAD(DATA, 1, own));
        else if (row >= 0) STORE(DATA, 1, READ(DATA, padded, 0, at), own);
    }
}
