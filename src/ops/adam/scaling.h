// The one-element tensors of gradient scaling. A flag is a float, or else a byte. Compile time: FLAG and SCALE, as C
// types.
#define IS_SET(name) (name##_buffer && *AT(FLAG, name) != 0)
