#include "tensor.h"

enum { UNTOUCHED = 0xff };

const miopenDataType_t FLOAT_TYPES[3] = {miopenFloat, miopenHalf, miopenBFloat16};

static void release_descriptor(void *desc) { miopenDestroyTensorDescriptor(desc); }

static Buffer *buffer_in(Memory whole, size_t guard_bytes, size_t bytes) {
    Buffer *buffer = test_alloc(1, sizeof *buffer);
    *buffer = (Buffer){bytes == 0    ? NULL
                       : guard_bytes ? memory_part(whole, guard_bytes, bytes)
                                     : whole,
                       bytes, whole, guard_bytes};
    const size_t total = bytes + 2 * guard_bytes;
    void *untouched = memset(malloc(total + 1), UNTOUCHED, total);
    CHECK_OK(miopenExtWrite(handle, whole, 0, total, untouched));
    free(untouched);
    return buffer;
}

static bool has_known_sizes;
static void clear(void *flag) { *(bool *)flag = false; }
void use_known_sizes(void) { has_known_sizes = MIOPEN_BACKEND_HIP, at_test_end(clear, &has_known_sizes); }

static Buffer *buffer_of_elements(size_t bytes, size_t element_bytes) {
    static size_t made;
    if (has_known_sizes) return buffer_in(memory_make(bytes), 0, bytes);
    if (memory_placement() == EXACT) return buffer_in(memory_make_exact(bytes), 0, bytes);
    const size_t step = memory_alignment(), shift = memory_placement() == SHIFTED ? element_bytes : 0;
    const size_t guard_bytes = (1023 / step + 1 + made++ % 5) * step + shift;
    return buffer_in(memory_make(bytes + 2 * guard_bytes), guard_bytes, bytes);
}

Buffer *buffer_make(size_t bytes) { return buffer_of_elements(bytes, sizeof(float)); }

void buffer_write(const Buffer *buffer, const void *bytes) {
    CHECK_OK(miopenExtWrite(handle, buffer->mem, 0, buffer->bytes, bytes));
}

void *buffer_read(const Buffer *buffer) {
    void *bytes = test_alloc(buffer->bytes, 1);
    CHECK_OK(miopenExtRead(handle, buffer->mem, 0, buffer->bytes, bytes));
    return bytes;
}

static bool is_untouched(const unsigned char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (bytes[i] != UNTOUCHED) return false;
    return true;
}

bool check_guards(const Buffer *buffer, const char *name, const char *file, int line) {
    const size_t size = buffer->guard_bytes;
    unsigned char *guards = test_alloc(2, size);
    CHECK_OK(miopenExtRead(handle, buffer->whole, 0, size, guards));
    CHECK_OK(miopenExtRead(handle, buffer->whole, size + buffer->bytes, size, guards + size));
    return check_that(is_untouched(guards, 2 * size), file, line, "%s: written outside the buffer", name);
}

static const struct {
    const char *name;
    size_t bytes;
    int digits, least_exponent;  // of a float type, as frexp counts them
    double largest;
} TYPES[] = {
    [miopenHalf] = {"half", 2, 11, -13, 65504},
    [miopenFloat] = {"float", 4, 24, -125, 0x1.fffffep127},
    [miopenInt32] = {"int32", 4, 0, 0, 0},
    [miopenInt8] = {"int8", 1, 0, 0, 0},
    [miopenInt8x4] = {"int8x4", 1, 0, 0, 0},
    [miopenBFloat16] = {"bfloat16", 2, 8, -125, 0x1.fep127},
    [miopenDouble] = {"double", 8, 53, -1021, INFINITY},
    [miopenInt64] = {"int64", 8, 0, 0, 0},
};

size_t type_bytes(miopenDataType_t type) { return TYPES[type].bytes; }
const char *type_name(miopenDataType_t type) { return TYPES[type].name; }

double type_round(miopenDataType_t type, double value) {
    if (TYPES[type].digits == 0) return rint(value);
    if (!isfinite(value)) return value;
    int exponent;
    frexp(value, &exponent);
    const int last_digit =
        (exponent > TYPES[type].least_exponent ? exponent : TYPES[type].least_exponent) - TYPES[type].digits;
    const double rounded = ldexp(rint(ldexp(value, -last_digit)), last_digit);
    return fabs(rounded) > TYPES[type].largest ? copysign(INFINITY, value) : rounded;
}

typedef union {
    double f64;
    float f32;
    int64_t i64;
    int32_t i32;
    uint32_t u32;
    uint16_t u16;
    int8_t i8;
} Element;

