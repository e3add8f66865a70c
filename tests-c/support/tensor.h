// Device buffers and tensors for tests. All are freed when the running test ends.
#pragma once

#include "memory.h"

// Part of an allocation, of exactly `bytes`, between two guard zones. Every byte starts as 0xff, which is NaN in each
// float type. Offsets vary from one to the next, in steps of the least alignment that the device allows.
typedef struct {
    Memory mem;  // null if bytes is 0
    size_t bytes;
    Memory whole;
    size_t guard_bytes;
} Buffer;

Buffer *buffer_make(size_t bytes);
// A pointer carries no size. Until the running test ends, each buffer of the HIP flavour is therefore a whole
// allocation of the library's, which it refuses where it is too small.
void use_known_sizes(void);
void buffer_write(const Buffer *buffer, const void *bytes);
void *buffer_read(const Buffer *buffer);
#define CHECK_GUARDS(buffer) check_guards(buffer, #buffer, __FILE__, __LINE__)
bool check_guards(const Buffer *buffer, const char *name, const char *file, int line);

enum { MAX_RANK = 8 };

typedef struct {
    int rank;
    int lengths[MAX_RANK];
} Shape;
#define SHAPE(...)                                                  \
    {                                                               \
        sizeof((int[]){__VA_ARGS__}) / sizeof(int), { __VA_ARGS__ } \
    }

typedef enum {
    PACKED,
    CHANNELS_LAST,  // axis 1 fastest
    GAPPED,         // the last axis fastest, with unused elements after each row and each plane
    SCRAMBLED,      // this and each greater number stand for some order of the axes, with some gaps
} Arrangement;
const char *arrangement_name(Arrangement arrangement);

typedef struct {
    miopenTensorDescriptor_t desc;
    Memory mem;
    miopenDataType_t type;
    Shape shape;
    int strides[MAX_RANK];
    size_t count;
    double *values;  // what was last written, after rounding, in row-major order of the shape; at first NaN
    Buffer *buffer;
} Tensor;

Tensor *tensor_make(miopenDataType_t type, Shape shape, Arrangement arrangement);
Tensor *tensor_make_strided(miopenDataType_t type, Shape shape, const int *strides);
// Each of these rounds `values` to the tensor's type, sends them to the device, and returns the tensor.
Tensor *tensor_upload(Tensor *tensor);
Tensor *tensor_random(Tensor *tensor, double low, double high);
Tensor *tensor_random_integers(Tensor *tensor, int low, int high);
Tensor *tensor_fill(Tensor *tensor, double value);
// Random from -2 to 2; and an output that is the same if beta will read it, else NaN.
Tensor *tensor_make_random(miopenDataType_t type, Shape shape, Arrangement arrangement);
Tensor *tensor_make_output(miopenDataType_t type, Shape shape, Arrangement arrangement, float beta);
// One value of this type in host memory.
const void *type_scalar(miopenDataType_t type, double value);
// What the device holds now, in the order of `values`.
double *tensor_read(const Tensor *tensor);

// A float64 reference, and how far float arithmetic may stray from it before the result is rounded to its type.
typedef struct {
    double value, bound;
} Expected;

#define FLOAT_EPSILON 0x1p-24  // float's unit roundoff
extern const miopenDataType_t FLOAT_TYPES[3];
size_t type_bytes(miopenDataType_t type);
const char *type_name(miopenDataType_t type);
double type_round(miopenDataType_t type, double value);

Expected *expected_make(const Tensor *like);
// Turns each expected result into alpha * result + beta * output->values.
Expected *expected_blend(Expected *want, const Tensor *output, float alpha, float beta);
// True if some number within the bound rounds to `got`. NaN matches only NaN.
bool expected_holds(miopenDataType_t type, Expected want, double got);

// Compares every element, and checks that the gaps and the guard zones are untouched.
#define CHECK_TENSOR(tensor, want) check_tensor(tensor, want, #tensor, __FILE__, __LINE__)
#define CHECK_UNCHANGED(tensor) check_tensor(tensor, NULL, #tensor, __FILE__, __LINE__)
bool check_tensor(const Tensor *tensor, const Expected *want, const char *name, const char *file, int line);
