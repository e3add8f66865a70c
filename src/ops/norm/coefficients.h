// Arrays of floats, one after another, with a value for each channel, or each channel of each image:
//     y = activation(z), where z = (x - ORIGIN) * GAIN + SHIFT
//     dx = dz * GAIN + (x - ORIGIN) * SLOPE + CONSTANT
// A group norm keeps its sums in four more.
enum { ORIGINS, GAINS, SHIFTS, SLOPES, CONSTANTS, SUMS };