// A half's bits, shifted into a float's, stand for its value times 2^-112.
static Element encode(miopenDataType_t type, double value) {
    const Element single = {.f32 = (float)value}, scaled = {.f32 = (float)(value * 0x1p-112)};
    switch (type) {
        case miopenHalf: return (Element){.u16 = (uint16_t)((scaled.u32 >> 16 & 0x8000) | (scaled.u32 >> 13 & 0x7fff))};
        case miopenBFloat16: return (Element){.u16 = (uint16_t)(single.u32 >> 16)};
        case miopenFloat: return single;
        case miopenDouble: return (Element){.f64 = value};
        case miopenInt64: return (Element){.i64 = (int64_t)value};
        case miopenInt32: return (Element){.i32 = (int32_t)value};
        default: return (Element){.i8 = (int8_t)value};
    }
}

static double decode(miopenDataType_t type, Element element) {
    const uint32_t bits = element.u16, top_exponent = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
    switch (type) {
        case miopenHalf:
            return (Element){.u32 = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13 | top_exponent}.f32 * 0x1p112;
        case miopenBFloat16: return (Element){.u32 = bits << 16}.f32;
        case miopenFloat: return element.f32;
        case miopenDouble: return element.f64;
        case miopenInt64: return (double)element.i64;
        case miopenInt32: return element.i32;
        default: return element.i8;
    }
}

Tensor *tensor_make_strided(miopenDataType_t type, Shape shape, const int *strides) {
    Tensor *tensor = test_alloc(1, sizeof *tensor);
    *tensor = (Tensor){.type = type, .shape = shape, .count = 1};
    size_t span = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        tensor->strides[axis] = strides[axis];
        tensor->count *= (size_t)shape.lengths[axis];
        span += (size_t)(shape.lengths[axis] - 1) * (size_t)strides[axis];
    }
    CHECK_OK(miopenCreateTensorDescriptor(&tensor->desc));
    at_test_end(release_descriptor, tensor->desc);
    CHECK_OK(miopenSetTensorDescriptor(tensor->desc, type, shape.rank, shape.lengths, strides));
    tensor->buffer = buffer_of_elements(tensor->count ? span * type_bytes(type) : 0, type_bytes(type));
    tensor->mem = tensor->buffer->mem;
    tensor->values = test_alloc(tensor->count, sizeof(double));
    for (size_t i = 0; i < tensor->count; i++) tensor->values[i] = TYPES[type].digits ? NAN : -1;
    return tensor;
}

const char *arrangement_name(Arrangement arrangement) {
    static const char *const NAMES[] = {"packed", "channels-last", "gapped", "scrambled"};
    return NAMES[arrangement < SCRAMBLED ? arrangement : SCRAMBLED];
}

// The digits of `code` choose the step between neighbours, then each next axis and the gap that follows it.
static Tensor *make_scrambled(miopenDataType_t type, Shape shape, unsigned code) {
    static const int GAPS[] = {0, 0, 0, 1, 8};
    int strides[MAX_RANK] = {0}, stride = code % 4 ? 1 : 2;
    code /= 4;
    for (unsigned left = (unsigned)shape.rank; left > 0; code /= left-- * COUNT(GAPS)) {
        int axis = 0;
        for (unsigned skip = code % left; strides[axis] || skip--;) axis++;
        strides[axis] = stride;
        stride = stride * (shape.lengths[axis] ? shape.lengths[axis] : 1) + GAPS[code / left % COUNT(GAPS)];
    }
    return tensor_make_strided(type, shape, strides);
}

Tensor *tensor_make(miopenDataType_t type, Shape shape, Arrangement arrangement) {
    if (arrangement >= SCRAMBLED) return make_scrambled(type, shape, arrangement - SCRAMBLED);
    int strides[MAX_RANK] = {0}, stride = 1;
    const bool channels_last = arrangement == CHANNELS_LAST && shape.rank > 2;
    for (int step = 0; step < shape.rank; step++) {
        const int axis = !channels_last || step == shape.rank - 1 ? shape.rank - 1 - step
                         : step == 0                              ? 1
                                                                  : shape.rank - step;
        strides[axis] = stride;
        stride = stride * (shape.lengths[axis] ? shape.lengths[axis] : 1) + (arrangement == GAPPED && step < 2 ? 3 : 0);
    }
    return tensor_make_strided(type, shape, strides);
}

