// The tensor cores' operands lie in local memory as lines of 128 bytes, whose 16-byte chunks are swizzled against bank
// conflicts.
#define LINE_BYTES 128
#define SWIZZLE_BYTES 1024  // the pattern's period, and so the alignment that it needs
INLINE uint swizzled(uint line, uint byte) { return line * LINE_BYTES + (byte ^ line % 8 * 16); }