static size_t byte_offset(const Tensor *tensor, size_t index) {
    size_t offset = 0;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        offset += index % (size_t)tensor->shape.lengths[axis] * (size_t)tensor->strides[axis];
        index /= (size_t)tensor->shape.lengths[axis];
    }
    return offset * type_bytes(tensor->type);
}

Tensor *tensor_upload(Tensor *tensor) {
    unsigned char *bytes = memset(test_alloc(tensor->buffer->bytes, 1), UNTOUCHED, tensor->buffer->bytes);
    for (size_t i = 0; i < tensor->count; i++) {
        tensor->values[i] = type_round(tensor->type, tensor->values[i]);
        const Element element = encode(tensor->type, tensor->values[i]);
        memcpy(bytes + byte_offset(tensor, i), &element, type_bytes(tensor->type));
    }
    buffer_write(tensor->buffer, bytes);
    return tensor;
}

Tensor *tensor_random(Tensor *tensor, double low, double high) {
    for (size_t i = 0; i < tensor->count; i++) tensor->values[i] = random_uniform(low, high);
    return tensor_upload(tensor);
}

Tensor *tensor_random_integers(Tensor *tensor, int low, int high) {
    for (size_t i = 0; i < tensor->count; i++) tensor->values[i] = random_int(low, high);
    return tensor_upload(tensor);
}

Tensor *tensor_fill(Tensor *tensor, double value) {
    for (size_t i = 0; i < tensor->count; i++) tensor->values[i] = value;
    return tensor_upload(tensor);
}

Tensor *tensor_make_random(miopenDataType_t type, Shape shape, Arrangement arrangement) {
    return tensor_random(tensor_make(type, shape, arrangement), -2, 2);
}

Tensor *tensor_make_output(miopenDataType_t type, Shape shape, Arrangement arrangement, float beta) {
    return beta == 0 ? tensor_make(type, shape, arrangement) : tensor_make_random(type, shape, arrangement);
}

const void *type_scalar(miopenDataType_t type, double value) {
    const Element element = encode(type, type_round(type, value));
    return memcpy(test_alloc(1, type_bytes(type)), &element, type_bytes(type));
}

static double *decode_all(const Tensor *tensor, const unsigned char *bytes) {
    double *values = test_alloc(tensor->count, sizeof *values);
    for (size_t i = 0; i < tensor->count; i++) {
        Element element = {0};
        memcpy(&element, bytes + byte_offset(tensor, i), type_bytes(tensor->type));
        values[i] = decode(tensor->type, element);
    }
    return values;
}

double *tensor_read(const Tensor *tensor) { return decode_all(tensor, buffer_read(tensor->buffer)); }

Expected *expected_make(const Tensor *like) { return test_alloc(like->count, sizeof(Expected)); }

Expected *expected_blend(Expected *want, const Tensor *output, float alpha, float beta) {
    if (alpha == 1 && beta == 0) return want;
    for (size_t i = 0; i < output->count; i++) {
        const double scaled = alpha * want[i].value, old = beta == 0 ? 0 : beta * output->values[i];
        want[i] =
            (Expected){scaled + old, fabs(alpha) * want[i].bound + 2 * FLOAT_EPSILON * (fabs(scaled) + fabs(old))};
    }
    return want;
}

bool expected_holds(miopenDataType_t type, Expected want, double got) {
    if (!isfinite(want.value)) return isnan(want.value) ? isnan(got) : got == want.value;
    return type_round(type, want.value - want.bound) <= got && got <= type_round(type, want.value + want.bound);
}

bool check_tensor(const Tensor *tensor, const Expected *want, const char *name, const char *file, int line) {
    unsigned char *bytes = buffer_read(tensor->buffer);
    const double *got = decode_all(tensor, bytes);
    size_t wrong = 0, first = 0;
    Expected first_wanted = {0, 0};
    for (size_t i = 0; i < tensor->count; i++) {
        const Expected wanted = want ? want[i] : (Expected){tensor->values[i], 0};
        if (!expected_holds(tensor->type, wanted, got[i]) && wrong++ == 0) first = i, first_wanted = wanted;
        memset(bytes + byte_offset(tensor, i), UNTOUCHED, type_bytes(tensor->type));
    }
    return check_that(wrong == 0, file, line, "%s[%zu] is %.9g, want %.9g within %.3g (%zu of %zu are wrong)", name,
                      first, got[first], first_wanted.value, first_wanted.bound, wrong, tensor->count) &&
           check_that(is_untouched(bytes, tensor->buffer->bytes), file, line, "%s: a gap was written", name) &&
           check_guards(tensor->buffer, name, file, line);
}
